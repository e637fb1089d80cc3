//! What a request has to do beyond its own mutations, because it writes to sharded tables.

use gyre_ring::Token;
use gyre_storage::{
    Cell, Content, Deletion, Expiry, Key, KeyRef, Mutation, Seconds, Slice, TableId, Timestamp,
};
use smallvec::SmallVec;

use super::build::Output;
use super::list::PendingEdit;
use crate::error::{Result, require};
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
    /// The statement that last edited a list, and in which shard.
    last_edit: Option<(usize, Token)>,
    pub notices: Few<Notice<'p>>,
    pub errands: Vec<Errand<'p>>,
}

/// A mutation that must be written before a request's own.
#[derive(Debug)]
pub struct Notice<'p> {
    pub table: &'p Table,
    pub mutation: Mutation,
    /// Set if an earlier one may serve in its place.
    pub listing: Option<Listing>,
}

/// Any listing that has this id serves, if it has a timestamp of `needed` or more.
#[derive(Clone, Copy, Debug)]
pub struct Listing {
    pub id: u128,
    pub needed: Timestamp,
    pub timestamp: Timestamp,
}

/// A read of a directory.
#[derive(Debug)]
pub(super) struct Errand<'p> {
    pub table: &'p Table,
    pub windows: &'p Windows,
    pub key: Key,
    pub slice: Slice,
    /// A new deletion, for each window that is listed to get too, so that its space is freed. If there is
    /// none, the slice is one window that is about to be read, and must first get what covers it.
    pub deletion: Option<Deletion>,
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
        let seed = xxhash_rust::xxh3::xxh3_64_with_seed(&path, table.storage.0);
        let id = xxhash_rust::xxh3::xxh3_128_with_seed(&window.key(key).bytes, seed);
        if self
            .notices
            .last()
            .and_then(|last| last.listing)
            .is_some_and(|last| last.id == id && last.needed >= needed)
        {
            return;
        }
        let content = expiry.map_or(Content::Value(&[]), |expiry| Content::Expiring(&[], expiry));
        let mutation =
            Mutation::build(DIRECTORY.key(key).as_ref(), 96 + key.bytes.len(), None, |directory| {
                let cell = Cell { column: table.columns[0].id, path: Some(&path), timestamp, content };
                directory.row(&start, None, None).cell(cell);
            });
        self.notices.push(Notice { table, mutation, listing: Some(Listing { id, needed, timestamp }) });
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
        let this = (self.shards.statement, home.key.token);
        self.shards.is_spread |=
            self.shards.last_edit.replace(this).is_some_and(|last| last.0 == this.0 && last != this);
        (*key, edit.clustering) = (home.key, home.clustering);
        Ok(())
    }

    fn touch(&mut self, table: &Table, key: KeyRef, shard: Token) {
        if let Some(touched) = &mut self.shards.touched {
            touched.push(((table.storage, key.to_key()), self.shards.statement, shard));
        }
    }
}
