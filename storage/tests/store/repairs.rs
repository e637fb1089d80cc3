//! Repairs between stores, and what they let be purged.

use fastrand::Rng;
use gyre_ring::Token;
use gyre_storage::*;

use crate::harness::*;
use crate::model::*;

const NOW: u64 = 100;

/// Repairs the whole ring, and returns how many mutations were sent.
fn repair(stores: &[Store], chunk_bytes: u32, meanwhile: impl FnOnce()) -> usize {
    let whole = Token::MIN..=Token::MAX;
    let begin = |store: &Store| store.begin_repair(TABLE, vec![whole.clone()], Seconds(NOW)).unwrap();
    let mut repairs: Vec<_> = stores.iter().map(begin).collect();
    let mut spans = vec![Span::from(&whole)];
    for chunk_bytes in [chunk_bytes, 0] {
        let mut rest = std::mem::take(&mut spans);
        while !rest.is_empty() {
            assert!(Span::are_well_formed(&rest));
            let digest = |store: &Store| store.digest(TABLE, &rest, chunk_bytes, Seconds(NOW)).unwrap();
            let digests: Vec<_> = stores.iter().map(digest).collect();
            spans.extend(compare(&mut rest, &digests).unwrap());
        }
    }
    let mut sent = 0;
    while !spans.is_empty() {
        let pages: Vec<_> = stores.iter().map(|store| store.gather(TABLE, &spans).unwrap()).collect();
        let (lacks, resume) = Page::reconcile(&pages.iter().collect::<Vec<_>>());
        for ((store, repair), lacks) in stores.iter().zip(&mut repairs).zip(lacks) {
            sent += lacks.len();
            if !lacks.is_empty() {
                store.mend(repair, lacks.iter().map(Mutation::as_ref)).unwrap();
            }
        }
        match resume {
            Some(resume) => Span::resume(&mut spans, resume),
            None => break,
        }
    }
    meanwhile();
    stores.iter().zip(&repairs).for_each(|(store, repair)| store.end_repair(repair, Seconds(NOW)).unwrap());
    sent
}

fn stores<const N: usize>(mut sizes: impl FnMut() -> Sizes) -> [Store; N] {
    std::array::from_fn(|seed| open(&FakeDisk::new(seed as u64), sizes()).unwrap())
}

fn purge(store: &Store) {
    store.set_graces([(TABLE, 0)]);
    let cleared = store.clearance(TABLE, &[Token::MIN..=Token::MAX], false, Seconds(NOW)).unwrap().into();
    store.compact_fully(TABLE, &Purge { cleared, ..purge_until(store, NOW) }).unwrap();
}

fn change(timestamp: i64, what: What) -> Mutation {
    Write { key: key(0), timestamp, at: 10, ttl: None, what }.mutation()
}

#[test]
fn a_repair_makes_replicas_equal_whatever_their_layout_and_the_next_sends_nothing() {
    for seed in seeds(30) {
        println!("seed {seed}");
        let dice = &mut Rng::with_seed(seed);
        let stores: [_; 3] = stores(|| random_sizes(dice));
        let (mut model, rarity) = (Model::default(), [1, 8, 50][dice.usize(..3)]);
        for step in 0..100 {
            let (writes, reached) =
                (random_writes(dice, step, NOW), if dice.u8(..rarity) == 0 { dice.u8(1..8) } else { 7 });
            model.add(&writes);
            for (_, store) in stores.iter().enumerate().filter(|(n, _)| reached >> n & 1 == 1) {
                write(store, &mutation(&writes));
                if dice.u8(..20) == 0 {
                    flush(store).unwrap();
                }
            }
        }
        repair(&stores, 1 << dice.u8(4..12), || ());
        let whole = |store| {
            Page::join(
                key(0).as_ref(),
                &pages(store, Read { scope: Scope::Partition(key(0)), ..everything(NOW) }),
            )
        };
        for store in &stores {
            assert_eq!(seen(store, &everything(NOW)), model.read(&everything(NOW)));
            assert_eq!(whole(store), whole(&stores[0]));
        }
        assert_eq!(repair(&stores, 256, || ()), 0);
    }
}

fn pages(store: &Store, mut read: Read) -> Vec<Page> {
    let mut pages = vec![fetch(store, &read).unwrap()];
    while let Some(resume) = pages[pages.len() - 1].resume.clone() {
        read.resume(resume);
        pages.push(fetch(store, &read).unwrap());
    }
    pages
}

