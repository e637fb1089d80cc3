//! The replicas of every token, worked out once so that a request pays one binary search.
//!
//! The answer is the one that drivers compute for themselves. The range that wraps round
//! the end of the ring is kept as two, so no caller has to think about wrapping.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use crate::replication::{Rule, walk};
use crate::{HostId, NodeIndex, Replication, Ring, Token};

#[derive(Clone, Debug)]
pub struct Placement {
    /// The last token of each range, ascending; the final one is [`Token::MAX`].
    ends: Vec<Token>,
    /// For each range, the end of the last consecutive range with the same set of replicas.
    run_ends: Vec<Token>,
    /// `copies` replicas for each range.
    replicas: Vec<NodeIndex>,
    copies: usize,
    hosts: Vec<HostId>,
}

impl Placement {
    pub fn new(ring: &Ring, replication: &Replication) -> Placement {
        let groups = match replication {
            Replication::Simple(factor) => vec![Rule::among(ring, *factor, false, |_| true)],
            Replication::NetworkTopology(factors) => factors
                .iter()
                .filter_map(|(name, &factor)| Some((ring.datacenter(name)?, factor)))
                .map(|(datacenter, factor)| Rule::among(ring, factor, true, |n| n.datacenter == datacenter))
                .collect(),
        };
        let mut ends: Vec<Token> = ring.vnodes().iter().map(|&(token, _)| token).collect();
        if ends.last() != Some(&Token::MAX) {
            ends.push(Token::MAX);
        }
        let mut replicas = Vec::new();
        for &end in &ends {
            for (rule, vnodes) in &groups {
                let start = vnodes.partition_point(|vnode| vnode.token < end);
                replicas.extend(rule.pick(walk(vnodes, start)).iter().map(|vnode| vnode.owner));
            }
        }
        let copies = groups.iter().map(|(rule, _)| rule.copies).sum();
        assert_eq!(replicas.len(), copies * ends.len(), "every range has as many replicas");

        let hosts = ring.nodes().iter().map(|node| node.id).collect();
        let mut placement = Placement { run_ends: ends.clone(), ends, replicas, copies, hosts };
        for range in (1..placement.ends.len()).rev() {
            if placement.hosts_of(range - 1) == placement.hosts_of(range) {
                placement.run_ends[range - 1] = placement.run_ends[range];
            }
        }
        placement
    }

    /// The nodes that hold `token`: datacenter by datacenter, and in ring order within each.
    #[inline]
    pub fn replicas(&self, token: Token) -> &[NodeIndex] {
        self.replicas_of(self.range_of(token))
    }

    /// The last token such that all from `token` up to it have the same set of replicas.
    /// It is [`Token::MAX`] at the latest.
    pub fn run_end(&self, token: Token) -> Token {
        self.run_ends[self.range_of(token)]
    }

    /// The longest runs of tokens that `node` holds, ascending.
    pub fn ranges_of(&self, node: NodeIndex) -> Vec<RangeInclusive<Token>> {
        Placement::runs(&[self], node, true)
    }

    /// The longest runs of tokens that `node` holds in none of `placements`, ascending.
    /// With both placements of a change, that is what it may drop meanwhile.
    pub fn ranges_without(placements: &[&Placement], node: NodeIndex) -> Vec<RangeInclusive<Token>> {
        Placement::runs(placements, node, false)
    }

    fn runs(placements: &[&Placement], node: NodeIndex, held: bool) -> Vec<RangeInclusive<Token>> {
        let mut runs: Vec<RangeInclusive<Token>> = Vec::new();
        let mut next = Some(Token::MIN);
        while let Some(first) = next {
            let last =
                placements.iter().map(|placement| placement.run_end(first)).min().unwrap_or(Token::MAX);
            if placements.iter().any(|placement| placement.replicas(first).contains(&node)) == held {
                let adjoining = runs.pop_if(|run| run.end().successor() == Some(first));
                runs.push(adjoining.map_or(first, |run| *run.start())..=last);
            }
            next = last.successor();
        }
        runs
    }

    /// The range between two neighbouring tokens of the ring that `token` lies in, and its replicas.
    pub(crate) fn around(&self, token: Token) -> (RangeInclusive<Token>, &[NodeIndex]) {
        let range = self.range_of(token);
        let first = range.checked_sub(1).map_or(Token::MIN, |before| Token(self.ends[before].0 + 1));
        (first..=self.ends[range], self.replicas_of(range))
    }

    /// The fraction of all tokens that each node holds a copy of, by [`NodeIndex::get`].
    pub fn shares(&self) -> Vec<f64> {
        let mut owned = vec![0i128; self.hosts.len()];
        let mut previous = i128::from(i64::MIN) - 1;
        for (range, end) in self.ends.iter().enumerate() {
            for replica in self.replicas_of(range) {
                owned[replica.get()] += i128::from(end.0) - previous;
            }
            previous = end.0.into();
        }
        owned.into_iter().map(|tokens| tokens as f64 / crate::token::RING_SIZE).collect()
    }

    /// Whether every token has the same hosts in both, so that no data would have to move.
    /// The two may come from different rings.
    pub fn same_hosts(&self, other: &Placement) -> bool {
        let mut ends = self.run_ends.iter().chain(&other.run_ends);
        ends.all(|&end| self.hosts_of(self.range_of(end)) == other.hosts_of(other.range_of(end)))
    }

