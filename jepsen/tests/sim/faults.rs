//! Changes during which a node is killed or paused: each finishes or rolls back, and loses nothing.

use gyre_jepsen::sim::World;
use serde_json::json;

use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Crash,
    Pause,
}

/// Strikes `victim` as soon as it knows of `step`, and brings it back after `outage` seconds.
async fn strike(world: &World, victim: u8, step: &str, fault: Fault, outage: u64) {
    world.until(|| world.node(victim)?.step().filter(|&now| now == step)).await;
    tokio::time::sleep(std::time::Duration::from_millis(world.dice().u64(..6))).await;
    match fault {
        Fault::Crash => world.crash(victim),
        Fault::Pause => world.set_paused(victim, true),
    }
    seconds(outage).await;
    match fault {
        Fault::Crash => world.start(victim, &[]),
        Fault::Pause => world.set_paused(victim, false),
    }
}

/// A short outage is waited for. A long one is not.
fn cases() -> impl Iterator<Item = (&'static str, Fault, u64)> {
    let outages = [(Fault::Crash, 2), (Fault::Crash, 50), (Fault::Pause, 2), (Fault::Pause, 50)];
    ["both rings", "copy", "switch", "cleanup"]
        .into_iter()
        .flat_map(move |step| outages.map(|(fault, outage)| (step, fault, outage)))
}

fn join_while_striking(victim: u8) {
    for (step, fault, outage) in cases() {
        println!("{fault:?} for {outage} s at {step}");
        under_seeds(1, async |world| {
            let mut load = loaded(world, 3, &factor(3)).await;
            world.start(4, &[1]);
            strike(world, victim, step, fault, outage).await;
            let task = settle(world).await;
            let is_in = world.ready(4).await.is_ok();
            assert_eq!(task["state"], if is_in { "done" } else { "failed" });
            assert!(is_in || (victim == 4 && outage == 50), "{task}");
            assert_eq!(members(world, 1).await.len(), 3 + usize::from(is_in));
            audit(world, &mut load).await;
        });
    }
}

#[test]
fn a_join_survives_the_loss_of_the_newcomer_at_each_step() {
    join_while_striking(4);
}

#[test]
fn a_join_survives_the_loss_of_a_source_at_each_step() {
    join_while_striking(2);
}

fn decommission_while_striking(victim: u8) {
    for (step, fault, outage) in cases().filter(|&(step, ..)| (victim, step) != (4, "cleanup")) {
        println!("{fault:?} for {outage} s at {step}");
        under_seeds(1, async |world| {
            let mut load = loaded(world, 4, &factor(3)).await;
            let (api, request) = (world.api(1), json!({ "action": "decommission", "nodes": ["127.0.0.4"] }));
            tokio::task::spawn_local(async move { api.start_task(request.to_string()).await });
            strike(world, victim, step, fault, outage).await;
            let task = settle(world).await;
            let is_out = task["state"] == "done";
            assert!(is_out || (victim == 1 && outage == 50), "{task}");
            assert_eq!(members(world, 2).await.len(), 4 - usize::from(is_out));
            if is_out {
                let _ = world.ended(4).await;
            }
            audit(world, &mut load).await;
        });
    }
}

/// That node also receives data.
#[test]
fn a_decommission_survives_the_loss_of_the_node_that_took_the_command_at_each_step() {
    decommission_while_striking(1);
}

#[test]
fn a_decommission_survives_the_loss_of_the_leaver_at_each_step() {
    decommission_while_striking(4);
}

