//! One node's tables: opening them, writing, reading, and changing which files they have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::disk::{self, Disk, Wait};
use crate::error::{Doing, Error, Result};
use crate::file::{self, Cache, TableFile};
use crate::log::{self, Batch, Log};
use crate::manifest::Manifest;
use crate::memtable::Memtable;
use crate::view::{Runs, View};
use crate::{Flushed, Page, Read, Record, Scope, Sizes, TableId, read};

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
    manifest: Mutex<Manifest>,
    changing_views: Mutex<()>,
    memtable_bytes: AtomicIsize,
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
}

/// How much a table holds in files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub files: usize,
    pub bytes: u64,
}

impl Store {
    /// Opens or creates a store, and replays its log. `entropy` is any random number. Blocks.
    pub fn open(disk: Arc<dyn Disk>, sizes: Sizes, entropy: u64) -> Result<Self> {
        // What a killed process renamed is about to be relied on.
        disk.sync_names().doing("sync", "the data directory")?;
        let names = disk.list().doing("list", "the data directory")?;
        let files = disk::numbers(&names, file::EXTENSION);
        let manifest = match Manifest::load(&*disk)? {
            Some(manifest) => manifest,
            None if files.is_empty() && disk::numbers(&names, log::EXTENSION).is_empty() => {
                Manifest { salt: entropy, log_start: 0, tables: BTreeMap::new() }
            }
            None => return Err(Error::damaged(Manifest::FILE, "it is missing, yet there are data files")),
        };

        let cache = Arc::new(Cache::new(sizes.cache));
        let mut views = Views::new();
        for (&table, entry) in &manifest.tables {
            let files =
                entry.files.iter().map(|&number| TableFile::open(&*disk, number, &cache).map(Arc::new));
            views.insert(table, new_view(entry.replay_from, files.collect::<Result<_>>()?, sizes));
        }
        let listed: BTreeSet<_> = manifest.tables.values().flat_map(|entry| &entry.files).collect();
        for number in files.iter().filter(|number| !listed.contains(number)) {
            let name = disk::numbered(*number, file::EXTENSION);
            disk.remove(&name).doing("remove", &name)?;
        }

        let store = Self {
            log: Log::new(disk.clone(), &names, manifest.salt, manifest.log_start, sizes),
            disk,
            sizes,
            cache,
            views: ArcSwap::from_pointee(views),
            next_file: AtomicU64::new(files.last().map_or(1, |last| last + 1)),
            closing: AtomicBool::new(false),
            flushing: Mutex::new(()),
            compacting: Mutex::new(()),
            manifest: Mutex::new(manifest),
            changing_views: Mutex::new(()),
            memtable_bytes: AtomicIsize::new(0),
        };
        store.log.replay(|group, records| {
            store.apply_records(group, records);
            // The last run may have had more memory than this one.
            while !store.has_room() && store.flush_next()? == Flushed::Memtable {}
            Ok(())
        })?;
        Ok(store)
    }

    /// Creates those of `tables` that are missing, and deletes all others with their data. Blocks.
    pub fn set_tables(&self, tables: &BTreeSet<TableId>) -> Result<()> {
        let mut manifest = self.manifest.lock();
        if manifest.tables.keys().eq(tables) {
            return Ok(());
        }
        let mut next = manifest.clone();
        next.tables.retain(|table, _| tables.contains(table));
        tables.iter().for_each(|&table| _ = next.tables.entry(table).or_default());
        self.replace_manifest(&mut manifest, next)?;
        let dropped: Vec<_> = self.change_views(|views| {
            for &table in tables {
                views.entry(table).or_insert_with(|| new_view(0, Vec::new(), self.sizes));
            }
            views.extract_if(.., |table, _| !tables.contains(table)).collect()
        });
        self.recount_memtables();
        self.remove_files(dropped.iter().flat_map(|(_, view)| view.runs.files()))
    }

    pub fn has_table(&self, table: TableId) -> bool {
        self.views.load().contains_key(&table)
    }

    /// Blocks until a batch is durable. Batches from several threads share a sync.
    /// After an error the batch may or may not be there at the next start.
    pub fn sync(&self, batch: Batch) -> Result<Synced> {
        let (group, result) = self.log.append(&batch);
        result.inspect_err(|_| self.log.applied(group)).map(|()| Synced { group, batch })
    }

    /// Makes a batch readable, and gives back its buffer. What it has for a dropped table is skipped.
    pub fn apply(&self, synced: Synced) -> Batch {
        let Synced { group, mut batch } = synced;
        self.apply_records(group, batch.bytes());
        self.log.applied(group);
        batch.clear();
        batch
    }

    fn apply_records(&self, group: u64, records: &[u8]) {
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
        let (first, last) = match &read.scope {
            Scope::Partition(key) => (key.token, key.token),
            Scope::Range { from, last } => (from.key.token, *last),
        };
        read::page(view.sources(first, last), read, self.sizes.page, wait)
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

    /// Makes an edit durable, then visible, and then deletes what it removed.
    pub(crate) fn install(&self, edit: Edit) -> Result<()> {
        let Edit { table, removed, added, flushed } = edit;
        let mut manifest = self.manifest.lock();
        let Ok(before) = self.view(table) else { return self.remove_files(added.iter()) };
        let kept = before.runs.files().filter(|file| !removed.iter().any(|gone| gone.number == file.number));
        let runs = Runs::new(kept.chain(&added).cloned().collect());

        let mut next = manifest.clone();
        let entry = next.tables.entry(table).or_default();
        entry.files = runs.files().map(|file| file.number).collect();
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
        self.remove_files(removed.iter())
    }

    /// Records how far the log is no longer needed.
    pub(crate) fn save(&self) -> Result<()> {
        let mut manifest = self.manifest.lock();
        let next = manifest.clone();
        self.replace_manifest(&mut manifest, next)
    }

    fn replace_manifest(&self, manifest: &mut Manifest, mut next: Manifest) -> Result<()> {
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
        let horizon = self.log.horizon();
        let views = self.views.load();
        let unflushed = manifest.tables.iter().filter_map(|(table, entry)| {
            let memtables = views.get(table)?.memtables.iter();
            memtables
                .filter_map(|memtable| memtable.oldest_group())
                .find(|&oldest| oldest >= entry.replay_from)
        });
        unflushed.fold(horizon, u64::min)
    }

    fn remove_files<'a>(&self, mut files: impl Iterator<Item = &'a Arc<TableFile>>) -> Result<()> {
        files.try_for_each(|file| self.disk.remove(file.name()).doing("remove", file.name()))
    }
}

fn new_view(first_group: u64, files: Vec<Arc<TableFile>>, sizes: Sizes) -> Arc<View> {
    Arc::new(View { memtables: vec![Arc::new(Memtable::new(first_group, sizes))], runs: Runs::new(files) })
}
