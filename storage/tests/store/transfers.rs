//! Ranges of tokens that are copied to another store, or erased.

use fastrand::Rng;
use gyre_ring::Token;
use gyre_storage::*;

use crate::harness::*;
use crate::model::*;

const NOW: u64 = 100;

/// Their edges lie on the tokens of keys, or next to them.
fn random_ranges(dice: &mut Rng) -> Vec<TokenRange> {
    let near = |token: Token| [token.0 - 1, token.0, token.0 + 1];
    let mut edges: Vec<i64> = (0..40).flat_map(|n| near(key(n).token)).chain([i64::MIN, i64::MAX]).collect();
    edges.retain(|_| dice.u8(..4) == 0);
    edges.sort_unstable();
    edges.dedup();
    edges.chunks(2).map(|edges| Token(edges[0])..=Token(edges[edges.len() - 1])).collect()
}

fn fill(store: &Store, dice: &mut Rng, steps: std::ops::Range<i64>) -> Vec<Write> {
    let mut all = Vec::new();
    for step in steps {
        let writes = random_writes(dice, step, NOW);
        write(store, &mutation(&writes));
        all.extend(writes);
        if dice.u8(..20) == 0 {
            flush(store).unwrap();
        }
    }
    flush(store).unwrap();
    all
}

/// Returns the mark, and how many bytes were sent.
fn copy(from: &Store, to: &Store, ranges: &[TokenRange], since: Mark) -> Result<(Mark, usize), Error> {
    let (mut export, mut import, mut bytes) = (from.export(TABLE, ranges, since)?, Import::new(to), 0);
    while let Some(chunk) = export.next_chunk(700)? {
        bytes += chunk.bytes.len();
        import.add(to, &chunk)?;
    }
    import.finish(to, TABLE).map(|()| (export.mark, bytes))
}

fn check(store: &Store, dice: &mut Rng, writes: &[Write], holds: impl Fn(Token) -> bool) {
    let mut model = Model::default();
    model.add(&writes.iter().filter(|write| holds(write.key.token)).cloned().collect::<Vec<_>>());
    for read in (0..20).map(|_| random_read(dice, NOW)).chain([everything(NOW)]) {
        assert_eq!(seen(store, &read), model.read(&read), "{read:?}");
    }
}

#[test]
fn a_copy_has_just_the_ranges_and_the_source_just_the_rest_once_it_has_erased_them() {
    for seed in seeds(30) {
        println!("seed {seed}");
        let dice = &mut Rng::with_seed(seed);
        let (disks, sizes) = ([seed, !seed].map(FakeDisk::new), random_sizes(dice));
        let [source, target] = disks.each_ref().map(|disk| open(disk, sizes).unwrap());
        let (mut writes, ranges) = (fill(&source, dice, 0..100), random_ranges(dice));
        let moved = |token| ranges.iter().any(|range| range.contains(&token));

        let (mark, _) = copy(&source, &target, &ranges, Mark::default()).unwrap();
        check(&target, dice, &writes, moved);
        assert_eq!(copy(&source, &target, &ranges, mark).unwrap(), (mark, 0), "nothing is new");
        writes.extend(fill(&source, dice, 100..130));
        copy(&source, &target, &ranges, mark).unwrap();
        source.erase(TABLE, &ranges, || Some(300)).unwrap();

        let [source, target] = disks.each_ref().map(|disk| open(&disk.cut_power(), sizes).unwrap());
        for _ in 0..2 {
            check(&target, dice, &writes, moved);
            check(&source, dice, &writes, |token| !moved(token));
            [&source, &target]
                .iter()
                .for_each(|store| store.compact_fully(TABLE, &Purge::default()).unwrap());
        }
        target.erase(TABLE, &ranges, || Some(300)).unwrap();
        assert_eq!(usage(&target), Usage::default());
    }
}

/// scylladb#23901.
#[test]
fn a_damaged_block_is_not_sent() {
    let dice = &mut Rng::with_seed(1);
    let disks = [1, 2].map(FakeDisk::new);
    let [source, target] = disks.each_ref().map(|disk| open(disk, Sizes::default()).unwrap());
    fill(&source, dice, 0..50);
    let name = disks[0].list().unwrap().into_iter().find(|name| name.ends_with(".table")).unwrap();
    disks[0].open(&name, Mode::Cached).unwrap().write_at(b"oops", 3).unwrap();
    let copied = copy(&source, &target, &[Token::MIN..=Token::MAX], Mark::default());
    assert!(matches!(copied, Err(Error::Damaged { .. })));
    assert!(!disks[1].list().unwrap().iter().any(|name| name.ends_with(".table")));
}
