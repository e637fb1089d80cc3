//! Each kind of change, under load and with no fault: no client may notice.

use gyre_jepsen::sim::{Load, World};
use serde_json::json;

use crate::harness::*;

async fn finish_unnoticed(world: &World, load: &mut Load) {
    audit(world, load).await;
    assert_eq!(load.errors(), [""; 0]);
}

#[test]
fn after_a_change_with_no_fault_every_replica_has_every_write() {
    under_seeds(4, async |world| {
        let mut load = loaded(world, 3, &factor(3)).await;
        world.start(4, &[1]);
        world.ready(4).await.unwrap();
        complete(world, 1, "decommission", &[2], json!({})).await;
        load.stop().await;
        seconds(2).await;
        for node in [1, 3, 4] {
            load.audit(node, "ONE").await;
        }
    });
}

async fn complete(world: &World, through: u8, action: &str, nodes: &[u8], options: serde_json::Value) {
    ask(world, through, action, nodes, options).await.unwrap();
    assert_eq!(settle(world).await["state"], "done");
}

#[test]
fn the_ring_grows_and_shrinks_until_none_of_the_first_nodes_is_left() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 1, "").await;
        for joiners in [2..=3, 4..=6] {
            joiners.clone().for_each(|node| world.start(node, &[1]));
            for node in joiners {
                world.ready(node).await.unwrap();
            }
        }
        complete(world, 1, "decommission", &[1, 2, 3], json!({})).await;
        for node in 1..=3 {
            world.ended(node).await.unwrap();
        }
        assert_eq!(members(world, 4).await, [4, 5, 6]);
        finish_unnoticed(world, &mut load).await;
    });
}

#[test]
fn the_factor_goes_from_one_to_three_and_back() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 4, &factor(1)).await;
        for copies in [3, 1, 2, 3] {
            run(world, 2, &format!("ALTER KEYSPACE load {}", factor(copies))).await;
            assert_eq!(settle(world).await["state"], "done");
            let place = json!({ "keyspace": "load", "table": "monotonic_rows", "key": [1] }).to_string();
            assert_eq!(
                world.api(1).locate(place).await.unwrap()["replicas"].as_array().unwrap().len(),
                copies
            );
        }
        world.crash(1);
        audit(world, &mut load).await;
    });
}

#[test]
fn weights_racks_and_tokens_move() {
    under_seeds(1, async |world| {
        let mut load = loaded(world, 5, &factor(3)).await;
        let share = async |node: usize| {
            world.api(1).cluster().await.unwrap()["nodes"][node - 1]["owns"].as_f64().unwrap()
        };
        complete(world, 1, "weight", &[2], json!({ "weight": 0 })).await;
        assert_eq!(share(2).await, 0.0);
        complete(world, 2, "weight", &[2], json!({ "weight": 1 })).await;
        let ring = world.api(1).ring(None).await.unwrap();
        let tokens =
            ring["tokens"].as_array().unwrap().iter().filter(|vnode| vnode["address"] == "127.0.0.4");
        let tokens: Vec<_> = tokens.take(40).map(|vnode| &vnode["token"]).collect();
        complete(world, 3, "move", &[3], json!({ "tokens": tokens })).await;
        assert!(share(3).await > 0.63);
        complete(world, 4, "rebalance", &[], json!({})).await;
        assert!(share(3).await < 0.61);
        complete(world, 5, "move", &[5], json!({ "rack": "other" })).await;
        assert_eq!(share(5).await, 1.0);
        finish_unnoticed(world, &mut load).await;
    });
}

#[test]
fn a_new_datacenter_gets_all_the_data() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 3, &factor(3)).await;
        world.start_with(4, &[1], |config| config.datacenter = Some("west".into())).unwrap();
        world.ready(4).await.unwrap();
        let both = "{'class': 'NetworkTopologyStrategy', 'datacenter1': 3, 'west': 1}";
        run(world, 4, &format!("ALTER KEYSPACE load WITH replication = {both}")).await;
        settle(world).await;
        load.stop().await;
        seconds(1).await;
        (1..=3).for_each(|node| world.crash(node));
        load.audit(4, "LOCAL_ONE").await;
        assert_eq!(load.errors(), [""; 0]);
    });
}

