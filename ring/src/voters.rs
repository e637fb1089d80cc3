//! Chooses the nodes that vote on the cluster's metadata.
//!
//! Their number is odd, since one more would tolerate no further failure, and they are
//! spread so that losing a datacenter or a rack costs as few votes as it can.

use crate::{HostId, Node};

const MOST_VOTERS: usize = 5;

/// The largest odd number of `nodes` up to five, sorted. Among choices that are spread
/// equally well, the `current` voters stay. The order of the arguments plays no part.
pub fn choose_voters<'a>(nodes: impl IntoIterator<Item = &'a Node>, current: &[HostId]) -> Vec<HostId> {
    let mut candidates: Vec<&Node> = nodes.into_iter().collect();
    let seats = match candidates.len().min(MOST_VOTERS) {
        count if count % 2 == 0 => count.saturating_sub(1),
        count => count,
    };
    let mut voters: Vec<&Node> = Vec::new();
    for _ in 0..seats {
        let crowding = |node: &Node| {
            let neighbours = || voters.iter().filter(|voter| voter.datacenter == node.datacenter);
            let rack_mates = neighbours().filter(|voter| voter.rack == node.rack);
            (neighbours().count(), rack_mates.count(), !current.contains(&node.id), node.id)
        };
        let best = (0..candidates.len()).min_by_key(|&at| crowding(candidates[at]));
        voters.push(candidates.swap_remove(best.expect("there are no more seats than candidates")));
    }
    let mut ids: Vec<HostId> = voters.iter().map(|voter| voter.id).collect();
    ids.sort_unstable();
    ids
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::node;

    fn voters(places: &[(&str, &str)], current: &[u128]) -> Vec<u128> {
        let nodes: Vec<Node> = places.iter().zip(1..).map(|(at, id)| node(id, at.0, at.1, &[])).collect();
        let current: Vec<HostId> = current.iter().copied().map(HostId).collect();
        choose_voters(&nodes, &current).iter().map(|id| id.0).collect()
    }

    #[test]
    fn the_number_is_odd_and_at_most_five() {
        let counts: Vec<usize> = (0..8).map(|nodes| voters(&vec![("a", "r"); nodes], &[]).len()).collect();
        assert_eq!(counts, [0, 1, 1, 3, 3, 5, 5, 5]);
    }

    #[test]
    fn voters_stay_unless_another_spreads_them_better() {
        assert_eq!(voters(&[("a", "r"); 4], &[2, 3, 4]), [2, 3, 4]);
        assert_eq!(voters(&[("a", "r"); 4], &[4, 9]), [1, 2, 4]);
        assert_eq!(voters(&[("a", "x"), ("a", "x"), ("a", "y"), ("b", "x")], &[1, 2, 3]), [1, 3, 4]);
    }
}
