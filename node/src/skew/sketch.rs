//! Counts the heaviest partitions of a stream in fixed space, by lossy counting.
//!
//! When it is full, it keeps those that may be the heaviest by each measure. One that comes back is
//! ranked as if it had had as much as any that was dropped, but only what was counted is reported.
//! So a count is never too high, and too low by a few thousandths of the total at most.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use gyre_ring::Token;
use gyre_storage::{KeyRef, TableId};

/// How many are kept for each measure.
const KEPT: usize = 400;
const CAPACITY: usize = 5 * KEPT;
/// Enough of a key to show it.
const KEY_BYTES: usize = 256;

/// Reads, writes and bytes.
pub(super) type Counts = [f64; 3];

#[derive(Clone, Debug, Encode, Decode)]
pub(super) struct Tally {
    pub key: Vec<u8>,
    pub counts: Counts,
    pub samples: u32,
}

#[derive(Default)]
pub(super) struct Sketch {
    /// Each with how much it may have had before it was counted.
    tallies: BTreeMap<(TableId, Token), (Tally, Counts)>,
    floor: Counts,
    pub total: Counts,
}

pub(super) fn add(sum: &mut Counts, more: Counts) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

pub(super) fn shown(key: &[u8]) -> Vec<u8> {
    key[..key.len().min(KEY_BYTES)].into()
}

impl Sketch {
    pub fn add(&mut self, table: TableId, key: KeyRef, counts: Counts) -> &Tally {
        if self.tallies.len() >= CAPACITY {
            self.prune();
        }
        add(&mut self.total, counts);
        let fresh = || (Tally { key: shown(key.bytes), counts: Counts::default(), samples: 0 }, self.floor);
        let (tally, _) = self.tallies.entry((table, key.token)).or_insert_with(fresh);
        add(&mut tally.counts, counts);
        tally.samples += 1;
        tally
    }

    pub fn tallies(&self) -> impl Iterator<Item = ((TableId, Token), &Tally)> {
        self.tallies.iter().map(|(&partition, (tally, _))| (partition, tally))
    }

    fn prune(&mut self) {
        let most =
            |(tally, before): &(Tally, Counts), measure: usize| tally.counts[measure] + before[measure];
        for (measure, floor) in self.floor.iter_mut().enumerate() {
            let mut ranks: Vec<_> = self.tallies.values().map(|entry| most(entry, measure)).collect();
            *floor = floor.max(*ranks.select_nth_unstable_by(KEPT, |a, b| b.total_cmp(a)).1);
        }
        let floor = self.floor;
        self.tallies.retain(|_, entry| (0..floor.len()).any(|measure| most(entry, measure) > floor[measure]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hundredth_of_any_measure_stands_out_among_keys_that_never_repeat() {
        let mut sketch = Sketch::default();
        for n in 0..100_000u32 {
            let (key, counts) = match n % 200 {
                // The reader only begins half way.
                0 | 1 if n >= 50_000 => (0, [1.0, 0.0, 1.0]),
                2 => (1, [0.0, 1.0, 1.0]),
                3 if n % 10_000 == 3 => (2, [1.0, 0.0, 500.0]),
                _ => (n + 3, [(n % 2).into(), (1 - n % 2).into(), 1.0]),
            };
            sketch.add(TableId(1), KeyRef::new(&key.to_be_bytes()), counts);
            assert!(sketch.tallies.len() <= CAPACITY);
        }
        for (measure, key, count) in [(0, 0u32, 500.0), (1, 1, 500.0), (2, 2, 5000.0)] {
            let tallies = sketch.tallies().map(|(_, tally)| tally);
            let top = tallies.max_by(|a, b| a.counts[measure].total_cmp(&b.counts[measure])).unwrap();
            assert_eq!((&top.key[..], top.counts[measure]), (&key.to_be_bytes()[..], count));
        }
    }
}
