//! Partitions, or parts of them, as bytes.
//!
//! ```text
//! partition = flags:u8 [deletion] [static row's body:bytes] [ranges:bytes] row*
//! range     = start:bytes end:bytes deletion
//! row       = clustering:bytes body:bytes
//! ```
//!
//! Rows and range tombstones are each in rising order, whichever way they are
//! read, so no deletion depends on the direction of a read (CASSANDRA-14513).
//! Range tombstones do not overlap, and neighbours that are equal are one.

use super::row::{put_deletion, read_deletion};
use super::{Bounds, Deletion, Marker, Row, RowWriter};
use crate::codec::{Put, Reader};

const DELETION: u8 = 1;
const STATICS: u8 = 2;
const RANGES: u8 = 4;

/// The deletion of a range of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RangeTombstone<'a> {
    pub bounds: Bounds<'a>,
    pub deletion: Deletion,
}

/// A partition's deletion and static row, and what it holds within some bounds.
///
/// It holds nothing that its own deletions cover.
#[derive(Clone, Copy, Debug)]
pub struct Partition<'a> {
    pub deletion: Option<Deletion>,
    pub statics: Option<Row<'a>>,
    ranges: &'a [u8],
    rows: &'a [u8],
    /// `rows` is already cut to these; `ranges` is cut as it is read.
    bounds: Bounds<'a>,
}

