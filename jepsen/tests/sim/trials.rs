//! Random schedules, as `gyre-jepsen sim` runs them. `gyre-jepsen sim --seed N` replays one.

use gyre_jepsen::sim::{Fault, Place, simulate};
use gyre_jepsen::trial::Menu;

use crate::harness::{passes, seeds};

#[test]
fn random_schedules_keep_every_promise() {
    seeds(24).for_each(|seed| passes(seed, &Menu::default()));
}

#[test]
fn a_seed_replays_exactly() {
    let menu = Menu { most_workloads: usize::MAX, ..Menu::default() };
    let run = |seed| {
        let (trial, trace) = simulate(seed, &menu);
        assert!(trial.verdict.is_ok(), "{trial}");
        (trace, trial.history)
    };
    let traces: Vec<u128> = seeds(4)
        .map(|seed| {
            let first = run(seed);
            assert!(first == run(seed), "seed {seed} ran differently the second time");
            first.0
        })
        .collect();
    assert!(traces.windows(2).all(|pair| pair[0] != pair[1]));
}

/// A change to a file's name or layout must not quietly turn these faults into none.
#[test]
fn a_flip_finds_its_place_and_is_healed() {
    for place in [Place::Table, Place::Manifest, Place::Log] {
        let faults = vec![Fault::Flip(place)];
        let menu = Menu { factors: vec![3], faults, changes: vec![None], episodes: 1, ..Menu::default() };
        let (trial, _) = simulate(0, &menu);
        assert!(trial.verdict.is_ok() && trial.history.events[0].detail.starts_with("of byte"), "{trial}");
    }
}
