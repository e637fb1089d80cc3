//! A store's part in a repair: comparing replicas, mending them, and recording what was covered.
//!
//! 1. Each replica [begins](Store::begin_repair), which tells the files that it has by then from later ones.
//! 2. They [digest](Store::digest) some spans, and [`compare`] narrows those to what differs.
//! 3. What differs is [gathered](Store::gather), and each replica is [sent](Store::mend) what it lacks.
//! 4. Now all replicas have synced all that any had at the start, and each [records](Store::end_repair) that.
//!
//! Files go by *generation*: a new file has a later one than all before it, and a compaction's output
//! has the latest of its inputs'. So a generation for each range of tokens tells what a repair has
//! covered, and no timestamp plays a part in that.

mod compare;
mod coverage;
mod digest;
mod span;

use std::sync::Arc;

pub use compare::compare;
pub use coverage::Coverage;
pub(crate) use coverage::Repaired;
pub use digest::Digest;
pub use span::Span;

use crate::error::Result;
use crate::memtable::Memtable;
use crate::read::Source;
use crate::store::Edit;
use crate::{MutationRef, Seconds, Store, TableId, TokenRange};

/// One replica's side of a repair that is under way.
#[derive(Debug)]
pub struct Repair {
    table: TableId,
    ranges: Vec<TokenRange>,
    began: Repaired,
    /// The files that hold what this repair has brought.
    mended: Vec<u64>,
    /// Whether earlier repairs have covered all that the replica holds of the ranges.
    pub is_unchanged: bool,
}

impl Store {
    /// It covers what is in files now. Blocks.
    pub fn begin_repair(&self, table: TableId, ranges: Vec<TokenRange>, now: Seconds) -> Result<Repair> {
        let began =
            Repaired { generation: self.manifest.lock().next_generation(), at: now, ..Repaired::default() };
        let in_memory = self.holds_in_memory(table, &ranges)?;
        let view = self.view(table)?;
        ranges.iter().try_for_each(|range| view.check(*range.start(), *range.end()))?;
        let is_covered = |range: &TokenRange| {
            let covered = view.repaired.least_over(range);
            let mut files = view.runs.within(*range.start(), *range.end()).flatten();
            // What was only in memory when it was compared may not have outlasted a restart.
            covered > self.first_generation && files.all(|file| file.generation() <= covered)
        };
        let is_unchanged = !in_memory && ranges.iter().all(is_covered);
        Ok(Repair { table, ranges, began, mended: Vec::new(), is_unchanged })
    }

    /// Makes mutations durable and readable. They get a file of their own, so that the repair can count
    /// them as covered: else a tombstone that one replica has purged would go to and fro for ever. Blocks.
    pub fn mend<'a>(
        &self,
        repair: &mut Repair,
        mutations: impl Iterator<Item = MutationRef<'a>>,
    ) -> Result<()> {
        let memtable = Memtable::new(0, self.sizes);
        memtable.apply(0, mutations);
        self.check_space(memtable.bytes())?;
        let added = self.write_files([Source::Memtable(&memtable)], 0, None)?;
        repair.mended.extend(added.iter().map(|file| file.number));
        self.install(Edit::new(repair.table, Vec::new(), added))
    }

    /// Call it once every replica is mended. The next change of the manifest makes it durable. Blocks.
    ///
    /// Reads leave out the tombstones that it has covered from the time `from` on. If replicas began that one
    /// after another, a read in between would copy them from one to the other, and so uncover them.
    pub fn end_repair(&self, repair: &Repair, from: Seconds) -> Result<()> {
        let Repair { table, ranges, began, mended, .. } = repair;
        let mut manifest = self.manifest.lock();
        let view = self.view(*table)?;
        ranges.iter().try_for_each(|range| view.check(*range.start(), *range.end()))?;
        // What a later repair has covered may be being purged already, and these files are no part of that.
        if ranges
            .iter()
            .all(|range| view.repaired.over(range).all(|earlier| earlier.generation < began.generation))
        {
            let files = view.runs.files().filter(|file| mended.contains(&file.number));
            files.for_each(|file| file.set_generation(began.generation));
        }
        let repaired = view.repaired.changed(ranges, |last| {
            last.max(Repaired { from, earlier: last.generation_at(began.at), ..*began })
        });
        self.change_view(&mut manifest, *table, |view| view.repaired = Arc::new(repaired));
        Ok(())
    }

    /// When the range that has waited longest was last repaired. `None` if one never was.
    pub fn repaired_at(&self, table: TableId, ranges: &[TokenRange]) -> Option<Seconds> {
        let view = self.view(table).ok()?;
        let repairs = ranges.iter().flat_map(|range| view.repaired.over(range));
        repairs.map(|repaired| (repaired.generation > 0).then_some(repaired.at)).min()?
    }
}
