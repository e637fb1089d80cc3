//! Decides which field is which column, and turns records into values.
//!
//! Nothing is guessed. Where a file could mean two things, the message says what was seen and
//! which option settles it.

use std::borrow::Cow;

use gyre_query::from_text;

use super::CopyOptions;
use super::records::{Field, Record};
use crate::shell::types::Column;

/// Why a row cannot be loaded, or a whole file if it is the first row that shows it.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the text is not UTF-8; save or convert the file as UTF-8")]
    Encoding,
    #[error("the fields seem to be separated by '{0}'; add DELIMITER = '{0}'")]
    Delimiter(&'static str),
    #[error(
        "this row names none of the columns ({0}). If it is a title, pass over the lines above the \
         header with SKIPLINES. To take fields by position instead, use HEADER = false AND SKIPROWS = 1"
    )]
    NoHeader(String),
    #[error(
        "'{name}' in the header is not one of the columns ({known}). To leave it out, list those to load: COPY table (a, b, …) FROM"
    )]
    UnknownColumn { name: String, known: String },
    #[error(
        "the header lacks column {0}. To take fields by position instead, use HEADER = false AND SKIPROWS = 1"
    )]
    MissingColumn(String),
    #[error("the header names column {0} twice")]
    Repeated(String),
    #[error("'{0}' in the header could be more than one column; spell it exactly")]
    Ambiguous(String),
    #[error("this row holds the names of columns; add HEADER = true, or HEADER = false if it is data")]
    UnannouncedHeader,
    #[error("this row repeats the header")]
    RepeatedHeader,
    #[error("expected {expected} fields ({names}) but found {found}")]
    FieldCount { expected: usize, names: String, found: usize },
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

/// What one position in a record holds.
enum Slot {
    Column(Column),
    /// Left out by the user's list of columns.
    Ignored(String),
    /// Under an empty name, as a delimiter at the end of each line makes.
    Unnamed,
}

pub struct Layout {
    slots: Vec<Slot>,
    header: Option<Vec<Vec<u8>>>,
    is_padded: bool,
    options: CopyOptions,
}

impl Layout {
    /// Fields in the order of `columns`. `first` is the first record that will be loaded.
    pub fn by_position(columns: Vec<Column>, first: &Record, options: &CopyOptions) -> Result<Layout, Fault> {
        let texts: Vec<_> = first.fields().map(|field| String::from_utf8_lossy(field.bytes)).collect();
        if texts.len() < columns.len() {
            check_delimiter(first, options)?;
        }
        let names = texts.iter().filter(|text| !matches!(find(&columns, text), Ok(None))).count();
        if options.header.is_none() && names * 2 > texts.len() {
            return Err(Fault::UnannouncedHeader);
        }
        let slots = columns.into_iter().map(Slot::Column).collect();
        Ok(Layout { slots, header: None, is_padded: false, options: options.clone() })
    }

    /// Fields as `header` names them. If the user `listed` the columns, the header must have
    /// those and may have more; if not, it may have any of the table's and no others.
    pub fn by_name(
        columns: &[Column],
        listed: bool,
        header: &Record,
        options: &CopyOptions,
    ) -> Result<Layout, Fault> {
        let names: Vec<&str> = header.fields().map(text).collect::<Result<_, _>>()?;
        let found: Vec<Option<&Column>> =
            names.iter().map(|name| find(columns, name)).collect::<Result<_, _>>()?;
        let known = || columns.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ");
        if found.iter().all(Option::is_none) {
            check_delimiter(header, options)?;
            return Err(Fault::NoHeader(known()));
        }
        let slots = names.iter().zip(&found).map(|(name, column)| match (column, name.trim()) {
            (Some(column), _) => Ok(Slot::Column((*column).clone())),
            (None, name) if listed => Ok(Slot::Ignored(name.into())),
            (None, "") => Ok(Slot::Unnamed),
            (None, name) => Err(Fault::UnknownColumn { name: name.into(), known: known() }),
        });
        let slots = slots.collect::<Result<_, _>>()?;
        for column in columns {
            match found.iter().flatten().filter(|other| other.name == column.name).count() {
                0 if listed => return Err(Fault::MissingColumn(column.name.clone())),
                0 | 1 => {}
                _ => return Err(Fault::Repeated(column.name.clone())),
            }
        }
        let is_padded = header.fields().any(|field| !field.quoted && field.bytes.trim_ascii() != field.bytes);
        let header = Some(header.fields().map(|field| field.bytes.to_vec()).collect());
        Ok(Layout { slots, header, is_padded, options: options.clone() })
    }

