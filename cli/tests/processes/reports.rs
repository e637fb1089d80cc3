//! The commands that tell about a cluster, and those that tend one node's files.

use serde_json::Value as Json;

use crate::command::{gyre, run};
use crate::node::{Node, wait_for_ring};

#[test]
fn status_ring_and_locate_agree() {
    let [a, b, mut c] = Node::three();
    wait_for_ring(&[&a, &b, &c]);
    a.cql(
        "CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2};
         CREATE TABLE k.t (a int, b text, PRIMARY KEY ((a, b)));
         INSERT INTO k.t (a, b) VALUES (-200, 'é')",
    );
    let location = b.admin(&["locate", "k.t", "-200", "é", "--json"]).json();
    assert_eq!(location["token"], a.cql("SELECT token(a, b) AS t FROM k.t")[0]["t"]);
    b.admin(&["locate", "k.t", "1"]).fails_with("refused");
    b.admin(&["locate", "k.missing", "1"]).fails_with("missing");

    let token = |entry: &Json| entry["token"].as_str().unwrap().parse::<i64>().unwrap();
    let ring = c.admin(&["ring", "k", "--json"]).json()["tokens"].as_array().unwrap().clone();
    assert!(ring.is_sorted_by_key(token));
    let range = ring.iter().find(|entry| token(entry) >= token(&location)).unwrap_or(&ring[0]);
    let replicas = location["replicas"].as_array().unwrap();
    assert_eq!((replicas.len(), &replicas[0]["id"]), (2, &range["id"]));
    let name =
        |replica: &Json| [&a, &b, &c].iter().find(|node| replica["id"] == node.id).unwrap().link.to_string();
    assert_eq!(range["replicas"], Json::from_iter(replicas.iter().map(name)));
    assert_eq!(c.admin(&["ring"]).succeeds().lines().count(), ring.len() + 1);
    assert_eq!(b.admin(&["locate", "k.t", "-200", "é"]).succeeds().matches("replica").count(), 2);

    let members = a.admin(&["status", "--json"]).json()["nodes"].as_array().unwrap().clone();
    assert_eq!(
        members.iter().map(|member| member["tokens"].as_u64().unwrap()).sum::<u64>(),
        ring.len() as u64
    );
    c.stop();
    a.wait_to_see(&c, false);
    let status = a.admin(&["status"]).succeeds();
    for (node, mark) in [(&a, "UN"), (&b, "UN"), (&c, "DN")] {
        let row = status.lines().find(|row| row.contains(&node.id)).unwrap();
        assert!(row.starts_with(&format!("{mark}  {} ", node.link)), "{status}");
    }
    a.admin(&["flush", "--all"]).fails_with("1 of 3 nodes did not flush");
}

#[test]
fn flush_writes_files_and_compact_merges_them() {
    let node = Node::found();
    let load = || node.member(&node)["bytes"].as_u64().unwrap();
    node.cql("CREATE KEYSPACE k; CREATE TABLE k.t (id int PRIMARY KEY, v uuid)");
    let write_all = || {
        node.cql(&String::from_iter((0..200).map(|id| format!("UPDATE k.t SET v = uuid() WHERE id = {id};"))))
    };
    write_all();
    node.admin(&["flush", "k", "t"]).succeeds();
    let once = load();
    assert!(once > 200 * 16);

    write_all();
    node.admin(&["flush"]).succeeds();
    let rows = node.cql("SELECT * FROM k.t");
    node.admin(&["compact", "k"]).succeeds();
    assert!(load() < once * 3 / 2, "{} bytes, and {once} for one version", load());
    assert_eq!(node.cql("SELECT * FROM k.t"), rows);
    node.admin(&["flush", "missing"]).fails_with("missing");
    node.admin(&["compact", "k", "missing"]).fails_with("missing");
}

#[test]
fn hot_names_a_busy_key_and_a_large_one_and_locate_lists_shards() {
    let node = Node::found();
    let bench = |options: &[&str]| {
        run(gyre(&["bench", "append", "--rows=3000", &format!("--host={}", node.cql)]).args(options), "")
            .succeeds()
    };
    assert!(node.admin(&["hot"]).succeeds().contains("No partition stands out"));
    bench(&["--hot=0.9"]);
    let hot = node.admin(&["hot", "--json"]).json()["partitions"][0].clone();
    assert_eq!([&hot["table"], &hot["key"]], ["series", "0"]);
    assert!(hot["share"].as_f64().unwrap() > 0.8, "{hot}");
    assert!(node.admin(&["hot"]).succeeds().contains("gyre_bench.series"));

    node.admin(&["flush"]).succeeds();
    let size = node.cql("SELECT max(size) AS size FROM system.hot_partitions")[0]["size"].clone();
    assert!((500_000..750_000).contains(&size.as_str().unwrap().parse().unwrap()), "{size}");
    assert!(
        node.admin(&["rebalance", "--by=bytes"]).succeeds().contains("No move would make that more even")
    );

    bench(&["--keyspace=salted", "--sharding={'by': 'salt', 'shards': 3}"]);
    assert_eq!(node.admin(&["locate", "salted.series", "0"]).succeeds().matches(": shard ").count(), 3);
}
