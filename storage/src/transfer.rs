//! Moves ranges of tokens from one store to another, and erases those that a store gives up.
//!
//! Both work on files. An [`Export`] makes the bytes of new files, which hold what the old ones
//! have for the ranges, and an [`Import`] makes those files part of a table in one step. Erasing is
//! an export of all the rest, from a store to itself.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bincode::{Decode, Encode};
use gyre_ring::Token;

use crate::error::{Error, Result};
use crate::file::{Excerpt, Sink, TableFile};
use crate::output::Drafts;
use crate::read::{Merger, Source};
use crate::store::Edit;
use crate::{Position, Store, TableId, Wait};

/// Wherever several are given, they ascend and do not overlap.
pub type TokenRange = RangeInclusive<Token>;

/// Some bytes of a table file.
#[derive(Debug, Encode, Decode)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub ends_file: bool,
}

/// Tells the files that a table had at one moment from those that it got later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Mark(pub u64);

/// It holds its files open, so compaction does not disturb it.
pub struct Export {
    /// A later export that starts from this has all that was flushed after this one began.
    pub mark: Mark,
    files: Vec<Arc<TableFile>>,
    ranges: Arc<[TokenRange]>,
    section_size: usize,
    excerpt: Option<Excerpt>,
}

impl Export {
    pub(crate) fn check(mut self) -> Result<()> {
        while self.next_chunk(1 << 20)?.is_some() {}
        Ok(())
    }

    /// About `size` bytes, or `None` at the end. Blocks.
    pub fn next_chunk(&mut self, size: usize) -> Result<Option<Chunk>> {
        loop {
            if let Some(excerpt) = &mut self.excerpt {
                let chunk = excerpt.next(size)?;
                self.excerpt.take_if(|_| chunk.as_ref().is_none_or(|chunk| chunk.ends_file));
                if chunk.is_some() {
                    return Ok(chunk);
                }
            }
            let Some(file) = self.files.pop() else { return Ok(None) };
            self.excerpt = Some(Excerpt::new(file, self.ranges.clone(), self.section_size));
        }
    }
}

/// Dropping it unfinished removes what it has written.
pub struct Import {
    sink: Option<Sink>,
    drafts: Drafts,
}

impl Import {
    pub fn new(store: &Store) -> Self {
        Self { sink: None, drafts: Drafts::new(store) }
    }

    /// Blocks.
    pub fn add(&mut self, store: &Store, chunk: &Chunk) -> Result<()> {
        if store.closing.load(Relaxed) {
            return Err(Error::Closing);
        }
        let mut sink = match self.sink.take() {
            Some(sink) => sink,
            None => Sink::create(&*store.disk, self.drafts.add(store))?,
        };
        sink.write(&chunk.bytes)?;
        if chunk.ends_file {
            return sink.finish();
        }
        self.sink = Some(sink);
        Ok(())
    }

    /// Makes the files durable and readable, all at once. Blocks.
    pub fn finish(self, store: &Store, table: TableId) -> Result<()> {
        let added = self.open(store)?;
        if added.is_empty() { Ok(()) } else { store.install(Edit::new(table, Vec::new(), added)) }
    }

    pub(crate) fn open(self, store: &Store) -> Result<Vec<Arc<TableFile>>> {
        self.drafts.open(store)
    }
}

impl Store {
    /// What the table's files, from `since` on, hold for `ranges`. Memtables are left out. Blocks.
    pub fn export(&self, table: TableId, ranges: &[TokenRange], since: Mark) -> Result<Export> {
        // A flush that is under way has numbered its files already.
        let _alone = self.flushing.lock();
        let view = self.view(table)?;
        ranges.iter().try_for_each(|range| view.check(*range.start(), *range.end()))?;
        let mark = view.runs.files().map(|file| Mark(file.number + 1)).fold(since, Mark::max);
        let files = view.runs.files().filter(|file| Mark(file.number) >= since).cloned().collect();
        Ok(self.export_files(files, ranges.into(), mark))
    }

    pub(crate) fn export_whole(&self, file: Arc<TableFile>) -> Export {
        self.export_files(vec![file], [Token::MIN..=Token::MAX].into(), Mark::default())
    }

