//! Rows, as bytes.
//!
//! ```text
//! body     = flags:u8 [marker's timestamp:i64] [expiry] [deletion] cell*
//! cell     = head:u8 [column step:varint] [path:bytes] [timestamp:i64] [expiry] [value:bytes]
//! head     = column step (3 bits; 7 = a varint follows), new expiry, new timestamp, path, kind (2 bits)
//! expiry   = ttl:varint at:varint
//! deletion = timestamp:i64 at:varint
//! ```
//!
//! Cells are sorted by column and path. A cell spells out its timestamp or
//! expiry only if that differs from the one before, so a cell of an ordinary
//! INSERT costs two bytes more than its value.

use super::{Cell, ColumnId, Content, Deletion, Expiry, Marker, Seconds, Timestamp};
use crate::codec::{Put, Reader};

const MARKER: u8 = 1;
const MARKER_EXPIRES: u8 = 2;
const DELETION: u8 = 4;

const KIND: u8 = 3;
const VALUE: u8 = 0;
const EXPIRING: u8 = 1;
const DELETED: u8 = 2;
const PATH: u8 = 4;
const NEW_TIMESTAMP: u8 = 8;
const NEW_EXPIRY: u8 = 16;
const STEP_SHIFT: u32 = 5;
const LONG_STEP: u32 = 7;

/// One row, or a partition's static row, whose clustering key is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub clustering: &'a [u8],
    pub(crate) body: &'a [u8],
}

impl<'a> Row<'a> {
    #[inline]
    pub fn cells(&self) -> Cells<'a> {
        Cells::new(self.body).unwrap_or(Cells::EMPTY)
    }

    #[inline]
    pub fn marker(&self) -> Option<Marker> {
        self.cells().marker
    }

    #[inline]
    pub fn deletion(&self) -> Option<Deletion> {
        self.cells().deletion
    }

    /// Whether its marker or any cell is alive. What deletions cover is already gone.
    #[inline]
    pub fn is_live(&self, now: Seconds) -> bool {
        let mut cells = self.cells();
        cells.marker.is_some_and(|marker| marker.is_live(now)) || cells.any(|cell| cell.value(now).is_some())
    }

    /// About its bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.clustering.len() + self.body.len() + 4
    }

    /// The same row under another key.
    #[inline]
    #[must_use]
    pub fn at(self, clustering: &'a [u8]) -> Self {
        Self { clustering, ..self }
    }

    pub(crate) fn is_well_formed(&self) -> bool {
        let Some(mut cells) = Cells::new(self.body) else { return false };
        let mut previous = None;
        while !cells.reader.is_empty() {
            let name = cells.next().map(|cell| cell.name());
            if name <= previous {
                return false;
            }
            previous = name;
        }
        true
    }
}

/// What a cell inherits from the one before it.
#[derive(Clone, Copy, Debug)]
struct Previous {
    column: u32,
    timestamp: Timestamp,
    expiry: Expiry,
}

impl Previous {
    #[inline]
    const fn after(marker: Option<Marker>) -> Self {
        const NEVER: Expiry = Expiry { ttl: 0, at: Seconds(0) };
        match marker {
            Some(Marker { timestamp, expiry: Some(expiry) }) => Self { column: 0, timestamp, expiry },
            Some(Marker { timestamp, expiry: None }) => Self { column: 0, timestamp, expiry: NEVER },
            None => Self { column: 0, timestamp: Timestamp(0), expiry: NEVER },
        }
    }
}

/// A row's cells in order of column and path, with the row's marker and deletion.
#[derive(Clone, Debug)]
pub struct Cells<'a> {
    pub marker: Option<Marker>,
    pub deletion: Option<Deletion>,
    reader: Reader<'a>,
    previous: Previous,
}

impl<'a> Cells<'a> {
    const EMPTY: Self =
        Self { marker: None, deletion: None, reader: Reader(&[]), previous: Previous::after(None) };

