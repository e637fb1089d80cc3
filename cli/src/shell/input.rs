//! Where statements come from.
//!
//! It reads no further than the line that ends a statement, so a script of any length runs in
//! little memory, and what follows `COPY … FROM STDIN;` is left for COPY to read.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::ShellError;
use super::editor::Editor;
use super::splitter::Splitter;
use crate::client::Client;

pub struct Input {
    /// What to call the script in an error.
    pub name: String,
    /// Whether statements come from standard input, in this script or one that SOURCEs it.
    pub is_stdin_taken: bool,
    source: Source,
    splitter: Splitter,
}

trait Script: BufRead + Seek {}

impl<T: BufRead + Seek> Script for T {}

enum Source {
    Script(Box<dyn Script>),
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
        Input {
            name,
            is_stdin_taken: !matches!(source, Source::Script(_)),
            source,
            splitter: Splitter::default(),
        }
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

    /// Whether the rows of `COPY … FROM STDIN` come next here. In a file or `-e` they do if their end mark
    /// lies ahead, and otherwise they are on standard input.
    pub fn holds_rows(&mut self) -> io::Result<bool> {
        let Source::Script(script) = &mut self.source else { return Ok(true) };
        // A pipe cannot be read twice.
        let Ok(here) = script.stream_position() else { return Ok(!script.fill_buf()?.is_empty()) };
        let mut line = Vec::new();
        while script.read_until(b'\n', &mut line)? > 0 && line.trim_ascii_end() != br"\." {
            line.clear();
        }
        script.seek(SeekFrom::Start(here))?;
        Ok(!line.is_empty())
    }

    /// For COPY. `is_inline` is what [`Input::holds_rows`] said.
    pub fn rows(&mut self, is_inline: bool) -> Box<dyn BufRead + '_> {
        match &mut self.source {
            Source::Editor(editor) => Box::new(editor.rows()),
            Source::Script(script) if is_inline => Box::new(script),
            Source::Script(_) | Source::Stdin => Box::new(io::stdin().lock()),
        }
    }

    /// Keeps line numbers right after COPY has read some of the lines.
    pub fn note_rows(&mut self, lines: u64) {
        if !self.is_interactive() {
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