#[test]
fn a_change_that_leaves_too_few_replicas_is_refused() {
    under_seeds(1, async |world| {
        let mut load = loaded(world, 3, &factor(3)).await;
        let refusal = async |action, nodes: &[u8], options| {
            ask(world, 1, action, nodes, options).await.unwrap_err().message
        };
        assert!(
            refusal("decommission", &[2], json!({}))
                .await
                .contains("keeps 3 copies in datacenter1, and only 2")
        );
        assert!(refusal("weight", &[2], json!({ "weight": 0 })).await.contains("keeps 3 copies"));
        assert!(refusal("decommission", &[1, 2, 3], json!({})).await.contains("no node would be left"));
        assert!(refusal("remove", &[2], json!({})).await.contains("127.0.0.2 is up"));
        let routing = |config: &mut gyre_node::Config| {
            (config.datacenter, config.weight) = (Some("west".into()), Some(0.0))
        };
        world.start_with(4, &[1], routing).unwrap();
        world.ready(4).await.unwrap();
        let west = "{'class': 'NetworkTopologyStrategy', 'datacenter1': 0, 'west': 3}";
        let none = world.query(1, "ONE", &format!("ALTER KEYSPACE load WITH replication = {west}")).await;
        settle(world).await;
        assert!(none.unwrap_err().message.contains("no replica"));
        finish_unnoticed(world, &mut load).await;
    });
}

#[test]
fn a_change_can_be_cancelled_until_its_switch() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 4, &factor(3)).await;
        // The paused node holds the change up.
        let id = ask(world, 1, "decommission", &[4], json!({})).await.unwrap();
        world.set_paused(2, true);
        seconds(2).await;
        assert_eq!(world.api(3).cancel_task(id).await.unwrap()["state"], "cancelled");
        world.set_paused(2, false);
        settle(world).await;
        assert_eq!(members(world, 2).await, [1, 2, 3, 4]);

        let id = ask(world, 1, "decommission", &[4], json!({})).await.unwrap();
        world.until(|| world.node(3)?.step().filter(|&step| step == "switch")).await;
        assert!(world.api(3).cancel_task(id).await.unwrap_err().message.contains("cannot be cancelled"));
        assert_eq!(settle(world).await["state"], "done");
        audit(world, &mut load).await;
    });
}

/// scylladb#14823: with one replica tombstones are purged, so only erasing keeps the rows away.
#[test]
fn a_range_that_leaves_and_returns_brings_back_no_deleted_row() {
    under_seeds(2, async |world| {
        world.form(2).await;
        run(world, 1, &format!("CREATE KEYSPACE shop {}", factor(1))).await;
        run(world, 1, "CREATE TABLE shop.rows (p int PRIMARY KEY) WITH gc_grace_seconds = 0").await;
        for key in 0..Load::KEYS {
            run(world, 1, &format!("INSERT INTO shop.rows (p) VALUES ({key})")).await;
        }
        ask(world, 1, "weight", &[2], json!({ "weight": 0 })).await.unwrap();
        world.until(|| world.node(2)?.step().filter(|&step| step == "switch")).await;
        world.crash(2);
        world.start(2, &[]);
        settle(world).await;
        for key in 0..Load::KEYS {
            run(world, 1, &format!("DELETE FROM shop.rows WHERE p = {key}")).await;
        }
        seconds(2).await;
        world.api(1).compact("").await.unwrap();
        let cluster = world.api(1).cluster().await.unwrap();
        assert_eq!([&cluster["nodes"][0]["bytes"], &cluster["nodes"][1]["bytes"]], [0, 0]);
        world.crash(2);
        world.start(2, &[]);
        world.ready(2).await.unwrap();
        complete(world, 1, "weight", &[2], json!({ "weight": 1 })).await;
        assert_eq!(run(world, 2, "SELECT * FROM shop.rows").await.len(), 0);
    });
}

#[test]
fn the_last_alter_of_a_keyspace_wins_and_none_outlives_it() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 3, &factor(3)).await;
        run(world, 1, &format!("CREATE KEYSPACE other {}", factor(3))).await;
        run(world, 1, "CREATE TABLE other.rows (p int PRIMARY KEY)").await;
        // A node that cannot hear of the first change holds it up, and the others queue.
        world.set_paused(3, true);
        for (keyspace, copies) in [("load", 1), ("load", 3), ("other", 1)] {
            let (asker, statement) = (world.clone(), format!("ALTER KEYSPACE {keyspace} {}", factor(copies)));
            tokio::task::spawn_local(async move { asker.query(2, "ONE", &statement).await.is_ok() });
            seconds(3).await;
        }
        let tasks = world.api(1).tasks().await.unwrap();
        assert_eq!(
            tasks["tasks"].as_array().unwrap().iter().filter(|task| task["state"] == "queued").count(),
            2
        );
        run(world, 1, "DROP KEYSPACE other").await;
        run(world, 1, &format!("CREATE KEYSPACE other {}", factor(3))).await;
        world.set_paused(3, false);
        settle(world).await;
        let keyspaces =
            "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name IN ('load', 'other')";
        let factors: Vec<_> = run(world, 3, keyspaces)
            .await
            .iter()
            .map(|row| row["replication"]["datacenter1"].clone())
            .collect();
        assert_eq!(factors, ["3", "3"]);
        audit(world, &mut load).await;
    });
}
