//! The prepared hot paths allocate their product, and nothing else.

use allocation_counter::measure;
use gyre_query::{Plan, SelectOptions, Value};

use crate::database::{Database, UNPAGED, select};

const TEXT: Value = Value::Bytes(&[b'x'; 40]);
const SENSOR: Value = Value::Bytes(b"sensor-0000000017");

/// A partition of 50 rows, each written with one allocation.
fn series() -> Database {
    let mut database = Database::new(&[
        "CREATE TABLE t (k text, at timestamp, a text, b text, c text, d text, e text, PRIMARY KEY (k, at))",
    ]);
    let insert =
        database.prepare("INSERT INTO t (k, at, a, b, c, d, e) VALUES (?, ?, ?, ?, ?, ?, ?)").unwrap();
    let Plan::Write(write) = &insert.plan else { panic!("not a write") };
    for at in (0..50i64).map(i64::to_be_bytes) {
        let values = [SENSOR, Value::Bytes(&at), TEXT, TEXT, TEXT, TEXT, TEXT];
        let mut effect = None;
        let counted = measure(|| effect = write.effect(&values, None, &mut database.clock).ok());
        assert_eq!(counted.count_total, 1);
        database.apply(effect.unwrap()).unwrap();
    }
    database
}

#[test]
fn a_select_allocates_only_its_result() {
    let database = series();
    let at = 30i64.to_be_bytes();
    let both = [SENSOR, Value::Bytes(&at)];
    for (clauses, values, rows) in [
        ("AND at = ?", &both[..], 1),
        ("LIMIT 20", &both[..1], 20),
        ("ORDER BY at DESC LIMIT 20", &both[..1], 20),
        ("AND at < ? ORDER BY at DESC LIMIT 20", &both[..], 20),
    ] {
        let prepared = database.prepare(&format!("SELECT * FROM t WHERE k = ? {clauses}")).unwrap();
        let options = SelectOptions { page_size: Some(5000), ..UNPAGED };
        let start = || select(&prepared).start(values, &options, &mut { database.clock }).unwrap();
        let page = database.read(select(&prepared).table(), &start().reads()[0]);
        let counted = measure(|| {
            let mut query = start();
            query.resume([page]).unwrap();
            assert_eq!(query.finish().count, rows);
        });
        assert_eq!(counted.count_total, 1, "{clauses}");
    }
}

#[test]
fn changing_an_element_copies_about_as_much_in_a_huge_collection() {
    for (column, row) in [("own", "AND c = 0"), ("shared", "")] {
        let copied = |elements: i32| {
            let mut database = Database::new(&[
                "CREATE TABLE t (k int, c int, own set<int>, shared set<int> STATIC, PRIMARY KEY (k, c))",
            ]);
            let cql = format!("UPDATE t SET {column} = {column} + ? WHERE k = 0 {row}");
            let add = database.prepare(&cql).unwrap();
            let mut add = |numbers: std::ops::Range<i32>| {
                let items = numbers.clone().flat_map(|number| [4, number]);
                let set = [numbers.len() as i32].into_iter().chain(items).flat_map(i32::to_be_bytes);
                database.execute(&add, &[Value::Bytes(&set.collect::<Vec<_>>())]).unwrap();
            };
            add(0..elements);
            let bytes = measure(|| (1..=500).for_each(|number| add(-number..1 - number))).bytes_total;
            let count = database.prepare(&format!("SELECT collection_count({column}) FROM t")).unwrap();
            let count = database.page(select(&count), &[], &UNPAGED).unwrap();
            assert_eq!(count.values().next(), Some(Some(&(elements + 500).to_be_bytes()[..])));
            bytes
        };
        assert!(copied(100_000) < 2 * copied(100), "{column}");
    }
}
