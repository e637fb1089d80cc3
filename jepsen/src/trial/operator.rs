//! Changes the ring and the schema, and sees each change through.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value as Json, json};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use super::SETTLING;
use super::plan::{Change, Plan, pick};
use crate::clients::Clients;
use crate::cluster::{Cluster, Failure, PATIENCE, Route};
use crate::workloads::KEYSPACE;

const MOST_NODES: usize = 6;

pub(super) struct Operator<C> {
    clients: Clients<C>,
    dice: Rng,
    /// As they were when the ring last stood still.
    members: Vec<u8>,
    /// The highest number that a node has had.
    newest: u8,
    /// Nodes that may exit: they were told to leave, or may fail to join.
    unsettled: BTreeSet<u8>,
    /// A member that is gone for good, and how it is to be dropped.
    dead: Option<(u8, Change)>,
    /// The highest factor that the keyspace may have.
    most_copies: usize,
    has_losses: bool,
}

/// Calls a route of one node, and gives up as a client would.
pub(super) async fn call<C: Cluster>(
    cluster: &C,
    node: u8,
    route: Route,
    body: Json,
) -> Result<Json, String> {
    let answer = timeout(PATIENCE, cluster.call(node, route, body)).await;
    answer.unwrap_or_else(|_| Err("no answer".into())).map_err(|error| format!("node {node}: {error}"))
}

/// The numbers of the nodes in a list of a report.
pub(super) fn numbers(nodes: &Json) -> Vec<u8> {
    let number = |node: &Json| node["address"].as_str()?.rsplit('.').next()?.parse().ok();
    list(nodes).iter().filter_map(number).collect()
}

fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn replication(copies: usize) -> String {
    format!("WITH replication = {{'class': 'NetworkTopologyStrategy', 'datacenter1': {copies}}}")
}

impl<C: Cluster> Operator<C> {
    /// Forms the cluster, and creates the tables.
    pub async fn found(clients: Clients<C>, plan: &Plan<C::Fault>, dice: Rng) -> Result<Self, Failure> {
        let members: Vec<u8> = (1..=plan.nodes).collect();
        members.iter().try_for_each(|&node| clients.cluster().add(node, &members, None))?;
        let mut operator = Self {
            clients,
            dice,
            members,
            newest: plan.nodes,
            unsettled: BTreeSet::new(),
            dead: None,
            most_copies: plan.factor,
            has_losses: plan.has_losses,
        };
        operator.settle(false).await?;
        let keyspace = format!("CREATE KEYSPACE {KEYSPACE} {}", replication(plan.factor));
        for statement in [keyspace].into_iter().chain(plan.workloads.iter().map(|load| load.create_table())) {
            let created = operator.cluster().execute(1, "QUORUM", &statement).await;
            created.map_err(|(_, last)| Failure::Stuck { wanted: "a table", last })?;
        }
        Ok(operator)
    }

    fn cluster(&self) -> &C {
        self.clients.cluster()
    }

    /// Begins a change, or the nearest one that suits the cluster's size. Returns its event.
    pub fn begin(&mut self, change: Change) -> Result<usize, Failure> {
        let (began, size) = (self.clients.now(), self.members.len());
        let subject = pick(&self.members, &mut self.dice);
        let change = match change {
            Change::Decommission if size <= self.most_copies.max(3) => Change::Join,
            Change::Join if size >= MOST_NODES => Change::Decommission,
            Change::Remove if size <= self.most_copies => Change::Replace,
            other => other,
        };
        let detail = match change {
            Change::Join => format!("of {}", self.add(None)?),
            Change::Decommission => {
                self.unsettled.insert(subject);
                self.ask("decommission", subject, json!({}));
                format!("of {subject}")
            }
            Change::Remove | Change::Replace => {
                self.cluster().destroy(subject);
                self.dead = Some((subject, change));
                self.drop_the_dead()?;
                format!("of {subject}")
            }
            Change::Weight => {
                // A node with no data could leave too few others for a replacement.
                let weight =
                    pick(&[2.0, 1.0, 0.5, 0.0][..if self.has_losses { 3 } else { 4 }], &mut self.dice);
                self.ask("weight", subject, json!({ "weight": weight }));
                format!("of {subject} to {weight}")
            }
            Change::Factor => {
                let copies = self.dice.usize(if self.has_losses { 3 } else { 1 }..=size.clamp(3, 5));
                self.most_copies = self.most_copies.max(copies);
                self.alter(vec![format!("ALTER KEYSPACE {KEYSPACE} {}", replication(copies))]);
                format!("to {copies}")
            }
            Change::Schema => self.churn_schema(),
        };
        Ok(self.clients.note(began, format!("{change:?}"), detail))
    }

    fn add(&mut self, replace: Option<u8>) -> Result<u8, Failure> {
        self.newest += 1;
        self.unsettled.insert(self.newest);
        self.cluster().add(self.newest, &self.cluster().nodes(), replace)?;
        Ok(self.newest)
    }

    fn drop_the_dead(&mut self) -> Result<(), Failure> {
        match self.dead {
            Some((node, Change::Remove)) if self.members.len() > self.most_copies => {
                self.ask("remove", node, json!({}));
            }
            Some((node, _)) => drop(self.add(Some(node))?),
            None => {}
        }
        Ok(())
    }

