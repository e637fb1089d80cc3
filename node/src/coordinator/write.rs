//! Sends a mutation to every live replica, and waits for as many as its level needs.
//!
//! Each replica that does not acknowledge it, before or after that, gets a hint.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use gyre_ring::{Consistency, NodeIndex};
use gyre_storage::{Mutation, MutationRef, TableId};

use super::quorum::{Nodes, Quorum};
use super::{ATTEMPTS, Target, tag_of};
use crate::cluster::Epoch;
use crate::core::{Core, Routes};
use crate::error::{RequestError, Unfinished, WriteKind};
use crate::link::{Call, DEADLINE, Event, LOCAL, Reply, Request};
use crate::planted::Fault;
use crate::replica::Waiter;
use crate::trace;

/// How many partitions of one batch are under way at once.
const CONCURRENT_WRITES: usize = 256;
const ROOM_RETRY: Duration = Duration::from_millis(1);

/// What stays with a write however often it is sent.
#[derive(Clone, Copy, Debug, bincode::Encode, bincode::Decode)]
pub(crate) struct Origin {
    /// The epoch in which it was made. Whoever makes one holds on to [`Routes`] of that epoch or an
    /// earlier one for as long as it is under way, which keeps the floor from passing it.
    pub born: Epoch,
    /// Its timestamp, if the coordinator's clock made that.
    pub stamp: Option<i64>,
    /// A read waits for it, so a full disk spends some of its reserve on it.
    pub is_for_read: bool,
}

impl Origin {
    #[inline]
    pub fn born(born: Epoch) -> Self {
        Self { born, stamp: None, is_for_read: false }
    }
}

/// A mutation on its way to replicas.
#[derive(Clone, Copy)]
pub(crate) struct Delivery<'a> {
    pub table: TableId,
    pub mutation: MutationRef<'a>,
    pub origin: Origin,
}

/// A write that nobody waits for any more. When it is dropped, the replicas that are still missing get hints.
pub(crate) struct Parcel {
    pub routes: Rc<Routes>,
    pub table: TableId,
    pub born: Epoch,
    pub mutation: Mutation,
    pub missing: Nodes,
}

impl Parcel {
    #[inline]
    pub fn note(&mut self, tag: u16, reply: &Reply) {
        if reply.is_applied() {
            self.missing.retain(|replica| tag_of(*replica) != tag);
        }
    }
}

impl Drop for Parcel {
    #[inline]
    fn drop(&mut self) {
        for &replica in &self.missing {
            self.routes.hints.add(self.routes.view.id_of(replica), self.table, self.born, &self.mutation);
        }
    }
}

impl Core {
    #[inline]
    pub(crate) fn write(
        self: &Rc<Self>,
        target: Target<'_>,
        mutation: Mutation,
        origin: Origin,
        level: Consistency,
    ) -> impl Future<Output = Result<(), RequestError>> {
        self.write_beyond(None, target, mutation, origin, level)
    }

