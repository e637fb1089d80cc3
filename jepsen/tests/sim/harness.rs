//! What most scenarios begin and end with.

use std::ops::Range;
use std::time::Duration;

use gyre_jepsen::sim::{Fault, Load, World, address, simulate};
use gyre_jepsen::trial::Menu;
use gyre_node::ApiError;
use serde_json::{Value as Json, json};

/// `quick` seeds, or as many as `GYRE_SEEDS` says, from `GYRE_SEED` on.
pub fn seeds(quick: u64) -> Range<u64> {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let first = number("GYRE_SEED", 0);
    first..first + number("GYRE_SEEDS", quick)
}

pub fn under_seeds(quick: u64, scenario: impl AsyncFn(&World)) {
    for seed in seeds(quick) {
        println!("seed {seed}");
        World::run(seed, &scenario);
    }
}

/// Runs the trial that a seed draws from a menu.
pub fn passes(seed: u64, menu: &Menu<Fault>) {
    let (trial, _) = simulate(seed, menu);
    assert!(trial.verdict.is_ok(), "{trial}");
}

pub async fn seconds(count: u64) {
    tokio::time::sleep(Duration::from_secs(count)).await;
}

pub async fn run(world: &World, node: u8, statement: &str) -> Vec<Json> {
    world.query(node, "QUORUM", statement).await.unwrap_or_else(|error| panic!("{statement}: {error}"))
}

pub fn factor(copies: usize) -> String {
    format!("WITH replication = {{'class': 'NetworkTopologyStrategy', 'datacenter1': {copies}}}")
}

/// A cluster with clients at work. `options` are the keyspace's.
pub async fn loaded(world: &World, nodes: u8, options: &str) -> Load {
    world.form(nodes).await;
    settle(world).await;
    run(world, 1, &format!("CREATE KEYSPACE load {options}")).await;
    Load::start(world).await
}

/// Asks `through` for a task, and returns its id.
pub async fn ask(
    world: &World,
    through: u8,
    action: &str,
    nodes: &[u8],
    mut request: Json,
) -> Result<u64, ApiError> {
    request["action"] = json!(action);
    request["nodes"] = nodes.iter().map(|&node| address(node).to_string()).collect();
    Ok(world.api(through).start_task(request.to_string()).await?["task"]["id"].as_u64().unwrap())
}

/// Waits until no node knows of an unfinished task, and returns the last task.
pub async fn settle(world: &World) -> Json {
    loop {
        seconds(1).await;
        let mut lists = Vec::new();
        for node in world.running() {
            if world.node(node).is_some_and(|node| node.is_serving()) {
                lists.extend(world.api(node).tasks().await.map(|mut answer| answer["tasks"].take()));
            }
        }
        let is_open = |task: &Json| task["state"] == "queued" || task["state"] == "running";
        let Some(tasks) = lists.first().and_then(Json::as_array) else { continue };
        if lists.iter().all(|list| *list == lists[0]) && !tasks.iter().any(is_open) {
            return tasks.last().cloned().unwrap_or_default();
        }
    }
}

/// The numbers of the members, as `node` sees them.
pub async fn members(world: &World, node: u8) -> Vec<u8> {
    let cluster = world.api(node).cluster().await.unwrap();
    let number =
        |member: &Json| member["address"].as_str().unwrap().rsplit('.').next().unwrap().parse().unwrap();
    cluster["nodes"].as_array().unwrap().iter().map(number).collect()
}

/// Stops the load, and checks all its keys through every node.
pub async fn audit(world: &World, load: &mut Load) {
    seconds(3).await;
    load.stop().await;
    assert!(load.answers() > 150, "only {} requests were answered", load.answers());
    for node in world.running() {
        load.audit(node, "QUORUM").await;
    }
}

pub const TABLE: &str = "CREATE TABLE k.t (p int PRIMARY KEY, v int) WITH gc_grace_seconds = 0";

/// A cluster with the keyspace `k`, of three replicas.
pub async fn cluster(world: &World, nodes: u8, tables: &[&str]) {
    world.form(nodes).await;
    settle(world).await;
    run(world, 1, &format!("CREATE KEYSPACE k {}", factor(nodes.min(3).into()))).await;
    for table in tables {
        run(world, 1, table).await;
    }
}

pub fn int(value: &Json) -> i64 {
    value.as_i64().unwrap_or_else(|| value.as_str().unwrap().parse().unwrap())
}

pub fn isolate(world: &World, node: u8) {
    world.partition(&[node], &world.running().into_iter().filter(|&other| other != node).collect::<Vec<_>>());
}

/// Does all that an operator could to have tombstones purged.
pub async fn purge_all(world: &World) {
    seconds(1).await;
    for node in world.running() {
        world.api(node).flush("").await.unwrap();
    }
    let _ = world.api(world.running()[0]).repair("").await;
    for node in world.running() {
        world.api(node).compact("").await.unwrap();
    }
}

/// What `gyre status` says is wrong with a node.
pub async fn problems(world: &World, node: u8) -> String {
    let status = world.api(node).cluster().await.unwrap();
    let is_it = |member: &&Json| member["address"] == format!("127.0.0.{node}");
    let problems =
        status["nodes"].as_array().unwrap().iter().find(is_it).unwrap()["problems"].as_array().unwrap();
    problems.iter().map(|problem| problem.as_str().unwrap()).collect()
}
