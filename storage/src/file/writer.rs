//! Writes one table file from pieces in order, in bounded memory.

use gyre_ring::Token;

use super::Catalog;
use super::block::BlockWriter;
use super::image::{Image, Sink};
use crate::disk::Disk;
use crate::error::Result;
use crate::model::{
    Bounds, Census, KeyBytes, KeyRef, Partition, Piece, Pieces, Slice, Summary, Timestamp, concat,
};
use crate::{Shard, Sizes};

const WRITE_BYTES: usize = 512 << 10;

pub(crate) struct FileWriter {
    sink: Sink,
    image: Image,
    sizes: Sizes,
    /// The start of a partition that has not filled a piece yet, encoded, from `start` on.
    held: Option<Vec<u8>>,
    start: KeyBytes,
    /// The pieces of the next block, where the last of them begins, and their newest timestamp.
    block: Vec<u8>,
    last_piece: usize,
    newest: Timestamp,
    blocks: BlockWriter,
}

impl FileWriter {
    pub fn create(disk: &dyn Disk, number: u64, shard: Shard, first: Token, sizes: Sizes) -> Result<Self> {
        let hull = Slice { start: Bounds::END.into(), end: Bounds::START.into() };
        let (summary, census) = (Summary::EMPTY, Census::default());
        let catalog =
            Catalog { shard, first, summary, census, hull, has_headers: false, sections: Vec::new() };
        Ok(Self {
            sink: Sink::create(disk, number)?,
            image: Image::new(catalog, sizes.section),
            sizes,
            held: None,
            start: KeyBytes::default(),
            block: Vec::new(),
            last_piece: 0,
            newest: Summary::EMPTY.newest,
            blocks: BlockWriter::default(),
        })
    }

    pub fn shard(&self) -> Shard {
        self.image.catalog.shard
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
        self.image.catalog.summary.add(summary);
        self.image.catalog.census.count(&piece, &summary, self.start.is_empty());
        self.newest = self.newest.max(summary.newest);
        self.image.catalog.has_headers |= piece.has_header();
        self.widen_hull(&piece);
        self.image.add_partition(key.token);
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
        let hull = &mut self.image.catalog.hull;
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
        let newest = std::mem::replace(&mut self.newest, Summary::EMPTY.newest);
        self.image.add_block(&last, newest, self.block.len(), |out| self.blocks.write(&self.block, out));
        self.block.clear();
        if self.image.pending() >= WRITE_BYTES {
            self.image.drain(|bytes| self.sink.write(bytes))
        } else {
            Ok(())
        }
    }

    /// Makes the file's content durable. At least one partition must have been added.
    pub fn finish(mut self) -> Result<()> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        self.image.finish();
        self.image.drain(|bytes| self.sink.write(bytes))?;
        self.sink.finish()
    }
}
