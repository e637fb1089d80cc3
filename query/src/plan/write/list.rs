//! Changes to a list that name its elements by index or by value, and so need it read first.
//! A conditional write that adds to a number or text goes the same way.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use gyre_storage::{
    Bounds, Expiry, Key, KeyBytes, Mutation, Page, Partition, Read, Scope, Seconds, Slice, Timestamp,
};

use super::build::{Output, arrange};
use super::draft::{NewCell, write_cells};
use super::{Effect, run};
use crate::error::{Result, invalid};
use crate::limits;
use crate::plan::predicate::comparable;
use crate::schema::{Column, Table};
use crate::types::number::Number;
use crate::types::order::Buffer;
use crate::types::{Type, cells};

#[derive(Clone, Debug, Encode, Decode)]
pub(super) enum Revision {
    /// Null deletes the element.
    Put(i32, Option<Vec<u8>>),
    /// Its new value is unset, but the element must still be there.
    Keep(i32),
    /// The values are encoded for order.
    Remove(Vec<KeyBytes>),
    /// Paths and values that the same statement adds, which its later revisions see.
    Add(Vec<(KeyBytes, Vec<u8>)>),
    /// Of a number or text. If that is null, it stays so.
    Increase(Vec<u8>),
}

/// What one statement does to the list in one row.
#[derive(Clone, Debug, Encode, Decode)]
pub(super) struct ListEdit {
    pub clustering: KeyBytes,
    pub column: Column,
    pub revisions: Vec<Revision>,
    pub ttl: Option<u32>,
}

impl ListEdit {
    pub fn size(&self) -> usize {
        let size = |revision: &Revision| match revision {
            Revision::Put(_, value) => value.as_ref().map_or(0, Vec::len),
            Revision::Remove(values) => values.iter().map(|value| size_of_val(value) + value.len()).sum(),
            Revision::Keep(_) => 0,
            Revision::Increase(value) => value.len(),
            Revision::Add(cells) => cells.iter().map(|cell| size_of_val(cell) + cell.1.len()).sum(),
        };
        let revisions: usize =
            self.revisions.iter().map(|revision| size_of_val(revision) + size(revision)).sum();
        size_of::<Self>() + self.clustering.len() + self.column.name.len() + revisions
    }

    /// The change that it makes to the list as `current` has it. `time` places new elements.
    pub fn finish(
        &self,
        key: &Key,
        current: Option<Partition>,
        timestamp: Timestamp,
        time: Timestamp,
        now: Seconds,
    ) -> Result<Mutation> {
        let Column { id, name, ty, .. } = &self.column;
        let row = current.and_then(|partition| match self.column.is_static() {
            true => partition.statics,
            false => partition.rows().find(|row| row.clustering == &self.clustering[..]),
        });
        let stored =
            cells::live(row, *id, now).filter_map(|(cell, value)| Some((Buffer::from(cell.path?), value)));
        let (mut elements, mut changes) = (stored.collect::<BTreeMap<_, _>>(), Vec::new());
        let mut new = Vec::new();
        for revision in &self.revisions {
            let before = changes.len();
            match revision {
                Revision::Put(index, _) | Revision::Keep(index) => {
                    let found = usize::try_from(*index).ok().and_then(|index| elements.keys().nth(index));
                    let path = found.ok_or_else(|| {
                        invalid!("{name} has {} elements, so there is none at index {index}", elements.len())
                    })?;
                    if let Revision::Put(_, value) = revision {
                        changes.push((path.clone(), value.as_deref()));
                    }
                }
                Revision::Remove(values) => {
                    let (values, ty) = (values.iter().collect::<BTreeSet<_>>(), ty.item(0).unwrap_or(ty));
                    for (path, value) in &elements {
                        if values.contains(&comparable(ty, &ty.normalize(value)?)?) {
                            changes.push((path.clone(), None));
                        }
                    }
                }
                Revision::Increase(more) => {
                    for (_, value) in cells::live(row, *id, now) {
                        let value = Some(increased(ty, value, more)?.into());
                        new.push(NewCell { column: *id, path: None, timestamp, value });
                    }
                }
                Revision::Add(added) => changes
                    .extend(added.iter().map(|(path, value)| (cells::retimed(path, time), Some(&value[..])))),
            }
            for (path, value) in &changes[before..] {
                match value {
                    Some(value) => elements.insert(path.clone(), value),
                    None => elements.remove(path),
                };
            }
        }
        let cell = |(path, value): (_, Option<_>)| NewCell {
            column: *id,
            path: Some(path),
            timestamp,
            value: value.map(Cow::Borrowed),
        };
        new.extend(changes.into_iter().map(cell));
        let size = arrange(&mut new, false);
        let expiry = self.ttl.map(|ttl| Expiry { ttl, at: Seconds(now.0.saturating_add(ttl.into())) });
        Ok(Mutation::build(key.as_ref(), size, None, |partition| match self.column.is_static() {
            true => partition.statics(|row| write_cells(row, &new, expiry, now)),
            // Only a peer's fault could give a key that lies past all keys.
            false if self.clustering[..] >= *Bounds::END => {}
            false => write_cells(&mut partition.row(&self.clustering, None, None), &new, expiry, now),
        }))
    }
}

fn increased(ty: &Type, value: &[u8], more: &[u8]) -> Result<Vec<u8>> {
    if !ty.is_number() {
        return limits::check_computed(value.len() + more.len()).map(|()| [value, more].concat());
    }
    let number = |bytes| Number::decode(ty, &ty.normalize(bytes)?);
    number(value)?.apply('+', &number(more)?, ty)?.encode(ty)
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
        let mutation = edit.finish(&key, current, timestamp, self.output.places.time, self.now)?;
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
