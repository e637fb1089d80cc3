//! What is kept, what is dropped, and what a read need not touch.

use gyre_storage::*;

use crate::harness::*;
use crate::model::*;

fn rows(key: &Key, rows: std::ops::Range<u16>, timestamp: i64, at: u64, ttl: Option<u32>) -> Mutation {
    let cell = |row: u16| What::Cell {
        row: Some(row.to_be_bytes().into()),
        column: 0,
        path: None,
        value: Some(vec![7; 50]),
    };
    mutation(
        &rows.map(|row| Write { key: key.clone(), timestamp, at, ttl, what: cell(row) }).collect::<Vec<_>>(),
    )
}

fn delete(timestamp: i64, what: What) -> Mutation {
    Write { key: key(0), timestamp, at: 10, ttl: None, what }.mutation()
}

fn flushed(store: &Store, mutation: &Mutation) {
    write(store, mutation);
    flush(store).unwrap();
}

fn store() -> Store {
    open(&FakeDisk::new(1), Sizes::default()).unwrap()
}

#[test]
fn a_tombstone_goes_only_when_it_is_allowed_to() {
    let store = store();
    flushed(&store, &rows(&key(0), 0..10, 1, 0, None));
    flushed(&store, &delete(2, What::DeletePartition));
    for (purge, files) in [(Purge::default(), 1), (purge_until(&store, 9), 1), (purge_until(&store, 10), 0)] {
        store.compact_fully(TABLE, &purge).unwrap();
        assert_eq!((usage(&store).files, seen(&store, &everything(0))), (files, vec![]));
    }
}

/// scylladb#20916
#[test]
fn a_tombstone_stays_while_a_memtable_holds_what_it_covers() {
    let store = store();
    flushed(&store, &delete(2, What::DeletePartition));
    write(&store, &rows(&key(0), 0..10, 1, 0, None));
    while store.compact_next(TABLE, &purge_until(&store, 99)).unwrap() {}
    store.compact_fully(TABLE, &purge_until(&store, 99)).unwrap();
    assert_eq!(seen(&store, &everything(0)), []);
}

#[test]
fn files_of_expiring_data_keep_to_their_time_and_are_dropped_whole() {
    let store = store();
    for day in 0..6 {
        flushed(
            &store,
            &rows(&key(0), day * 10..day * 10 + 10, day.into(), u64::from(day) * 1_000, Some(8_000)),
        );
    }
    assert!(!store.compact_next(TABLE, &purge_until(&store, 7_999)).unwrap());
    assert!(store.compact_next(TABLE, &purge_until(&store, 9_000)).unwrap());
    assert_eq!((usage(&store).files, seen(&store, &everything(9_000)).len()), (4, 40));
}

#[test]
fn deleted_data_frees_its_space_unasked_and_a_few_tombstones_rewrite_nothing() {
    let partition = |n: u32| Key::new(&n.to_be_bytes());
    let delete = |key, what| Write { key, timestamp: 2, at: 10, ttl: None, what }.mutation();
    for (deleted, now, files) in [(0..2, 99, 2), (0..2, 99_999, 1), (0..60, 0, 1), (0..100, 99, 0)] {
        let store = store();
        (0..100).for_each(|n| write(&store, &rows(&partition(n), 0..200, 1, 0, None)));
        flush(&store).unwrap();
        let full = usage(&store).bytes;
        deleted.clone().for_each(|n| write(&store, &delete(partition(n), What::DeletePartition)));
        flush(&store).unwrap();
        while store.compact_next(TABLE, &purge_until(&store, now)).unwrap() {}
        assert_eq!(
            (usage(&store).files, seen(&store, &everything(0)).len()),
            (files, 200 * (100 - deleted.len()))
        );
        assert!(deleted.len() < 50 || usage(&store).bytes < full / 2);
    }
}

#[test]
fn a_few_rows_that_live_long_do_not_keep_the_space_of_the_many_that_have_expired() {
    for long in [None, Some(1_000_000)] {
        let store = store();
        write(&store, &rows(&key(0), 0..2_000, 1, 0, Some(10)));
        write(&store, &rows(&key(0), 2_000..2_001, 1, 0, Some(2_000_000)));
        flushed(&store, &rows(&key(2), 0..1, 1, 0, long));
        while store.compact_next(TABLE, &purge_until(&store, 99)).unwrap() {}
        assert!(usage(&store).bytes < 1_000 && seen(&store, &everything(99)).len() == 2);
    }
}

