//! Reads every lane, and merges the rows as far as all lanes reach.

use std::collections::VecDeque;

use gyre_storage::{KeyBytes, KeyRef, Page, Position, Read, Scope, Slice};

use super::{CONCURRENT_SHARDS, Gather, Step};
use crate::error::Result;
use crate::shard::Lane;

/// Once it holds more than this, it keeps just the first half of that.
const MOST_BYTES: usize = 4 << 20;
/// A smaller page that lacks rows was cut short by the end of a range, or by tombstones.
const FULL_PAGE: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Merge {
    shards: u16,
    /// Falls once rows have turned out to be large.
    most_rows: u32,
    /// The lanes that are being read, and those that wait.
    asked: Vec<Lane>,
    waiting: VecDeque<(Lane, Read)>,
    /// A page without a lane is merged already.
    pages: Vec<(Option<Lane>, Page)>,
    /// The nearest place where a lane has more.
    horizon: Option<Position>,
}

pub(super) fn is_one_row(slice: &Slice) -> bool {
    slice.end == KeyBytes::after(&slice.start)
}

/// Whether a row at this place comes before `horizon`, or a lane that has reached it has yet to reach that.
fn is_before(read: &Read, place: (KeyRef, &[u8]), horizon: &Option<Position>) -> bool {
    horizon
        .as_ref()
        .is_none_or(|horizon| (place < (horizon.key.as_ref(), &horizon.clustering)) != read.reversed)
}

impl Merge {
    pub fn new(shards: u16) -> Self {
        let (asked, waiting, pages) = Default::default();
        Self { shards, most_rows: u32::MAX, asked, waiting, pages, horizon: None }
    }

    fn ask(&mut self) -> Vec<Read> {
        let reads;
        (self.asked, reads) = self.waiting.drain(..self.waiting.len().min(CONCURRENT_SHARDS)).unzip();
        reads
    }

    /// Merges all its pages into one, of about `most_bytes` at most.
    fn merge(&mut self, read: &Read, most_bytes: usize) -> Page {
        let (pages, mut rows) = (std::mem::take(&mut self.pages), Vec::new());
        for (lane, page) in &pages {
            for (key, partition) in page.partitions() {
                let Some(key) = lane.map_or(Some(key), |lane| lane.logical(key, &read.scope)) else {
                    continue;
                };
                let near =
                    partition.rows().filter(|row| is_before(read, (key, row.clustering), &self.horizon));
                rows.extend(near.filter(|row| row.is_live(read.now)).map(|row| (key, row)));
            }
        }
        rows.sort_by_key(|&(key, row)| (key, row.clustering));
        if read.reversed {
            rows.reverse();
        }
        let mut bytes = 0;
        let last = rows.iter().position(|(_, row)| {
            bytes += row.size();
            bytes > most_bytes
        });
        if let Some(last) = last {
            let (key, row) = rows[last];
            let edge = if read.reversed { row.clustering.into() } else { KeyBytes::after(row.clustering) };
            (self.horizon, self.most_rows) = (Some(Position::new(key, &edge)), last as u32 + 1);
            rows.truncate(last + 1);
        }
        if read.reversed {
            rows.reverse();
        }
        Page::of_rows(&rows, self.horizon.clone())
    }
}

impl Gather for Merge {
    fn start(&mut self, read: &Read) -> Result<Vec<Read>> {
        // Three standard deviations above a lane's share, so that one round nearly always gives enough.
        let wanted = read.rows.min(self.most_rows);
        let share = wanted.div_ceil(self.shards.into());
        let rows = wanted.min(share + 3 * share.isqrt() + 2);
        let is_point = matches!(read.scope, Scope::Partition(_)) && is_one_row(&read.slice);
        let only = is_point.then(|| Lane::of_row(&read.slice.start, self.shards));
        let lanes = Lane::all(self.shards).filter(|&lane| only.is_none_or(|only| only == lane));
        self.waiting
            .extend(lanes.map(|lane| (lane, Read { scope: lane.scope(&read.scope), rows, ..read.clone() })));
        self.horizon = None;
        Ok(self.ask())
    }

    fn resume(&mut self, read: &Read, answers: Vec<(Read, Page)>, rest: Vec<Read>) -> Result<Step> {
        self.waiting.extend(self.asked.drain(answers.len()..).zip(rest));
        for (lane, (mut own, mut page)) in std::mem::take(&mut self.asked).into_iter().zip(answers) {
            if let Some(resume) = page.resume.take()
                && let Some(reached) = lane.logical_position(&resume, &read.scope)
                && is_before(read, (reached.key.as_ref(), &reached.clustering), &self.horizon)
            {
                let rows = page.partitions().flat_map(|(_, partition)| partition.rows());
                own.rows = own.rows.saturating_sub(rows.filter(|row| row.is_live(read.now)).count() as u32);
                // A lane that lags would have all that the others sent beyond it read again.
                if own.rows > 0 && page.size() < FULL_PAGE {
                    own.resume(resume);
                    self.waiting.push_back((lane, own));
                } else {
                    self.horizon = Some(reached);
                }
            }
            self.pages.extend((page.size() > 0).then_some((Some(lane), page)));
        }
        if self.waiting.is_empty() {
            return Ok(Step::Done(self.merge(read, MOST_BYTES)));
        }
        if self.held_bytes() > MOST_BYTES {
            self.pages = vec![(None, self.merge(read, MOST_BYTES / 2))];
        }
        Ok(Step::Ask(self.ask()))
    }

    fn held_bytes(&self) -> usize {
        self.pages.iter().map(|(_, page)| page.size()).sum()
    }
}
