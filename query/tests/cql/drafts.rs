//! Conditional writes and increments, which are made on one node and finished on another.

use bincode::{Decode, Encode};
use gyre_query::{Conditional, Effect, Environment, Increment, Plan, Table, Type, to_text};
use gyre_ring::Token;
use gyre_storage::{Key, Mutation, Seconds, Slice, Timestamp};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::database::{Database, Outcome, partition};
use crate::hostile::damaged;
use crate::values::bytes;

const ROWS: &str = "CREATE TABLE t (k int, c int, v varint, m frozen<map<text, decimal>>, l list<int>, s set<text> STATIC, PRIMARY KEY (k, c))";
const COUNTERS: &str = "CREATE TABLE n (k int, c int, a counter, b counter, PRIMARY KEY (k, c))";

/// A coordinator whose clock must play no part.
struct Unstamped;

impl Environment for Unstamped {
    fn now_micros(&mut self) -> i64 {
        0
    }

    fn stamp(&mut self, _: &[Token]) -> Timestamp {
        panic!("only the owner of the partition may stamp this")
    }

    fn random(&mut self) -> u128 {
        0
    }
}

fn with_effect<T>(database: &Database, cql: &str, take: impl FnOnce(Effect) -> T) -> T {
    let Plan::Write(write) = database.prepare(cql).unwrap().plan else { panic!("not a write") };
    take(write.effect(&[], None, &mut Unstamped).unwrap())
}

fn conditional(database: &Database, cql: &str) -> Conditional {
    with_effect(database, cql, |effect| match effect {
        Effect::Conditional(_, conditional) => *conditional,
        other => panic!("{other:?}"),
    })
}

fn increment(database: &Database, cql: &str) -> Increment {
    with_effect(database, cql, |effect| match effect {
        Effect::Counters { mut increments, .. } => increments.remove(0).1,
        other => panic!("{other:?}"),
    })
}

fn table(database: &Database, name: &str) -> Table {
    Table::clone(database.schema.table("ks", name).unwrap())
}

fn write(database: &mut Database, name: &str, mutation: Mutation) {
    database.apply(Effect::Plain([(&table(database, name), mutation)].into())).unwrap();
}

fn answer(database: &mut Database, cql: &str) -> String {
    let prepared = database.prepare(cql).unwrap();
    let Outcome::Rows(rows) = database.execute(&prepared, &[]).unwrap() else { panic!("no rows") };
    let values = rows.values().zip(prepared.columns.iter().cycle());
    let texts =
        values.map(|(value, column)| value.map_or("null".into(), |it| to_text(&column.ty, it).unwrap()));
    texts.collect::<Vec<_>>().join(" ")
}

/// Applies an increment as the owner of `shard` would at `timestamp`.
fn add(database: &mut Database, amount: i64, shard: u64, timestamp: i64) -> Mutation {
    let increment = increment(database, &format!("UPDATE n SET a = a + {amount} WHERE k = 1 AND c = 1"));
    let current = database.current(&table(database, "n"), increment.key(), increment.slices());
    increment.apply(partition(&current), shard, Timestamp(timestamp))
}

#[test]
fn a_conditional_write_takes_its_timestamp_and_expiry_from_the_decision() {
    let mut database = Database::new(&[ROWS]);
    let insert =
        conditional(&database, "INSERT INTO t (k, c, v) VALUES (1, 1, 1) IF NOT EXISTS USING TTL 60");
    let (mutation, _) = insert.decide(None, Timestamp(77), Seconds(database.clock.seconds().0 - 10));
    write(&mut database, "t", mutation.unwrap());
    assert_eq!(answer(&mut database, "SELECT writetime(v), ttl(v) FROM t"), "77 50");
}

#[test]
fn a_conditional_batch_reads_the_rows_that_it_tests_or_writes() {
    let database = Database::new(&[ROWS]);
    let rows = |statements: &str| conditional(&database, &format!("BEGIN BATCH {statements} APPLY BATCH"));
    let batch = rows(
        "DELETE FROM t WHERE k = 1 AND c > 2 DELETE FROM t WHERE k = 1 AND c = 2 \
         UPDATE t SET v = 1 WHERE k = 1 AND c = 3 IF v = 0 UPDATE t SET v = 1 WHERE k = 1 AND c = 1 IF EXISTS",
    );
    let row = |c| rows(&format!("DELETE FROM t WHERE k = 1 AND c = {c} IF EXISTS")).slices()[0].clone();
    assert_eq!(batch.slices(), [1, 2, 3].map(row));
}

