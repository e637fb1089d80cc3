//! Reads the lines of a file, which end in LF, CRLF or CR.

use std::io::{self, BufRead};

use memchr::memchr2;

use crate::shell::copy::CopyOptions;

/// Bounds the memory that a quote which never closes can take.
pub const LONGEST_RECORD: usize = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(
        "line {0}: a quote opens and never closes. Double a quote that is part of a value, or set QUOTE or ESCAPE"
    )]
    Unclosed(u64),
    #[error("line {0}: the row is longer than 64 MiB")]
    TooLong(u64),
    #[error(
        "line {0}: the zero bytes here suggest UTF-16. Add ENCODING = 'utf-16le' or 'utf-16be', or 'utf-8' if they are part of the text"
    )]
    Wide(u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Lines<'a> {
    source: Box<dyn BufRead + 'a>,
    skip: u64,
    /// Whether a line of just `\.` is still to end the data.
    has_end_mark: bool,
    /// Whether the next row is the first, and is to show that the file is not UTF-16.
    doubts_encoding: bool,
    /// The current one, with its ending.
    pub line: Vec<u8>,
    pub number: u64,
}

impl<'a> Lines<'a> {
    pub fn new(source: Box<dyn BufRead + 'a>, options: &CopyOptions, has_end_mark: bool) -> Self {
        Lines {
            source,
            skip: options.skip_lines,
            has_end_mark,
            doubts_encoding: !options.is_encoding_given,
            line: Vec::new(),
            number: 0,
        }
    }

    /// Goes to the next line on which a row may begin. False at the end of the data.
    pub fn advance(&mut self) -> Result<bool, ReadError> {
        while self.read()? && !(self.has_end_mark && self.line.trim_ascii_end() == br"\.") {
            // Files that were joined have one each.
            if self.line.starts_with(BYTE_ORDER_MARK) {
                self.line.drain(..BYTE_ORDER_MARK.len());
            }
            if self.number > self.skip && !self.line.trim_ascii().is_empty() {
                if std::mem::take(&mut self.doubts_encoding) && looks_wide(&self.line) {
                    return Err(ReadError::Wide(self.number));
                }
                return Ok(true);
            }
        }
        self.has_end_mark = false;
        Ok(false)
    }

    /// Passes over unread data up to the end mark, or the shell would take it for statements.
    pub fn skip_to_end_mark(&mut self) -> Result<(), ReadError> {
        while self.has_end_mark && self.advance()? {}
        Ok(())
    }

    /// Goes to the very next line. False at the end of the input.
    pub fn read(&mut self) -> Result<bool, ReadError> {
        self.line.clear();
        while !matches!(self.line.last(), Some(b'\r' | b'\n')) {
            let buffer = self.source.fill_buf()?;
            let length = memchr2(b'\r', b'\n', buffer).map_or(buffer.len(), |at| at + 1);
            if length == 0 {
                break;
            }
            self.line.extend_from_slice(&buffer[..length]);
            self.source.consume(length);
            if self.line.len() > LONGEST_RECORD {
                return Err(ReadError::TooLong(self.number + 1));
            }
        }
        if self.line.ends_with(b"\r") && self.source.fill_buf()?.starts_with(b"\n") {
            self.line.push(b'\n');
            self.source.consume(1);
        }
        if self.line.is_empty() {
            return Ok(false);
        }
        self.number += 1;
        Ok(true)
    }
}

/// In UTF-16, each character of ASCII has a zero byte beside it.
fn looks_wide(line: &[u8]) -> bool {
    line.iter().filter(|&&byte| byte == 0).count() * 3 >= line.len()
        || line.windows(2).any(|pair| matches!(pair, [b',' | b';' | b'\t' | b'|', 0] | [0, b'\r' | b'\n']))
}
