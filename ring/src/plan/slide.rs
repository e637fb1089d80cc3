//! Shifts tokens, in a fixed order, until the shares are right.
//!
//! The replicas on the two sides of a token differ in one node at most, so shifting it trades
//! a slice of the ring between just two nodes. Each token in turn goes to where it most lowers
//! the squared distance of the shares from their dues, plus a price on *waste*: data that a
//! shrinking node gains or a growing node loses, compared with the old ring.
//!
//! Next to a token that has come or gone, slices change hands anyway, and shifts there waste
//! nothing. Those do nearly all the work; the rest of the ring stays as it was.

use smallvec::SmallVec;

use super::{COPIES, dues, tolerance};
use crate::replication::{Picked, Rule, Vnode, walk};
use crate::token::RING_SIZE;
use crate::{Node, NodeIndex, Placement, Ring, Token, Weight};

/// A shift that evens out less than this is not made.
const LEAST_GAIN: f64 = 1e-4;
const SWEEPS: usize = 40;
/// The most of a range that one shift takes, so that many tokens share a correction.
const STRIDE: f64 = 0.3;
/// The narrowest range, as a fraction of the ring.
const SLIVER: f64 = 1e-9;

/// What waste is measured against.
pub(super) struct Before {
    pub placement: Placement,
    /// For each node, whether its due is at least what it was.
    pub is_growing: Vec<bool>,
}

pub(super) struct Slider<'a> {
    pub vnodes: Vec<Vnode>,
    /// The first has the number of copies that the plan aims at; the others have fewer.
    layers: Vec<Layer>,
    before: &'a Before,
    pub tolerance: f64,
}

/// The shares under one replication factor.
pub(super) struct Layer {
    pub rule: Rule,
    importance: f64,
    dues: Vec<f64>,
    shares: Vec<f64>,
    /// For each token, the node that loses what its owner gains when it shifts forward.
    rivals: Vec<Option<NodeIndex>>,
}

impl Layer {
    fn new(rule: Rule, vnodes: &[Vnode], dues: Vec<f64>, importance: f64) -> Layer {
        let mut shares = vec![0.0; dues.len()];
        let mut rivals = vec![None; vnodes.len()];
        let mut after = rule.pick(walk(vnodes, 0));
        for at in (0..vnodes.len()).rev() {
            let replicas = rule.pick(walk(vnodes, at));
            replicas.iter().for_each(|replica| shares[replica.owner.get()] += width(vnodes, at));
            rivals[at] = after.iter().map(|vnode| vnode.owner).find(|&node| !holds(&replicas, node));
            after = replicas;
        }
        Layer { rule, importance, dues, shares, rivals }
    }

    /// How far above its due `node` is, as a fraction of it.
    pub fn excess(&self, node: NodeIndex) -> f64 {
        self.shares[node.get()] / self.due(node) - 1.0
    }

    pub fn due(&self, node: NodeIndex) -> f64 {
        self.dues[node.get()]
    }

    /// What giving `node` this `share` would add to the squared distance from the dues.
    pub fn harm(&self, node: NodeIndex, share: f64) -> f64 {
        share * (self.excess(node) + share / self.due(node) / 2.0)
    }

    pub fn give(&mut self, node: NodeIndex, share: f64) {
        self.shares[node.get()] += share;
    }
}

