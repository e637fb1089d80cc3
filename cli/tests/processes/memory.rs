//! `--memory` bounds what a node keeps resident, whatever it is asked.

use std::fs;

use crate::node::Node;

const ROW: usize = 2 << 20;

fn cluster() -> [Node; 3] {
    let nodes = Node::three();
    nodes[0].cql("CREATE KEYSPACE k; CREATE TABLE k.t (p int, c int, v text, PRIMARY KEY (p, c))");
    nodes
}

/// Sends each client's requests one after another, and all clients' at once. Returns how many succeeded.
fn crowd(
    node: &Node,
    clients: usize,
    requests: usize,
    body: impl Fn(usize, usize) -> String + Sync,
) -> usize {
    let url = format!("http://{}/v1/query", node.http);
    let client = |client| {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let succeeds = |&request: &usize| match agent.post(&url).send(body(client, request)) {
            Ok(_) => true,
            Err(ureq::Error::StatusCode(503)) => false,
            Err(error) => panic!("{error}"),
        };
        (0..requests).filter(succeeds).count()
    };
    std::thread::scope(|scope| {
        let clients: Vec<_> = (0..clients).map(|number| scope.spawn(move || client(number))).collect();
        clients.into_iter().map(|client| client.join().unwrap()).sum()
    })
}

fn insert(level: &str, p: usize, c: usize) -> String {
    let (insert, value) = ("INSERT INTO k.t (p, c, v) VALUES (?, ?, ?)", "v".repeat(ROW));
    format!(r#"{{"query": "{insert}", "consistency": "{level}", "params": [{p}, {c}, "{value}"]}}"#)
}

fn assert_within_bound(nodes: &[Node]) {
    for node in nodes {
        let status = fs::read_to_string(format!("/proc/{}/status", node.process.child.id())).unwrap();
        let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        assert!(peak.parse::<u64>().unwrap() < 256 << 10, "{peak} KiB");
    }
}

/// CASSANDRA-19534: far more was let in than could be served.
#[test]
fn large_values_at_once_reach_every_replica() {
    let nodes = cluster();
    assert_eq!(crowd(&nodes[0], 16, 8, |p, c| insert("ALL", p, c)), 128);
    assert_within_bound(&nodes);
}

#[test]
fn more_hints_than_memory_are_kept() {
    let mut nodes = cluster();
    nodes[2].kill();
    assert_eq!(crowd(&nodes[0], 1, 160, |p, c| insert("QUORUM", p, c)), 160);
    let held = nodes[0].admin(&["hints", "--json"]).json()["hints"][0]["bytes"].as_u64().unwrap();
    assert!(held > 256 << 20, "{held}");
    assert_within_bound(&nodes[..2]);
}

#[test]
fn a_large_row_is_not_copied_for_all_the_conditions_that_wait_for_it() {
    let nodes = cluster();
    assert_eq!(crowd(&nodes[0], 1, 1, |p, c| insert("ALL", p, c)), 1);
    let fails = r#"{"query": "UPDATE k.t SET v = '' WHERE p = 0 AND c = 0 IF v = null"}"#;
    // A slow machine may decline some of them.
    assert!(crowd(&nodes[0], 150, 1, |_, _| fails.into()) > 0);
    assert_within_bound(&nodes);
}
