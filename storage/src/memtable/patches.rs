//! Small changes to one large row, which wait beside it until they are worth the copy.
//!
//! A row is one run of bytes, so merging a single element into a huge collection would copy all of it.
//! Changes are merged with each other instead, in layers that each are under half of the one before,
//! and with the row once they are half its size. A change so costs about the same for any row.

use super::footprint;
use crate::model::{Partition, merge};

#[derive(Default)]
pub(super) struct Patches {
    /// Encoded partitions, the largest first.
    layers: Vec<Box<[u8]>>,
}

impl Patches {
    /// A layer of up to `piece_size` bytes takes changes directly.
    pub fn add(&mut self, change: Partition, piece_size: usize, scratch: &mut Vec<u8>) {
        let (mut size, mut kept) = (change.full_size(), self.layers.len());
        while let Some(below) = self.layers[..kept].last().map(|layer| layer.len())
            && below <= piece_size.max(2 * size)
        {
            (size, kept) = (size + below, kept - 1);
        }
        scratch.clear();
        let parts: Vec<_> = self.layers().skip(kept).chain([change]).collect();
        merge(scratch, &parts);
        self.layers.truncate(kept);
        self.layers.push(scratch[..].into());
    }

    pub fn layers(&self) -> impl Iterator<Item = Partition<'_>> {
        self.layers.iter().map(|layer| Partition::of(layer))
    }

    /// Whether a row of this size is still too large to take them and `change`.
    pub fn can_wait(&self, row: usize, change: &Partition) -> bool {
        2 * (self.layers.iter().map(|layer| layer.len()).sum::<usize>() + change.full_size()) < row
    }

    pub fn footprint(&self) -> isize {
        self.layers.iter().map(|layer| footprint(layer.len()) + 64).sum()
    }
}