    /// The columns that [`Layout::values`] gives values for, in that order.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.slots.iter().filter_map(|slot| if let Slot::Column(column) = slot { Some(column) } else { None })
    }

    pub fn values(&self, record: &Record) -> Result<Vec<Option<Vec<u8>>>, BadRow> {
        let line = record.line;
        let at = |position, fault| BadRow { line, column: Some(self.name(position)), fault };
        if let Some(position) = record.stray_quote {
            return Err(at(position, Fault::StrayQuote));
        }
        let (expected, found) = (self.slots.len(), record.fields().len());
        let lacks_field = self.slots.iter().skip(found).any(|slot| !matches!(slot, Slot::Unnamed));
        // Even an empty field too many may be a real one, pushed along by an unquoted delimiter.
        if lacks_field || found > expected {
            let names = (0..expected).map(|position| self.name(position)).collect::<Vec<_>>().join(", ");
            return Err(BadRow::whole(line, Fault::FieldCount { expected, names, found }));
        }
        if self.header.as_ref().is_some_and(|header| record.fields().map(|field| field.bytes).eq(header)) {
            return Err(BadRow::whole(line, Fault::RepeatedHeader));
        }
        let mut values = Vec::with_capacity(expected + 1);
        for (position, (slot, field)) in self.slots.iter().zip(record.fields()).enumerate() {
            match slot {
                Slot::Column(column) => {
                    values.push(self.value(column, field).map_err(|fault| at(position, fault))?)
                }
                Slot::Unnamed if !field.is_blank() => return Err(at(position, Fault::Unnamed)),
                Slot::Unnamed | Slot::Ignored(_) => {}
            }
        }
        Ok(values)
    }

    fn value(&self, column: &Column, field: Field) -> Result<Option<Vec<u8>>, Fault> {
        let CopyOptions { null, trim, decimal_mark, .. } = &self.options;
        let whole = text(field)?;
        let trimmed = whole.trim();
        // Quotes make text literal, which keeps empty text, and the text "NA", apart from null.
        let (text, is_null) = match trim {
            _ if !column.is_text() => (trimmed, trimmed.is_empty() || trimmed == null),
            _ if field.quoted => (whole, false),
            Some(true) => (trimmed, trimmed == null),
            None if self.is_padded && trimmed != whole => return Err(Fault::Padded),
            Some(false) | None => (whole, whole == null),
        };
        if is_null {
            return Ok(None);
        }
        let has_comma_mark = *decimal_mark == b',' && column.has_fraction();
        if has_comma_mark && text.contains('.') {
            return Err(Fault::Point(text.into()));
        }
        let plain: Cow<str> = match text.split_once(char::from(*decimal_mark)) {
            _ if has_comma_mark => text.replace(',', ".").into(),
            // pandas writes whole numbers so once a column has a null. Three zeros may be thousands.
            Some((whole, "0" | "00")) if column.is_number() && !column.has_fraction() => whole.into(),
            _ => text.into(),
        };
        from_text(&column.ty, &plain)
            .map(Some)
            .map_err(|error| Fault::Value { error, hint: hint(column, &plain) })
    }

    fn name(&self, position: usize) -> String {
        match self.slots.get(position) {
            Some(Slot::Column(Column { name, .. }) | Slot::Ignored(name)) if !name.is_empty() => name.clone(),
            _ => (position + 1).to_string(),
        }
    }
}

fn text<'a>(field: Field<'a>) -> Result<&'a str, Fault> {
    str::from_utf8(field.bytes).map_err(|_| Fault::Encoding)
}

/// The option that may make sense of a value which did not parse.
fn hint(column: &Column, text: &str) -> String {
    if ["na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "?", r"\n"].contains(&&*text.to_lowercase()) {
        format!(". If it means null, add NULL = '{text}'")
    } else if column.has_fraction() && text.replace(',', ".").parse::<f64>().is_ok() {
        ". If the comma is a decimal mark, add DECIMALSEP = ','".into()
    } else {
        String::new()
    }
}

/// The column of exactly this name, or else the only one that differs in letter case and spacing.
fn find<'a>(columns: &'a [Column], name: &str) -> Result<Option<&'a Column>, Fault> {
    let loose =
        |name: &str| name.to_lowercase().replace(|c: char| c.is_whitespace() || matches!(c, '_' | '-'), "");
    if let Some(exact) = columns.iter().find(|column| column.name == name.trim()) {
        return Ok(Some(exact));
    }
    let mut alike = columns.iter().filter(|column| loose(&column.name) == loose(name));
    let first = alike.next();
    if alike.next().is_some() { Err(Fault::Ambiguous(name.into())) } else { Ok(first) }
}

