//! Divides `--memory`, and lends requests their part of it.
//!
//! New requests are let in only while half of that part is free, so that those under way can grow.
//! Each core takes from the shared pool in large steps and lends in small ones.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gyre_storage::Sizes;

use crate::error::RequestError;
use crate::link::DEADLINE;

/// Code, stacks, and the buffers of links, of the log, of flushes and of compactions. Each of those
/// grows to hold the largest row.
const FIXED: usize = 72 << 20;
const STEP: usize = 128 << 10;
const RETRY: Duration = Duration::from_millis(1);

/// What each user of memory gets. What is left over is the allocator's slack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub storage: Sizes,
    pub requests: usize,
    pub statements: usize,
    pub traces: usize,
}

impl Budget {
    pub fn of(memory: u64) -> Self {
        let hundredth = (memory as usize).saturating_sub(FIXED) / 100;
        Self {
            storage: Sizes::new(30 * hundredth, 12 * hundredth),
            requests: 30 * hundredth,
            statements: (2 * hundredth).min(64 << 20),
            traces: hundredth.min(8 << 20),
        }
    }

    /// The largest request. Serving one takes several copies of it.
    pub fn request_limit(&self) -> usize {
        (self.requests / 10).min(16 << 20)
    }

    /// The bodies of all HTTP requests that are being read or served. Responses get as much again.
    pub fn bodies(&self) -> usize {
        (self.requests / 6).min(256 << 20)
    }

    /// The largest result that is not paged.
    pub fn result_limit(&self) -> usize {
        (self.requests / 6).min(128 << 20)
    }
}

pub(crate) struct Pool {
    size: usize,
    lent: AtomicUsize,
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self { size, lent: AtomicUsize::new(0) }
    }
}

/// One core's way to the pool.
pub(crate) struct Memory {
    pool: Arc<Pool>,
    /// Taken from the pool, and not lent on.
    spare: Cell<usize>,
}

/// Bytes that are set aside until this is dropped.
pub(crate) struct Lease {
    memory: Rc<Memory>,
    bytes: usize,
}

impl Memory {
    pub fn new(pool: Arc<Pool>) -> Rc<Self> {
        Rc::new(Self { pool, spare: Cell::new(0) })
    }

    #[inline]
    pub fn nothing(self: &Rc<Self>) -> Lease {
        Lease { memory: self.clone(), bytes: 0 }
    }

    /// Waits, for as long as it takes, until a new request of this size may start.
    #[inline]
    pub async fn admit(self: &Rc<Self>, bytes: usize) -> Lease {
        while self.pool.lent.load(Relaxed) > self.pool.size / 2 || !self.take(bytes, self.pool.size) {
            Box::pin(tokio::time::sleep(RETRY)).await;
        }
        Lease { memory: self.clone(), bytes }
    }

    #[inline]
    fn take(&self, bytes: usize, ceiling: usize) -> bool {
        let wanted = if bytes <= self.spare.get() { 0 } else { bytes - self.spare.get() + STEP };
        let within = |lent: usize| Some(lent + wanted).filter(|&lent| lent <= ceiling);
        if wanted > 0 && self.pool.lent.fetch_update(Relaxed, Relaxed, within).is_err() {
            return false;
        }
        self.spare.set(self.spare.get() + wanted - bytes);
        true
    }

    #[inline]
    fn give_back(&self, bytes: usize) {
        let spare = self.spare.get() + bytes;
        if spare > 2 * STEP {
            self.pool.lent.fetch_sub(spare - STEP, Relaxed);
        }
        self.spare.set(if spare > 2 * STEP { STEP } else { spare });
    }
}

impl Lease {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Grows to `bytes`, ahead of an allocation.
    #[inline]
    pub async fn reserve(&mut self, bytes: usize) -> Result<(), RequestError> {
        let more = bytes.saturating_sub(self.bytes);
        let mut waited = Duration::ZERO;
        while !self.memory.take(more, self.memory.pool.size) {
            waited += RETRY;
            if waited > DEADLINE {
                return Err(RequestError::Overloaded);
            }
            Box::pin(tokio::time::sleep(RETRY)).await;
        }
        self.bytes += more;
        Ok(())
    }

    /// Becomes just what is in use, even if that overdraws the pool: others then wait.
    #[inline]
    pub fn settle(&mut self, bytes: usize) {
        match bytes.checked_sub(self.bytes) {
            Some(more) => _ = self.memory.take(more, usize::MAX),
            None => self.memory.give_back(self.bytes - bytes),
        }
        self.bytes = bytes;
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        self.memory.give_back(self.bytes);
    }
}
