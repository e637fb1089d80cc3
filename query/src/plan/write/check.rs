//! The rules for a single INSERT, UPDATE or DELETE.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::operation::Kind;
use super::{Action, Condition, Document, Modification, Operation, timestamp_term};
use crate::error::{Result, invalid, require};
use crate::expression::{Expr, Input, Resolver};
use crate::plan::Catalog;
use crate::plan::predicate::target;
use crate::plan::restrictions::{Restrictions, names};
use crate::schema::{Column, Table};
use crate::shard::Sharding;
use crate::syntax::ast::{self, Change, Name, Term};
use crate::system;
use crate::types::Type;

/// What is done to each column, by its position.
#[derive(Default)]
struct Operations(BTreeMap<usize, Vec<Operation>>);

impl Operations {
    fn add(&mut self, position: usize, operation: Operation) -> Result<()> {
        let others = self.0.entry(position).or_default();
        match (others.first().map(|first| &first.kind), &operation.kind) {
            (Some(Kind::Assign), _) | (Some(_), Kind::Assign) => {
                return Err(invalid!("{} is given two values", operation.column.name));
            }
            (Some(Kind::Clear), _) => {}
            (_, Kind::Clear) => *others = vec![operation],
            _ => others.push(operation),
        }
        Ok(())
    }

    fn are_static(&self) -> bool {
        !self.0.is_empty() && self.0.values().flatten().all(|operation| operation.column.is_static())
    }

    fn into_action(self, table: &Table, marker: bool) -> Action {
        let is_plain = self.0.keys().all(|&position| matches!(Input::of(table, position), Input::Cell(_)));
        let mut operations: Vec<_> = self.0.into_values().flatten().collect();
        let is_plain =
            is_plain && !operations.iter().any(|operation| matches!(operation.kind, Kind::Increase));
        operations.sort_by_key(|operation| operation.column.id);
        match is_plain {
            true => Action::Set {
                cells: operations.into_iter().map(|it| (it.column.id, it.value)).collect(),
                marker,
            },
            false => Action::Edit { operations, marker },
        }
    }
}

impl Modification {
    pub(super) fn new<'a>(
        write: &ast::Write,
        catalog: &mut Catalog<'a>,
        resolver: &mut Resolver<'a>,
        documents: &mut Vec<Document>,
    ) -> Result<Self> {
        let table = catalog.table(&write.table)?;
        system::refuse_change(&table.keyspace)?;
        resolver.table = Some(table);
        resolver.size += size_of::<Self>();
        check_clauses(write, table)?;

        let mut operations = Operations::default();
        match &write.change {
            Change::Insert(columns, values) => insert(columns, values, table, resolver, &mut operations)?,
            Change::InsertJson(text, default_unset) => {
                let text = resolver.value(text, "[json]", &Type::Text)?;
                documents.push(Document { table: Arc::clone(table), text, default_unset: *default_unset });
                for (position, column) in table.columns.iter().enumerate() {
                    operations.add(
                        position,
                        Operation::new(column, Kind::Assign, resolver.field_of_document(column)?),
                    )?;
                }
            }
            Change::Update(assignments) => {
                for (target, value) in assignments {
                    let (position, column) = value_column(target, table)?;
                    operations.add(
                        position,
                        Operation::update(column, target, value, write.condition.is_some(), resolver)?,
                    )?;
                }
            }
            Change::Delete(targets) => {
                for target in targets {
                    let (position, column) = value_column(target, table)?;
                    operations.add(position, Operation::delete(column, target, resolver)?)?;
                }
            }
        }
        let inserts = matches!(write.change, Change::Insert(..) | Change::InsertJson(..));
        let restrictions = if inserts {
            inserted_key(&mut operations, table)?
        } else {
            key_restrictions(write, table, resolver)?
        };
        let condition = write.condition.as_ref().map(|it| Condition::new(it, table, resolver)).transpose()?;

        let tests_row = condition.iter().filter_map(Condition::columns).flatten().any(|it| !it.is_static());
        let names_rows = restrictions.names_rows(table);
        let missing = || names(&table.clustering_key()[restrictions.prefix_len()..], ", ");
        if operations.are_static() && !tests_row {
            require!(
                inserts || !restrictions.restricts_clustering(),
                "only static columns change, and they belong to the whole partition; leave the clustering columns out"
            );
        } else {
            require!(
                names_rows || operations.0.is_empty(),
                "changing columns needs the whole primary key; fix {} with = or IN",
                missing()
            );
            require!(
                names_rows || condition.is_none(),
                "IF tests one row, so it needs the whole primary key; fix {} with =",
                missing()
            );
        }
        let action = match &write.change {
            Change::Delete(targets) if targets.is_empty() => Action::DeleteRows,
            _ => operations.into_action(table, inserts && names_rows),
        };
        Ok(Self {
            table: Arc::clone(table),
            sharding: Sharding::of(table).map(Box::new),
            restrictions,
            action,
            condition,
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
            !matches!(change, Change::Insert(..) | Change::InsertJson(..)),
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

fn insert(
    columns: &[Name],
    values: &[Term],
    table: &Table,
    resolver: &mut Resolver,
    operations: &mut Operations,
) -> Result<()> {
    require!(
        columns.len() == values.len(),
        "INSERT names {} columns but has {} values",
        columns.len(),
        values.len()
    );
    columns.iter().zip(values).try_for_each(|(name, value)| {
        let position = table.position(name)?;
        operations.add(position, Operation::assign(&table.columns[position], value, resolver)?)
    })
}

/// Takes the key's values out of those of an INSERT. Static columns alone need only the partition key.
fn inserted_key(operations: &mut Operations, table: &Table) -> Result<Restrictions> {
    let mut key = Vec::<Expr>::new();
    for (position, column) in table.columns.iter().take_while(|column| column.is_key()).enumerate() {
        match operations.0.remove(&position).and_then(|mut only| only.pop()) {
            Some(operation) => key.push(operation.value),
            None if position == table.partition_key().len() && operations.are_static() => break,
            None => {
                return Err(invalid!("INSERT needs a value for {}, which is part of the key", column.name));
            }
        }
    }
    Ok(Restrictions::exactly(key, table))
}

/// A column that UPDATE may set or DELETE may clear, and its position.
fn value_column<'t>(term: &Term, table: &'t Table) -> Result<(usize, &'t Column)> {
    let position = target(term, table)?;
    let column @ Column { name, .. } = &table.columns[position];
    require!(
        !column.is_key(),
        "{name} is part of the primary key, so it cannot be changed; name it in WHERE"
    );
    Ok((position, column))
}

fn key_restrictions(write: &ast::Write, table: &Table, resolver: &mut Resolver) -> Result<Restrictions> {
    let (mut restrictions, filtering) = Restrictions::new(&write.relations, table, resolver)?;
    restrictions.prefix.iter_mut().for_each(|step| step.span.of_read = false);
    // A bound that is null by mistake would delete every row.
    restrictions.bounds.iter_mut().for_each(|bound| bound.span.of_read = false);
    if let Some(reason) = filtering.reason {
        return Err(invalid!("a write must name its rows by their key: {reason}"));
    }
    require!(restrictions.tokens.is_empty(), "a write must name its partitions by their key, not by token()");
    Ok(restrictions)
}
