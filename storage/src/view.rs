//! The memtables and files that make up one table at one moment.

use std::cmp::Reverse;
use std::sync::Arc;

use gyre_ring::Token;
use smallvec::SmallVec;

use crate::error::{Error, Result};
use crate::file::TableFile;
use crate::manifest::Entry;
use crate::memtable::Memtable;
use crate::model::Summary;
use crate::read::Source;
use crate::{Coverage, Loss, Seconds, Sizes};

/// Replaced whole, so a read that holds one sees each write exactly where it is.
#[derive(Clone)]
pub(crate) struct View {
    /// Oldest first. The last takes new writes; the others wait to be flushed.
    pub memtables: Vec<Arc<Memtable>>,
    pub runs: Runs,
    pub repaired: Arc<Coverage>,
    pub loss: Option<Arc<Loss>>,
    /// In seconds.
    pub grace: Option<u32>,
}

impl View {
    pub fn new(entry: &Entry, files: Vec<Arc<TableFile>>, sizes: Sizes) -> Self {
        Self {
            memtables: vec![Arc::new(Memtable::new(entry.replay_from, sizes))],
            runs: Runs::new(files),
            repaired: entry.repaired.clone(),
            loss: entry.loss.clone(),
            grace: None,
        }
    }

    /// Fails if any of these tokens is lost.
    #[inline]
    pub fn check(&self, first: Token, last: Token) -> Result<()> {
        match &self.loss {
            Some(loss) if loss.ranges.iter().any(|lost| *lost.start() <= last && first <= *lost.end()) => {
                Err(Error::Lost { cause: loss.cause.clone() })
            }
            _ => Ok(()),
        }
    }

    /// What died up to this time has had its grace.
    #[inline]
    pub fn grace_ended(&self, now: Seconds) -> Option<Seconds> {
        now.0.checked_sub(self.grace?.into()).map(Seconds)
    }

    pub fn active(&self) -> &Arc<Memtable> {
        self.memtables.last().expect("a table always has a memtable")
    }

    /// The memtable that takes a group of the log. `None` if files hold that group already.
    pub fn memtable_for(&self, group: u64) -> Option<&Memtable> {
        self.memtables.iter().rfind(|memtable| memtable.first_group <= group).map(Arc::as_ref)
    }

    /// Everything that may hold partitions with these tokens, newest first.
    #[inline]
    pub fn sources(&self, first: Token, last: Token) -> impl Iterator<Item = Source<'_>> {
        let runs: SmallVec<[_; 8]> = self.runs.within(first, last).collect();
        if first == last {
            runs.iter().for_each(|run| run[0].prefetch(first));
        }
        let memtables = self.memtables.iter().rev().map(|memtable| Source::Memtable(memtable));
        memtables.chain(runs.into_iter().map(Source::Run))
    }
}

/// Files, dealt into as few runs as can be, so that finding a token takes one search for each
/// level of overlap, however many files there are.
#[derive(Clone)]
pub(crate) struct Runs {
    runs: Vec<Vec<Arc<TableFile>>>,
    first_death: Seconds,
}

impl Runs {
    pub fn new(mut files: Vec<Arc<TableFile>>) -> Self {
        // By shard and then newest first, which puts the newest files in the first runs.
        files.sort_by_key(|file| (file.shard(), Reverse(file.summary().newest), file.number));
        let first_death =
            files.iter().map(|file| file.summary().first_death).fold(Summary::NEVER, Seconds::min);
        let mut runs: Vec<Vec<Arc<TableFile>>> = Vec::new();
        for file in files {
            let fits = |run: &&mut Vec<Arc<TableFile>>| {
                run.last().is_some_and(|last| !last.shard().encloses(file.shard()))
            };
            match runs.iter_mut().find(fits) {
                Some(run) => run.push(file),
                None => runs.push(vec![file]),
            }
        }
        runs.sort_by_cached_key(|run| Reverse(run.iter().map(|file| file.summary().newest).max()));
        Self { runs, first_death }
    }

    #[inline]
    pub fn first_death(&self) -> Seconds {
        self.first_death
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<TableFile>> {
        self.runs.iter().flatten()
    }

    /// The part of each run that overlaps these tokens.
    #[inline]
    pub fn within(&self, first: Token, last: Token) -> impl Iterator<Item = &[Arc<TableFile>]> {
        self.runs.iter().filter_map(move |run| {
            let run = &run[run.partition_point(|file| file.last_token() < first)..];
            let run = &run[..run.partition_point(|file| file.first_token() <= last)];
            (!run.is_empty()).then_some(run)
        })
    }
}
