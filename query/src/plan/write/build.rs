//! Turns one statement and its values into mutations.

use gyre_storage::{
    Cell, ColumnId, Deletion, Expiry, Key, KeyBytes, KeyRef, Marker, Mutation, PartitionWriter,
    RangeTombstone, Seconds, Timestamp,
};
use smallvec::SmallVec;

use super::draft::{NewCell, STATIC_ROW, content, write_cells};
use super::list::{ListEdit, PendingEdit, Revision};
use super::operation::{Kind, Places};
use super::sharded::Shards;
use super::{Action, Modification, Mutations, Operation};
use crate::error::{Result, require};
use crate::expression::{Bindings, Datum};
use crate::limits;
use crate::schema::Table;
use crate::types::wire;

#[derive(Debug, Default)]
pub(super) struct Output<'p> {
    pub mutations: Mutations<'p>,
    pub edits: Vec<PendingEdit<'p>>,
    pub places: Places,
    pub shards: Shards<'p>,
    bytes: usize,
}

impl<'p> Output<'p> {
    #[inline]
    pub fn count(&mut self, size: usize) -> Result<()> {
        self.bytes += size;
        require!(
            self.bytes <= limits::WRITE_BYTES,
            "one request may write at most {} MiB",
            limits::WRITE_BYTES >> 20
        );
        Ok(())
    }

    /// As [`super::Effect::each_partition`], for changes that are not merged yet.
    pub fn each_partition(&self, mut visit: impl FnMut(&'p Table, KeyRef, usize)) {
        self.mutations.iter().for_each(|(table, it)| visit(table, it.key(), it.as_ref().bytes().len()));
        self.edits.iter().for_each(|it| visit(it.table, it.key.as_ref(), it.edit.size()));
    }

    /// Makes the same change, of about `size` bytes, to each partition.
    #[inline]
    fn add(
        &mut self,
        statement: &'p Modification,
        keys: &[Key],
        size: usize,
        deletion: Option<Deletion>,
        content: impl Fn(&mut PartitionWriter),
    ) -> Result<()> {
        for key in keys {
            let size = size + key.bytes.len() + 48;
            self.count(size)?;
            let mutation = Mutation::build(key.as_ref(), size, deletion, &content);
            match &statement.sharding {
                None => self.mutations.push((&statement.table, mutation)),
                Some(sharding) => self.add_sharded(&statement.table, sharding, &mutation)?,
            }
        }
        Ok(())
    }
}

/// Generous allowances for the encoding, so that a mutation's buffer need not grow.
const ROW_OVERHEAD: usize = 32;
const CELL_OVERHEAD: usize = 6;

impl Modification {
    #[inline]
    fn deletes_partitions(&self) -> bool {
        matches!(self.action, Action::DeleteRows) && !self.restrictions.restricts_clustering()
    }

    /// Whether it deletes partitions or ranges of rows.
    pub(super) fn deletes_many_rows(&self) -> bool {
        self.deletes_partitions()
            || (matches!(self.action, Action::DeleteRows) && !self.restrictions.names_rows(&self.table))
    }

    pub(super) fn operations(&self) -> &[Operation] {
        if let Action::Edit { operations, .. } = &self.action { operations } else { &[] }
    }

    pub(super) fn adds_to_counters(&self) -> bool {
        self.operations().iter().any(|operation| matches!(operation.kind, Kind::Add { .. }))
    }

    /// The cells of an addition to counters hold its deltas.
    pub(super) fn build<'p>(
        &'p self,
        keys: &[Key],
        timestamp: Timestamp,
        bindings: &Bindings,
        output: &mut Output<'p>,
    ) -> Result<()> {
        let (table, restrictions, now) = (&*self.table, &self.restrictions, bindings.moment.seconds());
        let deletion = Deletion { timestamp, at: now };
        let (assignments, marker, row_deletion) = match &self.action {
            Action::Set { cells, marker } => (&cells[..], *marker, None),
            Action::Edit { marker, .. } => return self.edit(*marker, keys, timestamp, bindings, output),
            Action::DeleteRows if self.deletes_partitions() => {
                return output.add(self, keys, 0, Some(deletion), |_| {});
            }
            Action::DeleteRows if restrictions.names_rows(table) => (&[][..], false, Some(deletion)),
            Action::DeleteRows => {
                let slices = restrictions.slices(table, bindings)?;
                let size =
                    slices.iter().map(|slice| slice.start.len() + slice.end.len() + ROW_OVERHEAD).sum();
                return output.add(
                    self,
                    if slices.is_empty() { &[] } else { keys },
                    size,
                    None,
                    |partition| {
                        partition.ranges(
                            slices.iter().map(|slice| RangeTombstone { bounds: slice.bounds(), deletion }),
                        );
                    },
                );
            }
        };

        let expiry = self.expiry(bindings, now)?;
        let marker = marker.then_some(Marker { timestamp, expiry });
        let mut cells = SmallVec::<[(ColumnId, Datum); 12]>::new();
        let mut row_size = ROW_OVERHEAD;
        for (column, value) in assignments.iter().filter(|(_, value)| !value.is_unset(bindings)) {
            let value = value.evaluate(bindings)?;
            row_size += CELL_OVERHEAD + value.as_deref().map_or(0, <[u8]>::len);
            cells.push((*column, value));
        }
        let rows = restrictions.prefixes(table, bindings)?;
        if rows.is_empty() || (cells.is_empty() && marker.is_none() && row_deletion.is_none()) {
            return Ok(());
        }
        let size = rows.iter().map(|clustering| clustering.len() + row_size).sum();
        output.add(self, keys, size, None, |partition| {
            for clustering in &rows {
                let mut row = partition.row(clustering, marker, row_deletion);
                for (column, value) in &cells {
                    let content = content(value.as_deref(), expiry, now);
                    row.cell(Cell { column: *column, path: None, timestamp, content });
                }
            }
        })
    }