    #[inline]
    fn range_of(&self, token: Token) -> usize {
        self.ends.partition_point(|&end| end < token)
    }

    #[inline]
    fn replicas_of(&self, range: usize) -> &[NodeIndex] {
        &self.replicas[range * self.copies..][..self.copies]
    }

    fn hosts_of(&self, range: usize) -> SmallVec<[HostId; 6]> {
        let mut hosts: SmallVec<_> = self.replicas_of(range).iter().map(|n| self.hosts[n.get()]).collect();
        hosts.sort_unstable();
        hosts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Node;
    use crate::testing::node;

    fn by_datacenter(factors: &[(&str, usize)]) -> Replication {
        Replication::NetworkTopology(factors.iter().map(|&(name, factor)| (name.into(), factor)).collect())
    }

    fn holders(nodes: &[Node], replication: &Replication, token: i64) -> Vec<u128> {
        let ring = Ring::new(nodes.to_vec());
        Placement::new(&ring, replication).replicas(Token(token)).iter().map(|&n| ring.node(n).id.0).collect()
    }

    #[test]
    fn simple_takes_the_next_distinct_nodes_and_wraps() {
        let nodes = [node(1, "a", "r", &[0, 10]), node(2, "a", "r", &[20]), node(3, "b", "r", &[30])];
        let two = Replication::Simple(2);
        assert_eq!(holders(&nodes, &two, i64::MIN), [1, 2]);
        assert_eq!(holders(&nodes, &two, 10), [1, 2]);
        assert_eq!(holders(&nodes, &two, 11), [2, 3]);
        assert_eq!(holders(&nodes, &two, 30), [3, 1]);
        assert_eq!(holders(&nodes, &two, i64::MAX), [1, 2]);
        assert_eq!(holders(&nodes, &Replication::Simple(9), 25), [3, 1, 2]);
        assert_eq!(holders(&[], &two, 0), []);
    }

    #[test]
    fn a_rack_is_repeated_only_when_racks_are_too_few() {
        let nodes = [
            node(1, "a", "x", &[10]),
            node(2, "a", "x", &[20]),
            node(3, "a", "x", &[30]),
            node(4, "b", "x", &[40]),
            node(5, "a", "y", &[50]),
            node(6, "a", "holds nothing", &[]),
        ];
        assert_eq!(holders(&nodes, &by_datacenter(&[("a", 2)]), 0), [1, 5]);
        assert_eq!(holders(&nodes, &by_datacenter(&[("a", 3)]), 0), [1, 2, 5]);
        assert_eq!(holders(&nodes, &by_datacenter(&[("a", 1), ("b", 3), ("c", 1)]), 45), [5, 4]);
    }

    #[test]
    fn a_run_ends_where_the_set_of_replicas_changes() {
        let nodes = vec![node(1, "a", "r", &[0, 20]), node(2, "a", "r", &[10, 30]), node(3, "a", "r", &[40])];
        let ring = Ring::new(nodes);
        let two = Placement::new(&ring, &Replication::Simple(2));
        let ends = [i64::MIN, 20, 21, 31, 41].map(|token| two.run_end(Token(token)).0);
        assert_eq!(ends, [20, 20, 30, 40, i64::MAX]);
        assert_eq!(Placement::new(&ring, &Replication::Simple(3)).run_end(Token::MIN), Token::MAX);
    }

    #[test]
    fn held_and_foreign_ranges_cover_the_ring() {
        let place = |tokens: &[i64]| {
            let ring = Ring::new(vec![node(1, "a", "r", tokens), node(2, "a", "r", &[20, 40])]);
            (Placement::new(&ring, &Replication::Simple(1)), ring.indices()[0])
        };
        let span = |first, last| Token(first)..=Token(last);
        let ((old, me), (new, _)) = (place(&[0, 10]), place(&[30]));
        assert_eq!(old.ranges_of(me), [span(i64::MIN, 10), span(41, i64::MAX)]);
        assert_eq!(Placement::ranges_without(&[&old], me), [span(11, 40)]);
        assert_eq!(Placement::ranges_without(&[&old, &new], me), [span(11, 20), span(31, 40)]);
        assert_eq!(Placement::ranges_without(&[], me), [span(i64::MIN, i64::MAX)]);
    }

    #[test]
    fn shares_count_every_copy() {
        let ring = Ring::new(vec![node(1, "a", "r", &[0]), node(2, "a", "r", &[1 << 62])]);
        assert_eq!(Placement::new(&ring, &Replication::Simple(1)).shares(), [0.75, 0.25]);
        assert_eq!(Placement::new(&ring, &Replication::Simple(2)).shares(), [1.0, 1.0]);
    }

    #[test]
    fn placements_compare_by_host_not_by_token_or_order() {
        let place = |nodes, factor| Placement::new(&Ring::new(nodes), &Replication::Simple(factor));
        let before = || vec![node(1, "a", "r", &[0]), node(2, "a", "r", &[10])];
        let after = || vec![node(3, "a", "r", &[]), node(2, "a", "r", &[11]), node(1, "a", "r", &[0])];
        assert!(place(before(), 2).same_hosts(&place(after(), 3)));
        assert!(!place(before(), 1).same_hosts(&place(after(), 1)));
        assert!(!place(before(), 1).same_hosts(&place(before(), 2)));
    }
}
