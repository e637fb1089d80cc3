//! Stretches of a table, which may begin and end inside a partition, and a scan over several.

use std::ops::ControlFlow::{Break, Continue};

use bincode::{Decode, Encode};
use gyre_ring::Token;

use crate::compaction::Purger;
use crate::error::Result;
use crate::model::{Bounds, Key, KeyRef, Page, Partition, Piece, Position, concat};
use crate::read::{Merger, Want};
use crate::view::View;
use crate::{Store, TableId, TokenRange, Wait};

/// What a window costs even if it is empty, in bytes gone through.
const WINDOW_COST: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(super) enum Edge {
    At(Position),
    /// Past the last token.
    End,
}

/// Wherever several are given, they ascend and do not overlap.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Span {
    pub(super) from: Position,
    /// Not included.
    pub(super) to: Edge,
}

impl From<&TokenRange> for Span {
    fn from(range: &TokenRange) -> Self {
        let to = range.end().successor().map(Position::before).map_or(Edge::End, Edge::At);
        Self { from: Position::before(*range.start()), to }
    }
}

impl Span {
    fn last_token(&self) -> Token {
        match &self.to {
            Edge::At(to) if *to == Position::before(to.key.token) => Token(to.key.token.0.saturating_sub(1)),
            Edge::At(to) => to.key.token,
            Edge::End => Token::MAX,
        }
    }

    /// Whether spans from outside are in order, and none is empty.
    pub fn are_well_formed(spans: &[Self]) -> bool {
        let starts = spans.iter().map(|span| Edge::At(span.from.clone()));
        starts.clone().zip(spans).all(|(start, span)| start < span.to)
            && starts.skip(1).zip(spans).all(|(start, before)| before.to <= start)
    }

    /// Drops all that lies before `position`.
    pub fn resume(spans: &mut Vec<Self>, position: Position) {
        let edge = Edge::At(position);
        spans.drain(..spans.partition_point(|span| span.to <= edge));
        if let (Some(first), Edge::At(position)) = (spans.first_mut(), edge) {
            first.from = position.max(first.from.clone());
        }
    }
}

pub(super) trait Visitor {
    /// The windows of a partition follow each other without a gap.
    fn window(&mut self, key: KeyRef, partition: Partition, bounds: Bounds, last: bool);
    /// The scan has left a span, or has stopped in it, at `edge`.
    fn leave(&mut self, span: usize, edge: Edge);
}

/// Goes through about `budget` bytes at most. Returns how many, and where it stopped if it did not finish.
pub(super) fn scan(
    view: &View,
    spans: &[Span],
    budget: usize,
    mut purger: Option<Purger>,
    visitor: &mut impl Visitor,
) -> Result<(usize, Option<Position>)> {
    let (Some(first), Some(last)) = (spans.first(), spans.last()) else { return Ok((0, None)) };
    let mut merger = Merger::new(view.sources(first.from.key.token, last.last_token()), true, Wait::ForDisk);
    let (mut spent, mut stop) = (0, None);
    for (index, span) in spans.iter().enumerate() {
        view.check(span.from.key.token, span.last_token())?;
        let mut next = merger.first_key(&span.from, span.last_token())?;
        while let Some(key) = next.take() {
            let start = if key == span.from.key { &span.from.clustering } else { Bounds::START };
            let (end, ends_span) = match &span.to {
                Edge::At(to) if to.key < key => break,
                Edge::At(to) if to.key == key => (&*to.clustering, true),
                _ => (Bounds::END, false),
            };
            let (key, slice) = (key.as_ref(), Bounds { start, end });
            if spent >= budget && start.is_empty() && key != span.from.key.as_ref() && !slice.is_empty() {
                stop = Some(Position::new(key, start));
            } else if !slice.is_empty() {
                purger.iter_mut().try_for_each(|purger| purger.enter(key))?;
                merger.walk(key, slice, Want::EVERYTHING, |window| {
                    let part =
                        purger.as_mut().map_or(window.partition, |purger| purger.purge(window.partition));
                    // Mostly by what is merged, so that replicas stop at about the same place.
                    spent += window.partition.size().max(window.work / 4) + WINDOW_COST;
                    let stops = spent >= budget && !window.last;
                    visitor.window(key, part, window.bounds, window.last || stops);
                    stop = stops.then(|| Position::new(key, window.bounds.end));
                    Ok(if stops { Break(()) } else { Continue(()) })
                })?;
            }
            if let Some(stop) = stop {
                visitor.leave(index, Edge::At(stop.clone()));
                return Ok((spent, Some(stop)));
            }
            if !ends_span {
                next = merger.key_after(key, span.last_token())?;
            }
        }
        visitor.leave(index, span.to.clone());
        spent += WINDOW_COST;
        if let Some(following) = spans.get(index + 1).filter(|_| spent >= budget) {
            return Ok((spent, Some(following.from.clone())));
        }
    }
    Ok((spent, None))
}

#[derive(Default)]
struct Gatherer {
    pieces: Vec<u8>,
    /// The partition at hand, and its windows so far.
    key: Option<Key>,
    windows: Vec<Vec<u8>>,
}

impl Gatherer {
    fn end_partition(&mut self) {
        let parts: Vec<_> = self.windows.iter().map(|bytes| Partition::of(bytes)).collect();
        if let Some(key) = self.key.take() {
            Piece::write(&mut self.pieces, key.as_ref(), Bounds::ALL, |out| concat(out, &parts));
        }
        self.windows.clear();
    }
}

impl Visitor for Gatherer {
    fn window(&mut self, key: KeyRef, partition: Partition, _: Bounds, _: bool) {
        if partition.is_empty() {
            return;
        }
        if self.key.as_ref().map(Key::as_ref) != Some(key) {
            self.end_partition();
            self.key = Some(key.to_key());
        }
        let mut bytes = Vec::new();
        partition.encode(&mut bytes);
        self.windows.push(bytes);
    }

    fn leave(&mut self, _: usize, _: Edge) {}
}

impl Store {
    /// What the first of `spans` hold, for [`Page::reconcile`]. Blocks.
    pub fn gather(&self, table: TableId, spans: &[Span]) -> Result<Page> {
        let mut gatherer = Gatherer::default();
        let (_, resume) = scan(&*self.view(table)?, spans, 2 * self.sizes.page, None, &mut gatherer)?;
        gatherer.end_partition();
        Ok(Page { pieces: gatherer.pieces, resume })
    }
}
