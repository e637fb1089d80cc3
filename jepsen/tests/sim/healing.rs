//! Hints, repair, purging and the rebuilding of what is damaged, with no operator's help.

use std::ops::Range;

use gyre_jepsen::sim::World;
use serde_json::json;

use crate::harness::*;

async fn insert(world: &World, node: u8, keys: Range<i64>) {
    for key in keys {
        run(world, node, &format!("INSERT INTO k.t (p, v) VALUES ({key}, {key})")).await;
    }
}

async fn delete(world: &World, node: u8, keys: Range<i64>) {
    for key in keys {
        run(world, node, &format!("DELETE FROM k.t WHERE p = {key}")).await;
    }
}

/// At ONE, a replica answers from its own store.
async fn keys(world: &World, node: u8, level: &str) -> Vec<i64> {
    let mut keys: Vec<_> = world
        .query(node, level, "SELECT p FROM k.t")
        .await
        .unwrap()
        .iter()
        .map(|row| int(&row["p"]))
        .collect();
    keys.sort_unstable();
    keys
}

async fn hints(world: &World, node: u8) -> i64 {
    world.api(node).hints().await.unwrap()["hints"]
        .as_array()
        .unwrap()
        .iter()
        .map(|held| int(&held["count"]))
        .sum()
}

async fn bytes(world: &World) -> Vec<i64> {
    world.api(1).cluster().await.unwrap()["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|node| node["bytes"].as_i64())
        .collect()
}

async fn restart(world: &World, node: u8) {
    world.crash(node);
    world.start(node, &[]);
    world.ready(node).await.unwrap();
}

fn all(keys: Range<i64>) -> Vec<i64> {
    keys.collect()
}

/// scylladb#3560, scylladb#8970.
#[test]
fn a_node_that_missed_deletes_compactions_and_all_hints_brings_no_row_back_and_converges_unaided() {
    under_seeds(3, async |world| {
        cluster(world, 3, &[TABLE]).await;
        insert(world, 1, 0..60).await;
        purge_all(world).await;
        world.crash(3);
        delete(world, 1, 0..40).await;
        insert(world, 2, 60..70).await;
        for _ in 0..3 {
            seconds(100).await;
            purge_all(world).await;
        }
        for node in [1, 2] {
            assert!(hints(world, node).await > 0);
            world.api(node).drop_hints().await.unwrap();
        }
        restart(world, 3).await;
        assert_eq!(keys(world, 3, "ONE").await, all(0..60), "it has missed them all");
        assert!(int(&world.api(1).cluster().await.unwrap()["repaired_seconds_ago"]) > 300);
        for _ in 0..30 {
            seconds(2).await;
            assert_eq!(
                [keys(world, 1, "ONE").await, keys(world, 2, "ONE").await],
                [all(40..70), all(40..70)]
            );
        }
        assert_eq!(keys(world, 3, "ONE").await, all(40..70));
        assert!(int(&world.api(1).cluster().await.unwrap()["repaired_seconds_ago"]) < 60);
    });
}

#[test]
fn deleted_and_expired_rows_give_their_space_back_unasked() {
    for nodes in [1, 3, 5] {
        under_seeds(1, async |world| {
            cluster(world, nodes, &[TABLE]).await;
            insert(world, 1, 0..50).await;
            for key in 50..100 {
                run(world, 1, &format!("INSERT INTO k.t (p, v) VALUES ({key}, 0) USING TTL 30")).await;
            }
            for node in world.running() {
                world.api(node).flush("").await.unwrap();
            }
            assert!(bytes(world).await.iter().all(|&bytes| bytes > 1000));
            delete(world, 1, 0..50).await;
            seconds(150).await;
            assert_eq!(bytes(world).await, vec![0; nodes.into()]);
        });
    }
}

#[test]
fn a_repair_sends_just_the_rows_that_differ_and_names_a_node_that_is_down() {
    under_seeds(2, async |world| {
        cluster(world, 3, &[TABLE]).await;
        insert(world, 1, 0..200).await;
        seconds(1).await;
        world.crash(3);
        insert(world, 1, 200..205).await;
        assert!(world.api(1).repair("").await.unwrap_err().message.contains("127.0.0.3 is down"));
        world.api(1).drop_hints().await.unwrap();
        restart(world, 3).await;
        for sent in [5, 0] {
            assert_eq!(world.api(2).repair("").await.unwrap()["rows_sent"], sent);
        }
        assert_eq!(keys(world, 3, "ONE").await, all(0..205));
    });
}

#[test]
fn hints_cover_writes_that_were_under_way_and_writes_that_were_never_sent() {
    under_seeds(3, async |world| {
        cluster(world, 3, &[TABLE]).await;
        insert(world, 1, 0..1).await;
        seconds(1).await;
        world.set_paused(3, true);
        insert(world, 1, 1..20).await;
        world.crash(3);
        insert(world, 1, 20..40).await;
        assert_eq!(hints(world, 1).await, 39);
        restart(world, 3).await;
        seconds(3).await;
        assert_eq!((keys(world, 3, "ONE").await, hints(world, 1).await), (all(0..40), 0));
    });
}

/// scylladb#6096.
#[test]
fn hints_from_before_a_truncation_are_discarded() {
    under_seeds(2, async |world| {
        cluster(world, 3, &[TABLE]).await;
        world.crash(3);
        insert(world, 1, 0..10).await;
        run(world, 2, "TRUNCATE k.t").await;
        insert(world, 1, 10..12).await;
        restart(world, 3).await;
        seconds(3).await;
        assert_eq!(
            (keys(world, 3, "ONE").await, world.api(1).hints().await.unwrap()["dropped"].clone()),
            (all(10..12), json!(10))
        );
    });
}

/// CASSANDRA-12728, CASSANDRA-13696, scylladb#4364.
#[test]
fn torn_hints_and_those_for_a_dropped_table_are_counted_and_hold_up_no_others() {
    under_seeds(2, async |world| {
        cluster(world, 3, &[TABLE, "CREATE TABLE k.gone (p int PRIMARY KEY)"]).await;
        world.crash(3);
        for key in 0..120 {
            insert(world, 1, key..key + 1).await;
            run(world, 1, &format!("INSERT INTO k.gone (p) VALUES ({key})")).await;
            seconds(1).await;
        }
        run(world, 1, "DROP TABLE k.gone").await;
        restart(world, 1).await;
        seconds(1).await;
        let held = hints(world, 1).await;
        restart(world, 3).await;
        seconds(8).await;
        let (report, delivered) =
            (world.api(1).hints().await.unwrap(), keys(world, 3, "ONE").await.len() as i64);
        let [dropped, damaged] = ["dropped", "damaged"].map(|count| int(&report[count]));
        assert!(damaged > 0 && dropped > 0 && report["hints"] == json!([]), "{report}");
        assert!(delivered >= held - dropped - 2 * damaged, "{delivered} of {held}: {report}");
    });
}

/// scylladb#19835.
#[test]
fn a_hint_for_a_range_that_has_moved_reaches_its_new_replica() {
    under_seeds(2, async |world| {
        cluster(world, 5, &[TABLE]).await;
        ask(world, 1, "weight", &[1], json!({ "weight": 0 })).await.unwrap();
        settle(world).await;
        world.crash(3);
        insert(world, 1, 0..60).await;
        seconds(1).await;
        // The node with the hints cannot deliver them until the node that they are for has handed its ranges on.
        world.partition(&[1], &[3]);
        restart(world, 3).await;
        ask(world, 2, "decommission", &[3], json!({})).await.unwrap();
        world.until(|| world.node(2)?.step().filter(|&step| step == "cleanup")).await;
        seconds(3).await;
        assert_eq!(hints(world, 1).await, 0);
        for node in [2, 4, 5] {
            assert_eq!(keys(world, node, "ONE").await, all(0..60));
        }
    });
}

#[test]
fn a_write_that_was_held_up_in_the_network_is_refused_once_its_tombstone_may_be_purged() {
    under_seeds(2, async |world| {
        cluster(world, 3, &[TABLE]).await;
        insert(world, 1, 0..1).await;
        seconds(1).await;
        isolate(world, 3);
        insert(world, 1, 1..10).await;
        seconds(10).await;
        let held = hints(world, 1).await;
        world.heal();
        seconds(5).await;
        delete(world, 2, 0..10).await;
        purge_all(world).await;
        assert_eq!((held, bytes(world).await), (9, vec![0; 3]));
        // Each crash brings back some of the hints that were delivered.
        for _ in 0..6 {
            restart(world, 1).await;
            seconds(3).await;
            assert_eq!(keys(world, 3, "ONE").await, all(0..0));
        }
    });
}

/// scylladb#8871, scylladb#23901.
#[test]
fn damage_that_a_read_or_the_scrub_finds_is_healed_and_brings_no_row_back() {
    for (is_read, fraction) in [(true, 0.1), (false, 0.1), (false, 0.999)] {
        under_seeds(2, async |world| {
            cluster(world, 3, &["CREATE TABLE k.t (p int PRIMARY KEY, v int)"]).await;
            insert(world, 1, 0..60).await;
            world.api(2).flush("").await.unwrap();
            delete(world, 1, 0..20).await;
            assert_eq!(
                run(world, 1, "INSERT INTO k.t (p, v) VALUES (60, 0) IF NOT EXISTS").await[0]["[applied]"],
                true
            );
            seconds(1).await;
            for node in 1..=3 {
                world.api(node).flush("").await.unwrap();
            }
            // Later repairs find nothing changed, and read nothing.
            world.api(1).repair("").await.unwrap();
            world.damage(2, fraction);
            if is_read {
                assert_eq!(keys(world, 2, "QUORUM").await, all(20..61));
            }
            seconds(if is_read { 5 } else { 70 }).await;
            assert_eq!(problems(world, 2).await, "");
            [1, 3].into_iter().for_each(|node| world.crash(node));
            restart(world, 2).await;
            assert_eq!(keys(world, 2, "ONE").await, all(20..61));
        });
    }
}

/// A write that only the damaged replica and the absent one have would be lost.
#[test]
fn a_damaged_replica_waits_for_enough_others_and_serves_nothing_meanwhile() {
    under_seeds(2, async |world| {
        cluster(world, 3, &[TABLE]).await;
        world.crash(1);
        insert(world, 2, 0..30).await;
        world.api(2).drop_hints().await.unwrap();
        world.api(2).flush("").await.unwrap();
        world.crash(3);
        world.damage(2, 0.999);
        restart(world, 2).await;
        restart(world, 1).await;
        seconds(20).await;
        assert!(problems(world, 2).await.contains("waits for 127.0.0.3"));
        assert!(
            world.query(1, "QUORUM", "SELECT p FROM k.t").await.unwrap_err().message.contains("set aside")
        );
        restart(world, 3).await;
        seconds(5).await;
        world.crash(3);
        assert_eq!(keys(world, 1, "QUORUM").await, all(0..30));
    });
}

/// scylladb#26744.
#[test]
fn a_sole_replica_reports_damage_and_serves_the_rest_once_it_is_salvaged() {
    World::run(0, async |world| {
        cluster(world, 1, &[TABLE]).await;
        insert(world, 1, 0..600).await;
        world.api(1).flush("").await.unwrap();
        world.damage(1, 0.3);
        seconds(70).await;
        assert!(problems(world, 1).await.contains("gyre salvage"));
        assert!(world.query(1, "ONE", "SELECT p FROM k.t").await.unwrap_err().message.contains("is damaged"));
        assert_eq!(world.api(1).salvage(r#"{"dry_run": true}"#).await.unwrap()["tables"][0]["table"], "t");
        assert_eq!(world.api(1).salvage("").await.unwrap()["lost_blocks"], 1);
        assert!((400..600).contains(&keys(world, 1, "ONE").await.len()));
        assert_eq!(problems(world, 1).await, "");
    });
}
