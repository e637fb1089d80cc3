//! `gyre shell`: runs CQL from a terminal, a file, a pipe or an argument.
//!
//! A person gets the error and a new prompt. A script stops at its first error, which names
//! the line, so nothing runs on the assumption that an earlier statement worked.

mod command;
mod copy;
mod input;
mod output;
mod types;

use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;

use gyre_ring::Consistency;
use scylla::errors::UseKeyspaceError;
use scylla::response::PagingState;
use scylla::statement::{SerialConsistency, Statement};

use crate::client::{Client, ClientError};
use crate::host::{Host, HostError};
use crate::terminal::{self, OutputError};
use command::{Command, CommandError};
pub use input::Input;
pub use output::Format;
use output::Printer;

const PAGE_ROWS: i32 = 2000;
pub const USUAL_CONSISTENCY: Consistency = Consistency::LocalQuorum;

#[derive(clap::Args)]
#[command(after_help = "Without -e or -f it reads standard input. Type HELP for the shell's own commands.

Examples:
  gyre shell -e 'SELECT * FROM system.local' --format json
  gyre shell -k shop -e \"COPY orders FROM 'orders.csv' WITH HEADER = true\"
  gyre shell --host db2 -f schema.cql")]
pub struct Options {
    /// A node's CQL address; the usual port is 9042
    #[arg(long, value_name = "HOST[:PORT]", default_value = "127.0.0.1")]
    host: Host,
    /// Run these statements and exit
    #[arg(short, long, value_name = "CQL", conflicts_with = "file", allow_hyphen_values = true)]
    execute: Option<String>,
    /// Run the statements in this file and exit
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The keyspace of tables that are named without one
    #[arg(short, long)]
    keyspace: Option<String>,
    /// How to print rows
    #[arg(long, default_value = "table")]
    format: Format,
    /// The consistency level to start with
    #[arg(long, value_name = "LEVEL", default_value_t = USUAL_CONSISTENCY)]
    consistency: Consistency,
}

#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("cannot use keyspace {keyspace}: {cause}")]
    Keyspace { keyspace: String, cause: Box<UseKeyspaceError> },
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error(transparent)]
    Copy(#[from] copy::CopyError),
    #[error("cannot read {name}: {source}")]
    Input { name: String, source: io::Error },
    #[error("cannot read the server's answer: {0}")]
    Answer(Box<dyn std::error::Error + Send + Sync>),
    #[error("{0}")]
    Output(#[from] OutputError),
    #[error("{script}, statement at line {line}: {source}")]
    InScript { script: String, line: u64, source: Box<ShellError> },
}

impl ShellError {
    fn answer(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> ShellError {
        ShellError::Answer(cause.into())
    }
}

pub fn run(options: &Options) -> Result<(), ShellError> {
    let input = match (&options.execute, &options.file) {
        (Some(text), _) => Input::text("-e", text.clone()),
        (None, Some(path)) => Input::file(path)?,
        (None, None) => Input::stdin()?,
    };
    let client = Client::connect(options.host.resolve(gyre_node::Config::CQL_PORT)?)?;
    if let Some(keyspace) = &options.keyspace {
        // As in CQL, the letter case counts only between double quotes.
        let name = keyspace.trim_matches('"');
        let used = client.runtime.block_on(client.session.use_keyspace(name, name != keyspace));
        used.map_err(|cause| ShellError::Keyspace { keyspace: keyspace.clone(), cause: cause.into() })?;
    }
    Shell::new(client, options.format, options.consistency).run(input)
}

pub struct Shell {
    pub client: Client,
    pub format: Format,
    consistency: Consistency,
    serial_consistency: Consistency,
}

impl Shell {
    pub fn new(client: Client, format: Format, consistency: Consistency) -> Shell {
        Shell { client, format, consistency, serial_consistency: Consistency::Serial }
    }

    /// Runs statements until the input ends or says EXIT.
    pub fn run(&mut self, mut input: Input) -> Result<(), ShellError> {
        if input.is_interactive() {
            terminal::tell(
                "End a statement with a semicolon. Type HELP for help, and EXIT or Ctrl-D to leave.",
            );
        }
        while let Some((line, text)) = input.next(self.client.session.get_keyspace().as_deref())? {
            match self.execute(&text, &mut input) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => break,
                Err(error) if input.is_interactive() => terminal::tell(format_args!("error: {error}")),
                Err(error) => {
                    return Err(ShellError::InScript { script: input.name, line, source: error.into() });
                }
            }
        }
        Ok(())
    }

    fn execute(&mut self, text: &str, input: &mut Input) -> Result<ControlFlow<()>, ShellError> {
        match Command::parse(text)? {
            Command::Cql => self.query(text)?,
            Command::Consistency(Some(level)) => self.consistency = level,
            Command::Consistency(None) => terminal::print(self.consistency)?,
            Command::SerialConsistency(Some(level)) => self.serial_consistency = level,
            Command::SerialConsistency(None) => terminal::print(self.serial_consistency)?,
            Command::Copy(request) => copy::run(&self.client, self.level(), &request, input)?,
            Command::Help => terminal::print(include_str!("help.txt").trim_end())?,
            Command::Exit => return Ok(ControlFlow::Break(())),
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Prints each page as it comes, so a result of any size takes the memory of one.
    fn query(&self, cql: &str) -> Result<(), ShellError> {
        let mut statement = Statement::new(cql).with_page_size(PAGE_ROWS);
        statement.set_consistency(self.level());
        let local = self.serial_consistency.is_local();
        statement.set_serial_consistency(Some(if local {
            SerialConsistency::LocalSerial
        } else {
            SerialConsistency::Serial
        }));
        let mut printer = Printer::new(self.format);
        let mut position = PagingState::start();
        loop {
            let request = self.client.session.query_single_page(statement.clone(), (), position);
            let (page, next) = self.client.runtime.block_on(request).map_err(ClientError::from)?;
            page.warnings().for_each(|warning| terminal::tell(format_args!("warning: {warning}")));
            if !page.is_rows() {
                return Ok(());
            }
            printer.page(&page.into_rows_result().map_err(ShellError::answer)?)?;
            match next.into_paging_control_flow() {
                ControlFlow::Continue(next) => position = next,
                ControlFlow::Break(()) => return Ok(printer.finish()?),
            }
        }
    }

    fn level(&self) -> scylla::statement::Consistency {
        self.consistency.code().try_into().expect("the driver knows every level")
    }
}
