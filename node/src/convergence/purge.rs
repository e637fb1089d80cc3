//! Decides which tombstones compaction may purge, so that deleted data never returns.
//!
//! That every replica has a tombstone is not enough: a write that it hides may still be on its way, in a
//! socket, a paused process, a hint, a batch record or a decree. So each write carries the epoch of its
//! birth, and replicas refuse those that were born before the cluster's *floor*:
//!
//! 1. A node notes which of its files a repair has covered.
//! 2. It learns the latest epoch that any member has reached. Every write that it must fear was born by then.
//! 3. Each member finishes what it can, and tells the earliest birth that it still has under way.
//! 4. The floor is raised as far as they allow. Once it has passed that epoch, the files are *cleared*.
//!
//! No clock plays a part in this. Every member must answer, so nothing is cleared while one is down.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use gyre_query::Table;
use gyre_storage::{Coverage, Error, Purge, Seconds, Store, TableId};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::cluster::{BATCHES, Edit, Epoch, View, votes_of};
use crate::core::Core;
use crate::host::Priority;
use crate::link::{Answer, Control};
use crate::node::Node;
use crate::planted::Fault;

/// A node looks this often, for each so many members: each look may ask all of them.
const ROUND: Duration = Duration::from_secs(15);
const ROUND_MEMBERS: usize = 8;
/// A member may have to go through all its votes.
const PATIENCE: Duration = Duration::from_secs(30);
/// Requests that are under way end in a moment, so members are asked a few times.
const TRIES: u32 = 4;
const BETWEEN_TRIES: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Clearance {
    /// The fence that they hold under, and the files that are cleared.
    cleared: Mutex<(Epoch, BTreeMap<TableId, Arc<Coverage>>)>,
    has_unsaved_repairs: AtomicBool,
    waiting: tokio::sync::Mutex<Option<Waiting>>,
}

/// Files that are cleared once the floor has passed `latest`.
struct Waiting {
    fence: Epoch,
    covered: BTreeMap<TableId, Arc<Coverage>>,
    latest: Epoch,
}

impl Clearance {
    pub(super) fn note_repair(&self) {
        self.has_unsaved_repairs.store(true, Relaxed);
    }
}

impl Node {
    /// What compaction may drop from a table.
    pub(crate) fn purge(&self, table: &Table) -> Purge {
        let (view, (fence, cleared)) = (self.view(), &*self.clearance.cleared.lock());
        let cleared = cleared.get(&table.storage).filter(|_| *fence == view.metadata.fence);
        Purge {
            until: self.wall.seconds().0.checked_sub(table.gc_grace_seconds.into()).map(Seconds),
            cleared: cleared.cloned().unwrap_or_default(),
            void_before: None,
            columns: table.dropped_columns(),
        }
    }

    /// The same for votes and batch records.
    pub(crate) fn purge_below_floor(&self) -> Purge {
        Purge { void_before: Some(self.floor().into()), ..Purge::default() }
    }
}

impl Core {
    pub(crate) async fn clear_when_due(self: &Rc<Self>) -> ! {
        let node = &self.node;
        loop {
            sleep(ROUND * node.view().metadata.members.len().div_ceil(ROUND_MEMBERS).max(1) as u32).await;
            let clear = async {
                if node.clearance.has_unsaved_repairs.swap(false, Relaxed) {
                    node.offload(Priority::Background, Store::save).await?;
                }
                for route in node.view().tables.values().filter(|route| route.spread.has_one_replica()) {
                    self.flush_the_dead(route.storage, false).await?;
                }
                self.clear_for_purge().await
            };
            clear.await.unwrap_or_else(|error| node.complain(&error));
            node.upkeep.files_changed();
        }
    }

    /// Clears the files that can be, if that would let anything be dropped.
    pub(crate) async fn clear_for_purge(self: &Rc<Self>) -> Result<(), Error> {
        let node = &self.node;
        let mut waiting = node.clearance.waiting.lock().await;
        let view = node.view();
        let (fence, is_planted) = (view.metadata.fence, Fault::PurgeWithoutRepair.is_planted());
        let is_whole = view.metadata.joined().all(|member| node.is_up(member.node.id));
        if view.metadata.change.is_some() || node.wall.fault().is_some() || !(is_whole || is_planted) {
            return Ok(());
        }
        // Members may take long to get ready, and would never catch up if each try asked for more.
        if let Some(earlier) = waiting.take().filter(|earlier| earlier.fence == fence) {
            *waiting = self.try_to_clear(earlier).await;
        }
        let (owner, shared) = (node.clone(), view.clone());
        if waiting.is_none()
            && let Some(covered) =
                node.offload(Priority::Background, move |store| candidates(&owner, store, &shared)).await?
        {
            if is_planted {
                *node.clearance.cleared.lock() = (fence, covered);
            } else if let Some(latest) = self.latest_epoch(&view).await {
                *waiting = self.try_to_clear(Waiting { fence, covered, latest }).await;
            }
        }
        Ok(())
    }

