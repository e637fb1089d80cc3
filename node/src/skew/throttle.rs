//! Holds each partition of a table to its rate limit, in fixed space.
//!
//! A partition has a time up to which it has used its allowance, and is refused once that lies a second
//! ahead. Only a time in the future matters, so the slot with the earliest is the one to reuse. Partitions
//! never share a slot, so none is refused for what another did.

use std::num::NonZeroU32;
use std::time::Duration;

use gyre_query::Table;
use gyre_ring::Token;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Access;
use crate::core::Core;
use crate::error::RequestError;

const SETS: usize = 2048;
const SLOTS: usize = 4;
const BURST: Duration = Duration::from_secs(1);

/// A partition's fingerprint and its time.
type Slot = Option<(u64, Instant)>;

pub(crate) struct Throttle(Box<[Mutex<[Slot; SLOTS]>]>);

impl Throttle {
    pub fn new() -> Self {
        Self((0..SETS).map(|_| Mutex::default()).collect())
    }

    fn admits(&self, partition: u64, rate: NonZeroU32, now: Instant) -> bool {
        let mut set = self.0[partition as usize % SETS].lock();
        let rank = |slot: &Slot| match *slot {
            Some((own, _)) if own == partition => None,
            other => Some(other.map(|(_, used)| used)),
        };
        let slot = set.iter_mut().min_by_key(|slot| rank(slot)).expect("a set has slots");
        let used = slot.filter(|&(own, _)| own == partition).map_or(now, |(_, used)| used.max(now))
            + BURST / rate.get();
        (used <= now + BURST).then(|| *slot = Some((partition, used))).is_some()
    }
}

impl Core {
    /// Refuses a request, before anything is done for it, if its partition has had too many.
    #[inline]
    pub(crate) fn throttle(&self, table: &Table, token: Token, access: Access) -> Result<(), RequestError> {
        let Some(rate) =
            self.routes().view.rate_limits.get(&table.id).and_then(|limits| limits[access as usize])
        else {
            return Ok(());
        };
        let partition =
            xxhash_rust::xxh3::xxh3_64_with_seed(&token.0.to_le_bytes(), 2 * table.storage.0 + access as u64);
        if self.node.throttle.admits(partition, rate, Instant::now()) {
            return Ok(());
        }
        let requests = if access == Access::Read { "reads" } else { "writes" };
        Err(RequestError::Throttled { table: table.to_string(), rate, requests })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hot_partition_gets_its_rate_and_the_others_all_they_ask() {
        let (throttle, start, rate) = (Throttle::new(), Instant::now(), NonZeroU32::new(100).unwrap());
        let mut admitted = 0;
        for tick in 0..50_000 {
            let now = start + Duration::from_micros(100 * tick);
            admitted += u32::from(throttle.admits(7, rate, now));
            // All these fall in the hot one's set.
            assert!(throttle.admits(7 + (tick + 1) * SETS as u64, rate, now));
        }
        // Five seconds, and one second's burst.
        assert!((595..=600).contains(&admitted), "{admitted}");
    }
}