/// scylladb#14067
#[test]
fn a_full_disk_refuses_writes_until_there_is_room_and_loses_none() {
    let (disk, mut acknowledged) = (FakeDisk::new(1), 0);
    let store = open(&disk, Sizes { segment: 16_384, ..Sizes::default() }).unwrap();
    let mut add = |timestamp| {
        let synced = sync(&store, TABLE, &rows(&key(0), acknowledged..acknowledged + 1, timestamp, 0, None))?;
        store.apply(synced);
        acknowledged += 1;
        Ok::<_, Error>(())
    };
    for _ in 0..3 {
        add(1).unwrap();
        // It fills between two looks, so the log is the first to find out.
        disk.set_free(Some(100));
        assert!(matches!(std::iter::repeat_with(|| add(1)).find_map(Result::err), Some(Error::Io { .. })));
        assert!(matches!(add(1), Err(Error::Full { free: 0..=100, .. })));
        assert!(flush(&store).unwrap_err().is_lack_of_space());
        disk.set_free(None);
        flush(&store).unwrap();
    }
    add(1).unwrap();
    let store = open(&disk.cut_power(), Sizes::default()).unwrap();
    assert_eq!((store.losses().len(), seen(&store, &everything(0)).len()), (0, acknowledged.into()));
}

#[test]
fn a_dropped_column_frees_its_space() {
    let store = store();
    flushed(&store, &rows(&key(0), 0..10, 1, 0, None));
    store.compact_fully(TABLE, &Purge { columns: vec![ColumnId(0)], ..Purge::default() }).unwrap();
    assert_eq!(usage(&store), Usage::default());
}

#[test]
fn compaction_keeps_files_small_and_the_log_short() {
    let (disk, sizes) =
        (FakeDisk::new(1), Sizes { file: 20_000, segment: 16_384, log: 65_536, ..Sizes::default() });
    let store = open(&disk, sizes).unwrap();
    // This table is written once, and would hold on to the whole log if it were not flushed.
    store.apply(sync(&store, TableId(2), &rows(&key(0), 0..1, 1, 0, None)).unwrap());
    for round in 0..64_u32 {
        let mut batch = Batch::default();
        (0..200_u32).for_each(|n| {
            batch.push(TABLE, rows(&Key::new(&(round * 200 + n).to_be_bytes()), 0..1, 1, 0, None).as_ref())
        });
        store.apply(store.sync(batch).unwrap());
        flush(&store).unwrap();
        while store.needs_flush() && store.flush_next().unwrap() == Flushed::Memtable {}
        while store.compact_next(TABLE, &Purge::default()).unwrap() {}
    }
    let sizes_of = |suffix: &'static str| {
        let names = disk.list().unwrap().into_iter().filter(move |name| name.ends_with(suffix));
        names.map(|name| disk.open(&name, Mode::Cached).unwrap().size().unwrap()).collect::<Vec<_>>()
    };
    assert!(sizes_of(".table").iter().all(|&size| size < 2 * sizes.file), "{:?}", sizes_of(".table"));
    assert!(usage(&store).files < 40, "{:?}", usage(&store));
    assert!(sizes_of(".log").len() + sizes_of(".spare").len() <= 5);
    assert_eq!(seen(&store, &everything(0)).len(), 64 * 200);
}

/// A page ends after going through so many bytes, so a read that ends in one page has skipped.
#[test]
fn a_read_seeks_past_what_a_range_tombstone_covers() {
    let store = open(&FakeDisk::new(1), Sizes { page: 20_000, ..Sizes::default() }).unwrap();
    write(&store, &rows(&key(0), 0..20_000, 1, 0, None));
    // The file as a whole is newer than the deletion.
    flushed(&store, &rows(&key(4), 0..1, 9, 0, None));
    for (deleted, reversed) in [((0_u16, 9_999_u16), false), ((10_000, 20_000), true)] {
        write(
            &store,
            &delete(2, What::DeleteRange(deleted.0.to_be_bytes().into(), deleted.1.to_be_bytes().into())),
        );
        let page =
            fetch(&store, &Read { scope: Scope::Partition(key(0)), reversed, rows: 1, ..everything(0) })
                .unwrap();
        let rows: Vec<_> =
            page.partitions().flat_map(|(_, partition)| partition.rows()).map(|row| row.clustering).collect();
        assert_eq!(rows, [9_999_u16.to_be_bytes()]);
    }
}

#[test]
fn a_page_ends_after_one_huge_row_however_many_files_have_one() {
    let store = open(&FakeDisk::new(1), Sizes { page: 1000, ..Sizes::default() }).unwrap();
    for row in 0..5 {
        let cell = Cell {
            column: ColumnId(0),
            path: None,
            timestamp: Timestamp(1),
            content: Content::Value(&[7; 5000]),
        };
        flushed(
            &store,
            &Mutation::build(key(0).as_ref(), 0, None, |rows| rows.row(&[row], None, None).cell(cell)),
        );
    }
    for reversed in [false, true] {
        let read = Read { scope: Scope::Partition(key(0)), reversed, ..everything(0) };
        let rows = see(&read, |read| {
            let page = fetch(&store, read).unwrap();
            assert!(page.size() < 10_000, "{}", page.size());
            page
        });
        assert_eq!(rows.len(), 5);
    }
}