    /// Gives it back if the floor cannot be raised far enough yet.
    async fn try_to_clear(self: &Rc<Self>, waiting: Waiting) -> Option<Waiting> {
        if self.raise_floor(waiting.fence, waiting.latest).await.is_none() {
            return Some(waiting);
        }
        *self.node.clearance.cleared.lock() = (waiting.fence, waiting.covered);
        None
    }

    /// No write so far was born after this.
    async fn latest_epoch(self: &Rc<Self>, view: &View) -> Option<Epoch> {
        let reports = self.reports(&view.metadata).await;
        let reached = view.metadata.joined().map(|member| Some(reports.get(&member.node.id)?.adopted));
        reached.collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    async fn raise_floor(self: &Rc<Self>, fence: Epoch, latest: Epoch) -> Option<()> {
        let node = &self.node;
        // It could not store a new epoch, and would stop serving reads.
        if self.health_of_all(&node.view().metadata).await.values().any(|health| health.cannot_store) {
            return None;
        }
        // An entry that changes nothing starts a new epoch.
        let raise = async |floor: Epoch| {
            let edits = |now: &Arc<View>| {
                let now = &now.metadata;
                let is_due = now.fence == fence && (now.floor < floor || now.epoch <= latest);
                Ok((is_due.then(|| Edit::Floor(now.floor.max(floor))).into_iter().collect(), ()))
            };
            self.propose(edits).await.ok()
        };
        raise(Epoch(0)).await?;
        let settle = Control::Settle(latest);
        for _ in 0..TRIES {
            let metadata = node.view().metadata.clone();
            if metadata.floor <= latest && metadata.fence == fence {
                let replies: Vec<_> =
                    self.ask_each(metadata.joined(), &metadata, &settle, PATIENCE).collect().await;
                let allowed = replies.into_iter().map(|(_, reply)| match reply?.into_answer()? {
                    Answer::Settled(epoch) => Some(epoch),
                    _ => None,
                });
                let floor = allowed.min()??;
                if floor > metadata.floor {
                    raise(floor).await?;
                }
            }
            self.settled().await;
            match &*node.view().metadata {
                now if now.fence != fence => return None,
                now if now.floor > latest && node.ledger.adopted() >= now.epoch => return Some(()),
                _ => sleep(BETWEEN_TRIES).await,
            }
        }
        None
    }

    /// The highest floor that would refuse nothing which this node has to deliver. It should pass `needed`.
    pub(crate) async fn settle(self: &Rc<Self>, needed: Epoch) -> Epoch {
        let (node, settled) = (&self.node, self.settle_votes(needed).await);
        // In this order, since a request that ends may leave a record or a hint.
        let cores = node.cores.iter().map(|core| core.run(async |core| Ok(core.oldest_routes())));
        let requests = join_all(cores).await.into_iter().map(Result::unwrap_or_default).min();
        [requests, node.batches.oldest(), node.hints.oldest()].into_iter().flatten().fold(settled, Epoch::min)
    }
}

/// What repairs have covered by now, unless there is nothing to gain by clearing it. Blocks.
fn candidates(
    node: &Node,
    store: &Store,
    view: &View,
) -> Result<Option<BTreeMap<TableId, Arc<Coverage>>>, Error> {
    let usage = store.usage();
    let has_files = |table| usage.get(&table).is_some_and(|usage| usage.files > 0);
    let (mut covered, mut is_worthwhile) = (BTreeMap::new(), has_files(BATCHES));
    for (spread, owned) in view.owned() {
        let is_sole = spread.has_one_replica() || Fault::PurgeWithoutRepair.is_planted();
        for table in view.tables_of(spread) {
            let coverage = match store.clearance(table.storage, &owned, is_sole, node.wall.seconds()) {
                Err(Error::NoTable(_)) => continue,
                coverage => coverage?,
            };
            is_worthwhile |= has_files(votes_of(table.storage))
                || store.gains_by(table.storage, &node.purge(table), &coverage);
            covered.insert(table.storage, Arc::new(coverage));
        }
    }
    Ok(is_worthwhile.then_some(covered))
}
