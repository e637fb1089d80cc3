//! Adds to counters. Each replica adds only to a shard of its own, so none needs to agree with another.
//!
//! A shard is synced on its owner before any other replica hears of it, or a crash could make the owner
//! use a version twice (scylladb#2169). An increment is applied once and never again, whatever fails
//! (scylladb#4265): what is sent on is the shard's new state.

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bincode::{Decode, Encode};
use futures_util::{StreamExt, TryStreamExt, stream};
use gyre_ring::Consistency;
use gyre_storage::{Disk, Error, Key, Mutation, Page, Read, Record, TableId};

use super::queue::Waiting;
use super::round::{READS_AT_ONCE, Reads};
use super::{Done, Failure, Operation};
use crate::coordinator::{ATTEMPTS, Origin, Quorum, Target};
use crate::core::{Core, Routes};
use crate::error::{RequestError, Unfinished};
use crate::host::{Host, Priority};
use crate::link::Reply;
use crate::node::Node;
use crate::planted::Fault;

/// Names this node's shards. It gets a new one whenever it may have lost the latest state of one: when
/// it gains a range, or rebuilds one (scylladb#27306).
pub(crate) struct Spell(AtomicU64);

#[derive(Encode, Decode)]
struct Stored(u64);

impl Record for Stored {
    const FILE: &'static str = "spell";
    const VERSION: u8 = 1;
}

impl Spell {
    /// A new one is always safe, so no failure matters here. Blocks.
    pub fn recover(host: &dyn Host) -> Self {
        let disk: &dyn Disk = &*host.disk();
        let Stored(spell) = Stored::load(disk).ok().flatten().unwrap_or_else(|| {
            let fresh = Stored(host.random() as u64);
            let _ = fresh.save(disk);
            fresh
        });
        Self(spell.into())
    }
}

impl Node {
    pub(crate) async fn renew_spell(&self) -> Result<(), Error> {
        let (fresh, disk) = (self.host.random() as u64, self.host.disk());
        self.spell.0.store(fresh, SeqCst);
        self.offload(Priority::Urgent, move |_| Stored(fresh).save(&*disk)).await
    }
}

impl Core {
    pub(super) async fn count(
        self: &Rc<Self>,
        table: TableId,
        key: &Key,
        level: Consistency,
        round: Vec<Waiting>,
    ) {
        let mut outcome = self.add_and_spread(table, key, level, &round).await;
        if Fault::ReapplyCounter.is_planted() && matches!(outcome, Err(Failure::Unknown(_))) {
            outcome = self.add_and_spread(table, key, Consistency::One, &round).await;
        }
        round.into_iter().for_each(|waiting| waiting.answer(outcome.clone().map(|()| Done::Counted)));
    }

    async fn add_and_spread(
        self: &Rc<Self>,
        table: TableId,
        key: &Key,
        level: Consistency,
        round: &[Waiting],
    ) -> Result<(), Failure> {
        for _ in 0..ATTEMPTS {
            let routes = self.routes();
            let (view, epoch) = (&routes.view, routes.view.metadata.epoch);
            let layouts = &routes.route(Target::Storage(table)).map_err(|_| Failure::Gone)?.spread.layouts;
            let me = view.me.filter(|me| layouts[0].placement.replicas(key.token).contains(me));
            let me = me.ok_or_else(|| Failure::Elsewhere("the partition has moved".into()))?;
            Quorum::new(view, layouts, key.token, level)
                .live(&routes)
                .map_err(|count| Failure::Unavailable(level, count))?;
            let added = match self.add(&routes, table, key, level, round).await? {
                Ok(mutation) => {
                    let writes = [(table, mutation)];
                    let written = self.write_durably(epoch, &writes).await;
                    written.map(|()| writes.into_iter().next().expect("there is one").1)
                }
                Err(refusal) => Err(refusal),
            };
            match added {
                Ok(mutation) => {
                    let origin = Origin::born(epoch);
                    return match self
                        .write_beyond(Some((&routes, me)), Target::Storage(table), mutation, origin, level)
                        .await
                    {
                        Ok(()) | Err(RequestError::Truncated) => Ok(()),
                        Err(error) => Err(Failure::Unknown(error.unfinished(level))),
                    };
                }
                Err(Reply::Stale) => self.heed(&routes, me).await,
                Err(Reply::Declined(cause)) => return Err(Failure::Elsewhere(cause)),
                Err(failed) => {
                    return Err(Failure::Unknown(Unfinished {
                        failure: failed.into_cause(),
                        ..Unfinished::unanswered(level)
                    }));
                }
            }
        }
        Err(Failure::Elsewhere("the ring keeps changing".into()))
    }

    /// The new state of this node's shards, unless the plan is stale.
    async fn add(
        self: &Rc<Self>,
        routes: &Routes,
        table: TableId,
        key: &Key,
        level: Consistency,
        round: &[Waiting],
    ) -> Result<Result<Mutation, Reply>, Failure> {
        let node = &self.node;
        let reads = Reads::of(round, table, key, node.wall.seconds());
        let whole = async |read: &Read| {
            let (mut rest, mut parts) = (read.clone(), Vec::with_capacity(1));
            loop {
                let own = match self.page(routes.view.metadata.epoch, &rest).await {
                    Ok(own) => own,
                    Err(refusal) => return Err(refusal.into_cause().map(Failure::Elsewhere)),
                };
                let page = self.with_deletions(own, &rest, level).await?;
                match page.resume.clone() {
                    None if parts.is_empty() => return Ok(page),
                    None => return Ok(Page::join(key.as_ref(), &[parts, vec![page]].concat())),
                    Some(resume) => rest.resume(resume),
                }
                parts.push(page);
            }
        };
        let pages = match reads.distinct() {
            [only] => whole(only).await.map(|page| vec![page]),
            several => stream::iter(several).map(whole).buffered(READS_AT_ONCE).try_collect().await,
        };
        let pages = match pages {
            Ok(pages) => pages,
            Err(failure) => return failure.map_or(Ok(Err(Reply::Stale)), Err),
        };
        // Only now, since a range is erased after the spell has changed.
        let shard = node.spell.0.load(SeqCst);
        let (stamp, mut added) = (node.clock.stamp(node.wall.micros(), &[key.token], routes.view.turn), None);
        for (index, waiting) in round.iter().enumerate() {
            let Operation::Increment(increment) = &waiting.operation else { continue };
            let seen = reads.seen(index, key, &pages, added.as_ref());
            let next =
                increment.apply(seen.partitions().next().map(|(_, partition)| partition), shard, stamp);
            added = Mutation::merge(added.into_iter().chain([next]).collect());
        }
        Ok(Ok(added.expect("a round has an increment")))
    }

    /// A deletion covers a shard for good, so what is added to one whose deletion this node has missed is lost.
    async fn with_deletions(
        self: &Rc<Self>,
        own: Page,
        read: &Read,
        level: Consistency,
    ) -> Result<Page, Failure> {
        if matches!(level, Consistency::Any | Consistency::One | Consistency::LocalOne) {
            return Ok(own);
        }
        let all = self.read(Target::Storage(read.table), read, level).await.map_err(Failure::of_read)?;
        Ok(if all == own { own } else { Page::merge(read, &[&own, &all]) })
    }
}
