//! Drops tombstones, expired cells and dropped columns for good.
//!
//! A tombstone or an expired cell still hides older data. It goes only if the
//! caller allows it, and no memtable and no file outside the compaction can hold
//! anything of its partition that is as old.

use std::sync::Arc;

use super::Purge;
use crate::error::Result;
use crate::file::TableFile;
use crate::model::{
    Cell, Cells, Deletion, KeyRef, Partition, PartitionWriter, RowWriter, Seconds, Timestamp,
};
use crate::view::View;

pub(crate) struct Purger<'a> {
    view: &'a View,
    inputs: &'a [Arc<TableFile>],
    purge: &'a Purge,
    /// For the partition at hand, the oldest timestamp that may lie elsewhere.
    oldest_elsewhere: Option<Timestamp>,
    purged: Vec<u8>,
}

impl<'a> Purger<'a> {
    /// `None` if the inputs hold nothing to drop.
    pub(super) fn new(view: &'a View, inputs: &'a [Arc<TableFile>], purge: &'a Purge) -> Option<Self> {
        let has_dead = inputs.iter().any(|file| Some(file.summary().first_death) <= purge.until);
        (has_dead || !purge.columns.is_empty()).then(|| Self {
            view,
            inputs,
            purge,
            oldest_elsewhere: None,
            purged: Vec::new(),
        })
    }

    /// Call it before [`Self::purge`] for each partition, so that all its parts are judged alike.
    pub fn enter(&mut self, key: KeyRef) -> Result<()> {
        let memtables = self.view.memtables.iter().filter(|memtable| memtable.holds(key));
        let mut oldest = memtables.map(|memtable| memtable.summary().oldest).min();
        for file in self.view.runs.within(key.token, key.token).flatten() {
            if !self.inputs.iter().any(|input| input.number == file.number) && file.may_hold(key.token)? {
                oldest = oldest.into_iter().chain([file.summary().oldest]).min();
            }
        }
        self.oldest_elsewhere = oldest;
        Ok(())
    }

    pub fn purge(&mut self, partition: Partition) -> Partition<'_> {
        let Self { purge, oldest_elsewhere, .. } = *self;
        let keeps = |timestamp, death: Option<Seconds>| {
            death.is_none()
                || death > purge.until
                || oldest_elsewhere.is_some_and(|oldest| oldest <= timestamp)
        };
        let keeps_deletion = |deletion: &Deletion| keeps(deletion.timestamp, Some(deletion.at));
        let keeps_cell =
            |cell: &Cell| keeps(cell.timestamp, cell.dies_at()) && !purge.columns.contains(&cell.column);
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
}

/// The files in which everything is dead for long enough, and hides nothing that stays.
pub(super) fn expired_files(view: &View, purge: &Purge) -> Vec<Arc<TableFile>> {
    let mut expired: Vec<_> =
        view.runs.files().filter(|file| Some(file.summary().last_death) <= purge.until).collect();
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
