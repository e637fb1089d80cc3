//! What some data holds at most, so that reads can skip it and compaction can judge it.

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64;

use super::{Deletion, Partition, Row, Seconds, Timestamp};

/// The span of timestamps and lifetimes among cells, markers and deletions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Summary {
    pub oldest: Timestamp,
    pub newest: Timestamp,
    /// The first time at which anything is deleted or expires.
    pub first_death: Seconds,
    /// The time from which nothing is alive; [`Summary::NEVER`] if something does not expire.
    pub last_death: Seconds,
    /// The longest TTL.
    pub ttl: u32,
}

impl Summary {
    pub const NEVER: Seconds = Seconds(u64::MAX);
    pub const EMPTY: Self = Self {
        oldest: Timestamp(i64::MAX),
        newest: Timestamp(i64::MIN),
        first_death: Self::NEVER,
        last_death: Seconds(0),
        ttl: 0,
    };

    #[inline]
    pub fn of(partition: &Partition) -> Self {
        let mut summary = Self::EMPTY;
        summary.deletion(partition.deletion);
        if partition.has_ranges() {
            partition.ranges().for_each(|range| summary.deletion(Some(range.deletion)));
        }
        if let Some(statics) = partition.statics {
            summary.row(statics);
        }
        partition.rows().for_each(|row| summary.row(row));
        summary
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.oldest = self.oldest.min(other.oldest);
        self.newest = self.newest.max(other.newest);
        self.first_death = self.first_death.min(other.first_death);
        self.last_death = self.last_death.max(other.last_death);
        self.ttl = self.ttl.max(other.ttl);
    }

    #[inline]
    fn row(&mut self, row: Row) {
        let cells = row.cells();
        self.deletion(cells.deletion);
        if let Some(marker) = cells.marker {
            self.item(marker.timestamp, marker.expiry.map(|expiry| expiry.at));
            self.ttl = self.ttl.max(marker.expiry.map_or(0, |expiry| expiry.ttl));
        }
        for cell in cells {
            self.item(cell.timestamp, cell.dies_at());
            if let super::Content::Expiring(_, expiry) = cell.content {
                self.ttl = self.ttl.max(expiry.ttl);
            }
        }
    }

    #[inline]
    fn deletion(&mut self, deletion: Option<Deletion>) {
        if let Some(deletion) = deletion {
            self.item(deletion.timestamp, Some(deletion.at));
        }
    }

    #[inline]
    fn item(&mut self, timestamp: Timestamp, dies_at: Option<Seconds>) {
        let death = dies_at.unwrap_or(Self::NEVER);
        self.add(Self {
            oldest: timestamp,
            newest: timestamp,
            first_death: death,
            last_death: death,
            ttl: 0,
        });
    }
}

const SAMPLE: usize = 32;

/// How much a file holds, by which compaction guesses what it would gain.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub(crate) struct Census {
    pub partitions: u64,
    pub rows: u64,
    /// The rows in which something is deleted or expires, and for a sample of them, when that first happens.
    mortal: u64,
    deaths: [Seconds; SAMPLE],
    /// The rows that are deleted as a whole.
    pub deleted: u64,
    /// The deletions of partitions and of ranges.
    pub wipes: u64,
}

impl Census {
    /// About how many rows have something that has died by then.
    pub fn dead_by(&self, time: Seconds) -> f64 {
        let sample = &self.deaths[..SAMPLE.min(self.mortal as usize)];
        self.mortal as f64 * sample.iter().filter(|&&death| death <= time).count() as f64
            / sample.len().max(1) as f64
    }

    /// Counts a piece of a partition, whose summary is at hand.
    #[inline]
    pub fn count(&mut self, piece: &Partition, summary: &Summary, starts_partition: bool) {
        self.partitions += u64::from(starts_partition);
        self.rows += piece.rows().count() as u64;
        if summary.first_death == Summary::NEVER {
            return;
        }
        self.wipes += u64::from(starts_partition && piece.deletion.is_some()) + piece.ranges().count() as u64;
        for row in piece.rows().chain(piece.statics.filter(|_| starts_partition)) {
            let mut own = Summary::EMPTY;
            own.row(row);
            if own.first_death != Summary::NEVER {
                let seen = self.mortal;
                let slot =
                    if seen < SAMPLE as u64 { seen } else { xxh3_64(&seen.to_le_bytes()) % (seen + 1) };
                self.deaths.get_mut(slot as usize).into_iter().for_each(|death| *death = own.first_death);
                self.mortal += 1;
                self.deleted += u64::from(row.deletion().is_some());
            }
        }
    }
}
