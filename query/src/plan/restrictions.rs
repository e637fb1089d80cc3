//! Checks a WHERE clause against a table's key.
//!
//! What passes can be answered without filtering: `=` or `IN` on the whole
//! partition key, or a range of tokens; then `=` or `IN` on leading clustering
//! columns, and a range on the next.

use std::ops::Range;

use crate::error::{Error, Result, invalid, require, unsupported};
use crate::expression::{Expr, Resolver, label};
use crate::schema::{Column, ColumnKind, Table};
use crate::syntax::ast::{Operator, Relation, Term};
use crate::types::Type;

/// Adjacent key columns that one relation restricts together.
#[derive(Clone, Debug)]
pub(super) struct Span {
    /// Positions in the table's columns.
    pub columns: Range<usize>,
    /// Whether the relation's values are tuples, as in `(a) = (1)`.
    pub tuple: bool,
}

#[derive(Debug)]
pub(super) enum Choice {
    One(Expr),
    /// `IN (a, b)`
    Any(Vec<Expr>),
    /// `IN ?`, and the type of that list.
    List(Expr, Type),
}

#[derive(Debug)]
pub(super) struct Step {
    pub span: Span,
    pub choice: Choice,
}

#[derive(Debug)]
pub(super) struct Bound {
    pub span: Span,
    pub value: Expr,
    pub lower: bool,
    pub inclusive: bool,
}

#[derive(Debug, Default)]
pub(super) struct Restrictions {
    /// One step for each partition key column, or none.
    pub partition: Vec<Step>,
    pub tokens: Vec<(Operator, Expr)>,
    /// Fixes the leading clustering columns.
    pub prefix: Vec<Step>,
    /// At most one lower and one upper bound, starting at the column after the prefix.
    pub bounds: Vec<Bound>,
}

/// Why a WHERE clause is not a lookup by key.
pub(super) enum Gap {
    /// Some rule is broken whatever the statement is.
    Error(Error),
    /// Answering would need filtering.
    Filtering(String),
}

impl From<Error> for Gap {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Restrictions {
    pub fn new(relations: &[Relation], table: &Table, resolver: &mut Resolver) -> Result<Self, Gap> {
        let mut this = Self::default();
        for relation in relations {
            this.add(relation, table, resolver)?;
        }
        this.arranged(table)
    }

    /// The restrictions that an INSERT implies. `values` has one for each key column, in order.
    pub fn exactly(values: Vec<Expr>, table: &Table) -> Self {
        let step = |(at, value)| Step {
            span: Span { columns: at..at + 1, tuple: false },
            choice: Choice::One(value),
        };
        let mut steps = values.into_iter().enumerate().map(step);
        Self {
            partition: steps.by_ref().take(table.partition_key().len()).collect(),
            prefix: steps.collect(),
            ..Self::default()
        }
    }

    fn add(&mut self, relation: &Relation, table: &Table, resolver: &mut Resolver) -> Result<(), Gap> {
        let Relation { left, operator, right } = relation;
        let span = match (left, operator) {
            (_, Operator::NotEqual) => return Err(invalid!("WHERE cannot use !=").into()),
            (_, Operator::IsNot) => return Err(invalid!("IS NOT NULL is only for materialized views").into()),
            (_, Operator::Like) => return Err(unsupported!("LIKE").into()),
            (_, Operator::Between) => return Err(unsupported!("BETWEEN; use >= and <=").into()),
            (Term::Call(_, columns), _) => return Ok(self.add_token(columns, relation, table, resolver)?),
            (Term::Tuple(columns), _) => tuple_span(columns, table)?,
            (Term::Column(name), _) => {
                table.position(name).map(|at| Span { columns: at..at + 1, tuple: false })?
            }
            _ => return Err(Gap::Filtering(format!("{} is only part of a column", label(left)))),
        };
        let columns = &table.columns[span.columns.clone()];
        let Column { name, kind, .. } = &columns[0];
        let choice = match (operator, right) {
            _ if *kind == ColumnKind::Regular => {
                return Err(Gap::Filtering(format!("{name} is not part of the primary key")));
            }
            (Operator::Contains | Operator::ContainsKey, _) => {
                return Err(Gap::Filtering(format!("CONTAINS looks inside {name}")));
            }
            (Operator::Equal, _) => Choice::One(span.value(right, columns, resolver)?),
            (Operator::In, Term::Tuple(terms)) => match &terms[..] {
                [term] => Choice::One(span.value(term, columns, resolver)?),
                _ => Choice::Any(
                    terms.iter().map(|term| span.value(term, columns, resolver)).collect::<Result<_>>()?,
                ),
            },
            (Operator::In, _) => {
                let ty = Type::List(Box::new(span.ty(columns)));
                Choice::List(resolver.value(right, &format!("in({})", names(columns, ",")), &ty)?, ty)
            }
            _ if *kind == ColumnKind::Partition => {
                return Err(Gap::Filtering(format!(
                    "partitions are not in order of {name} (compare token({name}) instead)"
                )));
            }
            _ => {
                let lower = is_lower(*operator);
                if self
                    .bounds
                    .iter()
                    .any(|bound| bound.lower == lower && bound.span.columns.start == span.columns.start)
                {
                    return Err(
                        invalid!("{name} has two {} bounds", if lower { "lower" } else { "upper" }).into()
                    );
                }
                let inclusive = matches!(operator, Operator::LessOrEqual | Operator::GreaterOrEqual);
                self.bounds.push(Bound {
                    value: span.value(right, columns, resolver)?,
                    span,
                    lower,
                    inclusive,
                });
                return Ok(());
            }
        };
        let steps = if *kind == ColumnKind::Partition { &mut self.partition } else { &mut self.prefix };
        steps.push(Step { span, choice });
        Ok(())
    }

