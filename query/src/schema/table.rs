//! A table's columns and options, and the rules that any table obeys.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bincode::{Decode, Encode};
use gyre_storage::{ColumnId, TableId};

use crate::error::{Error, Result, did_you_mean, invalid, require, unsupported};
use crate::limits;
use crate::syntax::ast::{ColumnDefinition, CreateTable};
use crate::types::{Type, UserTypes, order};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum ColumnKind {
    Partition,
    Clustering {
        descending: bool,
    },
    /// Shared by the rows of a partition.
    Static,
    Regular,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    pub ty: Type,
    pub kind: ColumnKind,
}

impl Column {
    /// A column as a statement defines it, before a table gives it an id and looks up its type.
    pub(super) fn define(
        ColumnDefinition { name, ty, is_static, masked }: &ColumnDefinition,
    ) -> Result<Self> {
        if *masked {
            return Err(unsupported!("data masking ({name})"));
        }
        let kind = if *is_static { ColumnKind::Static } else { ColumnKind::Regular };
        Ok(Self { id: ColumnId(0), name: name.to_string(), ty: ty.declared()?, kind })
    }

    #[inline]
    pub fn is_key(&self) -> bool {
        matches!(self.kind, ColumnKind::Partition | ColumnKind::Clustering { .. })
    }

    #[inline]
    pub fn is_static(&self) -> bool {
        self.kind == ColumnKind::Static
    }

