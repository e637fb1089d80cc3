//! A place in one memtable or one run of files.

use std::ops::Range;
use std::sync::Arc;

use gyre_ring::Token;

use super::{Shadow, Want};
use crate::Wait;
use crate::error::Result;
use crate::file::{BlockReader, Found, TableFile};
use crate::memtable::Memtable;
use crate::model::{Bounds, KeyRef, Partition, Piece, Pieces, Seconds};

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Memtable(&'a Memtable),
    /// Files in token order that share no token.
    Run(&'a [Arc<TableFile>]),
}

/// Where a read stands: at the near edge of `bounds`, in the partition `key`.
pub(crate) struct Target<'a> {
    pub key: KeyRef<'a>,
    pub bounds: Bounds<'a>,
    pub reversed: bool,
    pub rows: u32,
    pub now: Seconds,
}

impl<'a> Target<'a> {
    #[inline]
    pub(super) fn new(key: KeyRef<'a>, bounds: Bounds<'a>, want: Want) -> Self {
        Self { key, bounds, reversed: want.reversed, rows: want.rows, now: want.now }
    }

    /// Whether the piece that ends at `end` of the partition `key` lies wholly before the target.
    #[inline]
    pub fn follows(&self, key: KeyRef, end: &[u8]) -> bool {
        let order = key.cmp(&self.key).then_with(|| end.cmp(self.bounds.near(self.reversed)));
        if self.reversed { order.is_lt() } else { order.is_le() }
    }
}

pub(super) struct Cursor<'a> {
    source: Source<'a>,
    scans: bool,
    wait: Wait,
    /// The pieces at hand lie in `blocks`, or else in `copied`.
    blocks: BlockReader,
    copied: Vec<u8>,
    state: State,
}

enum State {
    Fresh,
    /// On the first of the pieces at hand that begin at `rest.start`, which has this token.
    At {
        token: Token,
        in_block: bool,
        rest: Range<usize>,
    },
    Exhausted,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(source: Source<'a>, scans: bool, wait: Wait) -> Self {
        Self { source, scans, wait, blocks: BlockReader::default(), copied: Vec::new(), state: State::Fresh }
    }

    #[inline]
    pub fn token(&self) -> Option<Token> {
        if let State::At { token, .. } = self.state { Some(token) } else { None }
    }

    #[inline]
    pub fn piece(&self) -> Option<Piece<'_>> {
        Pieces(self.rest()).next()
    }

    /// The piece it stands on, if that belongs to this partition.
    #[inline]
    pub fn piece_of(&self, key: KeyRef) -> Option<Piece<'_>> {
        if self.token() == Some(key.token) { self.piece().filter(|piece| piece.key == key) } else { None }
    }

    #[inline]
    fn rest(&self) -> &[u8] {
        match &self.state {
            State::At { in_block: true, rest, .. } => &self.blocks.buffer()[rest.clone()],
            State::At { in_block: false, rest, .. } => &self.copied[rest.clone()],
            State::Fresh | State::Exhausted => &[],
        }
    }

    /// Moves to the piece that covers the target or, if its partition is not here, to a later one.
    #[inline]
    pub fn seek(&mut self, target: &Target, shadow: Option<&Shadow>) -> Result<()> {
        match self.state {
            State::Exhausted => Ok(()),
            State::At { token, .. } if token > target.key.token => Ok(()),
            State::Fresh => self.fetch(target, shadow),
            State::At { .. } => {
                if self.advance(target) {
                    Ok(())
                } else {
                    self.fetch(target, shadow)
                }
            }
        }
    }

    /// Looks for the target among the pieces at hand.
    fn advance(&mut self, target: &Target) -> bool {
        let mut pieces = Pieces(self.rest());
        pieces.skip_to(target.key.token);
        let (found, left) = loop {
            let left = pieces.0.len();
            match pieces.next() {
                Some(piece) if target.follows(piece.key, piece.bounds.end) => {}
                Some(piece)
                    if target.reversed
                        && piece.key == target.key
                        && piece.bounds.start >= target.bounds.end =>
                {
                    return false;
                }
                Some(piece) => break (piece.key.token, left),
                None => return false,
            }
        };
        if let State::At { token, rest, .. } = &mut self.state {
            (*token, rest.start) = (found, rest.end - left);
        }
        true
    }

    fn fetch(&mut self, target: &Target, shadow: Option<&Shadow>) -> Result<()> {
        let block = match self.source {
            Source::Memtable(memtable) => {
                self.copied.clear();
                if self.scans {
                    memtable.copy_onwards(target, &mut self.copied);
                } else {
                    memtable.copy_partition(target, &mut self.copied);
                }
                None
            }
            Source::Run(files) => self.fetch_from(files, target, shadow)?,
        };
        let (in_block, rest) = (block.is_some(), block.unwrap_or(0..self.copied.len()));
        self.state = State::At { token: Token::MIN, in_block, rest };
        if !self.advance(target) {
            self.state = State::Exhausted;
        }
        Ok(())
    }

    /// Reads a block, or puts in `copied` an empty piece for a stretch that need not be read.
    fn fetch_from(
        &mut self,
        files: &[Arc<TableFile>],
        target: &Target,
        shadow: Option<&Shadow>,
    ) -> Result<Option<Range<usize>>> {
        let mut skipped = Vec::new();
        if let Some(file) = files.get(files.partition_point(|file| file.ends_before(target))) {
            let header = self.piece_of(target.key).map(|piece| piece.partition().header());
            // A scan must not skip the way to the next partition; and a piece that stands for a
            // skipped stretch has to carry the partition's header, as every piece does.
            let may_skip = header.is_some() || (!self.scans && !file.has_headers());
            let shadow = shadow.filter(|shadow| may_skip || (shadow.whole && !self.scans));
            match file.find(target, shadow, !self.scans, self.wait)? {
                Found::Nothing => {}
                Found::Block(block) => return self.blocks.read(file, block, self.wait).map(Some),
                Found::Gap(reach) => {
                    let bounds = target.bounds.until(&reach, target.reversed);
                    Piece::write(&mut skipped, target.key, bounds, |out| {
                        header.unwrap_or(Partition::EMPTY).encode(out)
                    });
                }
            }
        }
        self.copied = skipped;
        Ok(None)
    }
}
