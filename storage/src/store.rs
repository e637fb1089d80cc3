//! One node's tables: opening them, writing, reading, and changing which files they have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;
use gyre_ring::Token;
use parking_lot::Mutex;

use crate::compaction::Purger;
use crate::disk::{Disk, Wait};
use crate::error::{Doing, Error, Result};
use crate::file::{Cache, TableFile};
use crate::log::{self, Batch, Log};
use crate::manifest::{Entry, Manifest};
use crate::space::Space;
use crate::view::{Runs, View};
use crate::{Page, Read, Record, Sizes, TableId, read};

type Views = BTreeMap<TableId, Arc<View>>;

/// A durable sorted store, shared by all threads.
///
/// It has no threads of its own. Methods that say that they block belong on a helper thread;
/// the others touch only memory and the page cache.
pub struct Store {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) sizes: Sizes,
    pub(crate) log: Log,
    pub(crate) cache: Arc<Cache>,
    pub(crate) views: ArcSwap<Views>,
    pub(crate) next_file: AtomicU64,
    pub(crate) closing: AtomicBool,
    pub(crate) flushing: Mutex<()>,
    pub(crate) compacting: Mutex<()>,
    /// Held while the manifest is written, and until the views agree with it.
    pub(crate) manifest: Mutex<Manifest>,
    pub(crate) changing_views: Mutex<()>,
    pub(crate) memtable_bytes: AtomicIsize,
    pub(crate) space: Space,
    /// The manifest's when the store was opened.
    pub(crate) first_generation: u64,
}

/// A batch that is durable and not yet readable. Only this can be applied.
#[must_use = "until it is applied, no memtable can be flushed"]
pub struct Synced {
    group: u64,
    batch: Batch,
}

/// One step in the life of a table's files.
pub(crate) struct Edit {
    pub table: TableId,
    pub removed: Vec<Arc<TableFile>>,
    pub added: Vec<Arc<TableFile>>,
    /// Set if the added files hold the oldest memtable, which was cut off at this group.
    pub flushed: Option<u64>,
    /// Whether the removed files stay on the disk.
    pub sets_aside: bool,
}

impl Edit {
    pub fn new(table: TableId, removed: Vec<Arc<TableFile>>, added: Vec<Arc<TableFile>>) -> Self {
        Self { table, removed, added, flushed: None, sets_aside: false }
    }
}

/// How much a table holds in files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub files: usize,
    pub bytes: u64,
}

impl Store {
    /// Creates those of `tables` that are missing, and deletes all others with their data. Blocks.
    pub fn set_tables(&self, tables: &BTreeSet<TableId>) -> Result<()> {
        let mut manifest = self.manifest.lock();
        if manifest.tables.keys().eq(tables) {
            return Ok(());
        }
        let mut next = manifest.clone();
        let gone = next.tables.extract_if(.., |table, _| !tables.contains(table));
        let aside: Vec<_> = gone.flat_map(|(_, entry)| entry.aside).collect();
        tables.iter().for_each(|&table| _ = next.tables.entry(table).or_default());
        self.replace_manifest(&mut manifest, next)?;
        let dropped: Vec<_> = self.change_views(|views| {
            for &table in tables {
                views
                    .entry(table)
                    .or_insert_with(|| Arc::new(View::new(&Entry::default(), Vec::new(), self.sizes)));
            }
            views.extract_if(.., |table, _| !tables.contains(table)).collect()
        });
        self.recount_memtables();
        self.remove_aside(&aside)?;
        self.remove_files(dropped.iter().flat_map(|(_, view)| view.runs.files()))
    }

    /// Tells how long each table's tombstones are kept at least. Until then, they are for ever.
    pub fn set_graces(&self, seconds: impl IntoIterator<Item = (TableId, u32)>) {
        self.change_views(|views| {
            for (table, grace) in seconds {
                views.entry(table).and_modify(|view| Arc::make_mut(view).grace = Some(grace));
            }
        });
    }

