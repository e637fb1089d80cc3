//! Splits what one statement does to one partition among the shards.

use gyre_storage::{
    Bounds, Deletion, KeyRef, Mutation, MutationRef, Partition, RangeTombstone, Row, Seconds,
};
use smallvec::SmallVec;

use super::splits::{join, ordered};
use super::{DIRECTORY, Lane, Sharding, Splits, Window, Windows};
use crate::error::Result;
use crate::schema::Table;

/// When a directory's deletions were made, as far as purging is concerned.
const NEVER: Seconds = Seconds(1 << 40);

pub(crate) enum Part {
    Shard(Mutation),
    /// Rows of a window, which its directory must list first.
    Rows(Window, Mutation),
    /// The directory's deletion of whole windows.
    Directory(Mutation),
}

/// The deletion of a whole partition is one of all its rows.
fn deletions<'a>(partition: &Partition<'a>) -> impl Iterator<Item = RangeTombstone<'a>> {
    let whole = partition.deletion.map(|deletion| RangeTombstone { bounds: Bounds::ALL, deletion });
    whole.into_iter().chain(partition.ranges())
}

fn of_rows<'a>(key: KeyRef, rows: impl Iterator<Item = Row<'a>> + Clone) -> Mutation {
    let size = rows.clone().map(|row| row.size()).sum::<usize>() + key.bytes.len() + 32;
    Mutation::build(key, size, None, |writer| rows.for_each(|row| writer.copy_row(row)))
}

fn of_range(key: KeyRef, bounds: Bounds, deletion: Deletion) -> Mutation {
    Mutation::build(key, 0, None, |writer| writer.ranges([RangeTombstone { bounds, deletion }]))
}

impl Sharding {
    /// Several parts may be for one shard.
    pub fn split(
        &self,
        table: &Table,
        mutation: MutationRef,
        emit: &mut impl FnMut(Part) -> Result<()>,
    ) -> Result<()> {
        let (key, partition) = (mutation.key(), mutation.partition());
        match self {
            Self::Salt(shards) => by_salt(*shards, key, partition, emit),
            Self::Time(windows) => by_time(windows, key, partition, emit),
            Self::Range(splits) => by_range(splits, &ordered(table, key.bytes)?, partition, emit),
        }
    }
}

fn by_salt(
    shards: u16,
    key: KeyRef,
    partition: Partition,
    emit: &mut impl FnMut(Part) -> Result<()>,
) -> Result<()> {
    if deletions(&partition).next().is_some() {
        for shard in Lane::all(shards).map(|lane| lane.key(key)) {
            let ranges = |writer: &mut gyre_storage::PartitionWriter| writer.ranges(partition.ranges());
            emit(Part::Shard(Mutation::build(shard.as_ref(), 0, partition.deletion, ranges)))?;
        }
    }
    let mut rows: SmallVec<[_; 1]> =
        partition.rows().map(|row| (Lane::of_row(row.clustering, shards), row)).collect();
    rows.sort_by_key(|&(lane, _)| lane);
    rows.chunk_by(|a, b| a.0 == b.0).try_for_each(|rows| {
        emit(Part::Shard(of_rows(rows[0].0.key(key).as_ref(), rows.iter().map(|&(_, row)| row))))
    })
}

fn by_time(
    windows: &Windows,
    key: KeyRef,
    partition: Partition,
    emit: &mut impl FnMut(Part) -> Result<()>,
) -> Result<()> {
    for RangeTombstone { bounds, deletion } in deletions(&partition) {
        let slice = windows.snap(bounds);
        let bounds = slice.bounds();
        let (first, last) = (windows.of(bounds.start), windows.of(bounds.end));
        let start = if *first.start() == *bounds.start { first.start() } else { first.end() };
        let end = if bounds.end == Bounds::END { Bounds::END.into() } else { last.start() };
        let whole = Bounds { start: &start, end: &end };
        if !whole.is_empty() {
            let deletion = Deletion { at: NEVER, ..deletion };
            emit(Part::Directory(of_range(DIRECTORY.key(key).as_ref(), whole, deletion)))?;
        }
        let head = Bounds { end: bounds.end.min(whole.start), ..bounds };
        let tail = Bounds { start: whole.end.max(whole.start), ..bounds };
        for (window, part) in [(first, head), (last, tail)].into_iter().filter(|(_, part)| !part.is_empty()) {
            emit(Part::Shard(of_range(window.key(key).as_ref(), part, deletion)))?;
        }
    }
    let rows: SmallVec<[_; 1]> = partition.rows().map(|row| (windows.of(row.clustering), row)).collect();
    rows.chunk_by(|a, b| a.0 == b.0).try_for_each(|rows| {
        let window = rows[0].0;
        emit(Part::Rows(window, of_rows(window.key(key).as_ref(), rows.iter().map(|&(_, row)| row))))
    })
}

fn by_range(
    splits: &Splits,
    prefix: &[u8],
    partition: Partition,
    emit: &mut impl FnMut(Part) -> Result<()>,
) -> Result<()> {
    let shard = splits.key(splits.find(prefix));
    for RangeTombstone { bounds, deletion } in deletions(&partition) {
        let (start, end) = (join(prefix, bounds.start), join(prefix, bounds.end));
        emit(Part::Shard(of_range(shard.as_ref(), Bounds { start: &start, end: &end }, deletion)))?;
    }
    let keys: SmallVec<[_; 1]> = partition.rows().map(|row| join(prefix, row.clustering)).collect();
    let rows = partition.rows().zip(&keys).map(|(row, clustering)| row.at(clustering));
    if keys.is_empty() { Ok(()) } else { emit(Part::Shard(of_rows(shard.as_ref(), rows))) }
}
