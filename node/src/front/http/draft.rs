//! The CQL that a request for rows stands for.
//!
//! Its text holds only keywords, markers, and names that the schema has, always quoted. So a client's
//! values cannot change its meaning, and requests of one shape share one plan.

use std::rc::Rc;

use gyre_query::{Column, ColumnKind, Table, from_json};
use serde_json::{Map, Value as Json};

use super::parameters::{Order, Parameters};
use super::query::Values;
use crate::core::Core;
use crate::error::RequestError;
use crate::front::execute::{Options, Outcome};
use crate::front::statements::Statement;
use crate::memory::Lease;

type Result<T> = std::result::Result<T, RequestError>;

pub(super) struct Draft {
    text: String,
    values: Vec<Json>,
}

impl Draft {
    /// `key` has values for the first columns of the primary key, or none for the whole table.
    #[inline]
    pub fn select(table: &Table, key: Vec<Json>, parameters: &Parameters) -> Result<Self> {
        let mut draft = Self::new(if parameters.columns.is_empty() { "SELECT *" } else { "SELECT " });
        // A comma parts names, unless it is in one.
        let names = parameters.columns.iter().flat_map(|list| {
            let is_one = table.column(list).is_some();
            list.split(move |letter| letter == ',' && !is_one)
        });
        for (index, name) in names.enumerate() {
            draft.add(if index == 0 { "" } else { ", " }).name(&column(table, name)?.name);
        }
        let depth = key.len();
        draft.add(" FROM ").table(table).restrict(table, key, parameters)?;
        if let Some(order) = parameters.order {
            draft.add(" ORDER BY ").name(&next_column(table, depth, "order")?.name).add(match order {
                Order::Asc => " ASC",
                Order::Desc => " DESC",
            });
        }
        if let Some(limit) = parameters.limit {
            draft.add(" LIMIT ").bind(limit.get());
        }
        Ok(draft)
    }

    /// `row` has the rest of the key, and may repeat what `key` has.
    pub fn write(
        table: &Table,
        key: Vec<Json>,
        mut row: Map<String, Json>,
        parameters: &Parameters,
    ) -> Result<Self> {
        let key = complete_key(table, key, &mut row)?;
        let mut cells = row
            .into_iter()
            .map(|(name, value)| Ok((column(table, &name)?, value)))
            .collect::<Result<Vec<_>>>()?;
        cells.retain(|(column, _)| !column.is_key());
        if key.len() < key_columns(table).len() {
            // This is how a partition that has only static values is read.
            cells.retain(|(column, value)| column.is_static() || !value.is_null());
        }
        let mut draft = Self::new("");
        if parameters.if_exists || parameters.condition.is_some() {
            if cells.is_empty() {
                return Err(RequestError::invalid("a write with a condition needs a column to set"));
            }
            draft.add("UPDATE ").table(table).using(parameters).add(" SET ").equations(cells, ", ");
            draft.restrict(table, key, parameters)?.condition(table, parameters)?;
            return Ok(draft);
        }
        draft.add("INSERT INTO ").table(table);
        for (column, value) in table.columns.iter().zip(key).chain(cells) {
            draft
                .add(if draft.values.is_empty() { " (" } else { ", " })
                .name(&column.name)
                .values
                .push(value);
        }
        let markers = ", ?".repeat(draft.values.len() - 1);
        draft.add(") VALUES (?").add(&markers).add(")").condition(table, parameters)?.using(parameters);
        Ok(draft)
    }

    pub fn delete(table: &Table, key: Vec<Json>, parameters: &Parameters) -> Result<Self> {
        if key.is_empty() {
            return Err(wrong_key(table, 0));
        }
        let mut draft = Self::new("DELETE FROM ");
        draft
            .table(table)
            .using(parameters)
            .restrict(table, key, parameters)?
            .condition(table, parameters)?;
        Ok(draft)
    }

    #[inline]
    pub async fn execute(
        &self,
        core: &Rc<Core>,
        options: Options<'_>,
        lease: &mut Lease,
    ) -> Result<(Rc<Statement>, Outcome)> {
        let statement = core.cached_statement(&self.text, None)?;
        let values = Values::new(&statement.prepared.variables, &self.values)?;
        let outcome = values.execute(core, &statement, options, lease).await?;
        Ok((statement, outcome))
    }

    fn new(start: &str) -> Self {
        Self { text: String::with_capacity(128) + start, values: Vec::new() }
    }

    fn add(&mut self, words: &str) -> &mut Self {
        self.text.push_str(words);
        self
    }

    fn name(&mut self, name: &str) -> &mut Self {
        self.add("\"");
        for piece in name.split_inclusive('"') {
            self.add(piece).add(if piece.ends_with('"') { "\"" } else { "" });
        }
        self.add("\"")
    }

    fn table(&mut self, table: &Table) -> &mut Self {
        self.name(&table.keyspace).add(".").name(&table.name)
    }

    fn bind(&mut self, value: impl Into<Json>) -> &mut Self {
        self.values.push(value.into());
        self.add("?")
    }

