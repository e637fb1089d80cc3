//! A replica's side of a repair. [`gyre_storage::Repair`] does the work; this checks that the ring stands still.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bincode::{Decode, Encode};
use gyre_ring::HostId;
use gyre_storage::{Digest, Error, Mutation, Page, Repair, Seconds, Span, Store, TableId, TokenRange};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cluster::Epoch;
use crate::core::{Core, detached};
use crate::host::Priority;
use crate::link::{Answer, Reply};

/// Automatic repairs make a table flush no more often than this.
const BETWEEN_FLUSHES: Duration = Duration::from_secs(10);
const AFTER_URGENT: Duration = Duration::from_secs(2);

/// A node runs a few repairs at a time, each in a lane of its own.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub(crate) struct SessionId {
    pub lane: u8,
    pub nonce: u64,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum RepairStep {
    Begin { session: SessionId, table: TableId, ranges: Vec<TokenRange>, is_urgent: bool },
    Digest { table: TableId, spans: Vec<Span>, chunk_bytes: u32, now: Seconds, is_urgent: bool },
    Gather { table: TableId, spans: Vec<Span> },
    Mend { session: SessionId, born: Epoch, mutations: Vec<Mutation> },
    End { session: SessionId, from: Seconds },
}

#[derive(Debug, Encode, Decode)]
pub(crate) enum RepairAnswer {
    Begun { is_unchanged: bool },
    Digest(Digest),
    Gathered(Page),
    Done,
}

/// A leader, and one of its lanes.
type Lane = (Option<HostId>, u8);

#[derive(Default)]
pub(crate) struct Sessions {
    /// With their nonces.
    open: Mutex<BTreeMap<Lane, (u64, Repair)>>,
    /// When an operator's repair was last at work here.
    urgent: Mutex<Option<Instant>>,
    flushed: Mutex<BTreeMap<TableId, Instant>>,
    /// Held while a mend is written, which the fence and the floor wait for as they do for other writes.
    pub mending: tokio::sync::Mutex<()>,
}

impl Sessions {
    /// An automatic repair would only do again what an operator's does.
    fn has_turn(&self, is_urgent: bool) -> bool {
        let mut urgent = self.urgent.lock();
        if is_urgent {
            *urgent = Some(Instant::now());
        }
        is_urgent || urgent.is_none_or(|at| at.elapsed() > AFTER_URGENT)
    }

    fn take(&self, leader: Option<HostId>, session: SessionId) -> Result<Repair, Error> {
        let mut open = self.open.lock();
        let is_open = open.get(&(leader, session.lane)).is_some_and(|(nonce, _)| *nonce == session.nonce);
        let taken = is_open.then(|| open.remove(&(leader, session.lane))).flatten();
        taken.map(|(_, repair)| repair).ok_or(Error::Interrupted)
    }

    fn put(&self, leader: Option<HostId>, session: SessionId, repair: Repair) {
        self.open.lock().insert((leader, session.lane), (session.nonce, repair));
    }
}

impl Core {
    pub(crate) async fn take_repair_step(
        self: &Rc<Self>,
        leader: Option<HostId>,
        planned: Epoch,
        step: RepairStep,
    ) -> Reply {
        if let RepairStep::Digest { is_urgent, .. } = step
            && !self.node.sessions.has_turn(is_urgent)
        {
            return Reply::Declined("an operator's repair is under way".into());
        }
        let core = self.clone();
        let answer = detached(async move { core.repair_step(leader, planned, step).await }).await;
        match answer {
            // The ranges may have been given up and erased meanwhile.
            _ if !self.node.admits(planned) => Reply::Stale,
            Ok(answer) => Answer::Repair(answer).into(),
            Err(Error::NoTable(_)) => Reply::Stale,
            Err(Error::Interrupted) => Reply::Failed("it was restarted, or the repair took too long".into()),
            Err(error) => self.node.failure(&error),
        }
    }

    async fn repair_step(
        &self,
        leader: Option<HostId>,
        planned: Epoch,
        step: RepairStep,
    ) -> Result<RepairAnswer, Error> {
        let (node, sessions) = (&self.node, &self.node.sessions);
        let require =
            |holds: bool| if holds && node.admits(planned) { Ok(()) } else { Err(Error::Interrupted) };
        match step {
            RepairStep::Begin { session, table, ranges, is_urgent } => {
                require(ranges.iter().flat_map(|range| [range.start(), range.end()]).is_sorted())?;
                self.flush_the_dead(table, is_urgent).await?;
                let now = node.wall.seconds();
                let repair = node
                    .offload(Priority::Background, move |store| store.begin_repair(table, ranges, now))
                    .await?;
                let is_unchanged = repair.is_unchanged;
                sessions.put(leader, session, repair);
                Ok(RepairAnswer::Begun { is_unchanged })
            }
            RepairStep::Digest { table, spans, chunk_bytes, now, .. } => {
                require(Span::are_well_formed(&spans))?;
                let digest = move |store: &Store| store.digest(table, &spans, chunk_bytes, now);
                node.offload(Priority::Background, digest).await.map(RepairAnswer::Digest)
            }
            RepairStep::Gather { table, spans } => {
                require(Span::are_well_formed(&spans))?;
                node.offload(Priority::Background, move |store| store.gather(table, &spans))
                    .await
                    .map(RepairAnswer::Gathered)
            }
            RepairStep::Mend { session, born, mutations } => {
                let _mending = sessions.mending.lock().await;
                require(node.takes(born))?;
                let mut repair = sessions.take(leader, session)?;
                let mend = move |store: &Store| {
                    store.mend(&mut repair, mutations.iter().map(Mutation::as_ref)).map(|()| repair)
                };
                sessions.put(leader, session, node.offload(Priority::Background, mend).await?);
                Ok(RepairAnswer::Done)
            }
            RepairStep::End { session, from } => {
                let _mending = sessions.mending.lock().await;
                require(true)?;
                let repair = sessions.take(leader, session)?;
                let is_news = !repair.is_unchanged;
                node.offload(Priority::Background, move |store| store.end_repair(&repair, from)).await?;
                if is_news {
                    node.clearance.note_repair();
                    node.upkeep.files_changed();
                }
                Ok(RepairAnswer::Done)
            }
        }
    }

    /// Only files are covered by a repair, or purged.
    pub(super) async fn flush_the_dead(&self, table: TableId, is_urgent: bool) -> Result<(), Error> {
        let (node, flushed) = (&self.node, &self.node.sessions.flushed);
        flushed.lock().retain(|_, at| at.elapsed() < BETWEEN_FLUSHES);
        if node.store.has_dead_in_memory(table, node.wall.seconds())
            && (is_urgent || !flushed.lock().contains_key(&table))
        {
            flushed.lock().insert(table, Instant::now());
            node.flush(table).await?;
        }
        Ok(())
    }
}
