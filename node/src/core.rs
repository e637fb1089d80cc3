//! What one thread has for itself. A connection and its requests stay on one core.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use gyre_ring::{HostId, NodeIndex};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

use crate::activity::Activity;
use crate::cluster::{self, ClusterId, Epoch, View};
use crate::convergence::Hints;
use crate::error::RequestError;
use crate::front::{Clients, Noticed, Statements};
use crate::host::Stream;
use crate::link::{self, Calls, Lane, Link, Links};
use crate::memory::Memory;
use crate::movement::Exports;
use crate::node::{Node, Phase};
use crate::replica::Commits;
use crate::skew::{Sampler, Turns};

pub(crate) struct Core {
    pub node: Arc<Node>,
    pub memory: Rc<Memory>,
    pub calls: Calls,
    pub links: Links,
    pub commits: Commits,
    pub statements: Statements,
    pub clients: Clients,
    pub exports: Exports,
    pub activity: Activity,
    pub sampler: Sampler,
    pub turns: Turns,
    pub noticed: Noticed,
    /// About the largest page that has been read lately.
    pub page_hint: Cell<usize>,
    /// The replicas that have declined a write, and have not been seen to take one since.
    pub declining: RefCell<BTreeSet<HostId>>,
    routes: RefCell<Rc<Routes>>,
    /// Earlier routes, which requests that are under way may still hold.
    former_routes: RefCell<Vec<Weak<Routes>>>,
    /// Tells this core's batches apart.
    last_batch: Cell<u128>,
}

/// A core's copy of the node's state, so that a request takes no lock to be routed.
pub(crate) struct Routes {
    version: u64,
    pub view: Arc<View>,
    pub phase: Phase,
    pub hints: Arc<Hints>,
    /// By [`NodeIndex`].
    up: Vec<bool>,
    links: Vec<RefCell<Option<Rc<Link>>>>,
}

impl Routes {
    fn of(node: &Node) -> Rc<Self> {
        let (version, view) = (node.version(), node.view());
        let up: Vec<_> = view.metadata.members.keys().map(|&id| node.is_up(id)).collect();
        let links = up.iter().map(|_| RefCell::new(None)).collect();
        Rc::new(Self { version, view, phase: node.phase(), hints: node.hints.clone(), up, links })
    }

    #[inline]
    pub fn is_up(&self, node: NodeIndex) -> bool {
        self.up[node.get()]
    }

    /// The data link to another node.
    #[inline]
    pub fn link(&self, core: &Rc<Core>, to: NodeIndex) -> Rc<Link> {
        let mut link = self.links[to.get()].borrow_mut();
        link.take_if(|link| link.is_closed());
        link.get_or_insert_with(|| core.link(self.view.member(to).peer(), Lane::Data)).clone()
    }
}

impl Core {
    #[inline]
    pub fn routes(&self) -> Rc<Routes> {
        let mut routes = self.routes.borrow_mut();
        if routes.version != self.node.version() {
            let mut former = self.former_routes.borrow_mut();
            former.retain(|routes| routes.strong_count() > 0);
            former.push(Rc::downgrade(&routes));
            *routes = Routes::of(&self.node);
        }
        routes.clone()
    }

    /// No request that is under way on this core, or that is still to come, was born before this.
    pub fn oldest_routes(&self) -> Epoch {
        let current = self.position().1;
        let former = self.former_routes.borrow();
        former
            .iter()
            .filter_map(Weak::upgrade)
            .map(|routes| routes.view.metadata.epoch)
            .fold(current, Epoch::min)
    }

    pub fn batch_id(&self) -> u128 {
        self.last_batch.update(|last| last.wrapping_add(1));
        self.last_batch.get()
    }

    #[inline]
    pub fn position(&self) -> (ClusterId, Epoch) {
        let metadata = &self.routes().view.metadata;
        (metadata.cluster, metadata.epoch)
    }
}

