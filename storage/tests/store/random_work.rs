use fastrand::Rng;
use gyre_storage::*;

use crate::harness::*;
use crate::model::*;

#[test]
fn reads_match_the_model_whatever_is_flushed_compacted_or_purged() {
    for seed in seeds(24) {
        println!("seed {seed}");
        let dice = &mut Rng::with_seed(seed);
        let mut disk = FakeDisk::new(seed);
        let mut store = open(&disk, random_sizes(dice)).unwrap();
        let (mut model, mut floor, mut now) = (Model::default(), -50, 100);
        for _ in 0..400 {
            match dice.u8(..40) {
                0..3 => flush(&store).unwrap(),
                3..6 => _ = store.compact_next(TABLE, &Purge::default()).unwrap(),
                6 if seed % 2 == 0 => {
                    match dice.bool() {
                        true => store.compact_fully(TABLE, &purge_until(&store, now)).unwrap(),
                        false => _ = store.compact_next(TABLE, &purge_until(&store, now)).unwrap(),
                    }
                    // A write older than a purged tombstone would show, as it does in Cassandra.
                    floor += 12;
                }
                7 if dice.u8(..3) == 0 => {
                    disk = disk.cut_power();
                    store = open(&disk, random_sizes(dice)).unwrap();
                }
                8 => (floor, now) = (floor + dice.i64(..=30).max(3), now + 2),
                9..18 => {
                    let read = random_read(dice, now);
                    assert_eq!(seen(&store, &read), model.read(&read), "{read:?}");
                }
                _ => {
                    let writes = random_writes(dice, floor, now);
                    write(&store, &mutation(&writes));
                    model.add(&writes);
                    while store.needs_flush() && store.flush_next().unwrap() == Flushed::Memtable {}
                }
            }
        }
        assert_eq!(seen(&store, &everything(now)), model.read(&everything(now)));
    }
}

/// Otherwise replicas that agree would repair each other for ever (CASSANDRA-11349).
#[test]
fn equal_writes_give_equal_pages_in_any_order_and_layout() {
    for seed in seeds(12) {
        println!("seed {seed}");
        let dice = &mut Rng::with_seed(seed);
        let mut mutations: Vec<_> =
            (0..120).map(|step| mutation(&random_writes(dice, step / 2, 100))).collect();
        let memory = MemoryTable::new();
        mutations.iter().for_each(|mutation| memory.apply(mutation));

        let store = open(&FakeDisk::new(seed), Sizes { page: 1 << 20, ..random_sizes(dice) }).unwrap();
        if seed % 2 == 0 {
            dice.shuffle(&mut mutations);
        }
        for mutation in &mutations {
            write(&store, mutation);
            if dice.u8(..10) == 0 {
                flush(&store).unwrap();
                store.compact_next(TABLE, &Purge::default()).unwrap();
            }
        }
        for _ in 0..60 {
            let read = random_read(dice, 105);
            let page = fetch(&store, &read).unwrap();
            assert_eq!(page, memory.read(&read), "{read:?}");
            let live = page
                .partitions()
                .flat_map(|(_, partition)| partition.rows())
                .filter(|row| row.is_live(read.now));
            assert!(live.count() <= read.rows as usize);
        }
    }
}

#[test]
fn threads_see_each_mutation_whole_while_others_write_flush_and_compact() {
    let directory = tempfile::tempdir().unwrap();
    let disk = std::sync::Arc::new(OsDisk::open(directory.path()).unwrap());
    let sizes = Sizes {
        memtables: 20_000,
        piece: 100,
        block: 200,
        segment: 40_000,
        log: 200_000,
        ..Sizes::default()
    };
    let store = Store::open(disk.clone(), sizes, 7).unwrap();
    store.set_tables(&[TABLE].into()).unwrap();
    let version = |writer: u8, timestamp: i64| {
        let cell = |row| What::Cell {
            row: Some(vec![row]),
            column: 0,
            path: None,
            value: Some(timestamp.to_be_bytes().into()),
        };
        (0..30)
            .map(|row| Write { key: key(writer), timestamp, at: 0, ttl: None, what: cell(row) })
            .collect::<Vec<_>>()
    };
    let versions_in = |store: &Store, writer| {
        let rows = seen(store, &Read { scope: Scope::Partition(key(writer)), ..everything(0) });
        let mut versions: Vec<_> =
            rows.iter().map(|(_, cells)| i64::from_be_bytes(cells[0].2[..].try_into().unwrap())).collect();
        versions.dedup();
        versions
    };
    std::thread::scope(|scope| {
        let work = |writer| {
            for timestamp in 1..=100 {
                write(&store, &mutation(&version(writer, timestamp)));
                assert_eq!(versions_in(&store, writer), [timestamp]);
                assert!(versions_in(&store, (writer + 1) % 3).len() <= 1);
            }
        };
        let writers: Vec<_> = (0..3).map(|writer| scope.spawn(move || work(writer))).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            store.freeze(TABLE);
            store.flush_next().unwrap();
            store.compact_next(TABLE, &Purge::default()).unwrap();
        }
    });
    drop(store);
    let store = Store::open(disk, sizes, 8).unwrap();
    (0..3).for_each(|writer| assert_eq!(versions_in(&store, writer), [100]));
}

/// Changes to these wait beside their row, and must show all the same.
#[test]
fn large_collections_match_the_model() {
    for seed in seeds(6) {
        println!("seed {seed}");
        let dice = &mut Rng::with_seed(seed);
        let sizes = Sizes { memtables: 1 << 20, piece: dice.usize(20..80), ..random_sizes(dice) };
        let (store, mut model) = (open(&FakeDisk::new(seed), sizes).unwrap(), Model::default());
        for step in 0..700 {
            let row = [None, Some(vec![]), Some(vec![7]), Some(vec![7, 0]), Some(vec![20])][dice.usize(..5)]
                .clone();
            let (path, value) =
                (Some(vec![dice.u8(..100)]), (dice.u8(..8) > 0).then(|| vec![dice.u8(..); 9]));
            let what = What::Cell { row, column: 2, path, value };
            let element =
                Write { key: key(0), timestamp: dice.i64(0..12) + step / 10, at: 100, ttl: None, what };
            let writes = if dice.u8(..12) == 0 { random_writes(dice, step / 20, 100) } else { vec![element] };
            write(&store, &mutation(&writes));
            model.add(&writes);
            if dice.u8(..8) == 0 {
                let read = random_read(dice, 100);
                assert_eq!(seen(&store, &read), model.read(&read), "{read:?}");
            }
        }
        flush(&store).unwrap();
        assert_eq!(seen(&store, &everything(100)), model.read(&everything(100)));
    }
}
