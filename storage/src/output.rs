//! Writes the merge of some sources as new files, one for each shard that has data.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gyre_ring::Token;

use crate::compaction::Purger;
use crate::error::{Doing, Error, Result};
use crate::file::{self, FileWriter, TableFile};
use crate::model::{Bounds, KeyRef, Partition, Position};
use crate::read::{Merger, Source, Want};
use crate::{Shard, Store, Wait, disk};

impl Store {
    /// The files are durable, but count only once they are installed.
    pub(crate) fn write_files<'a>(
        &self,
        sources: impl IntoIterator<Item = Source<'a>>,
        bits: u8,
        mut purger: Option<Purger>,
    ) -> Result<Vec<Arc<TableFile>>> {
        let mut output = Output { store: self, bits, writer: None, numbers: Vec::new() };
        let mut merger = Merger::new(sources, true, Wait::ForDisk);
        let mut next = merger.first_key(&Position::before(Token::MIN), Token::MAX)?;
        while let Some(key) = next {
            let key = key.as_ref();
            purger.iter_mut().try_for_each(|purger| purger.enter(key))?;
            merger.walk(key, Bounds::ALL, Want::EVERYTHING, |window| {
                let part = purger.as_mut().map_or(window.partition, |purger| purger.purge(window.partition));
                output.add(key, part, window.last).map(Continue)
            })?;
            next = merger.key_after(key, Token::MAX)?;
        }
        output.finish()
    }
}

/// Dropping it unfinished removes its files.
struct Output<'a> {
    store: &'a Store,
    bits: u8,
    writer: Option<FileWriter>,
    numbers: Vec<u64>,
}

impl Output<'_> {
    #[inline]
    fn add(&mut self, key: KeyRef, part: Partition, last: bool) -> Result<()> {
        if self.store.closing.load(Relaxed) {
            return Err(Error::Closing);
        }
        if part.is_empty() && !self.writer.as_ref().is_some_and(FileWriter::is_within_partition) {
            return Ok(());
        }
        match &mut self.writer {
            Some(writer) if writer.shard().holds(key.token) => writer.add(key, part, last),
            _ => self.start_file(key.token)?.add(key, part, last),
        }
    }

    fn start_file(&mut self, first: Token) -> Result<&mut FileWriter> {
        self.writer.take().map(FileWriter::finish).transpose()?;
        let number = self.store.next_file.fetch_add(1, Relaxed);
        self.numbers.push(number);
        let writer = FileWriter::create(
            &*self.store.disk,
            number,
            Shard::of(first, self.bits),
            first,
            self.store.sizes,
        )?;
        Ok(self.writer.insert(writer))
    }

    fn finish(mut self) -> Result<Vec<Arc<TableFile>>> {
        let Store { disk, cache, .. } = self.store;
        if let Some(writer) = self.writer.take() {
            writer.finish()?;
            disk.sync_names().doing("sync", "the data directory")?;
        }
        let open = |&number: &u64| TableFile::open(&**disk, number, cache).map(Arc::new);
        let files = self.numbers.iter().map(open).collect::<Result<_>>()?;
        self.numbers.clear();
        Ok(files)
    }
}

impl Drop for Output<'_> {
    fn drop(&mut self) {
        for &number in &self.numbers {
            // If this fails too, the next start removes what the manifest does not list.
            let _ = self.store.disk.remove(&disk::numbered(number, file::EXTENSION));
        }
    }
}
