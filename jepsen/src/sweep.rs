//! Runs many seeds, each in a process of its own: in an optimised build a node's panic ends the process.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::Instant;

use parking_lot::Mutex;

const PROGRESS_EVERY: u64 = 500;

/// Prints each failure as it comes, and a summary. True if all passed.
pub fn run(seeds: Range<u64>, jobs: usize) -> bool {
    let (began, first, count) = (Instant::now(), seeds.start, seeds.end - seeds.start);
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let work = || {
        for seed in std::iter::from_fn(|| seeds.lock().next()) {
            if let Some(report) = failure(seed) {
                println!("{report}");
                failed.lock().push(seed);
            }
            if (seed - first + 1) % PROGRESS_EVERY == 0 {
                eprintln!("at seed {seed} after {:.0?}", began.elapsed());
            }
        }
    };
    std::thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(work))));

    let mut failed = failed.into_inner();
    failed.sort_unstable();
    println!("{count} seeds took {:.1?}", began.elapsed());
    if !failed.is_empty() {
        println!("failed seeds: {failed:?}");
    }
    println!("{} passed, {} failed", count - failed.len() as u64, failed.len());
    failed.is_empty()
}

fn failure(seed: u64) -> Option<String> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match &replay(seed) {
        Ok(output) if output.status.success() => None,
        Ok(output) if !output.stdout.is_empty() => Some(text(&output.stdout)),
        // It died before its report, and has only logged its schedule.
        Ok(output) => Some(format!("seed {seed}:\n{}FAILED: {}\n", text(&output.stderr), output.status)),
        Err(error) => Some(format!("seed {seed}:\nFAILED: cannot start it: {error}\n")),
    }
}

/// Runs this same command for one seed.
fn replay(seed: u64) -> io::Result<Output> {
    // On Linux this is still the same program after a rebuild has replaced its file.
    let own = Some(PathBuf::from("/proc/self/exe")).filter(|own| own.exists());
    let mut command = Command::new(own.map_or_else(std::env::current_exe, Ok)?);
    command.args(std::env::args_os().skip(1)).arg(format!("--seed={seed}"));
    command.env("GYRE_LOG", "gyre_jepsen=info").output()
}
