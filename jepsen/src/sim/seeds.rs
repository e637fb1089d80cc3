//! Trials in the simulator, one for each seed.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;

use super::{Fault, World};
use crate::cluster::Failure;
use crate::history::History;
use crate::trial::{self, Menu, Trial};

/// Returns the trial, and a hash of all that its nodes sent and when.
pub fn simulate(seed: u64, menu: &Menu<Fault>) -> (Trial, u128) {
    let mut trial = Trial { title: format!("seed {seed}"), history: History::default(), verdict: Ok(()) };
    let run = || World::run(seed, async |world| trial = trial::run(world, seed, menu, None).await);
    match catch_unwind(AssertUnwindSafe(run)) {
        Ok(trace) => (trial, trace),
        Err(panic) => {
            let message = panic.downcast_ref::<String>().cloned().unwrap_or_else(|| "see above".into());
            (Trial { verdict: Err(Failure::Panic(message)), ..trial }, 0)
        }
    }
}

/// Does `job` for each seed on so many threads, and returns the seeds for which it said that it failed.
pub fn sweep(seeds: Range<u64>, threads: usize, job: impl Fn(u64) -> bool + Sync) -> Vec<u64> {
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || seeds.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                std::iter::from_fn(next).filter(|&seed| !job(seed)).for_each(|seed| failed.lock().push(seed))
            });
        }
    });
    let mut failed = failed.into_inner();
    failed.sort_unstable();
    failed
}
