//! The progress bar, which shows only in a terminal, and the closing line.

use std::fmt::Display;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::terminal::{self, counted};

pub struct Progress {
    /// Counts bytes of the input, or ranges of tokens.
    pub bar: ProgressBar,
    pub rows: u64,
    began: Instant,
}

impl Progress {
    /// With no bar, as for rows that are being typed or shown.
    pub fn hidden() -> Progress {
        Progress { bar: ProgressBar::hidden(), rows: 0, began: Instant::now() }
    }

    pub fn shown(length: Option<u64>) -> Progress {
        let (bar, template) = match length {
            Some(length) => (ProgressBar::new(length), "{bar:24} {percent:>3}% {msg}, {eta} left"),
            None => (ProgressBar::no_length(), "{spinner} {msg}"),
        };
        let style = ProgressStyle::with_template(template).expect("the template is well formed");
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear).with_message("0 rows");
        Progress { bar, ..Progress::hidden() }
    }

    pub fn add(&mut self, rows: u64) {
        self.rows += rows;
        if !self.bar.is_hidden() {
            let rate = self.rows as f64 / self.began.elapsed().max(Duration::from_millis(1)).as_secs_f64();
            self.bar.set_message(format!("{} rows, {}/s", HumanCount(self.rows), HumanCount(rate as u64)));
        }
    }

    pub fn tell(&self, message: impl Display) {
        self.bar.suspend(|| terminal::tell(message));
    }

    /// As in "Loaded 2 rows in 0.01 s."
    pub fn finish(self, verb: &str, place: &str) {
        self.bar.finish_and_clear();
        let (rows, seconds) = (counted(self.rows, "row"), self.began.elapsed().as_secs_f64());
        terminal::tell(format_args!("{verb} {rows}{place} in {seconds:.2} s."));
    }
}
