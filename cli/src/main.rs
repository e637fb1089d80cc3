//! The `gyre` command: the server, and the tools that talk to one.
//!
//! Results go to standard output and everything else to standard error. The exit status is
//! 0 only on success.

mod bench;
mod client;
mod host;

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A leaderless wide-column database that speaks Cassandra's protocol.
#[derive(Parser)]
#[command(name = "gyre", version)]
enum Command {
    /// Put load on a Gyre or Cassandra cluster, and check its answers
    Bench(bench::Options),
}

fn run(command: Command) -> Result<(), Box<dyn Error>> {
    match command {
        Command::Bench(options) => bench::run(&options)?,
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
