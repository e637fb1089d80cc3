//! Turns one statement and its values into mutations.

use gyre_storage::{
    Cell, ColumnId, Content, Deletion, Expiry, Key, Marker, Mutation, PartitionWriter, RangeTombstone,
    Seconds, Timestamp,
};
use smallvec::SmallVec;

use super::{Action, Delta, Modification, Mutations};
use crate::error::{Result, invalid, require};
use crate::expression::{Bindings, Datum};
use crate::limits;
use crate::plan::restrictions::Restrictions;
use crate::schema::Table;
use crate::types::wire;

#[derive(Default)]
pub(super) struct Output<'p> {
    pub mutations: Mutations<'p>,
    bytes: usize,
}

impl<'p> Output<'p> {
    /// Makes the same change, of about `size` bytes, to each partition.
    #[inline]
    fn add(
        &mut self,
        table: &'p Table,
        keys: &[Key],
        size: usize,
        deletion: Option<Deletion>,
        content: impl Fn(&mut PartitionWriter),
    ) -> Result<()> {
        for key in keys {
            let size = size + key.bytes.len() + 48;
            self.bytes += size;
            require!(
                self.bytes <= limits::WRITE_BYTES,
                "one request may write at most {} MiB",
                limits::WRITE_BYTES >> 20
            );
            self.mutations.push((table, Mutation::build(key.as_ref(), size, deletion, &content)));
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
        let Restrictions { prefix, bounds, .. } = &self.restrictions;
        matches!(self.action, Action::DeleteRows) && prefix.is_empty() && bounds.is_empty()
    }

    /// Whether it deletes partitions or ranges of rows.
    pub(super) fn deletes_many_rows(&self) -> bool {
        self.deletes_partitions() || !self.restrictions.names_rows(&self.table)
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
            Action::Add(_) => (&[][..], false, None),
            Action::DeleteRows if self.deletes_partitions() => {
                return output.add(table, keys, 0, Some(deletion), |_| {});
            }
            Action::DeleteRows if restrictions.names_rows(table) => (&[][..], false, Some(deletion)),
            Action::DeleteRows => {
                let slices = restrictions.slices(table, bindings)?;
                let size =
                    slices.iter().map(|slice| slice.start.len() + slice.end.len() + ROW_OVERHEAD).sum();
                return output.add(
                    table,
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
        if let Action::Add(deltas) = &self.action {
            for deltas in deltas.chunk_by(|a, b| a.column == b.column) {
                if let Some(sum) = sum(deltas, bindings)? {
                    row_size += CELL_OVERHEAD + size_of_val(&sum);
                    cells.push((deltas[0].column, Some(sum.to_be_bytes().to_vec().into())));
                }
            }
        }
        let rows = restrictions.prefixes(table, bindings)?;
        if rows.is_empty() || (cells.is_empty() && marker.is_none() && row_deletion.is_none()) {
            return Ok(());
        }
        let size = rows.iter().map(|clustering| clustering.len() + row_size).sum();
        output.add(table, keys, size, None, |partition| {
            for clustering in &rows {
                let mut row = partition.row(clustering, marker, row_deletion);
                for (column, value) in &cells {
                    let content = match (value, expiry) {
                        (Some(value), None) => Content::Value(value),
                        (Some(value), Some(expiry)) => Content::Expiring(value, expiry),
                        (None, _) => Content::Deleted(now),
                    };
                    row.cell(Cell { column: *column, path: None, timestamp, content });
                }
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

/// What the deltas that are not left unset come to, if there are any.
fn sum(deltas: &[Delta], bindings: &Bindings) -> Result<Option<i64>> {
    let mut sum = None;
    for Delta { amount, subtract, .. } in deltas.iter().filter(|delta| !delta.amount.is_unset(bindings)) {
        let amount = i64::from_be_bytes(amount.fixed(bindings, "the change to a counter")?);
        let delta = if *subtract { amount.checked_neg() } else { Some(amount) };
        let delta =
            delta.ok_or_else(|| invalid!("{amount} cannot be subtracted: its opposite is no bigint"))?;
        sum = Some(delta.wrapping_add(sum.unwrap_or(0)));
    }
    Ok(sum)
}
