//! A node's durable copy of the metadata, and how it takes up a newer one.
//!
//! To adopt an epoch is to sync it, to refuse from then on what was planned before its fence, and to
//! finish all writes that were let in earlier. Only then does the node report it as adopted.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bincode::{Decode, Encode};
use futures_util::future::join_all;
use gyre_query::Schema;
use gyre_ring::HostId;
use gyre_storage::{Disk, Error, Flushed, Record, Sizes, Store, TableId};
use tokio::sync::{Mutex, oneshot};
use tokio::time::Instant;

use super::answer::Vote;
use super::{BATCHES, ClusterId, Epoch, Metadata, View, votes_of};
use crate::config::{Addresses, Config};
use crate::core::{Core, detached};
use crate::error::NodeError;
use crate::front::ClientEvent;
use crate::host::{Host, Priority};
use crate::link::{Answer, Control, Peer, Reply};
use crate::movement::{IDLE_STEP, Progress};
use crate::node::Node;
use crate::replica::Waiter;

const FETCH: Duration = Duration::from_secs(3);
/// A node that cannot store an epoch does not try again for each request that speaks of it.
const AFTER_FAILURE: Duration = Duration::from_millis(500);

#[derive(Encode, Decode)]
struct Stored {
    id: HostId,
    addresses: Addresses,
    metadata: Arc<Metadata>,
    /// False while the node may still have leftovers in ranges that a change is about to give it.
    erased: bool,
}

impl Record for Stored {
    const FILE: &'static str = "cluster";
    const VERSION: u8 = 2;
}

pub(crate) struct Ledger {
    adopted: parking_lot::Mutex<Epoch>,
    adopting: Mutex<()>,
    fetching: Mutex<()>,
    /// When an epoch last could not be stored.
    failed: parking_lot::Mutex<Option<Instant>>,
    pub(super) proposing: Mutex<()>,
    pub(super) vote: Mutex<Vote>,
}

impl Ledger {
    pub fn adopted(&self) -> Epoch {
        *self.adopted.lock()
    }

    pub(super) fn is_failing(&self) -> bool {
        self.failed.lock().is_some_and(|at| at.elapsed() < AFTER_FAILURE)
    }
}

/// Where the node in this directory listened last.
pub(crate) fn last_addresses(disk: &dyn Disk) -> Result<Option<Addresses>, Error> {
    Ok(Stored::load(disk)?.map(|stored| stored.addresses))
}

/// A node that has lost its manifest rebuilds every table, unless it is alone. Blocks.
pub(crate) fn open_store(host: &dyn Host, sizes: Sizes) -> Result<Store, NodeError> {
    let (disk, entropy) = (host.disk(), host.random() as u64);
    let known = Stored::load(&*disk)?.map(|stored| stored.metadata);
    let checked = known.iter().try_for_each(|_| Store::check_is_used(&*disk));
    match checked.and_then(|()| Store::open(disk.clone(), sizes, entropy)) {
        Err(damage @ Error::Damaged { .. }) => {
            let Some(metadata) = known.filter(|metadata| metadata.members.len() > 1) else {
                return Err(NodeError::NoManifest(damage));
            };
            tracing::error!(
                "{damage}; the old files end in .damaged, and can be deleted once all is rebuilt"
            );
            Store::abandon(&*disk, &storage_of(&metadata), &damage, entropy)?;
            Ok(Store::open(disk, sizes, entropy)?)
        }
        opened => Ok(opened?),
    }
}

