//! Keeps the indexes and filters that are in use within a budget, by the CLOCK rule.
//!
//! A hit touches only its own slot. Blocks are left to the kernel's page cache.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};

use super::index::IndexBuffer;

/// Where one index lies while it is in memory. A file's slots lie side by side, and go with it.
#[derive(Default)]
pub(super) struct Slot {
    index: RwLock<Option<IndexBuffer>>,
    used: AtomicBool,
}

impl Slot {
    #[inline]
    pub fn get(&self) -> Option<MappedRwLockReadGuard<'_, IndexBuffer>> {
        self.used.store(true, Relaxed);
        RwLockReadGuard::try_map(self.index.read(), Option::as_ref).ok()
    }
}

pub(crate) struct Cache {
    budget: usize,
    clock: Mutex<Clock>,
}

#[derive(Default)]
struct Clock {
    /// Slots, by their file and place, with their sizes. Those of deleted files count until the hand passes them.
    slots: VecDeque<(Weak<[Slot]>, usize, usize)>,
    bytes: usize,
}

impl Cache {
    pub fn new(budget: usize) -> Self {
        Self { budget, clock: Mutex::default() }
    }

    pub(super) fn insert(&self, slots: &Arc<[Slot]>, place: usize, index: IndexBuffer) {
        let size = index.size() + index.size() / 8 + size_of::<Slot>();
        let mut clock = self.clock.lock();
        if slots[place].index.write().replace(index).is_none() {
            clock.slots.push_back((Arc::downgrade(slots), place, size));
            clock.bytes += size;
        }
        // Second chances are counted, since readers may set marks as fast as the hand clears them.
        let mut chances = clock.slots.len();
        while clock.bytes > self.budget
            && let Some((weak, place, size)) = clock.slots.pop_front()
        {
            match weak.upgrade() {
                Some(slots) if chances > 0 && slots[place].used.swap(false, Relaxed) => {
                    chances -= 1;
                    clock.slots.push_back((weak, place, size));
                }
                slots => {
                    slots.inspect(|slots| *slots[place].index.write() = None);
                    clock.bytes -= size;
                }
            }
        }
    }
}
