//! Nodes are killed while clients write.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use serde_json::json;

use crate::command::wait_until;
use crate::driver::{RUNTIME, connect};
use crate::ledger::{Ledger, THREE_COPIES};
use crate::node::{Node, wait_for_ring};

#[test]
fn quorum_reads_and_writes_outlive_any_one_node() {
    let [mut a, b, mut c] = Node::three();
    let mut ledger = Ledger::create(&a, THREE_COPIES);
    ledger.under_load(&[&a, &b], || {
        c.kill();
        a.wait_to_see(&c, false);
    });

    let write = json!({ "query": "DELETE FROM bank.ledger WHERE key = 1", "consistency": "ALL" });
    let (status, answer) = a.http("POST", "/v1/query", &write);
    assert_eq!((status, &answer["error"]["may_have_applied"]), (503, &json!(false)), "{answer}");

    // The node that missed those writes is now part of every quorum.
    Node::restart(std::slice::from_mut(&mut c));
    wait_for_ring(&[&a, &b, &c]);
    ledger.under_load(&[&b, &c], || a.kill());
    ledger.check(&[&b, &c]);
}

#[test]
fn every_acknowledged_write_outlives_all_nodes() {
    const WRITERS: i32 = 32;
    let mut nodes = Node::three();
    nodes[0].cql(&format!(
        "CREATE KEYSPACE log {THREE_COPIES};
         CREATE TABLE log.lines (writer int, number int, PRIMARY KEY (writer, number))"
    ));
    let acknowledged = Arc::new(Mutex::new(BTreeSet::new()));
    for round in 0..2 {
        let sessions = nodes.each_ref().map(|node| Arc::new(connect(node)));
        let writers = Vec::from_iter((round * WRITERS..(round + 1) * WRITERS).map(|writer| {
            let (session, acknowledged) = (sessions[writer as usize % 3].clone(), acknowledged.clone());
            RUNTIME.spawn(async move {
                let insert = "INSERT INTO log.lines (writer, number) VALUES (?, ?)";
                let insert = session.prepare(insert).await.unwrap();
                let mut number = 0;
                while session.execute_unpaged(&insert, (writer, number)).await.is_ok() {
                    acknowledged.lock().insert((writer, number));
                    number += 1;
                }
            })
        }));
        let write_on = || {
            let goal = acknowledged.lock().len() + 1000;
            wait_until("a thousand writes", || acknowledged.lock().len() >= goal);
        };
        write_on();
        nodes[0].admin(&["flush"]).succeeds();
        write_on();
        assert!(!writers.iter().any(|writer| writer.is_finished()), "a write failed on a healthy cluster");
        nodes.iter_mut().for_each(Node::kill);
        writers.into_iter().for_each(|writer| RUNTIME.block_on(writer).unwrap());

        Node::restart(&mut nodes);
        wait_for_ring(&nodes.each_ref());
        let session = connect(&nodes[1]);
        let found: BTreeSet<(i32, i32)> = RUNTIME.block_on(async {
            let pages = session.query_iter("SELECT writer, number FROM log.lines", ()).await.unwrap();
            pages.rows_stream::<(i32, i32)>().unwrap().try_collect().await.unwrap()
        });
        let acknowledged = acknowledged.lock();
        assert_eq!(Vec::from_iter(acknowledged.difference(&found)), Vec::<&(i32, i32)>::new());
        println!("all {} acknowledged writes are there", acknowledged.len());
    }
}
