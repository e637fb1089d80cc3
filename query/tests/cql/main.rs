//! Tests CQL through the crate's public interface, over tables in memory.

mod allocations;
mod database;
mod describe;
mod drafts;
mod hostile;
mod interface;
mod scripts;
mod shards;
mod slices;
mod values;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run. `PROPTEST_CASES` asks for more of them.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
