//! A write to tables that are cut by time, which needs their directories seen to before and after.

use gyre_storage::{Deletion, Key, Mutation, Page, Read, Scope, Seconds};

use super::build::Output;
use super::run::Ending;
use super::sharded::{Errand, Notice};
use super::{Effect, Mutations};
use crate::plan::keys::Few;
use crate::schema::Table;
use crate::shard::{DIRECTORY, Window};

/// About the bytes of the mutations that a [`Sweep`] gives at once.
const SWEEP_BYTES: usize = 256 << 10;

/// Run each [`read`](Self::read) and [`resume`](Self::resume) with its page, then [`finish`](Self::finish).
#[derive(Debug)]
pub struct Windowed<'p> {
    pub(super) output: Output<'p>,
    pub(super) ending: Ending<'p>,
    pub(super) sweep: Sweep<'p>,
    pub(super) now: Seconds,
}

/// Gives the windows that a directory's deletion covers that deletion too, a few at a time. The
/// directory hides their rows in any case, so this only frees their space.
#[derive(Debug, Default)]
pub struct Sweep<'p>(Vec<(&'p Table, Key, Deletion, Vec<Window>)>);

fn deletion_of(window: Window, key: &Key, deletion: Deletion) -> Mutation {
    Mutation::build(window.key(key.as_ref()).as_ref(), 0, Some(deletion), |_| {})
}

impl<'p> Iterator for Sweep<'p> {
    type Item = Mutations<'p>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.0.pop_if(|(.., windows)| windows.is_empty()).is_some() {}
        let (table, key, deletion, windows) = self.0.last_mut()?;
        let left = windows.len().saturating_sub(1 + SWEEP_BYTES / (key.bytes.len() + 256));
        Some(windows.drain(left..).map(|window| (*table, deletion_of(window, key, *deletion))).collect())
    }
}

impl<'p> Windowed<'p> {
    /// If so, all that it reads and its notices need a quorum, whatever the level of the write.
    pub fn is_conditional(&self) -> bool {
        matches!(self.ending, Ending::Conditional(..))
    }

    /// The memory that it holds for the windows that it has found.
    pub fn held_bytes(&self) -> usize {
        self.sweep.0.iter().map(|(_, key, _, windows)| key.bytes.len() + size_of_val(&windows[..])).sum()
    }

    /// The next read, until none is needed.
    pub fn read(&self) -> Option<(&'p Table, Read)> {
        let Errand { table, key, slice, .. } = self.output.shards.errands.last()?;
        let (scope, slice) = (Scope::Partition(DIRECTORY.key(key.as_ref())), slice.clone());
        Some((
            table,
            Read { table: table.storage, scope, slice, reversed: false, rows: u32::MAX, now: self.now },
        ))
    }

    pub fn resume(&mut self, page: &Page) {
        let Some(mut errand) = self.output.shards.errands.pop() else { return };
        let (Errand { table, windows, key, slice, deletion }, at) = (&errand, self.now);
        for (_, directory) in page.partitions() {
            if let Some(deletion) = *deletion {
                let listed =
                    directory.rows().filter(|row| row.is_live(at)).map(|row| windows.of(row.clustering));
                self.sweep.0.push((table, key.clone(), Deletion { at, ..deletion }, listed.collect()));
            } else if let Some(deletion) = directory.deletion_over(&slice.start) {
                // The window may purge its copy, so it is given one every time.
                let mutation = deletion_of(windows.of(&slice.start), key, Deletion { at, ..deletion });
                self.output.shards.notices.push(Notice { table, mutation, listing: None });
            }
        }
        if let Some(resume) = &page.resume {
            errand.slice.start = resume.clustering.clone();
            self.output.shards.errands.push(errand);
        }
    }

    /// What to write first, the effect, and what to write after it.
    pub fn finish(mut self) -> (Few<Notice<'p>>, Effect<'p>, Sweep<'p>) {
        (
            std::mem::take(&mut self.output.shards.notices),
            self.ending.effect(self.output, self.now),
            self.sweep,
        )
    }
}
