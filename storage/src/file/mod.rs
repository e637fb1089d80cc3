//! Immutable table files, in order of token, key and clustering.
//!
//! ```text
//! file    = section* catalog footer
//! section = block* index
//! footer  = catalog's offset:u64 length:u32 checksum:u32 version:u8 "gyre"
//! ```
//!
//! Blocks hold pieces of partitions. A section's index lists its blocks and has
//! a filter of their tokens. The catalog lists the sections, and is all that must
//! stay in memory: about a ten-thousandth of the file. Each level holds the
//! checksums of the one below, so a block that is whole but misplaced is caught
//! too. Pieces tile their partition, so the first block that ends past a position
//! covers it, whichever way the read goes.

mod block;
mod cache;
mod excerpt;
mod filter;
mod image;
mod index;
mod search;
mod weights;
mod writer;

use std::io::ErrorKind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bincode::{Decode, Encode};
use gyre_ring::Token;

use crate::codec::Reader;
use crate::disk::{self, Disk, File, Mode, Wait};
use crate::error::{Doing, Error, Result};
use crate::model::{Bounds, Census, Key, KeyBytes, Position, Seconds, Slice, Summary};
use crate::read::{Shadow, Target};
use crate::{Shard, TokenRange, record};
pub(crate) use block::BlockReader;
use block::Extent;
pub(crate) use cache::Cache;
use cache::Slot;
pub(crate) use excerpt::Excerpt;
pub(crate) use image::Sink;
use index::{Index, IndexBuffer};
use search::{estimate, first_reaching, search};
pub(crate) use writer::FileWriter;

pub(crate) const EXTENSION: &str = "table";
const VERSION: u8 = 2;
const MAGIC: [u8; 4] = *b"gyre";
const FOOTER: usize = 21;

#[derive(Encode, Decode)]
struct Catalog {
    shard: Shard,
    first: Token,
    summary: Summary,
    census: Census,
    /// Bounds the clustering keys of all rows and range tombstones.
    hull: Slice,
    /// Whether any partition has a deletion or a static row.
    has_headers: bool,
    sections: Vec<Section>,
}

#[derive(Encode, Decode)]
struct Section {
    /// Where its last piece ends.
    end: Position,
    index: Extent,
}

pub(crate) struct TableFile {
    pub number: u64,
    pub size: u64,
    name: String,
    file: Box<dyn File>,
    catalog: Catalog,
    /// Each section's last token, packed for searching.
    last_tokens: Vec<Token>,
    indexes: Arc<[Slot]>,
    cache: Arc<Cache>,
    /// Orders it among repairs. The manifest has it.
    generation: AtomicU64,
    rests_until: AtomicU64,
    largest: OnceLock<Vec<(Key, u64)>>,
}

/// What a file has for a target.
pub(crate) enum Found {
    Nothing,
    /// Nothing that matters, from the target up to this clustering key.
    Gap(KeyBytes),
    Block(Extent),
}