    #[inline(never)]
    fn edit<'p>(
        &'p self,
        marker: bool,
        keys: &[Key],
        timestamp: Timestamp,
        bindings: &Bindings,
        output: &mut Output<'p>,
    ) -> Result<()> {
        let (table, now) = (&*self.table, bindings.moment.seconds());
        let (expiry, rows) = (self.expiry(bindings, now)?, self.restrictions.prefixes(table, bindings)?);
        let (mut statics, mut cells) = (Vec::new(), Vec::new());
        for operations in self.operations().chunk_by(|a, b| a.column.id == b.column.id) {
            let column = &operations[0].column;
            let out = if column.is_static() { &mut statics } else { &mut cells };
            let (start, mut revisions) = (out.len(), Vec::new());
            for operation in operations {
                if let Some(revision) = operation.perform(timestamp, bindings, &mut output.places, out)? {
                    let added = out
                        .drain(start..)
                        .filter_map(|cell| Some((KeyBytes(cell.path?), cell.value?.into_owned())));
                    revisions.extend([Revision::Add(added.collect()), revision]);
                }
            }
            if revisions.is_empty() {
                continue;
            }
            let lists = rows.iter().take(if column.is_static() { 1 } else { usize::MAX });
            for (key, clustering) in lists.flat_map(|row| keys.iter().map(move |key| (key, row))) {
                let edit = ListEdit {
                    clustering: if column.is_static() { STATIC_ROW } else { clustering }.into(),
                    column: column.clone(),
                    revisions: revisions.clone(),
                    ttl: expiry.map(|expiry| expiry.ttl),
                };
                output.count(key.bytes.len() + edit.size())?;
                let mut pending = PendingEdit { table, key: key.clone(), timestamp, edit };
                if let Some(sharding) = &self.sharding {
                    output.shard_edit(sharding, &mut pending, expiry)?;
                }
                output.edits.push(pending);
            }
        }
        if rows.is_empty() || (statics.is_empty() && cells.is_empty() && !marker) {
            return Ok(());
        }
        let adds = self.adds_to_counters();
        let (static_size, row_size) = (arrange(&mut statics, adds), arrange(&mut cells, adds));
        let size = static_size + rows.iter().map(|clustering| clustering.len() + row_size).sum::<usize>();
        let marker = marker.then_some(Marker { timestamp, expiry });
        output.add(self, keys, size, None, |partition| {
            partition.statics(|row| write_cells(row, &statics, expiry, now));
            for clustering in &rows {
                write_cells(&mut partition.row(clustering, marker, None), &cells, expiry, now);
            }
        })
    }

    /// An unset TTL means the table's default. Null, like 0, means none.
    #[inline]
    fn expiry(&self, bindings: &Bindings, now: Seconds) -> Result<Option<Expiry>> {
        let ttl = match self.ttl.as_ref().filter(|ttl| !ttl.is_unset(bindings)) {
            None => self.table.default_ttl,
            Some(ttl) => match ttl.evaluate(bindings)?.filter(|bytes| !bytes.is_empty()) {
                Some(bytes) => u32::from_be_bytes(wire::fixed(&bytes)?),
                None => 0,
            },
        };
        let most = limits::TTL_SECONDS;
        require!(ttl <= most, "a TTL must be from 0 to {most} seconds (20 years), not {}", ttl as i32);
        Ok((ttl > 0).then(|| Expiry { ttl, at: Seconds(now.0 + u64::from(ttl)) }))
    }
}

/// Sorts the cells of a row, and tells roughly its size. Of those with one name, deltas add up; else a
/// deletion or the greater value wins, as it would between two statements.
pub(super) fn arrange(cells: &mut Vec<NewCell>, deltas: bool) -> usize {
    cells.sort_by(|a, b| (a.column, &a.path).cmp(&(b.column, &b.path)));
    cells.dedup_by(|later, kept| {
        let same = (later.column, &later.path) == (kept.column, &kept.path);
        if same && deltas {
            let delta = |cell: &NewCell| {
                cell.value.as_deref().and_then(<[u8]>::first_chunk).map_or(0, |it| i64::from_be_bytes(*it))
            };
            kept.value = Some(delta(kept).wrapping_add(delta(later)).to_be_bytes().to_vec().into());
        } else if same && (later.value.is_none(), &later.value) > (kept.value.is_none(), &kept.value) {
            std::mem::swap(later, kept);
        }
        same
    });
    let size = |cell: &NewCell| {
        cell.path.as_deref().map_or(0, <[u8]>::len) + cell.value.as_deref().map_or(0, <[u8]>::len)
    };
    ROW_OVERHEAD + cells.iter().map(|cell| 2 * CELL_OVERHEAD + size(cell)).sum::<usize>()
}