type Job = Box<dyn FnOnce(&Rc<Core>) + Send>;

/// Gives work to a core, from any thread.
#[derive(Clone)]
pub struct CoreHandle(mpsc::UnboundedSender<Job>);

/// A core that does not run yet.
pub struct Mailbox {
    index: usize,
    jobs: mpsc::UnboundedReceiver<Job>,
}

impl CoreHandle {
    pub(crate) fn post(&self, job: impl FnOnce(&Rc<Core>) + Send + 'static) {
        // A core that has stopped has no use for it.
        let _ = self.0.send(Box::new(job));
    }

    /// Runs a task on the core, to its end even if nobody waits for it any more.
    pub(crate) async fn run<T, F>(
        &self,
        task: impl FnOnce(Rc<Core>) -> F + Send + 'static,
    ) -> Result<T, RequestError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, RequestError>> + 'static,
    {
        let (sender, result) = oneshot::channel();
        self.post(move |core| {
            let task = task(core.clone());
            spawn_local(async move { drop(sender.send(task.await)) });
        });
        // It may have been dropped half way.
        result.await.unwrap_or(Err(RequestError::Undecided))
    }

    /// Serves a connection from another node. `open` is called on the core.
    pub fn accept_link(&self, open: impl FnOnce() -> Option<Stream> + Send + 'static) {
        self.post(|core| drop(open().map(|stream| spawn_local(link::serve(core.clone(), stream)))));
    }

    /// Serves a connection from a driver. `open` is called on the core.
    pub fn accept_client(&self, from: IpAddr, open: impl FnOnce() -> Option<Stream> + Send + 'static) {
        self.post(move |core| {
            drop(open().map(|stream| spawn_local(crate::front::serve_cql(core.clone(), from, stream))))
        });
    }
}

impl Mailbox {
    pub(crate) fn new(index: usize) -> (CoreHandle, Self) {
        let (sender, jobs) = mpsc::unbounded_channel();
        (CoreHandle(sender), Self { index, jobs })
    }

    /// Runs the core in a [`tokio::task::LocalSet`], until that is dropped.
    pub async fn serve(mut self, node: Arc<Node>) {
        let core = Rc::new(Core {
            memory: Memory::new(node.pool.clone()),
            calls: Calls::default(),
            links: Links::default(),
            commits: Commits::default(),
            statements: Statements::new(node.budget.statements / 2 / node.cores.len()),
            clients: Clients::default(),
            exports: Exports::default(),
            activity: Activity::default(),
            sampler: Sampler::new(),
            turns: Turns::default(),
            noticed: Noticed::default(),
            page_hint: Cell::new(0),
            routes: RefCell::new(Routes::of(&node)),
            declining: RefCell::default(),
            former_routes: RefCell::default(),
            last_batch: Cell::new(node.host.random()),
            node,
        });
        core.spawn(async |core| core.calls.keep_time().await);
        core.spawn(async |core| core.commit_writes().await);
        if self.index == 0 {
            core.spawn(async |core| core.node.flush_when_due().await);
            core.spawn(async |core| core.node.tend_log().await);
            core.spawn(async |core| core.node.compact_when_due().await);
            core.spawn(async |core| core.node.end(cluster::take_part(&core).await));
        }
        while let Some(job) = self.jobs.recv().await {
            job(&core);
        }
    }
}

impl Core {
    pub fn spawn<F: Future<Output = ()> + 'static>(self: &Rc<Self>, task: impl FnOnce(Rc<Core>) -> F) {
        spawn_local(task(self.clone()));
    }
}

/// Runs work that must not be left half done, even if its caller is dropped.
pub(crate) async fn detached<T: 'static>(work: impl Future<Output = T> + 'static) -> T {
    match spawn_local(work).await {
        Ok(result) => result,
        // The core is stopping, so the caller is about to be dropped too.
        Err(error) if error.is_cancelled() => std::future::pending().await,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
