//! Turns memtables into files, to free memory and shorten the log.
//!
//! A memtable is first *frozen*: a new one takes the log's later groups. Once
//! the earlier groups are all applied, it cannot change and is written out.

use std::sync::Arc;

use crate::error::Result;
use crate::memtable::Memtable;
use crate::read::Source;
use crate::store::Edit;
use crate::{Seconds, Shard, Store, TableId};

/// How a call to flush ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flushed {
    /// There was nothing to write.
    Nothing,
    /// One memtable became files.
    Memtable,
    /// Writes that are in the log are not applied yet. Try again once they are.
    NotYet,
}

impl Store {
    /// Whether the memtables can take more. If not, writers should wait for a flush.
    pub fn has_room(&self) -> bool {
        self.memtable_bytes() < self.sizes.memtables
    }

    /// Whether [`Self::flush_next`] may have work to do. It is quick.
    pub fn needs_flush(&self) -> bool {
        self.memtable_bytes() >= self.sizes.memtables / 2 || self.log.overflow().is_some()
    }

    /// Whether the table's memtables hold tombstones, or cells that have expired, whose grace is over.
    pub fn has_dead_in_memory(&self, table: TableId, now: Seconds) -> bool {
        self.view(table).is_ok_and(|view| {
            view.memtables
                .iter()
                .any(|memtable| Some(memtable.summary().first_death) <= view.grace_ended(now))
        })
    }

    /// Makes what a table holds in memory due for flushing. Returns a mark for [`Self::is_flushed`].
    pub fn freeze(&self, table: TableId) -> u64 {
        self.log.between_groups(|cut| {
            self.change_views(|views| {
                if let Some(view) = views.get_mut(&table).filter(|view| view.active().first_group < cut) {
                    Arc::make_mut(view).memtables.push(Arc::new(Memtable::new(cut, self.sizes)));
                }
            });
            cut
        })
    }

    /// Whether all that a table held when it was frozen is in files now.
    pub fn is_flushed(&self, table: TableId, mark: u64) -> bool {
        self.view(table).map_or(true, |view| view.memtables[0].first_group >= mark)
    }

    /// Writes out the oldest frozen memtable, after freezing one if that is due. Blocks.
    pub fn flush_next(&self) -> Result<Flushed> {
        let _alone = self.flushing.lock();
        if self.oldest_frozen().is_none() {
            match self.table_to_freeze() {
                Some(table) => _ = self.freeze(table),
                None if self.log.overflow().is_some_and(|needed| needed <= self.log_start()) => {
                    self.save()?
                }
                None => self.recount_memtables(),
            }
        }
        let Some((cut, table, memtable)) = self.oldest_frozen() else { return Ok(Flushed::Nothing) };
        if self.log.horizon() < cut {
            return Ok(Flushed::NotYet);
        }
        let bits = Shard::bits_to_split(memtable.bytes() as u64, self.sizes.file);
        let added = self.write_files([Source::Memtable(&memtable)], bits, None)?;
        drop(memtable);
        self.install(Edit { flushed: Some(cut), ..Edit::new(table, Vec::new(), added) })?;
        Ok(Flushed::Memtable)
    }

    /// With the group at which it was cut off.
    fn oldest_frozen(&self) -> Option<(u64, TableId, Arc<Memtable>)> {
        let views = self.views.load();
        let frozen =
            views.iter().filter_map(|(&table, view)| Some((view.memtables.get(1)?.first_group, table)));
        frozen.min().map(|(cut, table)| (cut, table, views[&table].memtables[0].clone()))
    }

    fn table_to_freeze(&self) -> Option<TableId> {
        let views = self.views.load();
        let filled = views
            .iter()
            .filter_map(|(&table, view)| Some((table, view.active(), view.active().oldest_group()?)));
        let chosen = match self.log.overflow() {
            _ if self.memtable_bytes() >= self.sizes.memtables / 2 => {
                filled.max_by_key(|(_, memtable, _)| memtable.bytes())
            }
            Some(needed) => filled.filter(|&(.., oldest)| oldest < needed).min_by_key(|&(.., oldest)| oldest),
            None => None,
        };
        chosen.map(|(table, ..)| table)
    }
}
