//! Conditional writes: what must hold, and what is then written.
//!
//! Every bound value is checked while a [`Conditional`] is made, so deciding it can fail only
//! on an index that a list does not have, or a sum that grows too large.

mod condition;
mod shape;

use std::sync::Arc;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use gyre_storage::{
    Cell, ColumnId, Content, Deletion, Expiry, Key, KeyBytes, Marker, Mutation, Partition, RangeTombstone,
    Row, RowWriter, Seconds, Slice, Timestamp,
};

pub(super) use self::condition::Condition;
pub(super) use self::shape::Shape;
use super::draft::{Draft, STATIC_ROW, UNSTAMPED, just_before, row_finder};
use super::list::ListEdit;
use crate::error::{Error, Result, invalid};
use crate::expression::ColumnSpec;
use crate::plan::Rows;
use crate::plan::predicate::Test;
use crate::types::{cells, wire};

/// A change to one partition, to be made only if conditions on its rows hold.
/// It needs neither its plan nor its table.
#[derive(Clone, Debug)]
pub struct Conditional {
    draft: Draft,
    edits: Vec<ListEdit>,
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
    Columns(Vec<(ColumnId, Test)>),
}

/// Whether a conditional write applied, and if not, the rows that it found.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Verdict {
    pub applied: bool,
    count: usize,
    /// As in [`Rows`].
    data: Vec<u8>,
    /// Why it could not be made, although its conditions held.
    refusal: Option<String>,
}

impl Verdict {
    pub fn into_rows(mut self) -> Result<Rows> {
        if let Some(refusal) = self.refusal {
            return Err(Error::Invalid(refusal));
        }
        if self.count == 0 {
            wire::put_item(&mut self.data, Some(&[self.applied.into()]));
        }
        Ok(Rows { count: self.count.max(1), data: self.data, ..Rows::default() })
    }
}

impl Conditional {
    /// `checks` come in any order, and may be several for a row.
    pub(super) fn new(
        change: Mutation,
        edits: Vec<ListEdit>,
        mut checks: Vec<Check>,
        shape: Arc<Shape>,
    ) -> Result<Self> {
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
        Ok(Self::assemble(Draft::new(change), edits, checks, shape))
    }

    fn assemble(mut draft: Draft, edits: Vec<ListEdit>, checks: Vec<Check>, shape: Arc<Shape>) -> Self {
        draft.read(
            checks
                .iter()
                .map(|check| &check.clustering[..])
                .chain(edits.iter().map(|edit| &edit.clustering[..])),
        );
        Self { draft, edits, checks, shape }
    }

    pub fn key(&self) -> &Key {
        &self.draft.key
    }

    /// What must be read first, rising: the rows that conditions look at, and the single rows that it writes.
    pub fn slices(&self) -> &[Slice] {
        &self.draft.slices
    }

    /// Whether it needs the partition's first live row as well, to show if it fails.
    pub fn shows_first_row(&self) -> bool {
        self.shape.has_statics && self.checks.iter().all(|check| &check.clustering[..] == STATIC_ROW)
    }

    /// Roughly its bytes.
    pub fn size(&self) -> usize {
        let check_size = |check: &Check| match &check.demand {
            Demand::Columns(tests) => {
                size_of::<Check>() + tests.iter().map(|(_, test)| test.size()).sum::<usize>()
            }
            Demand::Present | Demand::Absent => size_of::<Check>(),
        };
        size_of::<Self>()
            + self.draft.size()
            + self.edits.iter().map(ListEdit::size).sum::<usize>()
            + self.checks.iter().map(check_size).sum::<usize>()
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
        let is_live = |row: &Row| self.shape.is_live(*row, now);
        let is_static = |check: &Check| self.shape.has_statics && &check.clustering[..] == STATIC_ROW;
        let statics = current.and_then(|partition| partition.statics).filter(is_live);
        let checked_rows = || {
            let mut find = row_finder(current);
            let checks = self.checks.iter();
            checks.map(move |it| {
                (it, if is_static(it) { statics } else { find(&it.clustering).filter(is_live) })
            })
        };
        let applied = checked_rows().all(|(check, row)| match &check.demand {
            Demand::Present => row.is_some(),
            Demand::Absent => row.is_none(),
            Demand::Columns(tests) => tests.iter().all(|(column, test)| passes(test, row, *column, now)),
        });
        let mut verdict = Verdict { applied, count: 0, data: Vec::new(), refusal: None };
        if applied {
            return match self.change(current, timestamp, now) {
                Ok(change) => (change, verdict),
                Err(error) => (None, Verdict { applied: false, refusal: Some(error.to_string()), ..verdict }),
            };
        }
        let mut shown: Vec<_> =
            checked_rows().filter(|(it, row)| !is_static(it) && row.is_some()).map(|it| it.1).collect();
        if self.shows_first_row() {
            // Only the first was asked for: later rows come by chance, where replicas differ.
            let first = current.and_then(|partition| partition.rows().find(|row| row.is_live(now)));
            shown.extend(first.filter(is_live).map(Some));
        }
        if shown.is_empty() && statics.is_some() {
            shown.push(None);
        }
        for row in shown {
            self.shape.write_refusal(&self.key().bytes, statics, row, now, &mut verdict.data);
            verdict.count += 1;
        }
        (None, verdict)
    }

