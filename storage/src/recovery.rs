//! Opens a store: its manifest, its files, and then its log.
//!
//! Damage in a file or in the log does not keep it from opening. What that touches is [lost](crate::Loss).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64};

use arc_swap::ArcSwap;
use gyre_ring::Token;
use parking_lot::Mutex;

use crate::disk::{self, Disk};
use crate::error::{Doing, Error, Result};
use crate::file::{self, Cache, TableFile};
use crate::log::{self, Log};
use crate::manifest::{Entry, Manifest};
use crate::space::Space;
use crate::view::View;
use crate::{Flushed, Loss, Record, Sizes, Store};

impl Store {
    /// Opens or creates a store, and replays its log. `entropy` is any random number. If the error is
    /// [`Error::Damaged`], only [`Self::abandon`] is left. Blocks.
    pub fn open(disk: Arc<dyn Disk>, sizes: Sizes, entropy: u64) -> Result<Self> {
        // What a killed process renamed is about to be relied on.
        disk.sync_names().doing("sync", "the data directory")?;
        let names = disk.list().doing("list", "the data directory")?;
        let files = disk::numbers(&names, file::EXTENSION);
        let mut manifest = match Manifest::load(&*disk)? {
            Some(manifest) => manifest,
            None if files.is_empty() && disk::numbers(&names, log::EXTENSION).is_empty() => {
                Manifest { salt: entropy, ..Manifest::default() }
            }
            None => return Err(Error::damaged(Manifest::FILE, "it is missing, yet there are data files")),
        };

        let cache = Arc::new(Cache::new(sizes.cache));
        let (mut views, mut listed) = (BTreeMap::new(), BTreeSet::<u64>::new());
        for (&table, entry) in &mut manifest.tables {
            listed.extend(entry.files.iter().map(|(number, _)| number).chain(&entry.aside));
            let files = open_files(&*disk, entry, &cache)?;
            views.insert(table, Arc::new(View::new(entry, files, sizes)));
        }
        for number in files.iter().filter(|number| !listed.contains(number)) {
            let name = disk::numbered(*number, file::EXTENSION);
            disk.remove(&name).doing("remove", &name)?;
        }

        let flushed = manifest.tables.values().map(|entry| entry.replay_from).max().unwrap_or(0);
        let store = Self {
            log: Log::new(disk.clone(), &names, manifest.salt, manifest.log_start, sizes),
            disk,
            sizes,
            cache,
            views: ArcSwap::from_pointee(views),
            next_file: AtomicU64::new(files.last().max(listed.last()).map_or(1, |last| last + 1)),
            closing: AtomicBool::new(false),
            flushing: Mutex::new(()),
            compacting: Mutex::new(()),
            first_generation: manifest.generation,
            manifest: Mutex::new(manifest),
            changing_views: Mutex::new(()),
            memtable_bytes: AtomicIsize::new(0),
            space: Space::new(),
        };
        store.replay(flushed).map(|()| store)
    }

    /// Fails as [`Self::open`] does for a lost manifest, if the directory has never had a table. Blocks.
    pub fn check_is_used(disk: &dyn Disk) -> Result<()> {
        Manifest::load(disk)?.map(drop).ok_or_else(|| Error::damaged(Manifest::FILE, "it is missing"))
    }

    /// No new group may have a number below `flushed`.
    fn replay(&self, flushed: u64) -> Result<()> {
        let tables: Vec<_> = self.views.load().keys().copied().collect();
        let mut is_damaged = false;
        self.log.replay(flushed, |found| {
            match found {
                Ok((group, records)) => self.apply_records(group, records),
                Err(damage) if !std::mem::replace(&mut is_damaged, true) => {
                    let mut manifest = self.manifest.lock();
                    let lose = |view: &mut View| view.loss = Some(Loss::total(&damage));
                    tables.iter().for_each(|&table| self.change_view(&mut manifest, table, lose));
                }
                Err(_) => {}
            }
            // The last run may have had more memory than this one.
            while !self.has_room() && self.flush_next()? == Flushed::Memtable {}
            Ok(())
        })?;
        if is_damaged {
            // Once the loss is recorded, leave the damage behind, or each start would find it again.
            self.save()?;
            self.seal_log()?;
            tables.iter().for_each(|&table| _ = self.freeze(table));
            while self.flush_next()? == Flushed::Memtable {}
            self.save()?;
        }
        Ok(())
    }
}

/// One that does not open may have held any token.
fn open_files(disk: &dyn Disk, entry: &mut Entry, cache: &Arc<Cache>) -> Result<Vec<Arc<TableFile>>> {
    let mut files = Vec::new();
    for (number, generation) in std::mem::take(&mut entry.files) {
        match TableFile::open(disk, number, cache) {
            Ok(file) => {
                file.set_generation(generation);
                files.push(Arc::new(file));
                entry.files.push((number, generation));
            }
            Err(damage @ Error::Damaged { .. }) => {
                entry.loss = Some(Loss::total(&damage));
                entry.repaired = Arc::new(entry.repaired.set(&[Token::MIN..=Token::MAX], 0));
                entry.aside.push(number);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(files)
}