    /// `holder` is a replica that has the mutation already, and the routes under which it took it.
    #[inline]
    pub(crate) async fn write_beyond(
        self: &Rc<Self>,
        holder: Option<(&Rc<Routes>, NodeIndex)>,
        target: Target<'_>,
        mutation: Mutation,
        origin: Origin,
        level: Consistency,
    ) -> Result<(), RequestError> {
        let (mut unfinished, mut may_have_applied) = (None, holder.is_some());
        for _ in 0..ATTEMPTS {
            let routes = self.routes();
            let (table, mut quorum, mut live) = match (plan(&routes, target, &mutation, level), &unfinished) {
                (Ok(plan), _) => plan,
                (Err(error), None) | (Err(error @ RequestError::Truncated), _) => return Err(error),
                (Err(_), Some(_)) => break,
            };
            let mut missing = quorum.replicas();
            if let Some((_, holder)) = holder.filter(|(then, _)| Arc::ptr_eq(&then.view, &routes.view)) {
                [&mut live, &mut missing].into_iter().for_each(|nodes| nodes.retain(|node| *node != holder));
                quorum.record(holder);
            }
            let is_probe = !may_have_applied && self.keep_the_doubtful(&routes, &mut quorum, &mut live);
            if !self.has_room(&routes, &live) {
                Box::pin(self.make_room(&routes, &live)).await;
            }
            let call = self.calls.open(DEADLINE);
            let delivery = Delivery { table, mutation: mutation.as_ref(), origin };
            let mut taken =
                live.iter().filter(|&&replica| self.deliver(&routes, &call, replica, delivery)).count();
            let (mut failure, mut refuser) = (None, None);
            while refuser.is_none() && quorum.shortfall().is_some() {
                let event = call.next().await;
                if let Event::Reply(tag, reply) = &event {
                    let replica = || routes.view.name_of(routes.node_with(*tag));
                    trace::note(|| format!("{} {}", replica(), Reply::in_words(Some(reply))));
                }
                match event {
                    Event::Reply(tag, Reply::Done) => {
                        quorum.record(routes.node_with(tag));
                        missing.retain(|replica| tag_of(*replica) != tag);
                        self.declining
                            .borrow_mut()
                            .retain(|&id| id != routes.view.id_of(routes.node_with(tag)));
                    }
                    Event::Reply(tag, Reply::Stale) => refuser = Some(routes.node_with(tag)),
                    Event::Reply(tag, Reply::Declined(cause)) => {
                        (failure, taken) = (Some(cause), taken - 1);
                        self.declining.borrow_mut().insert(routes.view.id_of(routes.node_with(tag)));
                    }
                    Event::Reply(_, Reply::Failed(cause)) => failure = Some(cause),
                    Event::Reply(..) | Event::Lost(_) | Event::Slow => {}
                    Event::Over => break,
                }
            }
            may_have_applied |= taken > 0;
            unfinished = quorum.shortfall().map(|count| Unfinished { level, count, failure });
            if let Some(refuser) = refuser {
                drop(call);
                Box::pin(self.heed(&routes, refuser)).await;
                continue;
            }
            if is_probe && may_have_applied && unfinished.is_some() {
                continue;
            }
            if may_have_applied && !missing.is_empty() {
                call.leave(Parcel { routes: routes.clone(), table, born: origin.born, mutation, missing });
            }
            break;
        }
        match unfinished {
            None => Ok(()),
            Some(unfinished) if may_have_applied && !Fault::ClaimNothingWritten.is_planted() => {
                Err(RequestError::Write(unfinished, WriteKind::Simple))
            }
            Some(Unfinished { failure, .. }) => {
                Err(RequestError::Declined(failure.unwrap_or("the replicas are too busy".into())))
            }
        }
    }

    /// If the level cannot be met without replicas that have declined their last write, leaves only those
    /// in `live`, and says so. Should they decline again, nothing is written anywhere.
    #[inline]
    fn keep_the_doubtful(&self, routes: &Routes, quorum: &mut Quorum, live: &mut Nodes) -> bool {
        let declining = self.declining.borrow();
        if declining.is_empty() {
            return false;
        }
        let (doubtful, willing): (Nodes, Nodes) =
            live.iter().copied().partition(|&node| declining.contains(&routes.view.id_of(node)));
        quorum.shortfall_of(&willing).is_some().then(|| *live = doubtful).is_some()
    }

    /// Fails unless all the partitions have replicas enough.
    pub(super) fn check_available(
        &self,
        mutations: &[(Target, Mutation)],
        level: Consistency,
    ) -> Result<(), RequestError> {
        let routes = self.routes();
        mutations.iter().try_for_each(|(target, mutation)| plan(&routes, *target, mutation, level).map(drop))
    }

