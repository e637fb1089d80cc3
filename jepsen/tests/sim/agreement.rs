//! Conditional writes, counters and logged batches, struck at each moment of their way.

use std::time::Duration;

use futures_util::future::join_all;
use gyre_jepsen::sim::World;
use gyre_node::ApiError;
use serde_json::{Value as Json, json};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;

use crate::harness::*;

const TABLES: [&str; 2] = [
    "CREATE TABLE k.t (p int PRIMARY KEY, v int) WITH gc_grace_seconds = 0",
    "CREATE TABLE k.c (p int PRIMARY KEY, v counter)",
];
/// A request is over after about so many milliseconds.
const MOMENTS: i64 = 24;

/// Starts a statement, and returns `millis` later.
async fn begin(
    world: &World,
    node: u8,
    statement: String,
    millis: i64,
) -> JoinHandle<Result<Vec<Json>, ApiError>> {
    let world = world.clone();
    let request = spawn_local(async move { world.query(node, "QUORUM", &statement).await });
    tokio::task::yield_now().await;
    sleep(Duration::from_millis(millis as u64)).await;
    request
}

async fn value(world: &World, node: u8, level: &str, table: &str, key: i64) -> Option<i64> {
    let rows = world.query(node, level, &format!("SELECT v FROM k.{table} WHERE p = {key}")).await.unwrap();
    rows.first().map(|row| int(&row["v"]))
}

async fn applies(world: &World, node: u8, statement: &str) -> bool {
    run(world, node, statement).await[0]["[applied]"].as_bool().unwrap()
}

/// CASSANDRA-12126, scylladb#7258.
#[test]
fn a_write_that_was_cut_off_stays_as_it_was_first_seen_and_its_error_is_right() {
    under_seeds(2, async |world| {
        cluster(world, 3, &TABLES).await;
        let (mut unknown, mut lost) = (0, 0);
        for key in 0..MOMENTS * 2 {
            let insert = format!("INSERT INTO k.t (p, v) VALUES ({key}, 1) IF NOT EXISTS");
            let request = begin(world, 1, insert, 4 + key / 3).await;
            isolate(world, 1);
            let outcome = request.await.unwrap();
            let seen = value(world, 2, "SERIAL", "t", key).await;
            match outcome {
                Ok(_) => assert_eq!(seen, Some(1)),
                Err(error) if error.may_have_applied => {
                    (unknown, lost) = (unknown + 1, lost + usize::from(seen.is_none()))
                }
                Err(_) => assert_eq!(seen, None),
            }
            world.heal();
            seconds(3).await;
            world.crash(3);
            assert_eq!(value(world, 1, "SERIAL", "t", key).await, seen);
            world.start(3, &[]);
            seconds(3).await;
        }
        assert!(unknown > 0 && lost > 0, "{unknown} unknown, {lost} lost");
    });
}

/// scylladb#6149.
#[test]
fn a_proposal_that_lost_never_applies_however_long_its_replica_is_away() {
    under_seeds(1, async |world| {
        cluster(world, 3, &TABLES).await;
        for key in (0..MOMENTS).step_by(2) {
            begin(world, 1, format!("INSERT INTO k.t (p, v) VALUES ({key}, 1) IF NOT EXISTS"), key).await;
            isolate(world, 1);
            sleep(Duration::from_millis(10)).await;
            world.crash(1);
            let winner = 1 + i64::from(
                applies(world, 2, &format!("INSERT INTO k.t (p, v) VALUES ({key}, 2) IF NOT EXISTS")).await,
            );
            purge_all(world).await;
            world.heal();
            world.start(1, &[]);
            seconds(3).await;
            purge_all(world).await;
            assert_eq!(value(world, 1, "SERIAL", "t", key).await, Some(winner));
            // Nor does the winner come back from the votes, once it is deleted and purged.
            run(world, 3, &format!("DELETE FROM k.t WHERE p = {key}")).await;
            purge_all(world).await;
            assert_eq!(value(world, 1, "SERIAL", "t", key).await, None);
        }
        purge_all(world).await;
        let status = world.api(1).cluster().await.unwrap();
        assert!(
            status["nodes"].as_array().unwrap().iter().all(|node| node["bytes"] == 0),
            "votes are kept: {status}"
        );
    });
}

/// scylladb#7116.
#[test]
fn conditional_writes_follow_each_other_whatever_the_clocks_say() {
    under_seeds(2, async |world| {
        cluster(world, 3, &TABLES).await;
        world.set_skew(1, 900_000);
        world.set_skew(2, -900_000);
        seconds(12).await;
        run(world, 1, "INSERT INTO k.t (p, v) VALUES (0, 0) USING TIMESTAMP 4000000000000000").await;
        for step in 0..30 {
            let node = 1 + step as u8 % 3;
            assert!(
                applies(world, node, &format!("UPDATE k.t SET v = {} WHERE p = 0 IF v = {step}", step + 1))
                    .await
            );
            assert_eq!(value(world, 1 + node % 3, "QUORUM", "t", 0).await, Some(step + 1));
        }
    });
}

