//! What all the cores of one node share.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gyre_ring::HostId;
use gyre_storage::Store;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};

use crate::agreement::{Agreement, Spell};
use crate::clock::{Clock, WallClock};
use crate::cluster::{self, Epoch, Gossip, Ledger, Metadata, View};
use crate::config::{Addresses, Config};
use crate::convergence::{Clearance, Damage, Hints, Repairs, Sessions};
use crate::coordinator::Batches;
use crate::core::{Core, CoreHandle, Mailbox};
use crate::error::NodeError;
use crate::front::{ClientEvent, Texts};
use crate::host::{Host, Priority};
use crate::memory::{Budget, Pool};
use crate::movement::Progress;
use crate::planted::Fault;
use crate::replica::Upkeep;
use crate::skew::{Throttle, Watch};
use crate::trace::Traces;

/// One member of a cluster. It does nothing until its [cores](Mailbox::serve) run.
pub struct Node {
    pub(crate) id: HostId,
    pub(crate) addresses: Addresses,
    pub(crate) config: Config,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) budget: Budget,
    pub(crate) pool: Arc<Pool>,
    /// Room for the bodies of HTTP requests, in bytes.
    pub(crate) bodies: Arc<Semaphore>,
    /// The same for responses that are being sent.
    pub(crate) responses: Arc<Semaphore>,
    pub(crate) store: Arc<Store>,
    pub(crate) clock: Clock,
    pub(crate) wall: WallClock,
    /// The time at which it was opened, in microseconds.
    pub(crate) started: i64,
    pub(crate) texts: Texts,
    pub(crate) traces: Traces,
    pub(crate) watch: Watch,
    pub(crate) throttle: Throttle,
    pub(crate) ledger: Ledger,
    pub(crate) gossip: Gossip,
    pub(crate) upkeep: Upkeep,
    pub(crate) progress: Progress,
    pub(crate) agreement: Agreement,
    pub(crate) spell: Spell,
    pub(crate) batches: Batches,
    pub(crate) hints: Arc<Hints>,
    pub(crate) repairs: Repairs,
    pub(crate) sessions: Sessions,
    pub(crate) clearance: Clearance,
    pub(crate) damage: Damage,
    pub(crate) cores: Vec<CoreHandle>,
    /// Requests planned before this epoch are refused.
    fence: AtomicU64,
    /// So are writes born before this one.
    floor: AtomicU64,
    /// Counts changes of `state`, so that a core can tell without a lock that its copy is current.
    version: AtomicU64,
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    view: Arc<View>,
    down: BTreeSet<HostId>,
    phase: Phase,
    is_listening: bool,
    ending: Option<Result<(), Arc<NodeError>>>,
}

/// A node goes through these in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Starting,
    /// It answers clients.
    Serving,
    /// It has its share of the data, and its join is over.
    Ready,
    /// It finishes the requests that it has, and takes no more.
    Draining,
}

impl Phase {
    #[inline]
    pub fn serves(self) -> bool {
        matches!(self, Self::Serving | Self::Ready)
    }
}

impl Node {
    /// Opens the node's files, and returns it with a mailbox for each core. Blocks.
    pub fn open(
        host: Arc<dyn Host>,
        config: Config,
        addresses: Addresses,
    ) -> Result<(Arc<Self>, Vec<Mailbox>), NodeError> {
        config.check()?;
        let budget = Budget::of(config.memory);
        let store = Arc::new(cluster::open_store(&*host, budget.storage)?);
        let progress = Progress::default();
        let (id, ledger, view) = cluster::recover(&*host, &store, &config, addresses, &progress)?;
        let threads = config.threads.or_else(|| std::thread::available_parallelism().ok());
        let (cores, mailboxes) = (0..threads.map_or(1, usize::from)).map(Mailbox::new).unzip();
        let node = Self {
            id,
            addresses,
            config,
            wall: WallClock::new(host.now_micros()),
            started: host.now_micros(),
            agreement: Agreement::since(view.metadata.epoch),
            spell: Spell::recover(&*host),
            batches: Batches::recover(&store, view.metadata.floor)?,
            hints: Arc::default(),
            repairs: Repairs::default(),
            sessions: Sessions::default(),
            clearance: Clearance::default(),
            damage: Damage::default(),
            host,
            budget,
            pool: Arc::new(Pool::new(budget.requests)),
            bodies: Arc::new(Semaphore::new(budget.bodies())),
            responses: Arc::new(Semaphore::new(budget.bodies())),
            store,
            clock: Clock::new(),
            texts: Texts::new(budget.statements / 2),
            traces: Traces::default(),
            watch: Watch::default(),
            throttle: Throttle::new(),
            ledger,
            gossip: Gossip::default(),
            upkeep: Upkeep::default(),
            progress,
            cores,
            fence: AtomicU64::new(view.metadata.fence.0),
            floor: AtomicU64::new(view.metadata.floor.0),
            version: AtomicU64::new(0),
            state: Mutex::new(State {
                view: Arc::new(view),
                down: BTreeSet::new(),
                phase: Phase::Starting,
                is_listening: false,
                ending: None,
            }),
            changed: Notify::new(),
        };
        Ok((Arc::new(node), mailboxes))
    }

    pub fn id(&self) -> HostId {
        self.id
    }

    pub fn handles(&self) -> &[CoreHandle] {
        &self.cores
    }

    /// The core that runs what there is only one of.
    pub(crate) fn handle(&self) -> &CoreHandle {
        &self.cores[0]
    }

