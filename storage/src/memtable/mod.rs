//! Recent writes to one table, in memory and in token order.
//!
//! Tokens are uniform, so their leading bits pick a stripe, which has its own
//! lock, and the next bits a bucket of a few partitions. Finding a partition
//! takes constant time, and going through the buckets is a sorted scan. A
//! mutation is applied, and a page's worth of a partition is copied out, under
//! one hold of the lock, so a read sees all of a mutation or none.

mod patches;
mod wide;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use gyre_ring::Token;
use parking_lot::Mutex;

use crate::model::{Bounds, Key, KeyRef, MutationRef, Page, Piece, Pieces, Read, Summary, merge};
use crate::read::{self, Source, Target};
use crate::shard::offset;
use crate::{Mutation, Sizes, Wait};
use wide::{LARGE, Wide};

const STRIPE_BITS: u32 = 5;
/// A stripe gets four times the buckets once they hold this many partitions each.
const BUCKET_LOAD: usize = 12;
/// A scan copies about this much under one hold of a lock.
const SCAN_BYTES: usize = 8 << 10;
const LARGEST: usize = 8;

pub(crate) struct Memtable {
    /// It takes the log's groups from this one on, until a later memtable starts.
    pub first_group: u64,
    /// The oldest group of which it holds anything.
    oldest_group: AtomicU64,
    bytes: AtomicUsize,
    summary: Mutex<Summary>,
    stripes: Box<[Stripe]>,
    sizes: Sizes,
}

#[derive(Default)]
#[repr(align(64))]
struct Stripe(Mutex<Buckets>);

#[derive(Default)]
struct Buckets {
    /// None, or a power of two of them, each sorted.
    buckets: Vec<Vec<Slot>>,
    partitions: usize,
}

struct Slot {
    token: Token,
    held: Held,
}

enum Held {
    /// One encoded piece.
    Small(Box<[u8]>),
    Wide(Box<Wide>),
}

/// What an allocation of `len` bytes really takes, as allocators round sizes up.
fn footprint(len: usize) -> isize {
    (len + len / 8 + 16) as isize
}

impl Memtable {
    pub fn new(first_group: u64, sizes: Sizes) -> Self {
        Self {
            first_group,
            oldest_group: AtomicU64::new(u64::MAX),
            bytes: AtomicUsize::new(0),
            summary: Mutex::new(Summary::EMPTY),
            stripes: (0..1 << STRIPE_BITS).map(|_| Stripe::default()).collect(),
            sizes,
        }
    }

    /// Applies mutations that the log holds in `group`. Returns by how many bytes it grew.
    pub fn apply<'a>(&self, group: u64, mutations: impl Iterator<Item = MutationRef<'a>>) -> isize {
        let (mut grown, mut summary, mut scratch) = (0, Summary::EMPTY, Vec::new());
        for mutation in mutations {
            let piece = mutation.piece();
            let before = summary;
            summary.add(Summary::of(&piece.partition()));
            // Whoever reads a tombstone from here must find it in the summary too.
            if summary.first_death != Summary::NEVER
                && (summary.first_death, summary.oldest) != (before.first_death, before.oldest)
            {
                self.summary.lock().add(summary);
            }
            let mut stripe = self.stripes[stripe_of(piece.key.token)].0.lock();
            grown += stripe.apply(mutation, piece, self.sizes.piece, &mut scratch);
        }
        self.summary.lock().add(summary);
        self.oldest_group.fetch_min(group, Relaxed);
        self.bytes.fetch_add(grown as usize, Relaxed);
        grown
    }

    pub fn bytes(&self) -> usize {
        // A shrinking batch may be counted just before the one that it undoes.
        (self.bytes.load(Relaxed) as isize).max(0) as usize
    }

    /// `None` while it is empty.
    pub fn oldest_group(&self) -> Option<u64> {
        Some(self.oldest_group.load(Relaxed)).filter(|&group| group != u64::MAX)
    }

    pub fn summary(&self) -> Summary {
        *self.summary.lock()
    }

    /// The largest few partitions of each stripe, with their bytes.
    pub fn largest(&self) -> impl Iterator<Item = (Key, u64)> {
        self.stripes.iter().flat_map(|stripe| {
            let stripe = stripe.0.lock();
            let wide = stripe.buckets.iter().flatten().filter_map(|slot| match &slot.held {
                Held::Wide(wide) if wide.bytes as usize > 4 * self.sizes.block => {
                    Some((slot, wide.bytes as u64))
                }
                _ => None,
            });
            let mut wide: Vec<_> = wide.collect();
            wide.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
            Vec::from_iter(wide.into_iter().take(LARGEST).map(|(slot, bytes)| (slot.key().to_key(), bytes)))
        })
    }

    pub fn holds(&self, key: KeyRef) -> bool {
        self.stripes[stripe_of(key.token)].0.lock().get(key).is_some()
    }

    /// Appends a piece of the target's partition that begins at or before the target, if it has one.
    pub fn copy_partition(&self, target: &Target, out: &mut Vec<u8>) {
        if let Some(slot) = self.stripes[stripe_of(target.key.token)].0.lock().get(target.key) {
            slot.copy(target, self.sizes.page, out);
        }
    }

    /// Appends the next few pieces from the target on. None means that there are no more.
    pub fn copy_onwards(&self, target: &Target, out: &mut Vec<u8>) {
        let from = target.key;
        let first_stripe = stripe_of(from.token);
        for (index, stripe) in self.stripes.iter().enumerate().skip(first_stripe) {
            let stripe = stripe.0.lock();
            let first_bucket = if index == first_stripe { stripe.bucket_of(from.token) } else { 0 };
            let slots = stripe.buckets.iter().skip(first_bucket).flatten();
            for slot in slots.skip_while(|slot| slot.token < from.token || slot.key() < from) {
                match &slot.held {
                    _ if slot.token == from.token && slot.key() == from && target.bounds.is_empty() => {
                        continue;
                    }
                    Held::Small(bytes) => out.extend_from_slice(bytes),
                    Held::Wide(_) if slot.key() == from => return slot.copy(target, self.sizes.page, out),
                    // Until a read comes to it, all it needs to know is that the partition is next.
                    Held::Wide(wide) => return wide.copy_key(slot.token, out),
                }
                if out.len() >= SCAN_BYTES {
                    return;
                }
            }
            if !out.is_empty() {
                return;
            }
        }
    }
}

