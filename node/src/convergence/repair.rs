//! Leads the repair of some ranges that have the same replicas. Any node can, a replica or not.
//!
//! Replicas first compare digests of chunks, then digests of the rows in chunks that differ. Only rows
//! that still differ are fetched, and each replica is sent only what it lacks. They go on taking writes
//! meanwhile: what they had at the start, they still have when it is compared.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use gyre_ring::HostId;
use gyre_storage::{Mutation, Page, Seconds, Span, TableId, TokenRange, compare};
use tokio::time::sleep;

use super::mend::{RepairAnswer, RepairStep, SessionId};
use crate::cluster::Metadata;
use crate::core::Core;
use crate::link::{Answer, Control, Reply};

const CHUNK_BYTES: u32 = 16 << 10;
/// A request names no more spans than this, and so many that differ are mended before the next are sought.
const MOST_SPANS: usize = 1024;
const MEND_BYTES: usize = 1 << 20;
/// A replica may have to flush first.
const PATIENCE: Duration = Duration::from_secs(60);
/// An automatic repair takes effect on all replicas at once, so many seconds after it has ended.
const NOTICE: u64 = 3;
/// How many bytes a second an automatic repair goes through, with clients about and without.
const BUSY_RATE: f64 = (8 << 20) as f64;
const IDLE_RATE: f64 = (128 << 20) as f64;

/// Ranges of one table that have the same replicas, and are repaired or not as a whole.
pub(super) struct Part {
    pub table: TableId,
    pub ranges: Vec<TokenRange>,
    pub replicas: Vec<HostId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Work {
    pub ranges: u64,
    /// On one replica.
    pub bytes_compared: u64,
    pub rows_sent: u64,
}

impl std::ops::AddAssign for Work {
    fn add_assign(&mut self, more: Self) {
        self.ranges += more.ranges;
        self.bytes_compared += more.bytes_compared;
        self.rows_sent += more.rows_sent;
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RepairError {
    #[error("the ring is changing, or a table was dropped")]
    Stale,
    #[error("{0} is down, or does not answer")]
    Silent(String),
    #[error("{0} failed: {1}")]
    Failed(String, String),
}

pub(super) struct Leader<'a> {
    pub core: &'a Rc<Core>,
    pub metadata: Arc<Metadata>,
    pub part: &'a Part,
    pub lane: u8,
    /// An operator waits for it. Else it gives way to clients, and passes over what has not changed.
    pub is_urgent: bool,
}

struct Session<'a> {
    leader: Leader<'a>,
    id: SessionId,
    /// The replicas that are up.
    replicas: Vec<HostId>,
    work: &'a mut Work,
}

impl Leader<'_> {
    /// The replicas that are up are made equal even if others are not, but nothing then counts as repaired.
    pub async fn repair(self, work: &mut Work) -> Result<(), RepairError> {
        let (node, part) = (&self.core.node, self.part);
        let (replicas, down): (Vec<_>, Vec<_>) = part.replicas.iter().partition(|&&id| node.is_up(id));
        let absence = down.first().map(|&id| RepairError::Silent(self.metadata.name_of(id)));
        if replicas.len() < 2 {
            return absence.map_or(Ok(()), Err);
        }
        let (id, is_urgent) =
            (SessionId { lane: self.lane, nonce: node.host.random() as u64 }, self.is_urgent);
        let mut session = Session { leader: self, id, replicas, work };
        let begin =
            RepairStep::Begin { session: id, table: part.table, ranges: part.ranges.clone(), is_urgent };
        let begun = session.ask_all(begin).await?;
        if is_urgent
            || !begun.iter().all(|answer| matches!(answer, RepairAnswer::Begun { is_unchanged: true }))
        {
            session.make_equal().await?;
        }
        absence.map_or(Ok(()), Err)?;
        let from = Seconds(if is_urgent { 0 } else { node.wall.seconds().0 + NOTICE });
        session.ask_all(RepairStep::End { session: id, from }).await?;
        session.work.ranges += part.ranges.len() as u64;
        Ok(())
    }
}

