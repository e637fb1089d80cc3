//! `gyre shell`: runs CQL from a terminal, a file, a pipe or an argument.
//!
//! A person gets the error and a new prompt. A script stops at its first error, which names
//! the line, so nothing runs on the assumption that an earlier statement worked.

mod caret;
mod command;
mod copy;
mod editor;
mod help;
mod input;
mod output;
mod query;
mod show;
mod splitter;
mod types;
mod words;

use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gyre_ring::Consistency;
use scylla::errors::{TracingError, UseKeyspaceError};
use uuid::Uuid;

use crate::client::{Client, ClientError, REQUEST_TIMEOUT};
use crate::host::{Host, HostError};
use crate::interrupt;
use crate::terminal::{self, OutputError};
use command::{Command, Setting};
pub use command::{CommandError, copy_options};
pub use copy::{CopyError, CopyOptions, ImportError, SampleRow, dates, read_sample};
pub use input::Input;
use output::{Expand, Format, Screen};

const USUAL_CONSISTENCY: Consistency = Consistency::LocalQuorum;
/// How deep files may SOURCE each other.
const NESTING: usize = 16;
/// How long Ctrl-C waits for a new session.
const REOPENING: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Without -e or -f it reads standard input. Type HELP for the shell's own commands.

Examples:
  gyre shell
  gyre shell --host db2 -f schema.cql
  gyre shell -e 'SELECT * FROM system.local' --format json
  gyre shell -k shop -e \"COPY orders FROM 'orders.csv' WITH HEADER = true\"
  gyre shell -k shop -e \"COPY orders TO 'orders.jsonl'\"")]