    fn add_token(
        &mut self,
        columns: &[Term],
        relation: &Relation,
        table: &Table,
        resolver: &mut Resolver,
    ) -> Result<()> {
        use Operator::*;
        let key = table.partition_key();
        let is_key =
            |(term, column): (&Term, &Column)| matches!(term, Term::Column(name) if *name == column.name);
        require!(
            columns.len() == key.len() && columns.iter().zip(key).all(is_key),
            "token() must be given the whole partition key, in order: token({})",
            names(key, ", ")
        );
        let operator = relation.operator;
        require!(
            matches!(operator, Equal | Less | LessOrEqual | Greater | GreaterOrEqual),
            "a token can be compared only by =, <, <=, > and >="
        );
        let clashes =
            |other: Operator| other == Equal || operator == Equal || is_lower(other) == is_lower(operator);
        require!(
            !self.tokens.iter().any(|(other, _)| clashes(*other)),
            "the token is bounded twice on one side"
        );
        self.tokens.push((operator, resolver.value(&relation.right, "partition key token", &Type::Bigint)?));
        Ok(())
    }

    /// Puts the steps in the order of the key, and checks that they neither overlap nor leave gaps.
    fn arranged(mut self, table: &Table) -> Result<Self, Gap> {
        self.partition.sort_by_key(|step| step.span.columns.start);
        self.prefix.sort_by_key(|step| step.span.columns.start);
        let name = |position: usize| &table.columns[position].name;
        let steps = self.partition.iter().chain(&self.prefix).map(|step| (&step.span, true));
        let mut spans: Vec<_> = steps.chain(self.bounds.iter().map(|bound| (&bound.span, false))).collect();
        spans.sort_by_key(|(span, _)| span.columns.start);

        // The sort is stable, so a bound comes after any step on its column and is seen to overlap.
        let mut next = 0;
        for (span, exact) in spans {
            let start = span.columns.start;
            if start < next {
                return Err(invalid!(
                    "{} is restricted twice; = and IN allow no other relation",
                    name(start)
                )
                .into());
            } else if start > next {
                return Err(Gap::Filtering(format!(
                    "{} is restricted, but {} is not fixed by = or IN",
                    name(start),
                    name(next)
                )));
            } else if exact {
                next = span.columns.end;
            }
        }
        if (1..table.partition_key().len()).contains(&next) {
            return Err(Gap::Filtering(format!(
                "partition key column {} is not fixed by = or IN",
                name(next)
            )));
        }
        Ok(self)
    }

    /// How many clustering columns `=` and `IN` fix.
    #[inline]
    pub fn prefix_len(&self) -> usize {
        self.prefix.last().map_or(0, |step| step.span.columns.end - self.partition.len())
    }

    /// Whether `=` gives the column at `position` a single value.
    pub fn is_single(&self, position: usize) -> bool {
        self.prefix
            .iter()
            .any(|step| step.span.columns.contains(&position) && matches!(step.choice, Choice::One(_)))
    }

    pub fn has_in(&self) -> bool {
        self.partition.iter().chain(&self.prefix).any(|step| !matches!(step.choice, Choice::One(_)))
    }

    pub fn partition_key_markers(&self) -> Option<Vec<u16>> {
        let marker = |step: &Step| match step.choice {
            Choice::One(Expr::Marker { index, .. }) => Some(index as u16),
            _ => None,
        };
        self.partition.iter().map(marker).collect()
    }
}

impl Span {
    fn ty(&self, columns: &[Column]) -> Type {
        match self.tuple {
            true => {
                Type::Frozen(Box::new(Type::Tuple(columns.iter().map(|column| column.ty.clone()).collect())))
            }
            false => columns[0].ty.clone(),
        }
    }

    fn value(&self, term: &Term, columns: &[Column], resolver: &mut Resolver) -> Result<Expr> {
        if !self.tuple {
            return resolver.value(term, &columns[0].name, &columns[0].ty);
        }
        let name = format!("({})", names(columns, ","));
        let Term::Tuple(terms) = term else { return resolver.value(term, &name, &self.ty(columns)) };
        require!(terms.len() == columns.len(), "{name} needs {} values, not {}", columns.len(), terms.len());
        let values =
            terms.iter().zip(columns).map(|(term, column)| resolver.value(term, &column.name, &column.ty));
        Ok(Expr::Composite(self.ty(columns), values.collect::<Result<_>>()?))
    }
}

fn tuple_span(terms: &[Term], table: &Table) -> Result<Span> {
    let positions = terms.iter().map(|term| table.position(&label(term))).collect::<Result<Vec<_>>>()?;
    let columns = positions[0]..positions[0] + positions.len();
    require!(
        positions.iter().copied().eq(columns.clone())
            && positions.iter().all(|&at| matches!(table.columns[at].kind, ColumnKind::Clustering { .. })),
        "a tuple in WHERE must list adjacent clustering columns in their order: ({})",
        names(table.clustering_key(), ", ")
    );
    Ok(Span { columns, tuple: true })
}

fn is_lower(operator: Operator) -> bool {
    matches!(operator, Operator::Greater | Operator::GreaterOrEqual)
}

pub(super) fn names(columns: &[Column], separator: &str) -> String {
    columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(separator)
}
