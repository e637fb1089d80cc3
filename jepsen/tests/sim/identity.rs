//! Nodes that are lost, wiped, replaced or misplaced.

use gyre_jepsen::sim::World;
use gyre_node::NodeError;
use serde_json::json;

use crate::harness::*;

fn replace(world: &World, node: u8, dead: u8) {
    world.start_with(node, &[1], |config| config.replace = Some(format!("127.0.0.{dead}"))).unwrap();
}

/// CASSANDRA-10134.
#[test]
fn a_wiped_node_never_serves_at_its_old_address_until_it_has_replaced_itself() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 3, &factor(3)).await;
        world.wipe(3);
        world.start(3, &[3, 1, 2]);
        assert!(world.ready(3).await.unwrap_err().to_string().contains("--replace"));
        load.stop().await;

        world.wipe(3);
        world.start(3, &[]);
        assert!(matches!(*world.ended(3).await.unwrap_err(), NodeError::Usurper { .. }));

        world.wipe(3);
        replace(world, 3, 3);
        world.ready(3).await.unwrap();
        settle(world).await;
        assert_eq!(members(world, 1).await, [1, 2, 3]);
        [1, 2].into_iter().for_each(|node| world.crash(node));
        load.audit(3, "ONE").await;
    });
}

/// scylladb#7359, CASSANDRA-11848.
#[test]
fn a_node_is_not_removed_or_replaced_while_a_needed_peer_is_down() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 5, &factor(3)).await;
        world.crash(4);
        world.crash(5);
        let refusal = ask(world, 1, "remove", &[4, 5], json!({})).await.unwrap_err();
        assert!(refusal.message.contains("--accept-loss"), "{refusal}");
        replace(world, 6, 5);
        assert!(world.ended(6).await.unwrap_err().to_string().contains("--accept-loss"));

        world.start(4, &[]);
        ask(world, 1, "remove", &[5], json!({})).await.unwrap();
        assert_eq!(settle(world).await["state"], "done");
        world.start(5, &[]);
        assert!(matches!(*world.ended(5).await.unwrap_err(), NodeError::Removed(_)));
        world.crash(2);
        audit(world, &mut load).await;
    });
}

/// CASSANDRA-8523, CASSANDRA-17679.
#[test]
fn a_replacement_that_crashes_ends_with_every_write_and_delete() {
    for delay in [0, 60, 120] {
        under_seeds(2, async |world| {
            let mut load = loaded(world, 3, &factor(3)).await;
            world.crash(3);
            replace(world, 4, 3);
            world.until(|| world.node(4)?.step().filter(|&step| step == "copy")).await;
            // With a source held up, the copy cannot end before the crash.
            world.partition(&[4], &[2]);
            tokio::time::sleep(std::time::Duration::from_millis(delay)).await;
            world.crash(4);
            world.heal();
            seconds(8).await;
            world.start(4, &[]);
            world.ready(4).await.unwrap();
            load.stop().await;
            seconds(1).await;
            [1, 2].into_iter().for_each(|node| world.crash(node));
            load.audit(4, "ONE").await;
        });
    }
}

/// scylladb#23278.
#[test]
fn a_node_does_not_start_in_another_rack_or_datacenter() {
    under_seeds(1, async |world| {
        world.form(2).await;
        world.crash(2);
        let rack = world.start_with(2, &[], |config| config.rack = Some("rack2".into()));
        assert!(matches!(rack, Err(NodeError::Misplaced { place: "rack", .. })));
        let datacenter = world.start_with(2, &[], |config| config.datacenter = Some("west".into()));
        assert!(matches!(datacenter, Err(NodeError::Misplaced { place: "datacenter", .. })));
        world.start(2, &[]);
        world.ready(2).await.unwrap();
    });
}

