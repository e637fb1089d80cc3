//! Hints: writes that a replica has missed, kept by their coordinator until it is back.
//!
//! They are gathered in memory, and shelved many to a note. They only save repair its work, so any may
//! be dropped: when they come too fast, take too much room, get too old, or are torn (CASSANDRA-12728).

mod deliver;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bincode::{Decode, Encode};
use gyre_ring::HostId;
use gyre_storage::{Mutation, Seconds, Store, TableId};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::cluster::Epoch;
use crate::host::{Host, Priority, Shelf, notes};
use crate::node::Node;
use crate::planted::Fault;

/// A note is written once it would hold so much, or once its first hint has waited so long.
const NOTE_BYTES: usize = 256 << 10;
const GATHERING: Duration = Duration::from_millis(500);
const MOST_IN_MEMORY: usize = 4 << 20;
const MOST_ON_DISK: u64 = 1 << 30;
/// After a longer outage, repair does the same work in less time.
const LIFETIME: u64 = 3 * 3600;

#[derive(Encode, Decode)]
struct Hint {
    table: TableId,
    born: Epoch,
    mutation: Mutation,
}

/// What is known of a note without reading it. It is also the note's key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
struct Label {
    to: HostId,
    shelved: Seconds,
    /// The earliest of its hints'.
    born: Epoch,
    count: u64,
    bytes: u64,
    nonce: u64,
}

#[derive(Default)]
pub(crate) struct Hints {
    gathered: Mutex<Gathered>,
    stirred: Notify,
    /// Held while the shelf is changed, and until `shelved` agrees with it.
    shelf: tokio::sync::Mutex<()>,
    shelved: Mutex<Vec<Label>>,
    pub dropped: AtomicU64,
    /// Notes that could not be read.
    pub damaged: AtomicU64,
}

#[derive(Default)]
struct Gathered {
    hints: BTreeMap<HostId, Vec<Hint>>,
    bytes: usize,
}

impl Hint {
    fn size(&self) -> usize {
        self.mutation.as_ref().bytes().len() + size_of::<Self>()
    }
}

impl Hints {
    #[cold]
    pub fn add(&self, to: HostId, table: TableId, born: Epoch, mutation: &Mutation) {
        let mut gathered = self.gathered.lock();
        if gathered.bytes > MOST_IN_MEMORY || Fault::NeverRepair.is_planted() {
            self.dropped.fetch_add(1, Relaxed);
            return;
        }
        let (hint, before) = (Hint { table, born, mutation: mutation.clone() }, gathered.bytes);
        gathered.bytes += hint.size();
        gathered.hints.entry(to).or_default().push(hint);
        if before == 0 || (before..=gathered.bytes).contains(&NOTE_BYTES) {
            self.stirred.notify_one();
        }
    }

    pub fn oldest(&self) -> Option<Epoch> {
        let gathered = self.gathered.lock().hints.values().flatten().map(|hint| hint.born).min();
        self.shelved.lock().iter().map(|label| label.born).chain(gathered).min()
    }

    /// How many are held for each node, and their bytes.
    pub fn held(&self) -> BTreeMap<HostId, (u64, u64)> {
        let mut held = BTreeMap::<_, (u64, u64)>::new();
        for label in self.shelved.lock().iter() {
            let (count, bytes) = held.entry(label.to).or_default();
            (*count, *bytes) = (*count + label.count, *bytes + label.bytes);
        }
        held
    }
}

impl Node {
    pub(crate) async fn shelve_hints_when_due(&self) -> ! {
        let hints = &self.hints;
        let (shelf, host) = (hints.shelf.lock().await, self.host.clone());
        let (labels, damaged) = self.offload(Priority::Background, move |_| take_stock(&*host)).await;
        *hints.shelved.lock() = labels;
        hints.damaged.fetch_add(damaged, Relaxed);
        drop(shelf);
        self.notify();
        loop {
            hints.stirred.notified().await;
            if hints.gathered.lock().bytes < NOTE_BYTES {
                let _ = timeout(GATHERING, hints.stirred.notified()).await;
            }
            self.shelve_hints().await;
        }
    }

