//! The real side of the seam: `gyre serve` processes, signals, and routes that drop packets.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};
use scylla::client::session::Session;
use serde_json::Value as Json;
use tempfile::TempDir;
use tokio::task::{JoinHandle, spawn_blocking, spawn_local};
use tokio::time::sleep;

use super::driver;
use super::namespaces::{Host, Router, address};
use crate::cluster::{self, Answer, Client, Cluster, Failure, Partition, Route, cannot, minority};
use crate::history::Fate;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// `kill -9` of a minority.
    Kill,
    KillAll,
    /// SIGSTOP of a minority.
    Pause,
    Cut(Partition),
}

impl cluster::Fault for Fault {
    const MENU: &[Self] = &[
        Self::Kill,
        Self::Kill,
        Self::Kill,
        Self::KillAll,
        Self::Pause,
        Self::Pause,
        Self::Cut(Partition::Majority),
        Self::Cut(Partition::Majority),
        Self::Cut(Partition::Bridge),
        Self::Cut(Partition::OneWay),
    ];

    fn destroys_data(self) -> bool {
        false
    }
}

#[derive(Clone)]
pub(super) struct Processes(Rc<Inner>);

struct Inner {
    router: Router,
    binary: PathBuf,
    logs: PathBuf,
    agent: ureq::Agent,
    nodes: RefCell<BTreeMap<u8, Node>>,
    cuts: RefCell<BTreeSet<(u8, u8)>>,
}

/// The process comes first, so that it is gone before its directory is removed.
struct Node {
    process: Option<Process>,
    host: Host,
    dir: TempDir,
    options: Vec<String>,
}

/// Dropping it is `kill -9`.
struct Process {
    child: Child,
    session: Rc<RefCell<Option<Rc<Session>>>>,
    connecting: JoinHandle<()>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.connecting.abort();
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Processes {
    pub fn new(router: Router, binary: PathBuf, logs: PathBuf) -> Self {
        let (nodes, cuts) = Default::default();
        Self(Rc::new(Inner { router, binary, logs, agent: driver::agent(), nodes, cuts }))
    }

    fn log(&self, node: u8) -> PathBuf {
        self.0.logs.join(format!("node{node}.log"))
    }

    fn start(&self, number: u8, node: &mut Node) -> Result<(), Failure> {
        let log = File::options().append(true).open(self.log(number));
        let mut serve = node.host.command(&self.0.binary);
        serve.args(["serve", "--insecure", "--threads", "2", "--memory", "256MiB"]).args(&node.options);
        serve
            .arg("--dir")
            .arg(node.dir.path())
            .env("GYRE_LOG", std::env::var_os("GYRE_LOG").unwrap_or("info".into()));
        serve.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.map_err(cannot("open a log"))?);
        let child = serve.spawn().map_err(cannot("start a node"))?;

        let session = Rc::new(RefCell::new(None));
        let slot = session.clone();
        let connecting = spawn_local(async move {
            while slot.borrow().is_none() {
                sleep(Duration::from_millis(200)).await;
                slot.replace(driver::connect(number).await.map(Rc::new));
            }
        });
        node.process = Some(Process { child, session, connecting });
        Ok(())
    }

    fn session(&self, node: u8) -> Option<Rc<Session>> {
        self.0.nodes.borrow().get(&node)?.process.as_ref()?.session.borrow().clone()
    }

    fn signal(&self, node: u8, signal: Signal) -> Result<(), Failure> {
        // The id of a child that has been waited for may be another's by now.
        if self.exit(node).is_some() {
            return Ok(());
        }
        let nodes = self.0.nodes.borrow();
        let mut process = nodes[&node].process.iter();
        process
            .try_for_each(|process| kill_process(Pid::from_child(&process.child), signal))
            .map_err(cannot("send a signal"))
    }

    fn kill(&self, node: u8) {
        // One that has exited by itself must not be started again unnoticed.
        if self.exit(node).is_none() {
            self.0.nodes.borrow_mut().entry(node).and_modify(|node| node.process = None);
        }
    }
}

impl Client for Processes {
    fn reachable(&self) -> Vec<u8> {
        self.nodes().into_iter().filter(|&node| self.session(node).is_some()).collect()
    }

    async fn execute(&self, node: u8, level: &str, statement: &str) -> Answer {
        let session = self.session(node).ok_or_else(|| (Fate::NothingWritten, "it is down".into()))?;
        driver::execute(&session, level, statement).await
    }
}

impl Cluster for Processes {
    type Fault = Fault;

    fn address(node: u8) -> IpAddr {
        address(node).into()
    }

    fn add(&self, number: u8, join: &[u8], replace: Option<u8>) -> Result<(), Failure> {
        let join: Vec<String> = join.iter().map(|&node| address(node).to_string()).collect();
        let mut options = vec![format!("--listen={}", address(number)), format!("--join={}", join.join(","))];
        options.extend(replace.map(|dead| format!("--replace={}", address(dead))));
        let dir = TempDir::with_prefix("gyre-jepsen-").map_err(cannot("make a directory"))?;
        File::create(self.log(number)).map_err(cannot("begin a log"))?;
        let mut node = Node { process: None, host: self.0.router.attach(number)?, dir, options };
        self.start(number, &mut node)?;
        self.0.nodes.borrow_mut().insert(number, node);
        Ok(())
    }

    fn destroy(&self, node: u8) {
        self.0.nodes.borrow_mut().remove(&node);
    }

    fn nodes(&self) -> Vec<u8> {
        self.0.nodes.borrow().keys().copied().collect()
    }

    fn exit(&self, node: u8) -> Option<String> {
        let status = self.0.nodes.borrow_mut().get_mut(&node)?.process.as_mut()?.child.try_wait().ok()??;
        let log = std::fs::read_to_string(self.log(node)).unwrap_or_default();
        Some(format!("{status}: {}", log.lines().last().unwrap_or_default()))
    }

    async fn call(&self, node: u8, route: Route, body: Json) -> Result<Json, String> {
        let agent = self.0.agent.clone();
        let answer = spawn_blocking(move || driver::call(&agent, node, route, &body)).await;
        answer.map_err(|error| error.to_string())?
    }

    async fn strike(&self, fault: Fault, dice: &mut Rng) -> Result<String, Failure> {
        let nodes = self.nodes();
        let victims = if fault == Fault::KillAll { nodes.clone() } else { minority(&nodes, dice) };
        match fault {
            Fault::Kill | Fault::KillAll => victims.iter().for_each(|&node| self.kill(node)),
            Fault::Pause => victims.iter().try_for_each(|&node| self.signal(node, Signal::STOP))?,
            Fault::Cut(partition) => {
                let (cuts, words) = partition.cuts(&nodes, dice);
                let mut new = cuts.into_iter().filter(|&cut| self.0.cuts.borrow_mut().insert(cut));
                return new.try_for_each(|cut| self.0.router.set_cut(cut, true)).map(|()| words);
            }
        }
        Ok(format!("of {victims:?}"))
    }

    fn mend(&self) -> Result<(), Failure> {
        self.0.cuts.take().into_iter().try_for_each(|cut| self.0.router.set_cut(cut, false))?;
        self.nodes().into_iter().try_for_each(|node| self.signal(node, Signal::CONT))?;
        let mut nodes = self.0.nodes.borrow_mut();
        let mut killed = nodes.iter_mut().filter(|(_, node)| node.process.is_none());
        killed.try_for_each(|(&number, node)| self.start(number, node))
    }
}
