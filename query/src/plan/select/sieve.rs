//! What lies between live rows and the result of any but a plain query: filters, groups, the limit
//! for each partition, and partitions that have only a static row.
//!
//! It sees rows only once the replicas' versions are merged. A replica's own version may be stale,
//! or fail a filter that the merged row passes (CASSANDRA-8272, CASSANDRA-19018).

use bincode::{Decode, Encode};
use gyre_storage::{KeyBytes, Slice};

use super::group::{Group, GroupState, Grouping};
use super::projection::LiveRow;
use super::query::limit;
use super::sink::Sink;
use super::{Select, keyed};
use crate::error::{Result, invalid};
use crate::expression::{Bindings, Expr, Input};
use crate::plan::filter::Filter;
use crate::plan::keys::Few;
use crate::plan::predicate::Test;

/// The least that a read asks for if few of its rows may reach the result.
const SPARSE_ROWS: u64 = 1024;
/// How many partitions a scan asks for at once while it passes over most of each.
const WIDE_PARTITIONS: u64 = 16;

/// What became of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// It was taken or passed over.
    Done,
    /// Nothing more of its partition is wanted.
    Leave,
    /// It ended a group that filled the page, so the next page starts with it.
    Postponed,
}

/// The partition under way, and how many rows of the result it has given.
pub(super) type Progress = Option<(KeyBytes, u64)>;

