//! A node on a real machine: its threads and its sockets.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use futures_util::FutureExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep};

use crate::cluster::last_addresses;
use crate::config::{Addresses, Config};
use crate::core::{Core, CoreHandle};
use crate::error::NodeError;
use crate::front::{ClientEvent, http};
use crate::host::{Host, OsHost, Stream};
use crate::node::{Node, Phase};

const BACKLOG: u32 = 4096;
/// How long a node that stops waits for its clients to go quiet.
const DRAIN: Duration = Duration::from_secs(5);
const SOON: Duration = Duration::from_millis(10);

/// A running node.
pub struct Server {
    node: Arc<Node>,
    stopping: watch::Sender<bool>,
    threads: Vec<JoinHandle<()>>,
    helpers: [Runtime; 2],
}

struct Sockets {
    cql: TcpSocket,
    http: TcpSocket,
    link: TcpSocket,
}

impl Server {
    /// Returns once the node's files are open. It then joins its cluster, and gets [ready](Self::ready).
    pub fn start(config: Config) -> Result<Self, NodeError> {
        config.check()?;
        raise_file_limit();
        let (host, helpers) = OsHost::open(&config.dir)?;
        let (sockets, addresses) = bind(&config, last_addresses(&*host.disk())?)?;
        let (node, mailboxes) = Node::open(Arc::new(host), config, addresses)?;

        let (stopping, _) = watch::channel(false);
        let mut threads = Vec::new();
        for mailbox in mailboxes {
            let runtime = Builder::new_current_thread().enable_all().build().map_err(NodeError::Threads)?;
            let (node, mut stop) = (node.clone(), stopping.subscribe());
            let core = move || {
                LocalSet::new().block_on(&runtime, async {
                    tokio::task::spawn_local(mailbox.serve(node));
                    let _ = stop.wait_for(|&stopping| stopping).await;
                });
            };
            threads.push(
                std::thread::Builder::new().name("core".into()).spawn(core).map_err(NodeError::Threads)?,
            );
        }
        node.handle().post(|core| {
            core.spawn(Core::gossip);
            core.spawn(async |core| {
                listen(&core.node, sockets).await.unwrap_or_else(|error| core.node.end(Err(error)))
            });
        });
        Ok(Self { node, stopping, threads, helpers })
    }

    pub fn addresses(&self) -> Addresses {
        self.node.addresses
    }

    /// Waits until the node serves its share of the data.
    pub async fn ready(&self) -> Result<(), Arc<NodeError>> {
        self.node.ready().await?;
        self.node.until(|| self.node.is_listening().then_some(())).await;
        self.node.ended().now_or_never().unwrap_or(Ok(()))
    }

    /// Waits until the node wants to stop: it has left its cluster, or cannot go on.
    pub async fn ended(&self) -> Result<(), Arc<NodeError>> {
        self.node.ended().await
    }

    /// Sends clients to other nodes, finishes their requests, and stops. Blocks.
    pub fn stop(self) {
        let Self { node, stopping, threads, helpers } = self;
        node.enter(Phase::Draining);
        let (drained, all_drained) = std::sync::mpsc::channel::<()>();
        for core in &node.cores {
            let drained = drained.clone();
            core.post(|core| core.spawn(|core| drain(core).map(|()| drop(drained))));
        }
        drop(drained);
        let _ = all_drained.recv();
        node.store.close();
        stopping.send_replace(true);
        threads.into_iter().for_each(|thread| drop(thread.join()));
        drop(helpers);
        if node.store.unsealed().is_some() {
            node.store.seal_log().unwrap_or_else(|error| node.complain(&error));
        }
    }
}

async fn drain(core: Rc<Core>) {
    let deadline = Instant::now() + DRAIN;
    core.clients.tell(&ClientEvent::Down(core.node.addresses.cql));
    while !(core.clients.is_empty() && core.node.http_is_idle() && core.node.agreement.is_idle())
        && Instant::now() < deadline
    {
        core.clients.dismiss();
        sleep(SOON).await;
    }
    let _ = tokio::time::timeout(DRAIN, core.node.shelve_hints()).await;
}

/// Each table file and each connection takes a descriptor, and the usual limit is 1,024.
fn raise_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS refuses more than this, even when it reports no maximum.
    for wanted in [maximum, Some(10_240).max(current)] {
        if setrlimit(Resource::Nofile, Rlimit { current: wanted, maximum }).is_ok() {
            return;
        }
    }
}

fn bind(config: &Config, last: Option<Addresses>) -> Result<(Sockets, Addresses), NodeError> {
    let bind = |given: Option<u16>, last: Option<SocketAddr>, usual, flag| {
        let port = given.or(last.map(|last| last.port())).unwrap_or(usual);
        let open = |port| -> io::Result<_> {
            let address = SocketAddr::new(config.listen, port);
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            Ok((socket.local_addr()?, socket))
        };
        // Any port will do, but peers know the last one.
        let kept = last.filter(|_| port == 0).and_then(|last| open(last.port()).ok());
        let address = SocketAddr::new(config.listen, port);
        kept.map_or_else(|| open(port), Ok).map_err(|source| NodeError::Listen { address, flag, source })
    };
    let cql = bind(config.cql_port, last.map(|last| last.cql), Config::CQL_PORT, "--cql-port")?;
    let http = bind(config.http_port, last.map(|last| last.http), Config::HTTP_PORT, "--http-port")?;
    let link = bind(config.link_port, last.map(|last| last.link), Config::LINK_PORT, "--link-port")?;
    Ok((
        Sockets { cql: cql.1, http: http.1, link: link.1 },
        Addresses { cql: cql.0, http: http.0, link: link.0 },
    ))
}

/// Until the node can answer drivers, their connections are refused, which sends them to other nodes.
async fn listen(node: &Arc<Node>, sockets: Sockets) -> Result<(), NodeError> {
    let open = |socket: TcpSocket, address, flag| {
        socket.listen(BACKLOG).map_err(|source| NodeError::Listen { address, flag, source })
    };
    let link = open(sockets.link, node.addresses.link, "--link-port")?;
    tokio::task::spawn_local(accept(node.clone(), link, |core, socket, _| {
        core.accept_link(|| adopt(socket))
    }));
    let http = open(sockets.http, node.addresses.http, "--http-port")?;
    tokio::task::spawn_local(accept(node.clone(), http, |core, socket, _| http::accept(core, socket)));

    node.reaches(Phase::Serving).await;
    let cql = open(sockets.cql, node.addresses.cql, "--cql-port")?;
    node.start_listening();
    tokio::select! {
        biased;
        () = node.reaches(Phase::Draining) => Ok(()),
        () = accept(node.clone(), cql, |core, socket, from| core.accept_client(from, || adopt(socket))) => Ok(()),
    }
}

/// Deals connections out to the cores in turn.
async fn accept(node: Arc<Node>, listener: TcpListener, give: fn(&CoreHandle, std::net::TcpStream, IpAddr)) {
    for core in node.cores.iter().cycle() {
        match listener.accept().await.and_then(|(socket, from)| Ok((socket.into_std()?, from))) {
            Ok((socket, from)) => give(core, socket, from.ip()),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(10 * SOON).await;
            }
        }
    }
}

/// Registers a socket with the runtime of the core that calls this.
fn adopt(socket: std::net::TcpStream) -> Option<Stream> {
    TcpStream::from_std(socket).and_then(Stream::try_from).ok()
}
