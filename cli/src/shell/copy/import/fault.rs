//! What can be wrong with a file. Each message says what was seen, and which option settles it.

use super::records::MOST_FIELDS;
use crate::shell::copy::dates::DateError;

/// Why a row cannot be loaded, or a whole file if it is the first row that shows it.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the text is not UTF-8; save the file as UTF-8, or add its ENCODING, such as 'windows-1252'")]
    Encoding,
    #[error("the text is not in the ENCODING that was given")]
    OtherEncoding,
    #[error("the fields seem to be separated by '{0}'; add DELIMITER = '{0}'")]
    Delimiter(&'static str),
    #[error(
        "this row names none of the columns ({0}). If it is a title, pass over the lines above the \
         header with SKIPLINES. To take fields by position instead, use HEADER = false AND SKIPROWS = 1"
    )]
    NoHeader(String),
    #[error(
        "'{name}' {place} is not one of the columns ({known}). To leave it out, add SKIPCOLS = '{name}', or list those to load: COPY table (a, b, …) FROM"
    )]
    UnknownColumn { name: String, place: &'static str, known: String },
    #[error(
        "the header lacks column {0}. To take fields by position instead, use HEADER = false AND SKIPROWS = 1"
    )]
    MissingColumn(String),
    #[error("the header lacks {0}")]
    NotInSample(String),
    #[error("it names column {0} twice")]
    Repeated(String),
    #[error("'{0}' could be more than one column; spell it exactly")]
    Ambiguous(String),
    #[error("this row holds the names of columns; add HEADER = true, or HEADER = false if it is data")]
    UnannouncedHeader,
    #[error("this row repeats the header")]
    RepeatedHeader,
    #[error("expected {expected} fields ({names}) but found {found}")]
    FieldCount { expected: usize, names: String, found: usize },
    #[error("the row has {MOST_FIELDS} fields or more")]
    TooManyFields,
    #[error(
        "this row holds the names of the columns. If it is the header, add HEADER = true and pass over the lines \
         above it with SKIPLINES; if it is data, add HEADER = false"
    )]
    LateHeader,
    #[error(
        "the field has a backslash before a quote. If that stands for a quote, as in a file of cqlsh, add \
         ESCAPE = '\\'; to keep both, add ESCAPE = ''"
    )]
    EscapedQuote,
    #[error("it has a number too large for a {0}")]
    Overflow(String),
    #[error(
        "the object has '{name}', which is not listed, and none so far has had column {column}. If '{name}' is \
         no other spelling of that, add SKIPCOLS = '{name}'"
    )]
    Misspelled { name: String, column: String },
    #[error("SKIPCOLS leaves out {0}, which is part of the key")]
    SkippedKey(String),
    #[error("it has a value, but the header gives it no name")]
    Unnamed,
    #[error(
        "the field goes on after its closing quote. Double a quote that is part of a value, or set ESCAPE = '\\'"
    )]
    StrayQuote,
    #[error(
        "the text has spaces around it, as the header has; add TRIM = true to drop them or TRIM = false to keep them"
    )]
    Padded,
    #[error("'{0}' has a point, but DECIMALSEP is a comma")]
    Point(String),
    #[error("in '{0}' the point could be a decimal mark or group thousands; add DECIMALSEP = '.' or ','")]
    PointOrThousands(String),
    #[error("'{0}' does not have its THOUSANDSSEP between groups of three digits")]
    Grouping(String),
    #[error("SKIPCOLS names {0}, which is not one of the columns")]
    UnknownSkip(String),
    #[error("this looks like JSON Lines; add FORMAT = 'json', or HEADER = false if it is CSV")]
    UnannouncedJson,
    #[error("each line must be one JSON object: {0}")]
    NotAnObject(String),
    #[error(
        "this is not JSON Lines, which has one whole object on each line. `jq -c '.[]'` makes that of an \
         array, and `jq -c .` of indented objects; if the file is CSV, add FORMAT = 'csv'"
    )]
    NotJsonLines,
    #[error(transparent)]
    Date(#[from] Box<DateError>),
    #[error("{error}{hint}")]
    Value { error: gyre_query::Error, hint: String },
    /// The server's own words.
    #[error("{0}")]
    Refused(String),
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}{}: {fault}", column.as_ref().map_or(String::new(), |name| format!(", column {name}")))]
pub struct BadRow {
    pub line: u64,
    pub column: Option<String>,
    pub fault: Fault,
}

impl BadRow {
    pub fn whole(line: u64, fault: Fault) -> BadRow {
        BadRow { line, column: None, fault }
    }
}

/// A row that was loaded as the rules say, though whoever saved the file may have meant otherwise.
#[derive(Debug, thiserror::Error)]
pub enum Doubt {
    #[error(
        "has spaces around its text, and they were kept. TRIM = true drops them, and TRIM = false this warning"
    )]
    Padded,
    #[error(
        "was loaded as text, but every field is in quotes, so it may mean null. QUOTEDNULL = true makes it \
         null, and QUOTEDNULL = false drops this warning"
    )]
    QuotedNull,
    #[error(
        "has quotes that join lines, each of which would be a whole row; they were loaded as one. If the quotes \
         are text, such as ditto marks, set another QUOTE"
    )]
    Joined,
}
