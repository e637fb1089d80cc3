//! Reads memtables and files as one sorted whole, a bounded window at a time.
//!
//! Each source has a [`Cursor`] on one piece of a partition. Where the pieces of
//! all cursors overlap, everything about the partition is known: that window is
//! merged and handed on, and the cursors whose pieces end there move on. Queries,
//! flushes and compactions all read this way, forwards or backwards.

mod cursor;
mod pager;

use std::ops::ControlFlow;

use gyre_ring::Token;
use smallvec::SmallVec;

use crate::Wait;
use crate::error::Result;
use crate::model::{Bounds, Key, KeyBytes, KeyRef, Partition, Position, Seconds, Timestamp, merge};
use cursor::Cursor;
pub(crate) use cursor::{Source, Target};
pub(crate) use pager::page;

/// A deletion that hides what is older than it, from where a read stands up to `reach`.
#[derive(Clone, Debug)]
pub(crate) struct Shadow {
    pub timestamp: Timestamp,
    pub reach: KeyBytes,
    /// A partition's deletion also hides older static cells and older deletions of the partition.
    pub whole: bool,
}

/// What a walk over a partition is after. `rows` and `now` only tell sources how much to fetch.
#[derive(Clone, Copy)]
pub(crate) struct Want {
    pub reversed: bool,
    pub rows: u32,
    pub now: Seconds,
}

impl Want {
    pub const EVERYTHING: Self = Self { reversed: false, rows: u32::MAX, now: Seconds(0) };
}

/// A merged part of a partition, complete within its bounds.
pub(crate) struct Window<'a> {
    pub partition: Partition<'a>,
    pub bounds: Bounds<'a>,
    /// Whether the walk ends with it.
    pub last: bool,
    /// How many bytes were gone through to make it.
    pub work: usize,
}

pub(crate) struct Merger<'a> {
    cursors: Vec<Cursor<'a>>,
    merged: Vec<u8>,
}

impl<'a> Merger<'a> {
    /// Give the newest sources first: their deletions let the others skip.
    /// Only a merger that `scans` can move from one partition to the next.
    pub fn new(sources: impl IntoIterator<Item = Source<'a>>, scans: bool, wait: Wait) -> Self {
        let mut cursors = Vec::with_capacity(4);
        cursors.extend(sources.into_iter().map(|source| Cursor::new(source, scans, wait)));
        Self { cursors, merged: Vec::new() }
    }

    /// The first partition with anything at or after `from`, unless its token is past `last`.
    pub fn first_key(&mut self, from: &Position, last: Token) -> Result<Option<Key>> {
        self.key_from(from.key.as_ref(), &from.clustering, last)
    }

    pub fn key_after(&mut self, key: KeyRef, last: Token) -> Result<Option<Key>> {
        self.key_from(key, Bounds::END, last)
    }

    fn key_from(&mut self, key: KeyRef, start: &[u8], last: Token) -> Result<Option<Key>> {
        let target =
            Target::new(key, Bounds { start, end: Bounds::END }, Want { rows: 1, ..Want::EVERYTHING });
        let mut least = last;
        for cursor in &mut self.cursors {
            cursor.seek(&target, None)?;
            least = least.min(cursor.token().unwrap_or(last));
        }
        let first = self.cursors.iter().filter(|cursor| cursor.token() == Some(least));
        Ok(first.filter_map(|cursor| Some(cursor.piece()?.key)).min().map(KeyRef::to_key))
    }

    /// Hands `visit` one window after another of a slice, which is not empty, until it breaks.
    pub fn walk(
        &mut self,
        key: KeyRef,
        slice: Bounds,
        want: Want,
        mut visit: impl FnMut(Window) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let reversed = want.reversed;
        let mut edge = KeyBytes::from(slice.near(reversed));
        loop {
            let target = Target::new(key, slice.beyond(&edge, reversed), want);
            let (mut shadow, mut bounds) = (None, target.bounds);
            let mut parts: SmallVec<[Partition; 4]> = SmallVec::new();
            for cursor in &mut self.cursors {
                cursor.seek(&target, shadow.as_ref())?;
                let Some(piece) = cursor.piece_of(key) else { continue };
                bounds = bounds.until(piece.bounds.far(reversed), reversed);
                let partition = piece.partition();
                cast_shadow(&mut shadow, &partition, &target);
                parts.push(partition);
            }
            let mut work = 0;
            parts.retain(|part| {
                *part = part.clip(bounds);
                work += part.size();
                !part.is_empty()
            });
            // Files that were copied from several replicas hold mostly the same.
            parts.dedup_by(|part, other| part.is_copy_of(other));
            let partition = match &parts[..] {
                [] => Partition::EMPTY,
                [only] => *only,
                parts => {
                    self.merged.clear();
                    merge(&mut self.merged, parts);
                    Partition::of(&self.merged)
                }
            };
            let last = slice.beyond(bounds.far(reversed), reversed).is_empty();
            if visit(Window { partition, bounds, last, work })?.is_break() || last {
                return Ok(());
            }
            let next = KeyBytes::from(bounds.far(reversed));
            drop(parts);
            edge = next;
        }
    }
}

/// Keeps the newest deletion that lies over the spot where the read stands.
#[inline]
fn cast_shadow(shadow: &mut Option<Shadow>, partition: &Partition, target: &Target) {
    let mut cast = |timestamp, reach: &[u8], whole| {
        if shadow.as_ref().is_none_or(|shadow| shadow.timestamp < timestamp) {
            *shadow = Some(Shadow { timestamp, reach: reach.into(), whole });
        }
    };
    let reversed = target.reversed;
    if let Some(deletion) = partition.deletion {
        cast(deletion.timestamp, target.bounds.far(reversed), true);
    }
    if partition.has_ranges() {
        let mut ranges = partition.clip(target.bounds).ranges();
        let nearest = if reversed { ranges.last() } else { ranges.next() };
        if let Some(range) =
            nearest.filter(|range| range.bounds.near(reversed) == target.bounds.near(reversed))
        {
            cast(range.deletion.timestamp, range.bounds.far(reversed), false);
        }
    }
}