    fn change(
        &self,
        current: Option<Partition>,
        timestamp: Timestamp,
        now: Seconds,
    ) -> Result<Option<Mutation>> {
        let mut change = self.stamped(timestamp, now);
        if !self.edits.is_empty() {
            let edited =
                self.edits.iter().map(|edit| edit.finish(self.key(), current, timestamp, timestamp, now));
            change =
                Mutation::merge(edited.chain([Ok(change)]).collect::<Result<_>>()?).expect("there is a part");
        }
        Ok(Some(change).filter(|change| !change.as_ref().partition().is_empty()))
    }

    /// The columns of the result. `[applied]` is first, and alone unless the verdict shows rows.
    pub fn columns(&self, verdict: &Verdict) -> Vec<ColumnSpec> {
        self.shape.specs(verdict.count > 0)
    }

    /// Timestamps within the draft keep their order, so what won a merge there still does.
    fn stamped(&self, timestamp: Timestamp, now: Seconds) -> Mutation {
        let change = self.draft.change();
        let deletion = Deletion { timestamp, at: now };
        let replaces = change.rows().next().is_some() || change.statics.is_some() || !self.edits.is_empty();
        let wide = Deletion { timestamp: if replaces { just_before(timestamp) } else { timestamp }, at: now };
        let capacity = self.draft.change_size() + 8 * self.slices().len();
        Mutation::build(self.key().as_ref(), capacity, change.deletion.map(|_| wide), |partition| {
            if let Some(statics) = change.statics {
                partition.statics(|writer| self.stamp_cells(statics, timestamp, now, writer));
            }
            partition.ranges(change.ranges().map(|range| RangeTombstone { deletion: wide, ..range }));
            for row in change.rows() {
                let marker =
                    row.marker().map(|it| Marker { timestamp, expiry: it.expiry.map(|it| renew(it, now)) });
                let mut writer = partition.row(row.clustering, marker, row.deletion().map(|_| deletion));
                self.stamp_cells(row, timestamp, now, &mut writer);
            }
        })
    }

    /// The places of new list elements follow the timestamp, so lists are in the order of agreement,
    /// whatever the coordinators' clocks say (scylladb#7116).
    fn stamp_cells(&self, row: Row, timestamp: Timestamp, now: Seconds, writer: &mut RowWriter) {
        let mut last = None;
        for cell in row.cells() {
            let content = match cell.content {
                Content::Value(value) => Content::Value(value),
                Content::Expiring(value, expiry) => Content::Expiring(value, renew(expiry, now)),
                Content::Deleted(_) => Content::Deleted(now),
            };
            let timestamp = if cell.timestamp < UNSTAMPED { just_before(timestamp) } else { timestamp };
            let in_list = cell.path.filter(|_| self.shape.lists.binary_search(&cell.column).is_ok());
            let place = in_list.map(|path| (cell.column, cells::retimed(path, timestamp)));
            // Only places that a peer made up can fall out of order.
            if place.is_none() || place > last {
                let path = place.as_ref().map(|(_, path)| &path[..]).or(cell.path);
                writer.cell(Cell { column: cell.column, path, timestamp, content });
                last = place;
            }
        }
    }
}

fn renew(Expiry { ttl, .. }: Expiry, now: Seconds) -> Expiry {
    Expiry { ttl, at: Seconds(now.0.saturating_add(ttl.into())) }
}

fn passes(test: &Test, row: Option<Row>, column: ColumnId, now: Seconds) -> bool {
    let mut item = Vec::new();
    cells::put_column(row, column, &test.ty, now, &mut item).is_ok()
        && wire::take_item(&mut &item[..]).is_ok_and(|value| test.passes(value))
}

impl Encode for Conditional {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        (&self.draft, &self.edits, &self.checks, &self.shape).encode(encoder)
    }
}

impl<C> Decode<C> for Conditional {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Decode::decode(decoder)
            .map(|(draft, edits, checks, shape)| Self::assemble(draft, edits, checks, shape))
    }
}

bincode::impl_borrow_decode!(Conditional);