    pub fn has_table(&self, table: TableId) -> bool {
        self.views.load().contains_key(&table)
    }

    /// Whether the table is there, and this token of it is not lost.
    #[inline]
    pub fn check(&self, table: TableId, token: Token) -> Result<()> {
        self.views.load().get(&table).ok_or(Error::NoTable(table))?.check(token, token)
    }

    /// Blocks until a batch is durable. Batches from several threads share a sync.
    /// After an error other than [`Error::Full`], the batch may or may not be there at the next start.
    pub fn sync(&self, batch: Batch) -> Result<Synced> {
        self.claim_space(batch.size())?;
        let (group, result) = self.log.append(&batch);
        if result.as_ref().is_err_and(Error::is_lack_of_space) {
            self.space.doubt();
        }
        result.inspect_err(|_| self.log.applied(group)).map(|()| Synced { group, batch })
    }

    /// Damage to the last group of the log would pass for a torn write. This puts an empty group after it. Blocks.
    pub fn seal_log(&self) -> Result<()> {
        self.sync(Batch::default()).map(|synced| drop(self.apply(synced)))
    }

    /// The log's last group, unless that is a seal.
    pub fn unsealed(&self) -> Option<u64> {
        self.log.unsealed()
    }

    /// Makes a batch readable, and gives back its buffer. What it has for a dropped table is skipped.
    pub fn apply(&self, synced: Synced) -> Batch {
        let Synced { group, mut batch } = synced;
        self.apply_records(group, batch.bytes());
        self.log.applied(group);
        batch.clear();
        batch
    }

    pub(crate) fn apply_records(&self, group: u64, records: &[u8]) {
        let views = self.views.load();
        let mut records = log::records(records).peekable();
        let mut grown = 0;
        while let Some(&(table, _)) = records.peek() {
            let mutations =
                std::iter::from_fn(|| records.next_if(|record| record.0 == table).map(|record| record.1));
            match views.get(&table).and_then(|view| view.memtable_for(group)) {
                Some(memtable) => grown += memtable.apply(group, mutations),
                None => mutations.for_each(drop),
            }
        }
        self.memtable_bytes.fetch_add(grown, Relaxed);
    }

    /// Reads one page. It blocks only if `wait` allows.
    pub fn read(&self, read: &Read, wait: Wait) -> Result<Page> {
        let views = self.views.load();
        let view = views.get(&read.table).ok_or(Error::NoTable(read.table))?;
        let (first, last) = (read.first_token(), read.scope.last_token());
        view.check(first, last)?;
        let page = read::page(view.sources(first, last), read, self.sizes.page, wait)?;
        match Purger::hiding(view, read.now, wait) {
            Some(purger) => purger.purge_page(page),
            None => Ok(page),
        }
    }

    /// Why it takes no writes until it is opened again.
    pub fn failure(&self) -> Option<String> {
        self.log.failure().map(|error| error.to_string())
    }

    pub fn usage(&self) -> BTreeMap<TableId, Usage> {
        let usage = |view: &View| Usage {
            files: view.runs.files().count(),
            bytes: view.runs.files().map(|file| file.size).sum(),
        };
        self.views.load().iter().map(|(&table, view)| (table, usage(view))).collect()
    }

    /// Makes flushes and compactions, present and future, give up. Nothing is lost by that.
    pub fn close(&self) {
        self.closing.store(true, Relaxed);
    }

    pub(crate) fn view(&self, table: TableId) -> Result<Arc<View>> {
        self.views.load().get(&table).cloned().ok_or(Error::NoTable(table))
    }

    pub(crate) fn memtable_bytes(&self) -> usize {
        self.memtable_bytes.load(Relaxed).max(0) as usize
    }

    /// Counting afresh, rather than subtracting, forgets what a racing write added to a dropped table.
    pub(crate) fn recount_memtables(&self) {
        let views = self.views.load();
        let bytes: usize =
            views.values().flat_map(|view| &view.memtables).map(|memtable| memtable.bytes()).sum();
        self.memtable_bytes.store(bytes as isize, Relaxed);
    }

