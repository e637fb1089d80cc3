//! Merges files, so that reads consult few and overwritten data frees its space.
//!
//! [`pick`] and [`reclaim`] choose, [`purge`] decides what may be dropped for good, and the
//! manifest swaps inputs for outputs in one step.

mod pick;
mod purge;
mod reclaim;

use std::collections::BTreeSet;
use std::sync::Arc;

use gyre_ring::Token;

use crate::error::Result;
use crate::file::TableFile;
use crate::read::Source;
use crate::repair::Repaired;
use crate::store::Edit;
use crate::transfer::complement;
use crate::view::{Runs, View};
use crate::{ColumnId, Coverage, Seconds, Store, TableId, Timestamp, TokenRange};
use pick::Job;
pub(crate) use purge::Purger;

/// What compaction may drop from a table for good.
#[derive(Clone, Debug, Default)]
pub struct Purge {
    /// Tombstones made, and cells that expired, up to this time.
    pub until: Option<Seconds>,
    /// But only from these files: a replica that missed a deletion would bring the data back.
    pub cleared: Arc<Coverage>,
    /// Everything with an earlier timestamp goes, dead or not.
    pub void_before: Option<Timestamp>,
    /// Columns that no longer exist.
    pub columns: Vec<ColumnId>,
}

impl Store {
    /// The files that may be purged once no write that is under way by now can arrive any more.
    /// The store is a replica of `owned`, and if `is_sole`, there is no other. Blocks.
    pub fn clearance(
        &self,
        table: TableId,
        owned: &[TokenRange],
        is_sole: bool,
        now: Seconds,
    ) -> Result<Coverage> {
        let generation = self.manifest.lock().generation;
        let repaired = self.view(table)?.repaired.clone();
        let foreign = if is_sole { vec![Token::MIN..=Token::MAX] } else { complement(owned) };
        // Nothing is purged here while reads on other replicas still show it.
        let effective = |repaired: Repaired| Repaired { generation: repaired.generation_at(now), ..repaired };
        Ok(repaired.changed(&[Token::MIN..=Token::MAX], effective).set(&foreign, generation))
    }

    /// Whether `cleared` would let something be purged that `purge` does not.
    pub fn gains_by(&self, table: TableId, purge: &Purge, cleared: &Coverage) -> bool {
        let gains = |file: &Arc<TableFile>| {
            Some(file.summary().first_death) <= purge.until
                && cleared.covers(file)
                && !purge.cleared.covers(file)
        };
        self.view(table).is_ok_and(|view| view.runs.files().any(gains))
    }

    /// Does one compaction of a table, if one is due, and tells whether it did. Blocks.
    pub fn compact_next(&self, table: TableId, purge: &Purge) -> Result<bool> {
        let _alone = self.compacting.lock();
        let view = self.view(table)?;
        let expired = purge::expired_files(&view, purge);
        if !expired.is_empty() {
            self.install(Edit::new(table, expired, Vec::new()))?;
            return Ok(true);
        }
        if let Some(job) = pick::due(view.runs.files(), self.sizes.file) {
            return self.run(table, &view, job, purge).map(|_| true);
        }
        let Some((job, is_final)) = reclaim::due(&view, purge, self.sizes.file) else { return Ok(false) };
        let outputs = self.run(table, &view, job, purge)?;
        if is_final {
            reclaim::rest(&outputs, purge);
        }
        Ok(true)
    }

    /// Merges all the files that a table has now, a shard at a time. Blocks.
    pub fn compact_fully(&self, table: TableId, purge: &Purge) -> Result<()> {
        let _alone = self.compacting.lock();
        let mut pending: BTreeSet<u64> = self.view(table)?.runs.files().map(|file| file.number).collect();
        loop {
            let view = self.view(table)?;
            view.check(Token::MIN, Token::MAX)?;
            let files = view.runs.files().filter(|file| pending.contains(&file.number));
            let Some((job, is_final)) = pick::step_of_full(files, self.sizes.file) else { return Ok(()) };
            job.inputs.iter().for_each(|file| _ = pending.remove(&file.number));
            let outputs = self.run(table, &view, job, purge)?;
            pending.extend(outputs.iter().filter(|_| !is_final).map(|file| file.number));
        }
    }

    fn run(&self, table: TableId, view: &View, job: Job, purge: &Purge) -> Result<Vec<Arc<TableFile>>> {
        let inputs = Runs::new(job.inputs.clone());
        let sources = inputs.within(Token::MIN, Token::MAX).map(Source::Run);
        let added = self.write_files(sources, job.bits, Purger::new(view, &job.inputs, purge))?;
        self.install(Edit::new(table, job.inputs, added.clone()))?;
        Ok(added)
    }
}
