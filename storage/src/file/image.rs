//! The bytes of a new table file, made a block at a time, and the file that they go to.

use gyre_ring::Token;

use super::index::IndexWriter;
use super::{Catalog, EXTENSION, Extent, MAGIC, Section, VERSION};
use crate::disk::{self, Disk, File};
use crate::error::{Doing, Result};
use crate::model::{Piece, Position, Timestamp};
use crate::record;

/// Syncing as it goes keeps a burst of write-back from delaying the commit log. A caller that wants to
/// disturb it less makes smaller writes.
const WRITES_TO_A_SYNC: u32 = 8;

pub(super) struct Image {
    pub catalog: Catalog,
    index: IndexWriter,
    section_size: usize,
    /// The uncompressed size of the section so far, and where it ends.
    section_bytes: usize,
    end: Position,
    /// The bytes from `drained` on.
    out: Vec<u8>,
    drained: u64,
}

impl Image {
    pub fn new(catalog: Catalog, section_size: usize) -> Self {
        let (index, end) = (IndexWriter::default(), Position::before(catalog.first));
        Self { catalog, index, section_size, section_bytes: 0, end, out: Vec::new(), drained: 0 }
    }

    /// Notes a partition of the next block.
    #[inline]
    pub fn add_partition(&mut self, token: Token) {
        self.index.add_partition(token);
    }

    /// `write` appends a block that holds `plain_len` bytes of pieces, up to the piece `last`.
    pub fn add_block(
        &mut self,
        last: &Piece,
        newest: Timestamp,
        plain_len: usize,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        self.end = Position::new(last.key, last.bounds.end);
        let start = self.out.len();
        write(&mut self.out);
        self.index.add_block(self.extent_from(start), newest, &self.end);
        self.section_bytes += plain_len;
        if self.section_bytes >= self.section_size {
            self.end_section();
        }
    }

    fn end_section(&mut self) {
        let start = self.out.len();
        self.index.finish(&mut self.out);
        self.catalog.sections.push(Section { end: self.end.clone(), index: self.extent_from(start) });
        self.section_bytes = 0;
    }

    fn extent_from(&self, start: usize) -> Extent {
        Extent::of(&self.out[start..], self.drained + start as u64)
    }

    /// Adds all that follows the last block.
    pub fn finish(&mut self) {
        if !self.index.is_empty() {
            self.end_section();
        }
        let start = self.out.len();
        self.out.extend(record::encode(&self.catalog));
        self.extent_from(start).put(&mut self.out);
        self.out.push(VERSION);
        self.out.extend(MAGIC);
    }

    /// How many bytes wait to be drained.
    pub fn pending(&self) -> usize {
        self.out.len()
    }

    pub fn drain<T>(&mut self, take: impl FnOnce(&[u8]) -> T) -> T {
        let taken = take(&self.out);
        self.drained += self.out.len() as u64;
        self.out.clear();
        taken
    }
}

pub(crate) struct Sink {
    name: String,
    file: Box<dyn File>,
    written: u64,
    writes: u32,
}

impl Sink {
    pub fn create(disk: &dyn Disk, number: u64) -> Result<Self> {
        let name = disk::numbered(number, EXTENSION);
        Ok(Self { file: disk.create(&name).doing("create", &name)?, name, written: 0, writes: 0 })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writes += 1;
        if self.writes.is_multiple_of(WRITES_TO_A_SYNC) {
            self.file.sync().doing("sync", &self.name)?;
        }
        self.file.write_at(bytes, self.written).doing("write", &self.name)?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    /// Makes the file's content durable.
    pub fn finish(self) -> Result<()> {
        self.file.sync().doing("sync", &self.name)
    }
}
