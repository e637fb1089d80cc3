//! Hashes what a replica holds, in chunks that are the same on all replicas with the same data.
//!
//! A chunk ends before a row whose key happens to hash low, with a chance that grows with the row's
//! size. So replicas need not agree on the edges beforehand, a huge partition has many chunks, and
//! neither files nor blocks make a difference. Tombstones that may have been purged elsewhere are
//! left out (CASSANDRA-8979).

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::span::{Edge, Span, Visitor, scan};
use crate::compaction::Purger;
use crate::error::Result;
use crate::model::{Bounds, Deletion, KeyBytes, KeyRef, Partition, Position, Seconds};
use crate::{Store, TableId, Wait};

/// What an entry counts for besides its content, in bytes.
const ENTRY_BYTES: u64 = 16;

#[derive(Clone, Debug, Encode, Decode)]
pub(super) struct Chunk {
    pub span: usize,
    /// It begins where the chunk before it ends, or else where its span does.
    pub end: Edge,
    pub hash: u64,
}

/// Tells of the first of some spans.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Digest {
    pub(super) chunks: Vec<Chunk>,
    /// About how much was gone through.
    pub bytes: u64,
}

#[derive(Default)]
struct Hasher {
    chunks: Vec<Chunk>,
    chunk_bytes: u64,
    span: usize,
    hash: u64,
    has_entry_in_span: bool,
    has_entry_in_partition: bool,
    /// Where the last entry lies, unless it was a row. No chunk ends between two at one place.
    tie: Option<KeyBytes>,
    /// The range tombstone that lies over the place at hand.
    deletion: Option<Deletion>,
}

impl Hasher {
    #[inline]
    fn mix(&mut self, bytes: &[u8]) {
        self.hash = xxh3_64_with_seed(bytes, self.hash);
    }

    fn mix_deletion(&mut self, deletion: Option<Deletion>) {
        let both = |Deletion { timestamp, at }| u128::from(timestamp.0 as u64) << 64 | u128::from(at.0);
        self.mix(deletion.map(both).map(u128::to_le_bytes).as_ref().map_or(&[], |bytes| bytes));
    }

    /// Starts an entry: a row, a partition's header, or the edge of a range tombstone.
    #[inline]
    fn enter(&mut self, key: KeyRef, clustering: &[u8], size: usize) {
        let place = xxh3_64_with_seed(clustering, key.token.0 as u64);
        let is_tied = self.tie.take().is_some_and(|tie| *tie == *clustering);
        if place & (self.chunk_bytes - 1) < size as u64 + ENTRY_BYTES && self.has_entry_in_span && !is_tied {
            let start = if self.has_entry_in_partition { clustering } else { Bounds::START };
            self.end_chunk(Edge::At(Position::new(key, start)));
            // Or the chunks in the middle of a range that only one replica has deleted would seem equal.
            if self.deletion.is_some() {
                self.mix_deletion(self.deletion);
            }
        }
        if !self.has_entry_in_partition {
            self.mix(key.bytes);
        }
        (self.has_entry_in_span, self.has_entry_in_partition) = (true, true);
        self.hash = self.hash.rotate_left(17) ^ place;
    }

    fn end_chunk(&mut self, end: Edge) {
        self.chunks.push(Chunk { span: self.span, end, hash: std::mem::take(&mut self.hash) });
    }

    fn cross(&mut self, key: KeyRef, (edge, deletion): (&[u8], Option<Deletion>)) {
        if deletion != self.deletion {
            self.enter(key, edge, edge.len());
            self.mix_deletion(deletion);
            (self.deletion, self.tie) = (deletion, Some(edge.into()));
        }
    }
}

impl Visitor for Hasher {
    #[inline]
    fn window(&mut self, key: KeyRef, partition: Partition, bounds: Bounds, last: bool) {
        if bounds.has_open_start() && partition.has_header() {
            let statics = partition.statics.map_or(&[][..], |row| row.body);
            self.enter(key, Bounds::START, statics.len());
            self.mix_deletion(partition.deletion);
            self.mix(statics);
            self.tie = Some(KeyBytes::default());
        }
        // Windows cut range tombstones anywhere, so only the places where the deletion changes count.
        let mut edges = Vec::new();
        if self.deletion.is_some() || partition.has_ranges() {
            edges.push((bounds.start, None));
            for range in partition.ranges() {
                edges.pop_if(|(edge, _)| *edge == range.bounds.start);
                edges.extend([(range.bounds.start, Some(range.deletion)), (range.bounds.end, None)]);
            }
            edges.pop_if(|(edge, _)| *edge == bounds.end);
        }
        let mut edges = edges.into_iter().peekable();
        for row in partition.rows() {
            while let Some(edge) = edges.next_if(|(edge, _)| *edge <= row.clustering) {
                self.cross(key, edge);
            }
            self.enter(key, row.clustering, row.body.len());
            self.mix(row.body);
        }
        edges.for_each(|edge| self.cross(key, edge));
        if last {
            (self.has_entry_in_partition, self.tie, self.deletion) = (false, None, None);
        }
    }

    fn leave(&mut self, span: usize, edge: Edge) {
        self.end_chunk(edge);
        (self.span, self.has_entry_in_span) = (span + 1, false);
    }
}

impl Store {
    /// Chunks hold about `chunk_bytes`; with 0, each row is one. All replicas must be given the same `now`. Blocks.
    pub fn digest(&self, table: TableId, spans: &[Span], chunk_bytes: u32, now: Seconds) -> Result<Digest> {
        let view = self.view(table)?;
        let mut hasher =
            Hasher { chunk_bytes: u64::from(chunk_bytes).next_power_of_two(), ..Hasher::default() };
        let budget = self.sizes.page * if chunk_bytes > 0 { 8 } else { 2 };
        let (bytes, _) = scan(&view, spans, budget, Purger::hiding(&view, now, Wait::ForDisk), &mut hasher)?;
        Ok(Digest { chunks: hasher.chunks, bytes: bytes as u64 })
    }
}
