//! SELECT: the rules for the statement. [`Query`] runs it.

mod baton;
mod group;
mod keyed;
mod paging;
mod projection;
mod query;
mod sieve;
mod sink;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use self::baton::Baton;
use self::group::Grouping;
use self::projection::Projection;
pub use self::query::{Query, Rows, SelectOptions};
use super::filter::{Filter, Filtering};
use super::restrictions::{Restrictions, names};
use crate::error::{Result, invalid, require, unsupported};
use crate::expression::{ColumnSpec, Expr, Input, Needs, Resolver, SELECTION, counts_rows, label_without};
use crate::limits;
use crate::schema::{ColumnKind, Table};
use crate::shard::Sharding;
use crate::syntax::ast::{self, Ordering, Selector, Term};
use crate::types::Type;

/// The plan of a SELECT.
#[derive(Debug)]
pub struct Select {
    table: Arc<Table>,
    sharding: Option<Sharding>,
    restrictions: Restrictions,
    projection: Projection,
    filters: Vec<Filter>,
    grouping: Option<Grouping>,
    distinct: bool,
    per_partition_limit: Option<Expr>,
    /// Whether a partition that has a static row and no others gives a row.
    shows_bare_partitions: bool,
    /// Whether every live row that is read goes into the result or its count.
    is_plain: bool,
    /// How many `count(*)` columns there are, if the result is nothing else.
    counts: usize,
    /// How many leading clustering columns ORDER BY covers.
    ordered: usize,
    reversed: bool,
    limit: Option<Expr>,
    needs: Needs,
    /// The statement, if another node may be asked to plan it too.
    text: Option<Box<str>>,
}

impl Select {
    pub(super) fn new<'a>(
        select: &ast::Select,
        table: &'a Arc<Table>,
        resolver: &mut Resolver<'a>,
        columns: &mut Vec<ColumnSpec>,
    ) -> Result<Self> {
        if select.order_by.iter().any(|by| by.nearest_to.is_some()) {
            return Err(unsupported!("vector search (ANN OF)"));
        }
        resolver.table = Some(table);

        require!(
            select.selectors.len() <= limits::COLUMNS,
            "a result may have at most {} columns",
            limits::COLUMNS
        );
        let only_counts = select.selectors.iter().all(|selector| counts_rows(&selector.term));
        let counts = if only_counts && select.group_by.is_empty() && !select.json {
            select.selectors.len()
        } else {
            0
        };
        let (outputs, specs) = outputs(&select.selectors, table, resolver)?;
        let json = select.json.then(|| resolver.spec("[json]", &Type::Text)).transpose()?;
        *columns = specs;
        let members = json.map(|json| std::mem::replace(columns, vec![json]));

        let (restrictions, Filtering { reason, filters }) =
            Restrictions::new(&select.relations, table, resolver)?;
        let sharding = Sharding::of(table);
        require!(
            !matches!(sharding, Some(Sharding::Range(_)))
                || restrictions.tokens.is_empty()
                || !restrictions.partition.is_empty()
                || select.limit.is_none(),
            "{table} is sharded by range, so rows come in order of key, and going on from the last one's token \
             would miss some; bound the key itself, or leave out the LIMIT"
        );
        let is_keyed = matches!(sharding, Some(Sharding::Range(_)))
            && !restrictions.restricts_clustering()
            && keyed::are_one_stretch(&filters);
        if let Some(reason) = reason.as_ref().filter(|_| !select.allow_filtering && !is_keyed) {
            return Err(invalid!(
                "{reason}, so this may read far more than it returns; add ALLOW FILTERING if that is fine"
            ));
        }
        let grouping = Grouping::new(&select.group_by, &outputs, &restrictions, table, resolver)?;
        check_selection(select, &outputs, &restrictions, &filters, grouping.as_ref(), table)?;
        let (ordered, reversed) = order(&select.order_by, table, &restrictions)?;
        let mut limit = |term: &Option<Term>, name| {
            term.as_ref().map(|it| resolver.value(it, name, &Type::Int)).transpose()
        };
        let per_partition_limit = limit(&select.per_partition_limit, "[per_partition_limit]")?;
        let limit = limit(&select.limit, "[limit]")?;

        let is_total = grouping.as_ref().is_some_and(Grouping::is_total);
        let grouping = grouping.filter(|_| counts == 0);
        let sifts =
            reason.is_some() || grouping.is_some() || select.distinct || per_partition_limit.is_some();
        Ok(Self {
            table: Arc::clone(table),
            sharding,
            projection: Projection::new(outputs, members, table),
            shows_bare_partitions: table.has_statics()
                && !restrictions.restricts_clustering()
                && filters.iter().all(|filter| filter.of_partition),
            is_plain: !sifts && !table.has_statics(),
            restrictions,
            filters,
            grouping,
            distinct: select.distinct,
            per_partition_limit,
            counts,
            ordered: if is_total { 0 } else { ordered },
            reversed,
            limit,
            needs: resolver.needs(),
            text: None,
        })
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The key alone does not tell which shard a row is in.
    pub(super) fn partition_key_markers(&self) -> Option<Vec<u16>> {
        self.restrictions.partition_key_markers().filter(|_| self.sharding.is_none())
    }
}

