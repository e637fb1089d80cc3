//! The prompt. A statement is edited, remembered and recalled whole, however many lines it has.

mod catalog;
mod complete;
mod highlight;
mod history;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read};
use std::path::PathBuf;

use console::style;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context};

use super::splitter::Splitter;
use crate::client::Client;
use crate::terminal::{is_command, visible};
use catalog::Catalog;
use complete::Completion;
use history::History;
pub use history::{history_file, holds_secret};

const HISTORY_ENTRIES: usize = 5000;

pub struct Editor {
    lines: rustyline::Editor<Helper, FileHistory>,
    history: History,
    /// The lines of the last entry that have not been asked for yet.
    unread: VecDeque<String>,
}

impl Editor {
    pub fn new(history_file: Option<PathBuf>) -> io::Result<Editor> {
        let config = Config::builder()
            // Prompts go to the terminal even if results are sent elsewhere.
            .behavior(Behavior::PreferTerm)
            .completion_type(CompletionType::List)
            .completion_show_all_if_ambiguous(true)
            .history_ignore_space(true)
            .max_history_size(HISTORY_ENTRIES);
        let lines = config.and_then(|config| rustyline::Editor::with_config(config.build()));
        let mut lines = lines.map_err(io::Error::other)?;
        let history = History::load(history_file, lines.history_mut());
        Ok(Editor { lines, history, unread: VecDeque::new() })
    }

    pub fn is_drained(&self) -> bool {
        self.unread.is_empty()
    }

    pub fn discard(&mut self) {
        self.unread.clear();
    }

    /// The next line with its ending, or nothing once the user leaves.
    pub fn statement_line(&mut self, client: &Client) -> io::Result<String> {
        while self.is_drained() {
            let catalog = Catalog::new(client);
            let name = catalog.current.as_ref().map_or("gyre".into(), |it| format!("gyre:{}", visible(it)));
            let prompt = format!("{name}> ");
            self.lines.set_helper(Some(Helper::Statements(catalog)));
            let entry = self.lines.readline(&(&prompt, style(&prompt).bold().to_string()));
            self.lines.set_helper(None);
            match entry {
                Ok(entry) => {
                    self.history.add(&entry, self.lines.history_mut());
                    self.queue(&entry);
                }
                Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => break,
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        Ok(self.unread.pop_front().unwrap_or_default())
    }

    /// Lines as they are typed, for COPY. They stay out of the history.
    pub fn rows(&mut self) -> impl BufRead {
        self.lines.set_helper(Some(Helper::Rows));
        Rows { editor: self, line: Cursor::default(), has_ended: false }
    }

    fn queue(&mut self, entry: &str) {
        self.unread.extend(entry.split('\n').map(|line| format!("{line}\n")));
    }
}

struct Rows<'a> {
    editor: &'a mut Editor,
    line: Cursor<String>,
    has_ended: bool,
}

impl BufRead for Rows<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.line.fill_buf()?.is_empty() && !self.has_ended {
            if self.editor.is_drained() {
                let entry = self.editor.lines.readline("copy> ");
                self.has_ended = entry.is_err();
                match entry {
                    Ok(entry) => self.editor.queue(&entry),
                    Err(ReadlineError::Eof) => {}
                    Err(ReadlineError::Interrupted) => return Err(io::Error::other("cancelled")),
                    Err(error) => return Err(io::Error::other(error)),
                }
            }
            self.line = Cursor::new(self.editor.unread.pop_front().unwrap_or_default());
        }
        self.line.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.line.consume(bytes);
    }
}

impl Read for Rows<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.line.read(buffer)
    }
}

enum Helper {
    Statements(Catalog),
    Rows,
}

impl rustyline::Helper for Helper {}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match self {
            Helper::Statements(_) if !Splitter::is_complete(context.input()) => ValidationResult::Incomplete,
            _ => ValidationResult::Valid(None),
        })
    }
}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(&self, text: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let pair = |replacement: String| Pair { display: replacement.trim_end().into(), replacement };
        let Helper::Statements(catalog) = self else { return Ok((cursor, vec![pair("\t".into())])) };
        let (start, mut pairs) =
            match complete::at(text, cursor, catalog.current.as_deref(), || catalog.names()) {
                Completion::Words { start, words } => (start, words.into_iter().map(pair).collect()),
                Completion::Path => FilenameCompleter::new().complete_path(text, cursor)?,
            };
        // The editor prints them as they are.
        pairs.retain(|pair| !pair.display.contains(is_command) && !pair.replacement.contains(is_command));
        Ok((start, pairs))
    }
}

/// Shown after the cursor, and never inserted.
struct Reminder;

impl Hint for Reminder {
    fn display(&self) -> &str {
        "-- a semicolon ends the statement"
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Helper {
    type Hint = Reminder;

    fn hint(&self, text: &str, cursor: usize, _: &Context) -> Option<Reminder> {
        let is_on_new_line =
            matches!(self, Helper::Statements(_)) && cursor == text.len() && text.ends_with('\n');
        (is_on_new_line && !Splitter::is_complete(text)).then_some(Reminder)
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, text: &'l str, _: usize) -> Cow<'l, str> {
        match self {
            Helper::Statements(_) => highlight::paint(text).into(),
            Helper::Rows => text.into(),
        }
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        style(hint).dim().to_string().into()
    }

    /// Each key redraws the whole entry, which is too slow for a long one that is pasted as keys.
    fn highlight_char(&self, text: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor && text.len() < 2000 && console::colors_enabled()
    }
}
