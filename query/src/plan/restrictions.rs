//! Checks a WHERE clause against a table's key.
//!
//! The key answers `=` or `IN` on the whole
//! partition key, or a range of tokens; then `=` or `IN` on leading clustering
//! columns, and a range on the next. All else is left to filters.

use std::collections::BTreeSet;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::filter::{Filter, Filtering};
use super::predicate::{Comparison, target};
use crate::error::{Result, invalid, require, unsupported};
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
    /// A read may name keys that no row can have: one that is too long, or null as a bound.
    pub of_read: bool,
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
    pub comparison: Comparison,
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
    prefix_len: usize,
    /// The positions of the key columns that `=` fixes, even after a gap.
    singles: BTreeSet<usize>,
}

/// How a column has been restricted so far.
#[derive(Clone, Copy, Default, PartialEq)]
struct Uses {
    exact: bool,
    lower: bool,
    upper: bool,
    part: bool,
    /// It follows the first column of a tuple that is bounded, as `b` does in `(a, b) > (1, 2)`.
    trails: bool,
}

impl Uses {
    fn trail(&mut self, name: &str) -> Result<()> {
        self.trails = true;
        require!(
            *self == Self { trails: true, ..Self::default() },
            "{name} is restricted both in a tuple and apart from it"
        );
        Ok(())
    }

    fn add(&mut self, name: &str, comparison: Comparison, whole: bool) -> Result<()> {
        let exact = whole && comparison == Comparison::Equal;
        let clashes = if whole { self.part } else { self.lower || self.upper };
        require!(
            !(self.exact || self.trails || clashes || (exact && *self != Self::default())),
            "{name} is restricted twice; only two bounds go together, or tests of its elements"
        );
        let (used, side) = match comparison.is_lower_bound() {
            _ if exact => (&mut self.exact, ""),
            _ if !whole => (&mut self.part, ""),
            true => (&mut self.lower, "lower"),
            false => (&mut self.upper, "upper"),
        };
        require!(!std::mem::replace(used, true) || !whole, "{name} has two {side} bounds");
        Ok(())
    }
}

impl Restrictions {
    pub fn new(relations: &[Relation], table: &Table, resolver: &mut Resolver) -> Result<(Self, Filtering)> {
        let (mut this, mut filtering) = (Self::default(), Filtering::default());
        let mut uses = vec![Uses::default(); table.columns.len()];
        for Relation { left, operator, right } in relations {
            let sides: SmallVec<[_; 2]> = match (operator, right) {
                (Operator::NotEqual, _) => return Err(invalid!("WHERE cannot use !=")),
                (Operator::IsNot, _) => return Err(invalid!("IS NOT NULL is only for materialized views")),
                (Operator::Like, _) if !is_ordered_text(left, table) => {
                    return Err(unsupported!(
                        "LIKE, except on text in the partition key of a table sharded by range"
                    ));
                }
                (Operator::Between, Term::Tuple(ends)) => {
                    smallvec![(Operator::GreaterOrEqual, &ends[0]), (Operator::LessOrEqual, &ends[1])]
                }
                (Operator::In, Term::Tuple(terms))
                    if terms.len() == 1 && !matches!(left, Term::Call(..) | Term::Element(..)) =>
                {
                    smallvec![(Operator::Equal, &terms[0])]
                }
                _ => smallvec![(*operator, right)],
            };
            for side in sides {
                match left {
                    Term::Call(_, columns) => this.add_token(columns, side, table, resolver)?,
                    _ => this.add(left, side, table, resolver, &mut uses, &mut filtering)?,
                }
            }
        }
        this.arrange(table, &mut filtering)?;
        Ok((this, filtering))
    }

    /// The restrictions that an INSERT implies. `values` are for the leading key columns, in order.
    pub fn exactly(values: Vec<Expr>, table: &Table) -> Self {
        let step = |(at, value)| Step {
            span: Span { columns: at..at + 1, tuple: false, of_read: false },
            choice: Choice::One(value),
        };
        let prefix_len = values.len() - table.partition_key().len();
        let mut steps = values.into_iter().enumerate().map(step);
        Self {
            partition: steps.by_ref().take(table.partition_key().len()).collect(),
            prefix: steps.collect(),
            prefix_len,
            ..Self::default()
        }
    }

    fn add(
        &mut self,
        left: &Term,
        (operator, right): (Operator, &Term),
        table: &Table,
        resolver: &mut Resolver,
        uses: &mut [Uses],
        filtering: &mut Filtering,
    ) -> Result<()> {
        let span = match left {
            Term::Tuple(columns) => tuple_span(columns, table)?,
            _ => target(left, table).map(|at| Span { columns: at..at + 1, tuple: false, of_read: true })?,
        };
        let (start, comparison) = (span.columns.start, Comparison::of(operator));
        let columns = &table.columns[span.columns.clone()];
        let column @ Column { name, .. } = &columns[0];
        let whole = matches!(left, Term::Column(_) | Term::Tuple(_))
            && !matches!(operator, Operator::Contains | Operator::ContainsKey);
        for at in span.columns.clone() {
            match at > start && comparison.needs_order() {
                true => uses[at].trail(&table.columns[at].name)?,
                false => uses[at].add(&table.columns[at].name, comparison, whole)?,
            }
        }
        if !whole || !column.is_key() {
            require!(!span.tuple, "CONTAINS takes one column, not a tuple of them");
            filtering.add(Filter::new(start, left, operator, right, table, resolver)?, || match whole {
                true => format!("{name} is not part of the primary key"),
                false => format!("this looks inside {name}"),
            });
            return Ok(());
        }
        let value = |term: &Term, resolver: &mut Resolver| span.value(term, columns, resolver);
        match Choice::new((operator, right), (&names(columns, ","), &span.ty(columns)), resolver, value)? {
            choice if comparison.needs_order() && column.kind == ColumnKind::Partition => {
                filtering.add(Filter::on_key(&span, comparison, choice, table)?, || {
                    format!("partitions are not in order of {name} (compare token({name}) instead)")
                });
            }
            Choice::One(value) if comparison.needs_order() => {
                self.bounds.push(Bound { span, value, comparison })
            }
            choice if column.kind == ColumnKind::Partition => self.partition.push(Step { span, choice }),
            choice => self.prefix.push(Step { span, choice }),
        }
        Ok(())
    }

