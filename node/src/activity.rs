//! Counts clients' reads and writes by how long they took.
//!
//! Each core counts its own, so a request touches nothing that is shared. They are added up on demand.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use bincode::{Decode, Encode};
use futures_util::StreamExt;
use futures_util::future::join_all;
use gyre_ring::HostId;
use tokio::time::Instant;

use crate::cluster::Metadata;
use crate::core::Core;
use crate::error::RequestError;
use crate::link::{Answer, Control};

const PATIENCE: Duration = Duration::from_secs(1);
/// Each doubling of the latency has 2³ buckets, so none is wider than an eighth of where it starts.
const PRECISION: u32 = 3;
/// They reach past two minutes. The last also takes what is slower.
const BUCKETS: usize = 200;

/// One core's counts.
pub(crate) struct Activity {
    since: Instant,
    pub reads: Meter,
    pub writes: Meter,
}

#[derive(Default)]
pub(crate) struct Meter(RefCell<Tally>);

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Tally {
    counts: Box<[u64; BUCKETS]>,
    pub failed: u64,
}

/// One node's counts.
#[derive(Debug, Default, Encode, Decode)]
pub(crate) struct Totals {
    pub age: Duration,
    pub reads: Tally,
    pub writes: Tally,
}

impl Default for Activity {
    fn default() -> Self {
        Self { since: Instant::now(), reads: Meter::default(), writes: Meter::default() }
    }
}

impl Default for Tally {
    fn default() -> Self {
        Self { counts: Box::new([0; BUCKETS]), failed: 0 }
    }
}

impl Meter {
    /// A request that was refused for what it asked does not count.
    #[inline]
    pub fn record<T>(&self, began: Instant, outcome: &Result<T, RequestError>) {
        if !matches!(outcome, Err(RequestError::Query(_))) {
            let mut tally = self.0.borrow_mut();
            tally.counts[bucket_of(began.elapsed().as_micros() as u64)] += 1;
            tally.failed += u64::from(outcome.is_err());
        }
    }
}

#[inline]
fn bucket_of(micros: u64) -> usize {
    let shift = (micros | 1).ilog2().saturating_sub(PRECISION);
    ((u64::from(shift << PRECISION) + (micros >> shift)) as usize).min(BUCKETS - 1)
}

fn start_of(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    ((bucket - (shift << PRECISION)) as u64) << shift
}

impl Tally {
    /// Those that are not empty, each with its microseconds.
    pub fn buckets(&self) -> impl Iterator<Item = (Range<u64>, u64)> {
        let filled = self.counts.iter().enumerate().filter(|(_, count)| **count > 0);
        filled.map(|(bucket, &count)| (start_of(bucket)..start_of(bucket + 1), count))
    }

    fn add(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts.iter()).for_each(|(sum, count)| *sum += count);
        self.failed += other.failed;
    }
}

impl Core {
    pub(crate) async fn totals(&self) -> Totals {
        let of_core = async |core: Rc<Core>| {
            let Activity { since, reads, writes } = &core.activity;
            Ok(Totals {
                age: since.elapsed(),
                reads: reads.0.borrow().clone(),
                writes: writes.0.borrow().clone(),
            })
        };
        let mut totals = Totals::default();
        for part in join_all(self.node.cores.iter().map(|core| core.run(of_core))).await.iter().flatten() {
            totals.age = totals.age.max(part.age);
            totals.reads.add(&part.reads);
            totals.writes.add(&part.writes);
        }
        totals
    }

    /// From the members that are up and answer in time.
    pub(crate) async fn totals_of_all(self: &Rc<Self>, metadata: &Metadata) -> BTreeMap<HostId, Totals> {
        let up = metadata.members.values().filter(|member| self.node.is_up(member.node.id));
        let replies: Vec<_> = self.ask_each(up, metadata, &Control::Activity, PATIENCE).collect().await;
        let totals = replies.into_iter().filter_map(|(member, reply)| match reply?.into_answer()? {
            Answer::Activity(totals) => Some((member.node.id, totals)),
            _ => None,
        });
        totals.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_lies_in_its_bucket_which_is_narrow() {
        for micros in (0..5000).chain((12..27).flat_map(|bits| [(1 << bits) - 1, 1 << bits])) {
            let (start, end) = (start_of(bucket_of(micros)), start_of(bucket_of(micros) + 1));
            assert!((start..end).contains(&micros) && end - start <= (start / 8).max(1), "{micros}");
        }
        assert_eq!(bucket_of(u64::MAX), BUCKETS - 1);
    }
}
