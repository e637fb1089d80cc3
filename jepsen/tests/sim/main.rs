//! Whole clusters under faults, in the simulator.
//!
//! `GYRE_SEEDS=200 cargo test --release -p gyre-jepsen` makes a long run of it.

mod agreement;
mod changes;
mod faults;
mod harness;
mod hazards;
mod healing;
mod identity;
#[cfg(debug_assertions)]
mod planted;
mod quorums;
mod regressions;
mod schema;
mod skew;
mod trials;
