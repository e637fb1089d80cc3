//! The `gyre` command: the server, and the tools that talk to one.
//!
//! Results go to standard output and everything else to standard error. The exit status is
//! 0 only on success.

mod admin;
mod bench;
mod client;
mod host;
mod shell;
mod terminal;

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A leaderless wide-column database that speaks Cassandra's protocol.
#[derive(Parser)]
#[command(name = "gyre", version, after_help = "New here? Run `gyre demo`.")]
enum Command {
    /// Run CQL statements and load CSV files
    Shell(shell::Options),
    /// List the cluster's nodes: up or down, and how much each holds
    Status(admin::StatusOptions),
    /// Write a node's memtables to table files
    Flush(admin::UpkeepOptions),
    /// Merge a node's table files
    Compact(admin::UpkeepOptions),
    /// Put load on a Gyre or Cassandra cluster, and check its answers
    Bench(bench::Options),
}

fn run(command: Command) -> Result<(), Box<dyn Error>> {
    match command {
        Command::Shell(options) => shell::run(&options)?,
        Command::Status(options) => admin::status(&options)?,
        Command::Flush(options) => admin::upkeep("flush", &options)?,
        Command::Compact(options) => admin::upkeep("compact", &options)?,
        Command::Bench(options) => bench::run(&options)?,
    }
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run(Command::parse()) else { return ExitCode::SUCCESS };
    // `gyre shell … | head` is no mistake, so it gets no complaint.
    let mut causes = std::iter::successors(Some(&*error), |&error| error.source());
    if !causes.any(|cause| cause.downcast_ref().is_some_and(terminal::OutputError::is_closed_pipe)) {
        terminal::tell(format_args!("error: {error}"));
    }
    ExitCode::FAILURE
}
