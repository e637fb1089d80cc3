//! What a trial will do, as drawn from a seed. Victims are drawn later, from the nodes there are then.

use std::time::Duration;

use fastrand::Rng;

use crate::cluster::Fault;
use crate::workloads::{self, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Join,
    Decommission,
    /// Of a node that is killed for good first, as is the next.
    Remove,
    Replace,
    Weight,
    Factor,
    Schema,
}

impl Change {
    pub const ALL: [Self; 7] = [
        Self::Join,
        Self::Decommission,
        Self::Remove,
        Self::Replace,
        Self::Weight,
        Self::Factor,
        Self::Schema,
    ];

    fn destroys_data(self) -> bool {
        matches!(self, Self::Remove | Self::Replace)
    }
}

/// What plans are drawn from.
#[derive(Clone, Debug)]
pub struct Menu<F> {
    /// The nodes and the factor to begin with. A factor is cut down to the number of nodes.
    pub sizes: Vec<u8>,
    pub factors: Vec<usize>,
    pub workloads: Vec<&'static Workload>,
    /// How many of them run together, at most.
    pub most_workloads: usize,
    pub faults: Vec<F>,
    /// `None` is an episode with no change.
    pub changes: Vec<Option<Change>>,
    pub episodes: usize,
    /// How long faults last, and how long the cluster is then left alone, in milliseconds.
    pub outages: Vec<u64>,
    pub rests: Vec<u64>,
}

impl<F: Fault> Default for Menu<F> {
    fn default() -> Self {
        Self {
            sizes: vec![3, 3, 4, 4, 5],
            factors: vec![1, 2, 3, 3, 3, 3, 3, 3, 3, 5],
            workloads: workloads::PLAIN.to_vec(),
            most_workloads: 3,
            faults: F::MENU.to_vec(),
            changes: Change::ALL.into_iter().flat_map(|change| [Some(change), None]).collect(),
            episodes: 3,
            // They straddle the times after which a peer is down, a request is over, a change is rolled
            // back, and tombstones are purged.
            outages: vec![50, 400, 2_000, 2_000, 6_000, 6_000, 15_000, 45_000, 130_000],
            rests: vec![0, 0, 300, 3_000, 15_000, 80_000],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Plan<F> {
    pub nodes: u8,
    pub factor: usize,
    /// Whether nodes lose their data. Then there are always three copies or more.
    pub has_losses: bool,
    pub workloads: Vec<&'static Workload>,
    pub episodes: Vec<Episode<F>>,
}

/// Faults that overlap, with a change among them. All are over before the next episode.
#[derive(Clone, Debug)]
pub struct Episode<F> {
    pub faults: Vec<F>,
    pub change: Option<Change>,
    pub outage: Duration,
    pub rest: Duration,
    /// Whether nodes are told to flush and compact, after the outage and after the rest.
    pub compacts: bool,
}

impl<F: Fault> Menu<F> {
    pub fn draw(&self, dice: &mut Rng) -> Plan<F> {
        let nodes = pick(&self.sizes, dice);
        let factor = pick(&self.factors, dice).min(nodes.into());
        let mut workloads = self.workloads.clone();
        dice.shuffle(&mut workloads);
        if self.most_workloads < workloads.len() {
            workloads.truncate(dice.usize(1..=self.most_workloads));
        }

        let (mut may_lose, mut has_losses) = (factor >= 3, false);
        let mut episode = |_| {
            let change = pick(&self.changes, dice).filter(|change| may_lose || !change.destroys_data());
            let replaces = change.is_some_and(Change::destroys_data);
            has_losses |= replaces;
            let mut faults = Vec::new();
            for _ in 0..pick(&[1, 1, 2, 2, 3], dice) {
                let Some(&fault) = dice.choice(&self.faults) else { break };
                if fault.destroys_data() {
                    if !may_lose || replaces {
                        continue;
                    }
                    // Nobody can tell when hidden damage has been found, so its node stays lost.
                    (may_lose, has_losses) = (false, true);
                }
                faults.push(fault);
            }
            let [outage, rest] =
                [&self.outages, &self.rests].map(|times| Duration::from_millis(pick(times, dice)));
            Episode {
                faults,
                change,
                outage,
                rest,
                compacts: dice.u8(..3) == 0 || outage.max(rest).as_secs() > 60,
            }
        };
        let episodes = (0..self.episodes).map(&mut episode).collect();
        Plan { nodes, factor, has_losses, workloads, episodes }
    }
}

pub(crate) fn pick<T: Copy>(choices: &[T], dice: &mut Rng) -> T {
    choices[dice.usize(..choices.len())]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim;

    #[test]
    fn plans_lose_one_node_at_a_time_and_only_of_three_copies() {
        let mut lossy = 0;
        for seed in 0..2000 {
            let plan = Menu::<sim::Fault>::default().draw(&mut Rng::with_seed(seed));
            let mut is_damaged = false;
            for Episode { faults, change, .. } in &plan.episodes {
                let flips = faults.iter().filter(|fault| fault.destroys_data()).count();
                let losses = flips + usize::from(change.is_some_and(Change::destroys_data));
                assert!(
                    losses <= usize::from(plan.factor >= 3 && plan.has_losses && !is_damaged),
                    "{plan:?}"
                );
                is_damaged |= flips > 0;
            }
            lossy += usize::from(plan.has_losses);
        }
        assert!(lossy > 500);
    }
}
