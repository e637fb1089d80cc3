//! Sharded tables under faults and changes of the ring; hot partitions.

use std::time::Duration;

use futures_util::future::join_all;
use gyre_jepsen::sim::World;
use gyre_jepsen::trial::Menu;
use gyre_jepsen::workloads::SHARDED;
use gyre_node::planted::{Fault, plant};
use serde_json::{Value as Json, json};
use tokio::time::sleep;

use crate::harness::*;

#[test]
fn sharded_tables_keep_every_promise() {
    let menu = Menu { workloads: SHARDED.to_vec(), ..Menu::default() };
    seeds(12).for_each(|seed| passes(seed, &menu));
}

#[test]
fn scans_of_sharded_tables_equal_those_of_a_plain_one_across_ranges_and_a_join() {
    under_seeds(1, async |world| {
        let shardings = [
            ("plain", "comment = ''"),
            ("salted", "sharding = {'by': 'salt', 'shards': 3}"),
            ("timed", "sharding = {'by': 'time', 'window': '2d'}"),
            ("ranged", "sharding = {'by': 'range', 'splits': '7,20'}"),
        ];
        cluster(world, 4, &[]).await;
        for (name, option) in shardings {
            run(
                world,
                1,
                &format!("CREATE TABLE k.{name} (p int, c date, v int, PRIMARY KEY (p, c)) WITH {option}"),
            )
            .await;
            for p in 0..30 {
                run(world, 2, &format!("UPDATE k.{name} SET v = {p} WHERE p = {p} AND c IN (1, 2, 5, 9)"))
                    .await;
            }
        }
        world.start(5, &[1]);
        for (name, _) in shardings {
            run(world, 3, &format!("DELETE FROM k.{name} WHERE p IN (3, 21) AND c > 1")).await;
            run(world, 3, &format!("DELETE FROM k.{name} WHERE p = 8")).await;
        }
        world.ready(5).await.unwrap();
        for query in ["SELECT * FROM k.T", "SELECT p, count(*) FROM k.T WHERE token(p) > 0 GROUP BY p"] {
            let mut expected = run(world, 5, &query.replace("k.T", "k.plain")).await;
            assert!(expected.len() > 5);
            for (name, _) in shardings {
                if name == "ranged" {
                    expected.sort_by_key(|row| int(&row["p"]));
                }
                assert_eq!(
                    run(world, 5, &query.replace("k.T", &format!("k.{name}"))).await,
                    expected,
                    "{name}"
                );
            }
        }
    });
}

/// Whether reads of a hot row that overlap with others saw every write that came before them.
fn shared_reads_are_fresh() -> bool {
    let fresh = std::cell::Cell::new(true);
    under_seeds(1, async |world| {
        cluster(world, 3, &[TABLE]).await;
        let read = async |least: i64| {
            let seen = run(world, 1, "SELECT v FROM k.t WHERE p = 0").await;
            fresh.update(|fresh| fresh && int(&seen[0]["v"]) >= least);
        };
        for v in 0..40 {
            // The earlier reads wait for a node that is paused, and hold what they have read themselves.
            world.set_paused(2, true);
            let written = async {
                sleep(Duration::from_millis(10)).await;
                run(world, 3, &format!("UPDATE k.t SET v = {v} WHERE p = 0")).await;
                world.set_paused(2, false);
                join_all((0..4).map(|_| read(v))).await
            };
            tokio::join!(join_all((0..4 * v.min(1)).map(|_| read(v - 1))), written);
        }
    });
    fresh.get()
}

#[test]
fn a_shared_read_never_began_before_its_request() {
    assert!(shared_reads_are_fresh());
    plant(Some(Fault::ShareEarlierRead));
    assert!(!shared_reads_are_fresh());
    plant(None);
}

