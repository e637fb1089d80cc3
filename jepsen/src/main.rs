//! The `gyre-jepsen` command.

mod sweep;

use std::fmt::Debug;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser};
use gyre_jepsen::cluster::{Failure, Fault as _};
use gyre_jepsen::real::{self, Side};
use gyre_jepsen::sim::{self, Fault};
use gyre_jepsen::trial::{Change, Menu};
use gyre_jepsen::workloads::{self, Workload};
#[cfg(debug_assertions)]
use gyre_node::planted;
use rustix::process::{Resource, Rlimit, setrlimit};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;

const MOST_CPU_SECONDS: u64 = 120;

/// Puts Gyre through faults, and checks its promises
#[derive(Parser)]
enum Command {
    /// Simulate a cluster for each seed
    Sim(Sim),
    /// Run real processes, in network namespaces of their own
    Run(Run),
}

#[derive(Args)]
struct Workloads {
    /// Use only these workloads
    #[arg(long, value_name = "W,…", value_delimiter = ',', value_parser = |name: &str| named(&[&workloads::PLAIN[..], &workloads::SHARDED].concat(), name))]
    workload: Vec<&'static Workload>,
}

impl Workloads {
    fn chosen(&self) -> Vec<&'static Workload> {
        or(&self.workload, workloads::PLAIN.to_vec())
    }
}

fn or<T: Clone>(given: &[T], usual: Vec<T>) -> Vec<T> {
    if given.is_empty() { usual } else { given.to_vec() }
}

#[derive(Args)]
struct Sim {
    /// From A up to but not including B. It goes on after a failure
    #[arg(long, value_name = "A..B", value_parser = range, required_unless_present = "seed")]
    seeds: Option<Range<u64>>,
    /// Replay one seed, with the nodes' logs (GYRE_LOG=debug has more) and the whole schedule
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many seeds to run at once [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    workloads: Workloads,
    /// Draw only from these faults
    #[arg(long, value_name = "F,…", value_delimiter = ',', value_parser = |name: &str| named(Fault::MENU, name))]
    fault: Vec<Fault>,
    /// Have one of these changes in every episode
    #[arg(long, value_name = "C,…", value_delimiter = ',', value_parser = |name: &str| named(&Change::ALL, name))]
    change: Vec<Change>,
    /// Plant a bug in the nodes, to find the seeds that catch it (only in debug builds)
    #[cfg(debug_assertions)]
    #[arg(long, value_name = "F", value_parser = |name: &str| named(&planted::Fault::ALL, name))]
    plant: Option<planted::Fault>,
    /// With --seed, also write the history and a page to this directory
    #[arg(long, value_name = "DIR", requires = "seed")]
    out: Option<PathBuf>,
}

#[derive(Args)]
struct Run {
    /// The `gyre` binary
    #[arg(long, value_name = "PATH")]
    binary: PathBuf,
    /// How long the faults go on. Healing and checking take about a minute more
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(5..=3600))]
    seconds: u64,
    /// Picks the cluster and the schedule [default: any]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    #[command(flatten)]
    workloads: Workloads,
    /// For the history, the page and the nodes' logs [default: target/jepsen/SEED]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn range(text: &str) -> Result<Range<u64>, &'static str> {
    let range = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or("give two rising numbers, as in 0..100")
}

/// Case and punctuation do not count, so `Cut(OneWay)` may be written `cut-one-way`.
fn named<T: Copy + Debug>(choices: &[T], name: &str) -> Result<T, String> {
    let plain = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
    choices.iter().copied().find(|choice| plain(&format!("{choice:?}")) == plain(name)).ok_or_else(|| {
        let mut names: Vec<String> = choices.iter().map(|choice| format!("{choice:?}")).collect();
        names.dedup();
        format!("choose from {}", names.join(", "))
    })
}

fn main() -> ExitCode {
    let passed = match Command::parse() {
        Command::Sim(options) => options.run(),
        Command::Run(options) => options.run(),
    };
    match passed {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(failure) => {
            eprintln!("error: {failure}");
            ExitCode::FAILURE
        }
    }
}

impl Sim {
    fn menu(&self) -> Menu<Fault> {
        let (usual, changes) = (Menu::default(), Vec::from_iter(self.change.iter().copied().map(Some)));
        Menu {
            workloads: self.workloads.chosen(),
            faults: or(&self.fault, usual.faults),
            changes: or(&changes, usual.changes),
            ..usual
        }
    }

    fn run(self) -> Result<bool, Failure> {
        match self.seed {
            Some(seed) => self.replay(seed),
            None => {
                let jobs = self.jobs.or_else(|| std::thread::available_parallelism().ok());
                Ok(sweep::run(self.seeds.unwrap_or_default(), jobs.map_or(1, usize::from)))
            }
        }
    }

    fn replay(&self, seed: u64) -> Result<bool, Failure> {
        let stamp: fn(&mut Writer) -> std::fmt::Result =
            |out| write!(out, "{:8.3}", sim::elapsed().as_secs_f64());
        let logs = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::try_from_env("GYRE_LOG").unwrap_or_else(|_| "info".into()))
            .with_timer(stamp);
        logs.with_ansi(false).with_target(false).with_writer(std::io::stderr).init();
        // A node that spins lets no simulated time pass, so only this ends it. A lower limit may be in force.
        let _ = setrlimit(
            Resource::Cpu,
            Rlimit { current: Some(MOST_CPU_SECONDS), maximum: Some(MOST_CPU_SECONDS) },
        );
        #[cfg(debug_assertions)]
        planted::plant(self.plant);
        let (trial, _) = sim::simulate(seed, &self.menu());
        println!("{trial}");
        self.out.iter().try_for_each(|out| gyre_jepsen::report::write(&trial, out))?;
        Ok(trial.verdict.is_ok())
    }
}

impl Run {
    fn run(self) -> Result<bool, Failure> {
        let router = match real::isolate()? {
            Side::Inside(router) => router,
            Side::Outside(status) => return Ok(status.success()),
        };
        let logs = tracing_subscriber::fmt().with_env_filter("gyre_jepsen=info");
        logs.with_ansi(false).with_target(false).with_writer(std::io::stderr).init();
        let seed = self.seed.unwrap_or_else(|| fastrand::u64(..1 << 32));
        let out = self.out.unwrap_or_else(|| format!("target/jepsen/{seed}").into());
        let time = Duration::from_secs(self.seconds);
        let trial = real::run(router, &self.binary, seed, self.workloads.chosen(), time, &out)?;
        println!("{trial}\nsee {}", out.join("index.html").display());
        Ok(trial.verdict.is_ok())
    }
}
