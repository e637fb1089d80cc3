//! How a counter is stored: as cells of one column, one for each shard.
//!
//! ```text
//! path  = shard:u64
//! value = version:u64 total:i64        all big-endian
//! ```
//!
//! Only a shard's owner changes it. It keeps the cell's timestamp and raises the
//! version, so the ordinary merge picks the newest state by its greater bytes, and
//! a deletion that covers one state of a shard covers all that follow from it.

use gyre_storage::{ColumnId, Row, Seconds};

#[derive(Clone, Copy, Debug, Default)]
pub struct Shard {
    version: u64,
    total: i64,
}

impl Shard {
    pub fn parse(value: &[u8]) -> Option<Self> {
        let bits = u128::from_be_bytes(value.try_into().ok()?);
        Some(Self { version: (bits >> 64) as u64, total: bits as i64 })
    }

    pub fn plus(self, delta: i64) -> Self {
        Self { version: self.version.saturating_add(1), total: self.total.wrapping_add(delta) }
    }

    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.version) << 64 | u128::from(self.total as u64)).to_be_bytes()
    }
}

/// The sum of a counter's live shards, if it has any.
pub fn total(row: Row, column: ColumnId, now: Seconds) -> Option<i64> {
    let cells = row.cells().filter(|cell| cell.column == column);
    cells.filter_map(|cell| Some(Shard::parse(cell.value(now)?)?.total)).reduce(i64::wrapping_add)
}
