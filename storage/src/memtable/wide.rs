//! A partition too large to copy on every write, kept as a tree of small pieces.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use gyre_ring::Token;
use smallvec::SmallVec;

use super::footprint;
use super::patches::Patches;
use crate::model::{Bounds, KeyBytes, KeyRef, Partition, Piece, concat, merge};
use crate::read::Target;

/// What the tree spends on an entry, with its nodes half full.
const ENTRY: isize = 2 * size_of::<(KeyBytes, Box<[u8]>)>() as isize;

/// A row of more than so many times a piece's size is a piece of its own, and takes [`Patches`].
pub(super) const LARGE: usize = 2;
/// Stands for the header among the ends of pieces.
const HEADER: &[u8] = Bounds::START;

pub(super) struct Wide {
    pub key: KeyBytes,
    /// What it takes of memory.
    pub bytes: isize,
    /// The partition's deletion and static row.
    header: Box<[u8]>,
    /// Its rows and range tombstones, by where each piece ends. The last ends at [`Bounds::END`].
    pieces: BTreeMap<KeyBytes, Box<[u8]>>,
    /// What is not merged into those yet, by the same keys.
    patches: BTreeMap<KeyBytes, Patches>,
}

/// Merges `change` and the patches of the piece `bytes` into `scratch`, or else adds it to them.
/// Returns by how many bytes the patches grew, and whether `scratch` is the piece's new content.
fn merge_or_patch(
    (end, bytes): (&[u8], &[u8]),
    patches: &mut BTreeMap<KeyBytes, Patches>,
    change: Partition,
    (piece_size, may_wait): (usize, bool),
    scratch: &mut Vec<u8>,
) -> (isize, bool) {
    scratch.clear();
    if bytes.len() <= (LARGE + 1) * piece_size {
        merge(scratch, &[Partition::of(bytes), change]);
        return (0, true);
    }
    let mut own = patches.remove(end).unwrap_or_default();
    let before = own.footprint();
    if may_wait && own.can_wait(bytes.len(), &change) {
        own.add(change, piece_size, scratch);
        let grown = own.footprint() - before;
        patches.insert(end.into(), own);
        return (grown, false);
    }
    merge(scratch, &own.layers().chain([Partition::of(bytes), change]).collect::<Vec<_>>());
    (-before, true)
}

fn encode(parts: &[Partition]) -> Box<[u8]> {
    let mut bytes = Vec::new();
    concat(&mut bytes, parts);
    bytes[..].into()
}

impl Wide {
    pub fn new(key: &[u8], partition: Partition, piece_size: usize) -> Self {
        let header = encode(&[partition.header()]);
        let mut wide =
            Self { key: key.into(), bytes: 0, header, pieces: BTreeMap::new(), patches: BTreeMap::new() };
        let bytes = wide.insert(partition, Bounds::END, piece_size);
        wide.bytes =
            bytes + footprint(size_of::<Self>() + key.len()) + footprint(wide.header.len()) + 6 * ENTRY;
        wide
    }

    /// Returns by how many bytes it grew.
    pub fn apply(&mut self, change: Partition, piece_size: usize, scratch: &mut Vec<u8>) -> isize {
        let mut grown = 0;
        let deletes_all = change.deletion > Partition::of(&self.header).deletion;
        let rule = (piece_size, !deletes_all);
        if change.has_header() {
            let header = (HEADER, &*self.header);
            let (patched, is_merged) =
                merge_or_patch(header, &mut self.patches, change.header(), rule, scratch);
            grown += patched;
            if is_merged {
                grown += footprint(scratch.len()) - footprint(self.header.len());
                self.header = scratch[..].into();
            }
        }
        let mut rest = change.without_header();
        rest.deletion = Partition::of(&self.header).deletion;

        let mut done: Option<KeyBytes> = None;
        loop {
            let ahead = Bounds { start: done.as_deref().unwrap_or(Bounds::START), end: Bounds::END };
            let next = if deletes_all { Some(ahead.start) } else { rest.clip(ahead).first_key() };
            let Some(next) = next.filter(|_| !ahead.is_empty()) else { return grown };
            let adjoins = done.as_deref() == Some(next);
            let (end, bytes) = (self.pieces.range_mut::<[u8], _>((Excluded(next), Unbounded)).next())
                .expect("the last piece ends after every key");
            let end = end.clone();
            let part = rest.clip(Bounds { start: next, end: &end });
            let (patched, is_merged) = merge_or_patch((&end, bytes), &mut self.patches, part, rule, scratch);
            grown += patched;
            match is_merged.then(|| Partition::of(scratch).without_header()) {
                Some(merged) if merged.size() <= piece_size => {
                    grown -= footprint(bytes.len());
                    *bytes = if rest.deletion.is_none() { scratch[..].into() } else { encode(&[merged]) };
                    grown += footprint(bytes.len());
                    if let Some(previous) = done.filter(|_| adjoins) {
                        grown += self.join(&previous, &end, piece_size);
                    }
                }
                Some(merged) => {
                    grown -= footprint(bytes.len()) + ENTRY;
                    grown += self.insert(merged, &end, piece_size);
                }
                None => {}
            }
            // Clip by keys that the change itself holds, so that a large one is gone through once.
            if let Some(start) = rest.rows().map(|row| row.clustering).take_while(|key| **key < *end).last() {
                rest = rest.clip(Bounds { start, end: Bounds::END });
            }
            done = Some(end);
        }
    }

