//! Finishes the decrees that a replica has accepted and not applied, so that the floor can make them void.
//!
//! A decree that was chosen is either applied by all that accepted it, and so by a quorum, or is
//! found here by one of them.

use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use gyre_ring::{Placement, Token};
use gyre_storage::{Error, Key, Position, Read, Scope, Seconds, Slice, Store, TableId, Wait};
use tokio::time::Instant;

use super::decree::Votes;
use super::{Agreement, Errand, Levels, Operation};
use crate::cluster::{Epoch, View, votes_of};
use crate::core::Core;
use crate::host::Priority;
use crate::link::DEADLINE;

/// After going through its votes, a node rests for a second for each so many bytes.
const BYTES_A_SECOND: u64 = 8 << 20;

impl Agreement {
    /// What the last process had closed is not known, so all is.
    pub fn since(epoch: Epoch) -> Self {
        Self { closed: epoch.0.into(), ..Self::default() }
    }
}

impl Core {
    /// The epoch before which all that this node has accepted is settled. If that is not beyond `needed`,
    /// it first tries to make it the current one.
    pub(crate) async fn settle_votes(self: &Rc<Self>, needed: Epoch) -> Epoch {
        let mut settled = self.node.agreement.settled.lock().await;
        let view = self.node.view();
        // Votes that were copied here since may be older.
        if settled.0 < view.metadata.fence {
            settled.0 = view.metadata.floor;
        }
        if settled.0 <= needed
            && settled.1.is_none_or(|rested| rested <= Instant::now())
            && view.metadata.change.is_none()
        {
            let mut bytes = 0;
            if self.go_through_votes(&view, &mut bytes).await {
                settled.0 = view.metadata.epoch;
            }
            settled.1 = Some(Instant::now() + Duration::from_secs(bytes / BYTES_A_SECOND));
        }
        settled.0
    }

    async fn go_through_votes(self: &Rc<Self>, view: &View, bytes: &mut u64) -> bool {
        let (agreement, epoch) = (&self.node.agreement, view.metadata.epoch);
        agreement.closed.fetch_max(epoch.0, SeqCst);
        self.node.finish_writes().await;
        for route in view.tables.values() {
            let placement: &Placement = &route.spread.layouts[0].placement;
            let owns = |key: &Key| view.me.is_some_and(|me| placement.replicas(key.token).contains(&me));
            let (table, floor) = (route.storage, view.metadata.floor);
            let mut next = Some(Position::before(Token::MIN));
            while let Some(from) = next {
                let scan = move |store: &Store| unsettled(store, table, from, floor, epoch);
                let (errands, size);
                (errands, size, next) = match self.node.offload(Priority::Background, scan).await {
                    Ok(found) => found,
                    Err(Error::NoTable(_)) => break,
                    Err(error) => {
                        self.node.complain(&error);
                        return false;
                    }
                };
                *bytes += size as u64;
                for errand in errands.into_iter().filter(|errand| owns(errand.operation.key())) {
                    if self.enqueue(errand, DEADLINE).await.is_err() {
                        return false;
                    }
                }
            }
        }
        true
    }
}

/// Goes through one page of votes. Returns a round for each that needs one, its size, and where to go on.
fn unsettled(
    store: &Store,
    table: TableId,
    from: Position,
    floor: Epoch,
    before: Epoch,
) -> Result<(Vec<Errand>, usize, Option<Position>), Error> {
    let scope = Scope::Range { from, last: Token::MAX };
    let read = Read {
        table: votes_of(table),
        scope,
        slice: Slice::all(),
        reversed: false,
        rows: u32::MAX,
        now: Seconds(0),
    };
    let page = store.read(&read, Wait::ForDisk)?;
    let errands = page.partitions().filter_map(|(key, partition)| {
        let votes = Some(Votes::read(Some(partition), floor)).filter(|votes| !votes.is_applied())?;
        let decree = votes.accepted().ok()??.value;
        decree.writes.iter().any(|(born, _)| (floor..before).contains(born)).then(|| Errand {
            table,
            operation: Operation::Read(key.to_key(), Vec::new()),
            levels: Levels { serial: decree.level, write: decree.level },
        })
    });
    Ok((errands.collect(), page.size(), page.resume))
}