#[derive(Debug)]
pub(super) struct Sieve<'p> {
    plan: &'p Select,
    tests: Vec<(&'p Filter, Test)>,
    /// Of a scan whose reads cover more than these. Else empty.
    slices: Few<Slice>,
    per_partition: u64,
    pub progress: Progress,
    /// Whether the last page that was read was all of one partition, which had given enough.
    pub is_wide: bool,
    /// The group under way, and the key that it is sorted by.
    group: Option<(Group<'p>, Vec<u8>)>,
    /// That group's key, and room for the next row's.
    group_keys: [Vec<u8>; 2],
    scratch: KeyBytes,
}

/// What a [`Sieve`] has gathered from the rows so far.
#[derive(Debug, Encode, Decode)]
pub(super) struct SieveState {
    progress: Progress,
    is_wide: bool,
    group: Option<(GroupState, Vec<u8>)>,
    group_key: Vec<u8>,
}

impl SieveState {
    pub fn size(&self) -> usize {
        self.group_key.len() + self.group.as_ref().map_or(0, |(group, order)| group.size() + order.len())
    }
}

impl<'p> Sieve<'p> {
    pub fn new(
        plan: &'p Select,
        slices: Few<Slice>,
        progress: Progress,
        bindings: &Bindings,
    ) -> Result<Self> {
        let tests = plan.filters.iter().map(|filter| Ok((filter, filter.predicate.bind(bindings, false)?)));
        let per_partition = limit(&plan.per_partition_limit, "PER PARTITION LIMIT", bindings)?;
        Ok(Self {
            plan,
            tests: tests.collect::<Result<_>>()?,
            slices,
            per_partition: if plan.distinct { 1 } else { per_partition },
            progress,
            is_wide: false,
            group: None,
            group_keys: Default::default(),
            scratch: KeyBytes::default(),
        })
    }

    pub fn state(&self) -> Result<SieveState> {
        let group =
            self.group.as_ref().map(|(group, order)| group.state().map(|group| (group, order.clone())));
        let (progress, group_key) = (self.progress.clone(), self.group_keys[0].clone());
        Ok(SieveState { progress, is_wide: self.is_wide, group: group.transpose()?, group_key })
    }

    pub fn restore(&mut self, state: SieveState) -> Result<()> {
        let group = state.group.map(|(group, order)| {
            let group = self.groups().and_then(|grouping| grouping.reopen(group));
            group.map(|group| (group, order)).ok_or_else(|| invalid!("another node has grouped differently"))
        });
        self.group = group.transpose()?;
        (self.progress, self.is_wide, self.group_keys[0]) = (state.progress, state.is_wide, state.group_key);
        Ok(())
    }

    /// How many rows to read for `wanted` rows of the result.
    pub fn rows_to_read(&self, wanted: u64, is_scan: bool) -> u64 {
        match (self.tests.is_empty() && self.slices.is_empty() && self.groups().is_none(), is_scan) {
            (false, _) => wanted.max(SPARSE_ROWS),
            (true, false) => wanted.min(self.per_partition),
            (true, true) if self.is_wide => wanted.min(self.per_partition.saturating_mul(WIDE_PARTITIONS)),
            (true, true) => wanted,
        }
    }

    /// Bounds the partition keys that pass, in their encoding for order.
    pub fn keys(&self) -> Slice {
        keyed::stretch(&self.tests)
    }

    fn groups(&self) -> Option<&'p Grouping> {
        self.plan.grouping.as_ref()
    }

    #[inline]
    fn passes(&mut self, row: &LiveRow, of_partition: bool) -> Result<bool> {
        for (filter, test) in self.tests.iter().filter(|(filter, _)| filter.of_partition == of_partition) {
            let passes = match filter.subject {
                Expr::Input(Input::Cell(column)) => test.passes_with(row.cell(column), &mut self.scratch),
                _ => {
                    test.passes_with(filter.subject.evaluate(&row.bindings())?.as_deref(), &mut self.scratch)
                }
            };
            if !passes {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a row is wanted, if it is alive. Only then need its values be gathered.
    #[inline]
    pub fn admits(&mut self, row: &LiveRow) -> Result<bool> {
        let clustering = row.clustering();
        let slice = self.slices.get(self.slices.partition_point(|slice| slice.end[..] <= *clustering));
        let is_within =
            self.slices.is_empty() || slice.is_some_and(|slice| slice.bounds().contains(clustering));
        Ok(is_within && self.passes(row, false)?)
    }

    fn taken(&self) -> u64 {
        self.progress.as_ref().map_or(0, |(_, taken)| *taken)
    }

    /// Whether the partition's rows may be wanted. `header` has its key and static row.
    pub fn enter(&mut self, header: &LiveRow) -> Result<bool> {
        if self.progress.as_ref().is_none_or(|(key, _)| key[..] != *header.key) {
            self.progress = Some((header.key.into(), 0));
        }
        self.passes(header, true)
    }

    /// Whether the static row stands in for the rows of a partition that has ended.
    pub fn wants_header(&self) -> bool {
        self.plan.shows_bare_partitions && self.taken() == 0
    }

    /// Takes a live row that it [admits](Self::admits).
    pub fn take(&mut self, row: &LiveRow, sink: &mut Sink) -> Result<Fate> {
        if self.plan.distinct && self.taken() > 0 {
            return Ok(Fate::Leave);
        }
        if let Some(grouping) = self.groups() {
            let [current, next] = &mut self.group_keys;
            grouping.key(row, next)?;
            if let Some((group, _)) = self.group.as_mut().filter(|_| current == next) {
                group.add(&row.bindings())?;
                self.progress.iter_mut().for_each(|(_, taken)| *taken = (*taken).max(1));
                return Ok(Fate::Done);
            }
            std::mem::swap(current, next);
            self.close_group(&row.bindings(), sink)?;
            if sink.wanted() == 0 {
                return Ok(Fate::Postponed);
            }
        }
        if self.taken() >= self.per_partition {
            return Ok(Fate::Leave);
        }
        self.progress.iter_mut().for_each(|(_, taken)| *taken += 1);
        match self.groups() {
            Some(grouping) => {
                let order = row.clustering_prefix(self.plan.ordered)?.into();
                self.group.insert((grouping.open(Some(row))?, order)).0.add(&row.bindings())?;
            }
            None => sink.take(row, self.plan)?,
        }
        Ok(Fate::Done)
    }

    /// Whether the partition under way has given all that it may.
    pub fn has_enough(&self) -> bool {
        (self.plan.distinct || self.group.is_none()) && self.taken() >= self.per_partition
    }

    fn close_group(&mut self, bindings: &Bindings, sink: &mut Sink) -> Result<()> {
        let Some((group, order)) = self.group.take() else { return Ok(()) };
        let (summary, plan) = (group.close()?, self.plan);
        let bindings = Bindings { row: Some(&summary), ..*bindings };
        sink.put(plan, || Ok(&order[..]), |most, out| plan.projection.write_computed(&bindings, most, out))
    }

    /// There are no more rows.
    pub fn finish(&mut self, bindings: &Bindings, sink: &mut Sink) -> Result<()> {
        if let Some(grouping) = self.groups().filter(|it| it.is_total() && self.group.is_none()) {
            self.group = Some((grouping.open(None)?, Vec::new()));
        }
        self.close_group(bindings, sink)
    }
}
