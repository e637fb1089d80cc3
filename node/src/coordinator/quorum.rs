//! Counts replicas towards a level, in one ring or in both.

use gyre_ring::{Consistency, NodeIndex, Shortfall, Tally, Token};
use smallvec::SmallVec;

use crate::cluster::{Layout, View};
use crate::core::Routes;

pub(crate) type Nodes = SmallVec<[NodeIndex; 8]>;

pub(crate) struct Quorum<'a> {
    first: Count<'a>,
    /// Only while the ring changes.
    second: Option<Box<Count<'a>>>,
}

struct Count<'a> {
    replicas: &'a [NodeIndex],
    tally: Tally,
}

impl<'a> Quorum<'a> {
    /// `layouts` has one for each ring that counts.
    #[inline]
    pub fn new(view: &View, layouts: &'a [Layout], token: Token, level: Consistency) -> Self {
        let count = |layout: &'a Layout| Count {
            replicas: layout.placement.replicas(token),
            tally: Tally::new(level, &layout.replication, view.ring(), &view.datacenter),
        };
        Self { first: count(&layouts[0]), second: layouts.get(1).map(|layout| Box::new(count(layout))) }
    }

    #[inline]
    fn counts(&self) -> impl Iterator<Item = &Count<'a>> {
        [&self.first].into_iter().chain(self.second.as_deref())
    }

    #[inline]
    fn counts_mut(&mut self) -> impl Iterator<Item = &mut Count<'a>> {
        [&mut self.first].into_iter().chain(self.second.as_deref_mut())
    }

    /// The replicas of either ring, each once.
    #[inline]
    pub fn replicas(&self) -> Nodes {
        let mut replicas = Nodes::from_slice(self.first.replicas);
        if let Some(second) = &self.second {
            replicas
                .extend(second.replicas.iter().copied().filter(|node| !self.first.replicas.contains(node)));
        }
        replicas
    }

    /// The replicas that are up, unless they are too few. It forgets what was recorded.
    #[inline]
    pub fn live(&mut self, routes: &Routes) -> Result<Nodes, Shortfall> {
        let mut live = self.replicas();
        live.retain(|replica| routes.is_up(*replica));
        self.shortfall_of(&live).map_or(Ok(live), Err)
    }

    #[inline]
    pub fn is_in_every_ring(&self, node: NodeIndex) -> bool {
        self.counts().all(|count| count.replicas.contains(&node))
    }

    #[inline]
    pub fn wants(&self, node: NodeIndex) -> bool {
        self.counts().any(|count| count.replicas.contains(&node) && count.tally.wants(node))
    }

    #[inline]
    pub fn record(&mut self, node: NodeIndex) {
        self.counts_mut()
            .filter(|count| count.replicas.contains(&node))
            .for_each(|count| count.tally.record(node));
    }

    #[inline]
    pub fn clear(&mut self) {
        self.counts_mut().for_each(|count| count.tally.clear());
    }

    #[inline]
    pub fn shortfall(&self) -> Option<Shortfall> {
        self.counts().find_map(|count| count.tally.shortfall())
    }

    /// What would be missing if just these nodes answered. It forgets what was recorded.
    #[inline]
    pub fn shortfall_of(&mut self, nodes: &[NodeIndex]) -> Option<Shortfall> {
        self.clear();
        nodes.iter().for_each(|&node| self.record(node));
        let shortfall = self.shortfall();
        self.clear();
        shortfall
    }
}
