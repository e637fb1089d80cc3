//! The IF clause of one statement: its rules, and how bound values complete it.

use super::{Check, Demand};
use crate::error::{Result, require};
use crate::expression::{Bindings, Resolver};
use crate::plan::predicate::{Predicate, target};
use crate::plan::write::draft::STATIC_ROW;
use crate::schema::{Column, Table};
use crate::syntax::ast::{self, Relation};

#[derive(Debug)]
pub(in crate::plan::write) enum Condition {
    Exists,
    NotExists,
    Columns(Vec<(Column, Predicate)>),
}

impl Condition {
    pub fn new(condition: &ast::Condition, table: &Table, resolver: &mut Resolver) -> Result<Self> {
        let on_column = |Relation { left, operator, right }: &Relation| {
            let column = &table.columns[target(left, table)?];
            require!(
                !column.is_key(),
                "{} is part of the primary key, so IF cannot test it; name it in WHERE",
                column.name
            );
            Ok((column.clone(), Predicate::new(column, left, *operator, right, resolver)?))
        };
        Ok(match condition {
            ast::Condition::Exists => Self::Exists,
            ast::Condition::NotExists => Self::NotExists,
            ast::Condition::Columns(relations) => {
                Self::Columns(relations.iter().map(on_column).collect::<Result<_>>()?)
            }
        })
    }

    /// The columns that it names. `None` if it is about the whole row.
    pub fn columns(&self) -> Option<impl Iterator<Item = &Column>> {
        let Self::Columns(conditions) = self else { return None };
        Some(conditions.iter().map(|(column, _)| column))
    }

    /// Adds what it asks of the row that its statement names, and of the static row.
    pub fn bind(&self, clustering: &[u8], bindings: &Bindings, checks: &mut Vec<Check>) -> Result<()> {
        let mut ask =
            |clustering: &[u8], demand| checks.push(Check { clustering: clustering.into(), demand });
        match self {
            Self::Exists => ask(clustering, Demand::Present),
            Self::NotExists => ask(clustering, Demand::Absent),
            Self::Columns(conditions) => {
                for (column, predicate) in conditions {
                    let test = (column.id, predicate.bind(bindings, true)?);
                    ask(
                        if column.is_static() { STATIC_ROW } else { clustering },
                        Demand::Columns(vec![test]),
                    );
                }
            }
        }
        Ok(())
    }
}
