//! A cluster of the real node code in one thread, on a fake network, clock and disk.
//!
//! Everything that could differ between two runs is drawn from the seed, and time passes only when
//! every node waits. Nodes go by numbers: node 3 listens on 127.0.0.3. Gossip does not run, so the
//! world itself tells each node which peers have gone silent, and which are at another epoch.

mod disks;
mod faults;
mod load;
mod machine;
mod network;
mod notes;
mod seeds;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use disks::Place;
use fastrand::Rng;
pub use faults::Fault;
use futures_util::FutureExt;
use gyre_node::{Api, ApiError, Config, Node, NodeError};
use gyre_storage::{Disk, FakeDisk};
pub use load::Load;
use machine::{Machine, Process};
use network::Network;
pub use seeds::simulate;
use serde_json::{Value as Json, json};
use tokio::runtime::Builder;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, timeout};

/// How many seconds gossip would take to doubt a silent peer.
const SILENCE: u32 = 4;
/// A run that takes longer than this, in simulated time, is stuck.
const LIMIT: Duration = Duration::from_secs(1800);

#[derive(Clone)]
pub struct World(Rc<Inner>);

struct Inner {
    dice: RefCell<Rng>,
    network: Arc<Network>,
    machines: RefCell<BTreeMap<u8, Machine>>,
    processes: RefCell<BTreeMap<u8, Process>>,
    /// Why each node that stopped by itself did so.
    endings: RefCell<BTreeMap<u8, Result<(), Arc<NodeError>>>>,
    /// Of the nodes that a trial has added.
    options: RefCell<BTreeMap<u8, faults::Options>>,
}

thread_local!(static BEGAN: Cell<Option<Instant>> = const { Cell::new(None) });

/// The simulated time of this thread's world, for its logs.
pub fn elapsed() -> Duration {
    BEGAN.get().map_or(Duration::ZERO, |began| began.elapsed())
}

pub fn address(node: u8) -> IpAddr {
    [127, 0, 0, node].into()
}

impl World {
    /// Runs a scenario, and returns a hash of all that was sent and when.
    ///
    /// # Panics
    ///
    /// If the scenario or any node does, or if it gets stuck.
    pub fn run(seed: u64, scenario: impl AsyncFnOnce(&World)) -> u128 {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime = runtime.expect("a runtime without I/O can always be built");
        let panics = watch_panics();
        let trace = LocalSet::new().block_on(&runtime, async {
            BEGAN.set(Some(Instant::now()));
            let mut dice = Rng::with_seed(seed);
            let world = World(Rc::new(Inner {
                network: Network::new(dice.u64(..)),
                dice: RefCell::new(dice),
                machines: RefCell::default(),
                processes: RefCell::default(),
                endings: RefCell::default(),
                options: RefCell::default(),
            }));
            spawn_local(world.clone().watch());
            timeout(LIMIT, scenario(&world)).await.unwrap_or_else(|_| panic!("seed {seed} is stuck"));
            world.0.network.trace()
        });
        assert_eq!(watch_panics(), panics, "a node panicked under seed {seed}");
        trace
    }

    pub fn dice(&self) -> Rng {
        self.0.dice.borrow_mut().fork()
    }

    /// Starts a node on the disk that it had, or on an empty one. `join` names nodes by number.
    pub fn start_with(
        &self,
        node: u8,
        join: &[u8],
        adjust: impl FnOnce(&mut Config),
    ) -> Result<(), NodeError> {
        let mut dice = self.dice();
        let mut config = Config {
            listen: address(node),
            join: join.iter().map(|&node| SocketAddr::new(address(node), Config::LINK_PORT)).collect(),
            memory: Config::LEAST_MEMORY,
            threads: NonZeroUsize::new(dice.usize(1..=2)),
            ..Config::default()
        };
        adjust(&mut config);
        let mut machines = self.0.machines.borrow_mut();
        let machine = machines.entry(node).or_insert_with(|| Machine::new(FakeDisk::new(dice.u64(..))));
        let process = Process::start(machine, &self.0.network, config, dice.u64(..))?;
        self.0.endings.borrow_mut().remove(&node);
        assert!(self.0.processes.borrow_mut().insert(node, process).is_none(), "node {node} was running");
        Ok(())
    }

    pub fn start(&self, node: u8, join: &[u8]) {
        self.start_with(node, join, |_| ()).expect("a node starts on its own disk");
    }

    /// Starts nodes 1 to `count` at once, all with the same list, and waits until they are ready.
    pub async fn form(&self, count: u8) {
        let nodes: Vec<u8> = (1..=count).collect();
        nodes.iter().for_each(|&node| self.start(node, &nodes));
        for node in nodes {
            self.ready(node).await.expect("an empty node joins");
        }
    }

    pub async fn ready(&self, node: u8) -> Result<(), Arc<NodeError>> {
        match self.node(node) {
            Some(running) => running.ready().await,
            None => self.ended(node).await,
        }
    }

    /// Waits until a node has stopped by itself.
    pub async fn ended(&self, node: u8) -> Result<(), Arc<NodeError>> {
        self.until(|| self.0.endings.borrow().get(&node).cloned()).await
    }

