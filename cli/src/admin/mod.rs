//! The operator's commands. Each is a call to a node's HTTP API, so a script can do the same.

mod api;
mod change;
mod consent;
mod healing;
mod reports;
mod tasks;
mod upkeep;

use std::io;
use std::net::SocketAddr;

use crate::host::HostError;
use crate::terminal::OutputError;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the cluster's nodes: up or down, how much each holds, and what is wrong
    Status(reports::Status),
    /// List the tokens in order, each with its node
    Ring(reports::Ring),
    /// Tell which nodes hold a partition
    Locate(reports::Locate),
    /// Retire live nodes: they hand over their data and exit
    Decommission(change::Decommission),
    /// Drop dead nodes, and copy their data from the other replicas
    Remove(change::Remove),
    /// Give a node a larger or smaller share of the data
    Weight(change::Reweigh),
    /// Give a node particular tokens, or another rack
    Move(change::Move),
    /// Even out the nodes' shares
    Rebalance(consent::Consent),
    /// List, watch or cancel changes of the ring
    Tasks(tasks::Options),
    /// Write a node's memtables to table files
    Flush(upkeep::Options),
    /// Merge a node's table files
    Compact(upkeep::Options),
    /// Make the replicas of every range agree, now
    Repair(healing::Repair),
    /// List or drop the writes that a node keeps for others that missed them
    Hints(healing::Hints),
    /// Give up what is unreadable in a damaged table, and serve the rest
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
        Command::Decommission(decommission) => decommission.run(),
        Command::Remove(remove) => remove.run(),
        Command::Weight(reweigh) => reweigh.run(),
        Command::Move(change) => change.run(),
        Command::Rebalance(consent) => consent.rebalance(),
        Command::Tasks(options) => options.run(),
        Command::Flush(options) => options.run("flush"),
        Command::Compact(options) => options.run("compact"),
        Command::Repair(repair) => repair.run(),
        Command::Hints(hints) => hints.run(),
        Command::Salvage(salvage) => salvage.run(),
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}