/// The rules on which selectors go with which clauses.
fn check_selection(
    select: &ast::Select,
    outputs: &[Expr],
    restrictions: &Restrictions,
    filters: &[Filter],
    grouping: Option<&Grouping>,
    table: &Table,
) -> Result<()> {
    require!(
        select.per_partition_limit.is_none()
            || !(select.distinct || grouping.is_some_and(Grouping::is_total)),
        "PER PARTITION LIMIT goes neither with DISTINCT, nor with aggregates unless there is a GROUP BY"
    );
    if !select.distinct && !table.has_statics() {
        return Ok(());
    }
    let mut read = BTreeSet::new();
    for expr in outputs.iter().chain(grouping.into_iter().flat_map(Grouping::arguments)) {
        expr.walk(&mut |expr| read.extend(if let Expr::Input(input) = expr { Some(*input) } else { None }));
    }
    let read: Vec<_> =
        read.into_iter().filter_map(|input: Input| Some(&table.columns[input.position(table)?])).collect();
    let of_row =
        read.iter().find(|column| !matches!(column.kind, ColumnKind::Partition | ColumnKind::Static));
    require!(
        of_row.is_some()
            || !read.iter().any(|column| column.is_static())
            || !(restrictions.restricts_clustering() || filters.iter().any(|filter| filter.of_clustering)),
        "only static columns are selected, and they belong to the whole partition; leave the clustering columns out"
    );
    if !select.distinct {
        return Ok(());
    }
    if let Some(column) = of_row {
        return Err(invalid!("DISTINCT takes only partition key and static columns, not {}", column.name));
    }
    require!(
        !restrictions.restricts_clustering() && filters.iter().all(|filter| filter.of_partition),
        "with DISTINCT, WHERE can restrict only partition key and static columns"
    );
    require!(
        !restrictions.partition.is_empty()
            || table.partition_key().iter().all(|column| read.contains(&column)),
        "DISTINCT over all partitions must select the whole partition key: {}",
        names(table.partition_key(), ", ")
    );
    require!(
        select.order_by.is_empty() || !restrictions.has_in(),
        "DISTINCT gives no clustering columns, so it cannot order several partitions by them"
    );
    require!(
        !grouping.is_some_and(Grouping::splits_partitions),
        "with DISTINCT, GROUP BY takes no clustering columns"
    );
    Ok(())
}

fn outputs(
    selectors: &[Selector],
    table: &Table,
    resolver: &mut Resolver,
) -> Result<(Vec<Expr>, Vec<ColumnSpec>)> {
    let star = table.columns.iter().filter(|_| selectors.is_empty());
    let star: Vec<_> = star
        .map(|column| Selector { term: Term::Column(column.name.as_str().into()), alias: None })
        .collect();
    resolver.selecting = true;
    let outputs = star.iter().chain(selectors).map(|Selector { term, alias }| {
        let is_idle = |inner: &Term, ty: &Type| resolver.likely_type(inner).as_ref() == Some(ty);
        let name = alias.as_ref().map_or_else(|| label_without(term, &is_idle), ToString::to_string);
        require!(
            name.len() <= limits::NAME_BYTES,
            "a selector is too long to name its column; give it a name with AS"
        );
        let (output, ty) = resolver.inferred(term, SELECTION)?;
        Ok((output, resolver.spec(&name, &ty)?))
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
