//! GROUP BY and aggregates. The rows of a group come together, so only one group is held at a time.

use bincode::{Decode, Encode};

use super::projection::LiveRow;
use crate::error::{Result, excerpt, invalid, require};
use crate::expression::{
    Accumulator, Aggregate, Bindings, Expr, Function, Input, Resolver, RowInputs, Subtotal, label,
};
use crate::limits;
use crate::plan::restrictions::Restrictions;
use crate::schema::Table;
use crate::syntax::ast::Term;

#[derive(Debug)]
pub(super) struct Grouping {
    /// `None` if all rows are one group.
    by: Option<GroupBy>,
    aggregates: Vec<Aggregate>,
    /// What selectors read outside aggregates, rising. A group's first row gives it.
    inputs: Vec<Input>,
}

/// The rows of a group share their partition and these.
#[derive(Debug)]
struct GroupBy {
    /// How many leading clustering columns.
    columns: usize,
    /// A function of the next one, which never falls as that rises.
    bucket: Option<Expr>,
}

impl Grouping {
    /// `None` if rows are not grouped.
    pub fn new(
        terms: &[Term],
        outputs: &[Expr],
        restrictions: &Restrictions,
        table: &Table,
        resolver: &mut Resolver,
    ) -> Result<Option<Self>> {
        let aggregates = std::mem::take(&mut resolver.aggregates);
        if terms.is_empty() && aggregates.is_empty() {
            return Ok(None);
        }
        let mut inputs = Vec::new();
        for output in outputs {
            output.walk(&mut |expr| match expr {
                Expr::Input(input) if !matches!(input, Input::Aggregate(_)) => inputs.push(*input),
                _ => {}
            });
        }
        inputs.sort_unstable();
        inputs.dedup();
        let by =
            (!terms.is_empty()).then(|| GroupBy::new(terms, restrictions, table, resolver)).transpose()?;
        Ok(Some(Self { by, aggregates, inputs }))
    }

    /// Whether the result is a single row, even if nothing is found.
    pub fn is_total(&self) -> bool {
        self.by.is_none()
    }

    /// What its aggregates are taken over.
    pub fn arguments(&self) -> impl Iterator<Item = &Expr> {
        self.aggregates.iter().map(|aggregate| &aggregate.argument)
    }

    pub fn splits_partitions(&self) -> bool {
        self.by.as_ref().is_some_and(|by| by.columns > 0 || by.bucket.is_some())
    }

    /// Replaces `key` with what the rows of this row's group have in common.
    pub fn key(&self, row: &LiveRow, key: &mut Vec<u8>) -> Result<()> {
        key.clear();
        let Some(GroupBy { columns, bucket }) = &self.by else { return Ok(()) };
        key.extend(row.key.len().to_be_bytes());
        key.extend(row.key);
        key.extend(row.clustering_prefix(*columns)?);
        if let Some(bucket) = bucket {
            key.extend(bucket.evaluate(&row.bindings())?.as_deref().unwrap_or_default());
        }
        Ok(())
    }

    /// A group that begins with `row`, which is not yet added.
    pub fn open(&self, row: Option<&LiveRow>) -> Result<Group<'_>> {
        let first = self.inputs.iter().map(|&input| row.map_or(Ok(None), |row| row.get(input)));
        let accumulators = self.aggregates.iter().map(|it| Accumulator::new(it.fold, &it.ty)).collect();
        Ok(Group { plan: self, first: first.collect::<Result<_>>()?, accumulators })
    }

    /// `None` if the state is of another statement.
    pub fn reopen(&self, GroupState { first, subtotals }: GroupState) -> Option<Group<'_>> {
        let fits = (first.len(), subtotals.len()) == (self.inputs.len(), self.aggregates.len());
        let pairs = self.aggregates.iter().zip(subtotals);
        let accumulators = pairs.map(|(it, subtotal)| Accumulator::resume(it.fold, &it.ty, subtotal).ok());
        let accumulators = accumulators.collect::<Option<_>>()?;
        fits.then_some(Group { plan: self, first, accumulators })
    }
}

