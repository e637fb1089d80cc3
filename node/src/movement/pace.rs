//! Makes copying and erasing give way to clients.
//!
//! On an idle node they run flat out. Otherwise they take small steps and rest in between, so that a
//! request never waits long behind them for a core or for the disk.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use crate::node::Node;

pub(crate) const IDLE_STEP: usize = 1 << 20;
const BUSY_STEP: usize = 64 << 10;
/// Each busy step is followed by this rest, which makes at most 64 MiB a second.
const REST: Duration = Duration::from_millis(1);
const IDLE_AFTER_MICROS: u64 = 100_000;

#[derive(Default)]
pub(crate) struct Pace {
    /// Whether a request has come since the last look.
    stirred: AtomicBool,
    last_stirred: Mutex<i64>,
}

impl Pace {
    /// All cores call this for every request, so it writes only when it must.
    #[inline]
    pub fn note_request(&self) {
        if !self.stirred.load(Relaxed) {
            self.stirred.store(true, Relaxed);
        }
    }
}

impl Node {
    /// Whether clients are about.
    pub(crate) fn is_busy(&self) -> bool {
        let (pace, now) = (&self.progress.pace, self.wall.micros());
        if pace.stirred.swap(false, Relaxed) {
            *pace.last_stirred.lock() = now;
        }
        now.abs_diff(*pace.last_stirred.lock()) <= IDLE_AFTER_MICROS
    }

    /// Rests if clients are about, and returns how many bytes the next step may take. Blocks.
    pub(super) fn next_step(&self) -> usize {
        if !self.is_busy() {
            return IDLE_STEP;
        }
        self.host.rest(REST);
        BUSY_STEP
    }
}
