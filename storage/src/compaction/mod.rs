//! Merges files, so that reads consult few and overwritten data frees its space.
//!
//! [`pick`] chooses, [`purge`] decides what may be dropped for good, and the
//! manifest swaps inputs for outputs in one step.

mod pick;
mod purge;

use std::collections::BTreeSet;
use std::sync::Arc;

use gyre_ring::Token;

use crate::error::Result;
use crate::file::TableFile;
use crate::read::Source;
use crate::store::Edit;
use crate::view::{Runs, View};
use crate::{ColumnId, Seconds, Store, TableId};
use pick::Job;
pub(crate) use purge::Purger;

/// What compaction may drop from a table for good.
#[derive(Clone, Debug, Default)]
pub struct Purge {
    /// Tombstones made, and cells that expired, up to this time. `None` unless every replica is
    /// known to have them: one that missed a deletion would bring the data back.
    pub until: Option<Seconds>,
    /// Columns that no longer exist.
    pub columns: Vec<ColumnId>,
}

impl Store {
    /// Does one compaction of a table, if one is due, and tells whether it did. Blocks.
    pub fn compact_next(&self, table: TableId, purge: &Purge) -> Result<bool> {
        let _alone = self.compacting.lock();
        let view = self.view(table)?;
        let expired = purge::expired_files(&view, purge);
        if !expired.is_empty() {
            self.install(Edit { table, removed: expired, added: Vec::new(), flushed: None })?;
            return Ok(true);
        }
        match pick::due(view.runs.files(), self.sizes.file) {
            Some(job) => self.run(table, &view, job, purge).map(|_| true),
            None => Ok(false),
        }
    }

    /// Merges all the files that a table has now, a shard at a time. Blocks.
    pub fn compact_fully(&self, table: TableId, purge: &Purge) -> Result<()> {
        let _alone = self.compacting.lock();
        let mut pending: BTreeSet<u64> = self.view(table)?.runs.files().map(|file| file.number).collect();
        loop {
            let view = self.view(table)?;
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
        self.install(Edit { table, removed: job.inputs, added: added.clone(), flushed: None })?;
        Ok(added)
    }
}
