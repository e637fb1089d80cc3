//! Cuts CSV into fields, strictly.
//!
//! The `csv` crate accepts any input, so a stray quote silently joins rows, and it does not
//! tell `""` from an empty field. Here broken quoting is an error, and each field knows whether
//! it was quoted.

use std::ops::Range;

use memchr::{memchr_iter, memchr2};

use super::lines::{LONGEST_RECORD, Lines, ReadError};
use crate::shell::copy::CopyOptions;

/// Bounds the memory that a line of delimiters takes. The last field holds all the rest.
pub const MOST_FIELDS: usize = 1 << 16;

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// Where it starts, counting from 1.
    pub line: u64,
    /// The first field that goes on after its closing quote.
    pub stray_quote: Option<usize>,
    /// The first field that has a backslash and a quote outside quotes, if ESCAPE was not given.
    pub escaped_quote: Option<usize>,
    pub spans_lines: bool,
    /// As the file has it, with its line ending.
    pub raw: Vec<u8>,
    /// Whether the fields are in `raw` as they are. If not, they are in `bytes`.
    is_plain: bool,
    bytes: Vec<u8>,
    fields: Vec<(Range<usize>, bool)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field<'a> {
    pub bytes: &'a [u8],
    pub quoted: bool,
}

impl Field<'_> {
    pub fn is_padded(self) -> bool {
        !self.quoted && self.bytes.trim_ascii().len() < self.bytes.len()
    }

    pub fn is_blank(self) -> bool {
        if self.quoted { self.bytes.is_empty() } else { self.bytes.trim_ascii().is_empty() }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Bare,
    Quoted,
    /// Just after a quote inside quotes, which either closes them or is doubled.
    Closing,
    Closed,
}

