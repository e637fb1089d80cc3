//! `gyre shell`: where statements come from, and how rows are printed.

use std::fs;

use serde_json::json;

use crate::command::{gyre, run};
use crate::node::Node;

fn node_with_pets() -> Node {
    let node = Node::found();
    node.cql(
        "CREATE KEYSPACE home; USE home;
         CREATE TABLE pets (owner int, name text, age bigint, PRIMARY KEY (owner, name));
         INSERT INTO pets (owner, name, age) VALUES (1, 'Rex; \"Jr\"', 12);
         INSERT INTO pets (owner, name) VALUES (1, 'タマ')",
    );
    node
}

#[test]
fn rows_come_as_a_table_json_or_csv() {
    let node = node_with_pets();
    let print =
        |format| node.shell(&["-k", "home", "--format", format, "-e", "SELECT name, age FROM pets"], "");
    let table =
        ["name      |  age", "----------+-----", "Rex; \"Jr\" |   12", "タマ      | null", "(2 rows)", ""];
    assert_eq!(print("table").succeeds(), table.join("\n") + "\n");
    assert_eq!(print("csv").succeeds(), "name,age\n\"Rex; \"\"Jr\"\"\",12\nタマ,\n");
    let rows = [json!({ "name": "Rex; \"Jr\"", "age": "12" }), json!({ "name": "タマ", "age": null })];
    assert_eq!(print("json").json_lines(), rows);
}

#[test]
fn a_script_stops_at_its_first_error_and_names_the_line() {
    let node = node_with_pets();
    let script = "USE home;\r\nINSERT INTO pets (owner, name)\r\n VALUES (2, 'a');\r\n-- so far; so good\r\n\
                  SELECT nmae FROM pets;\r\nINSERT INTO pets (owner, name) VALUES (2, 'b');";
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script).unwrap();
    node.shell(&["-f", file.path().to_str().unwrap()], "").fails_with("statement at line 5: ");
    node.shell(&[], script).fails_with("standard input, statement at line 5: ");
    assert_eq!(node.cql("SELECT name FROM home.pets WHERE owner = 2"), [json!({ "name": "a" })]);

    node.shell(&["-k", "away", "-e", "SELECT * FROM pets"], "").fails_with("cannot use keyspace away");
    node.shell(&["-f", "missing.cql"], "").fails_with("cannot read missing.cql");
}

#[test]
fn the_consistency_level_reaches_the_server() {
    let node = node_with_pets();
    assert_eq!(
        node.shell(&[], "CONSISTENCY\nconsistency one\nCONSISTENCY\nEXIT\nnonsense;").succeeds(),
        "LOCAL_QUORUM\nONE\n"
    );
    node.shell(&["-e", "CONSISTENCY TWO; SELECT * FROM home.pets"], "").fails_with("TWO needs 2 replicas");
    node.shell(&["--consistency", "three", "-e", "SELECT * FROM home.pets"], "").fails_with("THREE needs 3");
}

#[test]
fn conditional_writes_and_counters_are_shown() {
    let node = node_with_pets();
    let script = "SERIAL CONSISTENCY\nserial consistency local_serial\nSERIAL CONSISTENCY\n\
                  UPDATE pets SET age = 13 WHERE owner = 1 AND name = 'タマ' IF age = null;
                  UPDATE pets SET age = 14 WHERE owner = 1 AND name = 'タマ' IF age = null;
                  CREATE TABLE meals (owner int PRIMARY KEY, n counter);
                  UPDATE meals SET n = n - 2 WHERE owner = 1; SELECT n FROM meals;";
    assert_eq!(
        node.shell(&["-k", "home", "--format", "csv"], script).succeeds(),
        "SERIAL\nLOCAL_SERIAL\n[applied]\ntrue\n[applied],age\nfalse,13\nn\n-2\n"
    );
    node.shell(&["-e", "COPY home.meals FROM STDIN"], "1,1\n").fails_with("COPY cannot load counters");
}

#[test]
fn the_commands_of_cqlsh_work_in_a_script() {
    let (node, dir) = (node_with_pets(), tempfile::tempdir().unwrap());
    let shell = |script: &str| {
        let (host, port) = (node.cql.ip().to_string(), node.cql.port().to_string());
        run(gyre(&["shell", &host, &port, "-k", "Home", "--request-timeout", "60"]).current_dir(&dir), script)
    };
    let query = "SELECT name, age FROM pets WHERE owner = 1 LIMIT 1;";
    assert_eq!(
        shell(&format!("EXPAND ON\nEXPAND\nPAGING 1\nPAGING\nCLEAR\n{query}")).succeeds(),
        "ON\n1\n-[ row 1 ]------\nname | Rex; \"Jr\"\nage  | 12\n(1 row)\n\n"
    );
    let shown = shell("SHOW VERSION\nSHOW HOST\nDESC TABLES\nHELP COPY").succeeds();
    for part in ["| CQL spec 3.", &format!(" at {}\n", node.cql), "| pets\n", "MAXOUTPUTSIZE"] {
        assert!(shown.contains(part), "{part} in {shown}");
    }

    fs::write(dir.path().join("inner.cql"), "SELECT age FROM pets LIMIT 1;\nEXIT\nnonsense;").unwrap();
    let script = "FORMAT CSV\nCAPTURE 'out'\nCAPTURE\nSOURCE 'inner.cql'\nCAPTURE OFF\nSOURCE 'inner.cql'";
    assert_eq!(shell(script).succeeds(), "out\nage\n12\n");
    assert_eq!(fs::read_to_string(dir.path().join("out")).unwrap(), "age\n12\n");
    fs::write(dir.path().join("loop.cql"), "SOURCE 'loop.cql'").unwrap();
    shell("SOURCE 'loop.cql'").fails_with("more than 16 deep");

    let traced = shell(&format!("TRACING ON\n{query}")).succeeds();
    let (_, trace) = traced.split_once("Tracing session: ").unwrap();
    assert!(trace.lines().count() > 5 && trace.contains("Request complete"), "{trace}");
    assert!(shell(&format!("SHOW SESSION {}", &trace[..36])).succeeds().ends_with(trace));
}

#[test]
fn completions_name_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(&mut gyre(&["completions", shell]), "").succeeds();
        assert!(script.contains("decommission") && script.contains("request-timeout"), "{shell}");
    }
}