#[test]
fn force_recovers_from_a_lost_majority_and_shuts_the_lost_out() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 3, &factor(3)).await;
        load.stop().await;
        seconds(1).await;
        world.crash(2);
        world.crash(3);
        let unforced = ask(world, 1, "remove", &[2, 3], json!({ "accept_loss": true })).await;
        assert!(unforced.unwrap_err().message.contains("--force"));
        assert!(
            ask(world, 1, "remove", &[2, 3], json!({ "force": true }))
                .await
                .unwrap_err()
                .message
                .contains("--accept-loss")
        );
        ask(world, 1, "remove", &[2, 3], json!({ "force": true, "accept_loss": true })).await.unwrap();
        assert_eq!(settle(world).await["state"], "done");
        for node in [2, 3] {
            world.start(node, &[]);
        }
        for node in [2, 3] {
            assert!(matches!(*world.ended(node).await.unwrap_err(), NodeError::Removed(_)));
        }
        for node in [4, 5] {
            world.start(node, &[1]);
            world.ready(node).await.unwrap();
        }
        world.crash(1);
        load.audit(4, "QUORUM").await;
    });
}

#[test]
fn only_the_first_of_a_list_founds_a_cluster_and_only_when_it_has_heard_from_all() {
    under_seeds(2, async |world| {
        [1, 2].into_iter().for_each(|node| world.start(node, &[1, 2, 3]));
        world.start(3, &[3, 2, 1]);
        seconds(20).await;
        assert!((1..=3).all(|node| !world.node(node).unwrap().is_serving()));
        world.crash(3);
        world.start(3, &[1, 2, 3]);
        for node in 1..=3 {
            world.ready(node).await.unwrap();
        }
        assert_eq!(members(world, 2).await, [1, 2, 3]);
    });
}

#[test]
fn a_node_of_an_old_cluster_does_not_stop_a_new_one() {
    under_seeds(1, async |world| {
        world.form(3).await;
        world.crash(3);
        [1, 2].into_iter().for_each(|node| world.wipe(node));
        world.form(2).await;
        world.start(3, &[]);
        seconds(10).await;
        assert_eq!((world.running(), members(world, 1).await), (vec![1, 2, 3], vec![1, 2]));
    });
}

#[test]
fn only_one_of_two_nodes_on_copies_of_a_directory_serves() {
    under_seeds(2, async |world| {
        world.form(3).await;
        world.copy_disk(3, 4);
        world.start(4, &[]);
        assert!(matches!(*world.ready(4).await.unwrap_err(), NodeError::Twin(_)));
        world.ended(4).await.unwrap_err();

        // A node that cannot be reached may have moved.
        world.partition(&[3], &[1, 2, 4]);
        world.start(4, &[]);
        world.ready(4).await.unwrap();
        seconds(10).await;
        world.heal();
        assert!(matches!(*world.ended(3).await.unwrap_err(), NodeError::Twin(_)));
        assert_eq!(members(world, 1).await, [1, 2, 4]);
    });
}

#[test]
fn a_node_that_waits_to_join_follows_a_forced_change_of_voters() {
    under_seeds(1, async |world| {
        world.form(2).await;
        settle(world).await;
        let is_first = world.api(1).cluster().await.unwrap()["nodes"][0]["voter"] == true;
        let (voter, survivor) = if is_first { (1, 2) } else { (2, 1) };
        world.crash(voter);
        world.start(3, &[survivor]);
        seconds(5).await;
        ask(world, survivor, "remove", &[voter], json!({ "force": true })).await.unwrap();
        world.ready(3).await.unwrap();
    });
}

#[test]
fn force_finishes_a_change_that_has_switched() {
    under_seeds(3, async |world| {
        let mut load = loaded(world, 1, "").await;
        load.stop().await;
        world.start(2, &[1]);
        world.until(|| world.node(2)?.step().filter(|&step| step == "switch")).await;
        world.crash(1);
        ask(world, 2, "remove", &[1], json!({ "force": true, "accept_loss": true })).await.unwrap();
        assert_eq!(settle(world).await["state"], "done");
        load.audit(2, "QUORUM").await;
    });
}
