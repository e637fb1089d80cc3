//! What a simulated node takes for its machine, and the process that runs on it.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use gyre_node::{Addresses, Api, Config, Host, Node, NodeError, Notes, Priority, Shelf, Stream};
use gyre_storage::{Disk, FakeDisk};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tracing::Span;

use super::network::Network;
use super::notes::FakeNotes;

/// The start of 2027.
const BEGINNING_MICROS: i64 = 1_798_761_600_000_000;

type Work = (Duration, Box<dyn FnOnce() + Send>);

/// What outlasts a process.
pub(super) struct Machine {
    pub disk: FakeDisk,
    pub notes: Arc<FakeNotes>,
    /// How many microseconds its wall clock is ahead.
    pub skew: Arc<AtomicI64>,
}

impl Machine {
    pub fn new(disk: FakeDisk) -> Self {
        Self { disk, notes: Arc::default(), skew: Arc::default() }
    }
}

struct FakeHost {
    address: IpAddr,
    disk: FakeDisk,
    notes: Arc<FakeNotes>,
    skew: Arc<AtomicI64>,
    network: Arc<Network>,
    dice: Mutex<Rng>,
    helpers: mpsc::UnboundedSender<Work>,
}

impl Host for FakeHost {
    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(self.disk.clone())
    }

    fn notes(&self, shelf: Shelf) -> &dyn Notes {
        self.notes.shelf(shelf)
    }

    fn now_micros(&self) -> i64 {
        BEGINNING_MICROS + self.network.elapsed().as_micros() as i64 + self.skew.load(Relaxed)
    }

    fn random(&self) -> u128 {
        self.dice.lock().u128(..)
    }

    fn offload(&self, priority: Priority, work: Box<dyn FnOnce() + Send>) {
        let millis = self.dice.lock().u64(..if priority == Priority::Urgent { 3 } else { 20 });
        let _ = self.helpers.send((Duration::from_millis(millis), work));
    }

    /// Offloaded work takes no simulated time.
    fn rest(&self, _: Duration) {}

    fn connect(&self, to: SocketAddr) -> LocalBoxFuture<'static, io::Result<Stream>> {
        self.network.clone().connect(self.address, to).boxed_local()
    }
}

/// A running node. Dropping it kills all its tasks.
pub(super) struct Process {
    pub node: Arc<Node>,
    pub api: Api,
    /// Names the node in the logs.
    pub span: Span,
    address: SocketAddr,
    network: Arc<Network>,
    brake: Rc<Brake>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Brake {
    is_on: Cell<bool>,
    waker: RefCell<Option<Waker>>,
}

impl Process {
    pub fn start(
        machine: &Machine,
        network: &Arc<Network>,
        config: Config,
        seed: u64,
    ) -> Result<Self, NodeError> {
        let port = |port| SocketAddr::new(config.listen, port);
        let addresses = Addresses {
            cql: port(Config::CQL_PORT),
            http: port(Config::HTTP_PORT),
            link: port(Config::LINK_PORT),
        };
        let (helpers, mut work) = mpsc::unbounded_channel::<Work>();
        let host = FakeHost {
            address: config.listen,
            disk: machine.disk.clone(),
            notes: machine.notes.clone(),
            skew: machine.skew.clone(),
            network: network.clone(),
            dice: Mutex::new(Rng::with_seed(seed)),
            helpers,
        };
        let span = tracing::error_span!("node", at = %config.listen);
        let (node, mailboxes) = span.in_scope(|| Node::open(Arc::new(host), config, addresses))?;
        network.listen(addresses.link, node.handles().to_vec());

        let mut tasks = LocalSet::new();
        mailboxes.into_iter().for_each(|mailbox| drop(tasks.spawn_local(mailbox.serve(node.clone()))));
        tasks.spawn_local(async move {
            while let Some((delay, work)) = work.recv().await {
                spawn_local(tokio::time::sleep(delay).map(|()| work()));
            }
        });
        let brake = Rc::new(Brake::default());
        let (held, within) = (brake.clone(), span.clone());
        let task = spawn_local(poll_fn(move |context| {
            held.waker.replace(Some(context.waker().clone()));
            if held.is_on.get() { Poll::Pending } else { within.in_scope(|| tasks.poll_unpin(context)) }
        }));
        Ok(Self {
            api: Api::new(node.clone()),
            node,
            span,
            address: addresses.link,
            network: network.clone(),
            brake,
            task,
        })
    }

    /// As SIGSTOP and SIGCONT do.
    pub fn set_paused(&self, paused: bool) {
        self.brake.is_on.set(paused);
        self.brake.waker.borrow().iter().for_each(Waker::wake_by_ref);
    }

    pub fn is_paused(&self) -> bool {
        self.brake.is_on.get()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.network.close(self.address);
        self.task.abort();
    }
}
