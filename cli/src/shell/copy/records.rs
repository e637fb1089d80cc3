//! Cuts CSV into records, strictly.
//!
//! The `csv` crate accepts any input, so a stray quote silently joins rows, and it does not
//! tell `""` from an empty field. Here broken quoting is an error, and each field knows whether
//! it was quoted. Lines end in LF, CRLF or CR.

use std::io::{self, BufRead};
use std::ops::Range;

use super::CopyOptions;

/// Bounds the memory that a quote which never closes can take.
const LONGEST_RECORD: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(
        "line {0}: a quote opens and never closes. Double a quote that is part of a value, or set QUOTE or ESCAPE"
    )]
    Unclosed(u64),
    #[error("line {0}: the row is longer than 64 MiB")]
    TooLong(u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, Default)]
pub struct Record {
    /// Where it starts, counting from 1.
    pub line: u64,
    /// The first field that goes on after its closing quote.
    pub stray_quote: Option<usize>,
    bytes: Vec<u8>,
    fields: Vec<(Range<usize>, bool)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub bytes: &'a [u8],
    pub quoted: bool,
}

impl Field<'_> {
    pub fn is_blank(self) -> bool {
        self.bytes.trim_ascii().is_empty()
    }
}

impl Record {
    pub fn fields(&self) -> impl ExactSizeIterator<Item = Field<'_>> {
        self.fields.iter().map(|(range, quoted)| Field { bytes: &self.bytes[range.clone()], quoted: *quoted })
    }

    fn field_start(&self) -> usize {
        self.fields.last().map_or(0, |(range, _)| range.end)
    }

    fn end_field(&mut self, state: State) {
        self.fields.push((self.field_start()..self.bytes.len(), state != State::Bare));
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

pub struct Records<R> {
    source: R,
    options: CopyOptions,
    /// Whether a line of just `\.` ends the data.
    has_end_mark: bool,
    line: Vec<u8>,
    pub lines_read: u64,
}

impl<R: BufRead> Records<R> {
    pub fn new(source: R, options: CopyOptions, has_end_mark: bool) -> Self {
        Records { source, options, has_end_mark, line: Vec::new(), lines_read: 0 }
    }

    /// Fills `record` with the next one that has something in it. False at the end.
    pub fn read(&mut self, record: &mut Record) -> Result<bool, ReadError> {
        while self.read_line()? && !self.is_end_mark() {
            if self.lines_read > self.options.skip_lines {
                self.parse(record)?;
                // Spreadsheets save their empty rows, and some quote every field of them.
                if !record.fields().all(Field::is_blank) {
                    return Ok(true);
                }
            }
        }
        self.has_end_mark = false;
        Ok(false)
    }

    /// Passes over unread data up to the end mark, or the shell would take it for statements.
    pub fn skip_to_end_mark(&mut self) -> Result<(), ReadError> {
        while self.has_end_mark && self.read_line()? && !self.is_end_mark() {}
        Ok(())
    }

    fn is_end_mark(&self) -> bool {
        self.has_end_mark && self.line.trim_ascii_end() == br"\."
    }

    /// Parses from the current line on, reading more while a quote is open.
    fn parse(&mut self, record: &mut Record) -> Result<(), ReadError> {
        let CopyOptions { delimiter, quote, escape, .. } = self.options;
        record.bytes.clear();
        record.fields.clear();
        (record.line, record.stray_quote) = (self.lines_read, None);
        let mut state = State::Bare;
        loop {
            let mut bytes = self.line.iter().copied();
            let mut continues = false;
            while let Some(byte) = bytes.next() {
                match state {
                    State::Bare | State::Quoted if Some(byte) == escape => {
                        let plain = bytes.next();
                        continues = matches!(plain, Some(b'\r' | b'\n'));
                        record.bytes.extend(plain);
                    }
                    State::Quoted if byte == quote => state = State::Closing,
                    State::Quoted => record.bytes.push(byte),
                    State::Closing if byte == quote => {
                        record.bytes.push(quote);
                        state = State::Quoted;
                    }
                    _ if byte == delimiter => record.end_field(std::mem::replace(&mut state, State::Bare)),
                    _ if matches!(byte, b'\r' | b'\n') => {}
                    State::Bare
                        if byte == quote
                            && record.bytes[record.field_start()..].iter().all(|&b| b == b' ') =>
                    {
                        record.bytes.truncate(record.field_start());
                        state = State::Quoted;
                    }
                    State::Bare => record.bytes.push(byte),
                    State::Closing | State::Closed if byte == b' ' => state = State::Closed,
                    State::Closing | State::Closed => {
                        record.stray_quote.get_or_insert(record.fields.len());
                        record.bytes.push(byte);
                        state = State::Closed;
                    }
                }
            }
            let is_open = state == State::Quoted;
            let too_long = record.bytes.len() > LONGEST_RECORD;
            if !(is_open || continues) || too_long || !self.read_line()? {
                record.end_field(state);
                return match (is_open, too_long) {
                    (true, _) => Err(ReadError::Unclosed(record.line)),
                    (false, true) => Err(ReadError::TooLong(record.line)),
                    (false, false) => Ok(()),
                };
            }
        }
    }

    /// Reads one line with its ending. False at the end of the input.
    fn read_line(&mut self) -> Result<bool, ReadError> {
        self.line.clear();
        while !matches!(self.line.last(), Some(b'\r' | b'\n')) {
            let buffer = self.source.fill_buf()?;
            let length = buffer
                .iter()
                .position(|byte| matches!(byte, b'\r' | b'\n'))
                .map_or(buffer.len(), |at| at + 1);
            if length == 0 {
                break;
            }
            self.line.extend_from_slice(&buffer[..length]);
            self.source.consume(length);
            if self.line.len() > LONGEST_RECORD {
                return Err(ReadError::TooLong(self.lines_read + 1));
            }
        }
        if self.line.ends_with(b"\r") && self.source.fill_buf()?.starts_with(b"\n") {
            self.line.push(b'\n');
            self.source.consume(1);
        }
        if self.line.is_empty() {
            return Ok(false);
        }
        if self.lines_read == 0 && self.line.starts_with(BYTE_ORDER_MARK) {
            self.line.drain(..BYTE_ORDER_MARK.len());
        }
        self.lines_read += 1;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each record as its line and fields, with quoted ones in brackets and `!` for a stray quote.
    fn read(text: &str, escape: Option<u8>) -> Result<Vec<String>, ReadError> {
        // One byte at a time, so that every buffer boundary is tried.
        let source = io::BufReader::with_capacity(1, text.as_bytes());
        let mut records = Records::new(source, CopyOptions { escape, ..CopyOptions::default() }, true);
        let (mut record, mut found) = (Record::default(), Vec::new());
        while records.read(&mut record)? {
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
}