    pub(crate) async fn shelve_hints(&self) {
        let (hints, host, now) = (&self.hints, self.host.clone(), self.wall.seconds());
        let _shelf = hints.shelf.lock().await;
        let gathered = std::mem::take(&mut *hints.gathered.lock());
        let count = gathered.hints.values().map(|hints| hints.len() as u64).sum();
        let has_room = hints.shelved.lock().iter().map(|label| label.bytes).sum::<u64>() < MOST_ON_DISK;
        let shelve = move |store: &Store| {
            (has_room && store.check_space(gathered.bytes).is_ok()).then(|| shelve(&*host, gathered, now))?
        };
        if count > 0 {
            match self.offload(Priority::Urgent, shelve).await {
                Some(labels) => hints.shelved.lock().extend(labels),
                None => _ = hints.dropped.fetch_add(count, Relaxed),
            }
            self.notify();
        }
    }

    /// Takes notes off the shelf, and deletes that once it is empty.
    async fn unshelve(&self, mut is_over: impl FnMut(&Label) -> bool) -> Vec<Label> {
        let (hints, host) = (&self.hints, self.host.clone());
        let _shelf = hints.shelf.lock().await;
        let over: Vec<_> = hints.shelved.lock().extract_if(.., |label| is_over(label)).collect();
        let (keys, is_empty) =
            (over.iter().map(notes::seal).collect::<Vec<_>>(), hints.shelved.lock().is_empty());
        let remove = move |_: &Store| match is_empty {
            true => host.notes(Shelf::Hints).clear(),
            false => keys.iter().for_each(|key| host.notes(Shelf::Hints).remove(key)),
        };
        if !over.is_empty() {
            self.offload(Priority::Background, remove).await;
        }
        over
    }

    /// Drops all hints, or only those that have had their time.
    pub(crate) async fn drop_hints(&self, only_old: bool) {
        let now = self.wall.seconds().0;
        let dropped = self.unshelve(|label| !only_old || label.shelved.0 + LIFETIME < now).await;
        self.hints.dropped.fetch_add(dropped.iter().map(|label| label.count).sum(), Relaxed);
    }
}

/// The labels of the notes that an earlier process has left, and how many had none. Blocks.
fn take_stock(host: &dyn Host) -> (Vec<Label>, u64) {
    let (shelf, mut labels, mut damaged, mut from) =
        (host.notes(Shelf::Hints), Vec::<Label>::new(), 0, Vec::new());
    while let Some((key, _)) = shelf.first_from(&from) {
        match notes::unseal(&key) {
            Some(label) => labels.push(label),
            None => damaged += 1,
        }
        from = [&key[..], &[0]].concat();
    }
    labels.sort_by_key(|label| label.shelved);
    (labels, damaged)
}

/// Blocks.
fn shelve(host: &dyn Host, gathered: Gathered, now: Seconds) -> Option<Vec<Label>> {
    let (mut labels, mut notes) = (Vec::new(), Vec::new());
    for (to, hints) in gathered.hints {
        let mut rest = &hints[..];
        while !rest.is_empty() {
            let mut bytes = 0;
            let full = rest.iter().position(|hint| {
                bytes += hint.size();
                bytes >= NOTE_BYTES
            });
            let note = rest.split_off(..full.map_or(rest.len(), |last| last + 1))?;
            let born = note.iter().map(|hint| hint.born).min()?;
            let label = Label {
                to,
                shelved: now,
                born,
                count: note.len() as u64,
                bytes: bytes as u64,
                nonce: host.random() as u64,
            };
            labels.push(label);
            notes.push((notes::seal(&label), notes::seal(&note)));
        }
    }
    host.notes(Shelf::Hints).put(notes).then_some(labels)
}