    fn add_token(
        &mut self,
        columns: &[Term],
        (operator, right): (Operator, &Term),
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
        require!(
            matches!(operator, Equal | Less | LessOrEqual | Greater | GreaterOrEqual),
            "a token can be compared only by =, <, <=, > and >="
        );
        let clashes = |other: Operator| {
            other == Equal
                || operator == Equal
                || Comparison::of(other).is_lower_bound() == Comparison::of(operator).is_lower_bound()
        };
        require!(
            !self.tokens.iter().any(|(other, _)| clashes(*other)),
            "the token is bounded twice on one side"
        );
        self.tokens.push((operator, resolver.value(right, "partition key token", &Type::Bigint)?));
        Ok(())
    }

    /// Puts the steps in the order of the key, and leaves those that follow a gap to filters.
    fn arrange(&mut self, table: &Table, filtering: &mut Filtering) -> Result<()> {
        let name = |position: usize| &table.columns[position].name;
        let unfixed =
            |at, gap| format!("{} is restricted, but {} is not fixed by = or IN", name(at), name(gap));
        let leading = |steps: &mut Vec<Step>, mut next: usize| {
            steps.sort_by_key(|step| step.span.columns.start);
            let fits = |step: &&Step| {
                (step.span.columns.start == next).then(|| next = step.span.columns.end).is_some()
            };
            (steps.iter().take_while(fits).count(), next)
        };
        let singles =
            self.partition.iter().chain(&self.prefix).filter(|it| matches!(it.choice, Choice::One(_)));
        self.singles = singles.flat_map(|step| step.span.columns.clone()).collect();
        let first = table.partition_key().len();
        let (fixed, _) = leading(&mut self.partition, 0);
        if fixed < first {
            for Step { span, choice } in self.partition.drain(..) {
                filtering.add(Filter::on_key(&span, Comparison::Equal, choice, table)?, || {
                    format!("partition key column {} is not fixed by = or IN", name(fixed))
                });
            }
            if let Some(span) =
                self.prefix.iter().map(|it| &it.span).chain(self.bounds.iter().map(|it| &it.span)).next()
            {
                filtering.reason.get_or_insert_with(|| unfixed(span.columns.start, fixed));
            }
        }
        let (steps, next) = leading(&mut self.prefix, first);
        self.prefix_len = next - first;
        let steps = self.prefix.drain(steps..).map(|Step { span, choice }| (span, Comparison::Equal, choice));
        let bounds = self.bounds.extract_if(.., |bound| bound.span.columns.start != next);
        for (span, comparison, choice) in
            steps.chain(bounds.map(|it| (it.span, it.comparison, Choice::One(it.value))))
        {
            filtering
                .add(Filter::on_key(&span, comparison, choice, table)?, || unfixed(span.columns.start, next));
        }
        Ok(())
    }

    /// How many clustering columns `=` and `IN` fix.
    #[inline]
    pub fn prefix_len(&self) -> usize {
        self.prefix_len
    }

    #[inline]
    pub fn restricts_clustering(&self) -> bool {
        !(self.prefix.is_empty() && self.bounds.is_empty())
    }

    /// Whether `=` gives the column at `position` a single value.
    pub fn is_single(&self, position: usize) -> bool {
        self.singles.contains(&position)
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
    pub fn name(&self, columns: &[Column]) -> String {
        if self.tuple { format!("({})", names(columns, ",")) } else { columns[0].name.clone() }
    }

    pub fn ty(&self, columns: &[Column]) -> Type {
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
        let name = self.name(columns);
        let Term::Tuple(terms) = term else { return resolver.value(term, &name, &self.ty(columns)) };
        require!(terms.len() == columns.len(), "{name} needs {} values, not {}", columns.len(), terms.len());
        let values =
            terms.iter().zip(columns).map(|(term, column)| resolver.value(term, &column.name, &column.ty));
        Ok(Expr::Composite(self.ty(columns), values.collect::<Result<_>>()?))
    }
}

fn is_ordered_text(term: &Term, table: &Table) -> bool {
    let column = if let Term::Column(name) = term { table.column(name) } else { None };
    column.is_some_and(|it| it.kind == ColumnKind::Partition && it.ty.is_text())
        && table.sharded_by() == Some("range")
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
    Ok(Span { columns, tuple: true, of_read: true })
}

pub(super) fn names(columns: &[Column], separator: &str) -> String {
    columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(separator)
}