    /// Asks for a task in the background. It may well be refused.
    fn ask(&self, action: &str, subject: u8, mut request: Json) {
        request["action"] = json!(action);
        request["nodes"] = json!([C::address(subject)]);
        let (cluster, Some(node)) = (self.cluster().clone(), self.clients.any_node()) else { return };
        spawn_local(async move {
            if let Err(refusal) = call(&cluster, node, Route::StartTask, request).await {
                tracing::info!("the task was not taken by {refusal}");
            }
        });
    }

    /// Runs statements in the background, each through any node. They may well fail.
    fn alter(&self, statements: Vec<String>) {
        let clients = self.clients.clone();
        spawn_local(async move {
            for statement in statements {
                let Some(node) = clients.any_node() else { return };
                let outcome = timeout(PATIENCE, clients.cluster().execute(node, "QUORUM", &statement)).await;
                tracing::info!("{statement}: {outcome:?}");
            }
        });
    }

    /// The column's name sorts before `value`, so the columns that clients read change places.
    fn churn_schema(&mut self) -> String {
        let workload = pick(self.clients.workloads(), &mut self.dice);
        let (table, column) = (workload.table(), format!("extra{}", self.dice.u16(..)));
        self.alter(vec![
            format!("ALTER TABLE {table} ADD {column} {}", workload.column),
            format!("CREATE TABLE {KEYSPACE}.scratch (key int PRIMARY KEY)"),
            format!("INSERT INTO {KEYSPACE}.scratch (key) VALUES (1)"),
            format!("ALTER TABLE {table} DROP {column}"),
            format!("TRUNCATE {KEYSPACE}.scratch"),
            format!("DROP TABLE {KEYSPACE}.scratch"),
        ]);
        format!("of {table}")
    }

    /// Returns when the ring begins to change, or after a while if it does not.
    pub async fn await_movement(&self) {
        let watch = async {
            while let Some(node) = self.clients.any_node() {
                let tasks = call(self.cluster(), node, Route::Tasks, Json::Null).await.unwrap_or_default();
                if list(&tasks["tasks"]).iter().any(|task| task["state"] == "running") {
                    return;
                }
                sleep(Duration::from_millis(40)).await;
            }
        };
        let _ = timeout(Duration::from_secs(3), watch).await;
    }

    /// Forgets the nodes that had reason to exit. No other may.
    pub fn reap(&mut self) -> Result<(), Failure> {
        for node in self.cluster().nodes() {
            let Some(reason) = self.cluster().exit(node) else { continue };
            if !self.unsettled.remove(&node) {
                return Err(Failure::Stopped { node, reason });
            }
            self.cluster().destroy(node);
            self.clients.note(self.clients.now(), "Exit".into(), format!("of {node}: {reason}"));
        }
        Ok(())
    }

    /// Waits until the ring stands still, and its members are just the nodes that run. If they must be
    /// `healthy`, none may report a problem.
    pub async fn settle(&mut self, healthy: bool) -> Result<(), Failure> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(250));
        loop {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(4));
            self.reap()?;
            let last = match self.survey(healthy).await {
                Ok(members) => {
                    self.members = members;
                    self.dead.take_if(|(dead, _)| !self.members.contains(dead));
                    if self.members == self.cluster().nodes() {
                        return Ok(());
                    }
                    self.drop_the_dead()?;
                    format!("the members are {:?}, and {:?} run", self.members, self.cluster().nodes())
                }
                Err(unrest) => unrest,
            };
            if began.elapsed() > SETTLING {
                return Err(Failure::Stuck { wanted: "the cluster to settle", last });
            }
        }
    }

    /// The members, if every node that runs is one, serves, and knows the same ring, which stands still.
    async fn survey(&self, healthy: bool) -> Result<Vec<u8>, String> {
        let (cluster, nodes) = (self.cluster(), self.cluster().nodes());
        let mut agreed: Option<Json> = None;
        for &node in &nodes {
            let tasks = call(cluster, node, Route::Tasks, Json::Null).await?;
            let is_open = |task: &&Json| task["state"] == "queued" || task["state"] == "running";
            if let Some(task) = list(&tasks["tasks"]).iter().find(is_open) {
                return Err(format!("node {node} has the task {task}"));
            }
            let report = call(cluster, node, Route::Cluster, Json::Null).await?;
            let members = numbers(&report["nodes"]);
            if !members.contains(&node) || !cluster.reachable().contains(&node) {
                return Err(format!("node {node} does not serve as a member"));
            }
            let is_amiss = |(member, number): &(&Json, u8)| {
                nodes.contains(number)
                    && (member["up"] != true || healthy && !list(&member["problems"]).is_empty())
            };
            if let Some((member, _)) = list(&report["nodes"]).iter().zip(members).find(is_amiss) {
                return Err(format!("node {node} reports {member}"));
            }
            if agreed.get_or_insert_with(|| report.clone())["epoch"] != report["epoch"] {
                return Err(format!("node {node} is at another epoch"));
            }
        }
        Ok(numbers(&agreed.unwrap_or_default()["nodes"]))
    }

    /// Has most nodes compact, and the rest only flush, so that they purge at different times.
    pub fn compact(&mut self) {
        self.clients.note(self.clients.now(), "Compact".into(), String::new());
        for node in self.cluster().reachable() {
            let route = if self.dice.u8(..4) == 0 { Route::Flush } else { Route::Compact };
            let cluster = self.cluster().clone();
            spawn_local(async move { call(&cluster, node, route, json!({})).await });
        }
    }
}
