//! Operations that must read before they write: conditional writes, serial reads and counters.
//!
//! Each runs on a replica of its partition, where those for one partition [queue] and are then done
//! many at a time: conditions by a [round] of Paxos, and [counter]s on that replica's own shard.
//! A replica that meets a rival for a partition sends what comes next to the first replica that is up,
//! so that under contention there is one queue, and nobody duels.

mod acceptor;
mod counter;
mod decree;
mod lock;
mod queue;
mod round;
mod settle;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

pub(crate) use acceptor::{Motion, Vote};
use bincode::{Decode, Encode};
pub(crate) use counter::Spell;
use gyre_query::{Conditional, Increment, Table, Verdict};
use gyre_ring::{Consistency, NodeIndex, Shortfall};
use gyre_storage::{Key, Page, Read, TableId};

use tokio::time::{Instant, sleep_until};

use crate::clock::MOST_SKEW;
use crate::cluster::Epoch;
use crate::coordinator::{ATTEMPTS, Nodes, Quorum, Target};
use crate::core::{Core, Routes};
use crate::error::{RequestError, Unfinished, WriteKind};
use crate::link::{Caller, DEADLINE, Event, Reply, Request};
use crate::node::Phase;

/// An operation that is sent to another replica is not begun there after so long.
const FORWARDED: Duration = Duration::from_secs(4);

/// What all of a node's cores share.
#[derive(Default)]
pub(crate) struct Agreement {
    queues: queue::Queues,
    rivalries: queue::Rivalries,
    locks: lock::Locks,
    /// No ballot of an earlier epoch is promised or accepted any more.
    closed: AtomicU64,
    /// All that this node has accepted in earlier epochs is on a quorum, or can never be chosen.
    /// With the time at which it may look again.
    settled: tokio::sync::Mutex<(Epoch, Option<Instant>)>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Operation {
    Conditional(Arc<Conditional>),
    /// Reads of one partition, all at one point of its history. With none, it only finishes earlier writes.
    Read(Key, Vec<Read>),
    Increment(Arc<Increment>),
}

/// An operation, and how many replicas it needs.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Errand {
    pub table: TableId,
    pub operation: Operation,
    pub levels: Levels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Levels {
    /// Who must agree.
    pub serial: Consistency,
    /// Who must have applied a write before it is acknowledged.
    pub write: Consistency,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Done {
    Verdict(Verdict),
    Pages(Vec<Page>),
    Counted,
}

/// After all but the last, nothing was written.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Failure {
    /// Another replica may do better.
    Elsewhere(String),
    /// The table's storage is gone, with whatever was written to it.
    Gone,
    Invalid(String),
    Unavailable(Consistency, Shortfall),
    Unread(Unfinished),
    Unknown(Unfinished),
}

pub(crate) type Outcome = Result<Done, Failure>;

impl Agreement {
    /// A node that stopped before this would leave other nodes' clients not knowing what became of their writes.
    pub fn is_idle(&self) -> bool {
        self.queues.is_empty()
    }
}

impl Operation {
    fn key(&self) -> &Key {
        match self {
            Self::Conditional(conditional) => conditional.key(),
            Self::Read(key, _) => key,
            Self::Increment(increment) => increment.key(),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Conditional(conditional) => conditional.size(),
            Self::Read(key, reads) => key.bytes.len() + size_of_val(&reads[..]),
            Self::Increment(increment) => increment.size(),
        }
    }
}

impl Failure {
    /// Of a read that came before any write.
    fn of_read(error: RequestError) -> Self {
        match error {
            RequestError::Unavailable { level, count } => Self::Unavailable(level, count),
            RequestError::Read(unfinished) => Self::Unread(unfinished),
            RequestError::Truncated => Self::Gone,
            RequestError::Query(error) => Self::Invalid(error.to_string()),
            other => Self::Elsewhere(other.to_string()),
        }
    }

