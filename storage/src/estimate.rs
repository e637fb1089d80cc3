//! Tells about how many partitions a table has and how large they are, without reading it.

use std::collections::BTreeMap;

use gyre_ring::Token;

use crate::disk::Wait;
use crate::error::Result;
use crate::read::Merger;
use crate::{Key, Position, Store, TableId, TokenRange};

/// How many partitions of a range are looked at. That leaves it wrong by about 6%.
const SAMPLE: u64 = 256;

impl Store {
    /// The partitions that have these tokens, deleted ones included. Tokens are uniform, so how far the
    /// first few reach tells how many there are. Blocks.
    pub fn estimate_partitions(&self, table: TableId, tokens: &TokenRange) -> Result<u64> {
        let (view, first, last) = (self.view(table)?, *tokens.start(), *tokens.end());
        let mut merger = Merger::new(view.sources(first, last), true, Wait::ForDisk);
        let (mut next, mut seen) = (merger.first_key(&Position::before(first), last)?, 0);
        while let Some(key) = next {
            if seen == SAMPLE {
                let reach = |token: Token| token.0.abs_diff(first.0) as f64 + 1.0;
                return Ok((SAMPLE as f64 * reach(last) / reach(key.token)) as u64);
            }
            (next, seen) = (merger.key_after(key.as_ref(), last)?, seen + 1);
        }
        Ok(seen)
    }

    /// Visits stretches of the table's files, each with the token at which it ends and its bytes. Blocks.
    pub fn weigh(&self, table: TableId, mut visit: impl FnMut(Token, u64)) -> Result<()> {
        self.view(table)?.runs.files().try_for_each(|file| file.weigh(|key, bytes| visit(key.token, bytes)))
    }

    /// The partitions that are among the largest of some file or memtable, with their bytes in those. Blocks.
    pub fn largest_partitions(&self, table: TableId) -> Result<BTreeMap<Key, u64>> {
        let (view, mut sizes) = (self.view(table)?, BTreeMap::new());
        let mut add = |(key, bytes): (Key, u64)| *sizes.entry(key).or_default() += bytes;
        for file in view.runs.files() {
            file.largest((self.sizes.block, self.sizes.section))?.iter().cloned().for_each(&mut add);
        }
        view.memtables.iter().flat_map(|memtable| memtable.largest()).for_each(add);
        Ok(sizes)
    }

    /// What the table takes in files and in memory.
    pub fn estimate_bytes(&self, table: TableId) -> Result<u64> {
        let view = self.view(table)?;
        let memtables = view.memtables.iter().map(|memtable| memtable.bytes() as u64);
        Ok(view.runs.files().map(|file| file.size).chain(memtables).sum())
    }
}
