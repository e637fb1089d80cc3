//! `gyre demo`: three nodes and a shell in one process, which leaves nothing behind.

use std::io::{self, IsTerminal};
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use gyre_node::{Addresses, Config, NodeError, Server};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use tokio::signal::unix::SignalKind;
use tokio::sync::oneshot;

use crate::client::Client;
use crate::serve::{self, ServeError, Signals};
use crate::shell::{Input, Shell, ShellError};
use crate::{interrupt, terminal};

const NODES: u8 = 3;
const MEMORY: u64 = 512 << 20;

#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error("cannot make or delete the demo's temporary directory: {0}")]
    Directory(io::Error),
    #[error(transparent)]
    Serve(#[from] ServeError),
    #[error(transparent)]
    Node(#[from] Arc<NodeError>),
    #[error("{0}")]
    Shell(#[from] ShellError),
}

pub fn run() -> Result<(), DemoError> {
    serve::start_logging()?;
    let mut stops = vec![SignalKind::terminate(), SignalKind::hangup()];
    if io::stdin().is_terminal() {
        // It cancels a statement there. Caught from the start, it cannot leave the directory behind.
        interrupt::catch().map_err(ShellError::Terminal)?;
    } else {
        stops.push(SignalKind::interrupt());
    }
    let mut signals = Signals::catch(&stops)?;
    let home = tempfile::Builder::new().prefix("gyre-demo-").tempdir().map_err(DemoError::Directory)?;
    let terminal_mode = tcgetattr(io::stdin());

    let mut servers = Vec::new();
    let outcome = signals.unless_stopped(async {
        start_nodes(home.path(), &mut servers).await?;
        let nodes: Vec<Addresses> = servers.iter().map(Server::addresses).collect();
        // Reading input blocks, and a signal must not have to wait for it.
        let (finish, finished) = oneshot::channel();
        std::thread::spawn(move || finish.send(converse(&nodes)));
        Ok(finished.await.expect("the shell does not panic")?)
    });

    // A signal leaves the line editor no chance to do this. The terminal may be gone by now.
    if let (None, Ok(mode)) = (&outcome, terminal_mode) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &mode);
    }
    std::thread::scope(|scope| {
        for server in servers {
            scope.spawn(|| server.stop());
        }
    });
    home.close().map_err(DemoError::Directory)?;
    outcome.unwrap_or(Ok(()))
}

/// Leaves each node in `servers` as soon as it runs, so that it is stopped whatever happens next.
async fn start_nodes(home: &Path, servers: &mut Vec<Server>) -> Result<(), Arc<NodeError>> {
    let own_address = |number| IpAddr::from([127, 0, 0, number]);
    // An address for each node suits every driver, but macOS has only one, and ports may be taken.
    let usual_layout = (1..=NODES).all(|number| {
        let ports = [Config::CQL_PORT, Config::HTTP_PORT, Config::LINK_PORT];
        ports.into_iter().all(|port| TcpListener::bind((own_address(number), port)).is_ok())
    });
    let port = (!usual_layout).then_some(0);
    for number in 1..=NODES {
        servers.push(Server::start(Config {
            dir: home.join(number.to_string()),
            listen: if usual_layout { own_address(number) } else { Ipv4Addr::LOCALHOST.into() },
            cql_port: port,
            http_port: port,
            link_port: port,
            join: servers.first().map(|first| first.addresses().link).into_iter().collect(),
            memory: MEMORY,
            threads: Some(NonZeroUsize::MIN),
            ..Config::default()
        })?);
        servers.last().expect("one was just added").ready().await?;
    }
    Ok(())
}

fn converse(nodes: &[Addresses]) -> Result<(), ShellError> {
    let client = Client::connect(nodes[0].cql)?;
    let mut shell = Shell::new(client);
    shell.run(Input::text("the sample data", include_str!("sample.cql").into()))?;
    let list: String = nodes.iter().map(|node| format!("  CQL {}  HTTP {}\n", node.cql, node.http)).collect();
    terminal::tell(format_args!(
        "Three nodes are running. They and their data go when you leave.
{list}
Try these:
  SELECT * FROM planets;
  SELECT name, discovered FROM moons WHERE planet = 'Saturn' AND discovered < 1800;
And in another terminal:
  gyre status --host {}

",
        nodes[0].http
    ));
    shell.run(Input::stdin(None)?)
}
