//! Grows and shrinks a datacenter node by node, and measures each ring and each change at RF 3.

use gyre_ring::change::moves;
use gyre_ring::{HostId, Node, Placement, Replication, Ring, Weight, dues};

pub const FACTOR: usize = 3;
pub const EQUAL: &[f64] = &[1.0];
pub const MIXED: &[f64] = &[0.5, 1.0, 2.0];

/// One change, and the ring after it.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub nodes: usize,
    /// By what fraction the fullest node exceeds its due.
    pub excess: f64,
    /// The copies made, as a multiple of the growth of the nodes' dues.
    pub movement: f64,
    /// The `movement` below which no plan could bring the old ring to the dues.
    pub floor: f64,
    /// The most that a node has for each unit of its weight.
    pub tokens: f64,
}

pub fn member(id: u128, rack: usize, weight: f64) -> Node {
    let (rack, weight) = (format!("rack{rack}"), Weight::new(weight).unwrap());
    Node { id: HostId(id), datacenter: "dc".into(), rack, weight, tokens: Vec::new() }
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

/// Goes through a `history`, with each ring's tokens from `plan`.
pub fn survey(history: &[Vec<Node>], mut plan: impl FnMut(&[Node], Vec<Node>) -> Vec<Node>) -> Vec<Outcome> {
    let mut ring = plan(&[], history[0].clone());
    let step = |wanted: &Vec<Node>| {
        let new = plan(&ring, wanted.clone());
        measure(&std::mem::replace(&mut ring, new), &ring)
    };
    history[1..].iter().map(step).collect()
}

pub fn measure(old: &[Node], new: &[Node]) -> Outcome {
    let tokens = new.iter().map(|node| node.tokens.len() as f64 / node.weight.get()).fold(0.0, f64::max);
    let nodes = new.len();
    let [old, new] = align(old, new);
    let (before, after) = (place(&old), place(&new));
    let moved = moves(&before, &after).iter().map(|m| m.share() * m.newcomers().count() as f64).sum();
    Outcome {
        nodes,
        excess: excess(&new, &after.shares()),
        movement: against_growth(moved, &old, &new),
        floor: 1.0 + against_growth(detours(&old, &before, &new), &old, &new),
        tokens,
    }
}

fn place(nodes: &[Node]) -> Placement {
    Placement::new(&Ring::new(nodes.to_vec()), &Replication::NetworkTopology([("dc".into(), FACTOR)].into()))
}

pub fn excess(nodes: &[Node], shares: &[f64]) -> f64 {
    let holders = shares.iter().zip(dues(nodes, FACTOR)).filter(|&(&share, _)| share > 0.0);
    holders.map(|(share, due)| share / due - 1.0).fold(0.0, f64::max)
}

/// The nodes of both rings in one order; a node outside a ring has no weight or tokens there.
fn align(old: &[Node], new: &[Node]) -> [Vec<Node>; 2] {
    let all = || old.iter().chain(new.iter().filter(|node| old.iter().all(|other| other.id != node.id)));
    [old, new].map(|ring| {
        let outside = |node: &Node| Node { weight: Weight::ZERO, tokens: Vec::new(), ..node.clone() };
        all().map(|n| ring.iter().find(|m| m.id == n.id).cloned().unwrap_or_else(|| outside(n))).collect()
    })
}

/// `moved` as a multiple of the growth of the nodes' dues, which no way of placing data can beat.
pub fn against_growth(moved: f64, old: &[Node], new: &[Node]) -> f64 {
    let [old, new] = align(old, new).map(|nodes| dues(&nodes, FACTOR));
    let growth: f64 = old.iter().zip(new).map(|(old, new)| (new - old).max(0.0)).sum();
    if moved < 1e-9 { 0.0 } else { moved / growth }
}

/// What growing nodes must take from each other, because they already hold most of what is given up.
fn detours(old: &[Node], before: &Placement, new: &[Node]) -> f64 {
    let ring = Ring::new(old.to_vec());
    let growth: Vec<f64> =
        dues(new, FACTOR).iter().zip(before.shares()).map(|(due, had)| due - had).collect();
    let mut wanting = growth.clone();
    let mut start = ring.vnodes()[ring.vnodes().len() - 1].0;
    for &(end, _) in ring.vnodes() {
        let holders = before.replicas(end);
        if holders.len() < FACTOR || holders.iter().any(|node| growth[node.get()] < -1e-9) {
            let width = end.0.wrapping_sub(start.0).cast_unsigned() as f64 / 2f64.powi(64);
            ring.indices().iter().filter(|n| !holders.contains(n)).for_each(|n| wanting[n.get()] -= width);
        }
        start = end;
    }
    wanting.iter().map(|want| want.max(0.0)).sum()
}
