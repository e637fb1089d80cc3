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
//! the transfers bring each such write from a majority of the old replicas to a majority of
//! the new ones.
//!
//! These rules count majorities of the replicas, not quorums of the factor. Every quorum is
//! such a majority, and a majority still means the same after the next change. That is why a
//! range whose replicas stay the same needs nothing even if the factor changes.
//!
//! Whoever carries out the steps has three duties:
//!
//! - A newcomer erases what it had of a range when it adopts the first step, and never later.
//! - A refused coordinator forgets its acknowledgements: a rollback may have erased them.
//! - Finished transfers count only for the change in which they were made.
//!
//! Both rings must be built from the same list of nodes, so that they share their indices.

use crate::{HostId, NodeIndex, Placement, Replication, Ring, Token};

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
        "without the absent nodes {absent:?}, no majority of the new replicas of tokens {first} to \
         {last} can receive them; bring one back, or accept the loss"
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
            if can_act_alone(self.absent, &range.old, self.old) {
                return Err(Blocked::TooFewSources { first, last, absent: self.absent_among(&range.old) });
            }
            // Meeting every new quorum is not enough: the next change may do without any minority.
            let targets: Vec<NodeIndex> = self.present(&range.new).collect();
            if !majorities(&targets, &range.new, self.new).all(|is_present| is_present) {
                return Err(Blocked::TooFewTargets { first, last, absent: self.absent_among(&range.new) });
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
        self.present(&behind).next().is_none() || !can_act_alone(&behind, &range.old, self.old)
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

    fn absent_among(&self, replicas: &[NodeIndex]) -> Vec<HostId> {
        replicas.iter().filter(|node| self.absent.contains(node)).map(|&n| self.ring.node(n).id).collect()
    }

    fn present(&self, nodes: &[NodeIndex]) -> impl Iterator<Item = NodeIndex> {
        without(nodes, self.absent)
    }
}

/// Whether `some` of the `replicas` could be a quorum, of all of them or of one datacenter.
pub fn can_act_alone(some: &[NodeIndex], replicas: &[NodeIndex], replication: &Replication) -> bool {
    majorities(some, replicas, replication).any(|is_majority| is_majority)
}

/// Whether `some` make a majority of the `replicas`: overall, and then wherever a local quorum can be.
fn majorities(
    some: &[NodeIndex],
    replicas: &[NodeIndex],
    replication: &Replication,
) -> impl Iterator<Item = bool> {
    let is_local = matches!(replication, Replication::NetworkTopology(_));
    let datacenters = replicas.iter().filter(move |_| is_local).map(|node| Some(node.datacenter));
    std::iter::once(None).chain(datacenters).map(|scope| {
        let members = replicas.iter().filter(|node| scope.is_none_or(|scope| scope == node.datacenter));
        2 * members.clone().filter(|node| some.contains(node)).count() > members.count()
    })
}

fn without(nodes: &[NodeIndex], others: &[NodeIndex]) -> impl Iterator<Item = NodeIndex> {
    nodes.iter().copied().filter(|node| !others.contains(node))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::node;

    /// The sources of each target. Nodes 0 to 3 are in the east, 4 and 5 in the west.
    fn transfers(
        old: &[usize],
        new: &[usize],
        absent: &[usize],
    ) -> Result<Vec<(usize, Vec<usize>)>, Blocked> {
        let ring = Ring::new((0..6).map(|id| node(id, if id < 4 { "e" } else { "w" }, "r", &[])).collect());
        let pick = |nodes: &[usize]| nodes.iter().map(|&at| ring.indices()[at]).collect::<Vec<_>>();
        let keeping = |nodes: &[usize]| {
            let east = nodes.iter().filter(|&&at| at < 4).count();
            Replication::NetworkTopology([("e".into(), east), ("w".into(), nodes.len() - east)].into())
        };
        let range = Move { first: Token(0), last: Token(9), old: pick(old), new: pick(new) };
        let (old, new, absent) = (&keeping(old), &keeping(new), &pick(absent));
        let transfers = Change { ring: &ring, old, new, absent, accept_loss: false }.transfers(&range)?;
        Ok(transfers.iter().map(|t| (t.to.get(), t.from.iter().map(|from| from.get()).collect())).collect())
    }

    #[test]
    fn a_newcomer_copies_its_partner_unless_that_is_absent() {
        assert_eq!(transfers(&[0, 1, 2], &[0, 1, 3], &[0]), Ok(vec![(3, vec![2])]));
        assert_eq!(transfers(&[0, 4], &[1, 5], &[]), Ok(vec![(1, vec![0]), (5, vec![4])]));
        let merges = vec![(0, vec![1]), (1, vec![0]), (3, vec![0, 1])];
        assert_eq!(transfers(&[0, 1, 2], &[0, 1, 3], &[2]), Ok(merges));
    }

    #[test]
    fn a_factor_above_the_number_of_replicas_excuses_no_source() {
        // A write made before the factor was raised may be on just two of the three.
        let ring = Ring::new((0..3).map(|id| node(id, "e", "r", &[])).collect());
        let (all, old, new) = (ring.indices(), &Replication::Simple(5), &Replication::Simple(1));
        let range = Move { first: Token(0), last: Token(9), old: all.to_vec(), new: all[2..].to_vec() };
        let change = Change { ring: &ring, old, new, absent: &all[..2], accept_loss: false };
        assert!(matches!(change.transfers(&range), Err(Blocked::TooFewSources { .. })));
        assert_eq!(Change { accept_loss: true, ..change }.transfers(&range), Ok(Vec::new()));
    }

    #[test]
    fn a_blocked_range_names_the_nodes_that_it_needs() {
        let (first, last) = (Token(0), Token(9));
        let sources = |absent| Err(Blocked::TooFewSources { first, last, absent });
        assert_eq!(transfers(&[0, 1, 2], &[0], &[1, 2, 3]), sources(vec![HostId(1), HostId(2)]));
        assert_eq!(transfers(&[0, 1, 2, 4], &[0, 1, 2, 5], &[4]), sources(vec![HostId(4)]));
        let targets = Blocked::TooFewTargets { first, last, absent: vec![HostId(0)] };
        assert_eq!(transfers(&[0, 1, 2], &[0, 1], &[0]), Err(targets));
        assert_eq!(
            transfers(&[0], &[1], &[1]),
            Err(Blocked::AbsentNewcomer { first, last, node: HostId(1) })
        );
    }
}
