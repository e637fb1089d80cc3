//! Damage is reported, and never read as data (scylladb#8871, scylladb#26744).

use fastrand::Rng;
use gyre_storage::*;

use crate::harness::*;
use crate::model::*;

fn filled(sizes: Sizes) -> (FakeDisk, Store) {
    let (disk, dice) = (FakeDisk::new(1), &mut Rng::with_seed(1));
    let store = open(&disk, sizes).unwrap();
    (0..12).for_each(|_| write(&store, &mutation(&random_writes(dice, 0, 100))));
    (disk, store)
}

fn names(disk: &FakeDisk, suffix: &str) -> Vec<String> {
    disk.list().unwrap().into_iter().filter(|name| name.ends_with(suffix)).collect()
}

fn flip(disk: &FakeDisk, name: &str, offset: u64) {
    let (file, mut byte) = (disk.open(name, Mode::Cached).unwrap(), [0]);
    file.read_at(&mut byte, offset, Wait::ForDisk).unwrap();
    file.write_at(&[byte[0] ^ 0x10], offset).unwrap();
}

fn is_refused(store: &Store) -> bool {
    matches!(fetch(store, &everything(0)), Err(Error::Damaged { .. } | Error::Lost { .. }))
}

#[test]
fn every_byte_of_a_table_file_is_checked_and_any_of_the_manifest_can_be_done_without() {
    let sizes = Sizes { block: 200, section: 600, segment: 4_096, ..Sizes::default() };
    let (disk, store) = filled(sizes);
    flush(&store).unwrap();
    let (whole, file) = (seen(&store, &everything(0)), store.files()[0]);
    for name in [names(&disk, ".table").remove(0), "manifest".into()] {
        for offset in 0..disk.open(&name, Mode::Cached).unwrap().size().unwrap() {
            flip(&disk, &name, offset);
            let reopened = open(&disk, sizes).unwrap();
            if name == "manifest" {
                assert_eq!(seen(&reopened, &everything(0)), whole, "at {offset}");
            } else {
                let scrub = store.reread(file).and_then(|export| export.unwrap().next_chunk(usize::MAX));
                assert!(is_refused(&reopened) && matches!(scrub, Err(Error::Damaged { .. })), "at {offset}");
            }
            flip(&disk, &name, offset);
        }
    }
}

#[test]
fn a_lost_range_is_refused_until_it_is_rebuilt_and_nothing_of_it_stays() {
    let (disk, store) = filled(Sizes::default());
    flush(&store).unwrap();
    write(
        &store,
        &Write { key: key(0), timestamp: 99, at: 0, ttl: None, what: What::DeletePartition }.mutation(),
    );
    flush(&store).unwrap();
    let (before, damaged) = (seen(&store, &everything(0)), names(&disk, ".table").remove(1));
    flip(&disk, &damaged, 3);
    let (table, range) = store.locate(&damaged).unwrap();
    store.lose(table, range.clone(), "a test").unwrap();
    let loss = store.losses().remove(0).1;
    store.set_aside(table, &loss).unwrap();

    let store = open(&disk.kill(), Sizes::default()).unwrap();
    assert!(
        is_refused(&store)
            && store.check(TABLE, key(0).token).is_err()
            && store.check(TABLE, key(2).token).is_ok()
    );
    store.end_rebuild(table, &loss).unwrap();
    let elsewhere: Vec<_> = before.into_iter().filter(|((key, _), _)| !range.contains(&key.token)).collect();
    assert_eq!(seen(&store, &everything(0)), elsewhere);
    assert_eq!(names(&disk.kill(), ".table").len(), 1);
}

#[test]
fn a_salvage_serves_all_but_the_damaged_block_in_both_directions() {
    let (disk, sizes) = (FakeDisk::new(1), Sizes { block: 200, ..Sizes::default() });
    let store = open(&disk, sizes).unwrap();
    let row = |row: u16| Write {
        key: key(0),
        timestamp: 1,
        at: 0,
        ttl: None,
        what: What::Marker(row.to_be_bytes().into()),
    };
    write(&store, &mutation(&(0..500).map(row).collect::<Vec<_>>()));
    flush(&store).unwrap();
    flip(&disk, &names(&disk, ".table")[0], 1_000);
    assert_eq!((is_refused(&store), store.salvage(TABLE).unwrap()), (true, 1));
    for reversed in [false, true] {
        let rows = seen(&store, &Read { scope: Scope::Partition(key(0)), reversed, ..everything(0) }).len();
        assert!((470..500).contains(&rows), "{rows}");
    }
}

