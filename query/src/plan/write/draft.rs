//! Changes in the making: cells that are yet to be encoded, and what waits for a partition to be read.

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use gyre_storage::{
    Cell, ColumnId, Content, Expiry, Key, Mutation, MutationRef, Partition, Row, RowWriter, Seconds, Slice,
    Timestamp,
};

use crate::expression::Datum;
use crate::plan::keys::Few;
use crate::types::order::Buffer;

/// Stands in for the timestamp that the partition's owner will choose.
pub(super) const UNSTAMPED: Timestamp = Timestamp(0);

/// Stands for the static row where a clustering key is needed. A table that has such a row has no row
/// with this key, and every read of a partition brings its static row along.
pub(super) const STATIC_ROW: &[u8] = &[];

/// The timestamp of a deletion that makes way for what is written with it: of a collection that is
/// replaced, or of a range or the partition in a conditional batch (CASSANDRA-6069).
pub(super) fn just_before(timestamp: Timestamp) -> Timestamp {
    Timestamp(timestamp.0.saturating_sub(1))
}

pub(super) struct NewCell<'a> {
    pub column: ColumnId,
    pub path: Option<Buffer>,
    pub timestamp: Timestamp,
    /// Null deletes.
    pub value: Datum<'a>,
}

#[inline]
pub(super) fn content(value: Option<&[u8]>, expiry: Option<Expiry>, now: Seconds) -> Content<'_> {
    match (value, expiry) {
        (Some(value), None) => Content::Value(value),
        (Some(value), Some(expiry)) => Content::Expiring(value, expiry),
        (None, _) => Content::Deleted(now),
    }
}

/// `cells` are in order, and each has a name of its own.
pub(super) fn write_cells(row: &mut RowWriter, cells: &[NewCell], expiry: Option<Expiry>, now: Seconds) {
    for NewCell { column, path, timestamp, value } in cells {
        let content = content(value.as_deref(), expiry, now);
        row.cell(Cell { column: *column, path: path.as_deref(), timestamp: *timestamp, content });
    }
}

/// Only the change is encoded. The rest is worked out from it, so a peer cannot make them disagree.
#[derive(Clone, Debug)]
pub(super) struct Draft {
    pub key: Key,
    /// The rows to read first, rising.
    pub slices: Few<Slice>,
    change: Mutation,
}

impl Draft {
    pub fn new(change: Mutation) -> Self {
        let partition = change.as_ref().partition();
        let rows = partition.statics.into_iter().chain(partition.rows());
        let mut slices: Few<_> = rows.map(|row| Slice::row(row.clustering)).collect();
        slices.dedup();
        Self { key: change.key().to_key(), slices, change }
    }

    /// Also asks for these rows.
    pub fn read<'a>(&mut self, rows: impl Iterator<Item = &'a [u8]>) {
        let written = self.slices.len();
        for clustering in rows {
            if self.slices[..written].binary_search_by(|slice| slice.start[..].cmp(clustering)).is_err() {
                self.slices.push(Slice::row(clustering));
            }
        }
        self.slices.sort_unstable_by(|a, b| a.start.cmp(&b.start));
        self.slices.dedup();
    }

    pub fn change(&self) -> Partition<'_> {
        self.change.as_ref().partition()
    }

    pub fn change_size(&self) -> usize {
        self.change.as_ref().bytes().len()
    }

    pub fn size(&self) -> usize {
        self.change_size() + self.slices.len() * size_of::<Slice>()
    }
}

impl Encode for Draft {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self.change.as_ref().bytes().encode(encoder)
    }
}

impl<C> Decode<C> for Draft {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let bytes = Vec::<u8>::decode(decoder)?;
        let change = MutationRef::parse(&bytes).ok_or(DecodeError::Other("the change is malformed"))?;
        Ok(Self::new(change.into()))
    }
}

bincode::impl_borrow_decode!(Draft);

/// Finds rows of `partition` in one pass. Ask for them in rising order.
pub(super) fn row_finder<'a>(partition: Option<Partition<'a>>) -> impl FnMut(&[u8]) -> Option<Row<'a>> {
    let mut rows = partition.into_iter().flat_map(|partition| partition.rows()).peekable();
    move |clustering| {
        while rows.next_if(|row| row.clustering < clustering).is_some() {}
        rows.peek().filter(|row| row.clustering == clustering).copied()
    }
}
