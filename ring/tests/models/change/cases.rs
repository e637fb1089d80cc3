//! The changes that are small enough to check in a debug build.

use gyre_ring::Consistency;

use super::{Changing, Flaw, READS_NEVER_GO_BACK, Script, WRITES_ARE_SEEN};

/// The real rules.
pub fn sound() -> Vec<Changing> {
    let start = Script::start;
    let scripts = [
        start("ABC", 3).then("DABC", 3),                                         // join
        start("ABC", 2).then("BC", 2),                                           // decommission
        start("ABC", 3).then("ABD", 3).doubting("C"),                            // remove or replace
        start("ABC", 1).then("ABC", 3),                                          // raise from one
        start("ABC", 2).then("ABC", 3).doubting("A"),                            // raise from two
        start("ABC", 3).then("ABC", 1).doubting("B"),                            // lower to one
        start("ABC", 3).then("DABC", 3).rolled_back(),                           // roll back
        start("A", 1).then("BA", 1).rolled_back().then("BA", 1),                 // roll back and retry
        start("ABC", 3).then("ABC", 2).doubting("A").then("A", 1).doubting("B"), // lower, then remove
        Script::across(Consistency::Quorum, "A", [1, 0]).then_across("Aab", [1, 2]), // add a datacenter
    ];
    scripts.into_iter().map(|script| Changing { script, flaw: None }).collect()
}

/// Each has one rule taken away, and comes with the promise that this must break.
pub fn weakened() -> Vec<(Changing, &'static str)> {
    let handover = || Script::start("A", 1).then("BA", 1);
    let retry = || handover().rolled_back().then("BA", 1);
    let cases = [
        (Flaw::CopiesBeforeAdoption, handover(), WRITES_ARE_SEEN),
        (Flaw::SwitchesBeforeCopy, handover(), WRITES_ARE_SEEN),
        (Flaw::ServesOlderEpochs, handover(), WRITES_ARE_SEEN),
        (Flaw::WritesToOneRing, handover(), WRITES_ARE_SEEN),
        (Flaw::RepairsOneRing, handover(), READS_NEVER_GO_BACK),
        (Flaw::ErasesWhenCopying, handover(), WRITES_ARE_SEEN),
        (Flaw::KeepsAcksWhenRefused, retry(), WRITES_ARE_SEEN),
        (Flaw::KeepsProgressAfterRollback, retry(), WRITES_ARE_SEEN),
        (Flaw::AcceptsLoss, Script::start("ABC", 3).then("A", 1).doubting("BC"), WRITES_ARE_SEEN),
    ];
    cases
        .into_iter()
        .map(|(flaw, script, promise)| (Changing { script, flaw: Some(flaw) }, promise))
        .collect()
}
