//! What a store does about damage: finding it, keeping it from being read, and making room for a rebuild.
//!
//! A damaged file may have held the tombstones for what other files hold. So the whole range that it
//! spans counts as *lost*: nothing of it is read or written until all that is left of it has been
//! [set aside](Store::set_aside) and [rebuilt](Store::end_rebuild), or an operator has it [salvaged](Store::salvage).

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;

use bincode::{Decode, Encode};
use gyre_ring::Token;

use crate::disk::{self, Disk};
use crate::error::{Doing, Error, Result};
use crate::file::{self, TableFile};
use crate::manifest::{Entry, Manifest};
use crate::read::Source;
use crate::store::Edit;
use crate::{Export, Import, Record, Store, TableId, TokenRange, log};

const STEP: usize = 1 << 20;

/// The ranges of a table that cannot be trusted.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Loss {
    pub ranges: Vec<TokenRange>,
    /// What was found first.
    pub cause: String,
}

impl Loss {
    pub(crate) fn total(cause: &Error) -> Arc<Self> {
        Arc::new(Self { ranges: vec![Token::MIN..=Token::MAX], cause: cause.to_string() })
    }

    fn with(mut self, range: TokenRange) -> Self {
        let (mut first, mut last) = range.into_inner();
        for touched in self
            .ranges
            .extract_if(.., |lost| *lost.start() <= last && first <= *lost.end())
            .collect::<Vec<_>>()
        {
            (first, last) = (first.min(*touched.start()), last.max(*touched.end()));
        }
        self.ranges.insert(self.ranges.partition_point(|lost| *lost.end() < first), first..=last);
        self
    }
}

impl Store {
    /// Gives a directory whose manifest is beyond reading a new one, in which these tables are lost.
    /// Nobody can tell any more whose the old files are, so they are only renamed. Blocks.
    pub fn abandon(disk: &dyn Disk, tables: &BTreeSet<TableId>, cause: &Error, entropy: u64) -> Result<()> {
        // If this is cut short, the directory must not pass for a new one.
        disk.create(Manifest::FILE).and_then(|_| disk.sync_names()).doing("create", Manifest::FILE)?;
        let names = disk.list().doing("list", "the data directory")?;
        for extension in [file::EXTENSION, log::EXTENSION] {
            for name in
                disk::numbers(&names, extension).into_iter().map(|number| disk::numbered(number, extension))
            {
                disk.rename(&name, &format!("{name}.{entropy:x}.damaged")).doing("rename", &name)?;
            }
        }
        disk.sync_names().doing("sync", "the data directory")?;
        let lost = |&table| (table, Entry { loss: Some(Loss::total(cause)), ..Entry::default() });
        Manifest { salt: entropy, tables: tables.iter().map(lost).collect(), ..Manifest::default() }
            .save(disk)
    }

    pub fn losses(&self) -> Vec<(TableId, Arc<Loss>)> {
        self.views.load().iter().filter_map(|(&table, view)| Some((table, view.loss.clone()?))).collect()
    }

    /// The table that has a file, and the tokens that the file spans.
    pub fn locate(&self, name: &str) -> Option<(TableId, TokenRange)> {
        let views = self.views.load();
        let find = |(&table, view): (_, &Arc<crate::view::View>)| {
            view.runs.files().find(|file| file.name() == name).map(|file| (table, file.span()))
        };
        views.iter().find_map(find)
    }

    /// From now on the range is not read or written. The next change of the manifest makes that durable, and
    /// until then the damage is still there to be found. Blocks.
    pub fn lose(&self, table: TableId, range: TokenRange, cause: &str) -> Result<()> {
        let mut manifest = self.manifest.lock();
        let known = self.view(table)?.loss.as_deref().cloned();
        let loss = known.clone().unwrap_or(Loss { ranges: Vec::new(), cause: cause.into() }).with(range);
        if known.as_ref() != Some(&loss) {
            self.change_view(&mut manifest, table, |view| view.loss = Some(Arc::new(loss)));
        }
        Ok(())
    }