    #[inline]
    pub fn is_descending(&self) -> bool {
        self.kind == ColumnKind::Clustering { descending: true }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Table {
    /// A UUID that stays with the table for its whole life.
    pub id: u128,
    /// Where its data is. TRUNCATE replaces this.
    pub storage: TableId,
    pub keyspace: String,
    pub name: String,
    /// As `SELECT *` lists them: the primary key in its order, then the static columns and the
    /// regular ones, each by name.
    pub columns: Vec<Column>,
    pub gc_grace_seconds: u32,
    /// In seconds; 0 for none.
    pub default_ttl: u32,
    /// The options that were set, in native encoding, to be echoed.
    pub(crate) options: BTreeMap<String, Vec<u8>>,
    /// The last column that was dropped under each name.
    pub(super) dropped: BTreeMap<String, Column>,
    pub(super) partition_columns: usize,
    pub(super) key_columns: usize,
    pub(super) next_column: u32,
}

/// The entry among a table's options that marks it as one of counters, even if all are dropped.
const COUNTERS: &str = "counters";

impl Table {
    /// The storage of a table that has none: a system table, or one not yet created.
    const NO_STORAGE: TableId = TableId(u64::MAX);

    /// A table with this definition's columns, and as yet no id, storage or options.
    pub(crate) fn define(keyspace: &str, name: &str, definition: &CreateTable) -> Result<Self> {
        let [key] = &definition.keys[..] else {
            return Err(invalid!("a table needs exactly one PRIMARY KEY"));
        };
        if definition.properties.compact_storage {
            return Err(unsupported!("COMPACT STORAGE"));
        }
        let mut table = Self {
            id: 0,
            storage: Self::NO_STORAGE,
            keyspace: keyspace.into(),
            name: name.into(),
            columns: Vec::new(),
            gc_grace_seconds: 864_000,
            default_ttl: 0,
            options: BTreeMap::new(),
            dropped: BTreeMap::new(),
            partition_columns: key.partition.len(),
            key_columns: 0,
            next_column: 0,
        };
        for column in &definition.columns {
            table.add_column(Column::define(column)?)?;
        }

        let order = &definition.properties.clustering_order;
        require!(
            order.iter().map(|by| &by.column).eq(key.clustering.iter().take(order.len()))
                && order.iter().all(|by| by.nearest_to.is_none()),
            "CLUSTERING ORDER BY must name clustering columns from the first on, in their order: ({})",
            key.clustering.join(", ")
        );
        let clustering = key.clustering.iter().enumerate().map(|(index, name)| {
            (name, ColumnKind::Clustering { descending: order.get(index).is_some_and(|by| by.descending) })
        });
        for (name, kind) in key.partition.iter().map(|name| (name, ColumnKind::Partition)).chain(clustering) {
            let column = table.columns.remove(table.position(name)?);
            require!(!column.is_key(), "the PRIMARY KEY names {name} twice");
            require!(!column.is_static(), "{name} is static, so it cannot be part of the key");
            require!(
                !column.ty.is_multi_cell(),
                "{name} is part of the key, so it must be frozen<{}>",
                column.ty
            );
            require!(column.ty != Type::Counter, "{name} is a counter, so it cannot be part of the key");
            table.columns.insert(table.key_columns, Column { kind, ..column });
            table.key_columns += 1;
        }
        if table.value_columns().iter().any(|column| column.ty == Type::Counter) {
            table.options.insert(COUNTERS.into(), Vec::new());
        }
        Ok(table)
    }

    /// Whether its columns outside the key are counters. That is settled for good when it is created.
    #[inline]
    pub fn has_counters(&self) -> bool {
        match self.value_columns().first() {
            Some(column) => column.ty == Type::Counter,
            None => self.options.contains_key(COUNTERS),
        }
    }

    /// Counters share a table with nothing else, and never expire. Cassandra puts a column that does
    /// not fit in one class of error for CREATE and in another for ALTER, which `misfit` gives.
    pub(super) fn check_counters(&self, misfit: fn(String) -> Error) -> Result<()> {
        let counters = self.options.contains_key(COUNTERS);
        if let Some(odd) = self.value_columns().iter().find(|it| (it.ty == Type::Counter) != counters) {
            let Column { name, ty, .. } = odd;
            return Err(misfit(format!(
                "counters need a table of their own, so {self} cannot hold {name} {ty}"
            )));
        }
        require!(
            !counters || self.default_ttl == 0,
            "counters cannot expire, so {self} cannot have a default TTL"
        );
        Ok(())
    }

    /// Looks up the user-defined types of its columns, and applies the rules that depend on them.
    pub(super) fn bind_types(&mut self, types: &UserTypes) -> Result<()> {
        let clustered = !self.clustering_key().is_empty();
        let mut bytes = 0;
        for column in &mut self.columns {
            column.ty = column.ty.bound(&self.keyspace, types)?;
            bytes += column.ty.heap_size();
            limits::check_all_types(bytes)?;
            let Column { name, ty, kind, .. } = &*column;
            if let Some(old) = self.dropped.remove(name).filter(|_| !column.is_key()) {
                let was = format!("{}{}", old.ty, if old.is_static() { " static" } else { "" });
                require!(
                    old.kind == *kind && ty.can_replace(&old.ty),
                    "{name} was dropped as {was}, and can come back only as that; choose another name"
                );
            }
            require!(
                !(column.is_key() && ty.has_duration()),
                "{name} cannot be part of the key: durations have no order"
            );
            require!(
                clustered || !column.is_static(),
                "{name} cannot be static: without clustering columns, a partition has only one row"
            );
            require!(
                !(ty.is_multi_cell() && ty.parts().into_iter().any(Type::is_multi_cell)),
                "type {ty} has a collection that is not frozen, so {name} must be frozen<{ty}>"
            );
        }
        Ok(())
    }

    /// The columns that it once had. Their cells may still be in storage.
    pub fn dropped_columns(&self) -> Vec<ColumnId> {
        let kept: BTreeSet<_> = self.columns.iter().map(|column| column.id).collect();
        (0..self.next_column).map(ColumnId).filter(|id| !kept.contains(id)).collect()
    }

    /// Whether [`crate::system::read`] answers for it, rather than storage.
    #[inline]
    pub fn is_system(&self) -> bool {
        self.storage == Self::NO_STORAGE
    }

    #[inline]
    pub fn partition_key(&self) -> &[Column] {
        &self.columns[..self.partition_columns]
    }

    #[inline]
    pub fn clustering_key(&self) -> &[Column] {
        &self.columns[self.partition_columns..self.key_columns]
    }

    pub fn has_statics(&self) -> bool {
        self.value_columns().first().is_some_and(Column::is_static)
    }

    /// The static and the regular columns.
    #[inline]
    pub fn value_columns(&self) -> &[Column] {
        &self.columns[self.key_columns..]
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.search(name).map(|position| &self.columns[position])
    }

    fn search(&self, name: &str) -> Option<usize> {
        let in_key = self.columns[..self.key_columns].iter().position(|column| column.name == name);
        in_key.or_else(|| self.place(name, false).or_else(|_| self.place(name, true)).ok())
    }

    /// Where a static or regular column is in `columns`, or where it would go.
    fn place(&self, name: &str, is_static: bool) -> Result<usize, usize> {
        let found =
            self.value_columns().binary_search_by_key(&(!is_static, name), |it| (!it.is_static(), &it.name));
        found.map(|index| self.key_columns + index).map_err(|index| self.key_columns + index)
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        self.search(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.columns.iter().map(|column| column.name.as_str()));
            invalid!("table {self} has no column {name}{hint}")
        })
    }

