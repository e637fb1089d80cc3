//! Changes to a list that name its elements by index or by value, and so need it read first.

use bincode::{Decode, Encode};
use gyre_storage::{
    ColumnId, Expiry, Key, KeyBytes, Mutation, Page, Partition, Read, Scope, Seconds, Slice, Timestamp,
};

use super::build::Output;
use super::draft::{NewCell, write_cells};
use super::{Effect, run};
use crate::error::{Result, invalid};
use crate::plan::predicate::comparable;
use crate::schema::{Column, Table};
use crate::types::cells;

#[derive(Clone, Debug, Encode, Decode)]
pub(super) enum Revision {
    /// Null deletes the element.
    Put(i32, Option<Vec<u8>>),
    /// The values are encoded for order.
    Remove(Vec<KeyBytes>),
}

/// A revision of the list in one row.
#[derive(Clone, Debug, Encode, Decode)]
pub(super) struct ListEdit {
    pub clustering: KeyBytes,
    pub column: Column,
    pub revision: Revision,
    pub ttl: Option<u32>,
}

impl ListEdit {
    pub fn size(&self) -> usize {
        let values = match &self.revision {
            Revision::Put(_, value) => value.as_ref().map_or(0, Vec::len),
            Revision::Remove(values) => values.iter().map(|value| size_of_val(value) + value.len()).sum(),
        };
        size_of::<Self>() + self.clustering.len() + self.column.name.len() + values
    }

    /// The change that it makes to the list as `current` has it.
    pub fn finish(
        &self,
        key: &Key,
        current: Option<Partition>,
        timestamp: Timestamp,
        now: Seconds,
    ) -> Result<Mutation> {
        let Column { id, name, ty, .. } = &self.column;
        let row = current.and_then(|partition| match self.column.is_static() {
            true => partition.statics,
            false => partition.rows().find(|row| row.clustering == &self.clustering[..]),
        });
        let elements: Vec<_> = cells::live(row, *id, now).collect();
        let mut new = Vec::new();
        match &self.revision {
            Revision::Put(index, value) => {
                let found = usize::try_from(*index).ok().and_then(|index| elements.get(index));
                let (cell, _) = found.ok_or_else(|| {
                    invalid!("{name} has {} elements, so there is none at index {index}", elements.len())
                })?;
                new.push(replacement(*id, cell.path, timestamp, value.as_deref()));
            }
            Revision::Remove(values) => {
                let values: std::collections::BTreeSet<_> = values.iter().collect();
                let element_type = ty.item(0).unwrap_or(ty);
                for (cell, value) in &elements {
                    if values.contains(&comparable(element_type, &element_type.normalize(value)?)?) {
                        new.push(replacement(*id, cell.path, timestamp, None));
                    }
                }
            }
        }
        let expiry = self.ttl.map(|ttl| Expiry { ttl, at: Seconds(now.0.saturating_add(ttl.into())) });
        Ok(Mutation::build(key.as_ref(), 0, None, |partition| {
            match row.filter(|_| !self.column.is_static()) {
                Some(row) => write_cells(&mut partition.row(row.clustering, None, None), &new, expiry, now),
                None => partition.statics(|row| write_cells(row, &new, expiry, now)),
            }
        }))
    }
}

fn replacement<'a>(
    column: ColumnId,
    path: Option<&[u8]>,
    timestamp: Timestamp,
    value: Option<&'a [u8]>,
) -> NewCell<'a> {
    NewCell { column, path: path.map(Into::into), timestamp, value: value.map(Into::into) }
}

/// An edit that is to be made in one partition.
#[derive(Debug)]
pub(super) struct PendingEdit<'p> {
    pub table: &'p Table,
    pub key: Key,
    pub timestamp: Timestamp,
    pub edit: ListEdit,
}

/// A write that waits for lists to be read. Nothing keeps them from changing meanwhile.
///
/// Run each [`read`](Self::read) and [`resume`](Self::resume) with its page, then [`finish`](Self::finish).
#[derive(Debug)]
pub struct ListEdits<'p> {
    pub(super) output: Output<'p>,
    pub(super) logged: bool,
    pub(super) now: Seconds,
}

impl<'p> ListEdits<'p> {
    /// The next read, until none is needed.
    pub fn read(&self) -> Option<(&'p Table, Read)> {
        let PendingEdit { table, key, edit, .. } = self.output.edits.last()?;
        let (scope, slice) = (Scope::Partition(key.clone()), Slice::row(&edit.clustering));
        Some((table, Read { table: table.storage, scope, slice, reversed: false, rows: 1, now: self.now }))
    }

    pub fn resume(&mut self, page: &Page) -> Result<()> {
        // The page may have ended before the row.
        let is_early = |pending: &PendingEdit| {
            page.resume.as_ref().is_some_and(|at| at.clustering <= pending.edit.clustering)
        };
        let Some(PendingEdit { table, key, timestamp, edit }) =
            self.output.edits.pop_if(|last| !is_early(last))
        else {
            return Ok(());
        };
        let current = page.partitions().next().map(|(_, partition)| partition);
        let mutation = edit.finish(&key, current, timestamp, self.now)?;
        if !mutation.as_ref().partition().is_empty() {
            self.output.count(mutation.as_ref().bytes().len())?;
            self.output.mutations.push((table, mutation));
        }
        Ok(())
    }

    /// The effect needs no more reads.
    pub fn finish(self) -> Effect<'p> {
        run::settled(self.output.mutations, self.logged)
    }
}
