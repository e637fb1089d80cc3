//! `COPY … FROM` against a node. How files are read is tested beside that code.

use serde_json::json;

use crate::node::Node;

#[test]
fn what_the_shell_exports_loads_back_the_same() {
    let node = Node::found();
    let columns = "(id int PRIMARY KEY, a text, b blob, c boolean, d date, e decimal, f double, g duration, h inet, \
                   i time, j timestamp, k uuid, l varint, m frozen<map<text, frozen<list<int>>>>, n tuple<int, text>)";
    node.cql(&format!(
        r#"CREATE KEYSPACE k; USE k; CREATE TABLE source {columns}; CREATE TABLE copied {columns};
        INSERT INTO source (id, a, b, c, d, e, f, g, h, i, j, k, l, m, n) VALUES (1, ' two, "quoted"
        lines\', 0xcafe, true, '2024-02-29', 1.50, NaN, 1mo2d3ns, '::1', '23:59:59.000000001', -1, uuid(),
            -123456789012345678901234567890, {{'it''s': [1, 2]}}, (null, 'x,y'));
        INSERT INTO source (id, a, b) VALUES (2, '', 0x);
        INSERT INTO source (id, a) VALUES (3, '\.');
        INSERT INTO source (id) VALUES (4)"#
    ));
    let exported = node.shell(&["--format", "csv", "-e", "SELECT * FROM k.source"], "").succeeds();
    node.shell(&["-e", "COPY k.copied FROM STDIN WITH HEADER = true"], &exported).succeeds();
    let rows = node.cql("SELECT * FROM k.source");
    assert_eq!(rows.len(), 4);
    assert_eq!(node.cql("SELECT * FROM k.copied"), rows);
}

#[test]
fn bad_rows_are_named_and_the_others_loaded() {
    let node = Node::found();
    node.cql("CREATE KEYSPACE k; CREATE TABLE k.t (id int PRIMARY KEY, n int)");
    let outcome = node.shell(&["-e", "COPY k.t FROM STDIN"], "1,1\n2,two\n,3\n4\n5,5\n");
    for place in ["line 2, column n: ", "line 3: ", "line 4: expected 2 fields"] {
        assert!(outcome.stderr.contains(place), "{}", outcome.stderr);
    }
    outcome.fails_with("3 of 5 rows were rejected");
    assert_eq!(
        node.cql("SELECT n FROM k.t WHERE id IN (1, 2, 3, 4, 5)"),
        [json!({ "n": 1 }), json!({ "n": 5 })]
    );

    node.shell(&["-e", "COPY k.t FROM 'missing.csv'"], "").fails_with("cannot open missing.csv");
    node.shell(&["-e", "COPY k.t (id, m) FROM STDIN"], "1,1").fails_with("column m");
    node.shell(&["-e", "CONSISTENCY TWO; COPY k.t FROM STDIN"], "1,1")
        .fails_with("writing stopped at line 1");
}

#[test]
fn rows_can_stand_in_a_script_and_the_last_of_a_key_wins() {
    let node = Node::found();
    node.cql("CREATE KEYSPACE k; CREATE TABLE k.t (id int PRIMARY KEY, n int)");
    let rows = String::from_iter((0..1000).rev().map(|n| format!("1,{n}\n")));
    let script = format!(
        "COPY k.t FROM STDIN WITH TTL = 5000;\n{rows}\\.\nSELECT n, ttl(n) AS left FROM k.t;\nnonsense;"
    );
    let row = node.shell(&["--format", "json"], &script).fails_with("statement at line 1004");
    let row: serde_json::Value = serde_json::from_str(&row).unwrap();
    assert_eq!(row["n"], 0);
    assert!((4000..=5000).contains(&row["left"].as_u64().unwrap()));
}
