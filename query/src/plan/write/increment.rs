//! Additions to the counters of one partition, and how a shard's owner applies them.

use bincode::{Decode, Encode};
use gyre_storage::{
    Cell, ColumnId, Content, Deletion, Key, Mutation, Partition, Row, RowWriter, Slice, Timestamp,
};
use smallvec::SmallVec;

use super::draft::{Draft, UNSTAMPED, row_finder};
use crate::types::counter::Shard;

/// What one request adds to the counters of one partition. It needs neither its plan nor its table.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Increment {
    /// Each cell holds a delta.
    draft: Draft,
}

fn delta(cell: &Cell) -> i64 {
    match cell.content {
        Content::Value(bytes) => bytes.try_into().map_or(0, i64::from_be_bytes),
        _ => 0,
    }
}

impl Increment {
    /// Adds up the deltas of `parts`, which are one or more changes to the same partition.
    pub(super) fn sum(mut parts: Vec<Mutation>) -> Self {
        if parts.len() == 1 {
            return Self { draft: Draft::new(parts.swap_remove(0)) };
        }
        // The static row has no key, and so comes first.
        let rows = parts.iter().map(|part| part.as_ref().partition()).flat_map(|part| {
            part.statics
                .map(|row| (None, row))
                .into_iter()
                .chain(part.rows().map(|row| (Some(row.clustering), row)))
        });
        let mut deltas: Vec<_> = rows
            .flat_map(|(key, row)| row.cells().map(move |cell| (key, cell.column, delta(&cell))))
            .collect();
        deltas.sort_unstable();
        let change = Mutation::build(parts[0].key(), 0, None, |partition| {
            for deltas in deltas.chunk_by(|a, b| a.0 == b.0) {
                let write = |row: &mut RowWriter| {
                    for deltas in deltas.chunk_by(|a, b| a.1 == b.1) {
                        let sum = deltas.iter().map(|delta| delta.2).fold(0, i64::wrapping_add).to_be_bytes();
                        let content = Content::Value(&sum);
                        row.cell(Cell { column: deltas[0].1, path: None, timestamp: UNSTAMPED, content });
                    }
                };
                match deltas[0].0 {
                    Some(clustering) => write(&mut partition.row(clustering, None, None)),
                    None => partition.statics(write),
                }
            }
        });
        Self { draft: Draft::new(change) }
    }

    pub fn key(&self) -> &Key {
        &self.draft.key
    }

    /// The rows that must be read first, rising.
    pub fn slices(&self) -> &[Slice] {
        &self.draft.slices
    }

    /// Roughly its bytes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.draft.size()
    }

    /// The new state of the owner's shard of each counter that it changes.
    ///
    /// `current` is the partition as far as the slices reach. Only a new shard gets `timestamp`,
    /// or a later one if a deletion would cover that.
    pub fn apply(&self, current: Option<Partition<'_>>, shard: u64, timestamp: Timestamp) -> Mutation {
        let path = shard.to_be_bytes();
        let mut find = row_finder(current);
        let mut ranges = current.into_iter().flat_map(|partition| partition.ranges()).peekable();
        let whole = current.and_then(|partition| partition.deletion);
        let add = |row: &mut RowWriter, change: Row, stored: Option<Row>, range: Option<Deletion>| {
            let deletions = [whole, range, stored.and_then(|row| row.deletion())];
            let fresh = deletions.iter().flatten().map(|deletion| deletion.timestamp).fold(timestamp, above);
            let stored: SmallVec<[_; 8]> = stored.iter().flat_map(Row::cells).collect();
            for cell in change.cells().filter(|cell| cell.path.is_none()) {
                let (state, timestamp) = own_shard(&stored, cell.column, &path, fresh);
                let value = state.plus(delta(&cell)).to_bytes();
                row.cell(Cell { path: Some(&path), timestamp, content: Content::Value(&value), ..cell });
            }
        };
        // A shard takes about three times the bytes of a delta.
        Mutation::build(self.key().as_ref(), 3 * self.draft.change_size(), None, |partition| {
            if let Some(change) = self.draft.change().statics {
                partition
                    .statics(|row| add(row, change, current.and_then(|partition| partition.statics), None));
            }
            for change in self.draft.change().rows() {
                while ranges.next_if(|range| range.bounds.end <= change.clustering).is_some() {}
                let range = ranges.peek().filter(|range| range.bounds.contains(change.clustering));
                let (stored, range) = (find(change.clustering), range.map(|range| range.deletion));
                add(&mut partition.row(change.clustering, None, None), change, stored, range);
            }
        })
    }
}

/// `timestamp`, or the least that escapes a deletion at `deleted`.
fn above(timestamp: Timestamp, deleted: Timestamp) -> Timestamp {
    timestamp.max(Timestamp(deleted.0.saturating_add(1)))
}

/// The shard at `path` with its timestamp, or an empty one that no deletion of the column covers.
fn own_shard(cells: &[Cell], column: ColumnId, path: &[u8], mut fresh: Timestamp) -> (Shard, Timestamp) {
    let first = cells.partition_point(|cell| cell.column < column);
    let cells = cells[first..].iter().take_while(|cell| cell.column == column);
    for cell in cells.filter(|cell| cell.path.is_none_or(|other| other == path)) {
        match cell.content {
            Content::Value(value) if let Some(shard) = Shard::parse(value) => return (shard, cell.timestamp),
            _ => fresh = above(fresh, cell.timestamp),
        }
    }
    (Shard::default(), fresh)
}