impl Session<'_> {
    async fn make_equal(&mut self) -> Result<(), RepairError> {
        let mut spans: Vec<_> = self.leader.part.ranges.iter().map(Span::from).collect();
        let mut rows = Vec::new();
        while !spans.is_empty() {
            let mut chunks = self.narrow(&mut spans, CHUNK_BYTES).await?;
            while !chunks.is_empty() {
                rows.extend(self.narrow(&mut chunks, 0).await?);
                if rows.len() >= MOST_SPANS {
                    self.exchange(std::mem::take(&mut rows)).await?;
                }
            }
        }
        self.exchange(rows).await
    }

    /// Takes some of the first spans, and returns the parts of them that differ.
    async fn narrow(&mut self, spans: &mut Vec<Span>, chunk_bytes: u32) -> Result<Vec<Span>, RepairError> {
        let Leader { core, part, is_urgent, .. } = self.leader;
        let (first, now) = (spans[..spans.len().min(MOST_SPANS)].to_vec(), core.node.wall.seconds());
        let answers = self
            .ask_all(RepairStep::Digest { table: part.table, spans: first, chunk_bytes, now, is_urgent })
            .await?;
        let digest = |answer| if let RepairAnswer::Digest(digest) = answer { Some(digest) } else { None };
        let digests: Vec<_> = answers.into_iter().map(digest).collect::<Option<_>>().ok_or_else(malformed)?;
        let bytes = digests.iter().map(|digest| digest.bytes).max().unwrap_or(0);
        self.work.bytes_compared += if chunk_bytes > 0 { bytes } else { 0 };
        if !is_urgent {
            let rate = if core.node.is_busy() { BUSY_RATE } else { IDLE_RATE };
            sleep(Duration::from_secs_f64((bytes as f64 / rate).min(PATIENCE.as_secs_f64()))).await;
        }
        compare(spans, &digests).ok_or_else(malformed)
    }

    async fn exchange(&mut self, mut spans: Vec<Span>) -> Result<(), RepairError> {
        let Leader { core, part, .. } = self.leader;
        while !spans.is_empty() {
            let (birth, mut lease) = (core.routes(), core.memory.nothing());
            let mut lacking: Vec<Vec<Mutation>> = self.replicas.iter().map(|_| Vec::new()).collect();
            while !spans.is_empty() && lease.bytes() < MEND_BYTES {
                let first = spans[..spans.len().min(MOST_SPANS)].to_vec();
                let asked = first.len();
                let answers = self.ask_all(RepairStep::Gather { table: part.table, spans: first }).await?;
                let pages = answers.iter().map(|answer| match answer {
                    RepairAnswer::Gathered(page) if page.is_well_formed() => Ok(page),
                    _ => Err(malformed()),
                });
                let (lacks, resume) = Page::reconcile(&pages.collect::<Result<Vec<_>, _>>()?);
                match resume {
                    Some(resume) => Span::resume(&mut spans, resume),
                    None => drop(spans.drain(..asked)),
                }
                for (all, more) in lacking.iter_mut().zip(lacks) {
                    lease.settle(
                        lease.bytes()
                            + more.iter().map(|mutation| mutation.as_ref().bytes().len()).sum::<usize>(),
                    );
                    all.extend(more);
                }
            }
            let rows = lacking
                .iter()
                .flatten()
                .map(|mutation| mutation.as_ref().partition().rows().count().max(1) as u64)
                .sum::<u64>();
            let mends = self.replicas.iter().zip(lacking).filter(|(_, mutations)| !mutations.is_empty());
            let born = birth.view.metadata.epoch;
            try_join_all(mends.map(|(&replica, mutations)| {
                self.ask(replica, RepairStep::Mend { session: self.id, born, mutations })
            }))
            .await?;
            self.work.rows_sent += rows;
        }
        Ok(())
    }

    async fn ask_all(&self, step: RepairStep) -> Result<Vec<RepairAnswer>, RepairError> {
        try_join_all(self.replicas.iter().map(|&replica| self.ask(replica, step.clone()))).await
    }

    async fn ask(&self, replica: HostId, step: RepairStep) -> Result<RepairAnswer, RepairError> {
        let Leader { core, metadata, .. } = &self.leader;
        let member = &metadata.members[&replica];
        match core.ask(member.peer(), metadata, Control::Repair(step), PATIENCE).await {
            None => Err(RepairError::Silent(member.name())),
            Some(Reply::Failed(cause) | Reply::Declined(cause)) => {
                Err(RepairError::Failed(member.name(), cause))
            }
            Some(reply) => match reply.into_answer() {
                Some(Answer::Repair(answer)) => Ok(answer),
                _ => {
                    core.fetch(member.peer()).await;
                    Err(RepairError::Stale)
                }
            },
        }
    }
}

fn malformed() -> RepairError {
    RepairError::Failed("a replica".into(), "its answer is malformed".into())
}
