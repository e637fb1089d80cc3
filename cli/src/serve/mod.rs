//! `gyre serve`: runs one node until it is told to stop, leaves its cluster, or fails.
//!
//! Its only output is one line when the node is ready, which a script can wait for.

mod process;
mod settings;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use gyre_node::{Addresses, NodeError, Server};
use tokio::signal::unix::SignalKind;

use crate::host::HostError;
use crate::terminal;
pub use process::{Signals, start_logging};
use settings::Settings;

#[derive(clap::Args)]
#[command(after_help = "GYRE_LOG=info logs more. SIGTERM and Ctrl-C let requests finish, then exit with 0.

Examples:
  gyre serve
  gyre serve --dir two --listen 127.0.0.2 --join 127.0.0.1
  gyre serve --dir new --listen 127.0.0.4 --join 127.0.0.1 --replace 127.0.0.2")]
pub struct Options {
    /// A TOML file whose keys are the names of the other options
    #[arg(long, env = "GYRE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{}: {source}", path.display())]
    Malformed { path: PathBuf, source: Box<toml::de::Error> },
    #[error("GYRE_LOG is not a filter such as `info` or `gyre_node=debug`: {0}")]
    LogFilter(#[from] tracing_subscriber::filter::ParseError),
    #[error("cannot catch signals: {0}")]
    Signals(io::Error),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Node(#[from] Arc<NodeError>),
}

pub fn run(options: Options) -> Result<(), ServeError> {
    let file = options.config.as_deref().map(Settings::read).transpose()?;
    let config = options.settings.over(file.unwrap_or_default())?;
    start_logging()?;
    process::release_memory_promptly(config.memory);
    let mut signals = Signals::catch(&[SignalKind::terminate(), SignalKind::interrupt()])?;
    let server = Server::start(config).map_err(Arc::new)?;
    let outcome = signals.unless_stopped(serve(&server));
    server.stop();
    Ok(outcome.unwrap_or(Ok(()))?)
}

async fn serve(server: &Server) -> Result<(), Arc<NodeError>> {
    server.ready().await?;
    let Addresses { cql, http, link } = server.addresses();
    // A node that nobody listens to is still of use.
    if let Err(error) = terminal::print(format_args!("Gyre is ready: CQL {cql} HTTP {http} link {link}")) {
        tracing::warn!("{error}");
    }
    server.ended().await?;
    terminal::tell("This node has handed over its data and left the cluster. Its directory can be deleted.");
    Ok(())
}
