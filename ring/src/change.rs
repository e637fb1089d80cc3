//! Moves token ranges without hiding acknowledged writes.
//!
//! A change takes the cluster from an old ring to a new one in steps, each an epoch:
//!
//! 1. **Both rings.** Writes and quorum reads need their level in both.
//! 2. **Copy**, once [`Change::may_copy`]: the [`Change::transfers`] of every [`Move`] are made.
//! 3. **Switch**, once those are durable. Reads of one replica go to the new ring.
//! 4. **Retire** the old ring, once [`Change::may_retire`].
//!
//! A replica that has *adopted* a step refuses requests planned before it. So a source has,
//! when it is copied, every write that it will ever acknowledge for the old ring alone, and
//! the transfers bring each such write of an old quorum to a member of every new quorum.
//!
//! A quorum is a majority of the factor, hence of the replicas, however few they are. That
//! is why a range whose replicas stay the same needs nothing even if the factor changes.
//!
//! Both rings must be built from the same list of nodes, so that they share their indices.

use crate::{Consistency, HostId, NodeIndex, Placement, Replication, Ring, Tally, Token};

/// The tokens from `first` to `last`, both included, whose set of replicas changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Move {
    pub first: Token,
    pub last: Token,
    /// Sorted, as is `new`.
    pub old: Vec<NodeIndex>,
    pub new: Vec<NodeIndex>,
}

impl Move {
    /// The replicas that gain the range.
    pub fn newcomers(&self) -> impl Iterator<Item = NodeIndex> {
        without(&self.new, &self.old)
    }

    /// The replicas that lose the range.
    pub fn leavers(&self) -> impl Iterator<Item = NodeIndex> {
        without(&self.old, &self.new)
    }

    /// The fraction of all tokens that the range covers.
    pub fn share(&self) -> f64 {
        self.first.share_until(self.last) + Token(0).share_until(Token(1))
    }
}

/// Every longest run of tokens with one old set of replicas and another new one, ascending.
pub fn moves(old: &Placement, new: &Placement) -> Vec<Move> {
    let mut moves = Vec::new();
    let mut next = Some(Token::MIN);
    while let Some(first) = next {
        let last = old.run_end(first).min(new.run_end(first));
        let [old, new] = [old, new].map(|placement| {
            let mut replicas = placement.replicas(first).to_vec();
            replicas.sort_unstable();
            replicas
        });
        if old != new {
            moves.push(Move { first, last, old, new });
        }
        next = last.successor();
    }
    moves
}

/// `to` merges into what it has of a range all that each of `from` has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    pub to: NodeIndex,
    pub from: Vec<NodeIndex>,
}

/// Why a range cannot move while some nodes are absent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Blocked {
    #[error(
        "tokens {first} to {last} may have writes that only the absent nodes {absent:?} hold; \
         bring one back, or accept the loss"
    )]
    TooFewSources { first: Token, last: Token, absent: Vec<HostId> },

    #[error(
        "the absent nodes {absent:?} would be a quorum for tokens {first} to {last} without having \
         all their writes; bring one back, or accept the loss"
    )]
    TooFewTargets { first: Token, last: Token, absent: Vec<HostId> },

    #[error(
        "node {node} is absent and so cannot receive tokens {first} to {last}; bring it back or remove it"
    )]
    AbsentNewcomer { first: Token, last: Token, node: HostId },
}

/// One keyspace's part in a change.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// Either ring: only its nodes matter, not their tokens.
    pub ring: &'a Ring,
    pub old: &'a Replication,
    pub new: &'a Replication,
    /// The nodes that the change does without.
    pub absent: &'a [NodeIndex],
    /// Copy whatever can be reached, even if acknowledged writes may be missing from it.
    pub accept_loss: bool,
}

