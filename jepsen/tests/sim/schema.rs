//! Schema changes that race, or that a node misses.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use gyre_jepsen::sim::World;
use serde_json::json;

use crate::harness::*;

/// scylladb#420.
async fn race(world: &World) {
    world.form(3).await;
    run(world, 1, "CREATE KEYSPACE shop").await;
    let create = async |node, column: &str| {
        let created = world
            .query(node, "QUORUM", &format!("CREATE TABLE shop.orders (id int PRIMARY KEY, {column} int)"))
            .await;
        if created.is_ok() {
            run(world, node, &format!("INSERT INTO shop.orders (id, {column}) VALUES (1, 7)")).await;
        }
        created.map(|_| column.to_owned()).map_err(|error| error.code)
    };
    let winner = match tokio::join!(biased; create(1, "a"), create(3, "b")) {
        (Ok(winner), Err("already_exists")) | (Err("already_exists"), Ok(winner)) => winner,
        outcomes => panic!("{outcomes:?}"),
    };
    let mut ids = Vec::new();
    for node in 1..=3 {
        assert_eq!(run(world, node, "SELECT * FROM shop.orders").await, [json!({ "id": 1, &winner: 7 })]);
        ids.extend(
            run(world, node, "SELECT id FROM system_schema.tables WHERE keyspace_name = 'shop'").await,
        );
    }
    assert_eq!(ids, vec![ids[0].clone(); 3]);
}

#[test]
fn a_table_created_on_two_nodes_at_once_is_one_table() {
    under_seeds(10, race);
}

/// scylladb#3797, scylladb#6555.
#[test]
fn a_node_that_was_away_does_not_bring_back_a_dropped_or_truncated_table() {
    under_seeds(2, async |world| {
        world.form(3).await;
        run(world, 1, "CREATE KEYSPACE shop").await;
        for table in ["dropped", "emptied"] {
            run(world, 1, &format!("CREATE TABLE shop.{table} (id int PRIMARY KEY)")).await;
            world.query(1, "ALL", &format!("INSERT INTO shop.{table} (id) VALUES (1)")).await.unwrap();
        }
        world.crash(3);
        run(world, 1, "DROP TABLE shop.dropped").await;
        run(world, 2, "CREATE TABLE shop.dropped (id int PRIMARY KEY)").await;
        run(world, 2, "TRUNCATE shop.emptied").await;
        run(world, 1, "INSERT INTO shop.emptied (id) VALUES (2)").await;
        world.start(3, &[]);
        world.ready(3).await.unwrap();
        assert!(world.query(3, "ONE", "SELECT * FROM shop.dropped").await.unwrap().is_empty());
        assert_eq!(world.query(3, "ALL", "SELECT * FROM shop.emptied").await.unwrap(), [json!({ "id": 2 })]);
    });
}

#[test]
fn without_a_majority_of_voters_data_is_served_and_the_schema_stays() {
    under_seeds(2, async |world| {
        world.form(3).await;
        run(world, 1, "CREATE KEYSPACE shop").await;
        run(world, 1, "CREATE TABLE shop.orders (id int PRIMARY KEY)").await;
        world.crash(2);
        world.crash(3);
        let refused = world.query(1, "ONE", "DROP TABLE shop.orders").await.unwrap_err();
        assert_eq!((refused.code, refused.may_have_applied), ("unavailable", false));
        world.query(1, "ONE", "INSERT INTO shop.orders (id) VALUES (1)").await.unwrap();
        world.start(2, &[]);
        world.ready(2).await.unwrap();
        run(world, 2, "CREATE TABLE shop.more (id int PRIMARY KEY)").await;
        assert_eq!(run(world, 2, "SELECT * FROM shop.orders").await, [json!({ "id": 1 })]);
    });
}

#[test]
fn a_truncation_is_not_acknowledged_while_a_quorum_could_miss_it() {
    under_seeds(2, async |world| {
        world.form(3).await;
        run(world, 1, &format!("CREATE KEYSPACE shop {}", factor(1))).await;
        run(world, 1, "CREATE TABLE shop.orders (id int PRIMARY KEY)").await;
        world.partition(&[3], &[1, 2]);
        let truncate = async || {
            world
                .query(1, "ONE", "TRUNCATE shop.orders")
                .await
                .map_err(|error| (error.code, error.may_have_applied))
        };
        assert_eq!(truncate().await, Err(("timeout", true)));
        assert_eq!(truncate().await, Err(("unavailable", false)));
        world.heal();
        seconds(5).await;
        assert_eq!(truncate().await, Ok(Vec::new()));
    });
}

/// CASSANDRA-13004. Column `cN` is only ever given N.
#[test]
fn columns_added_and_dropped_under_load_never_take_each_others_values() {
    under_seeds(2, async |world| {
        cluster(world, 3, &["CREATE TABLE k.t (p int PRIMARY KEY, c50 int, c99 int)"]).await;
        let (newest, is_done) = (Cell::new(50), Cell::new(false));
        let seen = RefCell::new(BTreeSet::new());
        let client = async |node| {
            for key in (0..5).cycle().take_while(|_| !is_done.get()) {
                let n = newest.get();
                let insert = format!("INSERT INTO k.t (p, c{n}, c99) VALUES ({key}, {n}, 99)");
                // The coordinator may be cut off, or not know the column yet.
                let _ = world.query(node, "QUORUM", &insert).await;
                for row in world.query(node, "QUORUM", "SELECT * FROM k.t").await.unwrap_or_default() {
                    let columns = row.as_object().unwrap().iter();
                    for (name, value) in columns.filter(|(name, value)| *name != "p" && !value.is_null()) {
                        assert_eq!(*name, format!("c{value}"), "{row}");
                        seen.borrow_mut().insert(int(value));
                    }
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let alter = async {
            for n in (40..50).rev() {
                if n % 3 == 0 {
                    isolate(world, 3);
                    seconds(5).await;
                }
                run(world, 1, &format!("ALTER TABLE k.t ADD c{n} int")).await;
                run(world, 2, &format!("ALTER TABLE k.t DROP c{}", newest.replace(n))).await;
                world.heal();
                seconds(3).await;
            }
            is_done.set(true);
        };
        tokio::join!(biased; alter, client(1), client(2), client(3));
        assert!((40..50).chain([99]).all(|n| seen.borrow().contains(&n)), "{seen:?}");
    });
}
