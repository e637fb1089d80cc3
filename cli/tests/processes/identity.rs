//! A node serves only data that it holds, in the place where the cluster expects it.

use tempfile::TempDir;

use crate::command::{Process, run, wait_until};
use crate::ledger::{Ledger, THREE_COPIES};
use crate::node::{FREE_PORTS, Node, ready_line, serve, wait_for_ring};

/// CASSANDRA-10134: an empty node at a member's address answered reads for that member.
#[test]
fn a_wiped_node_serves_only_as_a_replacement() {
    let [a, b, mut c] = Node::three();
    let mut ledger = Ledger::create(&a, THREE_COPIES);
    c.kill();
    let (ports, old, seed) = (c.ports(), c.id, a.link.to_string());

    let new = ledger.under_load(&[&a, &b], || {
        let output = run(serve(&TempDir::new().unwrap(), &["--join", &seed]).args(&ports), "");
        assert_eq!(output.fails_with("--replace"), "", "it said that it was ready");
        // Without --join it founds a cluster, until the old one calls.
        run(serve(&TempDir::new().unwrap(), &[]).args(&ports), "").fails_with(&format!("--replace {old}"));

        wait_until("the old node to count as down", || {
            a.members().iter().any(|member| member["up"] == false)
        });
        let dir = TempDir::new().unwrap();
        Node::once_ready(Process::spawn(serve(&dir, &["--join", &seed, "--replace", &old]).args(&ports)), dir)
    });
    assert_ne!(new.id, old);
    wait_for_ring(&[&a, &b, &new]);
    ledger.check(&[&new]);
}

/// scylladb/scylladb#23278: a new rack changed who owned what, and no data moved.
#[test]
fn a_node_does_not_restart_in_another_rack_or_datacenter() {
    let mut node = Node::found();
    let ledger = Ledger::create(&node, "");
    node.stop();
    run(&mut serve(&node.dir, &["--rack", "other"]), "").fails_with("rack rack1, not other");
    run(&mut serve(&node.dir, &["--datacenter", "other"]), "")
        .fails_with("datacenter datacenter1, not other");

    node.process = Process::spawn(&mut serve(&node.dir, &["--rack", "rack1", "--datacenter", "datacenter1"]));
    ready_line(&mut node.process);
    ledger.check(&[&node]);
}

#[test]
fn a_directory_serves_one_process() {
    let node = Node::found();
    let second = run(&mut serve(&node.dir, &FREE_PORTS), "");
    second.fails_with(node.dir.path().to_str().unwrap());
    assert_eq!(node.cql("SELECT host_id FROM system.local")[0]["host_id"], node.id);
}
