//! What the server and the shell use that a script cannot reach.

use gyre_query::{
    BatchKind, Effect, Error, EventKind, Keyspace, Plan, Schema, Type, Value, batch, from_json, split_script,
    to_json,
};
use gyre_ring::Replication;
use gyre_storage::Timestamp;

use crate::database::{Database, Outcome};

const TABLE: &str = "CREATE TABLE t (k int, c int, v int, PRIMARY KEY (k, c))";
const ONE: Value = Value::Bytes(&[0, 0, 0, 1]);
const TWO: Value = Value::Bytes(&[0, 0, 0, 2]);

#[test]
fn an_automatic_keyspace_follows_the_cluster_until_it_is_told_otherwise() {
    let mut database = Database::new(&[TABLE]);
    let keyspace = |database: &Database| Keyspace::clone(database.schema.keyspace("ks").unwrap());
    let replication = Keyspace::automatic_replication([("datacenter1", 2), ("west", 5), ("gone", 0)]);
    assert_eq!(
        replication,
        Replication::NetworkTopology([("datacenter1".into(), 2), ("west".into(), 3)].into())
    );

    let (before, change) = (keyspace(&database), keyspace(&database).set_replication(replication.clone()));
    assert_eq!(change.event(&database.schema).unwrap().kind, EventKind::Updated);
    database.schema.apply(&change);
    assert_eq!(keyspace(&database), Keyspace { replication, automatic: true, ..before });

    database.run("ALTER KEYSPACE ks WITH durable_writes = false").unwrap();
    assert!(keyspace(&database).automatic);
    let same = "{'class': 'NetworkTopologyStrategy', 'datacenter1': 2, 'west': 3}";
    database.run(&format!("ALTER KEYSPACE ks WITH replication = {same}")).unwrap();
    assert!(!keyspace(&database).automatic);
}

#[test]
fn a_schema_survives_encoding() {
    let schema = Database::new(&[TABLE, "ALTER TABLE t ADD m frozen<map<text, int>>", "TRUNCATE t"]).schema;
    let bytes = bincode::encode_to_vec(&schema, bincode::config::standard()).unwrap();
    let (decoded, _): (Schema, _) = bincode::decode_from_slice(&bytes, bincode::config::standard()).unwrap();
    assert_eq!(decoded, schema);
}

#[test]
fn a_batch_message_makes_one_mutation_for_each_partition() {
    let mut database = Database::new(&[TABLE]);
    let insert = database.prepare("INSERT INTO t (k, c, v) VALUES (?, ?, 0)").unwrap();
    let select = database.prepare("SELECT writetime(v) FROM t").unwrap();
    let parts = [(&insert, &[ONE, TWO][..]), (&insert, &[TWO, ONE]), (&insert, &[ONE, ONE])];
    let clock = &mut database.clock;
    assert!(matches!(batch(BatchKind::Logged, &parts, None, clock), Ok(Effect::Logged(_))));
    assert!(matches!(batch(BatchKind::Logged, &[parts[0], parts[2]], None, clock), Ok(Effect::Plain(_))));
    assert!(matches!(batch(BatchKind::Unlogged, &[(&select, &[])], None, clock), Err(Error::Invalid(_))));

    let effect = batch(BatchKind::Unlogged, &parts, Some(Timestamp(5)), clock).unwrap();
    assert!(matches!(&effect, Effect::Plain(mutations) if mutations.len() == 2));
    database.apply(effect).unwrap();
    let Outcome::Rows(rows) = database.execute(&select, &[]).unwrap() else { panic!("no rows") };
    assert_eq!(rows.values().flatten().collect::<Vec<_>>(), [5i64.to_be_bytes(); 3]);
}

#[test]
fn named_values_go_to_their_markers() {
    let prepared = Database::new(&[TABLE]).prepare("UPDATE t SET v = :x WHERE k = ? AND c = :x").unwrap();
    assert!(matches!(prepared.plan, Plan::Write(_)) && prepared.uses_current_keyspace);
    assert_eq!(prepared.order_named_values(&[("k", ONE), ("x", TWO)]).unwrap(), [TWO, ONE, TWO]);
    assert_eq!(
        prepared.order_named_values(&[("k", ONE)]).unwrap_err().to_string(),
        "no value was sent for x"
    );
}

#[test]
fn json_keeps_wide_numbers_away_from_doubles() {
    let ty: Type = "frozen<tuple<int, bigint, decimal, blob, timestamp, map<int, boolean>>>".parse().unwrap();
    let given = r#"["1", 9007199254740993, 0.10000000000000000001, "0xCAFE", 0, {"2": true, "1": false}]"#;
    let value = from_json(&ty, &given.parse().unwrap()).unwrap();
    assert_eq!(
        to_json(&ty, value.as_deref()).unwrap().to_string(),
        r#"[1,"9007199254740993","0.10000000000000000001","0xcafe","1970-01-01T00:00:00.000Z",{"1":false,"2":true}]"#
    );
}

#[test]
fn a_script_splits_only_between_statements() {
    let script = split_script("USE \"a;\"; -- b;\n BEGIN BATCH x; y; APPLY BATCH; ; /* c; */ SELECT 'd;");
    let texts: Vec<_> = script.statements.iter().map(|statement| statement.text).collect();
    assert_eq!(texts, ["USE \"a;\"", "BEGIN BATCH x; y; APPLY BATCH"]);
    assert_eq!(script.incomplete.unwrap().text, "SELECT 'd;");
}
