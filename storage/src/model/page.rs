//! Reads, the pages that answer them, and how the pages of several replicas merge.
//!
//! A page is complete up to its `resume` position and says nothing past it. A
//! merge of pages ends at the earliest of theirs, so a row is never returned on
//! the word of fewer replicas than were asked, even when one replica's
//! tombstones hide all the rows that another sent (CASSANDRA-8933).

use bincode::{Decode, Encode};
use gyre_ring::Token;
use smallvec::SmallVec;

use super::{
    Bounds, Key, KeyRef, Mutation, MutationRef, Partition, PartitionWriter, Piece, Pieces, Position, Row,
    Seconds, Slice, Summary, TableId, Timestamp, merge,
};

/// Which partitions a read covers.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Scope {
    Partition(Key),
    /// From a position through all partitions with the token `last`.
    Range {
        from: Position,
        last: Token,
    },
}

/// A request for the next page of some rows.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Read {
    pub table: TableId,
    pub scope: Scope,
    /// Applies within each partition.
    pub slice: Slice,
    /// Whether to take the slice from its end. Ranges are always read forwards.
    pub reversed: bool,
    /// The page ends once it has this many live rows, if not before.
    pub rows: u32,
    /// Decides which rows count as live.
    pub now: Seconds,
}

impl Scope {
    #[inline]
    pub fn last_token(&self) -> Token {
        match self {
            Self::Partition(key) => key.token,
            Self::Range { last, .. } => *last,
        }
    }
}

impl Read {
    #[inline]
    pub fn first_token(&self) -> Token {
        match &self.scope {
            Scope::Partition(key) => key.token,
            Scope::Range { from, .. } => from.key.token,
        }
    }

    /// Narrows this read to what is left of it after a page that ended at `resume`.
    pub fn resume(&mut self, resume: Position) {
        match &mut self.scope {
            Scope::Partition(_) if self.reversed => self.slice.end = resume.clustering,
            Scope::Partition(_) => self.slice.start = resume.clustering,
            Scope::Range { from, .. } => *from = resume,
        }
    }

    #[inline]
    pub(crate) fn is_reversed(&self) -> bool {
        self.reversed && matches!(self.scope, Scope::Partition(_))
    }
}

/// Partitions in token order, each with its tombstones and its rows in rising order.
///
/// A page may end anywhere, even before its first live row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Page {
    pub(crate) pieces: Vec<u8>,
    /// Where it ended, for [`Read::resume`]. `None` if nothing is left to read.
    pub resume: Option<Position>,
}

impl Page {
    /// The rows of each partition come together, and rise.
    pub fn of_rows(rows: &[(KeyRef, Row)], resume: Option<Position>) -> Self {
        let mut pieces = Vec::with_capacity(rows.iter().map(|(_, row)| row.size()).sum::<usize>() + 64);
        for rows in rows.chunk_by(|a, b| a.0 == b.0) {
            Piece::write(&mut pieces, rows[0].0, Bounds::ALL, |out| {
                let mut writer = PartitionWriter::new(out, None);
                rows.iter().for_each(|&(_, row)| writer.copy_row(row));
            });
        }
        Self { pieces, resume }
    }

    #[inline]
    pub fn partitions(&self) -> impl Iterator<Item = (KeyRef<'_>, Partition<'_>)> {
        Pieces(&self.pieces).map(|piece| (piece.key, piece.partition()))
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.pieces.len()
    }

