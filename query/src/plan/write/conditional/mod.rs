//! Conditional writes: what must hold, and what is then written.
//!
//! Every bound value is checked while a [`Conditional`] is made, so deciding it cannot fail.

mod condition;
mod shape;
mod test;

use std::sync::Arc;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use gyre_storage::{
    Cell, Content, Deletion, Expiry, Key, KeyBytes, Marker, Mutation, Partition, RangeTombstone, Seconds,
    Slice, Timestamp,
};

pub(super) use self::condition::Condition;
pub(super) use self::shape::Shape;
use self::test::Test;
use super::draft::{Draft, row_finder};
use crate::error::{Result, invalid};
use crate::expression::ColumnSpec;
use crate::plan::Rows;
use crate::types::wire;

/// A change to one partition, to be made only if conditions on its rows hold.
/// It needs neither its plan nor its table.
#[derive(Clone, Debug)]
pub struct Conditional {
    draft: Draft,
    /// One for each row that has conditions, rising.
    checks: Vec<Check>,
    shape: Arc<Shape>,
}

/// What is asked of one row.
#[derive(Clone, Debug, Encode, Decode)]
pub(super) struct Check {
    clustering: KeyBytes,
    demand: Demand,
}

#[derive(Clone, Debug, Encode, Decode)]
enum Demand {
    Present,
    Absent,
    Columns(Vec<Test>),
}

/// Whether a conditional write applied, and if not, the rows that it found.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Verdict {
    pub applied: bool,
    count: usize,
    /// As in [`Rows`].
    data: Vec<u8>,
}

impl Verdict {
    pub fn into_rows(mut self) -> Rows {
        if self.count == 0 {
            wire::put_item(&mut self.data, Some(&[self.applied.into()]));
        }
        Rows { count: self.count.max(1), data: self.data, paging_state: None }
    }
}

impl Conditional {
    /// `checks` come one for each conditional statement, in any order.
    pub(super) fn new(change: Mutation, mut checks: Vec<Check>, shape: Arc<Shape>) -> Result<Self> {
        let mut mixed = false;
        checks.sort_by(|a, b| a.clustering.cmp(&b.clustering));
        checks.dedup_by(|later, first| {
            let same_row = later.clustering == first.clustering;
            match (&mut first.demand, &mut later.demand) {
                _ if !same_row => {}
                (Demand::Columns(tests), Demand::Columns(more)) => tests.append(more),
                (Demand::Present, Demand::Present) | (Demand::Absent, Demand::Absent) => {}
                _ => mixed = true,
            }
            same_row
        });
        if mixed {
            return Err(invalid!(
                "one row can have only one kind of condition: IF EXISTS, IF NOT EXISTS, or IF on columns"
            ));
        }
        Ok(Self::assemble(Draft::new(change), checks, shape))
    }

    fn assemble(mut draft: Draft, checks: Vec<Check>, shape: Arc<Shape>) -> Self {
        draft.read(checks.iter().map(|check| &check.clustering[..]));
        Self { draft, checks, shape }
    }

    pub fn key(&self) -> &Key {
        &self.draft.key
    }

    /// What must be read first, rising: the rows that conditions look at, and the single rows that it writes.
    pub fn slices(&self) -> &[Slice] {
        &self.draft.slices
    }

    /// Roughly its bytes.
    pub fn size(&self) -> usize {
        let check_size = |check: &Check| match &check.demand {
            Demand::Columns(tests) => size_of::<Check>() + tests.iter().map(Test::size).sum::<usize>(),
            Demand::Present | Demand::Absent => size_of::<Check>(),
        };
        size_of::<Self>() + self.draft.size() + self.checks.iter().map(check_size).sum::<usize>()
    }

    /// What to write, if anything, and what to tell the client.
    ///
    /// `current` is the partition as far as the slices reach; it may hold more rows.
    /// `timestamp` stamps what is written, and must follow all that the partition holds. Times to live
    /// count from `now`.
    pub fn decide(
        &self,
        current: Option<Partition<'_>>,
        timestamp: Timestamp,
        now: Seconds,
    ) -> (Option<Mutation>, Verdict) {
        let checked_rows = || {
            let mut find = row_finder(current);
            let checks = self.checks.iter();
            checks.map(move |check| {
                (check, find(&check.clustering).filter(|row| self.shape.is_live(*row, now)))
            })
        };
        let applied = checked_rows().all(|(check, row)| match &check.demand {
            Demand::Present => row.is_some(),
            Demand::Absent => row.is_none(),
            Demand::Columns(tests) => tests.iter().all(|test| test.passes(row, now)),
        });
        let mut verdict = Verdict { applied, count: 0, data: Vec::new() };
        if applied {
            return ((!self.draft.change().is_empty()).then(|| self.stamped(timestamp, now)), verdict);
        }
        for row in checked_rows().filter_map(|(_, row)| row) {
            self.shape.write_refusal(&self.key().bytes, row, now, &mut verdict.data);
            verdict.count += 1;
        }
        (None, verdict)
    }

    /// The columns of the result. `[applied]` is first, and alone unless the verdict shows rows.
    pub fn columns(&self, verdict: &Verdict) -> Vec<ColumnSpec> {
        self.shape.specs(verdict.count > 0)
    }

    /// Timestamps within the draft keep their order, so what won a merge there still does.
    fn stamped(&self, timestamp: Timestamp, now: Seconds) -> Mutation {
        let change = self.draft.change();
        let deletion = Deletion { timestamp, at: now };
        let replaces = change.rows().next().is_some();
        let wide = Deletion { timestamp: if replaces { just_before(timestamp) } else { timestamp }, at: now };
        let renew = |Expiry { ttl, .. }| Expiry { ttl, at: Seconds(now.0.saturating_add(ttl.into())) };
        let capacity = self.draft.change_size() + 8 * self.slices().len();
        Mutation::build(self.key().as_ref(), capacity, change.deletion.map(|_| wide), |partition| {
            partition.ranges(change.ranges().map(|range| RangeTombstone { deletion: wide, ..range }));
            for row in change.rows() {
                let cells = row.cells();
                let marker =
                    cells.marker.map(|marker| Marker { timestamp, expiry: marker.expiry.map(renew) });
                let mut writer = partition.row(row.clustering, marker, cells.deletion.map(|_| deletion));
                for cell in cells {
                    let content = match cell.content {
                        Content::Value(value) => Content::Value(value),
                        Content::Expiring(value, expiry) => Content::Expiring(value, renew(expiry)),
                        Content::Deleted(_) => Content::Deleted(now),
                    };
                    writer.cell(Cell { timestamp, content, ..cell });
                }
            }
        })
    }
}

/// When a conditional batch deletes a range or the partition. That covers all that is older than the
/// batch and nothing that it writes, so it can replace what it deletes (CASSANDRA-6069).
pub(super) fn just_before(timestamp: Timestamp) -> Timestamp {
    Timestamp(timestamp.0.saturating_sub(1))
}

impl Encode for Conditional {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        (&self.draft, &self.checks, &self.shape).encode(encoder)
    }
}

impl<C> Decode<C> for Conditional {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Decode::decode(decoder).map(|(draft, checks, shape)| Self::assemble(draft, checks, shape))
    }
}

bincode::impl_borrow_decode!(Conditional);