/// Clients of each node count up one register, until it is at `goal`. None may get an error.
async fn count_up(world: &World, nodes: &[u8], goal: i64) {
    let client = async |&node: &u8| {
        let (mut seen, mut won) = (0, Vec::new());
        while seen < goal {
            let row = run(world, node, &format!("UPDATE k.t SET v = {} WHERE p = 0 IF v = {seen}", seen + 1))
                .await
                .remove(0);
            won.extend((row["[applied]"] == true).then_some(seen));
            seen = row["v"].as_i64().unwrap_or(seen + 1);
        }
        won
    };
    let first = value(world, nodes[0], "SERIAL", "t", 0).await.unwrap();
    let mut won = join_all(nodes.iter().cycle().take(4 * nodes.len()).map(client)).await.concat();
    won.sort_unstable();
    assert_eq!(won, (first..goal).collect::<Vec<_>>());
}

#[test]
fn rivals_for_one_key_queue_instead_of_duelling() {
    under_seeds(3, async |world| {
        cluster(world, 4, &TABLES).await;
        run(world, 1, "INSERT INTO k.t (p, v) VALUES (0, 0)").await;
        let began = tokio::time::Instant::now();
        count_up(world, &[1, 2, 3, 4], 100).await;
        // A round takes 20 ms or so here, and each step two.
        assert!(began.elapsed() < Duration::from_secs(8), "{:?}", began.elapsed());
    });
}

/// scylladb#7243, CASSANDRA-8640, CASSANDRA-10887.
#[test]
fn conditional_writes_keep_one_history_and_go_on_while_the_ring_changes_and_a_replica_is_dead() {
    under_seeds(3, async |world| {
        cluster(world, 3, &TABLES).await;
        run(world, 1, "INSERT INTO k.t (p, v) VALUES (0, 0)").await;
        [4, 5].into_iter().for_each(|node| world.start(node, &[1]));
        count_up(world, &[1, 2, 3], 60).await;
        settle(world).await;
        let leave = ask(world, 3, "decommission", &[1], json!({}));
        tokio::join!(async { leave.await.unwrap() }, count_up(world, &[2, 4, 5], 120));
        settle(world).await;
        world.crash(2);
        seconds(1).await;
        let remove = ask(world, 3, "remove", &[2], json!({}));
        tokio::join!(async { remove.await.unwrap() }, count_up(world, &[3, 4, 5], 180));
    });
}

#[test]
fn an_uncontended_conditional_write_takes_two_round_trips() {
    World::run(0, async |world| {
        cluster(world, 3, &TABLES).await;
        world.crash(3);
        for key in 1..5 {
            assert!(
                applies(world, 1, &format!("INSERT INTO k.t (p, v) VALUES ({key}, 1) IF NOT EXISTS")).await
            );
        }
        // Bytes get through only while the cut is lifted, and it is never lifted both ways at once.
        let request = begin(world, 1, "INSERT INTO k.t (p, v) VALUES (0, 1) IF NOT EXISTS".into(), 0);
        world.partition(&[1], &[2]);
        let (request, mut trips) = (request.await, 0);
        while !request.is_finished() {
            for (from, to) in [(1, 2), (2, 1)] {
                sleep(Duration::from_millis(150)).await;
                world.heal();
                world.cut(to, from);
                sleep(Duration::from_millis(100)).await;
                world.cut(from, to);
            }
            trips += 1;
        }
        assert_eq!((request.await.unwrap().is_ok(), trips), (true, 2));
    });
}

/// scylladb#4265, scylladb#2169.
#[test]
fn an_increment_counts_at_most_once_and_later_ones_count_whenever_its_owner_crashes() {
    under_seeds(2, async |world| {
        cluster(world, 3, &TABLES).await;
        for key in 0..MOMENTS {
            let request = begin(world, 1, format!("UPDATE k.c SET v = v + 100 WHERE p = {key}"), key).await;
            world.crash(1);
            let is_acknowledged = request.await.unwrap().is_ok();
            world.start(1, &[]);
            world.ready(1).await.unwrap();
            seconds(2).await;
            world.query(1, "ONE", &format!("UPDATE k.c SET v = v + 1 WHERE p = {key}")).await.unwrap();
            let total = value(world, 2, "ALL", "c", key).await.unwrap();
            assert!(total == 101 || (total == 1 && !is_acknowledged), "{total}");
        }
    });
}