    fn export_files(&self, files: Vec<Arc<TableFile>>, ranges: Arc<[TokenRange]>, mark: Mark) -> Export {
        Export { mark, files, ranges, section_size: self.sizes.section, excerpt: None }
    }

    /// Whether any of `ranges` has data that is not in files yet.
    pub fn holds_in_memory(&self, table: TableId, ranges: &[TokenRange]) -> Result<bool> {
        holds(self.view(table)?.memtables.iter().map(|memtable| Source::Memtable(memtable)), ranges)
    }

    /// Erases all that the table's files hold for `ranges`, tombstones too, and frees the space.
    /// After a crash some may be left, so nothing of the ranges may be read until this has
    /// returned. `next_step` tells how many bytes to rewrite next, or `None` to give up. Blocks.
    pub fn erase(
        &self,
        table: TableId,
        ranges: &[TokenRange],
        next_step: impl FnMut() -> Option<usize>,
    ) -> Result<()> {
        self.remove_ranges(table, ranges, false, next_step)
    }

    /// Forgets that the ranges were ever repaired.
    pub(crate) fn uncover(&self, table: TableId, ranges: &[TokenRange]) -> Result<()> {
        let mut manifest = self.manifest.lock();
        let repaired = self.view(table)?.repaired.clone();
        if ranges.iter().flat_map(|range| repaired.over(range)).all(|repaired| repaired.generation == 0) {
            return Ok(());
        }
        self.change_view(&mut manifest, table, |view| view.repaired = Arc::new(repaired.set(ranges, 0)));
        drop(manifest);
        self.save()
    }

    pub(crate) fn remove_ranges(
        &self,
        table: TableId,
        ranges: &[TokenRange],
        sets_aside: bool,
        mut next_step: impl FnMut() -> Option<usize>,
    ) -> Result<()> {
        self.uncover(table, ranges)?;
        let kept: Arc<[_]> = complement(ranges).into();
        let mut clean = BTreeSet::new();
        // Compaction may go on between two files, and what it makes of them is looked at again.
        while self.next_to_erase(table, ranges, &mut clean)?.is_some() {
            let _alone = self.compacting.lock();
            let Some(file) = self.next_to_erase(table, ranges, &mut clean)? else { break };
            let mut export = self.export_files(vec![file.clone()], kept.clone(), Mark::default());
            let mut import = Import::new(self);
            while let Some(chunk) = export.next_chunk(next_step().ok_or(Error::Interrupted)?)? {
                import.add(self, &chunk)?;
            }
            self.install(Edit { sets_aside, ..Edit::new(table, vec![file], import.open(self)?) })?;
        }
        Ok(())
    }

    /// A file that holds something of `ranges`. It notes in `clean` those that do not.
    fn next_to_erase(
        &self,
        table: TableId,
        ranges: &[TokenRange],
        clean: &mut BTreeSet<u64>,
    ) -> Result<Option<Arc<TableFile>>> {
        for file in self.view(table)?.runs.files() {
            // One that lies wholly inside is not read, since it may be damaged.
            let is_inside = |range: &TokenRange| {
                range.contains(&file.first_token()) && range.contains(&file.last_token())
            };
            if ranges.iter().any(is_inside)
                || (!clean.contains(&file.number)
                    && holds([Source::Run(std::slice::from_ref(file))], ranges)?)
            {
                return Ok(Some(file.clone()));
            }
            clean.insert(file.number);
        }
        Ok(None)
    }
}

fn holds<'a>(sources: impl IntoIterator<Item = Source<'a>>, ranges: &[TokenRange]) -> Result<bool> {
    let mut merger = Merger::new(sources, true, Wait::ForDisk);
    for range in ranges {
        if merger.first_key(&Position::before(*range.start()), *range.end())?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn complement(ranges: &[TokenRange]) -> Vec<TokenRange> {
    let (mut rest, mut next) = (Vec::new(), Some(Token::MIN));
    for range in ranges {
        rest.extend(
            next.filter(|first| first < range.start()).map(|first| first..=Token(range.start().0 - 1)),
        );
        next = range.end().successor();
    }
    rest.extend(next.map(|first| first..=Token::MAX));
    rest
}
