//! Moves tokens so that measured load, rather than the ring, is shared by weight.
//!
//! It makes one small change at a time, and keeps it if the nodes' loads are then more even. A token
//! that is heavy by itself may get a range of its own on the least busy nodes, which moves nothing else.
//! After that, the busiest nodes give single vnodes to the least busy.

use std::collections::BTreeMap;

use crate::{Node, Placement, Replication, Ring, Token};

/// A node is left alone within this part of its datacenter's mean.
const TOLERANCE: f64 = 0.05;
/// A token is heavy from this part of a node's mean load on.
const HEAVY: f64 = 0.1;
/// How many vnodes and takers are tried for each move.
const TRIES: (usize, usize) = (6, 2);
/// A node keeps at least this part of its vnodes and gains no more, so that disks stay in proportion.
const MOST_SHIFT: f64 = 0.5;
const MOST_HEAVY: usize = 32;
const MOST_GIFTS: usize = 2000;
/// Bounds the time of a plan: the vnodes of all the rings that are tried.
const MOST_WORK: usize = 20_000_000;

/// Load on the tables that are replicated alike. Each replica of a token bears all its weight.
#[derive(Clone, Debug)]
pub struct Load {
    pub replication: Replication,
    pub points: Vec<(Token, f64)>,
}

/// What each of `nodes` bears.
pub fn loads_of(nodes: &[Node], loads: &[Load]) -> Vec<f64> {
    Scales::new(loads).weigh(nodes)
}

/// The same nodes with other tokens, and the tokens that have got ranges of their own.
pub fn plan_by_load(nodes: &[Node], loads: &[Load]) -> (Vec<Node>, Vec<Token>) {
    let scales = Scales::new(loads);
    let mut plan = Plan { old: nodes, nodes: nodes.to_vec(), borne: scales.weigh(nodes), scales, work: 0 };
    let least = HEAVY * plan.borne.iter().sum::<f64>() / nodes.len() as f64;
    let mut heavy = Vec::new();
    for load in loads {
        let mut weights = BTreeMap::new();
        load.points.iter().for_each(|&(token, weight)| *weights.entry(token).or_insert(0.0) += weight);
        heavy.extend(
            weights.into_iter().filter(|&(_, weight)| weight > least).map(|it| (it, &load.replication)),
        );
    }
    heavy.sort_by(|((_, a), _), ((_, b), _)| b.total_cmp(a));
    heavy.truncate(MOST_HEAVY);
    heavy.retain(|&((token, weight), replication)| plan.isolate(token, weight, replication));
    let _ = (0..MOST_GIFTS).all(|_| plan.relieve());
    (plan.nodes, heavy.into_iter().map(|((token, _), _)| token).collect())
}

/// For each replication, its tokens in order with the weight up to and including each.
struct Scales<'a>(Vec<(&'a Replication, Vec<(Token, f64)>)>);

impl<'a> Scales<'a> {
    fn new(loads: &'a [Load]) -> Self {
        let sum_up = |load: &'a Load| {
            let (mut points, mut sum) = (load.points.clone(), 0.0);
            points.sort_by_key(|&(token, _)| token);
            for (_, weight) in &mut points {
                sum += *weight;
                *weight = sum;
            }
            (&load.replication, points)
        };
        Self(loads.iter().map(sum_up).collect())
    }

    /// Visits each range of the ring with its last token, each of its replicas, and its weight.
    fn visit(&self, nodes: &[Node], mut visit: impl FnMut(Token, usize, f64)) {
        let ring = Ring::new(nodes.to_vec());
        for (replication, sums) in &self.0 {
            let (placement, mut before) = (Placement::new(&ring, replication), 0.0);
            for end in ring.vnodes().iter().map(|&(token, _)| token).chain([Token::MAX]) {
                let sum =
                    sums[..sums.partition_point(|&(token, _)| token <= end)].last().map_or(0.0, |it| it.1);
                placement.replicas(end).iter().for_each(|node| visit(end, node.get(), sum - before));
                before = sum;
            }
        }
    }

    fn weigh(&self, nodes: &[Node]) -> Vec<f64> {
        let mut borne = vec![0.0; nodes.len()];
        self.visit(nodes, |_, node, weight| borne[node] += weight);
        borne
    }
}

struct Plan<'a> {
    old: &'a [Node],
    nodes: Vec<Node>,
    borne: Vec<f64>,
    scales: Scales<'a>,
    work: usize,
}

