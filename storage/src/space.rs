//! Refuses writes while the disk is nearly full.
//!
//! Enough is kept free to flush the memtables and to record that a table was dropped, so a full
//! disk loses nothing, and there is a way out.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::Store;
use crate::error::{Doing, Error, Result};

const RESERVE: usize = 8 << 20;
/// The disk is asked again after so many bytes of writes, of which each batch counts for some at least.
const UNCHECKED: usize = 1 << 20;
const LEAST_BATCH: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Space {
    /// How much may be written before the disk is asked again.
    credit: AtomicUsize,
    is_full: AtomicBool,
}

impl Space {
    pub fn doubt(&self) {
        self.credit.store(0, Relaxed);
    }
}

impl Store {
    /// Gives [`Error::Full`] if so many bytes would eat into the reserve. Blocks.
    pub fn check_space(&self, bytes: usize) -> Result<()> {
        let needed = (self.memtable_bytes() + RESERVE + 2 * bytes) as u64;
        let free = self.disk.free().doing("measure", "the data directory")?;
        self.space.is_full.store(free < needed, Relaxed);
        if free < needed { Err(Error::Full { free, needed }) } else { Ok(()) }
    }

    /// What the last check found.
    pub fn was_full(&self) -> bool {
        self.space.is_full.load(Relaxed)
    }

    pub(crate) fn claim_space(&self, bytes: usize) -> Result<()> {
        let spend = |credit: usize| credit.checked_sub(bytes.max(LEAST_BATCH));
        if self.space.credit.fetch_update(Relaxed, Relaxed, spend).is_err() {
            self.space.doubt();
            self.check_space(bytes)?;
            self.space.credit.store(UNCHECKED, Relaxed);
        }
        Ok(())
    }
}