    /// As [`Self::erase`], but the files are kept until the rebuild has ended. Blocks.
    pub fn set_aside(&self, table: TableId, loss: &Loss) -> Result<()> {
        self.remove_ranges(table, &loss.ranges, true, || Some(STEP))
    }

    /// Serves the table whole again, unless more than `loss` has been lost by now. Blocks.
    pub fn end_rebuild(&self, table: TableId, loss: &Loss) -> Result<()> {
        let mut manifest = self.manifest.lock();
        let mut next = manifest.clone();
        let Some(entry) = next.tables.get_mut(&table).filter(|entry| entry.loss.as_deref() == Some(loss))
        else {
            return Ok(());
        };
        let aside = std::mem::take(&mut entry.aside);
        entry.loss = None;
        self.replace_manifest(&mut manifest, next)?;
        self.change_view(&mut manifest, table, |view| view.loss = None);
        self.remove_aside(&aside)
    }

    pub(crate) fn remove_aside(&self, numbers: &[u64]) -> Result<()> {
        numbers.iter().map(|&number| disk::numbered(number, file::EXTENSION)).try_for_each(|name| match self
            .disk
            .remove(&name)
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.doing("remove", &name),
        })
    }

    /// The number of every table file.
    pub fn files(&self) -> Vec<u64> {
        self.views.load().values().flat_map(|view| view.runs.files()).map(|file| file.number).collect()
    }

    /// Opens a file anew. Taking all the chunks then checks every byte of it. `None` if it is gone. Blocks.
    pub fn reread(&self, number: u64) -> Result<Option<Export>> {
        match TableFile::open(&*self.disk, number, &self.cache) {
            Ok(file) => Ok(Some(self.export_whole(Arc::new(file)))),
            Err(error) if self.files().contains(&number) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Serves whatever can still be read of a table, and returns how many blocks or files could not.
    /// Writes may be missing from that, and deleted rows may be back. Blocks.
    pub fn salvage(&self, table: TableId) -> Result<u64> {
        let _alone = self.compacting.lock();
        let (view, mut lost) = (self.view(table)?, 0);
        for file in view.runs.files() {
            let check = self.reread(file.number).and_then(|export| export.map_or(Ok(()), Export::check));
            if matches!(check, Err(Error::Damaged { .. })) {
                let added = self.readable_part(file.clone(), &mut lost)?;
                self.install(Edit::new(table, vec![file.clone()], added))?;
            }
        }
        let aside = self.manifest.lock().tables.get(&table).map(|entry| entry.aside.clone());
        for number in aside.unwrap_or_default() {
            match TableFile::open(&*self.disk, number, &self.cache) {
                Ok(file) => self.install(Edit::new(
                    table,
                    Vec::new(),
                    self.readable_part(Arc::new(file), &mut lost)?,
                ))?,
                Err(Error::Damaged { .. }) => lost += 1,
                Err(error) => return Err(error),
            }
        }
        // Other replicas may lack what was brought back, and this one what they have.
        self.uncover(table, &[Token::MIN..=Token::MAX])?;
        view.loss.iter().try_for_each(|loss| self.end_rebuild(table, loss))?;
        // Of the log, it is not known how much is missing.
        Ok(lost.max(view.loss.is_some().into()))
    }

    fn readable_part(&self, file: Arc<TableFile>, lost: &mut u64) -> Result<Vec<Arc<TableFile>>> {
        let (bits, mut import) = (file.shard().bits, Import::new(self));
        let mut excerpt = file::Excerpt::salvaging(file, self.sizes.section);
        while let Some(chunk) = excerpt.next(STEP)? {
            import.add(self, &chunk)?;
            if chunk.ends_file {
                break;
            }
        }
        *lost += excerpt.skipped();
        // Partitions have holes where blocks were skipped, which a read backwards would stop at.
        let holed = import.open(self)?;
        let whole = self.write_files([Source::Run(&holed)], bits, None);
        self.remove_files(holed.iter()).and(whole)
    }
}