    /// Looks every millisecond.
    pub async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        loop {
            match look() {
                Some(found) => return found,
                None => sleep(Duration::from_millis(1)).await,
            }
        }
    }

    /// Cuts a node's power: what it had not synced is dropped or torn.
    pub fn crash(&self, node: u8) {
        self.0.processes.borrow_mut().remove(&node);
        if let Some(machine) = self.0.machines.borrow_mut().get_mut(&node) {
            machine.disk = machine.disk.cut_power();
            machine.notes.disturb(&mut self.dice());
        }
    }

    /// Crashes a node and empties its disk.
    pub fn wipe(&self, node: u8) {
        self.crash(node);
        self.0.machines.borrow_mut().remove(&node);
    }

    /// Flips a byte at this fraction of each of a node's table files.
    pub fn damage(&self, node: u8, fraction: f64) {
        let disk = &self.0.machines.borrow()[&node].disk;
        let flip = |name: &String| {
            let offset = disks::read(disk, name)?.len() as f64 * fraction;
            disks::flip(disk, name, offset as u64, u8::MAX)
        };
        let names = disk.list().expect("the disk is alive");
        names.iter().filter(|name| name.ends_with(".table")).try_for_each(flip).expect("the disk is alive");
    }

    /// Gives `to` a disk with a copy of each file of `from`.
    pub fn copy_disk(&self, from: u8, to: u8) {
        let mut machines = self.0.machines.borrow_mut();
        let (source, disk) = (&machines[&from].disk, FakeDisk::new(self.dice().u64(..)));
        let copy = |name: &String| disk.create(name)?.write_at(&disks::read(source, name)?, 0);
        source.list().and_then(|names| names.iter().try_for_each(copy)).expect("the disks are alive");
        machines.insert(to, Machine::new(disk));
    }

    pub fn set_paused(&self, node: u8, paused: bool) {
        self.0.processes.borrow().get(&node).iter().for_each(|process| process.set_paused(paused));
    }

    /// Cuts all traffic between `some` nodes and the `others`, both ways.
    pub fn partition(&self, some: &[u8], others: &[u8]) {
        for (&one, &other) in some.iter().flat_map(|one| others.iter().map(move |other| (one, other))) {
            self.cut(one, other);
            self.cut(other, one);
        }
    }

    /// Holds up what one node sends to another.
    pub fn cut(&self, from: u8, to: u8) {
        self.0.network.cut(address(from), address(to));
    }

    /// Ends every fault of the network.
    pub fn heal(&self) {
        self.0.network.heal();
    }

    /// The nodes that run and are not paused.
    pub fn running(&self) -> Vec<u8> {
        self.0
            .processes
            .borrow()
            .iter()
            .filter(|(_, process)| !process.is_paused())
            .map(|(&node, _)| node)
            .collect()
    }

    pub fn node(&self, node: u8) -> Option<Arc<Node>> {
        self.0.processes.borrow().get(&node).map(|process| process.node.clone())
    }

    /// # Panics
    ///
    /// If the node does not run.
    pub fn api(&self, node: u8) -> Api {
        self.0.processes.borrow()[&node].api.clone()
    }

    /// The rows that a statement gives.
    pub async fn query(&self, node: u8, level: &str, query: &str) -> Result<Vec<Json>, ApiError> {
        let text = self.api(node).query(json!({ "query": query, "consistency": level }).to_string()).await?;
        let mut answer: Json = serde_json::from_slice(&text).expect("the API speaks JSON");
        Ok(serde_json::from_value(answer["rows"].take()).expect("rows are a list"))
    }

    /// Stops the nodes that want to stop, and stands in for gossip.
    async fn watch(self) {
        let mut silent: BTreeMap<(u8, u8), u32> = BTreeMap::new();
        loop {
            sleep(Duration::from_secs(1)).await;
            for node in self.running() {
                if let Some(ending) = self.node(node).and_then(|running| running.ended().now_or_never()) {
                    self.crash(node);
                    self.0.endings.borrow_mut().insert(node, ending);
                }
            }
            let processes = self.0.processes.borrow();
            for (&node, process) in processes.iter().filter(|(_, process)| !process.is_paused()) {
                let _within = process.span.enter();
                for (&peer, other) in processes.iter() {
                    let is_silent = other.is_paused() || self.0.network.is_cut(address(peer), address(node));
                    let seconds = silent.entry((node, peer)).or_default();
                    *seconds = if is_silent { *seconds + 1 } else { 0 };
                    if *seconds >= SILENCE {
                        process.node.suspect(other.node.id());
                    } else if !is_silent {
                        process.node.overhear(&other.node);
                    }
                }
            }
        }
    }
}

/// How many panics this thread has had. A task that panics would otherwise just vanish.
fn watch_panics() -> usize {
    thread_local!(static PANICS: Cell<usize> = const { Cell::new(0) });
    static HOOK: std::sync::Once = std::sync::Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            PANICS.set(PANICS.get() + 1);
            usual(info);
        }));
    });
    PANICS.get()
}