impl<'a> Slider<'a> {
    /// Takes the tokens of a datacenter's `nodes`, or those of one `rack` that holds one copy.
    pub fn new(nodes: &[Node], rack: Option<&str>, copies: usize, before: &'a Before) -> Slider<'a> {
        let idle = |node: &Node| Node { weight: Weight::ZERO, tokens: Vec::new(), ..node.clone() };
        let is_in = |node: &Node| rack.is_none_or(|rack| rack == node.rack);
        let ring = Ring::new(nodes.iter().map(|n| if is_in(n) { n.clone() } else { idle(n) }).collect());
        let aim = if rack.is_some() { 1 } else { copies };
        let (rule, vnodes) = Rule::among(&ring, aim, true, |_| true);
        let lesser = if aim == COPIES { 0.01 } else { 1.0 };
        let layer = |copies| {
            let importance = if copies == aim { 1.0 } else { lesser };
            Layer::new(rule.with_copies(copies), &vnodes, dues(ring.nodes(), copies), importance)
        };
        let layers: Vec<Layer> = (1..=aim).rev().map(layer).collect();
        Slider { vnodes, layers, before, tolerance: tolerance(nodes.len()) }
    }

    pub fn aim(&self) -> &Layer {
        &self.layers[0]
    }

    pub fn aim_mut(&mut self) -> &mut Layer {
        &mut self.layers[0]
    }

    /// The token after which the range of the vnode `at` starts, and its width.
    pub fn range(&self, at: usize) -> (Token, f64) {
        (previous(&self.vnodes, at), width(&self.vnodes, at))
    }

    pub fn is_balanced(&self) -> bool {
        self.vnodes.iter().all(|vnode| self.aim().excess(vnode.owner).abs() <= self.tolerance)
    }

    /// A wasteful trade is made only between nodes whose excesses differ by more than the `price`.
    pub fn settle(&mut self, price: f64) {
        for _ in 0..SWEEPS {
            let shifted: f64 = (0..self.vnodes.len()).map(|at| self.shift(at, price)).sum();
            if shifted == 0.0 {
                break;
            }
        }
    }

    pub fn write_to(&self, nodes: &mut [Node]) {
        self.vnodes.iter().for_each(|vnode| nodes[vnode.owner.get()].tokens.clear());
        self.vnodes.iter().for_each(|vnode| nodes[vnode.owner.get()].tokens.push(vnode.token));
    }

    /// Moves one token towards its best place, and tells how far.
    fn shift(&mut self, at: usize, price: f64) -> f64 {
        let Vnode { token, owner, .. } = self.vnodes[at];
        let (mut slope, mut curvature) = (0.0, 0.0);
        let mut trades = SmallVec::<[_; COPIES]>::new();
        for (nth, layer) in self.layers.iter().enumerate() {
            let Some(rival) = layer.rivals[at] else { continue };
            slope += layer.importance * (layer.excess(owner) - layer.excess(rival));
            curvature += layer.importance * (1.0 / layer.dues[owner.get()] + 1.0 / layer.dues[rival.get()]);
            trades.push((nth, rival));
        }
        if trades.is_empty() {
            return 0.0;
        }
        for direction in [1.0, -1.0] {
            let (waste, reach) = self.waste(at, direction);
            let gain = -direction * slope - price * waste;
            let room = width(&self.vnodes, if direction > 0.0 { (at + 1) % self.vnodes.len() } else { at });
            if gain < LEAST_GAIN || room < SLIVER {
                continue;
            }
            let steps = (((gain / curvature).min(room * STRIDE) * RING_SIZE) as i64).min(reach);
            let steps = steps * direction as i64;
            let slice = steps as f64 / RING_SIZE;
            self.vnodes[at].token = Token(token.0.wrapping_add(steps));
            for (nth, rival) in trades {
                self.layers[nth].give(owner, slice);
                self.layers[nth].give(rival, -slice);
            }
            return slice.abs();
        }
        0.0
    }

    /// What shifting a token wastes for each slice that it passes, and for how many tokens that holds.
    fn waste(&self, at: usize, direction: f64) -> (f64, i64) {
        let Vnode { token, owner, .. } = self.vnodes[at];
        let Some(rival) = self.layers[0].rivals[at] else { return (0.0, i64::MAX) };
        let passed = if direction > 0.0 { Token(token.0.wrapping_add(1)) } else { token };
        let (range, holders) = self.before.placement.around(passed);
        let edge = if direction > 0.0 { range.end() } else { range.start() };
        let reach = edge.0.abs_diff(passed.0).saturating_add(1).try_into().unwrap_or(i64::MAX);
        (direction * self.waste_of_trade(holders, owner, rival), reach)
    }

    /// What it wastes if `taker` gets the tokens after `start`, up to `last`, from `giver`.
    pub fn waste_between(&self, mut start: Token, last: Token, taker: NodeIndex, giver: NodeIndex) -> f64 {
        let mut waste = 0.0;
        while start != last {
            let first = Token(start.0.wrapping_add(1));
            let (range, holders) = self.before.placement.around(first);
            let ahead = |token: &Token| token.0.wrapping_sub(first.0).cast_unsigned();
            let end = std::cmp::min_by_key(*range.end(), last, ahead);
            waste += start.share_until(end) * self.waste_of_trade(holders, taker, giver);
            start = end;
        }
        waste
    }

    /// For each slice that had these `holders` in the old ring. It is negative if it undoes waste.
    fn waste_of_trade(&self, holders: &[NodeIndex], taker: NodeIndex, giver: NodeIndex) -> f64 {
        let of_gaining = |node: NodeIndex| match (self.before.is_growing[node.get()], holders.contains(&node))
        {
            (true, true) => -1.0,
            (false, false) => 1.0,
            _ => 0.0,
        };
        of_gaining(taker) - of_gaining(giver)
    }
}

pub(super) fn holds(replicas: &Picked, node: NodeIndex) -> bool {
    replicas.iter().any(|replica| replica.owner == node)
}

/// The fraction of the ring in the range that ends at the vnode `at`.
fn width(vnodes: &[Vnode], at: usize) -> f64 {
    previous(vnodes, at).share_until(vnodes[at].token)
}

fn previous(vnodes: &[Vnode], at: usize) -> Token {
    vnodes[at.checked_sub(1).unwrap_or(vnodes.len() - 1)].token
}
