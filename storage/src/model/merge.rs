//! The one merge, used by memtables, reads, compaction and coordinators.
//!
//! It is commutative, associative and idempotent, and never looks at the clock:
//! any replicas that have seen the same writes hold the same bytes. It keeps
//! every deletion that nothing newer covers, and drops all that they cover.

use smallvec::SmallVec;

use super::{
    Bounds, Cell, Cells, Content, Deletion, Partition, PartitionWriter, RangeTombstone, Row, RowWriter, Rows,
};

/// Most merges have this many inputs or fewer.
type Few<T> = SmallVec<[T; 4]>;

/// Appends the merge of `parts`, which are versions of one partition. Each output row costs a
/// look at every part, so merge many parts in rounds.
pub(crate) fn merge(out: &mut Vec<u8>, parts: &[Partition]) {
    out.reserve(parts.iter().map(Partition::size).sum::<usize>() + 32);
    let deletion = parts.iter().filter_map(|part| part.deletion).max();
    let mut writer = PartitionWriter::new(out, deletion);

    if parts.iter().any(|part| part.statics.is_some()) {
        let mut versions: Few<Cells> = parts.iter().filter_map(|part| Some(part.statics?.cells())).collect();
        writer.statics(|row| merge_cells(row, &mut versions, deletion));
    }

    let ranges = merge_ranges(parts, deletion);
    writer.ranges(ranges.iter().copied());
    let mut ranges = &ranges[..];

    let mut heads: Few<(Row, Rows)> =
        parts.iter().map(Partition::rows).filter_map(|mut rows| Some((rows.next()?, rows))).collect();
    let mut versions = Few::new();
    while let Some(clustering) = heads.iter().map(|(row, _)| row.clustering).reduce(Ord::min) {
        versions.clear();
        heads.retain(|(row, rest)| {
            if row.clustering != clustering {
                return true;
            }
            versions.push(*row);
            rest.next().map(|next| *row = next).is_some()
        });
        while ranges.first().is_some_and(|range| range.bounds.end <= clustering) {
            ranges = &ranges[1..];
        }
        let range = ranges.first().filter(|range| range.bounds.start <= clustering);
        match (&versions[..], range.map(|range| range.deletion).or(deletion)) {
            ([only], None) => writer.copy_row(*only),
            (versions, above) => merge_row(&mut writer, versions, above),
        }
    }
}

/// The greatest deletion at each point, wherever that beats the partition's own.
fn merge_ranges<'a>(parts: &[Partition<'a>], floor: Option<Deletion>) -> Vec<RangeTombstone<'a>> {
    let mut merged = Vec::new();
    if !parts.iter().any(Partition::has_ranges) {
        return merged;
    }
    let mut lists: Vec<_> = parts
        .iter()
        .map(|part| part.ranges().filter(|range| Some(range.deletion) > floor).peekable())
        .collect();
    let mut start = Bounds::START;
    while start < Bounds::END {
        let (mut end, mut greatest) = (Bounds::END, None);
        for list in &mut lists {
            list.next_if(|range| range.bounds.end <= start);
            match list.peek() {
                Some(range) if range.bounds.start <= start => {
                    greatest = greatest.max(Some(range.deletion));
                    end = end.min(range.bounds.end);
                }
                Some(range) => end = end.min(range.bounds.start),
                None => {}
            }
        }
        merged.extend(greatest.map(|deletion| RangeTombstone { bounds: Bounds { start, end }, deletion }));
        start = end;
    }
    merged
}

/// `above` is the deletion of the range or the partition that the row lies in.
fn merge_row(writer: &mut PartitionWriter, rows: &[Row], above: Option<Deletion>) {
    let mut versions: Few<Cells> = rows.iter().map(Row::cells).collect();
    let own = versions.iter().filter_map(|row| row.deletion).max().filter(|own| Some(*own) > above);
    let deletion = own.or(above);
    let marker = (versions.iter().filter_map(|row| row.marker).max_by_key(|marker| marker.rank()))
        .filter(|marker| !Deletion::covers(deletion, marker.timestamp));
    merge_cells(&mut writer.row(rows[0].clustering, marker, own), &mut versions, deletion);
}

fn merge_cells(writer: &mut RowWriter, versions: &mut [Cells], deletion: Option<Deletion>) {
    let mut heads: Few<Option<Cell>> = versions.iter_mut().map(Iterator::next).collect();
    let mut deleted_column = None;
    while let Some(mut winner) = heads.iter().flatten().min_by_key(|cell| cell.name()).copied() {
        let name = winner.name();
        for (head, rest) in heads.iter_mut().zip(&mut *versions) {
            if let Some(cell) = head.filter(|cell| cell.name() == name) {
                if cell.rank() > winner.rank() {
                    winner = cell;
                }
                *head = rest.next();
            }
        }
        let covered = Deletion::covers(deletion, winner.timestamp)
            || deleted_column
                .is_some_and(|(column, until)| column == winner.column && winner.timestamp <= until);
        if !covered {
            if let (None, Content::Deleted(_)) = (winner.path, winner.content) {
                deleted_column = Some((winner.column, winner.timestamp));
            }
            writer.cell(winner);
        }
    }
}
