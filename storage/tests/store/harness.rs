//! Small stores on fake disks.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use gyre_storage::*;

use crate::model::{Seen, TABLE, see};

pub fn seeds(quick: u64) -> Range<u64> {
    0..std::env::var("GYRE_SEEDS").map_or(quick, |seeds| seeds.parse().unwrap())
}

/// So small that a few rows cross every boundary.
pub fn random_sizes(dice: &mut Rng) -> Sizes {
    Sizes {
        memtables: dice.usize(4_000..60_000),
        cache: dice.usize(..4_000),
        log: dice.u64(30_000..200_000),
        segment: dice.u64(4_000..40_000),
        file: dice.u64(1_000..20_000),
        section: dice.usize(1..2_000),
        block: dice.usize(1..400),
        piece: dice.usize(20..400),
        page: dice.usize(1..3_000),
    }
}

pub fn open(disk: &FakeDisk, sizes: Sizes) -> Result<Store, Error> {
    let store = Store::open(Arc::new(disk.clone()), sizes, 7)?;
    store.set_tables(&[TABLE, TableId(2)].into())?;
    Ok(store)
}

pub fn sync(store: &Store, table: TableId, mutation: &Mutation) -> Result<Synced, Error> {
    let mut batch = Batch::default();
    batch.push(table, mutation.as_ref());
    store.sync(batch)
}

pub fn write(store: &Store, mutation: &Mutation) {
    store.apply(sync(store, TABLE, mutation).unwrap());
}

pub fn flush(store: &Store) -> Result<(), Error> {
    let mark = store.freeze(TABLE);
    while !store.is_flushed(TABLE, mark) {
        assert_eq!(store.flush_next()?, Flushed::Memtable);
    }
    Ok(())
}

/// Reads as a node does: from memory if it can.
pub fn fetch(store: &Store, read: &Read) -> Result<Page, Error> {
    match store.read(read, Wait::Never) {
        Err(Error::WouldBlock) => store.read(read, Wait::ForDisk),
        page => page,
    }
}

pub fn seen(store: &Store, read: &Read) -> Seen {
    see(read, |read| fetch(store, read).unwrap())
}

/// As for a sole replica.
pub fn purge_until(store: &Store, now: u64) -> Purge {
    Purge {
        until: Some(Seconds(now)),
        cleared: store.clearance(TABLE, &[], true, Seconds(now)).unwrap().into(),
        ..Purge::default()
    }
}

pub fn usage(store: &Store) -> Usage {
    store.usage()[&TABLE]
}
