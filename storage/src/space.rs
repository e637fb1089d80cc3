//! Refuses writes while the disk is nearly full.
//!
//! Enough is kept free to flush the memtables and to record that a table was dropped, so a full
//! disk loses nothing, and there is a way out.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::Store;
use crate::error::{Doing, Error, Result};

const RESERVE: u64 = 8 << 20;
/// The disk is asked again after so many bytes of writes, of which each batch counts for some at least.
const UNCHECKED: usize = 1 << 20;
const LEAST_BATCH: usize = 16 << 10;

pub(crate) struct Space {
    /// How much may be written before the disk is asked again.
    credit: AtomicUsize,
    /// What was free, if that was too little. Else the greatest number.
    short: AtomicU64,
}

impl Space {
    pub fn new() -> Self {
        Self { credit: 0.into(), short: u64::MAX.into() }
    }

    pub fn doubt(&self) {
        self.credit.store(0, Relaxed);
    }
}

impl Store {
    /// Gives [`Error::Full`] if so many bytes would eat into the reserve. Blocks.
    pub fn check_space(&self, bytes: usize) -> Result<()> {
        let free = self.disk.free().doing("measure", "the data directory")?;
        let needed = self.needed_space();
        self.space.short.store(if free < needed { free } else { u64::MAX }, Relaxed);
        let needed = needed + 2 * bytes as u64;
        if free < needed { Err(Error::Full { free, needed }) } else { Ok(()) }
    }

    fn needed_space(&self) -> u64 {
        self.memtable_bytes() as u64 + RESERVE
    }

    /// What the last check found. The caller should hold back all writes that can wait.
    #[inline]
    pub fn lack_of_space(&self) -> Option<Error> {
        let free = self.space.short.load(Relaxed);
        (free != u64::MAX).then(|| Error::Full { free, needed: self.needed_space() })
    }

    /// The log takes up to half of the reserve.
    pub(crate) fn claim_space(&self, bytes: usize) -> Result<()> {
        let spend = |credit: usize| credit.checked_sub(bytes.max(LEAST_BATCH));
        if self.space.credit.fetch_update(Relaxed, Relaxed, spend).is_err() {
            self.space.doubt();
            match self.check_space(bytes) {
                Ok(()) => self.space.credit.store(UNCHECKED, Relaxed),
                Err(Error::Full { free, needed }) if needed - free < RESERVE / 2 => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
