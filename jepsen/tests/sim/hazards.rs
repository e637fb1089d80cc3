//! Wrong clocks, full disks and heaps of tombstones.

use gyre_jepsen::sim::World;

use crate::harness::*;

/// scylladb#10966.
#[test]
fn a_node_whose_clock_jumps_says_so_and_stamps_nothing_that_outlasts_later_writes() {
    under_seeds(2, async |world| {
        cluster(world, 3, &[TABLE]).await;
        for skew in [3_600_000_000, -3_600_000_000] {
            run(world, 2, "INSERT INTO k.t (p, v) VALUES (1, 1) USING TTL 600").await;
            world.set_skew(1, skew);
            // It has not noticed yet.
            run(world, 1, "INSERT INTO k.t (p, v) VALUES (0, 1)").await;
            run(world, 2, "INSERT INTO k.t (p, v) VALUES (0, 2)").await;
            for is_restarted in [false, true] {
                if is_restarted {
                    world.crash(1);
                    world.start(1, &[]);
                }
                seconds(3).await;
                let error =
                    world.query(1, "QUORUM", "INSERT INTO k.t (p, v) VALUES (0, 3)").await.unwrap_err();
                assert_eq!((error.code, error.may_have_applied), ("wrong_clock", false));
                assert!(problems(world, 1).await.contains("its clock is 3600.0 s"));
                assert_eq!(problems(world, 2).await, "");
                let rows = run(world, 1, "SELECT v FROM k.t WHERE p IN (0, 1)").await;
                assert_eq!(rows.iter().map(|row| int(&row["v"])).collect::<Vec<_>>(), [2, 1]);
                // Another replica stamps this.
                assert_eq!(
                    run(world, 1, "UPDATE k.t SET v = 2 WHERE p = 0 IF v = 2").await[0]["[applied]"],
                    true
                );
            }
            world.set_skew(1, 0);
            seconds(3).await;
            assert_eq!(problems(world, 1).await, "");
        }
    });
}

#[test]
fn a_node_that_starts_alone_with_a_fast_clock_does_not_stay_ahead_once_it_knows_better() {
    under_seeds(2, async |world| {
        cluster(world, 3, &[TABLE]).await;
        (1..=3).for_each(|node| world.crash(node));
        world.set_skew(1, 3_600_000_000);
        world.start(1, &[]);
        seconds(2).await;
        // It fails, but has taken a stamp.
        world.query(1, "QUORUM", "INSERT INTO k.t (p, v) VALUES (0, 0)").await.unwrap_err();
        (2..=3).for_each(|node| world.start(node, &[]));
        seconds(1).await;
        assert!(problems(world, 1).await.contains("its clock is 3600.0 s ahead"));
        world.set_skew(1, 0);
        seconds(3).await;
        for node in 1..=3 {
            run(world, node, &format!("INSERT INTO k.t (p, v) VALUES (0, {node})")).await;
            assert_eq!(run(world, 2, "SELECT v FROM k.t").await[0]["v"], node);
        }
    });
}

#[test]
fn with_two_disks_of_three_full_writes_are_declined_whole_and_quorum_reads_go_on() {
    under_seeds(2, async |world| {
        cluster(world, 3, &[TABLE]).await;
        [1, 2].into_iter().for_each(|node| world.set_free(node, Some(7 << 20)));
        let mut outcomes = Vec::new();
        for key in 0..100 {
            let outcome =
                world.query(3, "QUORUM", &format!("INSERT INTO k.t (p, v) VALUES ({key}, 1)")).await;
            outcomes.push(outcome.map_or_else(|error| error.may_have_applied, |_| true));
        }
        let written = outcomes.iter().filter(|&&may_be_written| may_be_written).count();
        assert!(written < 10 && outcomes[10..].iter().all(|&may_be_written| !may_be_written));
        assert_eq!(run(world, 3, "SELECT p FROM k.t").await.len(), written);
        world.set_free(1, None);
        seconds(2).await;
        run(world, 3, "INSERT INTO k.t (p, v) VALUES (100, 1)").await;
    });
}