    /// Whether it takes statements.
    pub fn is_serving(&self) -> bool {
        self.phase().serves()
    }

    /// The step that the ring's change is at, as far as this node knows.
    pub fn step(&self) -> Option<&'static str> {
        self.view().metadata.step()
    }

    /// Waits until the node serves its share of the data.
    pub async fn ready(&self) -> Result<(), Arc<NodeError>> {
        self.until(|| {
            let state = self.state.lock();
            state.ending.clone().or((state.phase >= Phase::Ready).then_some(Ok(())))
        })
        .await
    }

    /// Waits until the node wants to stop: it has left its cluster, or cannot go on.
    pub async fn ended(&self) -> Result<(), Arc<NodeError>> {
        self.until(|| self.state.lock().ending.clone()).await
    }

    /// Takes a peer for down, until it is heard from. That never moves data.
    pub fn suspect(&self, peer: HostId) {
        let is_news = peer != self.id && self.is_up(peer) && self.view().metadata.members.contains_key(&peer);
        if is_news && self.change(|state| state.down.insert(peer)) {
            self.on_each_core(move |core| core.close_links(peer));
            self.announce(peer, "down", ClientEvent::Down);
        }
    }

    pub(crate) fn trust(&self, peer: HostId) {
        if !self.is_up(peer) && self.change(|state| state.down.remove(&peer)) {
            self.announce(peer, "up", ClientEvent::Up);
            self.repairs.soon.notify_one();
            self.wall.check_soon();
        }
    }

    fn announce(&self, peer: HostId, state: &str, event: fn(std::net::SocketAddr) -> ClientEvent) {
        let view = self.view();
        if let Some(member) = view.shown().map(|(member, _)| member).find(|member| member.node.id == peer) {
            tracing::info!("{} is {state}", member.addresses.link);
            self.tell_clients(event(member.addresses.cql));
        }
    }

    pub(crate) fn is_up(&self, peer: HostId) -> bool {
        !self.state.lock().down.contains(&peer)
    }

    pub(crate) fn view(&self) -> Arc<View> {
        self.state.lock().view.clone()
    }

    pub(crate) fn publish(&self, view: Arc<View>) {
        self.change(|state| {
            state.down.retain(|id| view.metadata.members.contains_key(id));
            state.view = view;
        });
    }

    pub(crate) fn down(&self) -> Vec<HostId> {
        self.state.lock().down.iter().copied().collect()
    }

    /// Whether the CQL port is open, or will never be.
    pub(crate) fn is_listening(&self) -> bool {
        let state = self.state.lock();
        state.is_listening || state.ending.is_some()
    }

    pub(crate) fn start_listening(&self) {
        self.change(|state| state.is_listening = true);
    }

    pub(crate) fn http_is_idle(&self) -> bool {
        [&self.bodies, &self.responses].iter().all(|room| room.available_permits() == self.budget.bodies())
    }

    /// Makes those who wait in [`Self::until`] look again.
    pub(crate) fn notify(&self) {
        self.changed.notify_waiters();
    }

    pub(crate) fn phase(&self) -> Phase {
        self.state.lock().phase
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.change(|state| state.phase = state.phase.max(phase));
    }

    /// The first reason to stop is the one that is reported.
    pub(crate) fn end(&self, ending: Result<(), NodeError>) {
        self.change(|state| {
            state.phase = Phase::Draining;
            state.ending.get_or_insert(ending.map_err(Arc::new));
        });
    }

    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn admits(&self, planned: Epoch) -> bool {
        planned.0 >= self.fence.load(Ordering::SeqCst) || Fault::DropFence.is_planted()
    }

    #[inline]
    pub(crate) fn floor(&self) -> Epoch {
        Epoch(self.floor.load(Ordering::SeqCst))
    }

    /// Whether a write of this birth is sure not to bring back what a purged tombstone hid.
    #[inline]
    pub(crate) fn takes(&self, born: Epoch) -> bool {
        born >= self.floor() || Fault::TakeLateWrites.is_planted()
    }

    pub(crate) fn raise_bars(&self, metadata: &Metadata) {
        self.fence.fetch_max(metadata.fence.0, Ordering::SeqCst);
        self.floor.fetch_max(metadata.floor.0, Ordering::SeqCst);
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.version.fetch_add(1, Ordering::Release);
        drop(state);
        self.changed.notify_waiters();
        result
    }

    /// Asks `look` again whenever the view, the phase or a peer's liveness changes.
    pub(crate) async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            match look() {
                Some(found) => return found,
                None => changed.await,
            }
        }
    }

    pub(crate) async fn reaches(&self, phase: Phase) {
        self.until(|| (self.phase() >= phase).then_some(())).await;
    }

    pub(crate) fn tell_clients(&self, event: ClientEvent) {
        self.on_each_core(move |core| core.clients.tell(&event));
    }

    fn on_each_core(&self, job: impl Fn(&Core) + Clone + Send + 'static) {
        for core in &self.cores {
            let job = job.clone();
            core.post(move |core| job(core));
        }
    }

    /// Runs work that blocks on a helper thread.
    pub(crate) async fn offload<T: Send + 'static>(
        &self,
        priority: Priority,
        work: impl FnOnce(&Store) -> T + Send + 'static,
    ) -> T {
        let (sender, result) = oneshot::channel();
        let store = self.store.clone();
        self.host.offload(priority, Box::new(move || drop(sender.send(work(&store)))));
        match result.await {
            Ok(result) => result,
            // The helpers have stopped, so this task is about to be dropped too.
            Err(_) => std::future::pending().await,
        }
    }
}
