//! Trials of real `gyre serve` processes, driven by the `scylla` driver, in a network of their own.

mod driver;
mod namespaces;
mod processes;

use std::path::Path;
use std::time::Duration;

pub use namespaces::{Router, Side, isolate};
use processes::Processes;
use tokio::runtime::Builder;
use tokio::task::LocalSet;

use crate::cluster::{Cluster, Failure, cannot};
use crate::report;
use crate::trial::{self, Menu, Steady, Trial};
use crate::workloads::Workload;

/// Requests a second, besides the bursts.
const RATE: usize = 80;

/// Runs the workloads together under faults for `time`, and writes the history, the page and the nodes' logs to `out`.
pub fn run(
    router: Router,
    binary: &Path,
    seed: u64,
    workloads: Vec<&'static Workload>,
    time: Duration,
    out: &Path,
) -> Result<Trial, Failure> {
    let binary = binary.canonicalize().map_err(cannot(format!("find {}", binary.display())))?;
    std::fs::create_dir_all(out).map_err(cannot(format!("make {}", out.display())))?;
    let menu = Menu {
        most_workloads: workloads.len(),
        workloads,
        // More than there is time for.
        episodes: time.as_secs() as usize + 1,
        outages: vec![500, 2_000, 2_000, 5_000, 5_000, 10_000, 10_000, 40_000],
        rests: vec![500, 1_000, 1_000, 3_000, 3_000, 3_000, 10_000, 10_000, 70_000],
        ..Menu::default()
    };
    let runtime = Builder::new_current_thread().enable_all().build().map_err(cannot("start a runtime"))?;
    let abandoned = router.abandoned();
    let cluster = Processes::new(router, binary, out.into());
    let trial = LocalSet::new().block_on(&runtime, async {
        let trial = tokio::select! {
            trial = trial::run(&cluster, seed, &menu, Some(Steady { time, rate: RATE })) => Some(trial),
            () = abandoned => None,
        };
        cluster.nodes().into_iter().for_each(|node| cluster.destroy(node));
        trial
    });
    runtime.shutdown_background();
    let trial = trial.ok_or("it was interrupted").map_err(cannot("finish the run"))?;
    report::write(&trial, out)?;
    Ok(trial)
}
