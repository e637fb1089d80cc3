//! SELECT: the rules for the statement. [`Query`] runs it.

mod paging;
mod projection;
mod query;
mod sink;

use std::sync::Arc;

use self::projection::Projection;
pub use self::query::{Query, Rows, SelectOptions};
use super::restrictions::{Gap, Restrictions};
use crate::error::{Result, invalid, require, unsupported};
use crate::expression::{ColumnSpec, Expr, Needs, Resolver, label};
use crate::limits;
use crate::schema::{ColumnKind, Table};
use crate::syntax::ast::{self, LiteralKind, Ordering, Selector, Term};
use crate::types::Type;

/// The plan of a SELECT.
#[derive(Debug)]
pub struct Select {
    table: Arc<Table>,
    restrictions: Restrictions,
    projection: Projection,
    /// How many `count(*)` columns there are. If any, there are no others.
    counts: usize,
    /// How many leading clustering columns ORDER BY covers.
    ordered: usize,
    reversed: bool,
    limit: Option<Expr>,
    needs: Needs,
}

impl Select {
    pub(super) fn new<'a>(
        select: &ast::Select,
        table: &'a Arc<Table>,
        resolver: &mut Resolver<'a>,
        columns: &mut Vec<ColumnSpec>,
    ) -> Result<Self> {
        let lacking = [
            (select.json, "SELECT JSON"),
            (select.distinct, "SELECT DISTINCT"),
            (!select.group_by.is_empty(), "GROUP BY"),
            (select.per_partition_limit.is_some(), "PER PARTITION LIMIT"),
            (select.order_by.iter().any(|by| by.nearest_to.is_some()), "vector search (ANN OF)"),
        ];
        if let Some((_, feature)) = lacking.into_iter().find(|(used, _)| *used) {
            return Err(unsupported!("{feature}"));
        }
        resolver.table = Some(table);

        require!(
            select.selectors.len() <= limits::COLUMNS,
            "a result may have at most {} columns",
            limits::COLUMNS
        );
        let counts = if select.selectors.iter().all(is_count) { select.selectors.len() } else { 0 };
        let outputs = if counts > 0 {
            let names = select.selectors.iter().map(|selector| selector.alias.as_deref().unwrap_or("count"));
            columns.extend(names.map(|name| resolver.spec(name, &Type::Bigint)));
            Vec::new()
        } else {
            outputs(&select.selectors, table, resolver, columns)?
        };

        let restrictions =
            Restrictions::new(&select.relations, table, resolver).map_err(|gap| match gap {
                Gap::Error(error) => error,
                Gap::Filtering(reason) if select.allow_filtering => {
                    unsupported!("filtering (ALLOW FILTERING), which this query needs: {reason}")
                }
                Gap::Filtering(reason) => {
                    invalid!("{reason}; that needs ALLOW FILTERING, which Gyre does not support")
                }
            })?;
        let (ordered, reversed) = order(&select.order_by, table, &restrictions)?;
        Ok(Self {
            table: Arc::clone(table),
            restrictions,
            projection: Projection::new(outputs, table),
            counts,
            ordered,
            reversed,
            limit: select
                .limit
                .as_ref()
                .map(|term| resolver.value(term, "[limit]", &Type::Int))
                .transpose()?,
            needs: resolver.needs(),
        })
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub(super) fn restrictions(&self) -> &Restrictions {
        &self.restrictions
    }
}

fn is_count(selector: &Selector) -> bool {
    let Term::Call(function, arguments) = &selector.term else { return false };
    function.name == "count"
        && function.keyspace.as_deref().is_none_or(|keyspace| keyspace == "system")
        && matches!(arguments[..], [Term::Star | Term::Literal(LiteralKind::Integer, _)])
}

fn outputs(
    selectors: &[Selector],
    table: &Table,
    resolver: &mut Resolver,
    columns: &mut Vec<ColumnSpec>,
) -> Result<Vec<Expr>> {
    let star = table.columns.iter().filter(|_| selectors.is_empty());
    let star: Vec<_> = star
        .map(|column| Selector { term: Term::Column(column.name.as_str().into()), alias: None })
        .collect();
    resolver.selecting = true;
    let outputs = star.iter().chain(selectors).map(|Selector { term, alias }| {
        let name = alias.as_ref().map_or_else(|| label(term), ToString::to_string);
        require!(
            name.len() <= limits::NAME_BYTES,
            "a selector is too long to name its column; give it a name with AS"
        );
        let (output, ty) = resolver.inferred(term, &name)?;
        columns.push(resolver.spec(&name, &ty));
        Ok(output)
    });
    let outputs = outputs.collect();
    resolver.selecting = false;
    outputs
}

/// How many clustering columns ORDER BY covers, and whether it reverses them.
fn order(order_by: &[Ordering], table: &Table, restrictions: &Restrictions) -> Result<(usize, bool)> {
    let first = table.partition_key().len();
    let (mut next, mut reversed) = (first, None);
    for Ordering { column: name, descending, .. } in order_by {
        require!(!restrictions.partition.is_empty(), "ORDER BY needs the partition key fixed by = or IN");
        let position = table.position(name)?;
        let column = &table.columns[position];
        require!(
            matches!(column.kind, ColumnKind::Clustering { .. }),
            "ORDER BY takes only clustering columns, not {name}"
        );
        require!(
            position >= next && (next..position).all(|skipped| restrictions.is_single(skipped)),
            "ORDER BY must follow the order of the clustering columns, and may skip only those fixed by ="
        );
        let flips = *descending != column.is_descending();
        require!(
            *reversed.get_or_insert(flips) == flips,
            "ORDER BY must keep the table's clustering order for all its columns, or reverse it for all"
        );
        next = position + 1;
    }
    Ok((next - first, reversed.unwrap_or(false)))
}
