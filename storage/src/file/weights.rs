//! Tells from a file's catalog and indexes which partitions its bytes belong to.

use super::TableFile;
use crate::disk::Wait;
use crate::error::Result;
use crate::model::{Key, KeyRef};

/// A file of this many sections is weighed by them. That reads nothing, and is exact enough at its size.
const COARSE_FROM: usize = 32;
/// A partition is large if it is, on its own, as much as so many usual blocks or sections.
const LARGE: u64 = 3;
const MOST_LARGE: usize = 32;

impl TableFile {
    /// Visits stretches of the file in order, each with the partition in which it ends. Blocks.
    pub fn weigh(&self, mut visit: impl FnMut(KeyRef, u64)) -> Result<()> {
        let mut start = 0;
        for (number, section) in self.catalog.sections.iter().enumerate() {
            let end = section.index.offset + u64::from(section.index.len);
            if self.catalog.sections.len() >= COARSE_FROM {
                visit(section.end.key.as_ref(), end - std::mem::replace(&mut start, end));
                continue;
            }
            let blocks = self.with_index(number, Wait::ForDisk, |index| {
                Vec::from_iter(
                    (0..index.len()).map(|block| (index.end(block).0.to_key(), index.extent(block).len)),
                )
            })?;
            blocks.iter().for_each(|(key, len)| visit(key.as_ref(), (*len).into()));
        }
        Ok(())
    }

    /// Its largest partitions with about their bytes. `usual` is the size of a block and of a section. Blocks.
    pub fn largest(&self, usual: (usize, usize)) -> Result<&[(Key, u64)]> {
        if let Some(largest) = self.largest.get() {
            return Ok(largest);
        }
        let least = LARGE * if self.catalog.sections.len() < COARSE_FROM { usual.0 } else { usual.1 } as u64;
        let mut found: Vec<(Key, u64)> = Vec::new();
        self.weigh(|key, bytes| match found.last_mut() {
            Some((last, sum)) if last.as_ref() == key => *sum += bytes,
            Some(last) if last.1 < least => *last = (key.to_key(), bytes),
            _ => found.push((key.to_key(), bytes)),
        })?;
        found.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
        Ok(self
            .largest
            .get_or_init(|| found.into_iter().take_while(|it| it.1 >= least).take(MOST_LARGE).collect()))
    }
}