    /// Writes several partitions. None is sent unless all have replicas enough.
    pub(crate) async fn write_all(
        self: &Rc<Self>,
        mutations: Vec<(Target<'_>, Mutation)>,
        origin: Origin,
        level: Consistency,
    ) -> Result<(), RequestError> {
        self.check_available(&mutations, level)?;
        let writes =
            mutations.into_iter().map(|(target, mutation)| self.write(target, mutation, origin, level));
        finish_all(writes, level, WriteKind::UnloggedBatch).await
    }

    /// Sends a write that this node has refused to its replicas of today. Its coordinator may have met
    /// its level with others and stopped listening, and the new replicas would then lack it.
    #[cold]
    pub(crate) fn pass_on(self: &Rc<Self>, Delivery { table, mutation, origin }: Delivery) {
        let (mutation, mut lease) = (Mutation::from(mutation), self.memory.nothing());
        lease.settle(mutation.as_ref().bytes().len());
        self.spawn(async move |core| {
            let _lease = lease;
            core.settled().await;
            let routes = core.routes();
            let Ok((_, _, live)) = plan(&routes, Target::Storage(table), &mutation, Consistency::One) else {
                return;
            };
            let call = core.calls.open(DEADLINE);
            for replica in live {
                core.deliver(
                    &routes,
                    &call,
                    replica,
                    Delivery { table, mutation: mutation.as_ref(), origin },
                );
            }
        });
    }

    #[inline]
    pub(crate) fn has_room(self: &Rc<Self>, routes: &Routes, replicas: &[NodeIndex]) -> bool {
        replicas.iter().all(|&replica| match routes.view.me == Some(replica) {
            true => self.commits.has_room(),
            false => routes.link(self, replica).has_room(),
        })
    }

    /// Keeps writers to the pace of the slowest replica, unless that has stopped altogether.
    pub(crate) async fn make_room(self: &Rc<Self>, routes: &Routes, replicas: &[NodeIndex]) {
        let is_behind = |&replica: &NodeIndex| {
            !self.has_room(routes, &[replica])
                && (routes.view.me == Some(replica) || !routes.link(self, replica).is_stalled())
        };
        let room = async {
            while replicas.iter().any(is_behind) {
                tokio::time::sleep(ROOM_RETRY).await;
            }
        };
        let _ = tokio::time::timeout(DEADLINE, room).await;
    }

    /// Sends a mutation to one replica, and tells whether it did. One that has no room is left out, as if it were down.
    #[inline]
    pub(crate) fn deliver(
        self: &Rc<Self>,
        routes: &Routes,
        call: &Call,
        to: NodeIndex,
        delivery: Delivery,
    ) -> bool {
        let Delivery { table, mutation, origin } = delivery;
        let metadata = &routes.view.metadata;
        trace::note(|| format!("Sending {} bytes to {}", mutation.bytes().len(), routes.view.name_of(to)));
        if routes.view.me != Some(to) {
            let link = routes.link(self, to);
            let request = Request::Write { table, mutation: mutation.bytes(), origin };
            return link.has_room().then(|| link.call(call, tag_of(to), metadata, &request)).is_some();
        }
        let write =
            || self.write_locally(metadata.epoch, delivery, Waiter::Local(call.expect(tag_of(to), LOCAL)));
        self.commits.has_room().then(write).is_some()
    }
}

/// Runs the parts of a batch, a bounded number at a time. Whatever becomes of one, others may have applied.
pub(crate) async fn finish_all(
    parts: impl Iterator<Item = impl Future<Output = Result<(), RequestError>>>,
    level: Consistency,
    kind: WriteKind,
) -> Result<(), RequestError> {
    let (mut parts, mut failure) = (stream::iter(parts).buffer_unordered(CONCURRENT_WRITES), None);
    let mut is_untouched = true;
    while let Some(written) = parts.next().await {
        is_untouched &= written.as_ref().is_err_and(|error| !error.may_have_applied());
        failure = failure.or(written.err());
        // The rest would each wait as long.
        if failure.as_ref().is_some_and(RequestError::may_have_applied) {
            break;
        }
    }
    match failure {
        None => Ok(()),
        Some(error) if is_untouched => Err(error),
        Some(error) => Err(RequestError::Write(error.unfinished(level), kind)),
    }
}

/// The table's storage, the count to reach, and the replicas that are up.
#[inline]
fn plan<'a>(
    routes: &'a Routes,
    target: Target,
    mutation: &Mutation,
    level: Consistency,
) -> Result<(TableId, Quorum<'a>, Nodes), RequestError> {
    let route = routes.route(target)?;
    let mut quorum =
        Quorum::new(&routes.view, route.spread.layouts_for_writes(), mutation.key().token, level);
    let live = quorum.live(routes).map_err(|count| RequestError::Unavailable { level, count })?;
    Ok((route.storage, quorum, live))
}