pub struct Options {
    /// A node's CQL address; the usual port is 9042
    #[arg(long, value_name = "HOST[:PORT]", default_value = "127.0.0.1")]
    host: Host,
    /// The same as --host, as cqlsh takes it
    #[arg(value_name = "HOST", conflicts_with = "host")]
    bare_host: Option<Host>,
    /// The port of HOST
    port: Option<u16>,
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
    /// How long to wait for each answer
    #[arg(long, value_name = "SECONDS", default_value_t = REQUEST_TIMEOUT.as_secs())]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=u64::from(u32::MAX)))]
    request_timeout: u64,
    /// Use no colours, as with NO_COLOR
    #[arg(long)]
    no_color: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Client(#[from] ClientError),
    /// The server's words, and the place that they are about.
    #[error("{message}\n{caret}")]
    Refused { message: String, caret: String },
    #[error("cancelled; a write that was under way may still apply")]
    Cancelled,
    #[error("cannot use keyspace {keyspace}: {cause}")]
    Keyspace { keyspace: String, cause: Box<UseKeyspaceError> },
    #[error("cannot find the trace {id}; a node keeps only its latest. The driver says: {cause}")]
    Trace { id: Uuid, cause: Box<TracingError> },
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error("{0}")]
    Copy(#[from] CopyError),
    #[error("cannot read {name}: {source}")]
    Input { name: String, source: io::Error },
    #[error("cannot set up the terminal: {0}")]
    Terminal(io::Error),
    #[error("cannot open {}: {source}", path.display())]
    Capture { path: PathBuf, source: io::Error },
    #[error("files SOURCE each other more than {NESTING} deep")]
    Nesting,
    #[error("{0}")]
    Output(#[from] OutputError),
    #[error("{script}, statement at line {line}: {source}")]
    InScript { script: String, line: u64, source: Box<ShellError> },
}

impl ShellError {
    fn left_a_query(&self) -> bool {
        match self {
            ShellError::InScript { source, .. } => source.left_a_query(),
            other => matches!(other, ShellError::Cancelled),
        }
    }
}

pub fn run(options: &Options) -> Result<(), ShellError> {
    if options.no_color {
        console::set_colors_enabled(false);
    }
    let input = match (&options.execute, &options.file) {
        (Some(text), _) => Input::text("-e", text.clone()),
        (None, Some(path)) => Input::file(path)?,
        (None, None) => Input::stdin(editor::history_file())?,
    };
    let host = options.bare_host.as_ref().unwrap_or(&options.host);
    let client = Client::connect(host.resolve(options.port.unwrap_or(gyre_node::Config::CQL_PORT))?)?;
    let mut shell = Shell {
        format: options.format,
        consistency: options.consistency,
        timeout: Duration::from_secs(options.request_timeout),
        defers_signals: !input.is_interactive(),
        ..Shell::new(client)
    };
    if let Some(keyspace) = &options.keyspace {
        // As in CQL, the letter case counts only between double quotes.
        let name = keyspace.trim_matches('"');
        shell.use_keyspace(if name == keyspace { name.to_lowercase() } else { name.into() })?;
    }
    shell.run(input)
}

pub struct Shell {
    client: Client,
    screen: Screen,
    format: Format,
    expand: Expand,
    consistency: Consistency,
    serial_consistency: Consistency,
    timeout: Duration,
    timing: bool,
    tracing: bool,
    /// How many files are being SOURCEd.
    depth: usize,
    /// Whether a signal would end the process, unless COPY holds it off to clean up.
    defers_signals: bool,
}

impl Shell {
    pub fn new(client: Client) -> Shell {
        Shell {
            client,
            screen: Screen::default(),
            format: Format::Table,
            expand: Expand::Auto,
            consistency: USUAL_CONSISTENCY,
            serial_consistency: Consistency::Serial,
            timeout: REQUEST_TIMEOUT,
            timing: false,
            tracing: false,
            depth: 0,
            defers_signals: false,
        }
    }

    /// Runs statements until the input ends or says EXIT.
    pub fn run(&mut self, mut input: Input) -> Result<(), ShellError> {
        if input.is_interactive() {
            interrupt::catch().map_err(ShellError::Terminal)?;
            (self.timing, self.screen.is_attended) = (true, true);
            terminal::tell(format_args!(
                "Connected to {}. End a statement with a semicolon.\n\
                 Tab completes, HELP helps, and EXIT or Ctrl-D leaves.",
                self.client.address
            ));
        }
        while let Some((line, text)) = input.next(&self.client)? {
            if input.is_interactive() {
                interrupt::take();
            }
            match self.execute(&text, &mut input) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => break,
                Err(error) if input.is_interactive() => {
                    // The terminal has echoed ^C.
                    let lead = if interrupt::is_pressed() { "\n" } else { "" };
                    terminal::tell(format_args!("{lead}error: {error}"));
                    input.discard();
                    if error.left_a_query() {
                        self.abandon_session();
                    }
                }
                Err(error) => {
                    return Err(ShellError::InScript { script: input.name, line, source: error.into() });
                }
            }
        }
        Ok(())
    }

    fn execute(&mut self, text: &str, input: &mut Input) -> Result<ControlFlow<()>, ShellError> {
        if interrupt::is_pressed() {
            return Err(ClientError::Cancelled.into());
        }
        let command = Command::parse(text)?;
        if matches!(command, Command::Cql | Command::Copy(_) | Command::Show(_)) {
            self.keep_connected()?;
        }
        match command {
            Command::Cql => self.query(text)?,
            Command::Copy(request) if self.defers_signals => {
                interrupt::deferred(|| copy::run(self, &request, input)).map_err(ShellError::Terminal)??;
            }
            Command::Copy(request) => copy::run(self, &request, input)?,
            Command::Set(setting) => self.set(setting)?,
            Command::Show(subject) => self.show(&subject)?,
            Command::Source(path) => self.source(&path, input)?,
            Command::Help(text) => self.screen.print(text)?,
            Command::Clear => self.screen.clear()?,
            Command::Exit => return Ok(ControlFlow::Break(())),
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Given no value, a setting is shown.
    fn set(&mut self, setting: Setting) -> Result<(), ShellError> {
        let switch = |on| if on { "ON" } else { "OFF" };
        match setting {
            Setting::Consistency(Some(level)) => self.consistency = level,
            Setting::Consistency(None) => terminal::print(self.consistency)?,
            Setting::SerialConsistency(Some(level)) => self.serial_consistency = level,
            Setting::SerialConsistency(None) => terminal::print(self.serial_consistency)?,
            Setting::Format(Some(format)) => self.format = format,
            Setting::Format(None) => terminal::print(format!("{:?}", self.format).to_uppercase())?,
            Setting::Expand(Some(expand)) => self.expand = expand,
            Setting::Expand(None) => terminal::print(format!("{:?}", self.expand).to_uppercase())?,
            Setting::Paging(Some(paging)) => self.screen.paging = paging,
            Setting::Paging(None) => terminal::print(self.screen.paging)?,
            Setting::Timing(Some(on)) => self.timing = on,
            Setting::Timing(None) => terminal::print(switch(self.timing))?,
            Setting::Tracing(Some(on)) => self.tracing = on,
            Setting::Tracing(None) => terminal::print(switch(self.tracing))?,
            Setting::Capture(Some(path)) => self.screen.capture(path)?,
            Setting::Capture(None) => {
                let path = self.screen.captured_in().map(Path::to_string_lossy);
                terminal::print(terminal::visible(path.as_deref().unwrap_or("OFF")))?;
            }
        }
        Ok(())
    }

    fn source(&mut self, path: &Path, caller: &Input) -> Result<(), ShellError> {
        if self.depth == NESTING {
            return Err(ShellError::Nesting);
        }
        let mut script = Input::file(path)?;
        script.is_stdin_taken = caller.is_stdin_taken;
        self.depth += 1;
        let outcome = self.run(script);
        self.depth -= 1;
        outcome
    }

    /// Only between statements, so that none is ever sent twice.
    fn keep_connected(&mut self) -> Result<(), ShellError> {
        if self.client.is_connected() {
            return Ok(());
        }
        let keyspace = self.client.session.get_keyspace();
        self.client = self.client.reconnect()?;
        terminal::tell(format_args!("The connection was lost. Reconnected to {}.", self.client.address));
        keyspace.map_or(Ok(()), |name| self.use_keyspace(name.to_string()))
    }

    /// A node gives up the queries of a connection that closes. If it is slow to open another, the old one stays.
    fn abandon_session(&mut self) {
        interrupt::take();
        let Ok(fresh) = Client::connect_within(self.client.address, REOPENING) else { return };
        let is_ready = self.client.session.get_keyspace().is_none_or(|name| {
            let used =
                async { tokio::time::timeout(REOPENING, fresh.session.use_keyspace(&*name, true)).await };
            matches!(fresh.runtime.block_on(used), Ok(Ok(())))
        });
        if is_ready {
            self.client = fresh;
        }
    }

    fn use_keyspace(&mut self, keyspace: String) -> Result<(), ShellError> {
        let used = self.client.runtime.block_on(self.client.session.use_keyspace(&keyspace, true));
        used.map_err(|cause| ShellError::Keyspace { keyspace, cause: cause.into() })
    }

    fn level(&self) -> scylla::statement::Consistency {
        self.consistency.code().try_into().expect("the driver knows every level")
    }
}