/// Reads what the node knew, or gives an empty node its identity. Blocks.
pub(crate) fn recover(
    host: &dyn Host,
    store: &Store,
    config: &Config,
    addresses: Addresses,
    progress: &Progress,
) -> Result<(HostId, Ledger, View), NodeError> {
    let disk = &*host.disk();
    let (id, metadata, last) = match Stored::load(disk)? {
        Some(Stored { id, addresses, metadata, erased }) => (id, metadata, Some((addresses, erased))),
        None if store.usage().keys().all(|&table| table == BATCHES) => {
            let id = uuid::Builder::from_random_bytes(host.random().to_be_bytes()).into_uuid();
            (HostId(id.as_u128()), Arc::default(), None)
        }
        None => return Err(NodeError::Incomplete(Stored::FILE)),
    };
    let view = View::new(metadata.clone(), id, &config.describe(id).datacenter);
    if let Some(me) = view.me {
        check_place(config, &view, me)?;
    }
    set_tables(store, &metadata)?;
    let erase = |(table, ranges): (_, Arc<[_]>)| {
        let mark = store.freeze(table);
        while !store.is_flushed(table, mark) && store.flush_next()? == Flushed::Memtable {}
        store.erase(table, &ranges, || Some(IDLE_STEP))
    };
    let gains = if last.is_some_and(|(_, erased)| !erased) { view.gains() } else { Vec::new() };
    let failure = gains.into_iter().try_for_each(erase).err();
    let erased = failure.is_none();
    progress.sweeps.set_leftovers(failure.as_ref());
    if last != Some((addresses, erased)) {
        Stored { id, addresses, metadata: metadata.clone(), erased }.save(disk)?;
    }
    let ledger = Ledger {
        adopted: metadata.epoch.into(),
        adopting: Mutex::default(),
        fetching: Mutex::default(),
        failed: None.into(),
        proposing: Mutex::default(),
        vote: Mutex::new(Vote::load(disk)?.unwrap_or_default()),
    };
    Ok((id, ledger, view))
}

/// Under another rack or datacenter, a node would own data that it does not have (scylladb#23278).
fn check_place(config: &Config, view: &View, me: gyre_ring::NodeIndex) -> Result<(), NodeError> {
    let node = view.ring().node(me);
    let is_known = |given: &String| view.rings().iter().any(|ring| ring.node(me).rack == *given);
    let (place, stored, given) = match (&config.datacenter, &config.rack) {
        (Some(given), _) if *given != node.datacenter => ("datacenter", &node.datacenter, given),
        (_, Some(given)) if !is_known(given) => ("rack", &node.rack, given),
        _ => return Ok(()),
    };
    Err(NodeError::Misplaced { place, stored: stored.clone(), given: given.clone() })
}

fn storage_of(metadata: &Metadata) -> BTreeSet<TableId> {
    metadata
        .schema
        .tables()
        .flat_map(|table| [table.storage, votes_of(table.storage)])
        .chain([BATCHES])
        .collect()
}

fn set_tables(store: &Store, metadata: &Metadata) -> Result<(), Error> {
    store.set_tables(&storage_of(metadata))?;
    store.set_graces(metadata.schema.tables().map(|table| (table.storage, table.gc_grace_seconds)));
    Ok(())
}

impl Core {
    /// Tries to get to `epoch`, which `peer` has spoken of.
    pub(crate) async fn catch_up(self: &Rc<Self>, peer: Peer, epoch: Epoch) {
        let Node { ledger, id, .. } = &*self.node;
        let fetch = async {
            let _one_at_a_time = ledger.fetching.lock().await;
            self.settled().await;
            if self.position().1 < epoch && peer.id != Some(*id) && !ledger.is_failing() {
                self.fetch(peer).await;
            }
        };
        tokio::select! {
            biased;
            () = self.node.until(|| (self.node.view().metadata.epoch >= epoch).then_some(())) => {}
            _ = tokio::time::timeout(FETCH, fetch) => {}
        }
    }

    /// Adopts what `peer` has, if that is newer. Tells whether it answered.
    pub(crate) async fn fetch(self: &Rc<Self>, peer: Peer) -> bool {
        let own = self.node.view().metadata.clone();
        let reply = self.ask(peer, &own, Control::Fetch, FETCH).await;
        let answered = reply.is_some();
        if let Some(Answer::Metadata(newer)) = reply.and_then(Reply::into_answer)
            && own.cluster != ClusterId::NONE
        {
            self.adopt(newer).await;
        }
        answered
    }

    /// Waits for an adoption that is under way.
    pub(crate) async fn settled(&self) {
        drop(self.node.ledger.adopting.lock().await);
    }

