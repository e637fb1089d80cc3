//! The `gyre` command: the server, and the tools that talk to one.
//!
//! Results go to standard output and everything else to standard error. The exit status is
//! 0 only on success.

mod admin;
mod bench;
mod client;
mod demo;
mod host;
mod serve;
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
    /// Try Gyre: three nodes, sample data and a shell, all gone when you leave
    Demo,
    /// Run a node
    Serve(serve::Options),
    /// Run CQL statements and load CSV files
    Shell(shell::Options),
    #[command(flatten)]
    Admin(admin::Command),
    /// Put load on a Gyre or Cassandra cluster, and check its answers
    Bench(bench::Options),
}

fn run(command: Command) -> Result<(), Box<dyn Error>> {
    match command {
        Command::Demo => demo::run()?,
        Command::Serve(options) => serve::run(options)?,
        Command::Shell(options) => shell::run(&options)?,
        Command::Admin(command) => admin::run(command)?,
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
