//! Turns lines into whole statements, each with the number of its first line.
//!
//! It reads no further than the line that ends a statement, so a script of any length runs in
//! little memory, and what follows `COPY … FROM STDIN;` is left for COPY to read.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal};
use std::path::Path;

use gyre_query::{ScriptStatement, split_script};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::ShellError;
use super::command::Command;

pub struct Input {
    /// What to call the script in an error.
    pub name: String,
    source: Source,
    lines_read: u64,
    /// The start of a statement that has not ended yet, and the line on which it begins.
    pending: (u64, String),
    ready: VecDeque<(u64, String)>,
}

enum Source {
    Script(Box<dyn BufRead>),
    /// Not locked or buffered here, since COPY shares it.
    Stdin,
    Editor(Box<DefaultEditor>),
}

impl Input {
    pub fn text(name: &str, script: String) -> Input {
        Input::new(name.into(), Source::Script(Box::new(Cursor::new(script))))
    }

    pub fn file(path: &Path) -> Result<Input, ShellError> {
        let name = path.display().to_string();
        match File::open(path) {
            Ok(file) => Ok(Input::new(name, Source::Script(Box::new(BufReader::new(file))))),
            Err(source) => Err(ShellError::Input { name, source }),
        }
    }

    /// With a line editor if a person is typing.
    pub fn stdin() -> Result<Input, ShellError> {
        let name = String::from("standard input");
        if !io::stdin().is_terminal() {
            return Ok(Input::new(name, Source::Stdin));
        }
        // Prompts go to the terminal even if results are sent elsewhere.
        let config = rustyline::Config::builder().behavior(rustyline::Behavior::PreferTerm).build();
        match DefaultEditor::with_config(config) {
            Ok(editor) => Ok(Input::new(name, Source::Editor(editor.into()))),
            Err(error) => Err(ShellError::Input { name, source: io::Error::other(error) }),
        }
    }

    fn new(name: String, source: Source) -> Input {
        Input { name, source, lines_read: 0, pending: (1, String::new()), ready: VecDeque::new() }
    }

    pub fn is_interactive(&self) -> bool {
        matches!(self.source, Source::Editor(_))
    }

    /// Keeps line numbers right after COPY has read from standard input.
    pub fn note_stdin_lines(&mut self, lines: u64) {
        if matches!(self.source, Source::Stdin) {
            self.lines_read += lines;
        }
    }

    /// The last statement of a script needs no semicolon.
    pub fn next(&mut self, keyspace: Option<&String>) -> Result<Option<(u64, String)>, ShellError> {
        while self.ready.is_empty() {
            let line = self.read_line(keyspace).map_err(|source| ShellError::Input {
                name: format!("line {} of {}", self.lines_read + 1, self.name),
                source,
            })?;
            match line {
                Some(line) => self.add(&line),
                None if self.is_interactive() => return Ok(None),
                None => {
                    self.split(true);
                    break;
                }
            }
        }
        Ok(self.ready.pop_front())
    }

    fn read_line(&mut self, keyspace: Option<&String>) -> io::Result<Option<String>> {
        let mut line = String::new();
        match &mut self.source {
            Source::Script(script) => drop(script.read_line(&mut line)?),
            Source::Stdin => drop(io::stdin().read_line(&mut line)?),
            Source::Editor(editor) => {
                let name = keyspace.map_or("gyre".into(), |keyspace| format!("gyre:{keyspace}"));
                let lead = if self.pending.1.is_empty() { &name } else { "..." };
                match editor.readline(&format!("{lead:>width$}> ", width = name.len())) {
                    Ok(typed) => {
                        editor.add_history_entry(&typed).map_err(io::Error::other)?;
                        line = typed + "\n";
                    }
                    Err(ReadlineError::Interrupted) => {
                        self.pending.1.clear();
                        line.push('\n');
                    }
                    Err(ReadlineError::Eof) => {}
                    Err(error) => return Err(io::Error::other(error)),
                }
            }
        }
        Ok(Some(line).filter(|line| !line.is_empty()))
    }

    fn add(&mut self, line: &str) {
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
        let mut input = Input::text("test", script.into());
        let statements: Vec<_> = std::iter::from_fn(|| input.next(None).unwrap()).collect();
        let expected = [(2, "one"), (2, "two\n'x;\n'"), (6, "consistency all"), (8, "three")];
        assert_eq!(statements, expected.map(|(line, text)| (line, text.to_owned())));
    }
}
