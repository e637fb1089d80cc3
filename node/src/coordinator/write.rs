//! Sends a mutation to every live replica, and waits for as many as its level needs.

use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use gyre_query::Table;
use gyre_ring::{Consistency, NodeIndex, Shortfall};
use gyre_storage::{Mutation, MutationRef, TableId};

use super::quorum::{Nodes, Quorum};
use super::{ATTEMPTS, tag_of};
use crate::core::{Core, Routes};
use crate::error::{RequestError, Unfinished};
use crate::link::{Call, DEADLINE, Event, LOCAL, Reply, Request};
use crate::replica::Waiter;

/// How many partitions of one batch are under way at once.
const CONCURRENT_WRITES: usize = 256;
const ROOM_RETRY: Duration = Duration::from_millis(1);

/// A mutation on its way to replicas.
#[derive(Clone, Copy)]
pub(super) struct Delivery<'a> {
    pub table: TableId,
    pub mutation: MutationRef<'a>,
    pub stamp: Option<i64>,
}

impl Core {
    /// `stamp` is the mutation's timestamp, if this node's clock made that.
    #[inline]
    pub(crate) async fn write(
        self: &Rc<Self>,
        table: &Table,
        mutation: &Mutation,
        stamp: Option<i64>,
        level: Consistency,
    ) -> Result<(), RequestError> {
        let mut unfinished = None;
        for _ in 0..ATTEMPTS {
            let routes = self.routes();
            let (storage, mut quorum, live) = match (plan(&routes, table, mutation, level), &unfinished) {
                (Ok(plan), _) => plan,
                (Err(error), None) => return Err(error),
                (Err(_), Some(_)) => break,
            };
            if !live.iter().all(|&replica| self.has_room(&routes, replica)) {
                Box::pin(self.make_room(&routes, &live)).await;
            }
            let call = self.calls.open(DEADLINE);
            let delivery = Delivery { table: storage, mutation: mutation.as_ref(), stamp };
            for replica in live {
                self.deliver(&routes, &call, replica, delivery);
            }
            let mut failure = None;
            let refuser = loop {
                match call.next().await {
                    Event::Reply(tag, Reply::Done) => {
                        quorum.record(routes.node_with(tag));
                        if quorum.shortfall().is_none() {
                            return Ok(());
                        }
                    }
                    Event::Reply(tag, Reply::Stale) => break Some(routes.node_with(tag)),
                    Event::Reply(_, Reply::Failed(cause)) => failure = Some(cause),
                    Event::Reply(..) | Event::Lost(_) | Event::Slow => {}
                    Event::Over => break None,
                }
            };
            unfinished = quorum.shortfall().map(|count| Unfinished { level, count, failure });
            let Some(refuser) = refuser else { break };
            Box::pin(self.heed(&routes, refuser)).await;
        }
        Err(RequestError::Write(unfinished.expect("a write that met its level has returned")))
    }

    /// Writes several partitions. None is sent unless all have replicas enough.
    pub(crate) async fn write_all(
        self: &Rc<Self>,
        mutations: &[(&Table, Mutation)],
        stamp: Option<i64>,
        level: Consistency,
    ) -> Result<(), RequestError> {
        let routes = self.routes();
        mutations.iter().try_for_each(|(table, mutation)| plan(&routes, table, mutation, level).map(drop))?;
        let writes = mutations.iter().map(|(table, mutation)| self.write(table, mutation, stamp, level));
        let mut writes = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES);
        while let Some(written) = writes.next().await {
            // Whatever became of this part, others may have applied.
            written.map_err(|error| match error {
                RequestError::Write(_) => error,
                RequestError::Unavailable { count, .. } => {
                    RequestError::Write(Unfinished { level, count, failure: None })
                }
                other => {
                    let count = Shortfall { required: 1, received: 0 };
                    RequestError::Write(Unfinished { level, count, failure: Some(other.to_string()) })
                }
            })?;
        }
        Ok(())
    }

    /// Sends a write that this node has refused to its replicas of today. Its coordinator may have met
    /// its level with others and stopped listening, and the write would then lack a copy for good.
    #[cold]
    pub(crate) fn pass_on(self: &Rc<Self>, table: TableId, mutation: MutationRef) {
        let (bytes, mut lease) = (mutation.bytes().to_vec(), self.memory.nothing());
        lease.settle(bytes.len());
        self.spawn(async move |core| {
            let _lease = lease;
            core.settled().await;
            let routes = core.routes();
            let route = routes.view.tables.values().find(|route| route.storage == table);
            let (Some(route), Some(mutation)) = (route, MutationRef::parse(&bytes)) else { return };
            let quorum =
                Quorum::new(&routes.view, &route.spread.layouts, mutation.key().token, Consistency::One);
            let call = core.calls.open(DEADLINE);
            for replica in quorum.replicas().into_iter().filter(|&replica| routes.is_up(replica)) {
                core.deliver(&routes, &call, replica, Delivery { table, mutation, stamp: None });
            }
        });
    }

    #[inline]
    fn has_room(self: &Rc<Self>, routes: &Routes, replica: NodeIndex) -> bool {
        if routes.view.me == Some(replica) {
            self.commits.has_room()
        } else {
            routes.link(self, replica).has_room()
        }
    }

    /// Keeps writers to the pace of the slowest replica, unless that has stopped altogether.
    pub(super) async fn make_room(self: &Rc<Self>, routes: &Routes, replicas: &[NodeIndex]) {
        let is_behind = |&replica: &NodeIndex| {
            !self.has_room(routes, replica)
                && (routes.view.me == Some(replica) || !routes.link(self, replica).is_stalled())
        };
        let room = async {
            while replicas.iter().any(is_behind) {
                tokio::time::sleep(ROOM_RETRY).await;
            }
        };
        let _ = tokio::time::timeout(DEADLINE, room).await;
    }

    /// Sends a mutation to one replica. One that has no room is left out, as if it were down.
    #[inline]
    pub(super) fn deliver(self: &Rc<Self>, routes: &Routes, call: &Call, to: NodeIndex, delivery: Delivery) {
        let Delivery { table, mutation, stamp } = delivery;
        let metadata = &routes.view.metadata;
        if routes.view.me != Some(to) {
            let link = routes.link(self, to);
            if link.has_room() {
                link.call(
                    call,
                    tag_of(to),
                    metadata,
                    &Request::Write { table, mutation: mutation.bytes(), stamp },
                );
            }
        } else if self.commits.has_room() {
            self.write_locally(
                metadata.epoch,
                table,
                mutation,
                Waiter::Local(call.expect(tag_of(to), LOCAL)),
            );
        }
    }
}

/// The table's storage, the count to reach, and the replicas that are up.
#[inline]
fn plan<'a>(
    routes: &'a Routes,
    table: &Table,
    mutation: &Mutation,
    level: Consistency,
) -> Result<(TableId, Quorum<'a>, Nodes), RequestError> {
    let route = routes.route(table)?;
    let mut quorum = Quorum::new(&routes.view, &route.spread.layouts, mutation.key().token, level);
    let mut live = quorum.replicas();
    live.retain(|replica| routes.is_up(*replica));
    match quorum.shortfall_of(&live) {
        Some(count) => Err(RequestError::Unavailable { level, count }),
        None => Ok((route.storage, quorum, live)),
    }
}