/// scylladb#27306.
#[test]
fn a_node_that_regains_a_counter_from_a_replica_that_lacks_its_shard_loses_no_increment() {
    under_seeds(1, async |world| {
        cluster(world, 4, &TABLES).await;
        let add_to_all = async |level| {
            for key in 0..24 {
                world.query(1, level, &format!("UPDATE k.c SET v = v + 1 WHERE p = {key}")).await.unwrap();
            }
        };
        for absent in [2, 3] {
            world.crash(absent);
            seconds(1).await;
            add_to_all("QUORUM").await;
            for node in world.running() {
                world.api(node).drop_hints().await.unwrap();
            }
            world.start(absent, &[]);
            world.ready(absent).await.unwrap();
            for weight in [0, 1] {
                ask(world, 4, "weight", &[1], json!({ "weight": weight })).await.unwrap();
                settle(world).await;
            }
            add_to_all("ONE").await;
        }
        for key in 0..24 {
            assert_eq!(value(world, 4, "ALL", "c", key).await, Some(4));
        }
    });
}

#[test]
fn a_deleted_counter_starts_from_zero_even_on_an_owner_that_missed_the_delete() {
    under_seeds(2, async |world| {
        cluster(world, 3, &TABLES).await;
        run(world, 1, "UPDATE k.c SET v = v + 7 WHERE p = 0").await;
        world.crash(1);
        run(world, 2, "DELETE FROM k.c WHERE p = 0").await;
        seconds(1).await;
        world.api(2).drop_hints().await.unwrap();
        world.start(1, &[]);
        world.ready(1).await.unwrap();
        run(world, 1, "UPDATE k.c SET v = v + 1 WHERE p = 0").await;
        assert_eq!(value(world, 3, "ALL", "c", 0).await, Some(1));
    });
}

/// Its keys are from `first` on. With `other`, half of them go to that table.
fn batch(first: i64, other: &str) -> String {
    let insert =
        |key| format!("INSERT INTO k.{} (p, v) VALUES ({key}, 1);", if key % 2 == 0 { "t" } else { other });
    format!("BEGIN BATCH {} APPLY BATCH", (first..first + 12).map(insert).collect::<String>())
}

async fn rows_from(world: &World, node: u8, first: i64) -> usize {
    let rows = run(world, node, "SELECT p FROM k.t").await;
    rows.iter().filter(|row| (first..first + 12).contains(&int(&row["p"]))).count()
}

/// scylladb#1222, scylladb#25434.
#[test]
fn a_logged_batch_applies_whole_or_not_at_all_when_its_coordinator_or_every_node_dies() {
    under_seeds(1, async |world| {
        cluster(world, 5, &TABLES).await;
        let mut counts = Vec::new();
        for moment in 0..MOMENTS {
            let victims = if moment % 2 == 0 { &[1][..] } else { &[1, 2, 3, 4, 5] };
            begin(world, 1, batch(100 * moment, "t"), moment / 2).await;
            world.cut(1, 3);
            world.cut(1, 4);
            sleep(Duration::from_millis(3)).await;
            victims.iter().for_each(|&node| world.crash(node));
            world.heal();
            victims[1..].iter().for_each(|&node| world.start(node, &[]));
            seconds(25).await;
            counts.push(rows_from(world, 2, 100 * moment).await);
            world.start(1, &[]);
            world.ready(1).await.unwrap();
        }
        assert!(counts.iter().all(|count| [0, 12].contains(count)) && counts.contains(&12), "{counts:?}");
    });
}

/// Leaves a batch recorded and unfinished on nodes 1 and 2.
async fn strand(world: &World, statement: String) {
    world.partition(&[3], &[1, 2]);
    assert!(world.query(1, "ALL", &statement).await.unwrap_err().may_have_applied);
}

/// scylladb#24415.
#[test]
fn a_pending_batch_does_not_bring_back_rows_that_were_deleted_and_purged() {
    under_seeds(2, async |world| {
        cluster(world, 3, &TABLES).await;
        strand(world, batch(0, "t")).await;
        world.heal();
        seconds(2).await;
        for key in 0..12 {
            run(world, 2, &format!("DELETE FROM k.t WHERE p = {key}")).await;
        }
        for _ in 0..8 {
            purge_all(world).await;
            seconds(4).await;
            assert_eq!(rows_from(world, 3, 0).await, 0);
        }
    });
}

/// scylladb#13435.
#[test]
fn a_pending_batch_that_names_a_dropped_table_applies_the_rest_and_ends() {
    under_seeds(2, async |world| {
        cluster(world, 3, &[TABLES[0], "CREATE TABLE k.gone (p int PRIMARY KEY, v int)"]).await;
        strand(world, batch(0, "gone")).await;
        run(world, 1, "DROP TABLE k.gone").await;
        world.heal();
        seconds(30).await;
        assert_eq!(rows_from(world, 3, 0).await, 6);
        // A record that was still pending would keep these tombstones from being purged.
        for key in 0..12 {
            run(world, 2, &format!("DELETE FROM k.t WHERE p = {key}")).await;
        }
        purge_all(world).await;
        assert_eq!(world.api(1).cluster().await.unwrap()["nodes"][0]["bytes"], 0);
    });
}
