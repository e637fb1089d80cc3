//! Reads and writes over replicas that fail, or that have missed writes.

use gyre_jepsen::sim::World;
use serde_json::{Value as Json, json};

use crate::harness::*;

#[test]
fn quorums_hold_through_crashes_pauses_and_partitions() {
    under_seeds(3, async |world| {
        let mut load = loaded(world, 4, &factor(3)).await;
        let mut dice = world.dice();
        for _ in 0..8 {
            let mut nodes = [1, 2, 3, 4];
            dice.shuffle(&mut nodes);
            let (victims, others) = nodes.split_at(dice.usize(1..=4));
            let fault = dice.u8(..3);
            match fault {
                0 => victims.iter().for_each(|&node| world.crash(node)),
                1 => victims.iter().for_each(|&node| world.set_paused(node, true)),
                _ => world.partition(victims, others),
            }
            seconds(dice.u64(1..10)).await;
            match fault {
                0 => victims.iter().for_each(|&node| world.start(node, &[])),
                1 => victims.iter().for_each(|&node| world.set_paused(node, false)),
                _ => world.heal(),
            }
            seconds(dice.u64(1..4)).await;
        }
        audit(world, &mut load).await;
    });
}

/// Runs `statements` while `absent` is down.
async fn without(world: &World, absent: u8, statements: &[String]) {
    world.crash(absent);
    for statement in statements {
        run(world, absent % 3 + 1, statement).await;
    }
    world.start(absent, &[]);
    world.ready(absent).await.unwrap();
}

async fn paged(world: &World, node: u8, query: &str, page_size: u32) -> Vec<Json> {
    let (mut rows, mut request) = (Vec::new(), json!({ "query": query, "page_size": page_size }));
    loop {
        let page: Json =
            serde_json::from_slice(&world.api(node).query(request.to_string()).await.unwrap()).unwrap();
        rows.extend_from_slice(page["rows"].as_array().unwrap());
        request["page_state"] = page["page_state"].clone();
        if page["page_state"].is_null() {
            return rows;
        }
    }
}

/// CASSANDRA-8933, CASSANDRA-13595.
#[test]
fn limits_and_pages_show_the_merge_of_replicas_that_missed_different_deletes() {
    let queries = [
        ("SELECT c FROM shop.rows WHERE p = 0 LIMIT 1", 100, vec![9]),
        ("SELECT c FROM shop.rows WHERE p = 0 AND c < 9 ORDER BY c DESC LIMIT 1", 100, vec![]),
        ("SELECT c FROM shop.rows LIMIT 3", 100, vec![9; 3]),
        ("SELECT c FROM shop.rows", 1, vec![9; 4]),
    ];
    for (query, page_size, expected) in queries {
        under_seeds(1, async |world| {
            world.form(3).await;
            run(world, 1, "CREATE KEYSPACE shop").await;
            run(world, 1, "CREATE TABLE shop.rows (p int, c int, PRIMARY KEY (p, c))").await;
            for (p, c) in (0..4).flat_map(|p| (0..10).map(move |c| (p, c))) {
                world
                    .query(1, "ALL", &format!("INSERT INTO shop.rows (p, c) VALUES ({p}, {c})"))
                    .await
                    .unwrap();
            }
            for (absent, rows) in [(1, "0, 2, 4, 6, 8"), (2, "1, 3, 5, 7")] {
                without(
                    world,
                    absent,
                    &[format!("DELETE FROM shop.rows WHERE p IN (0, 1, 2, 3) AND c IN ({rows})")],
                )
                .await;
            }
            world.crash(3);
            let expected: Vec<_> = expected.iter().map(|c| json!({ "c": c })).collect();
            assert_eq!(paged(world, 1, query, page_size).await, expected, "{query}");
        });
    }
}

#[test]
fn a_quorum_read_repairs_its_replicas_before_it_answers() {
    under_seeds(2, async |world| {
        world.form(3).await;
        run(world, 1, "CREATE KEYSPACE shop").await;
        run(world, 1, "CREATE TABLE shop.rows (p int PRIMARY KEY)").await;
        without(world, 1, &["INSERT INTO shop.rows (p) VALUES (1)".into()]).await;
        let read =
            async |level| world.query(1, level, "SELECT * FROM shop.rows WHERE p = 1").await.unwrap().len();
        assert_eq!((read("ONE").await, read("QUORUM").await), (0, 1));
        (1..=3).for_each(|node| world.crash(node));
        world.start(1, &[]);
        world.ready(1).await.unwrap();
        assert_eq!(read("ONE").await, 1);
    });
}

#[test]
fn each_level_needs_the_replicas_that_it_names() {
    under_seeds(1, async |world| {
        for node in 1..=5 {
            let datacenter = if node <= 3 { "east" } else { "west" };
            world.start_with(node, &[1], |config| config.datacenter = Some(datacenter.into())).unwrap();
            world.ready(node).await.unwrap();
        }
        run(world, 1, "CREATE KEYSPACE shop").await;
        run(world, 1, "CREATE TABLE shop.rows (p int PRIMARY KEY)").await;
        let levels = ["ONE", "LOCAL_ONE", "TWO", "THREE", "LOCAL_QUORUM", "QUORUM", "EACH_QUORUM", "ALL"];
        let cases = [(3, &levels[..7]), (4, &levels[..6]), (2, &levels[..3]), (5, &levels[..2])];
        for (victim, met) in cases {
            world.crash(victim);
            seconds(1).await;
            for level in levels {
                for statement in
                    ["INSERT INTO shop.rows (p) VALUES (1)", "SELECT * FROM shop.rows WHERE p = 1"]
                {
                    let outcome =
                        world.query(1, level, statement).await.map(drop).map_err(|error| error.code);
                    assert_eq!(
                        outcome,
                        if met.contains(&level) { Ok(()) } else { Err("unavailable") },
                        "{level}: {statement}"
                    );
                }
            }
        }
    });
}
