//! The seeds that have found bugs.
//!
//! A change to the nodes' timing makes a seed another run, so each bug also keeps the narrow menu under
//! which it came out most often.

use gyre_jepsen::cluster::Partition;
use gyre_jepsen::sim::Fault;
use gyre_jepsen::trial::{Change, Menu};
use gyre_jepsen::workloads::REGISTER;

use crate::harness::passes;

/// It waited out a partition in a socket, after its origin had said "may have applied" (CASSANDRA-12126).
#[test]
fn a_forwarded_conditional_write_does_not_apply_once_it_was_seen_absent() {
    passes(48, &Menu::default());
    let (faults, changes) = (vec![Fault::Cut(Partition::Majority)], vec![Some(Change::Schema)]);
    let menu = Menu { workloads: vec![&REGISTER], faults, changes, ..Menu::default() };
    [1, 26, 46, 47].into_iter().for_each(|seed| passes(seed, &menu));
}

/// Only the newcomer could store its admission, and waited for ever. `faults.rs` has the scenario too.
#[test]
fn a_replacement_goes_on_after_all_disks_were_full() {
    passes(773, &Menu::default());
}

/// The voters were cut down to those that one node took to be up. `faults.rs` has the scenario too.
#[test]
fn one_loss_after_a_partition_leaves_a_majority_of_voters() {
    passes(905, &Menu::default());
}
