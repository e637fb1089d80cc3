//! Turns a field of CSV into a value of its column.

use std::borrow::Cow;

use gyre_query::{Type, from_text, to_text};

use super::cells::{Cell, Cells};
use super::fault::Fault;
use super::records::Field;
use crate::shell::copy::{CopyOptions, dates};
use crate::shell::types::Column;

/// The words for false and true, unless BOOLSTYLE has others.
const BOOLEANS: [[&str; 2]; 4] = [["no", "yes"], ["n", "y"], ["f", "t"], ["0", "1"]];

pub struct ValueReader {
    pub options: CopyOptions,
    /// Whether the header has spaces around its names.
    pub is_padded: bool,
    /// Whether 1.234 may well mean 1234.
    pub doubts_points: bool,
}

impl ValueReader {
    pub fn read(&self, column: &Column, field: Field, cells: &mut Cells) -> Result<(), Fault> {
        let CopyOptions { null, quoted_null, trim, for_spreadsheet, .. } = &self.options;
        let whole = text(field.bytes, &self.options)?;
        let trimmed = whole.trim();
        // Quotes make text literal, which keeps empty text, and the text "NA", apart from null.
        let (text, is_null) = match trim {
            _ if !column.is_text() => (trimmed, trimmed.is_empty() || trimmed == null),
            _ if field.quoted => (whole, *quoted_null == Some(true) && whole == null),
            Some(true) => (trimmed, trimmed == null),
            None if self.is_padded && trimmed != whole => return Err(Fault::Padded),
            Some(false) | None => (whole, whole == null),
        };
        let text = text.strip_prefix('\'').filter(|_| *for_spreadsheet).unwrap_or(text);
        match column.ty {
            _ if is_null => cells.push(Cell::Null),
            Type::Text => cells.push(Cell::Value(text.as_bytes())),
            _ => cells.push(Cell::Value(&self.convert(column, text)?)),
        }
        Ok(())
    }

    fn convert(&self, column: &Column, text: &str) -> Result<Vec<u8>, Fault> {
        let plain = match column.ty {
            Type::Timestamp | Type::Date | Type::Time => match dates::read(&column.ty, text, &self.options) {
                Err(_) if looks_null(text) => text.into(),
                outcome => return Ok(outcome.map_err(Box::new)?),
            },
            Type::Boolean => self.boolean(text).unwrap_or(text).into(),
            _ if column.is_number() => self.number(column, text)?,
            _ => text.into(),
        };
        let bytes = from_text(&column.ty, &plain)
            .map_err(|error| Fault::Value { error, hint: self.hint(column, text) })?;
        check_overflow(&column.ty, &bytes, text).map(|()| bytes)
    }

    fn boolean(&self, text: &str) -> Option<&'static str> {
        let find = |words: [&str; 2]| words.iter().position(|word| word.eq_ignore_ascii_case(text));
        let found = match &self.options.booleans {
            Some([no, yes]) => find([no, yes]),
            None => BOOLEANS.into_iter().find_map(find),
        };
        found.map(|index| ["false", "true"][index])
    }

    /// As CQL writes it.
    fn number<'t>(&self, column: &Column, text: &'t str) -> Result<Cow<'t, str>, Fault> {
        let CopyOptions { decimal_mark, thousands_mark, .. } = self.options;
        let mut plain = Cow::from(text);
        if let Some(mark) = thousands_mark.filter(|&mark| text.contains(mark)) {
            if !is_grouped(text, mark, self.options.decimal_mark()) {
                return Err(Fault::Grouping(excerpt(text)));
            }
            plain = text.replace(mark, "").into();
        }
        match decimal_mark {
            Some(',') if plain.contains('.') && column.has_fraction() => {
                return Err(Fault::Point(excerpt(text)));
            }
            Some(',') if !plain.contains('.') => plain = plain.replace(',', ".").into(),
            None if self.doubts_points && is_grouped(text, '.', ',') => {
                return Err(Fault::PointOrThousands(excerpt(text)));
            }
            _ => {}
        }
        Ok(match plain {
            Cow::Borrowed(plain) => without_zero_fraction(column, plain).into(),
            Cow::Owned(plain) => without_zero_fraction(column, &plain).to_owned().into(),
        })
    }

    /// The option that may make sense of a value which did not parse.
    fn hint(&self, column: &Column, text: &str) -> String {
        if looks_null(text) {
            return format!(". If it means null, add NULL = '{text}'");
        }
        let mut hint = String::new();
        if column.ty == Type::Boolean {
            hint += ". Other words need BOOLSTYLE, as in 'oui,non'";
        }
        if column.has_fraction()
            && text.replace('.', "").replace(',', ".").parse::<f64>().is_ok()
            && text.rfind(',') > text.rfind('.')
        {
            hint += ". If the comma is a decimal mark, add DECIMALSEP = ','";
        }
        let mark = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-').chars().next();
        if let Some(mark) = mark.filter(|&mark| column.is_number() && !mark.is_alphanumeric())
            && is_grouped(
                text,
                mark,
                if mark == '.' || text.contains(',') && mark != ',' { ',' } else { '.' },
            )
        {
            hint += &format!(". If it is in groups of thousands, add THOUSANDSSEP = '{mark}'");
        }
        hint
    }
}