impl<'a> Partition<'a> {
    pub(crate) const EMPTY: Self =
        Self { deletion: None, statics: None, ranges: &[], rows: &[], bounds: Bounds::ALL };

    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let mut partition = Self::EMPTY;
        let flags = reader.u8()?;
        if flags & DELETION != 0 {
            partition.deletion = Some(read_deletion(&mut reader)?);
        }
        if flags & STATICS != 0 {
            partition.statics = Some(Row { clustering: &[], body: reader.bytes()? });
        }
        if flags & RANGES != 0 {
            partition.ranges = reader.bytes()?;
        }
        partition.rows = reader.0;
        Some(partition)
    }

    /// A view of bytes that this process encoded or has checked.
    #[inline]
    pub(crate) fn of(bytes: &'a [u8]) -> Self {
        Self::parse(bytes).expect("the partition is well formed")
    }

    /// In rising order. For a reversed read, collect them and go backwards.
    #[inline]
    pub fn rows(&self) -> Rows<'a> {
        Rows(Reader(self.rows))
    }

    pub fn ranges(&self) -> impl Iterator<Item = RangeTombstone<'a>> + use<'a> {
        let (mut reader, within) = (Reader(self.ranges), self.bounds);
        std::iter::from_fn(move || read_range(&mut reader))
            .take_while(move |range| range.bounds.start < within.end)
            .map(move |range| RangeTombstone { bounds: range.bounds.intersect(within), ..range })
            .filter(|range| !range.bounds.is_empty())
    }

    /// The range tombstone that covers this key.
    pub fn deletion_over(&self, clustering: &[u8]) -> Option<Deletion> {
        self.ranges().find(|range| range.bounds.contains(clustering)).map(|range| range.deletion)
    }

    #[inline]
    pub(crate) fn has_ranges(&self) -> bool {
        !self.ranges.is_empty() && self.ranges().next().is_some()
    }

    /// Whether it has a deletion or a static row, which every part of a partition carries.
    #[inline]
    pub(crate) fn has_header(&self) -> bool {
        self.deletion.is_some() || self.statics.is_some()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && !self.has_header() && !self.has_ranges()
    }

    /// It may miss that two with range tombstones are equal.
    #[inline]
    pub(crate) fn is_copy_of(&self, other: &Self) -> bool {
        self.ranges.is_empty()
            && other.ranges.is_empty()
            && !self.rows.is_empty()
            && (self.rows, self.deletion, self.statics) == (other.rows, other.deletion, other.statics)
    }

    #[inline]
    pub(crate) fn header(&self) -> Self {
        Self { ranges: &[], rows: &[], ..*self }
    }

    #[inline]
    pub(crate) fn without_header(&self) -> Self {
        Self { deletion: None, statics: None, ..*self }
    }

    /// About how many bytes its rows and range tombstones take.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.rows.len() + self.ranges.len()
    }

    /// The same, with its static row.
    #[inline]
    pub(crate) fn full_size(&self) -> usize {
        self.size() + self.statics.map_or(0, |row| row.body.len())
    }

    /// Where its first row or range tombstone lies.
    #[inline]
    pub(crate) fn first_key(&self) -> Option<&'a [u8]> {
        let row = self.rows().next().map(|row| row.clustering);
        row.into_iter().chain(self.ranges().next().map(|range| range.bounds.start)).min()
    }

    /// The part within `bounds`. Nothing is copied.
    #[inline]
    pub(crate) fn clip(mut self, bounds: Bounds<'a>) -> Self {
        if !bounds.has_open_start() {
            self.rows = &self.rows[offset_of(self.rows, bounds.start)..];
        }
        if !bounds.has_open_end() {
            self.rows = &self.rows[..offset_of(self.rows, bounds.end)];
        }
        if !self.ranges.is_empty() {
            self.bounds = self.bounds.intersect(bounds);
            let mut reader = Reader(self.ranges);
            while read_range(&mut reader).is_some_and(|range| range.bounds.end <= bounds.start) {
                self.ranges = reader.0;
            }
        }
        self
    }

    /// The first clustering key that lies past about `size` bytes of rows and range tombstones.
    /// Something always lies before it, so cutting there makes progress.
    pub(crate) fn cut_after(&self, size: usize) -> Option<&'a [u8]> {
        if self.size() <= size {
            return None;
        }
        let mut rows = self.rows().map(|row| (row.clustering, row.body.len())).peekable();
        let mut ranges =
            self.ranges().map(|range| (range.bounds.start, range.bounds.end.len() + 13)).peekable();
        let (mut taken, mut previous) = (0, None);
        loop {
            let range_first =
                ranges.peek().is_some_and(|range| rows.peek().is_none_or(|row| range.0 <= row.0));
            let (key, len) = if range_first { ranges.next() } else { rows.next() }?;
            if taken >= size && previous.is_some_and(|previous| previous < key) {
                return Some(key);
            }
            (taken, previous) = (taken + key.len() + len + 2, Some(key));
        }
    }

    #[inline]
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        concat(out, std::slice::from_ref(self));
    }

    /// Whether bytes from outside parse to their end, in order.
    pub(crate) fn is_well_formed(&self) -> bool {
        let (mut reader, mut floor) = (Reader(self.ranges), Bounds::START);
        while !reader.is_empty() {
            match read_range(&mut reader).map(|range| range.bounds) {
                Some(Bounds { start, end }) if floor <= start && start < end && end <= Bounds::END => {
                    floor = end
                }
                _ => return false,
            }
        }
        let (mut rows, mut previous) = (self.rows(), None);
        while !rows.0.is_empty() {
            let Some(row) = rows.next() else { return false };
            if Some(row.clustering) <= previous
                || row.clustering.first() == Some(&0xFF)
                || !row.is_well_formed()
            {
                return false;
            }
            previous = Some(row.clustering);
        }
        self.statics.is_none_or(|row| row.is_well_formed())
    }
}

/// Where the first row at or after `clustering` begins.
#[inline]
fn offset_of(bytes: &[u8], clustering: &[u8]) -> usize {
    let mut rows = Rows(Reader(bytes));
    loop {
        let offset = bytes.len() - rows.0.0.len();
        if rows.next().is_none_or(|row| row.clustering >= clustering) {
            return offset;
        }
    }
}

