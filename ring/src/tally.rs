//! Counts replicas towards a consistency level.
//!
//! The same count answers three questions: record the live replicas to learn whether a
//! request can succeed, those that [`Tally::wants`] to choose whom to read from, and those
//! that answered to learn when it is done.
//!
//! As in Cassandra, a quorum is a majority of the configured factor, not of the replicas
//! that happen to exist. No level is met by nobody.

use bincode::{Decode, Encode};
use smallvec::{SmallVec, smallvec};

use crate::ring::DatacenterIndex;
use crate::{Consistency, NodeIndex, Replication, Ring};

/// Allocates only beyond eight replicas or two datacenters with a quorum each.
#[derive(Clone, Debug)]
pub struct Tally {
    quotas: SmallVec<[Quota; 2]>,
    recorded: SmallVec<[NodeIndex; 8]>,
}

/// The first requirement that a tally has not met, as an error reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Shortfall {
    pub required: usize,
    pub received: usize,
}

#[derive(Clone, Copy, Debug)]
struct Quota {
    scope: Scope,
    required: u16,
    received: u16,
}

#[derive(Clone, Copy, Debug)]
enum Scope {
    Anywhere,
    /// `None` is a datacenter without nodes.
    Within(Option<DatacenterIndex>),
}

impl Quota {
    fn new(scope: Scope, required: usize) -> Quota {
        Quota { scope, required: required.clamp(1, u16::MAX.into()) as u16, received: 0 }
    }

    fn counts(&self, replica: NodeIndex) -> bool {
        match self.scope {
            Scope::Anywhere => true,
            Scope::Within(datacenter) => datacenter == Some(replica.datacenter),
        }
    }

    fn is_short(&self) -> bool {
        self.received < self.required
    }
}

impl Tally {
    /// `ANY` counts as `ONE`, and a serial level as the quorum that its Paxos rounds need.
    pub fn new(level: Consistency, replication: &Replication, ring: &Ring, local_datacenter: &str) -> Tally {
        use Consistency::*;
        use Replication::NetworkTopology;

        let majority = |factor: usize| factor / 2 + 1;
        let within = |name: &str| Scope::Within(ring.datacenter(name));
        let scope = if level.is_local() { within(local_datacenter) } else { Scope::Anywhere };
        let only = |required| smallvec![Quota::new(scope, required)];
        let quotas = match (level, replication) {
            (Any | One | LocalOne, _) => only(1),
            (Two, _) => only(2),
            (Three, _) => only(3),
            (All, _) => only(replication.total()),
            (LocalQuorum | LocalSerial, NetworkTopology(factors)) => {
                only(majority(factors.get(local_datacenter).copied().unwrap_or(0)))
            }
            (EachQuorum, NetworkTopology(factors)) if replication.total() > 0 => factors
                .iter()
                .filter(|&(_, &factor)| factor > 0)
                .map(|(name, &factor)| Quota::new(within(name), majority(factor)))
                .collect(),
            (Quorum | Serial | LocalQuorum | LocalSerial | EachQuorum, _) => {
                only(majority(replication.total()))
            }
        };
        Tally { quotas, recorded: SmallVec::new() }
    }

    /// How many replicas the level needs in all.
    #[inline]
    pub fn required(&self) -> usize {
        self.quotas.iter().map(|quota| usize::from(quota.required)).sum()
    }

    /// Whether recording `replica` would bring the level closer.
    #[inline]
    pub fn wants(&self, replica: NodeIndex) -> bool {
        self.quotas.iter().any(|quota| quota.is_short() && quota.counts(replica))
            && !self.recorded.contains(&replica)
    }

    /// Counts `replica`, once however often it is recorded.
    #[inline]
    pub fn record(&mut self, replica: NodeIndex) {
        if self.recorded.contains(&replica) {
            return;
        }
        self.recorded.push(replica);
        if let Some(quota) = self.quotas.iter_mut().find(|quota| quota.counts(replica)) {
            quota.received += 1;
        }
    }

    /// The replicas recorded so far, in that order, whether or not they counted.
    #[inline]
    pub fn recorded(&self) -> &[NodeIndex] {
        &self.recorded
    }

    /// Forgets every replica, to count others towards the same level.
    #[inline]
    pub fn clear(&mut self) {
        self.recorded.clear();
        self.quotas.iter_mut().for_each(|quota| quota.received = 0);
    }

    #[inline]
    pub fn is_met(&self) -> bool {
        !self.quotas.iter().any(Quota::is_short)
    }

    /// What is missing, or `None` once the level is met.
    pub fn shortfall(&self) -> Option<Shortfall> {
        let short = self.quotas.iter().find(|quota| quota.is_short())?;
        Some(Shortfall { required: short.required.into(), received: short.received.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Consistency::*;
    use crate::testing::node;

    /// Nodes 0 to 2 are in the east, 3 to 5 in the west.
    fn ring() -> Ring {
        Ring::new((0..6).map(|id| node(id, if id < 3 { "east" } else { "west" }, "r", &[])).collect())
    }

    fn tally(level: Consistency, east: usize, west: usize, acks: &[usize]) -> Tally {
        let ring = ring();
        let replication = Replication::NetworkTopology([("east".into(), east), ("west".into(), west)].into());
        let mut tally = Tally::new(level, &replication, &ring, "east");
        acks.iter().for_each(|&ack| tally.record(ring.indices()[ack]));
        tally
    }

    #[test]
    fn requirements_follow_the_configured_factor() {
        let required = Consistency::LEVELS.map(|level| tally(level, 3, 5, &[]).required());
        assert_eq!(required, [1, 1, 2, 3, 5, 8, 2, 5, 5, 2, 1]);
        assert_eq!(Tally::new(LocalQuorum, &Replication::Simple(5), &ring(), "east").required(), 3);
    }

    #[test]
    fn no_level_is_met_by_nobody() {
        assert!(Consistency::LEVELS.iter().all(|&level| !tally(level, 0, 0, &[]).is_met()));
    }

    #[test]
    fn a_repeated_ack_counts_once() {
        assert_eq!(tally(Two, 3, 3, &[0, 0]).shortfall(), Some(Shortfall { required: 2, received: 1 }));
        assert!(tally(Two, 3, 3, &[0, 4]).is_met());
    }

    #[test]
    fn local_levels_ignore_other_datacenters() {
        let mut waiting = tally(LocalQuorum, 3, 3, &[0, 3, 4]);
        let wanted = |tally: &Tally| ring().indices().iter().map(|&n| tally.wants(n)).collect::<Vec<_>>();
        assert_eq!(wanted(&waiting), [false, true, true, false, false, false]);
        waiting.clear();
        assert_eq!(waiting.shortfall(), Some(Shortfall { required: 2, received: 0 }));
        assert!(!tally(LocalOne, 3, 3, &[5]).is_met());
    }

    #[test]
    fn each_quorum_needs_every_datacenter_that_holds_copies() {
        let short = tally(EachQuorum, 3, 3, &[0, 1, 2, 3]).shortfall();
        assert_eq!(short, Some(Shortfall { required: 2, received: 1 }));
        assert!(tally(EachQuorum, 3, 3, &[0, 1, 3, 5]).is_met());
        assert!(tally(EachQuorum, 3, 0, &[0, 1]).is_met());
    }
}
