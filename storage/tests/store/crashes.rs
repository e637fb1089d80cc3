//! One workload, crashed at each of its syncs in turn (scylladb#1181, CASSANDRA-13282).

use fastrand::Rng;
use gyre_storage::*;

use crate::harness::*;
use crate::model::*;

const NOW: u64 = 100;

/// What must be there, and the one write that may be.
#[derive(Default)]
struct Promised {
    acknowledged: Model,
    in_doubt: Vec<Write>,
    floor: i64,
}

fn work(disk: &FakeDisk, sizes: Sizes, seed: u64, steps: u32, promised: &mut Promised) -> Result<(), Error> {
    let dice = &mut Rng::with_seed(seed);
    let store = open(disk, sizes)?;
    let mut unapplied = Vec::new();
    for _ in 0..steps {
        match dice.u8(..12) {
            0 | 1 => {
                store.freeze(TABLE);
                store.flush_next()?;
            }
            2 => {
                unapplied.drain(..).for_each(|synced| drop(store.apply(synced)));
                promised.floor += 12;
                match dice.bool() {
                    true => store.compact_fully(TABLE, &purge_until(&store, NOW))?,
                    false => _ = store.compact_next(TABLE, &purge_until(&store, NOW))?,
                }
            }
            3 => drop(store.apply(sync(&store, TableId(2), &mutation(&random_writes(dice, 0, NOW)))?)),
            _ => {
                promised.in_doubt = random_writes(dice, promised.floor, NOW);
                unapplied.push(sync(&store, TABLE, &mutation(&promised.in_doubt))?);
                promised.acknowledged.add(&std::mem::take(&mut promised.in_doubt));
                // Another thread may be slow to apply its batch while this one flushes.
                if dice.u8(..4) > 0 {
                    unapplied.drain(..).rev().for_each(|synced| drop(store.apply(synced)));
                }
                while store.needs_flush() && store.flush_next()? == Flushed::Memtable {}
            }
        }
    }
    Ok(())
}

/// Opens the store, and settles the write in doubt one way or the other, for good.
fn check(disk: &FakeDisk, sizes: Sizes, promised: &mut Promised) {
    let found = seen(&open(disk, sizes).unwrap(), &everything(NOW));
    let in_doubt = std::mem::take(&mut promised.in_doubt);
    let mut with = promised.acknowledged.clone();
    with.add(&in_doubt);
    if found != promised.acknowledged.read(&everything(NOW)) {
        assert_eq!(found, with.read(&everything(NOW)));
        promised.acknowledged = with;
    }
    // A write in doubt that changed nothing visible must not be able to hide later ones.
    promised.floor += 12;
}

#[test]
fn a_crash_at_any_sync_loses_nothing_acknowledged_and_revives_nothing() {
    for seed in seeds(4) {
        let dice = &mut Rng::with_seed(seed);
        let sizes = Sizes { file: 8_000, segment: 12_000, log: 40_000, ..random_sizes(dice) };
        let whole = FakeDisk::new(seed);
        work(&whole, sizes, seed, 45, &mut Promised::default()).unwrap();
        assert!(whole.syncs() > 50);

        for fatal in 0..whole.syncs() {
            println!("seed {seed}, sync {fatal}");
            let (mut disk, mut promised) = (FakeDisk::new(seed << 32 | fatal), Promised::default());
            disk.kill_after_syncs(fatal);
            assert!(work(&disk, sizes, seed, 45, &mut promised).is_err());
            // Then again from what is left, since recovery and what follows it can crash too.
            for _ in 0..2 {
                disk = if dice.bool() { disk.cut_power() } else { disk.kill() };
                if dice.bool() {
                    disk.kill_after_syncs(dice.u64(..4));
                    let _ = open(&disk, sizes);
                    disk = disk.cut_power();
                }
                check(&disk, sizes, &mut promised);
                disk.kill_after_syncs(dice.u64(..25));
                let _ = work(&disk, sizes, dice.u64(..), 8, &mut promised);
            }
            check(&disk.cut_power(), sizes, &mut promised);
        }
    }
}

/// scylladb#6555
#[test]
fn the_log_does_not_refill_a_table_that_was_replaced() {
    let disk = FakeDisk::new(1);
    let store = open(&disk, Sizes::default()).unwrap();
    let row =
        |n| Write { key: key(n), timestamp: 1, at: 0, ttl: None, what: What::Marker(vec![]) }.mutation();
    write(&store, &row(1));
    flush(&store).unwrap();
    write(&store, &row(2));
    store.set_tables(&[TableId(3)].into()).unwrap();
    store.apply(sync(&store, TableId(3), &row(3)).unwrap());

    let disk = disk.cut_power();
    let store = Store::open(std::sync::Arc::new(disk.clone()), Sizes::default(), 0).unwrap();
    assert!(matches!(fetch(&store, &everything(0)), Err(Error::NoTable(TABLE))));
    assert_eq!(
        seen(&store, &Read { table: TableId(3), ..everything(0) }),
        [((key(3), Some(vec![])), vec![])]
    );
    assert!(!disk.list().unwrap().iter().any(|name| name.ends_with(".table")));
}

#[test]
fn after_a_failed_sync_every_write_is_refused() {
    let disk = FakeDisk::new(1);
    let store = open(&disk, Sizes::default()).unwrap();
    let change = mutation(&random_writes(&mut Rng::with_seed(1), 0, NOW));
    write(&store, &change);
    disk.kill_after_syncs(0);
    assert!(matches!(sync(&store, TABLE, &change), Err(Error::Io { action: "sync", .. })));
    assert!(matches!(sync(&store, TABLE, &change), Err(Error::LogFailed { .. })));
}
