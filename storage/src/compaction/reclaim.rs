//! Compactions that are worth their while only for the space that they free.
//!
//! Tiers alone would leave a small file of tombstones beside the large ones that it empties for as
//! long as nothing more is written.

use std::sync::Arc;

use super::Purge;
use super::pick::{Job, WINDOWS, step_of_full};
use crate::file::TableFile;
use crate::model::{Census, Seconds, Summary};
use crate::view::View;

/// The share of the data that must be likely to go.
const WORTHWHILE: f64 = 1.0 / 8.0;
/// After this long, a little will do, and so will any deletion of a range or a partition, which may be huge.
const OVERDUE: u64 = 86_400;
const WORTHWHILE_IF_OVERDUE: f64 = 1.0 / 64.0;
/// What has been rewritten for space rests for a second for each so many bytes, and at least [`LEAST_REST`].
const BYTES_A_SECOND: u64 = 1 << 20;
const LEAST_REST: u64 = 10;

/// The next step, and whether it is the last for its inputs.
pub(super) fn due(view: &View, purge: &Purge, file_size: u64) -> Option<(Job, bool)> {
    let until = purge.until?;
    let mortal = view.runs.files().filter(|file| file.summary().first_death != Summary::NEVER);
    mortal.into_iter().find_map(|file| {
        let summary = file.summary();
        let is_purgeable = summary.first_death <= until && purge.cleared.covers(file);
        let census = file.census();
        // What expires at about the same time is dropped as a whole.
        let is_expiring = summary.ttl > 0
            && (until.0 + 1..=until.0 + u64::from(summary.ttl / WINDOWS)).contains(&summary.last_death.0);
        if is_expiring || (!is_purgeable && census.deleted + census.wipes == 0) {
            return None;
        }
        let under = view.runs.within(file.first_token(), file.last_token()).flatten();
        let under: Vec<_> = under.filter(|other| other.summary().oldest <= summary.newest).collect();
        let total = |count: fn(Census) -> u64| {
            let part = |other: &Arc<TableFile>| {
                0.5f64.powi(file.shard().bits.saturating_sub(other.shard().bits).into())
            };
            under.iter().map(|other| count(other.census()) as f64 * part(other)).sum::<f64>().max(1.0)
        };
        let share = |rows: f64| {
            rows / total(|census| census.rows) + census.wipes as f64 / total(|census| census.partitions)
        };
        let is_worthwhile = if is_purgeable {
            let share = share(census.dead_by(until));
            let is_overdue = until.0 - summary.first_death.0 > OVERDUE;
            share >= WORTHWHILE || (is_overdue && (share >= WORTHWHILE_IF_OVERDUE || census.wipes > 0))
        } else {
            // The tombstones stay, but what they hide can go. That takes merging with a larger file.
            under.iter().any(|other| other.size > 2 * file.size)
                && share(census.deleted as f64) >= 2.0 * WORTHWHILE
        };
        let is_rested = under.iter().all(|other| other.rests_until() <= until);
        (is_worthwhile && is_rested).then(|| step_of_full(under.into_iter(), file_size))?
    })
}

/// Keeps what could not be purged from being rewritten again and again.
pub(super) fn rest(files: &[Arc<TableFile>], purge: &Purge) {
    let Seconds(until) = purge.until.unwrap_or_default();
    files
        .iter()
        .for_each(|file| file.rest_until(Seconds(until + LEAST_REST.max(file.size / BYTES_A_SECOND))));
}