/// Explains a first record that does not fit, if another delimiter would cut it into more fields.
fn check_delimiter(record: &Record, options: &CopyOptions) -> Result<(), Fault> {
    let count =
        |delimiter| record.fields().flat_map(|field| field.bytes).filter(|&&byte| byte == delimiter).count();
    let others = [(b',', ","), (b';', ";"), (b'\t', r"\t"), (b'|', "|")].into_iter();
    let likeliest =
        others.filter(|&(byte, _)| byte != options.delimiter).max_by_key(|&(byte, _)| count(byte));
    match likeliest {
        Some((byte, name)) if count(byte) >= record.fields().len() => Err(Fault::Delimiter(name)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use gyre_query::{Type, to_text};

    use super::super::records::Records;
    use super::*;

    /// The first data row of `file` as `column=value` pairs, or the complaint.
    fn load(file: &[u8], settings: &[(&str, &str)], listed: bool) -> Result<String, String> {
        let columns = [("city", Type::Text), ("wind_speed", Type::Double)];
        let columns = columns.map(|(name, ty)| Column { name: name.into(), ty }).to_vec();
        let mut options = CopyOptions::default();
        settings.iter().for_each(|(name, value)| options.set(name, value).unwrap());
        let (mut records, mut record) = (Records::new(file, options.clone(), false), Record::default());
        assert!(records.read(&mut record).unwrap());
        let layout = match options.header {
            Some(true) => Layout::by_name(&columns, listed, &record, &options).inspect(|_| {
                assert!(records.read(&mut record).unwrap());
            }),
            _ => Layout::by_position(columns, &record, &options),
        };
        let layout = layout.map_err(|fault| fault.to_string())?;
        let values = layout.values(&record).map_err(|bad| bad.to_string())?;
        let pairs = layout.columns().zip(values).map(|(Column { name, ty }, value)| {
            format!("{name}={}", value.map_or("null".into(), |bytes| to_text(ty, &bytes).unwrap()))
        });
        Ok(pairs.collect::<Vec<_>>().join(" "))
    }

    const HEADER: (&str, &str) = ("HEADER", "true");

    #[test]
    fn files_as_people_save_them_load_rightly() {
        let cases: [(&str, &[_], &str); 9] = [
            ("Oslo,1e3", &[], "city=Oslo wind_speed=1000.0"),
            (" Wind Speed,CITY\n 2 ,Oslo", &[HEADER], "wind_speed=2.0 city=Oslo"),
            ("city,wind_speed,\nOslo,,", &[HEADER], "city=Oslo wind_speed=null"),
            ("city, wind_speed\n Oslo , 2", &[HEADER, ("TRIM", "true")], "city=Oslo wind_speed=2.0"),
            ("\"Winds\n\ncity\nOslo", &[HEADER, ("SKIPLINES", "1")], "city=Oslo"),
            ("Oslo;2,5", &[("DELIMITER", ";"), ("DECIMALSEP", ",")], "city=Oslo wind_speed=2.5"),
            ("NA,NA", &[("NULL", "NA")], "city=null wind_speed=null"),
            ("\"NA\",\"NA\"", &[("NULL", "NA")], "city=NA wind_speed=null"),
            ("\"\",1", &[], "city= wind_speed=1.0"),
        ];
        for (file, settings, row) in cases {
            assert_eq!(load(file.as_bytes(), settings, false).as_deref(), Ok(row), "{file}");
        }
    }

    #[test]
    fn a_doubtful_file_gets_the_cause_and_the_option() {
        let cases: [(&[u8], &[_], &str); 15] = [
            (b"city;wind_speed\nOslo;2", &[HEADER], "add DELIMITER = ';'"),
            (b"Oslo\t2", &[], r"add DELIMITER = '\t'"),
            (b"Winds of 2013,\ncity,wind_speed", &[HEADER], "SKIPLINES"),
            (b"city,wind_speed\nOslo,2", &[], "add HEADER = true"),
            (b"city,gust\nOslo,2", &[HEADER], "'gust' in the header"),
            (b"city,City\nOslo,Bergen", &[HEADER], "column city twice"),
            (b"city\ncity", &[HEADER], "line 2: this row repeats the header"),
            (b"city,\nOslo,2", &[HEADER], "line 2, column 2: it has a value"),
            (b"wind_speed, city\n2, Oslo", &[HEADER], "TRIM = true"),
            (b"Oslo,NA", &[], "add NULL = 'NA'"),
            (b"Oslo,\"2,5\"", &[], "add DECIMALSEP = ','"),
            (b"Oslo,1.234", &[("DECIMALSEP", ",")], "column wind_speed: '1.234' has a point"),
            (b"Oslo,2,", &[], "expected 2 fields (city, wind_speed) but found 3"),
            (b"\"a \\\"b\\\"\",2", &[], "ESCAPE"),
            (b"Troms\xf8,2", &[], "line 1, column city: the text is not UTF-8"),
        ];
        for (file, settings, complaint) in cases {
            let error = load(file, settings, false).unwrap_err();
            assert!(error.contains(complaint), "{}: {error}", file.escape_ascii());
        }
    }

    #[test]
    fn a_whole_number_may_have_a_fraction_of_zero() {
        let column = Column { name: "n".into(), ty: Type::Tinyint };
        let layout =
            Layout { slots: Vec::new(), header: None, is_padded: false, options: Default::default() };
        let read = |text: &str| layout.value(&column, Field { bytes: text.as_bytes(), quoted: false }).ok();
        assert_eq!(["7.0", "7.00"].map(read), [Some(Some(vec![7])), Some(Some(vec![7]))]);
        assert_eq!(["7.000", "7.5", ".0"].map(read), [None, None, None]);
    }

    #[test]
    fn a_list_of_columns_selects_from_the_header() {
        assert_eq!(
            load(b"gust,wind_speed,city\nx,2,Oslo", &[HEADER], true).unwrap(),
            "wind_speed=2.0 city=Oslo"
        );
        assert!(load(b"city,gust\nOslo,2", &[HEADER], true).unwrap_err().contains("lacks column wind_speed"));
    }
}
