//! Loads the same rows into Gyre's store, fjall and sled, reads them back, and prints the CPU
//! time of the whole process for each row. See the README for the method.

mod fjall_store;
mod gyre_store;
mod rows;
mod sled_store;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rows::Row;

/// The server's allocator, for all three.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROWS_TO_A_SYNC: u32 = 128;

/// Gyre's store beside fjall and sled, in CPU time for each row
#[derive(Parser)]
struct Options {
    /// Rows to write, and point reads to make
    #[arg(long, default_value_t = 5_000_000, value_parser = clap::value_parser!(u32).range(1..))]
    rows: u32,
    /// Stores to run, in this order
    #[arg(long, value_delimiter = ',', default_value = "gyre,fjall,sled")]
    only: Vec<Engine>,
    /// MiB for memtables; one is flushed at half of this
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u16).range(2..=768))]
    memtables: u16,
    /// MiB for the cache; sled gets the memtables' part too
    #[arg(long, default_value_t = 256)]
    cache: u16,
    /// Make the second half of each column repeat the first, instead of being random
    #[arg(long)]
    compressible: bool,
    /// Where the data goes meanwhile; on a file system in memory, syncs cost nothing
    #[arg(long, default_value = ".")]
    directory: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Engine {
    Gyre,
    Fjall,
    Sled,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot use the data directory: {0}")]
    Directory(#[from] std::io::Error),
    #[error("cannot read the process's CPU time: {0}")]
    Clock(#[from] nix::Error),
    #[error("Gyre failed: {0}")]
    Gyre(#[from] gyre_storage::Error),
    #[error("fjall failed: {0}")]
    Fjall(#[from] fjall::Error),
    #[error("sled failed: {0}")]
    Sled(#[from] sled::Error),
    #[error("row {0} did not come back as it was written")]
    WrongRow(u32),
}

/// In bytes.
#[derive(Clone, Copy)]
struct Memory {
    memtables: usize,
    cache: usize,
}

trait Store: Sized {
    fn open(directory: &Path, memory: Memory) -> Result<Self, Error>;
    /// Returns once the rows are durable and readable.
    fn write(&mut self, rows: impl Iterator<Item = Row>) -> Result<(), Error>;
    /// Returns once everything is in files and no compaction is due.
    fn settle(&mut self) -> Result<(), Error>;
    /// Reads the row's key, and compares every byte of the answer.
    fn holds(&self, row: &Row) -> Result<bool, Error>;
}

/// Microseconds for each row.
struct Cost {
    cpu: f64,
    wall: f64,
}

fn cpu_microseconds() -> Result<i64, Error> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds())
}

fn cost(rows: u32, work: impl FnOnce() -> Result<(), Error>) -> Result<Cost, Error> {
    let (cpu, wall) = (cpu_microseconds()?, Instant::now());
    work()?;
    let (cpu, wall) = (cpu_microseconds()? - cpu, wall.elapsed().as_micros());
    Ok(Cost { cpu: cpu as f64 / f64::from(rows), wall: wall as f64 / f64::from(rows) })
}

/// Some machines evict idle pages although memory is free, which would make a test of the disk.
fn fill_page_cache(path: &Path) -> std::io::Result<()> {
    if path.is_dir() {
        return path.read_dir()?.try_for_each(|entry| fill_page_cache(&entry?.path()));
    }
    // A store may delete a file meanwhile.
    let Ok(mut file) = std::fs::File::open(path) else { return Ok(()) };
    std::io::copy(&mut file, &mut std::io::sink()).map(drop)
}

/// The cost of a write and of a read.
fn measure<S: Store>(options: &Options) -> Result<[Cost; 2], Error> {
    let Options { rows, memtables, cache, compressible, .. } = *options;
    let directory = tempfile::tempdir_in(&options.directory)?;
    let memory = Memory { memtables: usize::from(memtables) << 20, cache: usize::from(cache) << 20 };
    let mut store = S::open(directory.path(), memory)?;
    let row = |number| Row::new(number, compressible);

    let write = cost(rows, || {
        for first in (0..rows).step_by(ROWS_TO_A_SYNC as usize) {
            store.write((first..rows.min(first.saturating_add(ROWS_TO_A_SYNC))).map(row))?;
        }
        store.settle()
    })?;
    fill_page_cache(directory.path())?;
    let mut random = fastrand::Rng::with_seed(1);
    let read = cost(rows, || {
        for number in (0..rows).map(|_| random.u32(..rows)) {
            if !store.holds(&row(number))? {
                return Err(Error::WrongRow(number));
            }
        }
        Ok(())
    })?;
    Ok([write, read])
}

fn run(options: &Options) -> Result<(), Error> {
    println!("{} rows of {} bytes, {ROWS_TO_A_SYNC} to a sync; µs a row\n", options.rows, size_of::<Row>());
    println!("| Store | Write, CPU | Read, CPU | Write, wall | Read, wall |\n|---|---|---|---|---|");
    let mut costs = Vec::new();
    for &engine in &options.only {
        let [write, read] = match engine {
            Engine::Gyre => measure::<gyre_store::Gyre>(options)?,
            Engine::Fjall => measure::<fjall_store::Fjall>(options)?,
            Engine::Sled => measure::<sled_store::Sled>(options)?,
        };
        println!(
            "| {engine:?} | {:.2} | {:.2} | {:.2} | {:.2} |",
            write.cpu, read.cpu, write.wall, read.wall
        );
        costs.push((engine, write.cpu, read.cpu));
    }
    if let Some(&(_, own_write, own_read)) = costs.iter().find(|cost| cost.0 == Engine::Gyre) {
        println!();
        for (engine, write, read) in costs.iter().filter(|cost| cost.0 != Engine::Gyre) {
            let (writes, reads) = (write / own_write, read / own_read);
            println!(
                "In a CPU-second Gyre does {writes:.2}× the writes and {reads:.2}× the reads of {engine:?}."
            );
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
