//! The result of a conditional write, in the shapes that Cassandra gives it.
//!
//! A write that applied shows only `[applied]`, and so does one that found no row. Otherwise
//! there is a row for each live row that has a condition. It shows every column if any condition
//! is `IF [NOT] EXISTS`, and else those that the conditions name, in a batch after the primary key.
//! Static values are shown only if a statement with a condition concerns them, and then even if there is no such row.
//! If only static columns have conditions, the partition's first row stands in.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use gyre_storage::{ColumnId, Row, Seconds};

use super::Condition;
use crate::expression::ColumnSpec;
use crate::plan::write::Modification;
use crate::schema::{Column, ColumnKind, Table, key_component};
use crate::shard::Sharding;
use crate::types::{Type, cells, order, wire};

/// As much of a table as it takes to decide a conditional write and to show why it failed.
#[derive(Debug, Encode, Decode)]
pub(in crate::plan::write) struct Shape {
    keyspace: String,
    table: String,
    /// Either the whole primary key comes first, or none of it is here.
    shown: Vec<Column>,
    /// Rising. Those that were dropped, or that the write does not concern. They do not keep a row alive.
    ignored: Vec<ColumnId>,
    /// The lists that are not frozen, rising.
    pub(super) lists: Vec<ColumnId>,
    pub(super) has_statics: bool,
    /// Where the partition key begins in the stored key. `None` if it begins each clustering key instead.
    key_offset: Option<u8>,
}

impl Shape {
    pub fn new<'a>(
        table: &Table,
        statements: impl Iterator<Item = &'a Modification> + Clone,
        batch: bool,
    ) -> Self {
        let names_rows = table.clustering_key().is_empty()
            || statements.clone().any(|it| it.restrictions.restricts_clustering());
        let statements = statements.filter(|statement| statement.condition.is_some());
        let conditions = statements.clone().filter_map(|statement| statement.condition.as_ref());
        let tested: BTreeSet<_> =
            conditions.clone().filter_map(Condition::columns).flatten().map(|column| column.id).collect();
        let changes_statics =
            statements.clone().flat_map(Modification::operations).any(|it| it.column.is_static());
        let is_read = |column: &Column| {
            tested.contains(&column.id) || if column.is_static() { changes_statics } else { names_rows }
        };
        let mut ignored = table.dropped_columns();
        ignored
            .extend(table.value_columns().iter().filter(|column| !is_read(column)).map(|column| column.id));
        ignored.sort_unstable();

        let key = if batch { table.partition_key().len() + table.clustering_key().len() } else { 0 };
        let mut shown = table.columns[..key].to_vec();
        let mut seen = BTreeSet::new();
        for condition in conditions {
            let Some(named) = condition.columns() else {
                shown.clone_from(&table.columns);
                break;
            };
            let (statics, others): (Vec<_>, Vec<_>) = named.partition(|column| column.is_static());
            shown.extend(others.into_iter().chain(statics).filter(|column| seen.insert(column.id)).cloned());
        }
        let lists = table.columns.iter().filter(|column| matches!(column.ty, Type::List(_)));
        Self {
            lists: lists.map(|column| column.id).collect::<BTreeSet<_>>().into_iter().collect(),
            has_statics: table.has_statics(),
            key_offset: Sharding::of(table).map_or(Some(0), |sharding| sharding.key_offset()),
            keyspace: table.keyspace.clone(),
            table: table.name.clone(),
            shown,
            ignored,
        }
    }

    pub fn heap_size(&self) -> usize {
        let column_size = |column: &Column| size_of::<Column>() + column.name.len() + column.ty.heap_size();
        size_of::<Self>() + size_of_val(&self.ignored[..]) + self.shown.iter().map(column_size).sum::<usize>()
    }

    pub(super) fn is_live(&self, row: Row, now: Seconds) -> bool {
        let mut cells = row.cells();
        cells.marker.is_some_and(|marker| marker.is_live(now))
            || cells.any(|cell| cell.value(now).is_some() && self.reads(cell.column))
    }

    fn reads(&self, column: ColumnId) -> bool {
        self.ignored.binary_search(&column).is_err()
    }

    pub(super) fn specs(&self, with_rows: bool) -> Vec<ColumnSpec> {
        let shown = self.shown.iter().filter(|_| with_rows).map(|column| (column.name.as_str(), &column.ty));
        let spec = |(name, ty): (&str, &Type)| ColumnSpec {
            keyspace: self.keyspace.clone(),
            table: self.table.clone(),
            name: name.into(),
            ty: ty.clone(),
        };
        [("[applied]", &Type::Boolean)].into_iter().chain(shown).map(spec).collect()
    }

    /// Appends `row` to the result of a write that did not apply.
    pub(super) fn write_refusal(
        &self,
        key: &[u8],
        statics: Option<Row>,
        row: Option<Row>,
        now: Seconds,
        out: &mut Vec<u8>,
    ) {
        let composite = self.shown.get(1).is_some_and(|column| column.kind == ColumnKind::Partition);
        let mut clustering = row.map_or(&[][..], |row| row.clustering);
        wire::put_item(out, Some(&[0]));
        for (index, Column { id, ty, kind, .. }) in self.shown.iter().enumerate() {
            let start = out.len();
            let written = match *kind {
                ColumnKind::Partition if let Some(offset) = self.key_offset => {
                    let key = key.get(offset.into()..).unwrap_or_default();
                    wire::put_item(out, key_component(key, index, composite));
                    continue;
                }
                ColumnKind::Partition => {
                    wire::put_item_with(out, |out| order::decode(ty, &mut clustering, false, out))
                }
                ColumnKind::Clustering { descending } => {
                    wire::put_item_with(out, |out| order::decode(ty, &mut clustering, descending, out))
                }
                ColumnKind::Static => {
                    cells::put_column(statics.filter(|_| self.reads(*id)), *id, ty, now, out)
                }
                ColumnKind::Regular => cells::put_column(row.filter(|_| self.reads(*id)), *id, ty, now, out),
            };
            if written.is_err() {
                out.truncate(start);
                wire::put_item(out, None);
            }
        }
    }
}