#[test]
fn compaction_does_not_spread_damage() {
    let (disk, store) = filled(Sizes::default());
    flush(&store).unwrap();
    let before = names(&disk, ".table");
    flip(&disk, &before[0], 10);
    assert!(matches!(store.compact_fully(TABLE, &Purge::default()), Err(Error::Damaged { .. })));
    assert_eq!(names(&disk, ".table"), before);
}

#[test]
fn damage_within_the_log_is_not_taken_for_a_torn_tail() {
    let sizes = Sizes { segment: 4 * 4_096, ..Sizes::default() };
    // In a header and in records; in the middle of the last segment and at the end of an earlier one.
    for (segment, offset) in [(2, 3), (2, 4_096 + 32), (0, 3 * 4_096 + 20), (1, 3 * 4_096 + 32)] {
        let (disk, _) = filled(sizes);
        flip(&disk, &names(&disk, ".log")[segment], offset);
        assert!(is_refused(&open(&disk, sizes).unwrap()), "segment {segment} at {offset}");

        // The loss outlasts a restart, and the damage does not outlast a salvage.
        let disk = disk.cut_power();
        let store = open(&disk, sizes).unwrap();
        assert!(is_refused(&store));
        store.salvage(TABLE).unwrap();
        let left = seen(&store, &everything(0));
        assert!(!left.is_empty());
        assert_eq!(seen(&open(&disk.cut_power(), sizes).unwrap(), &everything(0)), left);
    }
    for lost in ["manifest", "0000000000.log", "0000000004.log"] {
        let (disk, _) = filled(sizes);
        disk.remove(lost).unwrap();
        let reopened = open(&disk, sizes).or_else(|error| {
            assert!(lost == "manifest" && matches!(error, Error::Damaged { .. }));
            Store::abandon(&disk, &[TABLE].into(), &error, 1).and_then(|()| open(&disk, sizes))
        });
        assert!(is_refused(&reopened.unwrap()), "without {lost}");
    }
}

#[test]
fn damage_to_the_last_write_is_noticed_once_the_log_is_sealed() {
    let (disk, store) = filled(Sizes::default());
    assert_eq!(store.unsealed(), Some(11));
    store.seal_log().unwrap();
    assert_eq!(open(&disk, Sizes::default()).unwrap().unsealed(), None);
    flip(&disk, &names(&disk, ".log")[0], 11 * 4_096 + 40);
    assert!(is_refused(&open(&disk, Sizes::default()).unwrap()));
}

#[test]
fn a_record_from_a_newer_version_is_refused() {
    #[derive(bincode::Encode, bincode::Decode)]
    struct Versioned<const V: u8>;
    impl<const V: u8> Record for Versioned<V> {
        const FILE: &'static str = "value";
        const VERSION: u8 = V;
    }
    let disk = FakeDisk::new(1);
    Versioned::<2>.save(&disk).unwrap();
    assert!(matches!(Versioned::<1>::load(&disk), Err(Error::Version { found: 2, known: 1, .. })));
}

#[test]
fn a_directory_is_locked_while_it_is_open() {
    let directory = tempfile::tempdir().unwrap();
    let first = OsDisk::open(directory.path()).unwrap();
    assert_eq!(OsDisk::open(directory.path()).err().unwrap().to_string(), "another process is using it");
    drop(first);
    assert!(OsDisk::open(directory.path()).is_ok());
}

#[test]
fn mutations_from_outside_are_checked() {
    let dice = &mut Rng::with_seed(1);
    let (table, mut refused) = (MemoryTable::new(), 0);
    for _ in 0..3_000 {
        let good = mutation(&random_writes(dice, 0, 100));
        let mut bytes = good.as_ref().bytes().to_vec();
        let at = dice.usize(..bytes.len());
        bytes[at] = dice.u8(..);
        match MutationRef::parse(&bytes) {
            Some(odd) => table.apply(&odd.into()),
            None => refused += 1,
        }
    }
    assert!(refused > 200);
    see(&everything(0), |read| table.read(read));
}
