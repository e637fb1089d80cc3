//! The rules for a single INSERT, UPDATE or DELETE.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Action, Condition, Delta, Modification, timestamp_term};
use crate::error::{Result, invalid, require, unsupported};
use crate::expression::{Expr, Resolver, label};
use crate::plan::Catalog;
use crate::plan::restrictions::{Gap, Restrictions, names};
use crate::schema::{Column, ColumnKind, Table};
use crate::syntax::ast::{self, Change, Name, Term};
use crate::system;
use crate::types::Type;

/// Values by the position of their column.
type Assigned = BTreeMap<usize, Expr>;

impl Modification {
    pub(super) fn new<'a>(
        write: &ast::Write,
        catalog: &mut Catalog<'a>,
        resolver: &mut Resolver<'a>,
    ) -> Result<Self> {
        let table = catalog.table(&write.table)?;
        system::refuse_change(&table.keyspace)?;
        resolver.table = Some(table);
        resolver.size += size_of::<Self>();
        check_clauses(write, table)?;

        let (mut assigned, mut deltas) = (Assigned::new(), Vec::new());
        let restrictions = match &write.change {
            Change::InsertJson => return Err(unsupported!("INSERT JSON")),
            Change::Insert(columns, values) => insert(columns, values, table, resolver, &mut assigned)?,
            Change::Update(assignments) => {
                for (target, value) in assignments {
                    let position = regular_column(target, table)?;
                    match delta(&table.columns[position], value, resolver)? {
                        Some(delta) => deltas.push(delta),
                        None => assign(position, value, table, resolver, &mut assigned)?,
                    }
                }
                key_restrictions(write, true, table, resolver)?
            }
            Change::Delete(targets) => {
                for target in targets {
                    assigned.insert(regular_column(target, table)?, Expr::Null);
                }
                key_restrictions(write, !targets.is_empty(), table, resolver)?
            }
        };
        require!(
            write.condition.is_none() || restrictions.names_rows(table),
            "IF tests one row, so it needs the whole primary key; fix {} with =",
            names(&table.clustering_key()[restrictions.prefix_len()..], ", ")
        );
        deltas.sort_by_key(|delta| delta.column);
        let mut cells: Vec<_> =
            assigned.into_iter().map(|(at, value)| (table.columns[at].id, value)).collect();
        cells.sort_unstable_by_key(|(column, _)| *column);
        let action = match &write.change {
            Change::Delete(targets) if targets.is_empty() => Action::DeleteRows,
            _ if !deltas.is_empty() => Action::Add(deltas),
            change => Action::Set { cells, marker: matches!(change, Change::Insert(..)) },
        };
        Ok(Self {
            table: Arc::clone(table),
            restrictions,
            action,
            condition: write.condition.as_ref().map(|it| Condition::new(it, table, resolver)).transpose()?,
            timestamp: timestamp_term(&write.using, resolver)?,
            ttl: write
                .using
                .ttl
                .as_ref()
                .map(|term| resolver.value(term, "[ttl]", &Type::Int))
                .transpose()?,
        })
    }
}

/// Refuses the clauses that do not go with conditions or with counters.
fn check_clauses(write: &ast::Write, table: &Table) -> Result<()> {
    let ast::Write { change, using, condition, .. } = write;
    if table.has_counters() {
        require!(
            !matches!(change, Change::Insert(..) | Change::InsertJson),
            "{table} holds counters, which cannot be inserted; add to them with UPDATE"
        );
        require!(condition.is_none(), "{table} holds counters, so a write to it cannot have an IF");
        require!(using.ttl.is_none(), "{table} holds counters, which cannot have a TTL");
        require!(
            using.timestamp.is_none(),
            "{table} holds counters, so a write to it cannot have a timestamp"
        );
    }
    require!(
        condition.is_none() || using.timestamp.is_none(),
        "a conditional write cannot have a timestamp; it gets one when it is agreed on"
    );
    Ok(())
}

/// Reads `c = c + n` and `c = c - n`, which are for counters and are all that counters take.
fn delta(
    Column { id, name, ty, .. }: &Column,
    value: &Term,
    resolver: &mut Resolver,
) -> Result<Option<Delta>> {
    let is_counter = *ty == Type::Counter;
    match value {
        Term::Arithmetic(left, sign @ ('+' | '-'), amount) if matches!(&**left, Term::Column(other) if other == name) =>
        {
            require!(is_counter, "only a counter can be added to, and {name} is {ty}; write its whole value");
            Ok(Some(Delta { column: *id, amount: resolver.value(amount, name, ty)?, subtract: *sign == '-' }))
        }
        _ if is_counter => {
            Err(invalid!("{name} is a counter, which cannot be set; write {name} = {name} + n"))
        }
        _ => Ok(None),
    }
}

fn assign(
    position: usize,
    value: &Term,
    table: &Table,
    resolver: &mut Resolver,
    assigned: &mut Assigned,
) -> Result<()> {
    let column = &table.columns[position];
    let value = resolver.value(value, &column.name, &column.ty)?;
    require!(assigned.insert(position, value).is_none(), "{} is given two values", column.name);
    Ok(())
}

fn insert(
    columns: &[Name],
    values: &[Term],
    table: &Table,
    resolver: &mut Resolver,
    assigned: &mut Assigned,
) -> Result<Restrictions> {
    require!(
        columns.len() == values.len(),
        "INSERT names {} columns but has {} values",
        columns.len(),
        values.len()
    );
    for (name, value) in columns.iter().zip(values) {
        assign(table.position(name)?, value, table, resolver, assigned)?;
    }
    let key = table.columns.iter().take_while(|column| column.kind != ColumnKind::Regular).enumerate();
    let key = key.map(|(position, column)| {
        assigned
            .remove(&position)
            .ok_or_else(|| invalid!("INSERT needs a value for {}, which is part of the key", column.name))
    });
    Ok(Restrictions::exactly(key.collect::<Result<_>>()?, table))
}

/// The position of a column that UPDATE may set or DELETE may clear.
fn regular_column(target: &Term, table: &Table) -> Result<usize> {
    let Term::Column(name) = target else {
        return Err(unsupported!("changing part of a column ({}); write its whole value", label(target)));
    };
    let position = table.position(name)?;
    let regular = table.columns[position].kind == ColumnKind::Regular;
    require!(regular, "{name} is part of the primary key, so it cannot be changed; name it in WHERE");
    Ok(position)
}

fn key_restrictions(
    write: &ast::Write,
    whole_rows: bool,
    table: &Table,
    resolver: &mut Resolver,
) -> Result<Restrictions> {
    let restrictions = Restrictions::new(&write.relations, table, resolver).map_err(|gap| match gap {
        Gap::Error(error) => error,
        Gap::Filtering(reason) => invalid!("a write must name its rows by their key: {reason}"),
    })?;
    require!(restrictions.tokens.is_empty(), "a write must name its partitions by their key, not by token()");
    require!(
        !whole_rows || restrictions.names_rows(table),
        "changing columns needs the whole primary key; fix {} with = or IN",
        names(&table.clustering_key()[restrictions.prefix_len()..], ", ")
    );
    Ok(restrictions)
}