#[test]
fn clocks_that_all_jump_are_followed() {
    under_seeds(1, async |world| {
        cluster(world, 3, &[TABLE]).await;
        run(world, 2, "INSERT INTO k.t (p, v) VALUES (1, 1) USING TTL 600").await;
        (1..=3).for_each(|node| world.set_skew(node, 3_600_000_000));
        seconds(3).await;
        run(world, 1, "INSERT INTO k.t (p, v) VALUES (0, 1)").await;
        assert_eq!(run(world, 3, "SELECT p FROM k.t").await.len(), 1);
    });
}

/// scylladb#14067.
#[test]
fn full_disks_refuse_writes_cleanly_serve_reads_and_recover() {
    under_seeds(2, async |world| {
        cluster(world, 3, &[TABLE]).await;
        let insert = async |node, key| {
            world.query(node, "QUORUM", &format!("INSERT INTO k.t (p, v) VALUES ({key}, 1)")).await
        };
        insert(1, 0).await.unwrap();
        world.set_free(1, Some(0));
        for key in 0..100 {
            insert(1 + key as u8 % 3, key).await.unwrap();
        }
        assert!(problems(world, 1).await.contains("the disk is full"));
        assert!(world.api(1).flush("").await.is_err());
        // Its own replica cannot be repaired, so it reads the other two.
        assert_eq!(run(world, 1, "SELECT p FROM k.t").await.len(), 100);

        (2..=3).for_each(|node| world.set_free(node, Some(1 << 20)));
        let mut key = 100;
        let refusal = loop {
            match insert(2, key).await {
                Err(error) if !error.may_have_applied => break error,
                _ => key += 1,
            }
        };
        assert!(refusal.message.contains("the disk is full"), "{refusal}");
        world.crash(1);
        world.start(1, &[]);
        seconds(3).await;
        assert_eq!(world.query(1, "ONE", "SELECT p FROM k.t WHERE p = 0").await.unwrap().len(), 1);

        (1..=3).for_each(|node| world.set_free(node, None));
        seconds(2).await;
        insert(1, -1).await.unwrap();
        seconds(60).await;
        let keys: Vec<_> = world
            .query(1, "ONE", "SELECT p FROM k.t")
            .await
            .unwrap()
            .iter()
            .map(|row| int(&row["p"]))
            .collect();
        assert!((-1..100).all(|written| keys.contains(&written)) && !keys.contains(&key));
        assert_eq!(problems(world, 1).await, "");
    });
}

/// scylladb#1545.
#[test]
fn a_partition_of_tombstones_is_read_in_pieces_that_let_other_requests_by() {
    World::run(0, async |world| {
        cluster(world, 3, &[TABLE, "CREATE TABLE k.wide (p int, c int, v int, PRIMARY KEY (p, c))"]).await;
        for thousand in 0..100 {
            let rows: Vec<_> = (1000 * thousand..1000 * (thousand + 1)).map(|row| row.to_string()).collect();
            run(world, 1, &format!("DELETE FROM k.wide WHERE p = 0 AND c IN ({})", rows.join(","))).await;
        }
        run(world, 1, "INSERT INTO k.wide (p, c, v) VALUES (0, 1000000, 1)").await;
        let slow = run(world, 1, "SELECT c FROM k.wide WHERE p = 0 LIMIT 1");
        let quick = async {
            for _ in 0..3 {
                run(world, 1, "SELECT v FROM k.t WHERE p = 0").await;
            }
        };
        let mut slow = std::pin::pin!(slow);
        tokio::select! {
            biased;
            _ = &mut slow => panic!("it went through all the tombstones at once"),
            () = quick => assert_eq!(slow.await[0]["c"], 1_000_000),
        }
    });
}