    #[inline]
    fn new(body: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(body);
        let flags = reader.u8()?;
        let (mut marker, mut deletion) = (None, None);
        if flags & MARKER != 0 {
            let timestamp = Timestamp(reader.i64()?);
            let expiry = if flags & MARKER_EXPIRES != 0 { Some(read_expiry(&mut reader)?) } else { None };
            marker = Some(Marker { timestamp, expiry });
        }
        if flags & DELETION != 0 {
            deletion = Some(read_deletion(&mut reader)?);
        }
        Some(Self { marker, deletion, reader, previous: Previous::after(marker) })
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cell<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Cell<'a>> {
        let Self { reader, previous, .. } = self;
        let head = reader.u8()?;
        let step = match u32::from(head >> STEP_SHIFT) {
            LONG_STEP => reader.varint()?.try_into().ok()?,
            step => step,
        };
        previous.column = previous.column.checked_add(step)?;
        let path = if head & PATH != 0 { Some(reader.bytes()?) } else { None };
        if head & NEW_TIMESTAMP != 0 {
            previous.timestamp = Timestamp(reader.i64()?);
        }
        if head & NEW_EXPIRY != 0 {
            previous.expiry = read_expiry(reader)?;
        }
        let content = match head & KIND {
            VALUE => Content::Value(reader.bytes()?),
            EXPIRING => Content::Expiring(reader.bytes()?, previous.expiry),
            DELETED => Content::Deleted(previous.expiry.at),
            _ => return None,
        };
        Some(Cell { column: ColumnId(previous.column), path, timestamp: previous.timestamp, content })
    }
}

/// Adds cells to one row. Dropping it ends the row, and takes the row back if it holds nothing.
pub struct RowWriter<'a> {
    out: &'a mut Vec<u8>,
    /// Where to cut `out` if the row stays empty.
    origin: usize,
    body: usize,
    previous: Previous,
}

impl<'a> RowWriter<'a> {
    /// Appends a body, as `bytes`, to what was written for this row since `origin`.
    #[inline]
    pub(super) fn new(
        out: &'a mut Vec<u8>,
        origin: usize,
        marker: Option<Marker>,
        deletion: Option<Deletion>,
    ) -> Self {
        let body = out.open_bytes();
        out.push(0);
        if let Some(marker) = marker {
            out[body] |= MARKER;
            out.put_i64(marker.timestamp.0);
            if let Some(expiry) = marker.expiry {
                out[body] |= MARKER_EXPIRES;
                put_expiry(out, expiry);
            }
        }
        if let Some(deletion) = deletion {
            out[body] |= DELETION;
            put_deletion(out, deletion);
        }
        Self { out, origin, body, previous: Previous::after(marker) }
    }

    /// Cells must come in rising order of column and path, each at most once.
    #[inline]
    pub fn cell(&mut self, cell: Cell) {
        let Self { out, previous, .. } = self;
        let (kind, expiry, value) = match cell.content {
            Content::Value(value) => (VALUE, previous.expiry, Some(value)),
            Content::Expiring(value, expiry) => (EXPIRING, expiry, Some(value)),
            Content::Deleted(at) => (DELETED, Expiry { ttl: 0, at }, None),
        };
        let step = cell.column.0.checked_sub(previous.column).expect("cells come in column order");
        let flag = |set: bool, flag: u8| if set { flag } else { 0 };
        let head = kind
            | flag(cell.path.is_some(), PATH)
            | flag(cell.timestamp != previous.timestamp, NEW_TIMESTAMP)
            | flag(expiry != previous.expiry, NEW_EXPIRY)
            | (step.min(LONG_STEP) as u8) << STEP_SHIFT;
        out.push(head);
        if step >= LONG_STEP {
            out.put_varint(step.into());
        }
        if let Some(path) = cell.path {
            out.put_bytes(path);
        }
        if head & NEW_TIMESTAMP != 0 {
            out.put_i64(cell.timestamp.0);
        }
        if head & NEW_EXPIRY != 0 {
            put_expiry(out, expiry);
        }
        if let Some(value) = value {
            out.put_bytes(value);
        }
        *previous = Previous { column: cell.column.0, timestamp: cell.timestamp, expiry };
    }
}

impl Drop for RowWriter<'_> {
    #[inline]
    fn drop(&mut self) {
        let only_flags = self.out.len() == self.body + 1;
        if only_flags { self.out.truncate(self.origin) } else { self.out.close_bytes(self.body) }
    }
}

#[inline]
fn read_expiry(reader: &mut Reader) -> Option<Expiry> {
    Some(Expiry { ttl: reader.varint()?.try_into().ok()?, at: Seconds(reader.varint()?) })
}

fn put_expiry(out: &mut Vec<u8>, expiry: Expiry) {
    out.put_varint(expiry.ttl.into());
    out.put_varint(expiry.at.0);
}

#[inline]
pub(super) fn read_deletion(reader: &mut Reader) -> Option<Deletion> {
    Some(Deletion { timestamp: Timestamp(reader.i64()?), at: Seconds(reader.varint()?) })
}

pub(super) fn put_deletion(out: &mut Vec<u8>, deletion: Deletion) {
    out.put_i64(deletion.timestamp.0);
    out.put_varint(deletion.at.0);
}
