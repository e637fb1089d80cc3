//! How many copies a keyspace keeps, and the rule that picks their holders.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use smallvec::SmallVec;

use crate::{NodeIndex, Ring, Token};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Replication {
    /// `SimpleStrategy`: this many copies, wherever the nodes stand.
    Simple(usize),
    /// `NetworkTopologyStrategy`: so many copies in each datacenter, spread over its racks.
    NetworkTopology(BTreeMap<String, usize>),
}

impl Replication {
    /// The number of copies asked for, whether or not there are so many nodes.
    pub fn total(&self) -> usize {
        match self {
            Replication::Simple(factor) => *factor,
            Replication::NetworkTopology(factors) => {
                factors.values().fold(0, |total, &factor| total.saturating_add(factor))
            }
        }
    }
}

/// A token, with what [`Rule`] needs to know of its owner.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Vnode {
    pub token: Token,
    pub owner: NodeIndex,
    rack: usize,
}

/// Picks replicas on a walk round the ring: each node once, any node of an unused rack,
/// and one of a used rack only as often as there are too few racks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    pub copies: usize,
    rack_repeats: usize,
}

pub(crate) type Picked = SmallVec<[Vnode; 4]>;

impl Rule {
    /// The vnodes of the nodes that `include` accepts, and the rule that keeps `factor` copies on them.
    pub fn among(
        ring: &Ring,
        factor: usize,
        by_rack: bool,
        include: impl Fn(NodeIndex) -> bool,
    ) -> (Rule, Vec<Vnode>) {
        let mut racks = BTreeMap::new();
        let mut owners = BTreeSet::new();
        let mut vnodes = Vec::new();
        for &(token, owner) in ring.vnodes().iter().filter(|&&(_, owner)| include(owner)) {
            let unused = racks.len();
            let rack = *racks.entry(by_rack.then_some(&ring.node(owner).rack)).or_insert(unused);
            owners.insert(owner);
            vnodes.push(Vnode { token, owner, rack });
        }
        let copies = factor.min(owners.len());
        (Rule { copies, rack_repeats: copies.saturating_sub(racks.len()) }, vnodes)
    }

    /// The rule for the same nodes and fewer copies.
    pub fn with_copies(self, copies: usize) -> Rule {
        Rule { copies, rack_repeats: self.rack_repeats.saturating_sub(self.copies - copies) }
    }

    /// Takes from `walk` no more than it needs.
    pub fn pick(self, mut walk: impl Iterator<Item = Vnode>) -> Picked {
        let mut picked = Picked::new();
        let mut repeats = self.rack_repeats;
        while picked.len() < self.copies
            && let Some(next) = walk.next()
        {
            if picked.iter().any(|replica| replica.owner == next.owner) {
                continue;
            }
            if picked.iter().any(|replica| replica.rack == next.rack) {
                if repeats == 0 {
                    continue;
                }
                repeats -= 1;
            }
            picked.push(next);
        }
        picked
    }
}

/// Once round the ring, from the vnode at `start`.
pub(crate) fn walk(vnodes: &[Vnode], start: usize) -> impl Iterator<Item = Vnode> + Clone {
    vnodes[start..].iter().chain(&vnodes[..start]).copied()
}
