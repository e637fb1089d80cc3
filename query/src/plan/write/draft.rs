//! A change that cannot be finished until its partition has been read.

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use gyre_storage::{Key, Mutation, MutationRef, Partition, Row, Slice, Timestamp};

use crate::plan::keys::Few;

/// Stands in for the timestamp that the partition's owner will choose.
pub(super) const UNSTAMPED: Timestamp = Timestamp(0);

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
        let slices = change.as_ref().partition().rows().map(|row| Slice::row(row.clustering)).collect();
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
