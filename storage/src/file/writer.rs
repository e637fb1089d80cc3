//! Writes one table file from pieces in order, in bounded memory.

use gyre_ring::Token;

use super::block::BlockWriter;
use super::index::IndexWriter;
use super::{Catalog, EXTENSION, Extent, MAGIC, Section, VERSION};
use crate::disk::{self, Disk, File};
use crate::error::{Doing, Result};
use crate::model::{
    Bounds, KeyBytes, KeyRef, Partition, Piece, Pieces, Position, Slice, Summary, Timestamp, concat,
};
use crate::{Shard, Sizes, record};

const WRITE_BYTES: usize = 512 << 10;
/// Syncing as it goes keeps a burst of write-back from delaying the commit log.
const SYNC_BYTES: u64 = 32 << 20;

pub(crate) struct FileWriter {
    name: String,
    file: Box<dyn File>,
    sizes: Sizes,
    catalog: Catalog,
    /// The start of a partition that has not filled a piece yet, encoded, from `start` on.
    held: Option<Vec<u8>>,
    start: KeyBytes,
    /// The pieces of the next block, where the last of them begins, and their newest timestamp.
    block: Vec<u8>,
    last_piece: usize,
    newest: Timestamp,
    blocks: BlockWriter,
    index: IndexWriter,
    /// The uncompressed size of the section so far, and where it ends.
    section_bytes: usize,
    end: Position,
    /// What is to be written at `written`.
    out: Vec<u8>,
    written: u64,
    synced: u64,
}

impl FileWriter {
    pub fn create(disk: &dyn Disk, number: u64, shard: Shard, first: Token, sizes: Sizes) -> Result<Self> {
        let name = disk::numbered(number, EXTENSION);
        let hull = Slice { start: Bounds::END.into(), end: Bounds::START.into() };
        Ok(Self {
            file: disk.create(&name).doing("create", &name)?,
            name,
            sizes,
            catalog: Catalog {
                shard,
                first,
                summary: Summary::EMPTY,
                hull,
                has_headers: false,
                sections: Vec::new(),
            },
            held: None,
            start: KeyBytes::default(),
            block: Vec::new(),
            last_piece: 0,
            newest: Summary::EMPTY.newest,
            blocks: BlockWriter::default(),
            index: IndexWriter::default(),
            section_bytes: 0,
            end: Position::before(first),
            out: Vec::new(),
            written: 0,
            synced: 0,
        })
    }

    pub fn shard(&self) -> Shard {
        self.catalog.shard
    }

    /// Whether it has been given a partition's start, and not yet its end.
    pub fn is_within_partition(&self) -> bool {
        self.held.is_some()
    }

    /// Adds the next part of a partition, which has the same header as those before it.
    /// A partition is given up to and including a part that is `last`.
    #[inline]
    pub fn add(&mut self, key: KeyRef, part: Partition, last: bool) -> Result<()> {
        let Some(held) = self.held.take() else { return self.cut(key, part, last) };
        let mut joined = Vec::new();
        concat(&mut joined, &[Partition::of(&held), part]);
        self.cut(key, Partition::of(&joined), last)
    }

    /// Writes the pieces that fill blocks, and holds back the rest unless it is the last.
    #[inline]
    fn cut(&mut self, key: KeyRef, mut rest: Partition, last: bool) -> Result<()> {
        // Every piece repeats the static row, so a large one makes for large pieces.
        let piece_size = self.sizes.block.max(4 * rest.statics.map_or(0, |row| row.body.len()));
        while let Some(cut) = rest.cut_after(piece_size) {
            self.add_piece(key, rest.clip(Bounds { start: Bounds::START, end: cut }), cut)?;
            rest = rest.clip(Bounds { start: cut, end: Bounds::END });
        }
        if last {
            return self.add_piece(key, rest, Bounds::END);
        }
        let mut bytes = Vec::new();
        rest.encode(&mut bytes);
        self.held = Some(bytes);
        Ok(())
    }

    #[inline]
    fn add_piece(&mut self, key: KeyRef, piece: Partition, end: &[u8]) -> Result<()> {
        if !self.block.is_empty() && self.block.len() + piece.size() > self.sizes.block {
            self.end_block()?;
        }
        let summary = Summary::of(&piece);
        self.catalog.summary.add(summary);
        self.newest = self.newest.max(summary.newest);
        self.catalog.has_headers |= piece.has_header();
        self.widen_hull(&piece);
        self.index.add_partition(key.token);
        self.last_piece = self.block.len();
        let bounds = Bounds { start: &self.start, end };
        Piece::write(&mut self.block, key, bounds, |out| piece.encode(out));
        if bounds.has_open_end() {
            self.start.0.clear();
            return Ok(());
        }
        // A block holds at most one piece of a partition, so a reversed read never looks back in one.
        self.start = end.into();
        self.end_block()
    }

    #[inline]
    fn widen_hull(&mut self, piece: &Partition) {
        let hull = &mut self.catalog.hull;
        if let Some(first) = piece.first_key().filter(|first| **first < *hull.start) {
            hull.start = first.into();
        }
        if let Some(row) = piece.rows().last().filter(|row| *row.clustering >= *hull.end) {
            hull.end = KeyBytes::after(row.clustering);
        }
        if let Some(range) = piece.ranges().last().filter(|range| *range.bounds.end > *hull.end) {
            hull.end = range.bounds.end.into();
        }
    }

    fn end_block(&mut self) -> Result<()> {
        let last = Pieces(&self.block[self.last_piece..]).next().expect("the block has a piece");
        self.end = Position::new(last.key, last.bounds.end);
        let start = self.out.len();
        self.blocks.write(&self.block, &mut self.out);
        let newest = std::mem::replace(&mut self.newest, Summary::EMPTY.newest);
        self.index.add_block(self.extent_from(start), newest, &self.end);
        self.section_bytes += self.block.len();
        self.block.clear();
        if self.section_bytes >= self.sizes.section {
            self.end_section();
        }
        if self.out.len() >= WRITE_BYTES { self.write_out() } else { Ok(()) }
    }

    fn end_section(&mut self) {
        let start = self.out.len();
        self.index.finish(&mut self.out);
        self.catalog.sections.push(Section { end: self.end.clone(), index: self.extent_from(start) });
        self.section_bytes = 0;
    }

    fn extent_from(&self, start: usize) -> Extent {
        Extent::of(&self.out[start..], self.written + start as u64)
    }

    fn write_out(&mut self) -> Result<()> {
        if self.written - self.synced >= SYNC_BYTES {
            self.file.sync().doing("sync", &self.name)?;
            self.synced = self.written;
        }
        self.file.write_at(&self.out, self.written).doing("write", &self.name)?;
        self.written += self.out.len() as u64;
        self.out.clear();
        Ok(())
    }

    /// Makes the file's content durable. At least one partition must have been added.
    pub fn finish(mut self) -> Result<()> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        if !self.index.is_empty() {
            self.end_section();
        }
        let start = self.out.len();
        self.out.extend(record::encode(&self.catalog));
        self.extent_from(start).put(&mut self.out);
        self.out.push(VERSION);
        self.out.extend(MAGIC);
        self.write_out()?;
        self.file.sync().doing("sync", &self.name)
    }
}