impl Record {
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        let bytes = if self.is_plain { &self.raw } else { &self.bytes };
        self.fields.iter().map(|(range, quoted)| Field { bytes: &bytes[range.clone()], quoted: *quoted })
    }

    /// Parses from the current line on, reading more while a quote is open.
    pub fn parse(&mut self, lines: &mut Lines, options: &CopyOptions) -> Result<(), ReadError> {
        self.raw.clear();
        self.fields.clear();
        (self.line, self.stray_quote) = (lines.number, None);
        (self.escaped_quote, self.spans_lines) = (None, false);
        self.is_plain =
            memchr2(options.quote, options.escape.unwrap_or(options.quote), &lines.line).is_none();
        if !self.is_plain {
            return self.parse_quoted(lines, options);
        }
        self.raw.extend_from_slice(&lines.line);
        let length = self.raw.iter().rposition(|byte| !matches!(byte, b'\r' | b'\n')).map_or(0, |at| at + 1);
        let mut start = 0;
        for end in memchr_iter(options.delimiter(), &self.raw).take(MOST_FIELDS - 1).chain([length]) {
            self.fields.push((start..end, false));
            start = end + 1;
        }
        Ok(())
    }

    fn parse_quoted(&mut self, lines: &mut Lines, options: &CopyOptions) -> Result<(), ReadError> {
        let (delimiter, quote, escape) = (options.delimiter(), options.quote, options.escape);
        self.bytes.clear();
        let (mut state, mut raw_start) = (State::Bare, 0);
        loop {
            let mut bytes = lines.line.iter().copied();
            let mut continues = false;
            self.raw.extend_from_slice(&lines.line);
            while let Some(byte) = bytes.next() {
                match state {
                    State::Bare | State::Quoted if Some(byte) == escape => {
                        let plain = bytes.next();
                        continues = matches!(plain, Some(b'\r' | b'\n'));
                        self.bytes.extend(plain);
                    }
                    State::Quoted if byte == quote => state = State::Closing,
                    State::Quoted => self.bytes.push(byte),
                    State::Closing if byte == quote => {
                        self.bytes.push(quote);
                        state = State::Quoted;
                    }
                    _ if byte == delimiter => {
                        let next = self.raw.len() - bytes.len();
                        self.end_field(
                            std::mem::replace(&mut state, State::Bare),
                            raw_start..next - 1,
                            options,
                        );
                        raw_start = next;
                    }
                    _ if matches!(byte, b'\r' | b'\n') => {}
                    State::Bare
                        if byte == quote && self.bytes[self.field_start()..].iter().all(|&b| b == b' ') =>
                    {
                        self.bytes.truncate(self.field_start());
                        state = State::Quoted;
                    }
                    State::Bare
                        if byte == quote
                            && !options.is_escape_given
                            && self.bytes[self.field_start()..].ends_with(br"\") =>
                    {
                        self.escaped_quote.get_or_insert(self.fields.len());
                        self.bytes.push(byte);
                    }
                    State::Bare => self.bytes.push(byte),
                    State::Closing | State::Closed if byte == b' ' => state = State::Closed,
                    State::Closing | State::Closed => {
                        self.stray_quote.get_or_insert(self.fields.len());
                        self.bytes.push(byte);
                        state = State::Closed;
                    }
                }
            }
            let is_open = state == State::Quoted;
            let too_long = self.raw.len() > LONGEST_RECORD;
            if !(is_open || continues) || too_long || !lines.read()? {
                self.end_field(state, raw_start..self.raw.len(), options);
                return match (is_open, too_long) {
                    (true, _) => Err(ReadError::Unclosed(self.line)),
                    (false, true) => Err(ReadError::TooLong(self.line)),
                    (false, false) => Ok(()),
                };
            }
            self.spans_lines = true;
        }
    }

    fn field_start(&self) -> usize {
        self.fields.last().map_or(0, |(range, _)| range.end)
    }

    fn end_field(&mut self, state: State, raw: Range<usize>, options: &CopyOptions) {
        let (start, mut quoted) = (self.field_start(), state != State::Bare);
        // NULL goes by the file's own spelling: `\N` is null, and `\\N` is text.
        if let Some(escape) = options.escape.filter(|_| !quoted)
            && self.raw[raw.clone()].contains(&escape)
        {
            let (spelling, null) = (self.raw[raw].trim_ascii(), options.null.as_bytes());
            if spelling == null {
                self.bytes.truncate(start);
                self.bytes.extend_from_slice(null);
            } else {
                quoted = self.bytes[start..] == *null;
            }
        }
        match self.fields.get_mut(MOST_FIELDS - 1) {
            Some((last, _)) => last.end = self.bytes.len(),
            None => self.fields.push((start..self.bytes.len(), quoted)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each record as its line and fields, with quoted ones in brackets and `!` for a stray quote.
    fn read(text: &str, escape: Option<u8>) -> Result<Vec<String>, ReadError> {
        // One byte at a time, so that every buffer boundary is tried.
        let source = Box::new(std::io::BufReader::with_capacity(1, text.as_bytes()));
        let options = CopyOptions { escape, ..CopyOptions::default() };
        let mut lines = Lines::new(source, &options, true);
        let (mut record, mut found) = (Record::default(), Vec::new());
        while lines.advance()? {
            record.parse(&mut lines, &options)?;
            if record.fields().all(Field::is_blank) {
                continue;
            }
            let fields =
                record.fields().map(|Field { bytes, quoted }| match String::from_utf8_lossy(bytes) {
                    text if quoted => format!("[{text}]"),
                    text => text.into_owned(),
                });
            let flaw = if record.stray_quote.is_some() { "!" } else { "" };
            found.push(format!("{}:{}{flaw}", record.line, fields.collect::<Vec<_>>().join("|")));
        }
        Ok(found)
    }

    #[test]
    fn line_numbers_survive_every_line_ending_and_empty_row() {
        let text = "\u{feff}\"a\",b\r\n\r\n , ,\"\"\n\"two\r\nlines\",\rlast,";
        assert_eq!(read(text, None).unwrap(), ["1:[a]|b", "4:[two\r\nlines]|", "6:last|"]);
    }

    #[test]
    fn quotes_enclose_only_whole_fields() {
        let text = r#"5" nail, "a,""b""" ,"",C:\new,"C:\""#;
        assert_eq!(read(text, None).unwrap(), [r#"1:5" nail|[a,"b"]|[]|C:\new|[C:\]"#]);
    }

    #[test]
    fn an_escape_makes_the_next_character_plain() {
        assert_eq!(read("\"a\\\"b\",c\\,\\\\\\\nd\ne", Some(b'\\')).unwrap(), ["1:[a\"b]|c,\\\nd", "3:e"]);
    }

    #[test]
    fn broken_quoting_is_never_taken_as_data() {
        assert_eq!(read("\"a\"b,c\nd", None).unwrap(), ["1:[ab]|c!", "2:d"]);
        assert!(matches!(read("a\n\"b\nc\n", None), Err(ReadError::Unclosed(2))));
    }

    #[test]
    fn the_end_mark_counts_only_outside_quotes() {
        assert_eq!(read("\"a\n\\.\n\"\n\\.\nb", None).unwrap(), ["1:[a\n\\.\n]"]);
    }

    #[test]
    fn no_more_fields_are_kept_than_the_most() {
        for first in ["a", "\"a\""] {
            let text = format!("{first}{}z", ",".repeat(2 * MOST_FIELDS));
            let row = read(&text, None).unwrap().remove(0);
            assert!(row.split('|').count() == MOST_FIELDS && row.ends_with('z'));
        }
    }
}
