//! Where statements come from.
//!
//! It reads no further than the line that ends a statement, so a script of any length runs in
//! little memory, and what follows `COPY … FROM STDIN;` is left for COPY to read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal};
use std::path::{Path, PathBuf};

use super::ShellError;
use super::editor::Editor;
use super::splitter::Splitter;
use crate::client::Client;

pub struct Input {
    /// What to call the script in an error.
    pub name: String,
    source: Source,
    splitter: Splitter,
}

enum Source {
    Script(Box<dyn BufRead>),
    /// Not locked or buffered here, since COPY shares it.
    Stdin,
    Editor(Box<Editor>),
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

    /// With a line editor if a person is typing, which keeps its history in that file.
    pub fn stdin(history: Option<PathBuf>) -> Result<Input, ShellError> {
        let source = match io::stdin().is_terminal() {
            true => Source::Editor(Box::new(Editor::new(history).map_err(ShellError::Terminal)?)),
            false => Source::Stdin,
        };
        Ok(Input::new("standard input".into(), source))
    }

    fn new(name: String, source: Source) -> Input {
        Input { name, source, splitter: Splitter::default() }
    }

    pub fn is_interactive(&self) -> bool {
        matches!(self.source, Source::Editor(_))
    }

    /// Forgets the rest of what was typed or pasted along with the last statement.
    pub fn discard(&mut self) {
        self.splitter = Splitter::default();
        if let Source::Editor(editor) = &mut self.source {
            editor.discard();
        }
    }

    /// Standard input, for COPY.
    pub fn rows(&mut self) -> Box<dyn BufRead + '_> {
        match &mut self.source {
            Source::Editor(editor) => Box::new(editor.rows()),
            Source::Script(_) | Source::Stdin => Box::new(io::stdin().lock()),
        }
    }

    /// Keeps line numbers right after COPY has read from standard input.
    pub fn note_stdin_lines(&mut self, lines: u64) {
        if matches!(self.source, Source::Stdin) {
            self.splitter.lines_read += lines;
        }
    }

    /// A statement, with the number of its first line.
    pub fn next(&mut self, client: &Client) -> Result<Option<(u64, String)>, ShellError> {
        while self.splitter.ready.is_empty() {
            let line = self.read_line(client).map_err(|source| ShellError::Input {
                name: format!("line {} of {}", self.splitter.lines_read + 1, self.name),
                source,
            })?;
            if !line.is_empty() {
                self.splitter.add(&line);
            } else if self.is_interactive() {
                return Ok(None);
            } else {
                self.splitter.end();
                break;
            }
        }
        Ok(self.splitter.ready.pop_front())
    }

    /// Empty at the end.
    fn read_line(&mut self, client: &Client) -> io::Result<String> {
        let mut line = String::new();
        match &mut self.source {
            Source::Script(script) => drop(script.read_line(&mut line)?),
            Source::Stdin => drop(io::stdin().read_line(&mut line)?),
            Source::Editor(editor) => {
                // An entry holds whole statements, so what is left of the last one is not wanted.
                if editor.is_drained() {
                    self.splitter = Splitter::default();
                }
                line = editor.statement_line(client)?;
            }
        }
        Ok(line)
    }
}
