//! What a request has to do beyond its own mutations, because it writes to sharded tables.

use gyre_ring::Token;
use gyre_storage::{
    Bounds, Cell, Content, Deletion, Expiry, Key, KeyRef, Mutation, Page, Read, Scope, Seconds, Slice,
    TableId, Timestamp,
};
use smallvec::SmallVec;

use super::Effect;
use super::build::Output;
use super::list::PendingEdit;
use super::run::Ending;
use crate::error::{Result, require};
use crate::limits;
use crate::plan::keys::Few;
use crate::schema::Table;
use crate::shard::{DIRECTORY, Part, Sharding, Window, Windows};

/// A listing is stamped so many microseconds after its row, and so serves the rows that follow.
const LEAD: i64 = 60_000_000;
/// The seconds by which agreeing on a write may put off its expiry.
const AGREEING: u64 = 60;
/// A window is listed for longer than its rows live by up to this part of their TTL or its length.
const COARSENESS: u64 = 16;

/// A partition, a statement's number, and a shard of that partition which the statement changes.
type Touch = ((TableId, Key), usize, Token);

/// Gathered while the statements of a request are built.
#[derive(Debug, Default)]
pub(super) struct Shards<'p> {
    /// Whether timestamps are yet to be chosen, by whoever reads the shard first.
    pub are_drafts: bool,
    /// Whether one statement changes several shards of a partition.
    pub is_spread: bool,
    /// Only for a logged batch.
    pub touched: Option<Vec<Touch>>,
    pub statement: usize,
    notices: Few<Notice<'p>>,
    errands: Vec<Errand<'p>>,
}

/// A mutation that must be written before a request's own, unless one like it has been.
#[derive(Debug)]
pub struct Notice<'p> {
    pub table: &'p Table,
    pub mutation: Mutation,
    /// Any notice that has this id serves, if it has a timestamp of `needed` or more.
    pub id: u128,
    pub needed: Timestamp,
    pub timestamp: Timestamp,
}

/// A read of a directory.
#[derive(Debug)]
struct Errand<'p> {
    table: &'p Table,
    windows: &'p Windows,
    key: Key,
    slice: Slice,
    /// A new deletion, for each window that is listed to get too, so that its space is freed. If there is
    /// none, the slice is one window that is about to be read, and must first get what covers it.
    deletion: Option<Deletion>,
}