impl GroupBy {
    fn new(
        terms: &[Term],
        restrictions: &Restrictions,
        table: &Table,
        resolver: &mut Resolver,
    ) -> Result<Self> {
        let (mut next, mut bucket) = (0, None);
        for term in terms {
            require!(bucket.is_none(), "only the last term of GROUP BY can be a function");
            resolver.selecting = true;
            let resolved = resolver.inferred(term, "GROUP BY");
            resolver.selecting = false;
            let input = match resolved?.0 {
                Expr::Input(input) => Some(input),
                expr => {
                    rising_input(bucket.insert(expr)).filter(|input| matches!(input, Input::Clustering(_)))
                }
            };
            let position =
                input.and_then(|input| input.position(table)).filter(|&at| table.columns[at].is_key());
            let position = position.ok_or_else(|| {
                let term = excerpt(&label(term));
                invalid!("GROUP BY takes primary key columns, and floor() of a clustering column, not {term}")
            })?;
            require!(
                position >= next && (next..position).all(|skipped| restrictions.is_single(skipped)),
                "GROUP BY must follow the order of the primary key, and may skip only columns fixed by ="
            );
            next = position + 1;
        }
        let columns = next.checked_sub(table.partition_key().len());
        let columns = columns.ok_or_else(|| invalid!("GROUP BY must cover the whole partition key"))?;
        Ok(Self { columns: columns - usize::from(bucket.is_some()), bucket })
    }
}

/// The one input of an expression that keeps the order of that input.
fn rising_input(expr: &Expr) -> Option<Input> {
    match expr {
        Expr::Input(input) => Some(*input),
        Expr::Call(Function::Floor(_), arguments) => {
            let is_fixed = |expr: &Expr| matches!(expr, Expr::Constant(_) | Expr::Marker { .. });
            rising_input(&arguments[0]).filter(|_| arguments[1..].iter().all(is_fixed))
        }
        Expr::Call(Function::Cast { from, to }, arguments) if !from.is_number() && !to.is_text() => {
            rising_input(&arguments[0])
        }
        _ => None,
    }
}

#[derive(Debug)]
pub(super) struct Group<'p> {
    plan: &'p Grouping,
    first: Vec<Option<Vec<u8>>>,
    accumulators: Vec<Accumulator<'p>>,
}

/// A [`Group`] without its plan.
#[derive(Debug, Encode, Decode)]
pub(super) struct GroupState {
    first: Vec<Option<Vec<u8>>>,
    subtotals: Vec<Subtotal>,
}

impl GroupState {
    pub fn size(&self) -> usize {
        self.first.iter().flatten().map(Vec::len).chain(self.subtotals.iter().map(Subtotal::size)).sum()
    }
}

impl<'p> Group<'p> {
    pub fn state(&self) -> Result<GroupState> {
        let subtotals = self.accumulators.iter().map(Accumulator::subtotal).collect::<Result<_>>()?;
        Ok(GroupState { first: self.first.clone(), subtotals })
    }

    pub fn add(&mut self, bindings: &Bindings) -> Result<()> {
        let mut bytes = 0;
        for (aggregate, accumulator) in self.plan.aggregates.iter().zip(&mut self.accumulators) {
            if let Some(value) = aggregate.argument.evaluate(bindings)? {
                accumulator.add(&value)?;
            }
            bytes += accumulator.size();
            limits::check_computed(bytes)?;
        }
        Ok(())
    }

    pub fn close(self) -> Result<Summary<'p>> {
        let totals = self.accumulators.into_iter().map(Accumulator::finish).collect::<Result<_>>()?;
        Ok(Summary { inputs: &self.plan.inputs, first: self.first, totals })
    }
}

/// What selectors see of a whole group.
pub(super) struct Summary<'p> {
    inputs: &'p [Input],
    first: Vec<Option<Vec<u8>>>,
    totals: Vec<Option<Vec<u8>>>,
}

impl RowInputs for Summary<'_> {
    fn get(&self, input: Input) -> Result<Option<Vec<u8>>> {
        Ok(match input {
            Input::Aggregate(index) => self.totals[index].clone(),
            _ => self.inputs.binary_search(&input).ok().and_then(|index| self.first[index].clone()),
        })
    }
}
