//! Gathers windows into the page that answers a read.
//!
//! A page that ends at its row limit ends just past that row, with its range
//! tombstones cut there, so replicas with equal data give equal pages however
//! their files lie.

use std::ops::ControlFlow::{self, Break, Continue};

use super::{Merger, Source, Want, Window};
use crate::Wait;
use crate::error::Result;
use crate::model::{Bounds, KeyBytes, KeyRef, Page, Partition, Piece, Position, Read, Scope, concat};

/// What a window costs even if it is empty, in bytes gone through.
const WINDOW_COST: usize = 32;

/// Answers `read`, going through about `budget` bytes at most.
pub(crate) fn page<'a>(
    sources: impl IntoIterator<Item = Source<'a>>,
    read: &Read,
    budget: usize,
    wait: Wait,
) -> Result<Page> {
    let want = Want { reversed: read.is_reversed(), rows: read.rows.max(1), now: read.now };
    let mut pager = Pager { page: Page::default(), want, budget, windows: Vec::new() };
    let slice = read.slice.bounds().intersect(Bounds::ALL);
    if slice.is_empty() {
        return Ok(pager.page);
    }
    match &read.scope {
        Scope::Partition(key) => pager.take(&mut Merger::new(sources, false, wait), key.as_ref(), slice)?,
        Scope::Range { from, last } => {
            let mut merger = Merger::new(sources, true, wait);
            let mut next = merger.first_key(from, *last)?;
            while let Some(key) = next {
                let slice = if key == from.key { slice.beyond(&from.clustering, false) } else { slice };
                if !slice.is_empty() {
                    pager.take(&mut merger, key.as_ref(), slice)?;
                }
                if pager.is_full() {
                    pager.page.resume.get_or_insert_with(|| Position::after(key.as_ref()));
                }
                next =
                    if pager.page.resume.is_none() { merger.key_after(key.as_ref(), *last)? } else { None };
            }
        }
    }
    Ok(pager.page)
}

struct Pager {
    page: Page,
    /// Its `rows` counts down.
    want: Want,
    budget: usize,
    /// The windows of the partition under way, encoded, in the order that they were read.
    windows: Vec<Vec<u8>>,
}

impl Pager {
    fn is_full(&self) -> bool {
        self.want.rows == 0 || self.budget == 0
    }

    /// Adds a slice of one partition, and sets `resume` if the page ends inside that.
    #[inline]
    fn take(&mut self, merger: &mut Merger, key: KeyRef, slice: Bounds) -> Result<()> {
        merger.walk(key, slice, self.want, |window| Ok(self.add(key, slice, window)))?;
        if !self.windows.is_empty() {
            let windows = std::mem::take(&mut self.windows);
            let mut parts: Vec<_> = windows.iter().map(|bytes| Partition::of(bytes)).collect();
            if self.want.reversed {
                parts.reverse();
            }
            self.write(key, &parts);
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, key: KeyRef, slice: Bounds, window: Window) -> ControlFlow<()> {
        let Window { partition, bounds, last, work } = window;
        let reversed = self.want.reversed;
        // A write between two windows may have changed the header, and a page has room for one.
        if let Some(first) = self.windows.first().map(|bytes| Partition::of(bytes))
            && (first.deletion, first.statics) != (partition.deletion, partition.statics)
        {
            self.page.resume = Some(Position::new(key, bounds.near(reversed)));
            return Break(());
        }
        let cut = if work > self.budget { self.cut_at_budget(&partition) } else { None };
        let (partition, bounds) = match &cut {
            Some(edge) => (partition.clip(Bounds::ALL.until(edge, reversed)), bounds.until(edge, reversed)),
            None => (partition, bounds),
        };
        self.budget = self.budget.saturating_sub(work + WINDOW_COST);
        let limit = self.count_rows(&partition);
        let edge = limit.as_deref().unwrap_or(bounds.far(reversed));
        let partition =
            if limit.is_some() { partition.clip(Bounds::ALL.until(edge, reversed)) } else { partition };

        let ends = last || self.is_full();
        if ends && self.windows.is_empty() {
            self.write(key, &[partition]);
        } else {
            let mut bytes = Vec::new();
            partition.encode(&mut bytes);
            self.windows.push(bytes);
        }
        if self.is_full() && !slice.beyond(edge, reversed).is_empty() {
            self.page.resume = Some(Position::new(key, edge));
        }
        if ends { Break(()) } else { Continue(()) }
    }

    /// A window has a piece from each source, and each piece may be one huge row. Returns the edge just
    /// past the row that uses up the budget, unless that is the last.
    fn cut_at_budget(&self, partition: &Partition) -> Option<KeyBytes> {
        let mut rows: Vec<_> = partition.rows().collect();
        if self.want.reversed {
            rows.reverse();
        }
        let mut size = 0;
        let row = rows.split_last()?.1.iter().find(|row| {
            size += row.body.len();
            size >= self.budget
        })?;
        Some(if self.want.reversed { row.clustering.into() } else { KeyBytes::after(row.clustering) })
    }

    /// Counts live rows against the limit. If they reach it, returns the edge just past the last.
    #[inline]
    fn count_rows(&mut self, partition: &Partition) -> Option<KeyBytes> {
        let Want { reversed, rows, now } = self.want;
        let live = || partition.rows().filter(|row| row.is_live(now));
        let count = live().count();
        let Some(spare) = count.checked_sub(rows as usize) else {
            self.want.rows -= count as u32;
            return None;
        };
        self.want.rows = 0;
        match reversed {
            true => live().nth(spare).map(|row| row.clustering.into()),
            false => live().nth(rows as usize - 1).map(|row| KeyBytes::after(row.clustering)),
        }
    }

    #[inline]
    fn write(&mut self, key: KeyRef, parts: &[Partition]) {
        if !parts.iter().all(Partition::is_empty) {
            let out = &mut self.page.pieces;
            out.reserve(parts.iter().map(Partition::size).sum::<usize>() + key.bytes.len() + 64);
            Piece::write(out, key, Bounds::ALL, |out| concat(out, parts));
        }
    }
}
