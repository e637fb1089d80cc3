//! The trial that a seed stands for.

use std::panic::{AssertUnwindSafe, catch_unwind};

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
            let message = panic.downcast_ref::<String>().cloned().unwrap_or_else(|| "see the log".into());
            (Trial { verdict: Err(Failure::Panic(message)), ..trial }, 0)
        }
    }
}
