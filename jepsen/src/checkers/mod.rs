//! Judges of histories. Those that serve only one workload are in its file.

mod linearizable;
mod progress;
mod reads;
#[cfg(test)]
pub(crate) mod scripts;

use std::fmt;

pub use linearizable::{linearizable, register_value};
pub use progress::progress;
pub use reads::{equal_replicas, fresh_reads, no_phantoms};

use crate::history::{Entry, Partitions};

pub type Checked = Result<(), Violation>;

#[derive(Debug, thiserror::Error)]
pub struct Violation {
    pub checker: &'static str,
    pub problem: String,
    /// The part of the history that shows it.
    pub entries: Vec<Entry>,
}

impl Violation {
    pub fn new<'a>(
        checker: &'static str,
        problem: String,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Self {
        Self { checker, problem, entries: entries.into_iter().cloned().collect() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "\"{}\" is violated: {}", self.checker, self.problem)?;
        self.entries.iter().try_for_each(|entry| write!(out, "\n{entry}"))
    }
}

pub fn each_partition(partitions: &Partitions, check: fn(&[Entry]) -> Checked) -> Checked {
    partitions.values().try_for_each(|entries| check(entries))
}
