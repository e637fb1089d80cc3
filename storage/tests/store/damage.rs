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

#[test]
fn every_byte_of_a_table_file_and_of_the_manifest_is_checked() {
    let sizes = Sizes { block: 200, section: 600, segment: 4_096, ..Sizes::default() };
    let (disk, store) = filled(sizes);
    flush(&store).unwrap();
    for name in [names(&disk, ".table").remove(0), "manifest".into()] {
        for offset in 0..disk.open(&name, Mode::Cached).unwrap().size().unwrap() {
            flip(&disk, &name, offset);
            let error = open(&disk, sizes).and_then(|store| fetch(&store, &everything(0))).unwrap_err();
            assert!(
                matches!(error, Error::Damaged { .. } | Error::Version { .. }),
                "{name} at {offset}: {error}"
            );
            flip(&disk, &name, offset);
        }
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
        assert!(matches!(open(&disk, sizes), Err(Error::Damaged { .. })), "segment {segment} at {offset}");
    }
    for lost in ["manifest", "0000000000.log", "0000000004.log"] {
        let (disk, _) = filled(sizes);
        disk.remove(lost).unwrap();
        assert!(matches!(open(&disk, sizes), Err(Error::Damaged { .. })), "without {lost}");
    }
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
