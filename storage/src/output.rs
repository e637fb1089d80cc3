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
use crate::{Disk, Shard, Store, Wait, disk};

impl Store {
    /// The files are durable, but count only once they are installed.
    pub(crate) fn write_files<'a>(
        &self,
        sources: impl IntoIterator<Item = Source<'a>>,
        bits: u8,
        mut purger: Option<Purger>,
    ) -> Result<Vec<Arc<TableFile>>> {
        let mut output = Output { store: self, bits, writer: None, drafts: Drafts::new(self) };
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

struct Output<'a> {
    store: &'a Store,
    bits: u8,
    writer: Option<FileWriter>,
    drafts: Drafts,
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
        let Store { disk, sizes, .. } = self.store;
        let number = self.drafts.add(self.store);
        Ok(self.writer.insert(FileWriter::create(
            &**disk,
            number,
            Shard::of(first, self.bits),
            first,
            *sizes,
        )?))
    }

    fn finish(self) -> Result<Vec<Arc<TableFile>>> {
        self.writer.map(FileWriter::finish).transpose()?;
        self.drafts.open(self.store)
    }
}

/// Files that are being written. Dropping this removes them.
pub(crate) struct Drafts {
    disk: Arc<dyn Disk>,
    numbers: Vec<u64>,
}

impl Drafts {
    pub fn new(store: &Store) -> Self {
        Self { disk: store.disk.clone(), numbers: Vec::new() }
    }

    /// The number for one more.
    pub fn add(&mut self, store: &Store) -> u64 {
        let number = store.next_file.fetch_add(1, Relaxed);
        self.numbers.push(number);
        number
    }

    /// Makes their names durable. Their content must be so already.
    pub fn open(mut self, store: &Store) -> Result<Vec<Arc<TableFile>>> {
        if !self.numbers.is_empty() {
            self.disk.sync_names().doing("sync", "the data directory")?;
        }
        let open = |&number: &u64| TableFile::open(&*self.disk, number, &store.cache).map(Arc::new);
        let files = self.numbers.iter().map(open).collect::<Result<_>>()?;
        self.numbers.clear();
        Ok(files)
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        for &number in &self.numbers {
            // If this fails too, the next start removes what the manifest does not list.
            let _ = self.disk.remove(&disk::numbered(number, file::EXTENSION));
        }
    }
}