fn read_range<'a>(reader: &mut Reader<'a>) -> Option<RangeTombstone<'a>> {
    let bounds = Bounds { start: reader.bytes()?, end: reader.bytes()? };
    Some(RangeTombstone { bounds, deletion: read_deletion(reader)? })
}

/// Joins parts of one partition that follow each other and have the same header.
#[inline]
pub(crate) fn concat(out: &mut Vec<u8>, parts: &[Partition]) {
    let first = parts.first().unwrap_or(&Partition::EMPTY);
    out.reserve(parts.iter().map(Partition::size).sum::<usize>() + 32);
    let mut writer = PartitionWriter::new(out, first.deletion);
    if let Some(statics) = first.statics {
        writer.copy_statics(statics);
    }
    if parts.iter().any(|part| !part.ranges.is_empty()) {
        writer.ranges(parts.iter().flat_map(Partition::ranges));
    }
    for part in parts {
        out.extend_from_slice(part.rows);
    }
}

/// The rows of a partition, in rising order.
#[derive(Clone, Debug)]
pub struct Rows<'a>(Reader<'a>);

impl<'a> Iterator for Rows<'a> {
    type Item = Row<'a>;

    #[inline]
    fn next(&mut self) -> Option<Row<'a>> {
        Some(Row { clustering: self.0.bytes()?, body: self.0.bytes()? })
    }
}

/// Encodes a partition. Give it the static row, then the range tombstones, then the rows in
/// rising order; each may be left out.
pub struct PartitionWriter<'a> {
    out: &'a mut Vec<u8>,
    flags: usize,
}

impl<'a> PartitionWriter<'a> {
    #[inline]
    pub(crate) fn new(out: &'a mut Vec<u8>, deletion: Option<Deletion>) -> Self {
        let flags = out.len();
        out.push(if deletion.is_some() { DELETION } else { 0 });
        if let Some(deletion) = deletion {
            put_deletion(out, deletion);
        }
        Self { out, flags }
    }

    /// Writes the static row, which has cells but no marker or deletion of its own.
    pub fn statics(&mut self, cells: impl FnOnce(&mut RowWriter)) {
        let origin = self.out.len();
        cells(&mut RowWriter::new(self.out, origin, None, None));
        if self.out.len() > origin {
            self.out[self.flags] |= STATICS;
        }
    }

    pub(crate) fn copy_statics(&mut self, statics: Row) {
        self.out[self.flags] |= STATICS;
        self.out.put_bytes(statics.body);
    }

    /// Writes all the range tombstones, which must rise and not overlap. Empty ones are left out.
    pub fn ranges<'r>(&mut self, ranges: impl IntoIterator<Item = RangeTombstone<'r>>) {
        let mut ranges = ranges.into_iter().filter(|range| !range.bounds.is_empty()).peekable();
        if ranges.peek().is_none() {
            return;
        }
        self.out[self.flags] |= RANGES;
        let content = self.out.open_bytes();
        while let Some(RangeTombstone { mut bounds, deletion }) = ranges.next() {
            while let Some(next) =
                ranges.next_if(|next| next.deletion == deletion && next.bounds.start == bounds.end)
            {
                bounds.end = next.bounds.end;
            }
            self.out.put_bytes(bounds.start);
            self.out.put_bytes(bounds.end);
            put_deletion(self.out, deletion);
        }
        self.out.close_bytes(content);
    }

    /// Starts a row. In a table without clustering columns the key is empty.
    #[inline]
    pub fn row(
        &mut self,
        clustering: &[u8],
        marker: Option<Marker>,
        deletion: Option<Deletion>,
    ) -> RowWriter<'_> {
        let origin = self.out.len();
        self.out.put_bytes(clustering);
        RowWriter::new(self.out, origin, marker, deletion)
    }

    #[inline]
    pub fn copy_row(&mut self, row: Row) {
        self.out.put_bytes(row.clustering);
        self.out.put_bytes(row.body);
    }
}
