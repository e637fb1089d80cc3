//! Turns lines into whole statements, each with the number of its first line.

use std::collections::VecDeque;

use gyre_query::{ScriptStatement, split_script};

use super::command::Command;

#[derive(Default)]
pub struct Splitter {
    pub lines_read: u64,
    pub ready: VecDeque<(u64, String)>,
    /// The start of a statement that has not ended yet, and the line on which it begins.
    pending: (u64, String),
}

impl Splitter {
    /// Whether `text` can be run as it is. What follows `COPY … FROM STDIN;` is rows, not statements.
    pub fn is_complete(text: &str) -> bool {
        let mut splitter = Splitter::default();
        splitter.add_up_to_rows(text).is_some() || !splitter.is_in_statement()
    }

    /// `text` up to where the rows of a COPY begin.
    pub fn without_rows(text: &str) -> &str {
        &text[..Splitter::default().add_up_to_rows(text).unwrap_or(text.len())]
    }

    /// Where the rows begin, if any do.
    fn add_up_to_rows(&mut self, text: &str) -> Option<usize> {
        let mut length = 0;
        for line in text.split_inclusive('\n') {
            self.add(line);
            length += line.len();
            if self.ready.drain(..).any(|(_, statement)| Command::reads_stdin(&statement)) {
                return Some(length);
            }
        }
        None
    }

    pub fn is_in_statement(&self) -> bool {
        !self.pending.1.is_empty()
    }

    pub fn add(&mut self, line: &str) {
        self.lines_read += 1;
        let (first_line, text) = &mut self.pending;
        let begins = text.is_empty();
        if begins {
            *first_line = self.lines_read;
        }
        text.push_str(if begins { line.trim_start_matches('\u{feff}') } else { line });
        // Splitting again at every line would take quadratic time over a long statement.
        if begins || line.contains(';') || line.contains("*/") {
            self.split(false);
        }
    }

    /// The last statement of a script needs no semicolon.
    pub fn end(&mut self) {
        self.split(true);
    }

    fn split(&mut self, at_end: bool) {
        let (mut line, text) = std::mem::take(&mut self.pending);
        let mut counted = 0;
        let mut line_of = |statement: &ScriptStatement| {
            line += text[counted..statement.offset].matches('\n').count() as u64;
            counted = statement.offset;
            line
        };
        let script = split_script(&text);
        self.ready
            .extend(script.statements.iter().map(|statement| (line_of(statement), statement.text.into())));
        match script.incomplete {
            Some(last) if at_end || Command::needs_no_semicolon(last.text) => {
                self.ready.push_back((line_of(&last), last.text.into()));
            }
            Some(last) => self.pending = (line_of(&last), text[last.offset..].into()),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_come_whole_with_their_first_line() {
        let script = "\u{feff}-- a; comment\r\none; two\n'x;\n'; /* and\n; */\nconsistency all\n\nthree";
        let mut splitter = Splitter::default();
        script.split_inclusive('\n').for_each(|line| splitter.add(line));
        splitter.end();
        let expected = [(2, "one"), (2, "two\n'x;\n'"), (6, "consistency all"), (8, "three")];
        assert_eq!(splitter.ready, expected.map(|(line, text)| (line, text.to_owned())));
    }

    #[test]
    fn only_cql_waits_for_a_semicolon() {
        for text in ["", "-- note", "SELECT 1;", "help", "DESC TABLES", "COPY t FROM STDIN;\n1,'"] {
            assert!(Splitter::is_complete(text), "{text}");
        }
        for text in ["SELECT 1", "SELECT ';", "DESCRIBE TABLE", "BEGIN BATCH a;", "help\nSELECT"] {
            assert!(!Splitter::is_complete(text), "{text}");
        }
    }
}
