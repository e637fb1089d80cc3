//! Answers a read of a sharded table from reads of its shards.
//!
//! The page that comes out has only live rows. It is complete up to where it ends, and may end early.

mod range;
mod salt;
mod time;

use std::fmt::Debug;
use std::ops::RangeInclusive;

use gyre_ring::Token;
use gyre_storage::{Page, Read, Slice};

use super::Sharding;
use crate::error::Result;
use crate::schema::Table;

/// How many shards are read at once.
const CONCURRENT_SHARDS: usize = 32;

pub(crate) enum Step {
    /// One read at least.
    Ask(Vec<Read>),
    Done(Page),
}

/// Serves the reads of one query, one after another, and learns from each how much to ask for.
pub(crate) trait Gather: Debug {
    /// The first reads that it takes to answer `read`.
    fn start(&mut self, read: &Read) -> Result<Vec<Read>>;

    /// Takes the first of the reads that it last asked for with their pages, and the rest that were not run.
    fn resume(&mut self, read: &Read, answers: Vec<(Read, Page)>, rest: Vec<Read>) -> Result<Step>;

    fn held_bytes(&self) -> usize {
        0
    }
}

impl Sharding {
    /// A scan in key order keeps to `tokens`, and to the partition keys whose encodings for order are in `keys`.
    pub fn gather<'p>(
        &'p self,
        table: &'p Table,
        tokens: RangeInclusive<Token>,
        keys: Slice,
    ) -> Box<dyn Gather + 'p> {
        match self {
            Self::Salt(shards) => Box::new(salt::Merge::new(*shards)),
            Self::Time(windows) => Box::new(time::Walk::new(windows)),
            Self::Range(splits) => Box::new(range::Scan { table, splits, tokens, keys }),
        }
    }

    /// Whether one shard has all of a partition's slice.
    pub fn is_in_one_shard(&self, slice: &Slice) -> bool {
        match self {
            Self::Salt(_) => salt::is_one_row(slice),
            Self::Time(windows) => {
                let slice = windows.snap(slice.bounds());
                slice.end <= windows.of(&slice.start).end()
            }
            Self::Range(_) => true,
        }
    }
}
