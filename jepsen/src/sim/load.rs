//! The monotonic workload as a steady background for scenarios that are written by hand.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;

use super::World;
use crate::clients::{Clients, values};
use crate::history::{Entry, Outcome};
use crate::workloads::{MONOTONIC, Request, Turn, Workload};

const CLIENTS: usize = 3;

/// So many keys that every range of a small ring has some.
static WIDE: Workload = Workload { spread: Load::KEYS, ..MONOTONIC };

/// Clients that run until they are stopped. Any violation is a panic, by then at the latest.
pub struct Load {
    clients: Clients<World>,
    stopping: Rc<Cell<bool>>,
    tasks: Vec<JoinHandle<()>>,
}

impl Load {
    pub const KEYS: i64 = 96;

    /// Creates its table in the keyspace `load`, writes every key once, and goes on in the background.
    pub async fn start(world: &World) -> Self {
        let clients = Clients::new(world.clone(), &[&WIDE], 0, world.dice());
        let node = world.running()[0];
        world.query(node, "QUORUM", &WIDE.create_table()).await.expect("the keyspace exists");
        let write = |key| {
            let (table, number, dice) = (&WIDE.table(), clients.next_number(&WIDE), &mut world.dice());
            let request = Turn { table, key, number, past: &[], dice }.put_stamped(0);
            clients.perform(&WIDE, clients.any_node().unwrap_or(node), key, request)
        };
        join_all((0..Self::KEYS).map(write)).await;
        let stopping = Rc::<Cell<bool>>::default();
        let tasks = (0..CLIENTS).map(|_| spawn_local(client(clients.clone(), stopping.clone()))).collect();
        Self { clients, stopping, tasks }
    }

    /// The errors that reached a client so far.
    pub fn errors(&self) -> Vec<String> {
        let history = self.clients.history();
        let ended = history.entries().map(|(_, entry)| entry).filter(|entry| entry.ended > entry.began);
        let error = |entry: &Entry| match &entry.outcome {
            Outcome::Failed(_, message) => Some(message.clone()),
            _ => None,
        };
        ended.filter_map(error).collect()
    }

    pub fn answers(&self) -> usize {
        self.clients.history().entries().filter(|(_, entry)| entry.is_done()).count()
    }

    pub async fn stop(&mut self) {
        self.stopping.set(true);
        for task in self.tasks.drain(..) {
            task.await.expect("no client panics");
        }
        self.check();
    }

    /// Checks a scan of the whole table, through one node.
    pub async fn audit(&self, node: u8, level: &'static str) {
        let (clients, table) = (&self.clients, WIDE.table());
        let keys: Vec<i64> = clients.history().workloads[WIDE.name].keys().copied().collect();
        let reads: Vec<Entry> =
            keys.into_iter().map(|key| clients.begin(node, key, Request::read(&table, key, level))).collect();
        let scan = clients.cluster().query(node, level, &format!("SELECT * FROM {table}")).await;
        let rows = scan.expect("the scan works");
        for read in reads {
            let outcome = Outcome::Done(values(rows.iter().filter(|row| row["key"] == read.key)));
            clients.record(&WIDE, Entry { ended: clients.now(), outcome, ..read });
        }
        self.check();
    }

    fn check(&self) {
        let checked = (WIDE.check)(&self.clients.history().workloads[WIDE.name]);
        checked.unwrap_or_else(|violation| panic!("{violation}"));
    }
}

async fn client(clients: Clients<World>, stopping: Rc<Cell<bool>>) {
    let world = clients.cluster();
    let (mut dice, mut last) = (world.dice(), (Vec::new(), 0));
    while !stopping.get() {
        clients.take_turn(&WIDE).await;
        // Requests come thick after each step of a change, and thin out while a fault is waited for.
        let steps: Vec<_> = world.running().into_iter().map(|node| world.node(node)?.step()).collect();
        let unchanged = if last.0 == steps { last.1 + 1 } else { 0 };
        last = (steps, unchanged);
        sleep(Duration::from_millis(dice.u64(..if unchanged > 30 { 200 } else { 4 }))).await;
    }
}
