//! What clients asked, and what they were told.
//!
//! Every workload's table has the columns `key`, `item` and `value`, so one kind of entry serves them all.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};

/// The values of one partition, by item.
pub type Rows = BTreeMap<i64, i64>;
/// One workload's entries by partition, each in the order in which they began.
pub type Partitions = BTreeMap<i64, Vec<Entry>>;

/// Nanoseconds since the run began. No two entries share one, so they order even what a simulator
/// does in no time at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub u64);

impl Moment {
    pub fn seconds(self) -> f64 {
        Duration::from_nanos(self.0).as_secs_f64()
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.seconds())
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:8.3}", self.seconds())
    }
}

/// What a statement means to a checker.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// Of the whole partition.
    Read,
    /// A read of one replica alone, after healing.
    Inspect,
    /// Values rise with time. Of two writes to an item, the one with the higher value wins.
    Put { item: i64, value: i64 },
    /// Hides the lower values of the items from `first` to `last`.
    Delete { first: i64, last: i64, value: i64 },
    /// Sets item 0 to `to` if it is `from`.
    Swap { from: Option<i64>, to: Option<i64> },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// With rows if it was a read.
    Done(Rows),
    /// Its condition did not hold. These are the rows that it showed.
    NotApplied(Rows),
    Failed(Fate, String),
}

/// What an error says of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    NothingWritten,
    MayHaveApplied,
    /// The node may not even have begun.
    NoAnswer,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub began: Moment,
    pub ended: Moment,
    pub node: u8,
    pub key: i64,
    pub op: Op,
    pub level: &'static str,
    pub statement: String,
    pub outcome: Outcome,
}

impl Entry {
    pub fn is_write(&self) -> bool {
        !matches!(self.op, Op::Read | Op::Inspect)
    }

    pub fn is_done(&self) -> bool {
        matches!(self.outcome, Outcome::Done(_))
    }

    pub fn fate(&self) -> Option<Fate> {
        if let Outcome::Failed(fate, _) = self.outcome { Some(fate) } else { None }
    }

    pub fn may_have_applied(&self) -> bool {
        !matches!(self.outcome, Outcome::NotApplied(_) | Outcome::Failed(Fate::NothingWritten, _))
    }

    /// The rows of a read or an inspection that was answered.
    pub fn rows(&self) -> Option<&Rows> {
        match &self.outcome {
            Outcome::Done(rows) if !self.is_write() => Some(rows),
            _ => None,
        }
    }

    /// The item and the value of a put.
    pub fn put(&self) -> Option<(i64, i64)> {
        if let Op::Put { item, value } = self.op { Some((item, value)) } else { None }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { began, ended, node, level, statement, .. } = self;
        write!(out, "{began} {ended}  node {node} {level:6} {statement}  => ")?;
        match &self.outcome {
            Outcome::Done(_) if self.is_write() => write!(out, "done"),
            Outcome::Done(rows) => write!(out, "{rows:?}"),
            Outcome::NotApplied(rows) => write!(out, "not applied {rows:?}"),
            Outcome::Failed(fate, message) => write!(out, "{fate:?}: {message:.90}"),
        }
    }
}

/// Something that was done to the cluster.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    pub began: Moment,
    pub ended: Moment,
    pub kind: String,
    pub detail: String,
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}  {} {}", self.began, self.ended, self.kind, self.detail)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// By the workload's name.
    pub workloads: BTreeMap<&'static str, Partitions>,
    pub events: Vec<Event>,
}

impl History {
    pub fn entries(&self) -> impl Iterator<Item = (&'static str, &Entry)> {
        let each = self.workloads.iter();
        each.flat_map(|(&name, partitions)| partitions.values().flatten().map(move |entry| (name, entry)))
    }
}