impl Plan<'_> {
    /// The nodes that hold data in the datacenter of `node`, the least busy for its weight first.
    fn peers(&self, node: usize, borne: &[f64]) -> Vec<usize> {
        let holds =
            |other: &Node| other.datacenter == self.nodes[node].datacenter && !other.tokens.is_empty();
        let mut peers: Vec<_> = (0..self.nodes.len()).filter(|&peer| holds(&self.nodes[peer])).collect();
        peers.sort_by(|&a, &b| self.strain(a, borne).total_cmp(&self.strain(b, borne)));
        peers
    }

    fn strain(&self, node: usize, borne: &[f64]) -> f64 {
        if self.nodes[node].tokens.is_empty() { 0.0 } else { borne[node] / self.nodes[node].weight.get() }
    }

    /// What a node bears beyond its due, if that is more than is tolerated.
    fn excess(&self, node: usize) -> Option<f64> {
        let peers = self.peers(node, &self.borne);
        let sum = |of: &dyn Fn(usize) -> f64| peers.iter().map(|&peer| of(peer)).sum::<f64>();
        let weight = |node: usize| self.nodes[node].weight.get();
        let due = weight(node) * sum(&|peer| self.borne[peer]) / sum(&weight);
        Some(self.borne[node] - due).filter(|&excess| excess > TOLERANCE * due)
    }

    /// Takes the most even of these rings, if it is better by enough to be worth moving data.
    fn adopt(&mut self, rings: Vec<Vec<Node>>) -> bool {
        self.work +=
            rings.iter().flatten().map(|node| node.tokens.len() * self.scales.0.len()).sum::<usize>();
        let unevenness =
            |borne: &[f64]| (0..borne.len()).map(|node| borne[node] * self.strain(node, borne)).sum();
        let bar: f64 = unevenness(&self.borne);
        let weighed = rings.into_iter().map(|nodes| (self.scales.weigh(&nodes), nodes));
        let best = weighed.min_by(|(a, _), (b, _)| f64::total_cmp(&unevenness(a), &unevenness(b)));
        let best = best.filter(|(borne, _)| unevenness(borne) < bar * (1.0 - 1e-4 / borne.len() as f64));
        best.map(|best| (self.borne, self.nodes) = best).is_some()
    }

    /// The tokens just before the range go to its present replicas, so that earlier ranges keep theirs.
    fn isolate(&mut self, token: Token, weight: f64, replication: &Replication) -> bool {
        let ring = Ring::new(self.nodes.clone());
        let placement = Placement::new(&ring, replication);
        let present: Vec<_> = placement.replicas(token).iter().map(|node| node.get()).collect();
        let (mut others, mut chosen) = (self.borne.clone(), Vec::<usize>::new());
        present.iter().for_each(|&node| others[node] -= weight);
        for &replica in &present {
            let rack = |node: usize| (&self.nodes[node].datacenter, &self.nodes[node].rack);
            let free = self.peers(replica, &others).into_iter().filter(|node| !chosen.contains(node));
            let best = free.min_by_key(|&node| chosen.iter().any(|&other| rack(other) == rack(node)));
            chosen.extend(best);
        }
        let (mut nodes, first) = (self.nodes.clone(), i128::from(token.0) - present.len() as i128);
        for (&node, token) in present.iter().chain(&chosen).zip(first..) {
            let is_free = |token: &Token| ring.vnodes().binary_search_by_key(token, |it| it.0).is_err();
            let token = i64::try_from(token).ok().map(Token).filter(|it| *it != Token::MIN && is_free(it));
            let Some(token) = token else { return false };
            give(&mut nodes[node], token);
        }
        present.iter().any(|&node| self.excess(node).is_some()) && self.adopt(vec![nodes])
    }

    /// Has the busiest node for which that helps give up one vnode.
    fn relieve(&mut self) -> bool {
        let mut busy: Vec<_> =
            (0..self.nodes.len()).filter_map(|node| Some((node, self.excess(node)?))).collect();
        busy.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        busy.into_iter().any(|(node, excess)| self.work < MOST_WORK && self.adopt(self.gifts(node, excess)))
    }

    /// Rings in which `giver` has one vnode fewer.
    fn gifts(&self, giver: usize, excess: f64) -> Vec<Vec<Node>> {
        let (tokens, mut weights) = (&self.nodes[giver].tokens, BTreeMap::new());
        // A node holds a range by its next token.
        self.scales.visit(&self.nodes, |end, node, weight| {
            if node == giver {
                let vnode = tokens[tokens.partition_point(|&token| token < end) % tokens.len()];
                *weights.entry(vnode).or_insert(0.0) += weight;
            }
        });
        let mut vnodes = Vec::from_iter(weights);
        vnodes.sort_by(|(_, a), (_, b)| (a - excess).abs().total_cmp(&(b - excess).abs()));
        let may_shift = |node: usize, by: f64| {
            let (before, now) = (self.old[node].tokens.len() as f64, self.nodes[node].tokens.len() as f64);
            (now + by - before) * by <= MOST_SHIFT * before && now + by >= 1.0
        };
        let takers = self.peers(giver, &self.borne).into_iter().take_while(|&taker| taker != giver);
        let takers = takers.filter(|&taker| may_shift(taker, 1.0) && may_shift(giver, -1.0)).take(TRIES.1);
        let gift = |taker: usize, vnode: Token| {
            let mut nodes = self.nodes.clone();
            nodes[giver].tokens.retain(|&token| token != vnode);
            give(&mut nodes[taker], vnode);
            nodes
        };
        takers
            .flat_map(|taker| vnodes.iter().take(TRIES.0).map(move |&(vnode, _)| gift(taker, vnode)))
            .collect()
    }
}

fn give(node: &mut Node, token: Token) {
    node.tokens.insert(node.tokens.partition_point(|&other| other < token), token);
}
