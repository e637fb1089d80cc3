//! Spells rows as CSV or JSON Lines, so that `COPY … FROM` with the same options reads them back.

use std::borrow::Cow;
use std::cell::OnceCell;

use gyre_query::{Type, to_json, to_text};

use crate::shell::copy::{CopyOptions, dates};
use crate::shell::types::Column;

#[derive(Debug, thiserror::Error)]
pub enum ValueError {
    #[error("cannot read a value of column {0}: {1}")]
    Unreadable(String, gyre_query::Error),
    #[error("a value of column {0} is written '{1}', which is also NULL; choose another NULL")]
    LikeNull(String, String),
    #[error("a row has a character that {0} lacks; leave ENCODING out to get UTF-8")]
    Encoding(&'static str),
}

pub struct RowWriter {
    columns: Vec<Column>,
    options: CopyOptions,
    /// What goes before each value of a JSON object.
    keys: Vec<String>,
    /// The bytes that a field can hold only in quotes.
    needs_quotes: [bool; 256],
    out: Vec<u8>,
    /// Whether JSON is for COPY to load, which takes no bare number for a far-off timestamp.
    pub marks_far_times: bool,
    /// About the first value that its pattern does not keep.
    pub loss: OnceCell<String>,
}

impl RowWriter {
    pub fn new(columns: Vec<Column>, options: CopyOptions) -> RowWriter {
        let mut needs_quotes = [false; 256];
        for byte in [options.delimiter(), options.quote, b'\r', b'\n'].into_iter().chain(options.escape) {
            needs_quotes[usize::from(byte)] = true;
        }
        let keys = columns.iter().enumerate().map(|(at, Column { name, .. })| {
            // As in the HTTP API, which a SELECT that names a column twice needs.
            let name = match columns[..at].iter().filter(|other| other.name == *name).count() {
                0 => name.clone(),
                earlier => format!("{name}_{}", earlier + 1),
            };
            format!("{}{}:", if at == 0 { '{' } else { ',' }, serde_json::Value::String(name))
        });
        RowWriter {
            keys: keys.collect(),
            columns,
            options,
            needs_quotes,
            out: Vec::new(),
            marks_far_times: false,
            loss: OnceCell::new(),
        }
    }

    /// What each file begins with, which may be nothing.
    pub fn header(&mut self) -> Result<&[u8], ValueError> {
        let mut out = Vec::new();
        if self.options.for_spreadsheet && self.options.encoding.is_none() {
            // Without it, Excel takes UTF-8 for the system's own encoding.
            out.extend("\u{feff}".as_bytes());
        }
        if self.options.header == Some(true) {
            for column in &self.columns {
                self.text(&column.name, false, &mut out);
                out.push(self.options.delimiter());
            }
            out.pop();
            out.push(b'\n');
        }
        self.encoded(out)
    }

    /// With its line ending.
    pub fn row(&mut self, values: &[Option<&[u8]>]) -> Result<&[u8], ValueError> {
        let mut out = std::mem::take(&mut self.out);
        out.clear();
        for (at, (column, &value)) in self.columns.iter().zip(values).enumerate() {
            if self.options.is_json {
                out.extend(self.keys[at].as_bytes());
                let time = value.filter(|_| self.marks_far_times && column.ty == Type::Timestamp);
                match time.and_then(|bytes| dates::write(&column.ty, bytes, &self.options)) {
                    Some(marked) => out.extend(format!("\"{marked}\"").as_bytes()),
                    None => json(column, value, &mut out)?,
                }
            } else {
                out.extend((at > 0).then(|| self.options.delimiter()));
                self.csv(column, value, &mut out)?;
            }
        }
        out.extend(if self.options.is_json { "}\n" } else { "\n" }.as_bytes());
        self.encoded(out)
    }

    fn encoded(&mut self, out: Vec<u8>) -> Result<&[u8], ValueError> {
        self.out = match self.options.encoding {
            None => out,
            Some(encoding) => match encoding.encode(&String::from_utf8_lossy(&out)) {
                (bytes, _, false) => bytes.into_owned(),
                (_, _, true) => return Err(ValueError::Encoding(encoding.name())),
            },
        };
        Ok(&self.out)
    }

    fn csv(&self, column: &Column, value: Option<&[u8]>, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let Some(bytes) = value else {
            out.extend(self.options.null.as_bytes());
            return Ok(());
        };
        if let Some(text) = as_text(column, bytes) {
            // Or a row might be taken for a repeated header.
            self.text(text, text.eq_ignore_ascii_case(&column.name), out);
            return Ok(());
        }
        let text = self.spelled(column, bytes)?;
        if text == self.options.null && !text.is_empty() {
            return Err(ValueError::LikeNull(column.name.clone(), text));
        }
        // A negative number is no formula, but -Infinity is.
        if column.is_number() && text.ends_with(|c: char| c.is_ascii_digit()) {
            self.field(&text, false, out);
        } else {
            self.field(&self.defused(&text), text.is_empty(), out);
        }
        Ok(())
    }

    fn spelled(&self, column: &Column, bytes: &[u8]) -> Result<String, ValueError> {
        let options = &self.options;
        let custom = match (&column.ty, &options.booleans, bytes) {
            (Type::Boolean, Some(words), [value]) => Some(words[usize::from(*value != 0)].clone()),
            (ty, ..) => dates::write(ty, bytes, options).inspect(|text| self.note_loss(column, bytes, text)),
        };
        let text = custom.map_or_else(|| to_text(&column.ty, bytes), Ok);
        let text = text.map_err(|error| ValueError::Unreadable(column.name.clone(), error))?;
        let has_marks = options.decimal_mark() != '.' || options.thousands_mark.is_some();
        Ok(if has_marks && column.is_number() { with_marks(&text, options) } else { text })
    }

