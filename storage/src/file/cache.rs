//! Keeps the indexes and filters that are in use within a budget, by the CLOCK rule.
//!
//! A hit touches only its own slot. Blocks are left to the kernel's page cache.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

/// Where one index lies while it is in memory. It goes with its file.
#[derive(Default)]
pub(super) struct Slot {
    bytes: RwLock<Option<Box<[u8]>>>,
    used: AtomicBool,
}

impl Slot {
    #[inline]
    pub fn peek<T>(&self, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let found = self.bytes.read().as_deref().map(look);
        self.used.store(true, Relaxed);
        found
    }
}

pub(crate) struct Cache {
    budget: usize,
    clock: Mutex<Clock>,
}

#[derive(Default)]
struct Clock {
    /// Slots with their sizes. Those of deleted files count until the hand passes them.
    slots: VecDeque<(Weak<Slot>, usize)>,
    bytes: usize,
}

impl Cache {
    pub fn new(budget: usize) -> Self {
        Self { budget, clock: Mutex::default() }
    }

    pub(super) fn insert(&self, slot: &Arc<Slot>, bytes: Box<[u8]>) {
        let size = bytes.len() + bytes.len() / 8 + size_of::<Slot>();
        let mut clock = self.clock.lock();
        if slot.bytes.write().replace(bytes).is_none() {
            clock.slots.push_back((Arc::downgrade(slot), size));
            clock.bytes += size;
        }
        // Second chances are counted, since readers may set marks as fast as the hand clears them.
        let mut chances = clock.slots.len();
        while clock.bytes > self.budget
            && let Some((weak, size)) = clock.slots.pop_front()
        {
            match weak.upgrade() {
                Some(slot) if chances > 0 && slot.used.swap(false, Relaxed) => {
                    chances -= 1;
                    clock.slots.push_back((weak, size));
                }
                slot => {
                    slot.inspect(|slot| *slot.bytes.write() = None);
                    clock.bytes -= size;
                }
            }
        }
    }
}
