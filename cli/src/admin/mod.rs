//! The operator's commands. Each is a call to a node's HTTP API, so a script can do the same.

mod api;
mod change;
mod consent;
mod healing;
mod hot;
mod reports;
mod tasks;
mod upkeep;

use std::io;
use std::net::SocketAddr;

use crate::host::HostError;
use crate::terminal::{OutputError, counted};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the cluster's nodes: up or down, how much each holds, and what is wrong
    #[command(
        after_help = "Each row begins with U (up) or D (down), then N (normal), J (joining) or L (leaving).

Examples:
  gyre status
  gyre status --host db2 --json"
    )]
    Status(reports::Status),
    /// List the tokens in order, each with its node
    #[command(after_help = "Examples:
  gyre ring
  gyre ring shop --json")]
    Ring(reports::Ring),
    /// Tell which nodes hold a partition
    #[command(after_help = "Examples:
  gyre locate shop.orders ada
  gyre locate shop.readings 'north gate' 2027-01-04")]
    Locate(reports::Locate),
    /// List the partitions with the most traffic and the largest ones, each with a remedy
    #[command(after_help = "Rates are of the last five to ten seconds, in the whole cluster.

Examples:
  gyre hot
  gyre hot --host db2 --json")]
    Hot(hot::Options),
    /// Retire live nodes: they hand over their data and exit
    #[command(after_help = "Examples:
  gyre decommission 127.0.0.3 --dry-run
  gyre decommission 127.0.0.3 127.0.0.4 --yes")]
    Decommission(change::Decommission),
    /// Drop dead nodes, and copy their data from the other replicas
    #[command(after_help = "Examples:
  gyre remove 127.0.0.3 --dry-run
  gyre remove 127.0.0.3")]
    Remove(change::Remove),
    /// Give a node a larger or smaller share of the data
    #[command(after_help = "Examples:
  gyre weight 127.0.0.2 2
  gyre weight 127.0.0.2 0.5 --dry-run")]
    Weight(change::Reweigh),
    /// Give a node particular tokens, or another rack
    #[command(after_help = "Examples:
  gyre move 127.0.0.2 --rack rack2
  gyre move 127.0.0.2 4611686018427387904")]
    Move(change::Move),
    /// Even out the nodes' shares of the ring, or their measured load
    #[command(after_help = "Examples:
  gyre rebalance --dry-run
  gyre rebalance --by requests")]
    Rebalance(change::Rebalance),
    /// List, watch or cancel changes of the ring
    #[command(after_help = "Examples:
  gyre tasks
  gyre tasks --watch 19
  gyre tasks --cancel 19")]
    Tasks(tasks::Options),
    /// Write a node's memtables to table files
    #[command(after_help = "Examples:
  gyre flush
  gyre flush shop orders --all")]
    Flush(upkeep::Options),
    /// Merge a node's table files
    #[command(after_help = "Examples:
  gyre compact shop
  gyre compact shop orders --host db2")]
    Compact(upkeep::Options),
    /// Make the replicas of every range agree, now
    #[command(after_help = "Nodes also repair by themselves; `gyre status` tells how long ago they last did.

Examples:
  gyre repair
  gyre repair shop orders --json")]
    Repair(healing::Repair),
    /// List or drop the writes that a node keeps for others that missed them
    #[command(after_help = "Examples:
  gyre hints --all
  gyre hints --drop --host db2")]
    Hints(healing::Hints),
    /// Give up what is unreadable in a damaged table, and serve the rest
    #[command(
        after_help = "A node rebuilds damaged data from its peers by itself. This is for when none can help.

Examples:
  gyre salvage --dry-run
  gyre salvage shop orders"
    )]
    Salvage(healing::Salvage),
}

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error(transparent)]
    Host(#[from] HostError),
    #[error("no HTTP answer from {address}: {source}. Is a node running, and is that its HTTP port?")]
    Unreachable { address: SocketAddr, source: Box<ureq::Error> },
    #[error("{address} does not answer as a Gyre node does: {source}")]
    Foreign { address: SocketAddr, source: Box<dyn std::error::Error> },
    #[error("{address} refused: {message}")]
    Refused { address: SocketAddr, message: String },
    #[error("{failed} of {nodes} nodes did not {action}; the others did")]
    Partial { action: &'static str, failed: usize, nodes: usize },
    #[error("the answer was not yes, so nothing was changed; --yes skips the question")]
    Declined,
    #[error("cannot read the answer, so nothing was changed: {0}")]
    Answer(io::Error),
    #[error("task {0} was cancelled")]
    Cancelled(u64),
    #[error("task {id} failed: {reason}")]
    Failed { id: u64, reason: String },
    #[error(
        "no node tells how task {id} is doing, though it may go on; see `gyre tasks`. The last try: {last}"
    )]
    OutOfSight { id: u64, last: Box<AdminError> },
    #[error("{0}")]
    Output(#[from] OutputError),
}

pub fn run(command: Command) -> Result<(), AdminError> {
    match command {
        Command::Status(status) => status.run(),
        Command::Ring(ring) => ring.run(),
        Command::Locate(locate) => locate.run(),
        Command::Hot(options) => options.run(),
        Command::Decommission(decommission) => decommission.run(),
        Command::Remove(remove) => remove.run(),
        Command::Weight(reweigh) => reweigh.run(),
        Command::Move(change) => change.run(),
        Command::Rebalance(rebalance) => rebalance.run(),
        Command::Tasks(options) => options.run(),
        Command::Flush(options) => options.run("flush"),
        Command::Compact(options) => options.run("compact"),
        Command::Repair(repair) => repair.run(),
        Command::Hints(hints) => hints.run(),
        Command::Salvage(salvage) => salvage.run(),
    }
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}
