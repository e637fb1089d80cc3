//! The prompt. A statement is edited, remembered and recalled whole, however many lines it has.

mod catalog;
mod complete;
mod highlight;
mod history;

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read};
use std::path::PathBuf;

use console::{Alignment, Term, pad_str, style};
use rustyline::completion::{Completer, FilenameCompleter, Pair, longest_common_prefix};
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context};
use unicode_width::UnicodeWidthStr;

use super::splitter::Splitter;
use crate::client::Client;
use crate::terminal::{is_command, visible};
use catalog::Catalog;
use complete::Completion;
use history::History;
pub use history::{history_file, holds_secret};

const HISTORY_ENTRIES: usize = 5000;
const LISTED_LINES: usize = 8;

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
            self.lines.set_helper(Some(Helper::Statements(catalog, Cell::default())));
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
    /// With the choices that the last Tab found, until they have been shown.
    Statements(Catalog, Cell<Option<String>>),
    Rows,
}

impl rustyline::Helper for Helper {}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match self {
            Helper::Statements(..) if !Splitter::is_complete(context.input()) => ValidationResult::Incomplete,
            _ => ValidationResult::Valid(None),
        })
    }
}

impl Completer for Helper {
    type Candidate = String;

    /// Gives only what all the choices share, and leaves them to the hint. The editor's own list
    /// is drawn over by a statement of several lines.
    fn complete(&self, text: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<String>)> {
        let Helper::Statements(catalog, listing) = self else { return Ok((cursor, vec!["\t".into()])) };
        let pair = |replacement: String| Pair { display: replacement.trim_end().into(), replacement };
        let (start, mut pairs) =
            match complete::at(text, cursor, catalog.current.as_deref(), || catalog.names()) {
                Completion::Words { start, words } => (start, words.into_iter().map(pair).collect()),
                Completion::Path => FilenameCompleter::new().complete_path(text, cursor)?,
            };
        // The editor prints them as they are.
        pairs.retain(|pair| !pair.display.contains(is_command) && !pair.replacement.contains(is_command));
        if pairs.len() <= 1 {
            return Ok((start, pairs.into_iter().map(|pair| pair.replacement).collect()));
        }
        listing.set(Some(in_columns(&pairs, Term::stderr().size().1.into())));
        let typed = &text[start..cursor];
        let shared = longest_common_prefix(&pairs).filter(|shared| shared.len() > typed.len());
        Ok((start, vec![shared.unwrap_or(typed).into()]))
    }
}

/// Each line comes after a line break.
fn in_columns(choices: &[Pair], width: usize) -> String {
    let widest = choices.iter().map(|choice| choice.display.width()).max().unwrap_or(0) + 2;
    let across = (width.saturating_sub(1) / widest).max(1);
    let cell = |choice: &Pair| pad_str(&choice.display, widest, Alignment::Left, None).into_owned();
    let mut lines: Vec<String> =
        choices.chunks(across).take(LISTED_LINES).map(|row| row.iter().map(cell).collect()).collect();
    if choices.len() > across * LISTED_LINES {
        lines.push(format!("and {} more", choices.len() - across * LISTED_LINES));
    }
    lines.iter().flat_map(|line| ["\n", line.trim_end()]).collect()
}

/// Shown after the text until the next key, and never inserted.
struct Note(String);

impl Hint for Note {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Helper {
    type Hint = Note;

    fn hint(&self, text: &str, cursor: usize, _: &Context) -> Option<Note> {
        let Helper::Statements(_, listing) = self else { return None };
        let is_waiting = || cursor == text.len() && text.ends_with('\n') && !Splitter::is_complete(text);
        listing.take().or_else(|| is_waiting().then(|| "-- a semicolon ends the statement".into())).map(Note)
    }
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, text: &'l str, _: usize) -> Cow<'l, str> {
        match self {
            Helper::Statements(..) => highlight::paint(text).into(),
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
