//! The relations of a WHERE clause that its key cannot answer, and that each row is tested for.

use super::predicate::{Comparison, Predicate};
use super::restrictions::{Choice, Span};
use crate::error::{Result, invalid, require};
use crate::expression::{Expr, Input, Resolver, label};
use crate::schema::{Column, ColumnKind, Table};
use crate::syntax::ast::{Operator, Term};
use crate::types::Type;

#[derive(Debug)]
pub(super) struct Filter {
    /// Reads what is tested.
    pub subject: Expr,
    pub predicate: Predicate,
    /// Whether it has the same outcome for all rows of a partition.
    pub of_partition: bool,
    pub of_clustering: bool,
}

#[derive(Debug, Default)]
pub(super) struct Filtering {
    /// Why the statement is more than a lookup by key or a scan, if it is.
    pub reason: Option<String>,
    pub filters: Vec<Filter>,
}

impl Filter {
    /// A relation on a column outside the key, or on a part of any column.
    pub fn new(
        position: usize,
        left: &Term,
        operator: Operator,
        right: &Term,
        table: &Table,
        resolver: &mut Resolver,
    ) -> Result<Self> {
        let column @ Column { name, ty, .. } = &table.columns[position];
        match (left, operator) {
            (Term::Element(..), Operator::Equal) if matches!(ty, Type::Map(..)) => {}
            (Term::Column(_), Operator::Contains | Operator::ContainsKey) => {}
            (Term::Column(_), _) => {
                require!(!ty.is_multi_cell(), "{name} is not frozen, so WHERE cannot compare it as a whole")
            }
            _ => {
                return Err(invalid!(
                    "WHERE cannot test {}; of parts, it takes only = on an entry of a map that is not frozen",
                    label(left)
                ));
            }
        }
        let predicate = Predicate::new(column, left, operator, right, resolver)?;
        Ok(Self::on(column, Expr::Input(Input::of(table, position)), predicate))
    }

    /// A relation on key columns that does not narrow down what is read.
    pub fn on_key(span: &Span, comparison: Comparison, operands: Choice, table: &Table) -> Result<Self> {
        let columns = &table.columns[span.columns.clone()];
        let (name, ty) = (span.name(columns), span.ty(columns));
        require!(
            (columns.len() == 1 && !(span.tuple && comparison.needs_order()))
                || (comparison == Comparison::Equal && matches!(operands, Choice::One(_))),
            "{name} can be filtered only by =; fix the clustering columns before it with = or IN"
        );
        let mut inputs: Vec<_> = span.columns.clone().map(|at| Expr::Input(Input::of(table, at))).collect();
        let subject = if span.tuple { Expr::Composite(ty.clone(), inputs) } else { inputs.remove(0) };
        Ok(Self::on(&columns[0], subject, Predicate::whole(name, ty, comparison, operands)))
    }

    fn on(column: &Column, subject: Expr, predicate: Predicate) -> Self {
        let of_partition = matches!(column.kind, ColumnKind::Partition | ColumnKind::Static);
        Self { subject, predicate, of_partition, of_clustering: column.is_key() && !of_partition }
    }
}

impl Filtering {
    pub fn add(&mut self, filter: Filter, reason: impl FnOnce() -> String) {
        self.reason.get_or_insert_with(reason);
        self.filters.push(filter);
    }
}