impl Change<'_> {
    /// What must be copied before the switch.
    ///
    /// If every leaver is present and has a newcomer to take its place, each newcomer copies
    /// its partner. Otherwise every present new replica merges from every present old one.
    /// A transfer that was completed from one source stays good when `absent` grows.
    pub fn transfers(&self, range: &Move) -> Result<Vec<Transfer>, Blocked> {
        let Move { first, last, .. } = *range;
        if range.old.is_empty() || range.new.is_empty() {
            return Ok(Vec::new());
        }
        // It would answer reads of one replica with nothing, so no loss makes this acceptable.
        if let Some(node) = range.newcomers().find(|node| self.absent.contains(node)) {
            return Err(Blocked::AbsentNewcomer { first, last, node: self.ring.node(node).id });
        }
        if let Some(pairs) = self.pairs(range) {
            return Ok(pairs);
        }
        if !self.accept_loss {
            if let Some(absent) = self.missed(&range.old, self.old) {
                return Err(Blocked::TooFewSources { first, last, absent });
            }
            if let Some(absent) = self.missed(&range.new, self.new) {
                return Err(Blocked::TooFewTargets { first, last, absent });
            }
        }
        let merge = |to| Transfer { to, from: self.present(&range.old).filter(|&from| from != to).collect() };
        Ok(self.present(&range.new).map(merge).filter(|transfer| !transfer.from.is_empty()).collect())
    }

    /// Whether the range's transfers may start, given who has adopted the first step or a later one.
    /// Never, if they are [`Blocked`].
    pub fn may_copy(&self, range: &Move, adopted: &[NodeIndex]) -> bool {
        let is_ready = |transfer: &Transfer| {
            adopted.contains(&transfer.to) && without(&transfer.from, adopted).next().is_none()
        };
        self.is_fenced(range, adopted) && self.transfers(range).is_ok_and(|all| all.iter().all(is_ready))
    }

    /// Whether the range's old replicas may be retired, given who has adopted the switch.
    ///
    /// Quorums do not depend on this wait, which only keeps reads of one replica from lingering
    /// on the old ring. So here `absent` may also name nodes that have died since the copy.
    pub fn may_retire(&self, range: &Move, adopted: &[NodeIndex]) -> bool {
        self.is_fenced(range, adopted)
    }

    /// Whether the old replicas that lag behind can do nothing alone, or are all absent.
    fn is_fenced(&self, range: &Move, adopted: &[NodeIndex]) -> bool {
        let behind: Vec<NodeIndex> = without(&range.old, adopted).collect();
        self.present(&behind).next().is_none() || !self.can_act_alone(&behind, &range.old, self.old)
    }

    fn pairs(&self, range: &Move) -> Option<Vec<Transfer>> {
        // Only under `SimpleStrategy` is a local quorum also a majority of all replicas.
        let anywhere = matches!((self.old, self.new), (Replication::Simple(_), Replication::Simple(_)));
        let mut leavers: Vec<NodeIndex> = range.leavers().collect();
        let mut pairs = Vec::new();
        for to in range.newcomers() {
            let partner = leavers.iter().position(|from| anywhere || from.datacenter == to.datacenter)?;
            pairs.push(Transfer { to, from: vec![leavers.remove(partner)] });
        }
        let all_present = range.leavers().all(|leaver| !self.absent.contains(&leaver));
        (leavers.is_empty() && all_present).then_some(pairs)
    }

    /// The absent among `replicas`, if they are too many to do without.
    fn missed(&self, replicas: &[NodeIndex], replication: &Replication) -> Option<Vec<HostId>> {
        let absent: Vec<NodeIndex> = replicas.iter().copied().filter(|n| self.absent.contains(n)).collect();
        self.can_act_alone(&absent, replicas, replication)
            .then(|| absent.iter().map(|&node| self.ring.node(node).id).collect())
    }

    /// Whether `some` are all of the `replicas`, or a quorum overall or in any one datacenter.
    fn can_act_alone(&self, some: &[NodeIndex], replicas: &[NodeIndex], replication: &Replication) -> bool {
        let meet = |level, datacenter: &str| {
            let mut tally = Tally::new(level, replication, self.ring, datacenter);
            some.iter().for_each(|&node| tally.record(node));
            tally.is_met()
        };
        let mut datacenters = some.iter().map(|&node| &self.ring.node(node).datacenter);
        some.len() == replicas.len()
            || datacenters.any(|name| meet(Consistency::Quorum, name) || meet(Consistency::LocalQuorum, name))
    }

    fn present(&self, nodes: &[NodeIndex]) -> impl Iterator<Item = NodeIndex> {
        without(nodes, self.absent)
    }
}

fn without(nodes: &[NodeIndex], others: &[NodeIndex]) -> impl Iterator<Item = NodeIndex> {
    nodes.iter().copied().filter(|node| !others.contains(node))
}
