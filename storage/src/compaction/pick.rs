//! Which files to merge: tiers of four, by density, within shards.
//!
//! A file's *density* is its size scaled up to the whole ring, so cutting output
//! into shards does not change its tier. Each tier is four times as dense as the
//! one below, and four files of a tier that overlap are merged. Denser output is
//! cut into narrower shards, so a compaction needs a few files' worth of spare
//! disk however large the table is.
//!
//! Files in which everything expires are merged only with those that expire at
//! about the same time, so that they can be dropped whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Shard;
use crate::file::TableFile;
use crate::model::Summary;

const FAN_IN: usize = 4;
/// Bounds the memory of one compaction when many files are overdue.
const MOST_INPUTS: usize = 48;
/// Files less dense than this share of a full one are all in the lowest tier.
const LOWEST_TIER: u64 = 128;
/// A TTL is spanned by between this many time windows and twice as many.
pub(super) const WINDOWS: u32 = 8;

pub(super) struct Job {
    pub inputs: Vec<Arc<TableFile>>,
    /// The shards into which the output is cut.
    pub bits: u8,
}

impl Job {
    fn merging(files: &[&Arc<TableFile>], file_size: u64) -> Self {
        let inputs: Vec<_> = files.iter().take(MOST_INPUTS).map(|&file| file.clone()).collect();
        let bytes = inputs.iter().map(|file| file.size).sum();
        // One huge partition cannot be split, so it must not shatter its neighbours either.
        let finer = Shard::bits_to_split(bytes, file_size).min(2);
        Self { bits: (inputs[0].shard().bits + finer).min(Shard::MOST_BITS), inputs }
    }
}

/// The compaction that is due in the lowest tier.
pub(super) fn due<'a>(files: impl Iterator<Item = &'a Arc<TableFile>>, file_size: u64) -> Option<Job> {
    let mut tiers: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in files {
        let density = u128::from(file.size) << file.shard().bits;
        let tier = (density / u128::from(file_size.div_ceil(LOWEST_TIER))).max(1).ilog(FAN_IN as u128);
        tiers.entry((tier, window(file.summary()))).or_default().push(file);
    }
    tiers.into_values().find_map(|mut files| {
        files.sort_by_key(|file| (file.shard(), file.number));
        nests(&files).find(|nest| depth(nest) >= FAN_IN).map(|nest| Job::merging(nest, file_size))
    })
}

/// The next step towards merging all of `files`, and whether its output is final. Wide files are
/// first cut as narrow as those under them, or one job would take in the whole table.
pub(super) fn step_of_full<'a>(
    files: impl Iterator<Item = &'a Arc<TableFile>>,
    file_size: u64,
) -> Option<(Job, bool)> {
    let mut files: Vec<_> = files.collect();
    files.sort_by_key(|file| (file.shard(), file.number));
    let nest = nests(&files).next()?;
    let (widest, narrower) = nest.split_at(nest.partition_point(|file| file.shard() == nest[0].shard()));
    let job = Job::merging(widest, file_size);
    Some(match narrower.iter().map(|file| file.shard().bits).min() {
        Some(bits) => (Job { bits, ..job }, false),
        None => (job, widest.len() <= MOST_INPUTS),
    })
}

/// When a file's data expires, coarsely. `None` if some never does.
fn window(summary: Summary) -> Option<(u32, u64)> {
    let bits = (summary.ttl / WINDOWS).max(1).ilog2();
    (summary.ttl > 0 && summary.last_death != Summary::NEVER).then_some((bits, summary.last_death.0 >> bits))
}

/// Splits files, sorted by shard, into groups of a widest file and all within its shard.
fn nests<'a, 'f>(mut files: &'a [&'f Arc<TableFile>]) -> impl Iterator<Item = &'a [&'f Arc<TableFile>]> {
    std::iter::from_fn(move || {
        let outer = files.first()?.shard();
        files.split_off(..files.partition_point(|file| outer.encloses(file.shard())))
    })
}

/// The most files of a nest that lie over one token.
fn depth(nest: &[&Arc<TableFile>]) -> usize {
    let mut open: Vec<Shard> = Vec::new();
    let depths = nest.iter().map(|file| {
        open.retain(|outer| outer.encloses(file.shard()));
        open.push(file.shard());
        open.len()
    });
    depths.max().unwrap_or(0)
}