    fn equations<'t>(
        &mut self,
        pairs: impl IntoIterator<Item = (&'t Column, Json)>,
        joint: &str,
    ) -> &mut Self {
        for (index, (column, value)) in pairs.into_iter().enumerate() {
            self.add(if index == 0 { "" } else { joint }).name(&column.name).add(" = ").bind(value);
        }
        self
    }

    fn restrict(&mut self, table: &Table, key: Vec<Json>, parameters: &Parameters) -> Result<&mut Self> {
        let depth = key.len();
        if depth > 0 {
            if !(table.partition_key().len()..=key_columns(table).len()).contains(&depth) {
                return Err(wrong_key(table, depth));
            }
            self.add(" WHERE ").equations(table.columns.iter().zip(key), " AND ");
        }
        let Parameters { gt, gte, lt, lte, .. } = parameters;
        for (name, operator, bound) in
            [("gt", " > ", gt), ("gte", " >= ", gte), ("lt", " < ", lt), ("lte", " <= ", lte)]
        {
            if let Some(bound) = bound {
                self.add(" AND ").name(&next_column(table, depth, name)?.name).add(operator).bind(&**bound);
            }
        }
        Ok(self)
    }

    fn using(&mut self, Parameters { ttl, timestamp, .. }: &Parameters) -> &mut Self {
        if let Some(ttl) = *ttl {
            self.add(" USING TTL ").bind(ttl);
        }
        if let Some(timestamp) = *timestamp {
            self.add(if ttl.is_some() { " AND" } else { " USING" }).add(" TIMESTAMP ").bind(timestamp);
        }
        self
    }

    fn condition(&mut self, table: &Table, parameters: &Parameters) -> Result<&mut Self> {
        let text = match (parameters.if_exists, parameters.if_not_exists, &parameters.condition) {
            (false, false, None) => return Ok(self),
            (true, false, None) => return Ok(self.add(" IF EXISTS")),
            (false, true, None) => return Ok(self.add(" IF NOT EXISTS")),
            (false, false, Some(text)) => text,
            _ => return Err(RequestError::invalid("give only one of if, if_exists and if_not_exists")),
        };
        let expected = serde_json::from_str::<Map<_, _>>(text).ok().filter(|expected| !expected.is_empty());
        let expected = expected.ok_or_else(|| {
            RequestError::invalid(r#"if takes a JSON object of columns and values, such as {"version": 3}"#)
        })?;
        let pairs = expected.into_iter().map(|(name, value)| Ok((column(table, &name)?, value)));
        Ok(self.add(" IF ").equations(pairs.collect::<Result<Vec<_>>>()?, " AND "))
    }
}

pub(super) fn key_columns(table: &Table) -> &[Column] {
    &table.columns[..table.partition_key().len() + table.clustering_key().len()]
}

fn column<'t>(table: &'t Table, name: &str) -> Result<&'t Column> {
    Ok(&table.columns[table.position(name)?])
}

/// The clustering column that follows a key of `depth` values.
fn next_column<'t>(table: &'t Table, depth: usize, parameter: &str) -> Result<&'t Column> {
    let next = table.columns.get(depth).filter(|column| matches!(column.kind, ColumnKind::Clustering { .. }));
    next.ok_or_else(|| {
        RequestError::invalid(format!(
            "{parameter} is about the clustering column after the key that is given, and there is none; {}",
            describe_key(table)
        ))
    })
}

/// Goes on with `key` from the row's own values, up to the whole key or, for static values, the partition's.
fn complete_key(table: &Table, mut key: Vec<Json>, row: &mut Map<String, Json>) -> Result<Vec<Json>> {
    let (columns, partition) = (key_columns(table), table.partition_key().len());
    if key.len() > columns.len() {
        return Err(wrong_key(table, key.len()));
    }
    for (Column { name, ty, .. }, given) in columns.iter().zip(&key) {
        if row.get(name).is_some_and(|own| from_json(ty, own).ok() != from_json(ty, given).ok()) {
            return Err(RequestError::invalid(format!("the body and the URL differ on {name}")));
        }
    }
    for column in &columns[key.len()..] {
        match row.get_mut(&column.name).filter(|value| !value.is_null()) {
            Some(value) => key.push(value.take()),
            None => break,
        }
    }
    let Some(missing) = columns.get(key.len()) else { return Ok(key) };
    let mut given = row.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| column(table, name));
    let is_shared = |column: &Column| column.is_static() || column.kind == ColumnKind::Partition;
    if given.try_fold(table.has_statics() && key.len() == partition, |all, it| {
        it.map(|it| all && is_shared(it))
    })? {
        return Ok(key);
    }
    Err(RequestError::invalid(format!("there is no value for {}; {}", missing.name, describe_key(table))))
}

fn wrong_key(table: &Table, given: usize) -> RequestError {
    RequestError::invalid(format!(
        "the key has {given} values, but {}. Give all of the partition key, and write a slash in a value as %2F",
        describe_key(table)
    ))
}

fn describe_key(table: &Table) -> String {
    let names =
        |columns: &[Column]| columns.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ");
    let partition = format!("{table} has the partition key ({})", names(table.partition_key()));
    match table.clustering_key() {
        [] => partition,
        clustering => format!("{partition} and the clustering columns ({})", names(clustering)),
    }
}
