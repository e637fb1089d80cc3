//! Samples the requests that this node coordinates, about as many a second however busy it is.
//!
//! A request that is not sampled costs one decrement. A sample stands for all since the one before.

use std::cell::Cell;
use std::collections::VecDeque;
use std::time::Duration;

use gyre_query::Table;
use gyre_ring::Token;
use gyre_storage::KeyRef;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::Point;
use super::sketch::Sketch;
use crate::core::Core;

const SAMPLES_A_SECOND: f64 = 3000.0;
const MOST_STRIDE: f64 = 4096.0;
/// A core reconsiders its stride after so long, or so many samples.
const PACING: (Duration, u32) = (Duration::from_millis(200), 256);
/// What is reported is this period so far, and the whole one before.
const PERIOD: Duration = Duration::from_secs(5);
/// Reads are shared once a partition has had so many samples, and this part of a period's reads.
const SHARED_FROM: (u32, f64) = (8, 0.005);
/// One sample in so many is also kept as a point on the ring.
const POINT_STRIDE: u32 = 8;
const MOST_POINTS: usize = 16 << 10;
const POINT_LIFE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// What all of a node's cores have sampled.
#[derive(Default)]
pub(crate) struct Watch(Mutex<Samples>);

#[derive(Default)]
pub(super) struct Samples {
    /// The period before, and the one under way, with when each began.
    pub periods: VecDeque<(Instant, Sketch)>,
    /// Oldest first.
    pub points: VecDeque<(Instant, Point)>,
}

impl Watch {
    /// Without what is too old.
    pub(super) fn samples(&self, now: Instant) -> MutexGuard<'_, Samples> {
        let mut samples = self.0.lock();
        let Samples { periods, points } = &mut *samples;
        periods.retain(|(began, _)| now - *began < 2 * PERIOD);
        if periods.back().is_none_or(|(began, _)| now - *began >= PERIOD) {
            periods.push_back((now, Sketch::default()));
        }
        while points.pop_front_if(|(at, _)| now - *at > POINT_LIFE).is_some() {}
        samples
    }
}

/// One core's way to the [`Watch`].
pub(crate) struct Sampler {
    /// The requests up to the next sample, and how many that was at first.
    left: Cell<u32>,
    drawn: Cell<u32>,
    stride: Cell<u32>,
    dice: Cell<u64>,
    /// Since when the stride has held, with the samples and the requests meanwhile.
    pace: Cell<(Instant, u32, u32)>,
    /// The tokens of partitions whose reads are worth sharing, each in the slot that it picks.
    hot: [Cell<Token>; 64],
}

impl Sampler {
    pub fn new() -> Self {
        let ([left, drawn, stride], hot) = ([1; 3].map(Cell::new), [const { Cell::new(Token::MIN) }; 64]);
        Self { left, drawn, stride, dice: Cell::new(0), pace: Cell::new((Instant::now(), 0, 0)), hot }
    }

    #[inline]
    fn slot(&self, token: Token) -> &Cell<Token> {
        // The shards of a partition are alike in their last bits.
        &self.hot[(token.0 >> 56 ^ token.0) as usize % self.hot.len()]
    }

    #[inline]
    pub fn is_hot(&self, token: Token) -> bool {
        self.slot(token).get() == token
    }

    /// At random, or a client that takes its keys in turn could have some always sampled and others never.
    fn roll(&self, sides: u32) -> u32 {
        self.dice.update(|dice| dice + 1);
        (xxhash_rust::xxh3::xxh3_64(&self.dice.get().to_le_bytes()) % u64::from(sides)) as u32
    }

    /// Sets the next sample, and tells how many requests this one stands for.
    fn advance(&self, now: Instant, cores: usize) -> u32 {
        let (weight, (since, samples, requests)) = (self.drawn.get(), self.pace.get());
        self.pace.set((since, samples + 1, requests + weight));
        if now - since >= PACING.0 || samples >= PACING.1 {
            let rate = f64::from(requests) / (now - since).as_secs_f64().max(1e-3);
            self.stride.set((rate * cores as f64 / SAMPLES_A_SECOND).clamp(1.0, MOST_STRIDE) as u32);
            self.pace.set((now, 0, 0));
        }
        self.drawn.set(1 + self.roll(2 * self.stride.get() - 1));
        self.left.set(self.drawn.get());
        weight
    }
}

impl Core {
    /// Counts a request that has read or written so many bytes of a partition.
    #[inline]
    pub(crate) fn watch(&self, table: &Table, key: KeyRef, access: Access, bytes: usize) {
        self.sampler.left.update(|left| left - 1);
        if self.sampler.left.get() == 0 {
            self.sample(table, key, access, bytes);
        }
    }

    #[cold]
    fn sample(&self, table: &Table, key: KeyRef, access: Access, bytes: usize) {
        let now = Instant::now();
        let weight = f64::from(self.sampler.advance(now, self.node.cores.len()));
        let (reads, writes) = if access == Access::Read { (weight, 0.0) } else { (0.0, weight) };
        let Samples { periods, points } = &mut *self.node.watch.samples(now);
        let (_, sketch) = periods.back_mut().expect("a period is under way");
        let all_reads = sketch.total[0];
        let tally = sketch.add(table.storage, key, [reads, writes, weight * bytes as f64]);
        if tally.samples >= SHARED_FROM.0 && tally.counts[0] > SHARED_FROM.1 * all_reads {
            self.sampler.slot(key.token).set(key.token);
        }
        if self.sampler.roll(POINT_STRIDE) == 0 {
            points.drain(..usize::from(points.len() == MOST_POINTS));
            let weight = weight * f64::from(POINT_STRIDE);
            points.push_back((now, Point { table: table.storage, token: key.token, weight }));
        }
    }
}