    /// Stores `partition`, which reaches to `end`, as pieces with room to grow. Returns their bytes.
    fn insert(&mut self, partition: Partition, end: &[u8], piece_size: usize) -> isize {
        let previous = self.pieces.range::<[u8], _>((Unbounded, Excluded(end))).next_back();
        let start = previous.map_or(Bounds::START, |(start, _)| start);
        let large = partition.rows().filter(|row| row.body.len() > LARGE * piece_size);
        let edges = large.flat_map(|row| [row.clustering.into(), KeyBytes::after(row.clustering)]);
        let mut edges: Vec<_> = edges.filter(|edge| *start < **edge).chain([end.into()]).collect();
        edges.dedup();
        let (mut rest, mut bytes) = (partition.without_header(), 0);
        for edge in &edges {
            bytes += self.cut_up(rest.clip(Bounds { start: Bounds::START, end: edge }), edge, piece_size);
            rest = rest.clip(Bounds { start: edge, end: Bounds::END });
        }
        bytes
    }

    fn cut_up<'a>(&mut self, mut rest: Partition<'a>, end: &'a [u8], piece_size: usize) -> isize {
        let mut bytes = 0;
        loop {
            let cut = rest.cut_after(piece_size / 2);
            let piece = encode(&[rest.clip(Bounds { start: Bounds::START, end: cut.unwrap_or(end) })]);
            bytes += footprint(piece.len()) + ENTRY;
            self.pieces.insert(cut.unwrap_or(end).into(), piece);
            let Some(start) = cut else { return bytes };
            rest = rest.clip(Bounds { start, end: Bounds::END });
        }
    }

    /// Makes one of two neighbours that a deletion has emptied, so that it is not gone through again.
    fn join(&mut self, left: &[u8], right: &[u8], piece_size: usize) -> isize {
        let (first, second) = (&self.pieces[left], &self.pieces[right]);
        if first.len() + second.len() > piece_size / 2 {
            return 0;
        }
        let joined = encode(&[Partition::of(first), Partition::of(second)]);
        let grown = footprint(joined.len()) - footprint(first.len()) - footprint(second.len()) - ENTRY;
        self.pieces.remove(left);
        self.pieces.insert(right.into(), joined);
        grown
    }

    /// A piece with its patches, if it has any.
    #[inline]
    fn patched(&self, end: &[u8], bytes: &[u8]) -> Option<Vec<u8>> {
        let (layers, mut merged) = (self.patches.get(end)?.layers(), Vec::new());
        merge(&mut merged, &layers.chain([Partition::of(bytes)]).collect::<Vec<_>>());
        Some(merged)
    }

    /// Appends a piece that covers nothing.
    pub fn copy_key(&self, token: Token, out: &mut Vec<u8>) {
        let nothing = Bounds { start: Bounds::START, end: Bounds::START };
        Piece::write(out, KeyRef { token, bytes: &self.key }, nothing, |out| Partition::EMPTY.encode(out));
    }

    /// Appends one piece from the target on, with the rows that the target wants or `most` bytes.
    pub fn copy(&self, target: &Target, most: usize, out: &mut Vec<u8>) {
        let (wanted, reversed) = (target.bounds, target.reversed);
        let mut parts: SmallVec<[Partition; 8]> = SmallVec::new();
        let (mut size, mut rows, mut patched) = (0, 0, None);
        // Takes a piece, and tells whether that is enough.
        let mut take = |end: &[u8], bytes| {
            patched = self.patched(end, bytes);
            if patched.is_some() {
                return true;
            }
            let part = Partition::of(bytes).clip(wanted);
            size += part.size();
            rows += part.rows().filter(|row| row.is_live(target.now)).count();
            parts.push(part);
            size >= most || rows >= target.rows as usize
        };
        let reach = if reversed {
            let (last, bytes) = (self.pieces.range::<[u8], _>((Included(wanted.end), Unbounded)).next())
                .expect("the last piece ends after every key");
            let mut enough = take(last, bytes);
            let mut earlier = self.pieces.range::<KeyBytes, _>(..last).rev();
            let stop = earlier.find(|(end, bytes)| {
                let stop = enough || ***end <= *wanted.start;
                enough = stop || take(end, bytes);
                stop
            });
            stop.map_or(Bounds::START, |(end, _)| end)
        } else {
            let mut later = self.pieces.range::<[u8], _>((Excluded(wanted.start), Unbounded));
            later
                .find(|(end, bytes)| take(end, bytes) || ***end >= *wanted.end)
                .map_or(Bounds::END, |(end, _)| end)
        };
        let (header, mut parts) = (self.patched(HEADER, &self.header), parts);
        parts.extend(patched.as_deref().map(|bytes| Partition::of(bytes).clip(wanted)));
        let header = Partition::of(header.as_deref().unwrap_or(&self.header));
        parts.insert(if reversed { parts.len() } else { 0 }, header);
        if reversed {
            parts.reverse();
        }
        Piece::write(out, target.key, wanted.until(reach, reversed), |out| concat(out, &parts));
    }
}
