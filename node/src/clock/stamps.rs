//! Timestamps for writes that bring none: a hybrid logical clock.
//!
//! For any one partition, a node's stamps only rise, and pass those that it has seen other nodes
//! make. Each member uses only the microseconds that leave its own remainder, so no two stamps tie.
//! Partitions share a counter by token, so that no counter is shared by all requests.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use gyre_ring::Token;
use gyre_storage::Timestamp;
use smallvec::SmallVec;

const STRIPES: usize = 1024;
/// A peer's clock that is further ahead than this is wrong, and is not followed.
const MOST_LEAD_MICROS: i64 = 60_000_000;

pub(crate) struct Clock(Box<[AtomicI64]>);

/// A member's place among the members, and their number.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub place: i64,
    pub members: i64,
}

fn stripe(token: Token) -> usize {
    token.0 as usize % STRIPES
}

impl Clock {
    pub fn new() -> Self {
        Self((0..STRIPES).map(|_| AtomicI64::new(0)).collect())
    }

    pub fn stamp(&self, now: i64, tokens: &[Token], turn: Turn) -> Timestamp {
        let mut stripes: SmallVec<[usize; 4]> = tokens.iter().copied().map(stripe).collect();
        stripes.sort_unstable();
        stripes.dedup();
        loop {
            let least = stripes.iter().map(|&stripe| self.0[stripe].load(Relaxed) + 1).fold(now, i64::max);
            let stamp = least + (turn.place - least).rem_euclid(turn.members);
            if stripes.iter().all(|&stripe| self.0[stripe].fetch_max(stamp, Relaxed) < stamp) {
                return Timestamp(stamp);
            }
        }
    }

    pub fn rewind(&self, now: i64) {
        self.0.iter().for_each(|stripe| _ = stripe.fetch_min(now, Relaxed));
    }

    pub fn observe(&self, now: i64, token: Token, stamp: i64) {
        if stamp <= now + MOST_LEAD_MICROS {
            self.0[stripe(token)].fetch_max(stamp, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &[Token] = &[Token(7)];

    #[test]
    fn stamps_rise_when_the_wall_clock_stands_or_falls() {
        let (clock, turn) = (Clock::new(), Turn { place: 0, members: 1 });
        assert_eq!([100, 100, 50, 200].map(|now| clock.stamp(now, KEY, turn).0), [100, 101, 102, 200]);
        assert_eq!(clock.stamp(0, &[Token(8), Token(7), Token(7)], turn).0, 201);
    }

    /// Jepsen's analysis of Scylla 4.2 found rows with one column from each of two writes.
    #[test]
    fn members_never_tie() {
        let stamp = |place| Clock::new().stamp(100, KEY, Turn { place, members: 3 }).0;
        assert_eq!([0, 1, 2].map(stamp), [102, 100, 101]);
    }

    #[test]
    fn it_follows_a_peer_that_is_ahead_but_not_one_that_is_wrong() {
        let (clock, turn) = (Clock::new(), Turn { place: 0, members: 1 });
        clock.observe(100, KEY[0], 5_000);
        clock.observe(100, KEY[0], i64::MAX);
        assert_eq!(clock.stamp(100, KEY, turn).0, 5_001);
    }
}
