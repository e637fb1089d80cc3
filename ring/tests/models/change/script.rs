//! Describes a series of changes, and unrolls it into the epochs that one key lives through.
//!
//! Nodes are letters: capitals stand in the east and small ones in the west. A word lists
//! the members of a ring in the order in which they follow the key.

use std::fmt;

use gyre_ring::change::{Move, moves};
use gyre_ring::{Consistency, HostId, Node, NodeIndex, Placement, Replication, Ring, Tally, Token, Weight};

pub const NODES: &str = "ABCDEFabc";
const KEY: Token = Token(0);

/// A set of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Set(u16);

impl Set {
    pub fn named(word: &str) -> Set {
        word.chars().map(|letter| NODES.find(letter).expect("a known node")).collect()
    }

    pub fn has(self, node: usize) -> bool {
        self.0 >> node & 1 == 1
    }

    pub fn put(&mut self, node: usize, is_in: bool) {
        self.0 = self.0 & !(1 << node) | u16::from(is_in) << node;
    }

    pub fn or(self, other: Set) -> Set {
        Set(self.0 | other.0)
    }

    pub fn iter(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let lowest = (self.0 != 0).then_some(self.0.trailing_zeros() as usize)?;
            self.put(lowest, false);
            Some(lowest)
        })
    }

    pub fn indices(self, ring: &Ring) -> Vec<NodeIndex> {
        self.iter().map(|node| ring.indices()[node]).collect()
    }
}

impl FromIterator<usize> for Set {
    fn from_iter<I: IntoIterator<Item = usize>>(nodes: I) -> Set {
        Set(nodes.into_iter().fold(0, |bits, node| bits | 1 << node))
    }
}

/// A ring with its replication, as the key sees it.
#[derive(Clone, Debug)]
pub struct Layout {
    pub replication: Replication,
    pub replicas: Set,
    placement: Placement,
    unmet: Tally,
}

impl Layout {
    fn new(members: &str, [east, west]: [usize; 2], level: Consistency) -> Layout {
        let replication = Replication::NetworkTopology([("east".into(), east), ("west".into(), west)].into());
        let ring = ring(members);
        let placement = Placement::new(&ring, &replication);
        let replicas = placement.replicas(KEY).iter().map(|node| node.get()).collect();
        Layout { unmet: Tally::new(level, &replication, &ring, "east"), replication, replicas, placement }
    }

    pub fn is_met_by(&self, nodes: Set, ring: &Ring) -> bool {
        let mut tally = self.unmet.clone();
        Set(nodes.0 & self.replicas.0).iter().for_each(|node| tally.record(ring.indices()[node]));
        tally.is_met()
    }
}

fn ring(members: &str) -> Ring {
    let node = |letter: char| Node {
        id: HostId(u32::from(letter).into()),
        datacenter: if letter.is_uppercase() { "east" } else { "west" }.into(),
        rack: "rack".into(),
        weight: Weight::ONE,
        tokens: members.find(letter).map(|nth| Token(KEY.0 + nth as i64)).into_iter().collect(),
    };
    Ring::new(NODES.chars().map(node).collect())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// One ring: before a change, or after it was retired or rolled back.
    Settled,
    Both,
    Switched,
}

#[derive(Clone, Debug)]
pub struct Epoch {
    pub stage: Stage,
    /// The same as `new` when settled.
    pub old: Layout,
    pub new: Layout,
    /// `None` if the key keeps its replicas.
    pub range: Option<Move>,
    /// Whom the operator may declare absent at any time during the change. They keep running.
    pub doubtful: Set,
}

impl Epoch {
    pub fn replicas(&self) -> Set {
        self.old.replicas.or(self.new.replicas)
    }

    pub fn for_reads(&self) -> &Layout {
        if self.stage == Stage::Both { &self.old } else { &self.new }
    }
}

#[derive(Clone, Debug)]
pub struct Script {
    pub ring: Ring,
    pub epochs: Vec<Epoch>,
    level: Consistency,
    story: String,
}

impl Script {
    /// Requests are at QUORUM, and `factor` copies are kept in the east.
    pub fn start(members: &str, factor: usize) -> Script {
        Script::across(Consistency::Quorum, members, [factor, 0])
    }

    /// Requests come from the east, and the `factors` are those of the east and the west.
    pub fn across(level: Consistency, members: &str, factors: [usize; 2]) -> Script {
        let story = format!("{level} on {}", describe(members, factors));
        Script { ring: ring(""), epochs: Vec::new(), level, story }
            .settle(Layout::new(members, factors, level))
    }

    pub fn then(self, members: &str, factor: usize) -> Script {
        self.then_across(members, [factor, 0])
    }

    pub fn then_across(mut self, members: &str, factors: [usize; 2]) -> Script {
        let old = self.epochs[self.epochs.len() - 1].new.clone();
        let new = Layout::new(members, factors, self.level);
        let range =
            moves(&old.placement, &new.placement).into_iter().find(|m| m.first <= KEY && KEY <= m.last);
        let both = Epoch { stage: Stage::Both, old, new: new.clone(), range, doubtful: Set::default() };
        self.epochs.extend([both.clone(), Epoch { stage: Stage::Switched, ..both }]);
        self.story += &format!(" → {}", describe(members, factors));
        self.settle(new)
    }

    /// The last change may have to do without any of these nodes.
    pub fn doubting(mut self, nodes: &str) -> Script {
        self.epochs.iter_mut().rev().skip(1).take(2).for_each(|epoch| epoch.doubtful = Set::named(nodes));
        self.story += &format!(" ({nodes} may be absent)");
        self
    }

    /// The last change is given up before its switch.
    pub fn rolled_back(mut self) -> Script {
        self.epochs.truncate(self.epochs.len() - 2);
        self.story += " (rolled back)";
        let old = self.epochs[self.epochs.len() - 1].old.clone();
        self.settle(old)
    }

    fn settle(mut self, new: Layout) -> Script {
        let (stage, old) = (Stage::Settled, new.clone());
        self.epochs.push(Epoch { stage, old, new, range: None, doubtful: Set::default() });
        self
    }
}

fn describe(members: &str, factors: [usize; 2]) -> String {
    match factors {
        [east, 0] => format!("{members}/{east}"),
        [east, west] => format!("{members}/{east}+{west}"),
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.story)
    }
}