pub fn text<'a>(bytes: &'a [u8], options: &CopyOptions) -> Result<&'a str, Fault> {
    let text = str::from_utf8(bytes).map_err(|_| Fault::Encoding)?;
    // This is what the decoder makes of bytes that it cannot read.
    if options.encoding.is_some() && text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Fault::OtherEncoding);
    }
    Ok(text)
}

/// CQL rounds 1e40 to a float's Infinity, also inside a collection. `source` is what the file has.
pub fn check_overflow(ty: &Type, bytes: &[u8], source: impl std::fmt::Display) -> Result<(), Fault> {
    let begins_infinity = |four: &[u8]| matches!(four, [0x7F | 0xFF, 0x80 | 0xF0, 0, 0]);
    let infinities = |text: String| text.to_ascii_lowercase().matches("inf").count();
    let has_more = || to_text(ty, bytes).is_ok_and(|text| infinities(text) > infinities(source.to_string()));
    if *ty != Type::Blob && bytes.windows(4).any(begins_infinity) && has_more() {
        return Err(Fault::Overflow(ty.to_string()));
    }
    Ok(())
}

/// pandas writes whole numbers as 7.0 once a column has a null. Three zeros may be thousands.
pub fn without_zero_fraction<'t>(column: &Column, number: &'t str) -> &'t str {
    let whole = number.strip_suffix(".0").or_else(|| number.strip_suffix(".00"));
    whole.filter(|_| !column.has_fraction()).unwrap_or(number)
}

fn looks_null(text: &str) -> bool {
    ["na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "?", r"\n"]
        .iter()
        .any(|it| it.eq_ignore_ascii_case(text))
}

/// Whether `mark` stands between all the thousands of a number, and nowhere else.
fn is_grouped(text: &str, mark: char, decimal_mark: char) -> bool {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once(decimal_mark).unwrap_or((unsigned, ""));
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    whole.split_once(mark).is_some_and(|(first, rest)| {
        matches!(first.len(), 1..=3)
            && is_digits(first)
            && !first.starts_with('0')
            && rest.split(mark).all(|group| group.len() == 3 && is_digits(group))
            && !fraction.contains(mark)
    })
}

fn excerpt(text: &str) -> String {
    text.chars().take(48).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(ty: Type, text: &str) -> Option<Vec<u8>> {
        let reader = ValueReader { options: CopyOptions::default(), is_padded: false, doubts_points: false };
        reader.convert(&Column { name: "n".into(), ty }, text).ok()
    }

    #[test]
    fn a_whole_number_may_have_a_fraction_of_zero() {
        let read = |text| read(Type::Tinyint, text);
        assert_eq!(["7.0", "7.00"].map(read), [Some(vec![7]), Some(vec![7])]);
        assert_eq!(["7.000", "7.5", ".0"].map(read), [None, None, None]);
    }

    #[test]
    fn booleans_have_their_common_spellings() {
        let read = |text| read(Type::Boolean, text).map(|bytes| bytes[0]);
        assert_eq!(
            ["TRUE", "Yes", "1", "f", "N", "2"].map(read),
            [Some(1), Some(1), Some(1), Some(0), Some(0), None]
        );
    }

    #[test]
    fn only_infinity_is_read_as_infinity() {
        assert_eq!(["1e40", "-1e40"].map(|text| read(Type::Float, text)), [None, None]);
        assert_eq!(read(Type::Float, "-Infinity"), Some(f32::NEG_INFINITY.to_be_bytes().into()));
    }
}
