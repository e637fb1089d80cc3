//! Where results go: a terminal, with a pause after each screenful, or a pipe or a captured file.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use console::{Key, Style, Term, measure_text_width, truncate_str};

use crate::interrupt;
use crate::shell::ShellError;
use crate::terminal::{OutputError, visible};

const PAGE_ROWS: i32 = 2000;
const MORE: &str = "-- More: Space, Enter for a line, a for all, q to stop --";

#[derive(Clone, Copy, Default)]
pub enum Paging {
    #[default]
    On,
    Off,
    Rows(NonZeroU32),
}

impl Paging {
    pub fn rows_to_fetch(self) -> i32 {
        match self {
            Paging::Rows(rows) => rows.get().try_into().unwrap_or(i32::MAX),
            Paging::On | Paging::Off => PAGE_ROWS,
        }
    }
}

impl fmt::Display for Paging {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Paging::On => f.write_str("ON"),
            Paging::Off => f.write_str("OFF"),
            Paging::Rows(rows) => rows.fmt(f),
        }
    }
}

#[derive(Default)]
pub struct Screen {
    pub paging: Paging,
    /// Whether someone is there to end a pause.
    pub is_attended: bool,
    capture: Option<(PathBuf, File)>,
}

impl Screen {
    /// Appends results to that file from now on, or with `None` shows them again.
    pub fn capture(&mut self, path: Option<PathBuf>) -> Result<(), ShellError> {
        let open = |path: PathBuf| match File::options().create(true).append(true).open(&path) {
            Ok(file) => Ok((path, file)),
            Err(source) => Err(ShellError::Capture { path, source }),
        };
        self.capture = path.map(open).transpose()?;
        Ok(())
    }

    pub fn captured_in(&self) -> Option<&Path> {
        self.capture.as_ref().map(|(path, _)| &**path)
    }

    pub fn open(&self) -> Sheet<'_> {
        let (out, is_terminal): (Box<dyn Write>, _) = match &self.capture {
            Some((_, file)) => (Box::new(file), file.is_terminal()),
            None => (Box::new(io::stdout()), io::stdout().is_terminal()),
        };
        let size = Term::stdout().size_checked().filter(|_| is_terminal);
        let pauses = self.is_attended && size.is_some();
        Sheet {
            out: BufWriter::with_capacity(1 << 16, out),
            is_terminal,
            size: size.map(|(height, width)| (height.into(), width.into())),
            paging: if pauses { self.paging } else { Paging::Off },
            shown: 0,
            is_dismissed: false,
        }
    }

    pub fn print(&self, text: &str) -> Result<(), OutputError> {
        let mut sheet = self.open();
        text.lines().try_for_each(|line| sheet.text(&visible(line)))?;
        sheet.flush()
    }

    pub fn clear(&self) -> Result<(), OutputError> {
        if io::stdout().is_terminal() {
            Term::stdout().clear_screen()?;
        }
        Ok(())
    }
}

/// The output of one statement.
pub struct Sheet<'a> {
    out: BufWriter<Box<dyn Write + 'a>>,
    pub is_terminal: bool,
    /// The terminal's height and width.
    size: Option<(usize, usize)>,
    paging: Paging,
    /// Lines or rows since the last pause.
    shown: usize,
    is_dismissed: bool,
}

impl Sheet<'_> {
    pub fn width(&self) -> Option<usize> {
        self.size.map(|(_, width)| width)
    }

    /// False once the user has seen enough. Nothing more is printed then.
    pub fn is_wanted(&self) -> bool {
        !self.is_dismissed && !interrupt::is_pressed()
    }

    pub fn styled(&self, style: Style) -> Style {
        if self.is_terminal { style } else { Style::new() }
    }

    /// To be called before the lines of each row.
    pub fn begin_row(&mut self) -> Result<(), OutputError> {
        match self.paging {
            Paging::Rows(rows) => self.make_room(1, rows.get() as usize),
            Paging::On | Paging::Off => Ok(()),
        }
    }

    /// A line whose only control codes are the shell's own styles.
    pub fn line(&mut self, line: &str) -> Result<(), OutputError> {
        if let (Paging::On, Some((height, width))) = (self.paging, self.size) {
            self.make_room(measure_text_width(line).div_ceil(width).max(1), height.saturating_sub(1))?;
        }
        if self.is_wanted() {
            writeln!(self.out, "{line}")?;
        }
        Ok(())
    }

    /// A line that is exact unless it goes to a terminal.
    pub fn text(&mut self, text: &str) -> Result<(), OutputError> {
        if self.is_terminal { self.line(&visible(text)) } else { self.line(text) }
    }

    /// The same for a row of CSV or JSON, which brings its line ending.
    pub fn record(&mut self, record: &[u8]) -> Result<(), OutputError> {
        match record.strip_suffix(b"\n") {
            Some(record) if self.is_terminal => {
                self.begin_row()?;
                self.text(&String::from_utf8_lossy(record))
            }
            _ => Ok(self.out.write_all(record)?),
        }
    }

    /// Not worth a pause.
    pub fn footer(&mut self, text: &str) -> Result<(), OutputError> {
        Ok(writeln!(self.out, "{}\n", self.styled(Style::new().dim()).apply_to(text))?)
    }

    pub fn flush(&mut self) -> Result<(), OutputError> {
        Ok(self.out.flush()?)
    }

    /// Pauses if `needed` more would pass the `most` that are shown at a time.
    fn make_room(&mut self, needed: usize, most: usize) -> Result<(), OutputError> {
        if self.shown > 0 && self.shown + needed > most && self.is_wanted() {
            let terminal = Term::stdout();
            let prompt = truncate_str(MORE, self.width().unwrap_or(MORE.len()).saturating_sub(1), "");
            write!(self.out, "{}", Style::new().reverse().apply_to(prompt))?;
            self.flush()?;
            match terminal.read_key_raw() {
                Ok(Key::Enter | Key::ArrowDown) => {}
                Ok(Key::Char('a')) => self.paging = Paging::Off,
                Ok(Key::Char('q' | '\x04') | Key::Escape | Key::CtrlC) | Err(_) => self.is_dismissed = true,
                Ok(_) => self.shown = 0,
            }
            terminal.clear_line()?;
        }
        self.shown += needed;
        Ok(())
    }
}
