//! A load of quorum writes, deletes and reads that checks every answer.
//!
//! Each key has one client, which numbers its writes and deletes and uses the number as their
//! timestamp. A read must show a version no older than any that was acknowledged or read before, and
//! never one whose error said that nothing was written.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use gyre_node::ApiError;
use serde_json::Value as Json;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use crate::sim::World;

pub const TABLE: &str = "CREATE TABLE load.registers (key int PRIMARY KEY, version int)";
pub const KEYS: usize = 96;
const CLIENTS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(12);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("key {key} was read as {seen:?}, but version {floor} was settled, and those since are {since:?}")]
pub struct Violation {
    key: usize,
    seen: Option<usize>,
    floor: usize,
    since: Vec<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Version {
    Written,
    Deleted,
    /// Its error said that nothing was written.
    Refused,
}

#[derive(Clone)]
struct Register {
    key: usize,
    /// By number. The first stands for the empty table.
    versions: Vec<Version>,
    /// The newest version that has been acknowledged or read.
    floor: usize,
}

impl Register {
    fn new(key: usize) -> Self {
        Self { key, versions: vec![Version::Deleted], floor: 0 }
    }

    fn observe(&mut self, seen: Option<usize>) -> Result<(), Violation> {
        let explains = |&number: &usize| match self.versions[number] {
            Version::Written => seen == Some(number),
            Version::Deleted => seen.is_none(),
            Version::Refused => false,
        };
        let (key, floor) = (self.key, self.floor);
        let found = (floor..self.versions.len()).find(explains);
        self.floor =
            found.ok_or_else(|| Violation { key, seen, floor, since: self.versions[floor..].to_vec() })?;
        Ok(())
    }
}

/// Clients that run until they are stopped. Any violation is a panic.
pub struct Load {
    shared: Rc<Shared>,
    clients: Vec<JoinHandle<()>>,
}

struct Shared {
    world: World,
    registers: RefCell<Vec<Register>>,
    errors: RefCell<Vec<String>>,
    answers: Cell<usize>,
    stopping: Cell<bool>,
}

impl Load {
    /// Writes every key once, and then goes on in the background. [`TABLE`] must exist.
    pub async fn start(world: &World) -> Self {
        let shared = Rc::new(Shared {
            world: world.clone(),
            registers: RefCell::new((0..KEYS).map(Register::new).collect()),
            errors: RefCell::default(),
            answers: Cell::new(0),
            stopping: Cell::new(false),
        });
        join_all((0..KEYS).map(|key| shared.change(key, Version::Written))).await;
        let clients = (0..CLIENTS).map(|client| spawn_local(shared.clone().client(client))).collect();
        Self { shared, clients }
    }

    /// The errors that reached a client so far. A node that says that it does not serve is passed
    /// over, as drivers do.
    pub fn errors(&self) -> Vec<String> {
        self.shared.errors.borrow().clone()
    }

    pub fn answers(&self) -> usize {
        self.shared.answers.get()
    }

    pub async fn stop(&mut self) {
        self.shared.stopping.set(true);
        for client in self.clients.drain(..) {
            client.await.expect("no client saw a violation");
        }
    }

    /// Checks a scan of the whole table, through one node.
    pub async fn audit(&self, node: u8, level: &str) {
        let rows = self
            .shared
            .world
            .query(node, level, "SELECT * FROM load.registers")
            .await
            .expect("the scan works");
        for register in self.shared.registers.borrow_mut().iter_mut() {
            let row = rows.iter().find(|row| row["key"] == register.key);
            register.observe(row.and_then(version)).unwrap_or_else(|violation| panic!("{violation}"));
        }
    }
}

fn version(row: &Json) -> Option<usize> {
    row["version"].as_u64().map(|version| version as usize)
}

impl Shared {
    async fn client(self: Rc<Self>, client: usize) {
        let mut dice = self.world.dice();
        let mut last = (Vec::new(), 0);
        while !self.stopping.get() {
            let key = dice.usize(..KEYS / CLIENTS) * CLIENTS + client;
            match dice.u8(..8) {
                0..3 => self.change(key, Version::Written).await,
                3 => self.change(key, Version::Deleted).await,
                _ => self.read(key).await,
            }
            // Requests come thick after each step of a change, and thin out while a fault is waited for.
            let steps: Vec<_> =
                self.world.running().into_iter().map(|node| self.world.node(node)?.step()).collect();
            let unchanged = if last.0 == steps { last.1 + 1 } else { 0 };
            last = (steps, unchanged);
            sleep(Duration::from_millis(dice.u64(..if unchanged > 30 { 200 } else { 4 }))).await;
        }
    }

    async fn change(&self, key: usize, version: Version) {
        let number = self.registers.borrow()[key].versions.len();
        self.registers.borrow_mut()[key].versions.push(version);
        let statement = match version {
            Version::Written => format!(
                "UPDATE load.registers USING TIMESTAMP {number} SET version = {number} WHERE key = {key}"
            ),
            _ => format!("DELETE FROM load.registers USING TIMESTAMP {number} WHERE key = {key}"),
        };
        let outcome = self.send(&statement).await;
        let register = &mut self.registers.borrow_mut()[key];
        match outcome {
            Ok(_) => register.floor = number,
            Err(Some(ApiError { may_have_applied: false, .. })) => {
                register.versions[number] = Version::Refused
            }
            Err(_) => {}
        }
    }

    async fn read(&self, key: usize) {
        if let Ok(rows) = self.send(&format!("SELECT version FROM load.registers WHERE key = {key}")).await {
            let observed = self.registers.borrow_mut()[key].observe(rows.first().and_then(version));
            observed.unwrap_or_else(|violation| panic!("{violation}"));
        }
    }

    /// The error is `None` if no answer came.
    async fn send(&self, statement: &str) -> Result<Vec<Json>, Option<ApiError>> {
        let mut dice = self.world.dice();
        loop {
            let serving = self
                .world
                .running()
                .into_iter()
                .filter(|&node| self.world.node(node).is_some_and(|node| node.is_serving()));
            let Some(node) = dice.choice(serving.collect::<Vec<_>>()) else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let outcome = match timeout(PATIENCE, self.world.query(node, "QUORUM", statement)).await {
                Ok(Err(error)) if error.code == "not_serving" => continue,
                Ok(outcome) => outcome.map_err(Some),
                Err(_) => Err(None),
            };
            match &outcome {
                Ok(_) => self.answers.update(|answers| answers + 1),
                Err(error) => self
                    .errors
                    .borrow_mut()
                    .push(error.as_ref().map_or("no answer".into(), ApiError::to_string)),
            }
            return outcome;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Version::*;
    use super::*;

    #[test]
    fn the_checker_catches_each_kind_of_wrong_read() {
        let register =
            Register { key: 0, versions: vec![Deleted, Written, Deleted, Refused, Written], floor: 2 };
        let allows = |reads: &[Option<usize>]| {
            let mut register = register.clone();
            reads.iter().all(|&seen| register.observe(seen).is_ok())
        };
        assert!(allows(&[None, None, Some(4), Some(4)]));
        assert!(!allows(&[Some(1)]), "a deleted row came back");
        assert!(!allows(&[Some(3)]), "a refused write applied");
        assert!(!allows(&[Some(4), None]), "a read went back");
    }
}