impl<'p> Shards<'p> {
    /// Sees that a window is listed for a row that is written at `timestamp`.
    fn list(
        &mut self,
        (table, windows): (&'p Table, &Windows),
        key: KeyRef,
        window: Window,
        life: (Timestamp, Option<Expiry>),
    ) {
        let needed = if self.are_drafts { Timestamp(i64::MAX) } else { life.0 };
        let timestamp = Timestamp(needed.0.saturating_add(LEAD));
        // Each time of expiry has a cell of its own, or a later write with a shorter TTL would win.
        let expiry = life.1.map(|Expiry { ttl, at }| {
            let step =
                (u64::from(ttl).max(windows.millis as u64 / 1000) / COARSENESS + 1).next_power_of_two();
            Expiry { ttl, at: Seconds((at.0 + u64::from(self.are_drafts) * AGREEING).next_multiple_of(step)) }
        });
        let (path, start) = (expiry.map_or(0, |expiry| expiry.at.0).to_be_bytes(), window.start());
        let id = identify(table, &window.key(key), &path);
        if self.notices.last().is_some_and(|last| last.id == id && last.needed >= needed) {
            return;
        }
        let content = expiry.map_or(Content::Value(&[]), |expiry| Content::Expiring(&[], expiry));
        let mutation =
            Mutation::build(DIRECTORY.key(key).as_ref(), 96 + key.bytes.len(), None, |directory| {
                let cell = Cell { column: table.columns[0].id, path: Some(&path), timestamp, content };
                directory.row(&start, None, None).cell(cell);
            });
        self.notices.push(Notice { table, mutation, id, needed, timestamp });
    }

    /// Sees that a window has the directory's deletions before it is read by itself.
    pub fn will_read(&mut self, table: &'p Table, sharding: &'p Sharding, key: KeyRef, clustering: &[u8]) {
        if let Sharding::Time(windows) = sharding {
            let (key, slice) = (key.to_key(), Slice::row(&windows.of(clustering).start()));
            if self
                .errands
                .last()
                .is_none_or(|last| (last.table.id, &last.key, &last.slice) != (table.id, &key, &slice))
            {
                self.errands.push(Errand { table, windows, key, slice, deletion: None });
            }
        }
    }

    /// A plain table shows all of a batch's changes to one partition at once, and shards cannot.
    pub fn check_batch(&mut self) -> Result<()> {
        let Some(touched) = &mut self.touched else { return Ok(()) };
        touched.sort_unstable();
        for parts in touched.chunk_by(|a, b| a.0 == b.0) {
            let (_, statement, shard) = &parts[0];
            require!(
                parts.iter().all(|part| part.1 == *statement) || parts.iter().all(|part| part.2 == *shard),
                "this batch changes several shards of one partition, and readers could see some of it before \
                 the rest; if that is fine, make it UNLOGGED"
            );
        }
        Ok(())
    }

    pub fn needs_directory(&self) -> bool {
        !(self.notices.is_empty() && self.errands.is_empty())
    }
}

fn identify(table: &Table, shard: &Key, what: &[u8]) -> u128 {
    let seed = xxhash_rust::xxh3::xxh3_64_with_seed(what, table.storage.0);
    xxhash_rust::xxh3::xxh3_128_with_seed(&shard.bytes, seed)
}

impl<'p> Output<'p> {
    /// Adds what one statement does to one partition.
    pub(super) fn add_sharded(
        &mut self,
        table: &'p Table,
        sharding: &'p Sharding,
        whole: &Mutation,
    ) -> Result<()> {
        let (key, first) = (whole.key(), self.mutations.len());
        sharding.split(table, whole.as_ref(), &mut |part| {
            let mutation = match (part, sharding) {
                (Part::Rows(window, mutation), Sharding::Time(windows)) => {
                    for row in mutation.as_ref().partition().rows() {
                        let marker = row.marker().map(|marker| (marker.timestamp, marker.expiry));
                        let cells = row.cells().filter_map(|cell| match cell.content {
                            Content::Value(_) => Some((cell.timestamp, None)),
                            Content::Expiring(_, expiry) => Some((cell.timestamp, Some(expiry))),
                            Content::Deleted(_) => None,
                        });
                        // What one statement writes has one timestamp and one TTL.
                        if let Some(life) = marker.or_else(|| { cells }.next()) {
                            self.shards.list((table, windows), key, window, life);
                        }
                    }
                    if self.shards.are_drafts {
                        self.shards.will_read(table, sharding, key, &window.start());
                    }
                    mutation
                }
                (Part::Directory(mutation), Sharding::Time(windows)) => {
                    for range in mutation.as_ref().partition().ranges() {
                        let (key, slice) = (key.to_key(), range.bounds.to_slice());
                        self.shards.errands.push(Errand {
                            table,
                            windows,
                            key,
                            slice,
                            deletion: Some(range.deletion),
                        });
                    }
                    mutation
                }
                (Part::Shard(mutation) | Part::Rows(_, mutation) | Part::Directory(mutation), _) => mutation,
            };
            self.touch(table, key, mutation.key().token);
            self.count(mutation.as_ref().bytes().len() + size_of::<Notice>())?;
            self.mutations.push((table, mutation));
            Ok(())
        })?;
        let shards: SmallVec<[_; 1]> = self.mutations[first..].iter().map(|(_, it)| it.key().token).collect();
        self.shards.is_spread |= shards.iter().any(|shard| *shard != shards[0]);
        Ok(())
    }