    fn into_error(self, operation: &Operation) -> RequestError {
        match (self, operation) {
            (Self::Elsewhere(cause), _) => RequestError::Declined(cause),
            (Self::Gone, _) => RequestError::Truncated,
            (Self::Invalid(message), _) => RequestError::invalid(message),
            (Self::Unavailable(level, count), _) => RequestError::Unavailable { level, count },
            (Self::Unread(unfinished) | Self::Unknown(unfinished), Operation::Read(..)) => {
                RequestError::Read(unfinished)
            }
            (Self::Unread(unfinished), _) => {
                RequestError::Declined(RequestError::Read(unfinished).to_string())
            }
            (Self::Unknown(unfinished), Operation::Increment(_)) => {
                RequestError::Write(unfinished, WriteKind::Counter)
            }
            (Self::Unknown(unfinished), _) => RequestError::Write(unfinished, WriteKind::Conditional),
        }
    }
}

impl Core {
    /// Has some replica do the operation, once.
    pub(crate) async fn agree(
        self: &Rc<Self>,
        table: &Table,
        operation: Operation,
        levels: Levels,
    ) -> Result<Done, RequestError> {
        let mut errand = Errand { table: table.storage, operation, levels };
        let (mut failure, mut passed_over) = (Failure::Gone, Vec::new());
        for _ in 0..ATTEMPTS {
            let routes = self.routes();
            let route = routes.route(Target::Table(table))?;
            errand.table = route.storage;
            let is_counted = matches!(errand.operation, Operation::Increment(_));
            let (token, level) =
                (errand.operation.key().token, if is_counted { levels.write } else { levels.serial });
            let mut quorum = Quorum::new(&routes.view, &route.spread.layouts, token, level);
            let mut able: Nodes =
                quorum.live(&routes).map_err(|count| RequestError::Unavailable { level, count })?;
            let readers = route.spread.layouts[0].placement.replicas(token);
            able.retain(|&mut node| {
                readers.contains(&node)
                    && quorum.wants(node)
                    && !passed_over.contains(&routes.view.id_of(node))
            });
            if is_counted {
                able.sort_by_key(|&node| !routes.view.is_near(node));
            }
            let own = routes.view.me.filter(|me| able.contains(me));
            let own = own.filter(|_| is_counted || !self.node.agreement.rivalries.has(token));
            let Some(replica) = own.or(able.first().copied()) else { break };
            let outcome = match routes.view.me == Some(replica) {
                true => self.enqueue(errand.clone(), DEADLINE).await,
                false => self.forward(&routes, replica, &errand, level).await,
            };
            failure = match outcome {
                Ok(done) => return Ok(done),
                Err(failure) => failure,
            };
            match failure {
                Failure::Gone => Box::pin(self.heed(&routes, replica)).await,
                Failure::Elsewhere(_) => passed_over.push(routes.view.id_of(replica)),
                _ => break,
            }
        }
        Err(failure.into_error(&errand.operation))
    }

    async fn forward(
        self: &Rc<Self>,
        routes: &Routes,
        to: NodeIndex,
        errand: &Errand,
        level: Consistency,
    ) -> Outcome {
        let link = routes.link(self, to);
        // What is sent over a link that then turns out dead may have arrived, for all that this node can tell.
        if !link.is_ready().await {
            return Err(Failure::Elsewhere(format!("{} does not answer", routes.view.member(to).name())));
        }
        let (call, void) = (self.calls.open(2 * DEADLINE), Instant::now() + FORWARDED + 2 * MOST_SKEW);
        let expires = self.node.wall.micros() + FORWARDED.as_micros() as i64;
        link.call(&call, 0, &routes.view.metadata, &Request::Errand(Box::new(errand.clone()), expires));
        loop {
            return match call.next().await {
                Event::Slow => continue,
                Event::Reply(_, Reply::Outcome(outcome)) => match *outcome {
                    Ok(Done::Pages(pages)) if !pages.iter().all(Page::is_well_formed) => break,
                    outcome => outcome,
                },
                Event::Reply(_, Reply::Stale) => Err(Failure::Gone),
                Event::Reply(_, Reply::Declined(cause)) => Err(Failure::Elsewhere(cause)),
                _ => break,
            };
        }
        match errand.operation {
            Operation::Read(..) => {
                Err(Failure::Elsewhere(format!("{} did not answer", routes.view.member(to).name())))
            }
            Operation::Increment(_) => Err(Failure::Unknown(Unfinished::unanswered(level))),
            // A serial read that follows the error must settle it, so it cannot be left waiting in a queue.
            Operation::Conditional(_) => {
                sleep_until(void).await;
                Err(Failure::Unknown(Unfinished::unanswered(level)))
            }
        }
    }

    /// `expires` is in microseconds since 1970.
    pub(crate) fn run_errand(self: &Rc<Self>, errand: Errand, expires: i64, caller: Caller) {
        if self.routes().phase == Phase::Draining {
            return caller.reply(self, Reply::Declined("a replica is stopping".into()));
        }
        let mut lease = self.memory.nothing();
        lease.settle(3 * errand.operation.size());
        self.spawn(async move |core| {
            let left = Duration::from_micros(expires.saturating_sub(core.node.wall.micros()).max(0) as u64);
            let outcome = core.enqueue(errand, left.min(FORWARDED)).await;
            caller.reply(&core, Reply::Outcome(Box::new(outcome)));
            drop(lease);
        });
    }
}
