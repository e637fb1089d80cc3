//! A replica that was away catches up, and the commands that tell about it and hasten it.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use crate::command::{wait_for, wait_until};
use crate::node::{Node, wait_for_ring};

const ROWS: u64 = 50;

/// Three replicas, of which the last is down and has missed `ROWS` writes through the first.
fn one_left_behind() -> [Node; 3] {
    let [a, b, mut c] = Node::three();
    wait_for_ring(&[&a, &b, &c]);
    a.cql(
        "CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3};
         CREATE TABLE k.t (id int PRIMARY KEY)",
    );
    c.stop();
    a.wait_to_see(&c, false);
    a.cql(&String::from_iter((0..ROWS).map(|id| format!("INSERT INTO k.t (id) VALUES ({id});"))));
    wait_until("a hint for each write", || hints(&a) == ROWS);
    [a, b, c]
}

fn hints(node: &Node) -> u64 {
    let held = node.admin(&["hints", "--json"]).json();
    held["hints"].as_array().unwrap().iter().map(|queue| queue["count"].as_u64().unwrap()).sum()
}

fn bring_back(nodes: &mut [Node; 3]) {
    Node::restart(&mut nodes[2..]);
    wait_for_ring(&nodes.each_ref());
}

/// With the others stopped, no read can borrow their rows.
fn rows_of_the_last([mut a, mut b, c]: [Node; 3]) -> u64 {
    a.kill();
    b.kill();
    c.wait_to_see(&a, false);
    c.wait_to_see(&b, false);
    c.cql("CONSISTENCY ONE; SELECT id FROM k.t").len() as u64
}

#[test]
fn hints_are_listed_until_they_are_delivered() {
    let mut nodes = one_left_behind();
    let [a, b, c] = &nodes;
    let listing = a.admin(&["hints"]).succeeds();
    assert!(listing.contains(&format!("holds {ROWS} hints")) && listing.contains(&c.id), "{listing}");
    let everywhere = b.admin(&["hints", "--all", "--json"]).fails_with("1 of 3 nodes did not answer");
    let everywhere: Vec<Json> = serde_json::from_str(&everywhere).unwrap();
    let holder = everywhere.iter().find(|answer| answer["hints"][0]["count"] == ROWS).unwrap();
    assert_eq!(holder["node"], a.http.to_string());

    bring_back(&mut nodes);
    wait_until("the hints to be delivered", || hints(&nodes[0]) == 0);
    assert_eq!(rows_of_the_last(nodes), ROWS);
}

#[test]
fn repair_brings_what_dropped_hints_held() {
    let mut nodes = one_left_behind();
    assert!(nodes[0].admin(&["hints", "--drop"]).succeeds().contains(&format!("dropped {ROWS} hints")));
    assert_eq!(hints(&nodes[0]), 0);
    nodes[1].admin(&["repair"]).fails_with("refused");

    bring_back(&mut nodes);
    nodes[1].admin(&["repair", "k", "missing"]).fails_with("missing");
    assert!(nodes[1].admin(&["repair", "k", "t"]).succeeds().contains("of 1 table in"));
    assert_eq!(nodes[0].admin(&["repair", "--json"]).json()["rows_sent"], 0);

    let status = wait_for("status to tell of the repair", || {
        Some(nodes[2].admin(&["status"]).succeeds())
            .filter(|status| status.contains("Every range was repaired"))
    });
    assert_eq!(status.matches(" ago").count(), 4, "{status}");
    assert_eq!(rows_of_the_last(nodes), ROWS);
}

#[test]
fn salvage_asks_before_it_gives_up_what_is_unreadable() {
    let mut node = Node::found();
    node.cql("CREATE KEYSPACE k; CREATE TABLE k.t (id int PRIMARY KEY, v uuid)");
    node.cql(&String::from_iter((0..1000).map(|id| format!("UPDATE k.t SET v = uuid() WHERE id = {id};"))));
    node.admin(&["flush"]).succeeds();
    assert!(node.admin(&["salvage"]).succeeds().contains("no damaged table"));

    node.stop();
    let file = largest_table_file(node.dir.path()).unwrap().1;
    let mut bytes = std::fs::read(&file).unwrap();
    let within_the_rows = bytes.len() / 3;
    bytes[within_the_rows] ^= 1;
    std::fs::write(file, bytes).unwrap();
    Node::restart(std::slice::from_mut(&mut node));
    let is_refused = || !node.shell(&["-e", "SELECT * FROM k.t"], "").status.success();
    assert!(is_refused());
    wait_until("status to tell of the damage", || node.admin(&["status"]).succeeds().contains("k.t"));

    assert!(node.admin(&["salvage", "--dry-run"]).succeeds().contains("k.t"));
    node.admin_with_input(&["salvage"], "n\n").fails_with("nothing was changed");
    assert!(is_refused());
    assert_eq!(node.admin(&["salvage", "k", "t", "--yes", "--json"]).json()["lost_blocks"], 1);
    assert!((1..1000).contains(&node.cql("SELECT * FROM k.t").len()));
}

fn largest_table_file(path: &Path) -> Option<(u64, PathBuf)> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.filter_map(|entry| largest_table_file(&entry.unwrap().path())).max(),
        Err(_) => (path.extension()? == "table").then(|| (path.metadata().unwrap().len(), path.into())),
    }
}
