//! Grows and shrinks a datacenter node by node, and measures each ring and each change.

use gyre_ring::change::moves;
use gyre_ring::{HostId, Node, Placement, Replication, Ring, Weight, dues};

pub fn member(id: u128, rack: usize, weight: f64) -> Node {
    let (rack, weight) = (format!("rack{rack}"), Weight::new(weight).unwrap());
    Node { id: HostId(id), datacenter: "dc".into(), rack, weight, tokens: Vec::new() }
}

pub fn place(nodes: &[Node], factor: usize) -> Placement {
    Placement::new(&Ring::new(nodes.to_vec()), &Replication::NetworkTopology([("dc".into(), factor)].into()))
}

/// By what fraction the fullest node exceeds its due.
pub fn excess(nodes: &[Node], shares: &[f64], factor: usize) -> f64 {
    shares.iter().zip(dues(nodes, factor)).map(|(share, due)| share / due - 1.0).fold(0.0, f64::max)
}

/// The nodes of both rings in one order; a node outside a ring has no weight or tokens there.
pub fn align(old: &[Node], new: &[Node]) -> [Vec<Node>; 2] {
    let all = || old.iter().chain(new.iter().filter(|node| old.iter().all(|other| other.id != node.id)));
    [old, new].map(|ring| {
        let outside = |node: &Node| Node { weight: Weight::ZERO, tokens: Vec::new(), ..node.clone() };
        all().map(|n| ring.iter().find(|m| m.id == n.id).cloned().unwrap_or_else(|| outside(n))).collect()
    })
}

/// `moved` as a multiple of what would move between perfectly balanced rings, at RF 3.
pub fn against_least(moved: f64, old: &[Node], new: &[Node]) -> f64 {
    let [old, new] = align(old, new).map(|nodes| dues(&nodes, 3));
    let least: f64 = old.iter().zip(new).map(|(old, new)| (new - old).max(0.0)).sum();
    if moved == 0.0 { 0.0 } else { moved / least }
}

/// The copies that a change makes at RF 3, as a multiple of the least possible.
pub fn movement(old: &[Node], new: &[Node]) -> f64 {
    let [before, after] = align(old, new).map(|nodes| place(&nodes, 3));
    let moved = moves(&before, &after).iter().map(|m| m.share() * m.newcomers().count() as f64).sum();
    against_least(moved, old, new)
}

/// The members after each step of growing to `most` nodes, rack by rack in turn and with
/// weights drawn from `weights`, and of shrinking to one in random order.
pub fn history(seed: u64, most: usize, racks: usize, weights: &[f64]) -> Vec<Vec<Node>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut nodes = Vec::new();
    let mut steps = Vec::new();
    for nth in 0..most {
        nodes.push(member(random.u128(..), nth % racks, weights[random.usize(..weights.len())]));
        steps.push(nodes.clone());
    }
    while nodes.len() > 1 {
        nodes.remove(random.usize(..nodes.len()));
        steps.push(nodes.clone());
    }
    steps
}
