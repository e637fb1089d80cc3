//! Adds and drops tokens where sliding falls short.
//!
//! Sliding keeps the order of the tokens, so a node can never enter a range that none of its
//! tokens is next to. That matters in small clusters, where a node may be due nearly all of
//! the ring, and when the number of racks changes. Each edit is judged as a shift is.

use std::iter::once;

use smallvec::SmallVec;

use super::slide::{Slider, holds};
use super::{MOST_TOKENS, advance, usual_tokens};
use crate::replication::{Vnode, walk};
use crate::{Node, NodeIndex, Token};

/// How many of the neediest nodes are tried in each range.
const CANDIDATES: usize = 3;
/// An edit whose effect depends on more tokens than this is not tried. Beside a node of very
/// few tokens, judging each would take many walks round the whole ring.
const HORIZON: usize = 48;
/// An edit must be worth more than this fraction of its node's due, divided by its tokens.
const WORTH: f64 = 1e-4;

/// What one token does for its owner.
#[derive(Default)]
struct Effect {
    /// The shares that it takes from other nodes.
    taken: SmallVec<[(NodeIndex, f64); 4]>,
    waste: f64,
}

impl Slider<'_> {
    /// Edits the tokens of the `nodes` that are off their dues, and writes all tokens to them.
    pub fn regroup(mut self, nodes: &mut [Node], price: f64) {
        let mut counts = vec![0; nodes.len()];
        let mut samples = vec![None; nodes.len()];
        for &vnode in &self.vnodes {
            counts[vnode.owner.get()] += 1;
            samples[vnode.owner.get()] = Some(vnode);
        }
        let usual = |node: NodeIndex| usual_tokens(nodes[node.get()].weight);
        let mut short: Vec<Vnode> = samples.into_iter().flatten().collect();

        for at in (0..self.vnodes.len()).rev() {
            let vnode @ Vnode { owner, .. } = self.vnodes[at];
            let (count, usual) = (counts[owner.get()], usual(owner));
            let is_off = self.aim().excess(owner).abs() > self.tolerance / 2.0;
            if is_off && count > usual.div_ceil(2) {
                self.vnodes.remove(at);
                // A node with tokens to spare gives up the idle ones, to have room for better.
                let worth = if count > usual { -WORTH } else { WORTH };
                if self.edit(at, vnode, -1.0, price, worth / usual as f64) {
                    counts[owner.get()] -= 1;
                } else {
                    self.vnodes.insert(at, vnode);
                }
            }
        }

        let mut gaps: Vec<(Token, f64)> = (0..self.vnodes.len()).map(|at| self.range(at)).collect();
        gaps.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (start, width) in gaps {
            short.retain(|&Vnode { owner, .. }| {
                self.aim().excess(owner) < -self.tolerance / 4.0
                    && counts[owner.get()] < MOST_TOKENS * usual(owner)
            });
            short.sort_by(|a, b| self.aim().excess(a.owner).total_cmp(&self.aim().excess(b.owner)));
            let token = advance(start, width * 0.9);
            for mut vnode in short.iter().copied().take(CANDIDATES) {
                vnode.token = token;
                let at = self.vnodes.partition_point(|vnode| vnode.token < token);
                if self.edit(at, vnode, 1.0, price, WORTH / usual(vnode.owner) as f64) {
                    self.vnodes.insert(at, vnode);
                    counts[vnode.owner.get()] += 1;
                    break;
                }
            }
        }
        self.write_to(nodes);
    }

    /// Books the adding (`sign` 1) or dropping (-1) of `vnode`, if that gains more than `worth`.
    /// Either way it is not in the list, and belongs at `at`.
    fn edit(&mut self, at: usize, vnode: Vnode, sign: f64, price: f64, worth: f64) -> bool {
        let Some(Effect { taken, waste }) = self.effect(at, vnode) else { return false };
        let total: f64 = taken.iter().map(|&(_, share)| share).sum();
        let changes = || taken.iter().map(|&(node, share)| (node, -share)).chain(once((vnode.owner, total)));
        let aim = self.aim_mut();
        let harm: f64 = changes().map(|(node, share)| aim.harm(node, sign * share)).sum();
        let is_worth = -(harm + price * sign * waste) > worth * aim.due(vnode.owner);
        if is_worth {
            changes().for_each(|(node, share)| aim.give(node, sign * share));
        }
        is_worth
    }

    fn effect(&self, at: usize, vnode: Vnode) -> Option<Effect> {
        let (rule, count) = (self.aim().rule, self.vnodes.len());
        let (mut effect, mut last) = (Effect::default(), vnode.token);
        for back in 0..count.min(HORIZON) {
            let start = (at + count - back) % count;
            let others = walk(&self.vnodes, start).take(HORIZON);
            let without = Some(rule.pick(others.clone())).filter(|picked| picked.len() == rule.copies)?;
            let with = rule.pick(others.clone().take(back).chain(once(vnode)).chain(others.skip(back)));
            if !with.iter().any(|replica| replica.token == vnode.token) {
                return Some(effect);
            }
            let (before, _) = self.range(start);
            if let Some(rival) = without.iter().map(|v| v.owner).find(|&node| !holds(&with, node)) {
                match effect.taken.iter_mut().find(|(node, _)| *node == rival) {
                    Some((_, share)) => *share += before.share_until(last),
                    None => effect.taken.push((rival, before.share_until(last))),
                }
                effect.waste += self.waste_between(before, last, vnode.owner, rival);
            }
            last = before;
        }
        None
    }
}