    fn require_vacant(&self, name: &str) -> Result<()> {
        require!(self.search(name).is_none(), "table {self} already has a column {name}");
        Ok(())
    }

    /// Gives the column its id.
    pub(crate) fn add_column(&mut self, column: Column) -> Result<()> {
        require!(
            self.columns.len() < limits::COLUMNS,
            "a table may have at most {} columns",
            limits::COLUMNS
        );
        self.require_vacant(&column.name)?;
        let (Ok(place) | Err(place)) = self.place(&column.name, column.is_static());
        self.columns.insert(place, Column { id: ColumnId(self.next_column), ..column });
        self.next_column += 1;
        Ok(())
    }

    pub(super) fn drop_column(&mut self, name: &str) -> Result<()> {
        let position = self.position(name)?;
        require!(position >= self.key_columns, "{name} is part of the primary key, so it cannot be dropped");
        self.dropped.insert(name.into(), self.columns.remove(position));
        Ok(())
    }

    pub(super) fn rename_column(&mut self, from: &str, to: &str) -> Result<()> {
        let position = self.position(from)?;
        require!(
            position < self.key_columns,
            "only primary key columns can be renamed, and {from} is not one"
        );
        self.require_vacant(to)?;
        self.columns[position].name = to.into();
        Ok(())
    }

    /// The partition key, as drivers hash it, that has these values in native encoding.
    pub fn encode_partition_key(&self, values: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
        let (wanted, given) = (self.partition_columns, values.len());
        require!(wanted == given, "the partition key of {self} has {wanted} columns, not {given}");
        let mut key = order::Buffer::new();
        for (column, value) in self.partition_key().iter().zip(values) {
            let value = column.ty.normalize(value.as_ref()).map_err(|error| error.about(&column.name))?;
            push_key_component(&mut key, &value, wanted > 1)?;
        }
        Ok(key.into_vec())
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.keyspace, self.name)
    }
}

/// Appends a value to a partition key. In a composite key each is `length u16 | bytes | 00`.
#[inline]
pub(crate) fn push_key_component(key: &mut order::Buffer, value: &[u8], composite: bool) -> Result<()> {
    let size = key.len() + value.len() + if composite { 3 } else { 0 };
    require!(size <= limits::KEY_BYTES, "a partition key may have at most {} bytes", limits::KEY_BYTES);
    if composite {
        key.extend_from_slice(&(value.len() as u16).to_be_bytes());
        key.extend_from_slice(value);
        key.push(0);
    } else {
        key.extend_from_slice(value);
    }
    Ok(())
}

/// Value number `index` of a partition key.
#[inline]
pub(crate) fn key_component(mut key: &[u8], index: usize, composite: bool) -> Option<&[u8]> {
    if !composite {
        return Some(key);
    }
    std::iter::from_fn(|| {
        let (length, rest) = key.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
        key = rest.get(1..)?;
        Some(value)
    })
    .nth(index)
}
