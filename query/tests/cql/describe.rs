//! What DESCRIBE prints creates the same schema again.

use gyre_query::{Error, Plan, SelectOptions};

use crate::database::{Database, UNPAGED, cluster};

const SCHEMA: [&str; 9] = [
    "CREATE KEYSPACE \"Far\" WITH replication = {'class': 'NetworkTopologyStrategy', 'west': 2} AND durable_writes = false",
    "CREATE TYPE z (\"a\"\"b\" int, \"select\" set<text>)",
    "CREATE TYPE \"In order\" (x int)",
    "CREATE TYPE a (z frozen<z>)",
    "ALTER TYPE \"In order\" ADD a list<frozen<a>>",
    "CREATE TABLE t (\"K\" int, j frozen<a>, c text, d tuple<int, z>, s list<int> STATIC, u a, v vector<float, 2>,
     PRIMARY KEY ((\"K\", j), c, d)) WITH CLUSTERING ORDER BY (c DESC) AND comment = 'it''s; \n fine'
     AND compaction = {'class': 'LeveledCompactionStrategy'} AND compression = {'enabled': false}
     AND default_time_to_live = 60 AND read_repair_chance = 0.00001",
    "CREATE TABLE \"Far\".\"table\" (k int PRIMARY KEY, n counter)",
    "CREATE TABLE w (a int, b int, gone int, PRIMARY KEY ((b, a)))",
    "ALTER TABLE w DROP gone",
];

/// The statements of `DESCRIBE SCHEMA`, fetched in pages.
fn statements(database: &Database, page_size: u32) -> Vec<String> {
    let Plan::Describe(describe) = database.prepare("DESCRIBE SCHEMA").unwrap().plan else {
        panic!("not a DESCRIBE")
    };
    let (mut statements, mut state) = (Vec::new(), None);
    loop {
        let options = SelectOptions { page_size: Some(page_size), paging_state: state.as_deref(), ..UNPAGED };
        let page = describe.rows(&cluster(), &options).unwrap();
        assert!(page.count <= page_size as usize);
        statements.extend(
            page.values().skip(3).step_by(4).map(|it| String::from_utf8(it.unwrap().into()).unwrap()),
        );
        state = page.paging_state;
        if state.is_none() {
            return statements;
        }
    }
}

#[test]
fn the_description_recreates_the_schema() {
    let original = Database::new(&SCHEMA);
    let described = statements(&original, 3);
    let script: Vec<_> =
        ["DROP KEYSPACE ks"].into_iter().chain(described.iter().map(String::as_str)).collect();
    let copy = Database::new(&script);
    assert_eq!(statements(&copy, 100), described);
    assert!(copy.schema.keyspace("ks").unwrap().automatic);
    for table in ["keyspaces", "types", "columns"] {
        let rows = |database: &Database| {
            let prepared = database.prepare(&format!("SELECT * FROM system_schema.{table}")).unwrap();
            database.page(crate::database::select(&prepared), &[], &UNPAGED).unwrap()
        };
        assert_eq!(rows(&copy), rows(&original));
    }
}

#[test]
fn pages_of_two_schemas_do_not_mix() {
    let Plan::Describe(describe) = Database::new(&SCHEMA).prepare("DESC TYPES").unwrap().plan else {
        panic!("not a DESCRIBE")
    };
    let mut cluster = cluster();
    let first = describe.rows(&cluster, &SelectOptions { page_size: Some(1), ..UNPAGED }).unwrap();
    cluster.schema_version += 1;
    let next =
        describe.rows(&cluster, &SelectOptions { paging_state: first.paging_state.as_deref(), ..UNPAGED });
    assert!(matches!(next, Err(Error::Invalid(_))));
}
