//! What each node should hold: its part by weight, as far as the placement rule allows.
//!
//! No node holds more than one copy. While racks are no more than the copies each holds at
//! least one, and none holds more than the others leave it.

use std::collections::BTreeMap;

use crate::{Node, Weight};

/// The fraction of all tokens that each of one datacenter's `nodes` should hold a copy of,
/// when the datacenter keeps `factor` copies.
pub fn dues(nodes: &[Node], factor: usize) -> Vec<f64> {
    let mut racks: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    for node in nodes.iter().filter(|node| node.weight != Weight::ZERO) {
        racks.entry(&node.rack).or_default().push(node.weight.get());
    }
    let copies = factor.min(racks.values().map(Vec::len).sum());
    let least = if racks.len() <= copies { 1.0 } else { 0.0 };
    let most = (1 + copies.saturating_sub(racks.len())) as f64;

    let held =
        |weights: &[f64], rate: f64| weights.iter().map(|weight| (weight * rate).min(1.0)).sum::<f64>();
    let allowed = |weights: &[f64], rate: f64| held(weights, rate).clamp(least, most);
    let overall = rate_for(copies as f64, |rate| racks.values().map(|rack| allowed(rack, rate)).sum());
    let rates: BTreeMap<&str, f64> = racks
        .iter()
        .map(|(&name, rack)| (name, rate_for(allowed(rack, overall), |rate| held(rack, rate))))
        .collect();
    let due = |node: &Node| rates.get(&*node.rack).map_or(0.0, |rate| (node.weight.get() * rate).min(1.0));
    nodes.iter().map(due).collect()
}

/// The least share for a unit of weight at which `held`, which never falls, reaches `goal`.
fn rate_for(goal: f64, held: impl Fn(f64) -> f64) -> f64 {
    // At the upper bound even the lightest node holds everything.
    let (mut low, mut high) = (0.0, 1024.0);
    for _ in 0..64 {
        let middle = (low + high) / 2.0;
        *(if held(middle) < goal { &mut low } else { &mut high }) = middle;
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::node;

    fn percent(places: &[(&str, f64)], factor: usize) -> Vec<u32> {
        let weigh =
            |&(rack, weight)| Node { weight: Weight::new(weight).unwrap(), ..node(0, "a", rack, &[]) };
        let nodes: Vec<Node> = places.iter().map(weigh).collect();
        dues(&nodes, factor).iter().map(|due| (due * 100.0).round() as u32).collect()
    }

    #[test]
    fn no_node_is_due_more_than_one_copy() {
        assert_eq!(percent(&[("x", 1.0), ("x", 3.0), ("x", 0.0)], 1), [25, 75, 0]);
        assert_eq!(percent(&[("x", 1.0), ("x", 3.0), ("y", 0.0)], 3), [100, 100, 0]);
        assert_eq!(percent(&[("x", 9.0), ("x", 1.0), ("x", 1.0), ("x", 2.0)], 3), [100, 50, 50, 100]);
    }

    #[test]
    fn racks_bound_what_their_nodes_are_due() {
        assert_eq!(percent(&[("x", 1.0), ("x", 3.0), ("y", 1.0), ("z", 0.1)], 3), [25, 75, 100, 100]);
        assert_eq!(percent(&[("x", 1.0), ("x", 1.0), ("x", 2.0), ("y", 0.1)], 3), [50, 50, 100, 100]);
        assert_eq!(percent(&[("x", 4.0), ("x", 4.0), ("y", 1.0), ("z", 1.0)], 2), [50; 4]);
    }
}
