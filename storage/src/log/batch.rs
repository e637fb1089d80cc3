//! Mutations on their way to the log.
//!
//! ```text
//! record = table:varint mutation:bytes
//! ```

use crate::codec::{Put, Reader};
use crate::model::{MutationRef, TableId};

/// Mutations that share a sync. All of a batch survives a crash, or none of it.
#[derive(Debug, Default)]
pub struct Batch(Vec<u8>);

impl Batch {
    #[inline]
    pub fn push(&mut self, table: TableId, mutation: MutationRef) {
        self.0.put_varint(table.0);
        self.0.put_bytes(mutation.bytes());
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Keeps the buffer for the next batch, unless a burst has made it large.
    pub(crate) fn clear(&mut self) {
        self.0.clear();
        self.0.shrink_to(super::segment::KEPT_BUFFER);
    }
}

/// The records of a batch, or of a group that passed its checksum.
pub(crate) fn records(bytes: &[u8]) -> impl Iterator<Item = (TableId, MutationRef<'_>)> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || Some((TableId(reader.varint()?), MutationRef(reader.bytes()?))))
}
