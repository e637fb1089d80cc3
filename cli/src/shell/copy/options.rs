//! The options of COPY.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use encoding_rs::{Encoding, UTF_8};

use super::{Direction, dates};
use crate::shell::words::{expand_home, unquote};

const COMMON: &str = "FORMAT ENCODING MAXATTEMPTS MAXREQUESTS REQUESTTIMEOUT PAGETIMEOUT";
const CSV_ONLY: &str = "HEADER DELIMITER NULL QUOTE ESCAPE DECIMALSEP THOUSANDSSEP BOOLSTYLE DATETIMEFORMAT DATEFORMAT SPREADSHEET \
    TRIM QUOTEDNULL";
const FROM_ONLY: &str = "SKIPLINES SKIPROWS SKIPCOLS MAXROWS TTL ERRFILE MAXPARSEERRORS MAXINSERTERRORS INGESTRATE \
    MAXBATCHSIZE ADDCOUNTERS";
const TO_ONLY: &str = "MAXOUTPUTSIZE MAXOUTPUTBYTES BEGINTOKEN ENDTOKEN PAGESIZE";
/// They tune `cqlsh`'s processes, or make it round numbers. They are accepted so that its scripts run.
const WITHOUT_EFFECT: &str = "NUMPROCESSES CHUNKSIZE MINBATCHSIZE REPORTFREQUENCY PREPAREDSTATEMENTS \
    MAXINFLIGHTMESSAGES MAXBACKOFFATTEMPTS MAXPENDINGCHUNKS CHILDTIMEOUT FLOATPRECISION DOUBLEPRECISION";

/// Those that have an effect in this direction.
pub fn option_names(direction: Direction) -> impl Iterator<Item = &'static str> {
    let own = if direction == Direction::From { FROM_ONLY } else { TO_ONLY };
    [COMMON, CSV_ONLY, own].into_iter().flat_map(|names| names.split(' '))
}

/// Where one is `None`, the user has said nothing, so a file that suggests otherwise may be pointed out.
#[derive(Clone, Debug)]
pub struct CopyOptions {
    pub is_json: bool,
    /// `None` is UTF-8.
    pub encoding: Option<&'static Encoding>,
    pub is_encoding_given: bool,
    pub attempts: u32,
    pub requests: Option<usize>,
    pub timeout: Option<Duration>,

    pub header: Option<bool>,
    pub delimiter: Option<u8>,
    pub quote: u8,
    /// `cqlsh` assumes a backslash, which silently eats those of a Windows path.
    pub escape: Option<u8>,
    pub is_escape_given: bool,
    pub null: String,
    pub decimal_mark: Option<char>,
    pub thousands_mark: Option<char>,
    /// The words for false and true.
    pub booleans: Option<[String; 2]>,
    pub datetime_format: Option<String>,
    pub date_format: Option<String>,
    pub for_spreadsheet: bool,
    pub trim: Option<bool>,
    pub quoted_null: Option<bool>,

    pub skip_lines: u64,
    pub skip_rows: u64,
    pub skip_columns: Vec<String>,
    pub max_rows: u64,
    pub ttl: Option<u64>,
    pub error_file: Option<PathBuf>,
    pub max_parse_errors: u64,
    pub max_insert_errors: u64,
    pub rows_per_second: Option<u64>,
    pub batch_rows: usize,
    pub adds_counters: bool,

    pub file_rows: u64,
    pub file_bytes: u64,
    pub begin_token: i64,
    pub end_token: i64,
    pub page_rows: i32,
}

