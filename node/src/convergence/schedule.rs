//! Which ranges are repaired when: all the time by the first of their replicas, and at once when an operator asks.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use gyre_ring::{NodeIndex, Token};
use gyre_storage::{TableId, TokenRange};
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};

use super::repair::{Leader, Part, RepairError, Work};
use crate::cluster::View;
use crate::core::Core;
use crate::movement::stretches;
use crate::planted::Fault;

/// What an interruption can make a repair do twice.
const PART_BYTES: f64 = (256 << 20) as f64;
/// After a start, or a peer's return, hints have the first go.
const SOON: Duration = Duration::from_secs(10);
/// Between two rounds there is a rest of this long, or if that is longer, of a second for so many bytes
/// that were compared and so many parts. That keeps repair to about a hundredth of a core.
const LEAST_REST: Duration = Duration::from_secs(30);
const REST_BYTES: u64 = 4 << 20;
const REST_PARTS: u64 = 20;
/// How many parts of an operator's repair run at once.
const LANES: u8 = 2;

#[derive(Default)]
pub(crate) struct Repairs {
    /// A peer is back, and may have missed something.
    pub soon: Notify,
    /// Held during a repair that an operator has asked for.
    asked: Mutex<()>,
}

impl Core {
    pub(crate) async fn repair_when_due(self: &Rc<Self>) -> ! {
        let node = &self.node;
        loop {
            sleep(SOON).await;
            let view = node.until(|| Some(node.view()).filter(|view| view.metadata.change.is_none())).await;
            let leads = |replicas: &[NodeIndex]| {
                replicas.iter().copied().find(|&replica| node.is_up(view.id_of(replica))) == view.me
            };
            let mut parts: Vec<_> =
                view.tables.values().flat_map(|route| self.parts(&view, route.storage, leads)).collect();
            parts.retain(|_| !Fault::NeverRepair.is_planted());
            parts.sort_by_cached_key(|part| node.store.repaired_at(part.table, &part.ranges));
            let (mut work, mut is_stale) = (Work::default(), false);
            for part in &parts {
                let leader =
                    Leader { core: self, metadata: view.metadata.clone(), part, lane: 0, is_urgent: false };
                if let Err(error) = leader.repair(&mut work).await {
                    tracing::debug!("cannot repair a part of table {}: {error}", part.table.0);
                    is_stale = node.view().metadata.fence != view.metadata.fence;
                }
                if is_stale {
                    break;
                }
            }
            if work.rows_sent > 0 {
                tracing::debug!("repair sent {} rows", work.rows_sent);
            }
            let rest = LEAST_REST
                .max(Duration::from_secs(work.bytes_compared / REST_BYTES + parts.len() as u64 / REST_PARTS));
            if !is_stale {
                let _ = timeout(rest - SOON, node.repairs.soon.notified()).await;
            }
        }
    }

    /// Repairs every range of these tables in the whole cluster. One that fails does not stop the others.
    pub(crate) async fn repair_now(self: &Rc<Self>, tables: &[TableId]) -> Result<Work, RepairError> {
        let _alone = self.node.repairs.asked.lock().await;
        let view = self.node.view();
        if view.metadata.change.is_some() {
            return Err(RepairError::Stale);
        }
        let parts: Vec<_> = tables.iter().flat_map(|&table| self.parts(&view, table, |_| true)).collect();
        let (next, failure) = (Cell::new(0), RefCell::new(None));
        let run = async |lane| {
            let mut work = Work::default();
            while let Some(part) = parts.get(next.replace(next.get() + 1)) {
                let leader =
                    Leader { core: self, metadata: view.metadata.clone(), part, lane, is_urgent: true };
                if let Err(error) = leader.repair(&mut work).await {
                    failure.borrow_mut().get_or_insert(error);
                }
            }
            work
        };
        let mut total = Work::default();
        join_all((1..=LANES).map(run)).await.into_iter().for_each(|work| total += work);
        failure.into_inner().map_or(Ok(total), Err)
    }

    /// The parts of a table whose replicas, in the ring's order, are `wanted`.
    fn parts(&self, view: &View, table: TableId, wanted: impl Fn(&[NodeIndex]) -> bool) -> Vec<Part> {
        let Some(route) = view.route_of(table).filter(|route| !route.spread.has_one_replica()) else {
            return Vec::new();
        };
        let placement = &route.spread.layouts[0].placement;
        let mut by_replicas: BTreeMap<Vec<NodeIndex>, Vec<(Token, Token)>> = BTreeMap::new();
        let mut next = Some(Token::MIN);
        while let Some(first) = next {
            let (last, replicas) = (placement.run_end(first), placement.replicas(first));
            if wanted(replicas) {
                let mut replicas = replicas.to_vec();
                replicas.sort_unstable();
                by_replicas.entry(replicas).or_default().extend(stretches(first, last));
            }
            next = last.successor();
        }

        let held = view.me.map(|me| placement.shares()[me.get()]).filter(|&share| share > 0.0);
        let bytes = self.node.store.usage().get(&table).map_or(0, |usage| usage.bytes);
        let bytes_a_token = bytes as f64 / held.unwrap_or(1.0) / 2f64.powi(64);
        let mut parts = Vec::new();
        for (replicas, stretches) in by_replicas {
            let (replicas, mut size): (Vec<_>, _) =
                (replicas.into_iter().map(|replica| view.id_of(replica)).collect(), PART_BYTES);
            for (first, last) in stretches {
                if size >= PART_BYTES {
                    parts.push(Part { table, ranges: Vec::new(), replicas: replicas.clone() });
                    size = 0.0;
                }
                size += bytes_a_token * (last.0 as f64 - first.0 as f64);
                let ranges: &mut Vec<TokenRange> = &mut parts.last_mut().expect("one was begun").ranges;
                let adjoining = ranges.pop_if(|range| range.end().successor() == Some(first));
                ranges.push(adjoining.map_or(first, |range| *range.start())..=last);
            }
        }
        parts
    }
}