    fn note_loss(&self, Column { name, ty }: &Column, bytes: &[u8], text: &str) {
        if self.loss.get().is_none() && !dates::read(ty, text, &self.options).is_ok_and(|back| back == bytes)
        {
            let (value, option) = (to_text(ty, bytes).unwrap_or_default(), dates::option_of(ty));
            self.loss.get_or_init(|| {
                format!(
                    "{option} writes {value} of column {name} as '{text}', which does not load back the same"
                )
            });
        }
    }

    /// In quotes wherever it would otherwise be read as something else.
    fn text(&self, text: &str, must_quote: bool, out: &mut Vec<u8>) {
        let is_mistakable = text.is_empty()
            || text == self.options.null
            || text == r"\."
            || text.starts_with(|c: char| c.is_whitespace() || c == '\u{feff}')
            || text.ends_with(char::is_whitespace);
        // A spreadsheet may also cut bare text at a semicolon or a tab, and run what follows.
        self.field(&self.defused(text), must_quote || is_mistakable || self.options.for_spreadsheet, out);
    }

    /// Spreadsheets do not run what follows an apostrophe. One that was there gets another, so
    /// that loading can always drop the first.
    fn defused<'t>(&self, text: &'t str) -> Cow<'t, str> {
        const STARTS: [char; 9] = ['=', '+', '-', '@', '＝', '＋', '－', '＠', '\''];
        let is_formula = || text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(STARTS);
        if self.options.for_spreadsheet && is_formula() { format!("'{text}").into() } else { text.into() }
    }

    fn field(&self, text: &str, must_quote: bool, out: &mut Vec<u8>) {
        if !must_quote
            && !text.bytes().fold(false, |found, byte| found | self.needs_quotes[usize::from(byte)])
        {
            return out.extend(text.as_bytes());
        }
        let CopyOptions { quote, escape, .. } = self.options;
        out.push(quote);
        for byte in text.bytes() {
            if byte == quote || Some(byte) == escape {
                out.push(escape.unwrap_or(quote));
            }
            out.push(byte);
        }
        out.push(quote);
    }
}

/// Spares text a copy.
fn as_text<'a>(column: &Column, bytes: &'a [u8]) -> Option<&'a str> {
    column.is_text().then(|| str::from_utf8(bytes).ok()).flatten()
}

fn json(column: &Column, value: Option<&[u8]>, out: &mut Vec<u8>) -> Result<(), ValueError> {
    let written = match value.and_then(|bytes| as_text(column, bytes)) {
        Some(text) => serde_json::to_writer(out, text),
        None => {
            let json = to_json(&column.ty, value);
            serde_json::to_writer(
                out,
                &json.map_err(|error| ValueError::Unreadable(column.name.clone(), error))?,
            )
        }
    };
    written.expect("memory takes any JSON");
    Ok(())
}

fn with_marks(number: &str, options: &CopyOptions) -> String {
    let unsigned = number.trim_start_matches('-');
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    let mut marked = number[..number.len() - unsigned.len()].to_owned();
    for (at, digit) in whole.char_indices() {
        marked.extend(options.thousands_mark.filter(|_| at > 0 && (whole.len() - at) % 3 == 0));
        marked.push(digit);
    }
    marked.extend(rest.chars().map(|c| if c == '.' { options.decimal_mark() } else { c }));
    marked
}

#[cfg(test)]
mod tests {
    use gyre_query::from_text;

    use super::*;
    use crate::shell::copy::Direction;

    fn field(ty: Type, value: &str, settings: &[(&str, &str)]) -> String {
        let bytes = from_text(&ty, value).unwrap();
        let options = CopyOptions::new(Direction::To, None, settings).unwrap();
        let mut writer = RowWriter::new(vec![Column { name: "c".into(), ty }], options);
        writer
            .row(&[Some(&bytes)])
            .map_or_else(|error| error.to_string(), |row| String::from_utf8_lossy(row).trim_end().into())
    }

    #[test]
    fn a_spreadsheet_gets_no_formula() {
        let safe = |ty, value| field(ty, value, &[("SPREADSHEET", "true")]);
        for text in ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "＝1", "'quoted"] {
            assert_eq!(safe(Type::Text, text), format!("\"'{text}\""));
        }
        assert_eq!(safe(Type::Text, "a;=1"), "\"a;=1\"");
        assert_eq!(
            [safe(Type::Int, "-7"), safe(Type::Double, "-inf"), safe(Type::Duration, "-1d")],
            ["-7", "'-Infinity", "'-1d"]
        );
    }

    #[test]
    fn options_change_the_spelling() {
        let european = [("DECIMALSEP", ","), ("THOUSANDSSEP", "."), ("DELIMITER", ";")];
        assert_eq!(field(Type::Decimal, "-1234567.890", &european), "-1.234.567,890");
        assert_eq!(field(Type::Double, "0.1", &[("DECIMALSEP", ",")]), "\"0,1\"");
        assert_eq!(field(Type::Boolean, "true", &[("BOOLSTYLE", "ja,nein")]), "ja");
        assert_eq!(
            field(Type::Timestamp, "2024-02-03 13:45", &[("DATETIMEFORMAT", "%d/%m/%y %R%z")]),
            "03/02/24 13:45+0000"
        );
        assert_eq!(field(Type::Text, r#"a\"b"#, &[("ESCAPE", r"\")]), r#""a\\\"b""#);
        assert_eq!(field(Type::Text, "NA", &[("NULL", "NA")]), "\"NA\"");
        assert!(field(Type::Int, "0", &[("NULL", "0")]).contains("also NULL"));
        assert!(field(Type::Text, "東", &[("ENCODING", "latin-1")]).contains("windows-1252 lacks"));
    }
}