impl Default for CopyOptions {
    fn default() -> Self {
        CopyOptions {
            is_json: false,
            encoding: None,
            is_encoding_given: false,
            attempts: 5,
            requests: None,
            timeout: None,
            header: None,
            delimiter: None,
            quote: b'"',
            escape: None,
            is_escape_given: false,
            null: String::new(),
            decimal_mark: None,
            thousands_mark: None,
            booleans: None,
            datetime_format: None,
            date_format: None,
            for_spreadsheet: false,
            trim: None,
            quoted_null: None,
            skip_lines: 0,
            skip_rows: 0,
            skip_columns: Vec::new(),
            max_rows: u64::MAX,
            ttl: None,
            error_file: None,
            max_parse_errors: u64::MAX,
            max_insert_errors: u64::MAX,
            rows_per_second: None,
            batch_rows: 256,
            adds_counters: false,
            file_rows: u64::MAX,
            file_bytes: u64::MAX,
            begin_token: i64::MIN,
            end_token: i64::MAX,
            page_rows: 5000,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OptionError {
    #[error("COPY has no option {0}; HELP COPY lists those that it has")]
    Unknown(String),
    #[error("{name} must be {expected}, not '{value}'")]
    Value { name: String, expected: String, value: String },
    #[error("{0} is an option of COPY {1}")]
    Direction(String, &'static str),
    #[error("{0} is an option for CSV, and this is JSON Lines; FORMAT = 'csv' makes it CSV")]
    NotCsv(String),
    #[error("{0}")]
    Clash(&'static str),
}

impl CopyOptions {
    pub fn new(
        direction: Direction,
        file: Option<&str>,
        settings: &[(&str, impl AsRef<str>)],
    ) -> Result<CopyOptions, OptionError> {
        // The parts of a split export end in a number, and a pattern for them in a star.
        let stem =
            file.unwrap_or_default().trim_end_matches(|c| matches!(c, '0'..='9' | '.' | '*')).to_lowercase();
        let is_json = [".jsonl", ".ndjson", ".json"].iter().any(|ending| stem.ends_with(ending));
        let mut options = CopyOptions { is_json, ..CopyOptions::default() };
        for (name, value) in settings {
            options.set(name.to_ascii_uppercase(), value.as_ref())?;
        }
        for name in settings.iter().map(|(name, _)| name.to_ascii_uppercase()) {
            match direction {
                Direction::From if lists(TO_ONLY, &name) => return Err(OptionError::Direction(name, "TO")),
                Direction::To if lists(FROM_ONLY, &name) || lists("TRIM QUOTEDNULL", &name) => {
                    return Err(OptionError::Direction(name, "FROM"));
                }
                Direction::From if lists("DATETIMEFORMAT DATEFORMAT", &name) => {}
                _ if options.is_json && lists(CSV_ONLY, &name) => return Err(OptionError::NotCsv(name)),
                _ => {}
            }
        }
        // A quote always escapes a quote, so asking for that changes nothing.
        options.escape = options.escape.filter(|&escape| escape != options.quote);
        options.clash(direction, file).map_or(Ok(options), |clash| Err(OptionError::Clash(clash)))
    }

    pub fn delimiter(&self) -> u8 {
        self.delimiter.unwrap_or(b',')
    }

    pub fn decimal_mark(&self) -> char {
        self.decimal_mark.unwrap_or('.')
    }

    pub fn splits(&self) -> bool {
        self.file_rows < u64::MAX || self.file_bytes < u64::MAX
    }

    pub fn skips(&self, column: &str) -> bool {
        self.skip_columns.iter().any(|name| name.eq_ignore_ascii_case(column.trim()))
    }

    fn set(&mut self, name: String, value: &str) -> Result<(), OptionError> {
        let not = |expected: &str| OptionError::Value {
            name: name.clone(),
            expected: expected.into(),
            value: value.into(),
        };
        let flag = || value.to_ascii_lowercase().parse::<bool>().map_err(|_| not("true or false"));
        let count = || value.parse::<u64>().map_err(|_| not("a whole number, 0 or more"));
        let limit = || if value == "-1" { Ok(u64::MAX) } else { count() };
        let up_to = |most: u64| {
            let number = value.parse().ok().filter(|number| (1..=most).contains(number));
            number.ok_or_else(|| not(&format!("a whole number from 1 to {most}")))
        };
        let token = || value.parse::<i64>().map_err(|_| not("a token, which is a whole number of 64 bits"));
        let pattern = || match dates::is_format(value) {
            true => Ok(Some(value.to_owned())),
            false => Err(not("a strftime pattern such as '%d/%m/%Y %H:%M'")),
        };
        let character = || match value.as_bytes() {
            br"\t" => Ok(b'\t'),
            &[byte] if !matches!(byte, b'\r' | b'\n') => Ok(byte),
            _ => Err(not("one ASCII character")),
        };
        match &*name {
            "FORMAT" => match &*value.to_ascii_lowercase() {
                "csv" => self.is_json = false,
                "json" | "jsonl" => self.is_json = true,
                _ => return Err(not("'csv' or 'json'")),
            },
            "ENCODING" => {
                // Python, and so `cqlsh`, also takes latin-1 and utf_8.
                let labels = [value.replace('_', "-"), value.replace(['_', '-'], ""), value.into()];
                let known = labels.iter().find_map(|it| Encoding::for_label_no_replacement(it.as_bytes()));
                let known = known.ok_or_else(|| not("an encoding such as 'utf-8' or 'windows-1252'"))?;
                self.encoding = Some(known).filter(|&encoding| encoding != UTF_8);
                self.is_encoding_given = true;
            }
            "MAXATTEMPTS" => self.attempts = up_to(100)? as u32,
            "MAXREQUESTS" => self.requests = Some(up_to(1024)? as usize),
            "REQUESTTIMEOUT" | "PAGETIMEOUT" => self.timeout = Some(Duration::from_secs(up_to(1 << 30)?)),

            "HEADER" => self.header = Some(flag()?),
            "DELIMITER" => self.delimiter = Some(character()?),
            "QUOTE" => self.quote = character()?,
            "ESCAPE" => {
                self.escape = (!value.is_empty()).then(character).transpose()?;
                self.is_escape_given = true;
            }
            "NULL" => self.null = value.into(),
            "DECIMALSEP" if matches!(value, "." | ",") => self.decimal_mark = value.parse().ok(),
            "DECIMALSEP" => return Err(not("'.' or ','")),
            "THOUSANDSSEP" if value.is_empty() => self.thousands_mark = None,
            "THOUSANDSSEP" => {
                let mark = value.parse().ok().filter(|&c: &char| !c.is_alphanumeric() && !"+-".contains(c));
                self.thousands_mark =
                    Some(mark.ok_or_else(|| not("one character that is no part of a number"))?);
            }
            "BOOLSTYLE" => match value.split(',').map(str::trim).collect::<Vec<_>>()[..] {
                [yes, no] if !yes.is_empty() && !no.is_empty() && !yes.eq_ignore_ascii_case(no) => {
                    self.booleans = Some([no.into(), yes.into()]);
                }
                _ => return Err(not("the words for true and false, as in 'yes,no'")),
            },
            "DATETIMEFORMAT" if value == dates::MILLISECONDS => self.datetime_format = Some(value.into()),
            "DATETIMEFORMAT" => self.datetime_format = pattern()?,
            "DATEFORMAT" => self.date_format = pattern()?,
            "SPREADSHEET" => self.for_spreadsheet = flag()?,
            "QUOTEDNULL" => self.quoted_null = Some(flag()?),
            "TRIM" => self.trim = Some(flag()?),

            "SKIPLINES" => self.skip_lines = count()?,
            "SKIPROWS" => self.skip_rows = count()?,
            "SKIPCOLS" => {
                let names = value.split(',').map(str::trim).filter(|name| !name.is_empty());
                self.skip_columns = names.map(unquote).collect();
            }
            "MAXROWS" => self.max_rows = limit()?,
            "TTL" => self.ttl = Some(limit()?).filter(|&ttl| ttl != u64::MAX),
            "ERRFILE" => self.error_file = Some(expand_home(value)),
            "MAXPARSEERRORS" => self.max_parse_errors = limit()?,
            "MAXINSERTERRORS" => self.max_insert_errors = limit()?,
            "INGESTRATE" => self.rows_per_second = Some(up_to(1 << 30)?),
            "MAXBATCHSIZE" => self.batch_rows = up_to(u16::MAX.into())? as usize,
            "ADDCOUNTERS" => self.adds_counters = flag()?,

            "MAXOUTPUTSIZE" => self.file_rows = if matches!(value, "0" | "-1") { u64::MAX } else { count()? },
            "MAXOUTPUTBYTES" => {
                let size = value.parse::<ByteSize>().ok().filter(|size| size.0 > 0);
                self.file_bytes = size.ok_or_else(|| not("a size such as '100MB'"))?.0;
            }
            "BEGINTOKEN" => self.begin_token = token()?,
            "ENDTOKEN" => self.end_token = token()?,
            "PAGESIZE" => self.page_rows = up_to(1 << 30)? as i32,
            other if lists(WITHOUT_EFFECT, other) => {}
            _ => return Err(OptionError::Unknown(name)),
        }
        Ok(())
    }

    fn clash(&self, direction: Direction, file: Option<&str>) -> Option<&'static str> {
        let (delimiter, exports) = (self.delimiter(), direction == Direction::To);
        let is_syntax =
            |byte| [delimiter, self.quote, b'\r', b'\n'].contains(&byte) || self.escape == Some(byte);
        let clashes = [
            (
                delimiter == self.quote || self.escape == Some(delimiter),
                "DELIMITER, QUOTE and ESCAPE must differ from each other",
            ),
            (self.thousands_mark == Some(self.decimal_mark()), "THOUSANDSSEP and DECIMALSEP must differ"),
            (self.splits() && file.is_none(), "splitting an export needs a file's name"),
            (self.begin_token > self.end_token, "BEGINTOKEN must not be greater than ENDTOKEN"),
            (
                exports && self.null.bytes().any(is_syntax),
                "NULL must hold no DELIMITER, QUOTE, ESCAPE or line break, or it could not be read back",
            ),
            (
                exports && self.encoding.is_some_and(|encoding| encoding.output_encoding() != encoding),
                "COPY reads UTF-16 but does not write it; with SPREADSHEET = true, spreadsheets read UTF-8",
            ),
        ];
        clashes.into_iter().find_map(|(holds, clash)| holds.then_some(clash))
    }
}

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_file_implies_its_format() {
        let is_json = |file, settings: &[(&str, &str)]| {
            CopyOptions::new(Direction::From, Some(file), settings).unwrap().is_json
        };
        assert!(["a.jsonl", "A.NDJSON", "a.jsonl.12", "a.json*"].iter().all(|file| is_json(file, &[])));
        assert!(!is_json("json.csv", &[]) && !is_json("a.json", &[("format", "CSV")]));
    }

    #[test]
    fn the_manual_names_every_option() {
        let manual = include_str!("../../../../docs/copy.md");
        for name in
            option_names(Direction::From).chain(option_names(Direction::To)).chain(WITHOUT_EFFECT.split(' '))
        {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
            assert!(
                !matches!(CopyOptions::default().set(name.into(), "1"), Err(OptionError::Unknown(_))),
                "{name}"
            );
        }
    }
}
