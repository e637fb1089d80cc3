//! `gyre bench`: one load generator for Gyre and Cassandra alike.
//!
//! It often shares its cores with the servers, so it must cost far less than they do: one
//! thread writes raw frames in batches and allocates nothing for a request. Every value is a
//! function of its key, so every answer is checked without remembering what was written.

mod cluster;
mod driver;
mod http;
mod operation;
mod report;
mod wire;
mod workload;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use gyre_ring::Consistency;
use tokio::signal::unix::SignalKind;

use crate::client::{ClientError, quote_name};
use crate::host::{Host, HostError};
use crate::serve::{ServeError, Signals};
use crate::terminal::{self, OutputError};
use cluster::Cluster;
use report::Report;
use workload::{Generator, Statements, Workload};

#[derive(clap::Args)]
#[command(after_help = "Ctrl-C ends the run, and prints its report.

Examples:
  gyre bench insert --rows 2000000
  gyre bench read --rows 2000000 --seconds 30
  gyre bench read --rows 2000000 --http --in-flight 64
  gyre bench mixed --rows 2000000 --rate 20000 --json")]
pub struct Options {
    workload: Workload,
    /// Any node's CQL address; the others in its datacenter are found from it
    #[arg(long, value_name = "HOST[:PORT]", default_value = "127.0.0.1")]
    host: Host,
    /// How many rows the table has: once written, or as an earlier run left it
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..1 << 48))]
    rows: u64,
    /// The first row that insert, append or verify takes, as to carry on from an earlier run
    #[arg(long, value_name = "ROW", default_value_t = 0)]
    first: u64,
    /// How many partitions append and latest spread the rows over
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..1 << 48))]
    series: u64,
    /// How many rows latest reads
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=1000))]
    limit: u64,
    /// The part of the requests of read, mixed or append that go to key 0. Such a series cannot be read by latest
    #[arg(long, value_name = "FRACTION", default_value_t = 0.0, value_parser = fraction)]
    hot: f64,
    /// The table's sharding, as in "{'by': 'salt', 'shards': 16}". Requests then go to all nodes in turn
    #[arg(long, value_name = "MAP")]
    sharding: Option<String>,
    /// Stop after this many requests
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    ops: Option<u64>,
    /// Stop after this long [default: 10 for a workload that picks at random, unless --ops is given]
    #[arg(long, value_parser = seconds)]
    seconds: Option<Duration>,
    /// Requests a second, each timed from when it was due [default: as fast as answers come]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    rate: Option<u64>,
    /// The most requests awaiting an answer, over all connections
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..=32768))]
    in_flight: u16,
    /// The consistency level of every request
    #[arg(long, value_name = "LEVEL", default_value = "QUORUM")]
    consistency: Consistency,
    /// Created if it is missing, and never dropped
    #[arg(short, long, default_value = "gyre_bench")]
    keyspace: String,
    /// The keyspace's replication factor [default: 3, or the number of nodes if fewer]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    rf: Option<u16>,
    /// Send every request to --host, instead of to its replicas in turn
    #[arg(long)]
    direct: bool,
    /// Use the HTTP row routes of --host, with a connection for each request in flight (insert, read, mixed, verify)
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true, default_missing_value = "9080")]
    http: Option<u16>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|part| (0.0..=1.0).contains(part)).ok_or("expected a number from 0 to 1")
}

impl Options {
    fn statements(&self) -> Statements {
        let mut statements = self.workload.statements(&quote_name(&self.keyspace), self.limit);
        statements.create.extend(self.sharding.iter().map(|map| format!(" AND sharding = {map}")));
        statements
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    span.filter(|span| !span.is_zero()).ok_or("expected a number of seconds above 0")
}

#[derive(Debug, thiserror::Error)]
pub enum BenchError {
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Signals(#[from] ServeError),
    #[error("cannot make sense of the system tables: {0}")]
    Topology(Box<dyn std::error::Error>),
    #[error("keyspace {0} exists with other replication; drop it, or choose another with --keyspace")]
    OtherReplication(String),
    #[error("--first {first} leaves no rows, since --rows {rows} counts from row 0")]
    NothingLeft { first: u64, rows: u64 },
    #[error("--http runs only insert, read, mixed and verify")]
    NotOverHttp,
    #[error("the connection to {address} failed: {source}")]
    Connection { address: SocketAddr, source: io::Error },
    #[error("no answer came for {} s", .0.as_secs())]
    Stalled(Duration),
    #[error("{errors} requests failed and {wrong} answers were wrong. The first: {first}")]
    Faults { errors: u64, wrong: u64, first: String },
    #[error("cannot wait for answers: {0}")]
    Poll(rustix::io::Errno),
    #[error("{0}")]
    Output(#[from] OutputError),
}

pub fn run(options: &Options) -> Result<(), BenchError> {
    let Options { workload, first, rows, .. } = *options;
    if options.http.is_some() && !http::can_run(workload) {
        return Err(BenchError::NotOverHttp);
    }
    let limits = if workload.is_one_pass() {
        let left = rows.checked_sub(first).filter(|&left| left > 0);
        let left = left.ok_or(BenchError::NothingLeft { first, rows })?;
        driver::Limits { ops: left.min(options.ops.unwrap_or(u64::MAX)), time: options.seconds }
    } else {
        let usual = options.ops.is_none().then_some(Duration::from_secs(10));
        driver::Limits { ops: options.ops.unwrap_or(u64::MAX), time: options.seconds.or(usual) }
    };
    let mut cluster = Cluster::prepare(options.host.resolve(gyre_node::Config::CQL_PORT)?, options)?;
    let generator = Generator::new(workload, first, rows, options.series).shaped(options.limit, options.hot);
    let mut signals = Signals::catch(&[SignalKind::interrupt()])?;
    let interruption = std::thread::spawn(move || signals.unless_stopped(std::future::pending::<()>()));
    let is_interrupted = || interruption.is_finished();
    let outcome = match options.http {
        Some(port) => {
            let address = SocketAddr::new(cluster.targets[0].connection.address.ip(), port);
            http::run(address, generator, limits, options, is_interrupted)?
        }
        None => driver::run(&mut cluster, generator, limits, options, is_interrupted)?,
    };

    let report = Report::new(options, &cluster, &outcome);
    if options.json { terminal::print(serde_json::json!(report)) } else { terminal::print(report) }?;
    match outcome.first_fault {
        Some(first) => Err(BenchError::Faults { errors: outcome.errors, wrong: outcome.wrong, first }),
        None => Ok(()),
    }
}