    pub(crate) fn change_views<T>(&self, change: impl FnOnce(&mut Views) -> T) -> T {
        let _alone = self.changing_views.lock();
        let mut views = Views::clone(&self.views.load());
        let result = change(&mut views);
        self.views.store(Arc::new(views));
        result
    }

    /// Changes what a table is known to have lost or repaired. The manifest's next save records it.
    pub(crate) fn change_view(
        &self,
        manifest: &mut Manifest,
        table: TableId,
        change: impl FnOnce(&mut View),
    ) {
        self.change_views(|views| {
            if let Some((view, entry)) = views.get_mut(&table).zip(manifest.tables.get_mut(&table)) {
                change(Arc::make_mut(view));
                (entry.repaired, entry.loss) = (view.repaired.clone(), view.loss.clone());
                entry.list(&view.runs);
            }
        });
    }

    /// Makes an edit durable, then visible, and then deletes what it removed.
    pub(crate) fn install(&self, edit: Edit) -> Result<()> {
        let Edit { table, removed, added, flushed, sets_aside } = edit;
        let mut manifest = self.manifest.lock();
        let Ok(before) = self.view(table) else { return self.remove_files(added.iter()) };
        let generation = removed.iter().map(|file| file.generation()).max();
        let generation = generation.unwrap_or_else(|| manifest.next_generation());
        added.iter().for_each(|file| file.set_generation(generation));
        let kept = before.runs.files().filter(|file| !removed.iter().any(|gone| gone.number == file.number));
        let runs = Runs::new(kept.chain(&added).cloned().collect());

        let mut next = manifest.clone();
        let entry = next.tables.entry(table).or_default();
        entry.list(&runs);
        entry.aside.extend(removed.iter().filter(|_| sets_aside).map(|file| file.number));
        entry.replay_from = flushed.unwrap_or(entry.replay_from);
        self.replace_manifest(&mut manifest, next)?;
        self.change_views(|views| {
            let view = Arc::make_mut(views.get_mut(&table).expect("tables change under the manifest's lock"));
            view.runs = runs;
            view.memtables.drain(..usize::from(flushed.is_some()));
        });
        drop(manifest);
        // Free the memtable here, outside every lock and before writers are let in again.
        drop(before);
        self.recount_memtables();
        self.remove_files(removed.iter().filter(|_| !sets_aside))
    }

    /// Records how far the log is no longer needed, and what has been repaired. Blocks.
    pub fn save(&self) -> Result<()> {
        let mut manifest = self.manifest.lock();
        let next = manifest.clone();
        self.replace_manifest(&mut manifest, next)
    }

    pub(crate) fn replace_manifest(&self, manifest: &mut Manifest, mut next: Manifest) -> Result<()> {
        next.log_start = self.log_start_under(&next).max(manifest.log_start);
        next.save(&*self.disk)?;
        *manifest = next;
        self.log.release(manifest.log_start)
    }

    pub(crate) fn log_start(&self) -> u64 {
        self.log_start_under(&self.manifest.lock())
    }

    /// The oldest group that a restart with this manifest would have to replay.
    fn log_start_under(&self, manifest: &Manifest) -> u64 {
        // The horizon first: a group leaves it only after its memtables have noted it.
        let horizon = self.log.horizon().min(self.log.end());
        let views = self.views.load();
        let unflushed = manifest.tables.iter().filter_map(|(table, entry)| {
            let memtables = views.get(table)?.memtables.iter();
            memtables
                .filter_map(|memtable| memtable.oldest_group())
                .find(|&oldest| oldest >= entry.replay_from)
        });
        unflushed.fold(horizon, u64::min)
    }

    pub(crate) fn remove_files<'a>(&self, mut files: impl Iterator<Item = &'a Arc<TableFile>>) -> Result<()> {
        files.try_for_each(|file| self.disk.remove(file.name()).doing("remove", file.name()))
    }
}
