//! The checkers can fail: each bug that is planted in the nodes is caught, and the same run passes without it.
//!
//! Each test narrows the menu to what brings its bug out, and takes the first seed that does. A single
//! seed would not last, since any change to the nodes' timing makes it another run.

use gyre_jepsen::cluster::{Failure, Partition};
use gyre_jepsen::sim::Fault::*;
use gyre_jepsen::sim::{Fault, simulate};
use gyre_jepsen::trial::{Change, Menu};
use gyre_jepsen::workloads::*;
use gyre_node::planted::{self, Fault::*, plant};

use crate::harness::passes;

const SEEDS: u64 = 60;

fn menu(workload: &'static Workload, faults: &[Fault], outages: &[u64]) -> Menu<Fault> {
    let (faults, outages) = (faults.to_vec(), outages.to_vec());
    Menu {
        workloads: vec![workload],
        faults,
        changes: vec![None],
        outages,
        rests: vec![0, 300],
        ..Menu::default()
    }
}

fn is_caught(bug: planted::Fault, checker: &str, menu: Menu<Fault>) {
    plant(Some(bug));
    let catches = |&seed: &u64| matches!(simulate(seed, &menu).0.verdict, Err(Failure::Violation(found)) if found.checker == checker);
    let seed = (0..SEEDS).find(catches).unwrap_or_else(|| panic!("\"{checker}\" does not catch {bug:?}"));
    println!("\"{checker}\" catches {bug:?} under seed {seed}");
    plant(None);
    passes(seed, &menu);
}

#[test]
fn acknowledging_before_the_sync_loses_writes() {
    is_caught(AcknowledgeBeforeSync, "fresh reads", menu(&SET, &[CrashAll], &[50]));
}

#[test]
fn without_read_repair_reads_go_back() {
    is_caught(
        SkipReadRepair,
        "fresh reads",
        menu(&SET, &[Loss, Bounce, Cut(Partition::OneWay)], &[400, 2_000]),
    );
}

#[test]
fn purging_without_repair_brings_rows_back() {
    let menu = Menu { episodes: 2, ..menu(&DELETES, &[Cut(Partition::Majority), Crash], &[130_000]) };
    is_caught(PurgeWithoutRepair, "deletes stay", menu);
}

#[test]
fn taking_late_writes_brings_rows_back() {
    is_caught(
        TakeLateWrites,
        "deletes stay",
        Menu { episodes: 2, ..menu(&DELETES, &[Stragglers], &[130_000]) },
    );
}

/// With one copy, nothing brings back a write that reached only the former owner.
fn moving(faults: &[Fault], outage: u64) -> Menu<Fault> {
    let changes = vec![Some(Change::Weight)];
    Menu { sizes: vec![3], factors: vec![1], changes, episodes: 4, ..menu(&SET, faults, &[outage]) }
}

#[test]
fn without_the_fence_a_change_loses_writes() {
    is_caught(DropFence, "fresh reads", moving(&[Stalls], 7_000));
}

#[test]
fn writing_to_one_ring_loses_writes() {
    is_caught(WriteToOneRing, "fresh reads", moving(&[], 400));
}

#[test]
fn forgetting_promises_is_not_linearizable() {
    let menu = menu(&REGISTER, &[Bounce, Stalls], &[50]);
    let menu = Menu { sizes: vec![3], factors: vec![3], episodes: 6, rests: vec![0], ..menu };
    is_caught(ForgetPromises, "linearizable", menu);
}

/// CASSANDRA-12126.
#[test]
fn reads_that_skip_the_second_phase_are_not_linearizable() {
    is_caught(SkipAcceptOfReads, "linearizable", menu(&REGISTER, &[Loss, Bounce], &[2_000, 15_000]));
}

#[test]
fn a_batch_that_is_not_recorded_stays_in_part() {
    is_caught(
        SkipBatchRecord,
        "whole batches",
        menu(&BATCH, &[Crash, CrashAll, Cut(Partition::Majority)], &[2_000]),
    );
}

#[test]
fn an_increment_that_is_applied_again_counts_twice() {
    is_caught(ReapplyCounter, "counter bounds", menu(&COUNTER, &[Loss, Cut(Partition::Majority)], &[15_000]));
}

#[test]
fn a_false_claim_that_nothing_was_written_is_seen_through() {
    is_caught(
        ClaimNothingWritten,
        "nothing was written",
        menu(&REFUSALS, &[Cut(Partition::Majority)], &[15_000]),
    );
}

#[test]
fn rows_of_a_window_that_is_not_listed_are_lost() {
    is_caught(SkipListing, "fresh reads", menu(&TIME_DELETES, &[Crash], &[50]));
}

#[test]
fn without_hints_and_repair_replicas_stay_apart() {
    is_caught(NeverRepair, "equal replicas", menu(&SET, &[Crash], &[2_000]));
}