    /// Moves an edit of a list to its row's shard.
    pub(super) fn shard_edit(
        &mut self,
        sharding: &'p Sharding,
        pending: &mut PendingEdit<'p>,
        expiry: Option<Expiry>,
    ) -> Result<()> {
        let PendingEdit { table, key, timestamp, edit } = pending;
        let home = sharding.home(table, key.as_ref(), &edit.clustering)?;
        if let Sharding::Time(windows) = sharding {
            self.shards.list(
                (table, windows),
                key.as_ref(),
                windows.of(&edit.clustering),
                (*timestamp, expiry),
            );
        }
        self.shards.will_read(table, sharding, key.as_ref(), &edit.clustering);
        self.touch(table, key.as_ref(), home.key.token);
        (*key, edit.clustering) = (home.key, home.clustering);
        Ok(())
    }

    fn touch(&mut self, table: &Table, key: KeyRef, shard: Token) {
        if let Some(touched) = &mut self.shards.touched {
            touched.push(((table.storage, key.to_key()), self.shards.statement, shard));
        }
    }
}

/// A write to tables that are cut by time, which waits for their directories.
///
/// Run each [`read`](Self::read) and [`resume`](Self::resume) with its page, then [`finish`](Self::finish).
#[derive(Debug)]
pub struct Windowed<'p> {
    pub(super) output: Output<'p>,
    pub(super) ending: Ending<'p>,
    pub(super) now: Seconds,
}

impl<'p> Windowed<'p> {
    /// If so, all that it reads and its notices need a quorum, whatever the level of the write.
    pub fn is_conditional(&self) -> bool {
        matches!(self.ending, Ending::Conditional(..))
    }

    /// The next read, until none is needed.
    pub fn read(&self) -> Option<(&'p Table, Read)> {
        let Errand { table, key, slice, .. } = self.output.shards.errands.last()?;
        let (scope, slice) = (Scope::Partition(DIRECTORY.key(key.as_ref())), slice.clone());
        Some((
            table,
            Read { table: table.storage, scope, slice, reversed: false, rows: u32::MAX, now: self.now },
        ))
    }

    pub fn resume(&mut self, page: &Page) -> Result<()> {
        let Some(mut errand) = self.output.shards.errands.pop() else { return Ok(()) };
        let Errand { table, windows, .. } = errand;
        let delete = |start: &[u8], Deletion { timestamp, .. }| {
            let shard = windows.of(start).key(errand.key.as_ref());
            (Mutation::build(shard.as_ref(), 0, Some(Deletion { timestamp, at: self.now }), |_| {}), shard)
        };
        for (_, directory) in page.partitions() {
            if let Some(deletion) = errand.deletion {
                for row in directory.rows().filter(|row| row.is_live(self.now)) {
                    self.output.mutations.push((table, delete(row.clustering, deletion).0));
                    self.output.shards.is_spread = true;
                }
            } else if let Some(deletion @ Deletion { timestamp, .. }) =
                directory.deletion_over(&errand.slice.start)
            {
                let (mutation, shard) = delete(&errand.slice.start, deletion);
                let id = identify(table, &shard, Bounds::END);
                self.output.shards.notices.push(Notice { table, mutation, id, needed: timestamp, timestamp });
            }
        }
        require!(
            self.output.mutations.len() <= limits::IN_PRODUCT,
            "this deletes more than {} windows; delete a shorter time at once",
            limits::IN_PRODUCT
        );
        if let Some(resume) = &page.resume {
            errand.slice.start = resume.clustering.clone();
            self.output.shards.errands.push(errand);
        }
        Ok(())
    }

    /// What to write first, and then the effect.
    pub fn finish(mut self) -> (Few<Notice<'p>>, Effect<'p>) {
        (std::mem::take(&mut self.output.shards.notices), self.ending.effect(self.output, self.now))
    }
}