impl TableFile {
    pub fn open(disk: &dyn Disk, number: u64, cache: &Arc<Cache>) -> Result<Self> {
        let name = disk::numbered(number, EXTENSION);
        let file = match disk.open(&name, Mode::Cached) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::damaged(&name, "it is missing"));
            }
            file => file.doing("open", &name)?,
        };
        let size = file.size().doing("read", &name)?;
        let mut footer = [0; FOOTER];
        file.read_at(&mut footer, size.saturating_sub(FOOTER as u64), Wait::ForDisk).doing("read", &name)?;
        let mut reader = Reader(&footer);
        let extent = Extent::read(&mut reader)
            .filter(|extent| extent.offset.checked_add(extent.len.into()) < Some(size));
        // A newer Gyre would have left a newer manifest too, so another version is damage.
        let (Some(extent), Some(VERSION), Some(MAGIC)) = (extent, reader.u8(), reader.array()) else {
            return Err(Error::damaged(&name, "its footer is wrong"));
        };
        let catalog: Catalog = record::decode(&name, &extent.fetch(&*file, &name, Wait::ForDisk)?)?;
        let last_tokens = catalog.sections.iter().map(|section| section.end.key.token).collect();
        let indexes = catalog.sections.iter().map(|_| Slot::default()).collect();
        let (cache, generation, rests_until) = (cache.clone(), u64::MAX.into(), 0.into());
        Ok(Self {
            number,
            size,
            name,
            file,
            catalog,
            last_tokens,
            indexes,
            cache,
            generation,
            rests_until,
            largest: OnceLock::new(),
        })
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub fn set_generation(&self, generation: u64) {
        self.generation.store(generation, Relaxed);
    }

    /// Until then, it is not rewritten only to free space.
    pub fn rests_until(&self) -> Seconds {
        Seconds(self.rests_until.load(Relaxed))
    }

    pub fn rest_until(&self, time: Seconds) {
        self.rests_until.store(time.0, Relaxed);
    }

    pub fn census(&self) -> Census {
        self.catalog.census
    }

    pub fn span(&self) -> TokenRange {
        self.first_token()..=self.last_token()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn shard(&self) -> Shard {
        self.catalog.shard
    }

    pub fn summary(&self) -> Summary {
        self.catalog.summary
    }

    pub fn has_headers(&self) -> bool {
        self.catalog.has_headers
    }

    #[inline]
    pub fn first_token(&self) -> Token {
        self.catalog.first
    }

    #[inline]
    pub fn last_token(&self) -> Token {
        *self.last_tokens.last().expect("a file is never empty")
    }

    #[inline]
    pub fn ends_before(&self, target: &Target) -> bool {
        match self.last_token().cmp(&target.key.token) {
            std::cmp::Ordering::Equal => self.section_of(target).is_none(),
            order => order.is_lt(),
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.first_token() <= other.last_token() && other.first_token() <= self.last_token()
    }

    /// False only if no partition has this token.
    pub fn may_hold(&self, token: Token, wait: Wait) -> Result<bool> {
        if token < self.first_token() || token > self.last_token() {
            return Ok(false);
        }
        let section = self.last_tokens.partition_point(|&last| last < token);
        self.with_index(section, wait, |index| index.may_hold(token))
    }

    /// Starts to load what a search for `token`, which lies within the file, will look at. Each file's
    /// filter and index miss the processor's cache, and this way they all wait for memory at once.
    #[inline]
    pub fn prefetch(&self, token: Token) {
        let span = (self.first_token(), self.last_token());
        let section = first_reaching(&self.last_tokens, span, |&last| last, token);
        if let Some(buffer) = self.indexes[section].get() {
            let index = buffer.index();
            index.prefetch(token, estimate(token, self.span_of(section), index.len() - 1));
        }
    }

    #[inline]
    fn span_of(&self, section: usize) -> (Token, Token) {
        let floor = section.checked_sub(1).map_or(self.first_token(), |before| self.last_tokens[before]);
        (floor, self.last_tokens[section])
    }

    /// Finds the first piece that does not lie before the target. If `exact`, only one of the
    /// target's own partition is of use.
    pub fn find(&self, target: &Target, shadow: Option<&Shadow>, exact: bool, wait: Wait) -> Result<Found> {
        if exact && !self.catalog.has_headers {
            // A read of the newest rows of a time series leaves the older files alone.
            let (hull, reversed) = (self.catalog.hull.bounds(), target.reversed);
            if target.bounds.intersect(hull).is_empty() {
                return Ok(Found::Nothing);
            }
            if !target.bounds.until(hull.near(reversed), reversed).is_empty() {
                return Ok(Found::Gap(hull.near(reversed).into()));
            }
        }
        if let Some(shadow) = shadow.filter(|shadow| self.catalog.summary.newest < shadow.timestamp) {
            return Ok(Found::Gap(shadow.reach.clone()));
        }
        let Some(section) = self.section_of(target) else { return Ok(Found::Nothing) };
        self.with_index(section, wait, |index| {
            if exact && !index.may_hold(target.key.token) {
                return Found::Nothing;
            }
            let block = index.search(target, self.span_of(section));
            match shadow {
                Some(shadow) if index.newest(block) < shadow.timestamp => {
                    let reach = self.shadowed_until(section, index, block, target, shadow);
                    Found::Gap(
                        Bounds::ALL
                            .until(reach, target.reversed)
                            .until(&shadow.reach, target.reversed)
                            .far(target.reversed)
                            .into(),
                    )
                }
                _ => Found::Block(index.extent(block)),
            }
        })
    }

    /// How far the target's partition runs in blocks of this section that are older than `shadow`.
    fn shadowed_until<'a>(
        &'a self,
        section: usize,
        index: Index<'a>,
        block: usize,
        target: &Target,
        shadow: &Shadow,
    ) -> &'a [u8] {
        let is_newer = |block: &usize| index.newest(*block) >= shadow.timestamp;
        // The block whose end is the edge of the stretch.
        let edge = match target.reversed {
            true => (0..block).rev().find(is_newer),
            false => Some((block..index.len()).find(is_newer).unwrap_or(index.len()) - 1),
        };
        let previous = section.checked_sub(1).map(|section| &self.catalog.sections[section].end);
        match edge.map(|block| index.end(block)).or(previous.map(|end| (end.key.as_ref(), &*end.clustering)))
        {
            Some((key, end)) if key == target.key => end,
            _ => Bounds::ALL.far(target.reversed),
        }
    }

    #[inline]
    fn section_of(&self, target: &Target) -> Option<usize> {
        let section = search(
            &self.last_tokens,
            (self.first_token(), self.last_token()),
            |&token| token,
            target,
            |section| {
                let end = &self.catalog.sections[section].end;
                target.follows(end.key.as_ref(), &end.clustering)
            },
        );
        (section < self.last_tokens.len()).then_some(section)
    }

    #[inline]
    fn with_index<T>(&self, section: usize, wait: Wait, look: impl Fn(Index) -> T) -> Result<T> {
        if let Some(buffer) = self.indexes[section].get() {
            return Ok(look(buffer.index()));
        }
        let bytes = self.catalog.sections[section].index.fetch(&*self.file, &self.name, wait)?;
        let buffer = IndexBuffer::new(bytes);
        let found = look(buffer.index());
        self.cache.insert(&self.indexes, section, buffer);
        Ok(found)
    }
}
