//! Erases the ranges that a node does not own.
//!
//! After each change a sweep frees their space. A node that has not finished that erases a range
//! before it gains it, since what it kept may have been deleted meanwhile (scylladb#14823).

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use gyre_ring::{NodeIndex, Placement, Token};
use gyre_storage::{Error, TableId, TokenRange};
use parking_lot::Mutex;
use tokio::sync::MutexGuard;

use super::pace::IDLE_STEP;
use crate::cluster::{Epoch, Metadata, Spread, View};
use crate::host::{Priority, Shelf};
use crate::node::Node;

const AFTER_FAILURE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Sweeps {
    /// The node holds nothing but what it owned under this fence.
    done: Mutex<Option<Epoch>>,
    /// Why the last sweep failed, if it did.
    failure: Mutex<Option<String>>,
    /// Held during a sweep, so that the node does not gain a range in the middle of one.
    running: tokio::sync::Mutex<()>,
    interrupted: AtomicBool,
    /// Set while the node has failed to erase what the running change would give it. It then serves
    /// all else, and the change cannot go on.
    unerased: AtomicBool,
}

impl Sweeps {
    pub fn done(&self) -> Option<Epoch> {
        *self.done.lock()
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    /// Stops any sweep, and keeps the next from starting until the guard is dropped.
    pub async fn hold(&self) -> MutexGuard<'_, ()> {
        self.interrupted.store(true, Relaxed);
        self.running.lock().await
    }

    #[inline]
    pub fn has_leftovers(&self) -> bool {
        self.unerased.load(Relaxed)
    }

    pub fn set_leftovers(&self, cause: Option<&Error>) {
        self.unerased.store(cause.is_some(), Relaxed);
        if let Some(cause) = cause {
            tracing::error!("cannot erase the ranges that this node is to gain: {cause}");
            *self.failure.lock() = Some(cause.to_string());
        }
    }
}

impl View {
    /// For each table, the ranges that this node holds in the new ring only.
    pub(crate) fn gains(&self) -> Vec<(TableId, Arc<[TokenRange]>)> {
        self.ranges(|spread, me| {
            let gained = spread.moves().iter().filter(|range| range.newcomers().any(|node| node == me));
            gained.map(|range| range.first..=range.last).collect()
        })
    }

    fn ranges(
        &self,
        of: impl Fn(&Spread, NodeIndex) -> Vec<TokenRange>,
    ) -> Vec<(TableId, Arc<[TokenRange]>)> {
        let mut all = Vec::new();
        for (me, (spread, tables)) in
            self.me.into_iter().flat_map(|me| self.spreads().map(move |spread| (me, spread)))
        {
            let ranges: Arc<[_]> = of(spread, me).into();
            all.extend(
                tables.into_iter().filter(|_| !ranges.is_empty()).map(|table| (table, ranges.clone())),
            );
        }
        all
    }
}

impl Node {
    /// Whether the node may hold stale data for this token, and so must not act as its replica.
    #[inline]
    pub(crate) fn has_leftovers_at(&self, table: TableId, token: Token) -> bool {
        let is_there = |(of, ranges): &(TableId, Arc<[TokenRange]>)| {
            *of == table && ranges.iter().any(|range| range.contains(&token))
        };
        self.progress.sweeps.has_leftovers() && self.view().gains().iter().any(is_there)
    }

    pub(crate) async fn sweep_when_due(self: &Arc<Self>) -> ! {
        let sweeps = &self.progress.sweeps;
        let due = || {
            let view = self.view();
            let Metadata { fence, ref change, .. } = *view.metadata;
            let is_at_rest = change.is_none() && self.ledger.adopted() >= fence && view.me.is_some();
            (is_at_rest && sweeps.done() < Some(fence)).then_some(view)
        };
        loop {
            self.until(due).await;
            let alone = sweeps.running.lock().await;
            let Some(view) = due() else { continue };
            sweeps.interrupted.store(false, Relaxed);
            *sweeps.failure.lock() = None;
            let foreign = view.ranges(|spread, me| Placement::ranges_without(&[&spread.old().placement], me));
            match self.erase(foreign, Priority::Background).await {
                Ok(()) => {
                    let host = self.host.clone();
                    self.offload(Priority::Background, move |_| host.notes(Shelf::Copies).clear()).await;
                    *sweeps.done.lock() = Some(view.metadata.fence);
                }
                Err(Error::Interrupted) => {}
                Err(error) => {
                    drop(alone);
                    self.complain(&error);
                    *sweeps.failure.lock() = Some(error.to_string());
                    tokio::time::sleep(AFTER_FAILURE).await;
                }
            }
        }
    }

    /// No write for the ranges can be under way. A table that fails does not hold up the others.
    pub(crate) async fn erase(
        self: &Arc<Self>,
        all: Vec<(TableId, Arc<[TokenRange]>)>,
        priority: Priority,
    ) -> Result<(), Error> {
        let mut result = Ok(());
        for (table, ranges) in all {
            let node = self.clone();
            let next_step = move || match priority {
                Priority::Urgent => Some(IDLE_STEP),
                Priority::Background => {
                    Some(node.next_step()).filter(|_| !node.progress.sweeps.interrupted.load(Relaxed))
                }
            };
            let erase = async {
                if self.store.holds_in_memory(table, &ranges)? {
                    self.flush(table).await?;
                }
                self.offload(priority, move |store| store.erase(table, &ranges, next_step)).await
            };
            match erase.await {
                Ok(()) | Err(Error::NoTable(_)) => {}
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => result = Err(error),
            }
        }
        result
    }
}
