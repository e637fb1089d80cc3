//! Logged batches: all of one applies in the end, or none.
//!
//! Before any part is sent, the whole is synced on the coordinator and on another node. Whoever still
//! has the record after a while sends all the parts again, which does no harm (scylladb#1222). A record
//! that is pending keeps the floor down, so no tombstone that hides a part is purged (scylladb#24415).
//!
//! A record is one cell of the table [`BATCHES`], with the epoch of its birth as its timestamp, so that
//! compaction drops it and its tombstone once the floor has passed that.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use gyre_ring::{Consistency, NodeIndex, Shortfall, Token};
use gyre_storage::{
    Cell, ColumnId, Content, Error, Key, KeyRef, Mutation, Partition, Position, Read, Scope, Seconds, Slice,
    Store, TableId, Wait,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::quorum::Nodes;
use super::write::{Delivery, Origin, finish_all};
use super::{ATTEMPTS, Target};
use crate::cluster::{BATCHES, Epoch};
use crate::core::{Core, Routes};
use crate::error::{RequestError, Unfinished, WriteKind};
use crate::host::Priority;
use crate::link::{DEADLINE, Event, Reply};
use crate::planted::Fault;

/// The record goes to so many other nodes, and one of them must have it.
const WITNESSES: usize = 2;
/// By then its coordinator has finished, or given up.
const ABANDONED: Duration = Duration::from_secs(16);
const POLL: Duration = Duration::from_secs(4);
const LIMIT: usize = 512 << 20;

/// What a record holds.
type Parts = (Consistency, Vec<(TableId, Mutation)>);

/// The records that this node has, with their births and since when it has had them.
#[derive(Default)]
pub(crate) struct Batches(Mutex<BTreeMap<Key, (Epoch, Instant)>>);

impl Batches {
    /// Blocks. Records that are damaged are left to their other holders.
    pub fn recover(store: &Store, floor: Epoch) -> Result<Self, Error> {
        let (batches, mut read) =
            (Self::default(), read_of(Scope::Range { from: Position::before(Token::MIN), last: Token::MAX }));
        let mut is_salvaged = false;
        loop {
            let page = match store.read(&read, Wait::ForDisk) {
                Err(Error::Damaged { .. } | Error::Lost { .. })
                    if !std::mem::replace(&mut is_salvaged, true) =>
                {
                    store.salvage(BATCHES)?;
                    continue;
                }
                page => page?,
            };
            page.partitions().for_each(|(key, record)| batches.note(key, record));
            let Some(resume) = page.resume else { break };
            read.resume(resume);
        }
        batches.0.lock().retain(|_, (born, _)| *born >= floor);
        Ok(batches)
    }

    /// Takes a record, or the tombstone of one.
    pub fn note(&self, key: KeyRef, record: Partition) {
        match cell_of(record) {
            Some(Cell { timestamp, content: Content::Value(_), .. }) => {
                self.0.lock().insert(key.to_key(), (Epoch(timestamp.0 as u64), Instant::now()));
            }
            _ => drop(self.0.lock().remove(&key.to_key())),
        }
    }

    pub fn oldest(&self) -> Option<Epoch> {
        self.0.lock().values().map(|&(born, _)| born).min()
    }
}

fn read_of(scope: Scope) -> Read {
    Read { table: BATCHES, scope, slice: Slice::all(), reversed: false, rows: u32::MAX, now: Seconds(0) }
}

fn cell_of(record: Partition) -> Option<Cell> {
    record.rows().next()?.cells().next()
}

/// With no `parts`, its tombstone, which wins the tie.
fn record(key: &Key, born: Epoch, parts: Option<&[u8]>) -> Mutation {
    let content = parts.map_or(Content::Deleted(Seconds(0)), Content::Value);
    Mutation::build(key.as_ref(), parts.map_or(0, <[u8]>::len) + 80, None, |partition| {
        partition.row(&[], None, None).cell(Cell {
            column: ColumnId(0),
            path: None,
            timestamp: born.into(),
            content,
        });
    })
}

impl Core {
    pub(crate) async fn write_logged(
        self: &Rc<Self>,
        mutations: Vec<(Target<'_>, Mutation)>,
        origin: Origin,
        level: Consistency,
    ) -> Result<(), RequestError> {
        if Fault::SkipBatchRecord.is_planted() {
            return self.write_all(mutations, origin, level).await;
        }
        self.check_available(&mutations, level)?;
        // Another node should coordinate it, rather than its witnesses much later.
        if let Some(full) = self.node.store.lack_of_space() {
            return Err(RequestError::Declined(format!("on this node, {full}")));
        }
        let routes = self.routes();
        let parts =
            mutations.into_iter().map(|(target, mutation)| Ok((routes.route(target)?.storage, mutation)));
        let parts: Parts = (level, parts.collect::<Result<_, RequestError>>()?);
        let bytes = bincode::encode_to_vec(&parts, bincode::config::standard()).expect("memory takes it");
        let key = Key::new(&self.batch_id().to_be_bytes());

        let (routes, holders) =
            self.record_batch(record(&key, origin.born, Some(&bytes)), origin.born).await?;
        drop(bytes);
        let written = self.write_parts(parts.1, origin, level).await;
        written.map_err(|error| RequestError::Write(error.unfinished(level), WriteKind::Batch))?;
        self.erase_record(&routes, &holders, &key, origin.born);
        Ok(())
    }

    /// Returns the nodes that the record was sent to.
    async fn record_batch(
        self: &Rc<Self>,
        record: Mutation,
        born: Epoch,
    ) -> Result<(Rc<Routes>, Nodes), RequestError> {
        let (level, mut may_be_recorded) = (Consistency::One, false);
        let mut unfinished = Unfinished::unanswered(level);
        for _ in 0..ATTEMPTS {
            let routes = self.routes();
            let (holders, required) = match holders(&routes, record.key().token) {
                Ok(holders) => holders,
                Err(count) if !may_be_recorded => return Err(RequestError::Unavailable { level, count }),
                Err(_) => break,
            };
            self.make_room(&routes, &holders).await;
            let call = self.calls.open(DEADLINE);
            let delivery = Delivery { table: BATCHES, mutation: record.as_ref(), origin: Origin::born(born) };
            let mut taken =
                holders.iter().filter(|&&holder| self.deliver(&routes, &call, holder, delivery)).count();
            let (mut synced, mut refuser) = (Nodes::new(), None);
            while refuser.is_none() {
                match call.next().await {
                    Event::Reply(tag, Reply::Done) => synced.push(routes.node_with(tag)),
                    Event::Reply(tag, Reply::Stale) => refuser = Some(routes.node_with(tag)),
                    Event::Reply(_, reply) => {
                        taken -= usize::from(matches!(reply, Reply::Declined(_)));
                        unfinished.failure = reply.into_cause();
                    }
                    Event::Lost(_) | Event::Slow => {}
                    Event::Over => break,
                }
                // The floor may pass a batch while its record is still on its way to the others, but not
                // while its coordinator has it.
                if synced.len() >= required && synced.contains(&holders[0]) {
                    drop(call);
                    return Ok((routes, holders));
                }
            }
            may_be_recorded |= taken > 0;
            unfinished.count = Shortfall { required, received: synced.len().min(required - 1) };
            let Some(refuser) = refuser else { break };
            self.heed(&routes, refuser).await;
        }
        Err(match may_be_recorded {
            true => RequestError::Write(unfinished, WriteKind::BatchLog),
            false => RequestError::Declined(unfinished.failure.unwrap_or("the nodes are too busy".into())),
        })
    }

    /// The parts for tables that are gone are skipped (scylladb#13435).
    async fn write_parts(
        self: &Rc<Self>,
        parts: Vec<(TableId, Mutation)>,
        origin: Origin,
        level: Consistency,
    ) -> Result<(), RequestError> {
        let write =
            async |(table, mutation)| match self.write(Target::Storage(table), mutation, origin, level).await
            {
                Err(RequestError::Truncated) => Ok(()),
                written => written,
            };
        finish_all(parts.into_iter().map(write), level, WriteKind::Batch).await
    }

    /// Nobody waits for this. A holder that misses it only sends the batch again.
    fn erase_record(self: &Rc<Self>, routes: &Routes, holders: &[NodeIndex], key: &Key, born: Epoch) {
        let (tombstone, call) = (record(key, born, None), self.calls.open(DEADLINE));
        self.node.batches.note(key.as_ref(), tombstone.as_ref().partition());
        for &holder in holders {
            let delivery =
                Delivery { table: BATCHES, mutation: tombstone.as_ref(), origin: Origin::born(born) };
            self.deliver(routes, &call, holder, delivery);
        }
    }

    pub(crate) async fn replay_when_due(self: &Rc<Self>) -> ! {
        loop {
            sleep(POLL).await;
            self.replay_batches(ABANDONED).await;
        }
    }

    /// Sends again the batches whose records this node has had for so long.
    pub(crate) async fn replay_batches(self: &Rc<Self>, age: Duration) {
        let pending = self.node.batches.0.lock().clone();
        for (key, (born, _)) in pending.into_iter().filter(|(_, (_, since))| since.elapsed() >= age) {
            let read = read_of(Scope::Partition(key.clone()));
            let page = match self
                .node
                .offload(Priority::Background, move |store| store.read(&read, Wait::ForDisk))
                .await
            {
                Ok(page) => page,
                Err(error) => return self.node.complain(&error),
            };
            let value = page.partitions().next().and_then(|(_, record)| cell_of(record)?.value(Seconds(0)));
            let decode = |bytes| {
                bincode::decode_from_slice::<Parts, _>(
                    bytes,
                    bincode::config::standard().with_limit::<LIMIT>(),
                )
            };
            let is_done = match value.filter(|_| self.node.takes(born)).and_then(|bytes| decode(bytes).ok()) {
                Some(((level, parts), _)) => self.replay(parts, Origin::born(born), level).await,
                None => true,
            };
            if is_done {
                let routes = self.routes();
                self.erase_record(&routes, routes.view.me.as_slice(), &key, born);
            }
        }
    }

    async fn replay(
        self: &Rc<Self>,
        parts: Vec<(TableId, Mutation)>,
        origin: Origin,
        level: Consistency,
    ) -> bool {
        // While all nodes are up, a level that is not met never will be: the keyspace has too few replicas.
        self.write_parts(parts.clone(), origin, level).await.is_ok()
            || (self.write_parts(parts, origin, Consistency::One).await.is_ok()
                && self.node.down().is_empty())
    }
}

/// This node first, then others that are up: the nearest, but in another rack. With how many must sync a record.
fn holders(routes: &Routes, token: Token) -> Result<(Nodes, usize), Shortfall> {
    let (view, ring) = (&routes.view, routes.view.ring());
    let me = view.me.ok_or(Shortfall { required: 1, received: 0 })?;
    let mut others: Nodes =
        ring.indices().iter().copied().filter(|&node| node != me && view.member(node).joined).collect();
    let required = 1 + others.len().min(1);
    others.retain(|node| routes.is_up(*node));
    let first = token.0 as usize % others.len().max(1);
    others.rotate_left(first);
    others.sort_by_key(|&node| (!view.is_near(node), ring.node(node).rack == ring.node(me).rack));
    let holders: Nodes = [me].into_iter().chain(others.into_iter().take(WITNESSES)).collect();
    if holders.len() < required {
        Err(Shortfall { required, received: holders.len() })
    } else {
        Ok((holders, required))
    }
}
