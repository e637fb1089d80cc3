//! `gyre serve`: its options, its HTTP door, and how it ends.

use std::fs;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::command::{Process, gyre, run};
use crate::node::{FREE_PORTS, Node, serve, take_turn};

#[test]
fn a_stopped_node_returns_with_its_ports_and_data() {
    let mut node = Node::found();
    node.cql("CREATE KEYSPACE k; CREATE TABLE k.t (id int PRIMARY KEY); INSERT INTO k.t (id) VALUES (7)");
    node.stop();
    node.shell(&["-e", "SELECT * FROM k.t"], "").fails_with("cannot reach a node");
    node.admin(&["status"]).fails_with("Is a node running");

    Node::restart(std::slice::from_mut(&mut node));
    assert_eq!(node.cql("SELECT * FROM k.t"), [json!({ "id": 7 })]);
    assert_eq!(node.members().len(), 1);
    assert_eq!(node.member(&node)["up"], true);
}

#[test]
fn a_flag_wins_over_a_variable_and_a_variable_over_the_file() {
    let (_turn, dir, elsewhere) = (take_turn(), TempDir::new().unwrap(), TempDir::new().unwrap());
    let file = elsewhere.path().join("gyre.toml");
    fs::write(&file, "rack = 'file'\ndatacenter = 'file'\nweight = 2").unwrap();
    let mut command = serve(&dir, &["--config", file.to_str().unwrap(), "--rack", "flag"]);
    command.args(FREE_PORTS).env("GYRE_RACK", "variable").env("GYRE_DATACENTER", "variable");
    let node = Node::once_ready(Process::spawn(&mut command), dir);
    let member = node.member(&node);
    assert_eq!([&member["rack"], &member["datacenter"]], ["flag", "variable"]);
    assert_eq!(member["weight"].as_f64(), Some(2.0));

    fs::write(&file, "rakc = 'file'").unwrap();
    run(&mut serve(&elsewhere, &["--config", file.to_str().unwrap()]), "").fails_with("rakc");
}

#[test]
fn options_that_cannot_work_are_refused() {
    let taken = Node::found();
    let port = taken.cql.port().to_string();
    for (options, complaint) in [
        (["--listen", "0.0.0.0"], "names no one address"),
        (["--memory", "1MiB"], "at least 128MiB"),
        (["--rack", "two words"], "cannot name a rack"),
        (["--weight", "-1"], "weight"),
        (["--replace", "127.0.0.1"], "needs --join"),
        (["--cql-port", &port], "--cql-port"),
    ] {
        let dir = TempDir::new().unwrap();
        let mut command = gyre(&["serve", "--http-port", "0", "--link-port", "0"]);
        command.env("GYRE_CQL_PORT", "0").env("GYRE_DIR", dir.path()).args(options);
        assert_eq!(run(&mut command, "").fails_with(complaint), "");
    }
}

#[test]
fn http_takes_parameters_and_explains_errors() {
    let node = Node::found();
    let query = |body: Json| node.http("POST", "/v1/query", &body);
    for route in ["/healthz", "/readyz"] {
        assert_eq!(node.http("GET", route, &Json::Null).0, 200);
    }
    node.cql("CREATE KEYSPACE k; CREATE TABLE k.t (id bigint PRIMARY KEY, at timestamp, data blob)");
    let row = json!({ "id": "9007199254740993", "at": "2024-02-29T12:00:00.500Z", "data": "0xcafe" });
    let insert = "INSERT INTO t (id, at, data) VALUES (:id, :at, :data)";
    assert_eq!(query(json!({ "query": insert, "keyspace": "k", "params": row })).0, 200);

    let (_, answer) =
        query(json!({ "query": "SELECT * FROM k.t WHERE id = ?", "params": [9007199254740993_i64] }));
    assert_eq!(answer["rows"], json!([row]));
    assert_eq!(answer["columns"][0], json!({ "name": "id", "type": "bigint" }));

    for (body, complaint) in [
        (json!({ "query": "SELECT * FORM k.t" }), "line 1"),
        (json!({ "query": "SELECT * FROM k.missing" }), "missing"),
        (json!({ "query": "SELECT * FROM k.t WHERE id = ?", "params": ["seven"] }), "seven"),
        (json!({ "query": "SELECT * FROM k.t", "consistency": "most" }), "most"),
        (json!({}), "query"),
    ] {
        let (status, answer) = query(body);
        assert_eq!((status, &answer["error"]["may_have_applied"]), (400, &json!(false)), "{answer}");
        assert!(answer["error"]["message"].as_str().unwrap().contains(complaint), "{answer}");
    }
}