/// CASSANDRA-11349
#[test]
fn equal_data_gives_equal_digests_in_any_layout() {
    for seed in seeds(20) {
        let dice = &mut Rng::with_seed(seed);
        let stores: [_; 2] = stores(|| Sizes { page: 1 << 20, ..random_sizes(dice) });
        for step in 0..100 {
            let change = mutation(&random_writes(dice, step, NOW));
            stores.iter().for_each(|store| write(store, &change));
            if dice.u8(..10) == 0 {
                flush(&stores[0]).unwrap();
            }
        }
        for chunk_bytes in [0, 100] {
            let mut spans = vec![Span::from(&(Token::MIN..=Token::MAX))];
            let digests = stores
                .each_ref()
                .map(|store| store.digest(TABLE, &spans, chunk_bytes, Seconds(NOW)).unwrap());
            assert_eq!((compare(&mut spans, &digests), spans), (Some(vec![]), vec![]), "seed {seed}");
        }
    }
}

#[test]
fn of_a_huge_partition_only_the_rows_that_differ_are_fetched() {
    let stores: [_; 2] = stores(Sizes::default);
    let marker = |row: u32| change(1, What::Marker(row.to_be_bytes().into()));
    for (store, missing) in stores.iter().zip([7, 15_000]) {
        write(
            store,
            &Mutation::merge((0..20_000).filter(|&row| row != missing).map(marker).collect()).unwrap(),
        );
        flush(store).unwrap();
    }
    let mut spans = vec![Span::from(&(Token::MIN..=Token::MAX))];
    for chunk_bytes in [1 << 10, 0] {
        let digests =
            stores.each_ref().map(|store| store.digest(TABLE, &spans, chunk_bytes, Seconds(NOW)).unwrap());
        spans = compare(&mut spans, &digests).unwrap();
    }
    let page = stores[0].gather(TABLE, &spans).unwrap();
    assert_eq!(page.partitions().flat_map(|(_, partition)| partition.rows()).count(), 3);
}

/// scylladb#3560, CASSANDRA-9143
#[test]
fn only_a_tombstone_that_a_repair_has_compared_is_purged() {
    let stores: [_; 2] = stores(Sizes::default);
    stores.iter().for_each(|store| write(store, &change(1, What::Marker(vec![]))));
    stores.iter().try_for_each(flush).unwrap();
    // It arrives, with an old time of deletion, and is compacted with covered data before the repair ends.
    repair(&stores, 256, || {
        write(&stores[0], &change(2, What::DeletePartition));
        flush(&stores[0]).unwrap();
        stores[0].compact_fully(TABLE, &Purge::default()).unwrap();
    });
    purge(&stores[0]);
    assert_eq!(repair(&stores, 256, || ()), 1);
    for store in &stores {
        purge(store);
        assert_eq!(usage(store), Usage::default());
    }
}

/// CASSANDRA-8979, CASSANDRA-11427
#[test]
fn a_tombstone_that_one_replica_has_purged_is_not_sent_to_it_again() {
    let stores: [_; 2] = stores(Sizes::default);
    for store in &stores {
        store.set_graces([(TABLE, 0)]);
        write(store, &change(1, What::Marker(vec![1])));
        write(store, &change(2, What::DeleteRow(vec![2])));
        flush(store).unwrap();
    }
    repair(&stores, 256, || ());
    let before_it_took_effect = everything(NOW - 1);
    assert!(
        fetch(&stores[1], &before_it_took_effect).unwrap().size()
            > fetch(&stores[1], &everything(NOW)).unwrap().size()
    );
    purge(&stores[0]);
    assert!(usage(&stores[0]).bytes < usage(&stores[1]).bytes);
    assert_eq!(repair(&stores, 256, || ()), 0);
    assert_eq!(fetch(&stores[0], &everything(NOW)).unwrap(), fetch(&stores[1], &everything(NOW)).unwrap());

    // A late copy is sent once more, and then never again.
    write(&stores[1], &change(2, What::DeleteRow(vec![2])));
    flush(&stores[1]).unwrap();
    assert_eq!([(); 2].map(|()| repair(&stores, 256, || ())), [1, 0]);
}

#[test]
fn what_was_repaired_is_known_after_a_restart_and_forgotten_with_its_range() {
    let (disk, whole) = (FakeDisk::new(1), [Token::MIN..=Token::MAX]);
    let stores = [open(&disk, Sizes::default()).unwrap()];
    let is_unchanged =
        |store: &Store| store.begin_repair(TABLE, whole.to_vec(), Seconds(0)).unwrap().is_unchanged;
    write(&stores[0], &change(1, What::Marker(vec![])));
    flush(&stores[0]).unwrap();
    assert!(!is_unchanged(&stores[0]));
    repair(&stores, 256, || ());
    assert!(is_unchanged(&stores[0]));
    stores[0].save().unwrap();

    let store = open(&disk.cut_power(), Sizes::default()).unwrap();
    assert_eq!((store.repaired_at(TABLE, &whole), is_unchanged(&store)), (Some(Seconds(NOW)), false));
    store.erase(TABLE, &[Token(5)..=Token(9)], || Some(1000)).unwrap();
    assert_eq!((store.repaired_at(TABLE, &whole), is_unchanged(&store)), (None, false));
}
