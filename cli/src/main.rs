//! The `gyre` command: the server, and the tools that talk to one.
//!
//! Results go to standard output and everything else to standard error. The exit status is
//! 0 only on success.

mod admin;
mod advise;
mod bench;
mod client;
mod demo;
mod host;
mod interrupt;
mod serve;
mod shell;
mod terminal;

use std::error::Error;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A leaderless wide-column database that speaks Cassandra's protocol.
#[derive(Parser)]
#[command(
    name = "gyre",
    version,
    after_help = "New here? Run `gyre demo`. `gyre COMMAND --help` has examples."
)]
enum Command {
    /// Try Gyre: three nodes, sample data and a shell, all gone when you leave
    #[command(after_help = "Examples:
  gyre demo")]
    Demo,
    /// Run a node
    Serve(serve::Options),
    /// Run CQL statements, and load or export CSV and JSON Lines
    Shell(shell::Options),
    #[command(flatten)]
    Admin(admin::Command),
    /// Try a primary key on a sample: overwrites, partition sizes, load and sharding
    Advise(advise::Options),
    /// Put load on a Gyre or Cassandra cluster, and check its answers
    Bench(bench::Options),
    /// Print the script that makes Tab complete gyre's commands and options
    #[command(after_help = "Examples:
  gyre completions bash > ~/.local/share/bash-completion/completions/gyre
  gyre completions zsh > ~/.zfunc/_gyre
  gyre completions fish > ~/.config/fish/completions/gyre.fish")]
    Completions { shell: clap_complete::Shell },
}

fn run(command: Command) -> Result<(), Box<dyn Error>> {
    match command {
        Command::Demo => demo::run()?,
        Command::Serve(options) => serve::run(options)?,
        Command::Shell(options) => shell::run(&options)?,
        Command::Admin(command) => admin::run(command)?,
        Command::Advise(options) => advise::run(&options)?,
        Command::Bench(options) => bench::run(&options)?,
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "gyre", &mut script);
            terminal::print(String::from_utf8_lossy(&script).trim_end())?;
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_that_it_accepts() {
        for command in Command::command().get_subcommands() {
            let (name, help) = (command.get_name(), command.get_after_help().map(ToString::to_string));
            let help = help.unwrap_or_default();
            let (_, examples) = help.split_once("Examples:\n").unwrap_or_else(|| panic!("{name} has none"));
            for example in examples.lines() {
                let words = shlex::split(example).unwrap().into_iter().take_while(|word| word != ">");
                let matches = Command::command().try_get_matches_from(words);
                let matches = matches.unwrap_or_else(|error| panic!("{example}: {error}"));
                assert_eq!(matches.subcommand_name(), Some(name));
            }
        }
    }
}