#[test]
fn a_rate_limit_refuses_only_its_own_partition_and_writes_nothing() {
    under_seeds(1, async |world| {
        let table = "CREATE TABLE k.t (p int, c int, PRIMARY KEY (p, c)) \
                     WITH per_partition_rate_limit = {'max_writes_per_second': 20, 'max_reads_per_second': 5}";
        cluster(world, 3, &[table]).await;
        let insert = async |p: i32, c: i32| {
            world.query(1, "QUORUM", &format!("INSERT INTO k.t (p, c) VALUES ({p}, {c})")).await
        };
        let outcomes = join_all((0..50).map(|c| insert(0, c))).await;
        let refusals: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
        assert_eq!(refusals.len(), 30);
        assert!(!refusals[0].may_have_applied && refusals[0].to_string().contains("20 writes a second"));
        assert!(join_all((1..50).map(|p| insert(p, 0))).await.iter().all(Result::is_ok));

        let reads = join_all((0..9).map(|_| world.query(1, "ALL", "SELECT c FROM k.t WHERE p = 0"))).await;
        assert_eq!(Vec::from_iter(reads.iter().flatten().map(Vec::len)), [20; 5]);
        seconds(1).await;
        insert(0, 99).await.unwrap();
    });
}

/// Writes to `count` rows. Each of `hot` is a key and how many of every hundred rows it gets.
async fn skewed_writes(world: &World, count: i64, hot: &[(i64, i64)]) {
    let keys: Vec<_> = hot.iter().flat_map(|&(key, share)| (0..share).map(move |_| key)).collect();
    let nodes = world.running();
    for hundred in 0..count / 100 {
        let write = async |at: i64| {
            let (p, node) =
                (keys.get(at as usize).map_or(1000 + hundred * 100 + at, |&key| key), hundred as usize);
            run(world, nodes[node % nodes.len()], &format!("UPDATE k.t SET v = 0 WHERE p = {p}")).await
        };
        join_all((0..100).map(write)).await;
        sleep(Duration::from_millis(100)).await;
    }
}

#[test]
fn a_key_with_a_hundredth_of_the_traffic_is_named_and_then_forgotten() {
    under_seeds(1, async |world| {
        cluster(world, 3, &[TABLE]).await;
        skewed_writes(world, 3000, &[(7, 1)]).await;
        let hot = world.api(2).hot().await.unwrap();
        let [found] = &hot["partitions"].as_array().unwrap()[..] else { panic!("{hot:#}") };
        assert_eq!((&found["table"], &found["key"]), (&json!("t"), &json!("7")));
        assert!((0.007..0.014).contains(&found["share"].as_f64().unwrap()), "{hot:#}");
        let listed = run(world, 3, "SELECT partition_key FROM system.hot_partitions").await;
        assert_eq!(listed, [json!({ "partition_key": "7" })]);

        seconds(10).await;
        assert_eq!(world.api(2).hot().await.unwrap()["partitions"], json!([]));
    });
}

#[test]
fn a_rebalance_by_requests_parts_hot_keys_once_it_is_confirmed() {
    under_seeds(1, async |world| {
        cluster(world, 6, &[TABLE]).await;
        let replicas = async |key: i64| {
            let request = json!({ "keyspace": "k", "table": "t", "key": [key] });
            let place = world.api(1).locate(request.to_string()).await.unwrap();
            let mut nodes: Vec<_> =
                place["replicas"].as_array().unwrap().iter().map(|it| it["id"].to_string()).collect();
            nodes.sort();
            nodes
        };
        let mut twin = 1;
        while replicas(twin).await != replicas(0).await {
            twin += 1;
        }
        skewed_writes(world, 3000, &[(0, 40), (twin, 40)]).await;

        let start = async |request: Json| world.api(1).start_task(request.to_string()).await;
        assert!(start(json!({ "action": "rebalance", "by": "requests" })).await.is_err());
        let plan = start(json!({ "action": "rebalance", "by": "requests", "dry_run": true })).await.unwrap();
        let loads = plan["proposal"]["loads"].as_array().unwrap();
        let peak = |when: &str| loads.iter().map(|load| load[when].as_f64().unwrap()).fold(0.0, f64::max);
        assert!(peak("after") < 0.7 * peak("before"), "{loads:#?}");
        assert_eq!(replicas(twin).await, replicas(0).await);

        start(json!({ "action": "rebalance", "moves": plan["proposal"]["moves"] })).await.unwrap();
        assert_eq!(settle(world).await["state"], "done");
        let (first, second) = (replicas(0).await, replicas(twin).await);
        assert!(first.iter().all(|node| !second.contains(node)));
        assert_eq!(run(world, 4, "SELECT count(*) FROM k.t").await, [json!({ "count": "602" })]);
    });
}
