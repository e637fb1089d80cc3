//! Planned tokens give each node its due and move little. The `balance` example has the full survey.

mod survey;

use std::collections::BTreeSet;

use gyre_ring::{Node, Token, Weight, plan_tokens};
use survey::{EQUAL, MIXED, history, measure, member, survey};

fn check_history(racks: usize, weights: &[f64]) {
    for outcome in survey(&history(0, 14, racks, weights), plan_tokens) {
        assert!(outcome.excess <= 0.01 && outcome.tokens <= 256.0, "{outcome:?}");
        // Among few nodes of mixed weights, the old ring may force more than the dues grow.
        let least = if weights == MIXED && outcome.nodes < 10 { outcome.floor } else { 1.0 };
        assert!(outcome.movement <= 1.1 * least, "{outcome:?}");
    }
}

fn cluster(size: u128) -> Vec<Node> {
    plan_tokens(&[], (0..size).map(|id| member(id, 0, 1.0)).collect())
}

#[test]
fn equal_nodes_in_one_rack() {
    check_history(1, EQUAL);
}

#[test]
fn mixed_weights_in_one_rack() {
    check_history(1, MIXED);
}

#[test]
fn equal_nodes_in_three_racks() {
    check_history(3, EQUAL);
}

#[test]
fn mixed_weights_in_three_racks() {
    check_history(3, MIXED);
}

#[test]
fn nodes_join_together_leave_together_and_change_weight() {
    let old = cluster(8);
    let joined = old.iter().cloned().chain((8..12).map(|id| member(id, 0, 1.0))).collect();
    let reweighed = |weight| [&[member(0, 0, weight)], &old[1..]].concat();
    for wanted in [joined, old[2..].to_vec(), reweighed(2.0), reweighed(0.5), reweighed(0.0)] {
        let outcome = measure(&old, &plan_tokens(&old, wanted));
        assert!(outcome.excess <= 0.01 && outcome.movement <= 1.1, "{outcome:?}");
    }
}

#[test]
fn a_replacement_takes_the_tokens_of_the_node_that_leaves() {
    let old = cluster(5);
    let new = plan_tokens(&old, [&old[..4], &[member(9, 0, 1.0)]].concat());
    assert!(old.iter().map(|node| &node.tokens).eq(new.iter().map(|node| &node.tokens)));
}

#[test]
fn rebalancing_evens_out_random_tokens_and_then_changes_nothing() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut drawn = cluster(8);
    drawn.iter_mut().for_each(|node| node.tokens = (0..16).map(|_| Token(random.i64(..))).collect());
    assert!(measure(&drawn, &drawn).excess > 0.05);
    let even = plan_tokens(&drawn, drawn.clone());
    assert!(measure(&drawn, &even).excess <= 0.01);
    assert_eq!(plan_tokens(&even, even.clone()), even);
}

#[test]
fn a_plan_ignores_the_order_of_nodes_spares_other_datacenters_and_repeats_no_token() {
    let old = cluster(4);
    let west = |(id, weight)| Node { datacenter: "west".into(), ..member(id, 0, weight) };
    let added = [(4, 0.001), (5, 0.001), (6, 0.0), (7, 2.0), (8, 1.0)].map(west);
    let wanted = [&old[..], &added].concat();
    let new = plan_tokens(&old, wanted.clone());
    assert_eq!(new[..4], old);
    assert!(plan_tokens(&old, wanted.into_iter().rev().collect()).iter().rev().eq(&new));
    assert!(new.iter().all(|node| node.tokens.is_sorted()));
    assert!(new.iter().all(|node| node.tokens.is_empty() == (node.weight == Weight::ZERO)));
    let tokens = || new.iter().flat_map(|node| &node.tokens);
    assert_eq!(tokens().collect::<BTreeSet<_>>().len(), tokens().count());
}

#[test]
fn arbitrary_changes_leave_every_holder_its_due() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut ring = Vec::new();
        for _ in 0..3 {
            let mut wanted: Vec<Node> = ring.iter().filter(|_| random.bool()).cloned().collect();
            for _ in 0..random.usize(1..5) {
                let weight = [0.05, 0.3, 0.5, 1.0][random.usize(..4)];
                wanted.push(member(random.u128(..), random.usize(..=seed as usize % 4), weight));
            }
            ring = plan_tokens(&ring, wanted);
            let outcome = measure(&ring, &ring);
            assert!(outcome.excess <= 0.01, "seed {seed}: {outcome:?}");
        }
    }
}
