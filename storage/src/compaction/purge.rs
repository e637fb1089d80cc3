//! Drops tombstones, expired cells and dropped columns for good.
//!
//! A tombstone or an expired cell still hides older data. It goes only if its grace is over, it comes
//! from a file that every replica has, and no memtable and no file outside the compaction can hold
//! anything of its partition that is as old.

use std::sync::Arc;

use super::Purge;
use crate::error::Result;
use crate::file::TableFile;
use crate::model::{
    Bounds, Cell, Cells, ColumnId, Deletion, KeyRef, Page, Partition, PartitionWriter, Piece, RowWriter,
    Seconds, Summary, Timestamp,
};
use crate::view::View;
use crate::{Coverage, Wait};

pub(crate) struct Purger<'a> {
    view: &'a View,
    /// `None` if nothing is being dropped for good, but only left out of an answer.
    inputs: Option<&'a [Arc<TableFile>]>,
    until: Option<Seconds>,
    covered: &'a Coverage,
    now: Seconds,
    columns: &'a [ColumnId],
    void_before: Option<Timestamp>,
    wait: Wait,
    /// For the partition at hand, the oldest timestamp from which on the dead must be kept.
    kept_from: Option<Timestamp>,
    purged: Vec<u8>,
}

impl<'a> Purger<'a> {
    /// `None` if the inputs hold nothing to drop.
    pub(super) fn new(view: &'a View, inputs: &'a [Arc<TableFile>], purge: &'a Purge) -> Option<Self> {
        let Purge { until, ref cleared, ref columns, void_before } = *purge;
        let has_dead =
            |summary: Summary| Some(summary.first_death) <= until || Some(summary.oldest) < void_before;
        (inputs.iter().any(|file| has_dead(file.summary())) || !columns.is_empty()).then(|| Self {
            view,
            inputs: Some(inputs),
            until,
            covered: cleared,
            now: Summary::NEVER,
            columns,
            void_before,
            wait: Wait::ForDisk,
            kept_from: None,
            purged: Vec::new(),
        })
    }

    /// Leaves out what other replicas may have purged, so that they are not sent it again (CASSANDRA-8979).
    #[inline]
    pub fn hiding(view: &'a View, now: Seconds, wait: Wait) -> Option<Self> {
        let until = view.grace_ended(now);
        (Some(view.runs.first_death()) <= until && !view.repaired.is_empty()).then(|| Self {
            view,
            inputs: None,
            until,
            covered: &view.repaired,
            now,
            columns: &[],
            void_before: None,
            wait,
            kept_from: None,
            purged: Vec::new(),
        })
    }

    /// Call it before [`Self::purge`] for each partition, so that all its parts are judged alike.
    pub fn enter(&mut self, key: KeyRef) -> Result<()> {
        let has_dead = |summary: Summary| Some(summary.first_death) <= self.until;
        let memtables = self.view.memtables.iter().map(|memtable| (memtable, memtable.summary()));
        let memtables = memtables.filter(|&(memtable, summary)| {
            (self.inputs.is_some() || has_dead(summary)) && memtable.holds(key)
        });
        let mut oldest = memtables.map(|(_, summary)| summary.oldest).min();
        let covered = self.covered.at(key.token).generation_at(self.now);
        for file in self.view.runs.within(key.token, key.token).flatten() {
            let stays =
                self.inputs.is_some_and(|inputs| inputs.iter().all(|input| input.number != file.number));
            // Once merged, its tombstones cannot be told from others, except that none is older than it.
            let is_uncovered = file.generation() > covered && has_dead(file.summary());
            if (stays || is_uncovered) && file.may_hold(key.token, self.wait)? {
                oldest = oldest.into_iter().chain([file.summary().oldest]).min();
            }
        }
        self.kept_from = oldest;
        Ok(())
    }

    pub fn purge(&mut self, partition: Partition) -> Partition<'_> {
        let Self { until, columns, void_before, kept_from, .. } = *self;
        let keeps = |timestamp, death: Option<Seconds>| {
            Some(timestamp) >= void_before
                && (death.is_none() || death > until || kept_from.is_some_and(|oldest| oldest <= timestamp))
        };
        let keeps_deletion = |deletion: &Deletion| keeps(deletion.timestamp, Some(deletion.at));
        let keeps_cell =
            |cell: &Cell| keeps(cell.timestamp, cell.dies_at()) && !columns.contains(&cell.column);
        let copy =
            |cells: Cells, row: &mut RowWriter| cells.filter(keeps_cell).for_each(|cell| row.cell(cell));

        self.purged.clear();
        let mut writer = PartitionWriter::new(&mut self.purged, partition.deletion.filter(keeps_deletion));
        if let Some(statics) = partition.statics {
            writer.statics(|row| copy(statics.cells(), row));
        }
        writer.ranges(partition.ranges().filter(|range| keeps_deletion(&range.deletion)));
        for row in partition.rows() {
            let cells = row.cells();
            let marker =
                cells.marker.filter(|marker| keeps(marker.timestamp, marker.expiry.map(|expiry| expiry.at)));
            let deletion = cells.deletion.filter(keeps_deletion);
            copy(cells, &mut writer.row(row.clustering, marker, deletion));
        }
        Partition::of(&self.purged)
    }

    pub fn purge_page(mut self, page: Page) -> Result<Page> {
        if page.partitions().all(|(_, partition)| Some(Summary::of(&partition).first_death) > self.until) {
            return Ok(page);
        }
        let mut pieces = Vec::with_capacity(page.size());
        for (key, partition) in page.partitions() {
            self.enter(key)?;
            let kept = self.purge(partition);
            if !kept.is_empty() {
                Piece::write(&mut pieces, key, Bounds::ALL, |out| kept.encode(out));
            }
        }
        Ok(Page { pieces, ..page })
    }
}

/// The files in which everything is void, or is dead for long enough and hides nothing that stays.
pub(super) fn expired_files(view: &View, purge: &Purge) -> Vec<Arc<TableFile>> {
    if purge.void_before.is_some() {
        return view
            .runs
            .files()
            .filter(|file| Some(file.summary().newest) < purge.void_before)
            .cloned()
            .collect();
    }
    let is_dead =
        |file: &&Arc<TableFile>| Some(file.summary().last_death) <= purge.until && purge.cleared.covers(file);
    let mut expired: Vec<_> = view.runs.files().filter(is_dead).collect();
    // A file that has to stay may in turn keep others.
    loop {
        let before = expired.clone();
        expired.retain(|file| {
            let others = view.runs.files().filter(|other| file.overlaps(other));
            let staying = others.filter(|other| !before.iter().any(|gone| gone.number == other.number));
            let memtables = view.memtables.iter().map(|memtable| memtable.summary());
            staying
                .map(|other| other.summary())
                .chain(memtables)
                .all(|other| other.oldest > file.summary().newest)
        });
        if expired.len() == before.len() {
            return expired.into_iter().cloned().collect();
        }
    }
}