fn stripe_of(token: Token) -> usize {
    (offset(token) >> (64 - STRIPE_BITS)) as usize
}

impl Buckets {
    fn bucket_of(&self, token: Token) -> usize {
        ((u128::from(offset(token) << STRIPE_BITS) * self.buckets.len() as u128) >> 64) as usize
    }

    fn get(&self, key: KeyRef) -> Option<&Slot> {
        let bucket = self.buckets.get(self.bucket_of(key.token))?;
        search(bucket, key).ok().map(|index| &bucket[index])
    }

    fn apply(
        &mut self,
        mutation: MutationRef,
        piece: Piece,
        piece_size: usize,
        scratch: &mut Vec<u8>,
    ) -> isize {
        if self.partitions >= self.buckets.len() * BUCKET_LOAD {
            self.grow();
        }
        let (key, bucket) = (piece.key, self.bucket_of(piece.key.token));
        let bucket = &mut self.buckets[bucket];
        let slot = match search(bucket, key) {
            Ok(index) => &mut bucket[index],
            Err(index) => {
                bucket.insert(index, Slot { token: key.token, held: Held::Small(mutation.bytes().into()) });
                self.partitions += 1;
                return footprint(mutation.bytes().len()) + 2 * size_of::<Slot>() as isize;
            }
        };
        match &mut slot.held {
            Held::Wide(wide) => {
                let grown = wide.apply(piece.partition(), piece_size, scratch);
                wide.bytes += grown;
                grown
            }
            Held::Small(bytes) => {
                let (before, old) = (footprint(bytes.len()), MutationRef(bytes).partition());
                scratch.clear();
                Piece::write(scratch, key, Bounds::ALL, |out| merge(out, &[old, piece.partition()]));
                let merged = MutationRef(scratch).partition();
                let is_small_change =
                    scratch.len() > LARGE * piece_size && 2 * mutation.bytes().len() < scratch.len();
                if merged.cut_after(piece_size).is_none() && !is_small_change {
                    *bytes = scratch[..].into();
                    return footprint(bytes.len()) - before;
                }
                let wide = Wide::new(key.bytes, merged, piece_size);
                let grown = wide.bytes - before;
                slot.held = Held::Wide(Box::new(wide));
                grown
            }
        }
    }

    fn grow(&mut self) {
        let count = (self.buckets.len() * 4).max(1);
        let old = std::mem::replace(&mut self.buckets, (0..count).map(|_| Vec::new()).collect());
        for slot in old.into_iter().flatten() {
            let bucket = self.bucket_of(slot.token);
            self.buckets[bucket].push(slot);
        }
    }
}

/// Compares key bytes, which lie in another cache line, only where tokens are equal.
fn search(bucket: &[Slot], key: KeyRef) -> Result<usize, usize> {
    bucket.binary_search_by(|slot| slot.token.cmp(&key.token).then_with(|| slot.key().bytes.cmp(key.bytes)))
}

impl Slot {
    fn key(&self) -> KeyRef<'_> {
        match &self.held {
            Held::Small(bytes) => Pieces(bytes).next().expect("a slot holds a piece").key,
            Held::Wide(wide) => KeyRef { token: self.token, bytes: &wide.key },
        }
    }

    fn copy(&self, target: &Target, most: usize, out: &mut Vec<u8>) {
        match &self.held {
            Held::Small(bytes) => out.extend_from_slice(bytes),
            Held::Wide(wide) => wide.copy(target, most, out),
        }
    }
}

/// A table that lives only in memory, and is read exactly as a stored one is.
pub struct MemoryTable(Memtable);

impl MemoryTable {
    pub fn new() -> Self {
        Self(Memtable::new(0, Sizes::default()))
    }

    pub fn apply(&self, mutation: &Mutation) {
        self.0.apply(0, [mutation.as_ref()].into_iter());
    }

    /// `read.table` plays no part.
    pub fn read(&self, read: &Read) -> Page {
        read::page([Source::Memtable(&self.0)], read, self.0.sizes.page, Wait::Never)
            .expect("memory cannot fail")
    }
}

impl Default for MemoryTable {
    fn default() -> Self {
        Self::new()
    }
}