    /// Does nothing unless `metadata` is a later epoch of this node's cluster, or the node has none.
    /// A failure leaves the node at the epoch that it had.
    pub(crate) async fn adopt(self: &Rc<Self>, metadata: Arc<Metadata>) {
        let node = self.node.clone();
        detached(async move {
            let _alone = node.ledger.adopting.lock().await;
            let old = node.view();
            let Metadata { cluster, epoch, .. } = *old.metadata;
            let follows = cluster == ClusterId::NONE || metadata.lineage().any(|known| known == cluster);
            if follows
                && metadata.epoch > epoch
                && !node.ledger.is_failing()
                && let Err(error) = node.take_up(&old, metadata).await
            {
                node.complain(&error);
                *node.ledger.failed.lock() = Some(Instant::now());
            }
        })
        .await;
    }
}

impl Node {
    async fn take_up(self: &Arc<Self>, old: &Arc<View>, metadata: Arc<Metadata>) -> Result<(), Error> {
        let (id, before, shared) = (self.id, old.clone(), metadata.clone());
        let new = Arc::new(
            self.offload(Priority::Urgent, move |_| View::new(shared, id, &before.datacenter)).await,
        );

        let sweeps = &self.progress.sweeps;
        let is_same_change =
            metadata.change.as_ref().map(|new| new.id) == old.metadata.change.as_ref().map(|old| old.id);
        let begun = metadata.change.as_ref().filter(|_| !is_same_change);
        if begun.is_some() && !new.gains().is_empty() {
            self.renew_spell().await?;
        }
        if begun.is_some_and(|change| old.me.is_none() || sweeps.done() < Some(change.since)) {
            let _no_sweep = sweeps.hold().await;
            // Stored first, since an earlier epoch may say that the node owns what it is about to erase.
            self.store_metadata(&metadata, false).await?;
            self.raise_bars(&metadata);
            self.finish_writes().await;
            let erase = async {
                self.erase(new.gains(), Priority::Urgent).await?;
                self.store_metadata(&metadata, true).await
            };
            sweeps.set_leftovers(erase.await.err().as_ref());
            self.publish(new.clone());
        } else {
            self.store_metadata(&metadata, !(is_same_change && sweeps.has_leftovers())).await?;
            self.publish(new.clone());
            self.raise_bars(&metadata);
            if !is_same_change {
                sweeps.set_leftovers(None);
            }
        }
        if metadata.fence > old.metadata.fence || metadata.floor > old.metadata.floor {
            self.finish_writes().await;
        }
        *self.ledger.adopted.lock() = metadata.epoch;
        self.notify();
        events(old, &new).for_each(|event| self.tell_clients(event));
        Ok(())
    }

    async fn store_metadata(&self, metadata: &Arc<Metadata>, erased: bool) -> Result<(), Error> {
        let stored = Stored { id: self.id, addresses: self.addresses, metadata: metadata.clone(), erased };
        let disk = self.host.disk();
        self.offload(Priority::Urgent, move |store| {
            stored.save(&*disk)?;
            set_tables(store, &stored.metadata)
        })
        .await
    }

    /// Waits until every write that any core has let in is applied, or has failed.
    pub(crate) async fn finish_writes(&self) {
        drop(self.sessions.mending.lock().await);
        let barriers = self.cores.iter().map(|core| {
            let (done, barrier) = oneshot::channel();
            core.post(|core| core.commits.wait(Waiter::Task(done)));
            barrier
        });
        if join_all(barriers).await.iter().any(Result::is_err) {
            // A core has stopped, so the node is stopping, and must not claim to have finished.
            std::future::pending().await
        }
    }
}

/// What drivers are told when the node goes from one view to another.
fn events(old: &View, new: &View) -> impl Iterator<Item = ClientEvent> {
    let [before, after] = [old, new].map(|view| {
        let shown = view.shown().map(|(member, node)| ((node.id, member.addresses.cql), node));
        shown.collect::<std::collections::BTreeMap<_, _>>()
    });
    let gone = before.keys().filter(|key| !after.contains_key(key)).map(|key| ClientEvent::Removed(key.1));
    let changed = after.iter().flat_map(|(key, node)| match before.get(key) {
        None => vec![ClientEvent::Joined(key.1), ClientEvent::Up(key.1)],
        Some(was) if was != node => vec![ClientEvent::Moved(key.1)],
        Some(_) => Vec::new(),
    });
    let schema = Schema::events(&old.schema, &new.schema).into_iter().map(ClientEvent::Schema);
    gone.chain(changed).chain(schema).collect::<Vec<_>>().into_iter()
}