#[test]
fn random_changes_under_random_faults_keep_every_promise() {
    under_seeds(3, async |world| {
        let mut load = loaded(world, 4, &factor(3)).await;
        let mut dice = world.dice();
        for _ in 0..6 {
            let [through, subject, victim] = [(); 3].map(|()| dice.u8(1..=4));
            let (copies, weight) = (dice.usize(1..=3), [0.0, 0.5, 1.0, 2.0][dice.usize(..4)]);
            let (asker, alters) = (world.clone(), dice.bool());
            tokio::task::spawn_local(async move {
                match alters {
                    true => drop(
                        asker.query(through, "ONE", &format!("ALTER KEYSPACE load {}", factor(copies))).await,
                    ),
                    false => {
                        drop(ask(&asker, through, "weight", &[subject], json!({ "weight": weight })).await)
                    }
                }
            });
            tokio::time::sleep(std::time::Duration::from_millis(dice.u64(1..400))).await;
            let (fault, outage) = (dice.u8(..3), [1, 6, 15, 45][dice.usize(..4)]);
            match fault {
                0 => world.crash(victim),
                1 => world.set_paused(victim, true),
                _ => world
                    .partition(&[victim], &[1, 2, 3, 4].map(|node| if node == victim { 0 } else { node })),
            }
            seconds(outage).await;
            match fault {
                0 => world.start(victim, &[]),
                1 => world.set_paused(victim, false),
                _ => world.heal(),
            }
        }
        settle(world).await;
        audit(world, &mut load).await;
    });
}

/// scylladb#23901.
#[test]
fn a_join_does_without_a_damaged_source_which_then_heals_and_takes_part_in_later_changes() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 3, &factor(3)).await;
        world.api(2).flush("").await.unwrap();
        world.damage(2, 0.1);
        world.start(4, &[1]);
        world.ready(4).await.unwrap();
        assert_eq!(settle(world).await["state"], "done");
        seconds(40).await;
        assert_eq!(problems(world, 2).await, "");
        ask(world, 1, "decommission", &[4], json!({})).await.unwrap();
        assert_eq!(settle(world).await["state"], "done");
        world.ended(4).await.unwrap();
        world.crash(1);
        audit(world, &mut load).await;
    });
}

#[test]
fn a_node_with_a_full_disk_gains_no_range() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 3, &factor(3)).await;
        world.start(4, &[1]);
        world.until(|| world.node(2)?.step().filter(|&step| step == "switch")).await;
        world.api(2).flush("").await.unwrap();
        world.set_free(2, Some(0));
        seconds(5).await;
        ask(world, 1, "decommission", &[4], json!({})).await.unwrap();
        seconds(45).await;
        assert_eq!(members(world, 1).await.len(), 4);
        world.set_free(2, None);
        assert_eq!(settle(world).await["state"], "failed");
        audit(world, &mut load).await;
    });
}

#[test]
fn a_copy_that_does_without_a_node_survives_a_new_table_that_needs_it() {
    under_seeds(2, async |world| {
        let mut load = loaded(world, 3, &factor(3)).await;
        world.start(4, &[1]);
        world.until(|| world.node(3)?.step().filter(|&step| step == "both rings")).await;
        world.crash(3);
        world.until(|| world.node(4)?.step().filter(|&step| step == "copy")).await;
        world.partition(&[4], &[2]);
        run(world, 1, &format!("CREATE KEYSPACE other {}", factor(1))).await;
        run(world, 1, "CREATE TABLE other.rows (p int PRIMARY KEY)").await;
        world.start(3, &[]);
        world.heal();
        assert_eq!(settle(world).await["state"], "done");
        audit(world, &mut load).await;
    });
}

#[test]
fn a_join_goes_on_although_at_first_only_the_newcomer_could_store_its_admission() {
    let mut refused = 0;
    for room in [500, 1000, 2000] {
        World::run(0, async |world| {
            cluster(world, 3, &[]).await;
            (1..=3).for_each(|node| world.set_free(node, Some(room)));
            world.start(4, &[1]);
            seconds(3).await;
            refused += usize::from(members(world, 1).await.len() == 3 && members(world, 4).await.len() == 4);
            (1..=3).for_each(|node| world.set_free(node, None));
            world.ready(4).await.unwrap();
        });
    }
    assert!(refused > 0);
}

#[test]
fn a_node_that_takes_most_voters_for_down_does_not_leave_the_cluster_with_fewer() {
    under_seeds(2, async |world| {
        cluster(world, 5, &[]).await;
        for doubter in 1..=5 {
            for _ in 0..200 {
                let node = world.node(doubter).unwrap();
                (1..=5).for_each(|peer| node.suspect(world.node(peer).unwrap().id()));
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            }
            let status = world.api(doubter).cluster().await.unwrap();
            assert!(status["nodes"].as_array().unwrap().iter().all(|node| node["voter"] == true), "{status}");
        }
    });
}