/// The coordinator's clock stands still, and the writes are made in another order than they are decided.
#[test]
fn list_elements_take_their_places_from_the_decision() {
    let mut database = Database::new(&[ROWS]);
    let writes = [3, 2, 1].map(|n| {
        let update =
            format!("UPDATE t SET l = [-{n}1, -{n}0] + l, l = l + [{n}0, {n}1] WHERE k = 1 AND c = 1");
        (n, conditional(&database, &format!("{update} IF v = null")))
    });
    for (timestamp, update) in writes {
        let (mutation, _) = update.decide(None, Timestamp(timestamp), database.clock.seconds());
        write(&mut database, "t", mutation.unwrap());
    }
    assert_eq!(
        answer(&mut database, "SELECT l FROM t"),
        "[-31, -30, -21, -20, -11, -10, 10, 11, 20, 21, 30, 31]"
    );
}

#[test]
fn a_type_from_a_peer_cannot_nest_without_end() {
    let config = bincode::config::standard();
    let list = bincode::encode_to_vec(Type::List(Type::Int.into()), config).unwrap();
    let deep = [vec![list[0]; 1 << 20], list].concat();
    assert!(bincode::decode_from_slice::<Type, _>(&deep, config).is_err());
}

#[test]
fn the_newest_state_of_a_shard_wins_in_any_order() {
    let mut owner = Database::new(&[COUNTERS]);
    let states = [5, -9, 1].map(|amount| {
        let state = add(&mut owner, amount, 7, 100 - amount);
        write(&mut owner, "n", state.clone());
        state
    });
    let mut replica = Database::new(&[COUNTERS]);
    for state in states.into_iter().rev().chain([add(&mut owner, 20, 8, 1)]) {
        write(&mut replica, "n", state);
    }
    assert_eq!(answer(&mut replica, "SELECT a, b FROM n"), "17 null");
}

#[test]
fn a_deletion_covers_a_shard_for_good_but_not_a_new_one() {
    for delete in [
        "DELETE FROM n WHERE k = 1",
        "DELETE FROM n WHERE k = 1 AND c < 5",
        "DELETE FROM n WHERE k = 1 AND c = 1",
        "DELETE a FROM n WHERE k = 1 AND c = 1",
    ] {
        let mut database = Database::new(&[COUNTERS]);
        let first = add(&mut database, 100, 7, 1);
        write(&mut database, "n", first);
        let unaware = add(&mut database, 10, 7, i64::MAX);
        database.run(delete).unwrap();
        write(&mut database, "n", unaware);
        assert_eq!(answer(&mut database, "SELECT a FROM n"), "", "{delete}");

        let behind_the_deletion = add(&mut database, 1, 7, 2);
        write(&mut database, "n", behind_the_deletion);
        assert_eq!(answer(&mut database, "SELECT a FROM n"), "1", "{delete}");
    }
}

/// What a peer that damaged the encoding of `value` would be taken to have sent.
fn garbled<T: Encode + Decode<()>>(value: &T, (at, patch, cut): &(Index, Vec<u8>, usize)) -> Option<T> {
    let config = bincode::config::standard().with_limit::<65_536>();
    let bytes = damaged(bincode::encode_to_vec(value, config).unwrap(), *at, patch, *cut);
    bincode::decode_from_slice(&bytes, config).ok().map(|(value, _)| value)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn whatever_decodes_can_be_finished(
        edits in prop::collection::vec((any::<Index>(), bytes(0..=2), 0..3usize), 64),
    ) {
        let database = Database::new(&[
            ROWS,
            COUNTERS,
            "INSERT INTO t (k, c, v, m, l, s) VALUES (1, 1, 5, {'x': 1.5}, [1, 2], {'a'})",
            "UPDATE n SET a = a + 1 WHERE k = 1 AND c = 1",
        ]);
        let stored = |name| database.current(&table(&database, name), &Key::new(&[0, 0, 0, 1]), &[Slice::all()]);
        let (rows, counters) = (stored("t"), stored("n"));
        let batch = conditional(
            &database,
            "BEGIN BATCH UPDATE t USING TTL 5 SET v = 1, l = [0] + l, l = l + [3, 4], l[1] = 7, l = l - [1], \
             s = {'b'} WHERE k = 1 AND c = 1 IF v > 4 AND m['x'] = 1.5 AND s CONTAINS 'a' \
             DELETE FROM t WHERE k = 1 AND c > 5 INSERT INTO t (k, c) VALUES (1, 2) IF NOT EXISTS APPLY BATCH",
        );
        let sum = increment(&database, "UPDATE n SET a = a + 1, b = b - 1 WHERE k = 1 AND c IN (1, 2)");
        for edit in &edits {
            if let Some(batch) = garbled(&batch, edit) {
                let (_, verdict) = batch.decide(partition(&rows), Timestamp(i64::MAX), database.clock.seconds());
                if let (columns, Ok(rows)) = (batch.columns(&verdict), verdict.into_rows()) {
                    prop_assert_eq!(rows.values().count(), rows.count * columns.len());
                }
            }
            if let Some(sum) = garbled(&sum, edit) {
                let state = sum.apply(partition(&counters), 0, Timestamp(i64::MAX));
                prop_assert_eq!(state.key(), sum.key().as_ref());
            }
        }
    }
}
