//! What is asked of a cluster after its faults have ended.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::SETTLING;
use super::operator::{call, numbers};
use crate::clients::Clients;
use crate::cluster::{Cluster, Failure, Route};
use crate::history::{Entry, Op};
use crate::workloads::{KEYSPACE, Request, Workload};

const PAUSE: Duration = Duration::from_secs(8);
/// How many turns a workload gets to have a write acknowledged. Some are reads, and some conditions fail.
const TURNS: usize = 40;
const READ_ATTEMPTS: usize = 3;

/// The partitions that a workload has touched.
fn keys<C: Cluster>(clients: &Clients<C>, workload: &Workload) -> BTreeSet<i64> {
    let history = clients.history();
    let entries = history.workloads[workload.name].values().flatten();
    entries
        .flat_map(|entry| entry.key..entry.key + if entry.is_write() { workload.width } else { 1 })
        .collect()
}

/// Waits for the replicas to agree. It reads each alone, since any other read would repair them.
pub(super) async fn converge<C: Cluster>(clients: &Clients<C>) -> Result<(), Failure> {
    let began = Instant::now();
    for workload in clients.workloads() {
        loop {
            let mut partitions = clients.history().workloads[workload.name].clone();
            for key in keys(clients, workload) {
                partitions.entry(key).or_default().extend(inspect(clients, workload, key).await?);
            }
            let verdict = (workload.settled)(&partitions);
            if verdict.is_ok() || began.elapsed() > SETTLING {
                let inspections = partitions.into_values().flatten().filter(|entry| entry.op == Op::Inspect);
                for entry in inspections {
                    clients.record(workload, entry);
                }
                break verdict?;
            }
            sleep(PAUSE).await;
        }
    }
    Ok(())
}

async fn inspect<C: Cluster>(
    clients: &Clients<C>,
    workload: &Workload,
    key: i64,
) -> Result<Vec<Entry>, Failure> {
    let stuck = |last| Failure::Stuck { wanted: "a partition's replicas", last };
    let node = clients.any_node().ok_or_else(|| stuck("no node serves".into()))?;
    let request = json!({ "keyspace": KEYSPACE, "table": workload.table_name(), "key": [key] });
    let place = call(clients.cluster(), node, Route::Locate, request).await.map_err(stuck)?;
    // Its shards may be anywhere, and each node reads its own replica of those that it has.
    let replicas = match workload.sharding {
        Some(_) => clients.cluster().reachable().into_iter(),
        None => numbers(&place["replicas"]).into_iter(),
    };
    Ok(join_all(replicas.map(|replica| clients.inspect(workload, replica, key))).await)
}

/// Has each workload write again, and then reads every partition.
pub(super) async fn resume<C: Cluster>(clients: &Clients<C>) {
    for workload in clients.workloads() {
        for _ in 0..TURNS {
            if clients.take_turn(workload).await.is_some_and(|entry| entry.is_write() && entry.is_done()) {
                break;
            }
        }
        for key in keys(clients, workload) {
            // Damage may come to light only now, and a replica does not answer while it is rebuilt.
            for _ in 0..READ_ATTEMPTS {
                let read = Request::read(&workload.table(), key, workload.level);
                let Some(node) = clients.any_node() else { break };
                if clients.perform(workload, node, key, read).await.is_done() {
                    break;
                }
                sleep(PAUSE).await;
            }
        }
    }
}