    /// Equal for equal pages, whatever files and memtables they were read from.
    pub fn digest(&self) -> u128 {
        use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};
        let resume = self.resume.as_ref().map_or(0, |resume| {
            xxh3_64_with_seed(
                &resume.clustering,
                xxh3_64_with_seed(&resume.key.bytes, resume.key.token.0 as u64),
            )
        });
        xxh3_128(&self.pieces) ^ u128::from(resume)
    }

    /// Whether a page from outside is safe to use.
    pub fn is_well_formed(&self) -> bool {
        let mut pieces = Pieces(&self.pieces);
        pieces.by_ref().all(|piece| piece.is_well_formed()) && pieces.0.is_empty()
    }

    /// Merges the answers of several replicas to `read`, as far as all of them reach.
    pub fn merge(read: &Read, pages: &[&Page]) -> Page {
        Self::merge_towards(read.is_reversed(), pages)
    }

    /// For pages that were read forwards: what each lacks of the others, and how far that tells.
    pub fn reconcile(pages: &[&Page]) -> (Vec<Vec<Mutation>>, Option<Position>) {
        let merged = Self::merge_towards(false, pages);
        (pages.iter().map(|page| page.lacks_towards(false, &merged)).collect(), merged.resume)
    }

    /// The page as it would be if `mutation` had been applied before `read`, except for where it ends.
    #[must_use]
    pub fn with(&self, read: &Read, mutation: MutationRef) -> Page {
        let mut pieces = Vec::new();
        let part = mutation.partition().clip(read.slice.bounds());
        Piece::write(&mut pieces, mutation.key(), Bounds::ALL, |out| part.encode(out));
        Self::merge(read, &[self, &Page { pieces, resume: None }])
    }

    /// Joins pages of one partition that are each complete where the others say nothing. The last
    /// tells where the whole ends.
    pub fn join(key: KeyRef, pages: &[Page]) -> Page {
        let parts = pages
            .iter()
            .flat_map(|page| Pieces(&page.pieces))
            .map(|piece| Mutation::of(key, piece.partition()));
        let pieces = Mutation::merge(parts.collect()).map(Mutation::into_bytes).unwrap_or_default();
        Page { pieces, resume: pages.last().and_then(|page| page.resume.clone()) }
    }

    /// The greatest timestamp of anything in it.
    pub fn newest(&self) -> Option<Timestamp> {
        self.partitions().map(|(_, partition)| Summary::of(&partition).newest).max()
    }

    fn merge_towards(reversed: bool, pages: &[&Page]) -> Page {
        let resumes = pages.iter().filter_map(|page| page.resume.as_ref());
        let resume = if reversed { resumes.max() } else { resumes.min() };
        let mut lists: Vec<_> = pages.iter().map(|page| page.until(reversed, resume).peekable()).collect();
        let mut pieces = Vec::new();
        while let Some(key) = lists.iter_mut().filter_map(|list| list.peek().map(|(key, _)| *key)).min() {
            let versions = lists.iter_mut().filter_map(|list| list.next_if(|(next, _)| *next == key));
            let versions: SmallVec<[_; 4]> = versions.map(|(_, partition)| partition).collect();
            Piece::write(&mut pieces, key, Bounds::ALL, |out| merge(out, &versions));
        }
        Page { pieces, resume: resume.cloned() }
    }

    /// What the replica that sent this page lacks of `merged`, which this page went into.
    pub fn lacks(&self, read: &Read, merged: &Page) -> Vec<Mutation> {
        self.lacks_towards(read.is_reversed(), merged)
    }

    fn lacks_towards(&self, reversed: bool, merged: &Page) -> Vec<Mutation> {
        let mut held = self.until(reversed, merged.resume.as_ref()).peekable();
        let lacking = merged.partitions().map(|(key, whole)| {
            let held = held.next_if(|(next, _)| *next == key).map_or(Partition::EMPTY, |(_, held)| held);
            Mutation::build(key, 0, whole.deletion.filter(|_| whole.deletion != held.deletion), |writer| {
                if let Some(statics) = whole.statics.filter(|_| whole.statics != held.statics) {
                    writer.copy_statics(statics);
                }
                if !whole.ranges().eq(held.ranges()) {
                    writer.ranges(whole.ranges());
                }
                let mut held = held.rows().peekable();
                for row in whole.rows() {
                    while held.next_if(|held| held.clustering < row.clustering).is_some() {}
                    if held.peek() != Some(&row) {
                        writer.copy_row(row);
                    }
                }
            })
        });
        lacking.filter(|mutation| !mutation.as_ref().partition().is_empty()).collect()
    }

    /// What it holds before `resume`.
    fn until<'a>(
        &'a self,
        reversed: bool,
        resume: Option<&'a Position>,
    ) -> impl Iterator<Item = (KeyRef<'a>, Partition<'a>)> + use<'a> {
        let partitions = self.partitions().map_while(move |(key, partition)| match resume {
            Some(resume) if key > resume.key.as_ref() => None,
            Some(resume) if key == resume.key.as_ref() => {
                Some((key, partition.clip(Bounds::ALL.until(&resume.clustering, reversed))))
            }
            _ => Some((key, partition)),
        });
        partitions.filter(|(_, partition)| !partition.is_empty())
    }
}
