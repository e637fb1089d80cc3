//! Which statements may share a batch, whether it comes as text or as a BATCH message.

use std::sync::Arc;

use gyre_storage::Timestamp;

use super::{Class, Effect, Modification, Operation, Shape, Write, run, timestamp_term};
use crate::error::{Result, invalid, require};
use crate::expression::{Environment, Resolver, Value};
use crate::plan::{Catalog, Plan, Prepared};
use crate::syntax::ast::{self, BatchKind};

impl Write {
    pub(in crate::plan) fn batch<'a>(
        batch: &ast::Batch,
        catalog: &mut Catalog<'a>,
        resolver: &mut Resolver<'a>,
    ) -> Result<Self> {
        require!(batch.using.ttl.is_none(), "a batch cannot have a TTL; give one to each statement");
        require!(
            batch.using.timestamp.is_none()
                || batch.writes.iter().all(|write| write.using.timestamp.is_none()),
            "set the timestamp on the batch or on its statements, not both"
        );
        let mut documents = Vec::new();
        let statements =
            batch.writes.iter().map(|write| Modification::new(write, catalog, resolver, &mut documents));
        let statements = statements.collect::<Result<_>>()?;
        Self::new(statements, documents, Some(batch.kind), timestamp_term(&batch.using, resolver)?, resolver)
    }
}

/// The effect of the protocol's BATCH message. `timestamp` is the client's default, if it sent one.
pub fn batch<'p>(
    kind: BatchKind,
    statements: &[(&'p Prepared, &[Value])],
    timestamp: Option<Timestamp>,
    environment: &mut impl Environment,
) -> Result<Effect<'p>> {
    let writes = statements.iter().map(|&(prepared, values)| match &prepared.plan {
        Plan::Write(write) if write.batch_kind.is_none() => Ok((write, values)),
        _ => Err(invalid!("a batch can hold only INSERT, UPDATE and DELETE")),
    });
    let writes = writes.collect::<Result<Vec<_>>>()?;
    let class = Class::of(writes.iter().flat_map(|(write, _)| &write.statements), Some(kind), false)?;
    let mut run =
        |writes: &[(&'p Write, &[Value])]| run::run(writes, &class, Some(kind), timestamp, environment);
    writes.iter().try_for_each(|(write, values)| write.needs.check(values))?;
    if writes.iter().all(|(write, _)| write.documents.is_empty()) {
        return run(&writes);
    }
    let fields = writes.iter().map(|(write, values)| write.fields(values)).collect::<Result<Vec<_>>>()?;
    let values: Vec<_> =
        writes.iter().zip(&fields).map(|((_, values), fields)| fields.after(values)).collect();
    run(&writes.iter().zip(&values).map(|((write, _), values)| (*write, &values[..])).collect::<Vec<_>>())
}

impl Class {
    /// `kind` is `None` for a statement that stands alone. `stamped` says that the batch has a timestamp.
    pub(super) fn of<'a>(
        statements: impl Iterator<Item = &'a Modification> + Clone,
        kind: Option<BatchKind>,
        stamped: bool,
    ) -> Result<Self> {
        let mut tables = statements.clone().map(|statement| &statement.table);
        if kind == Some(BatchKind::Counter) || tables.clone().any(|table| table.has_counters()) {
            if let Some(table) = tables.find(|table| !table.has_counters()) {
                return Err(invalid!("a batch for counters can change nothing else, and {table} has none"));
            }
            require!(
                kind != Some(BatchKind::Logged),
                "a logged batch may be replayed, so it cannot change counters; use a COUNTER batch"
            );
            require!(!stamped, "a batch for counters cannot have a timestamp");
            return Ok(Self::Counters);
        }

        let Some(first) = statements.clone().find(|statement| statement.condition.is_some()) else {
            return Ok(Self::Plain {
                lists: statements.flat_map(Modification::operations).any(Operation::adds_to_list),
            });
        };
        require!(
            !stamped,
            "a batch with conditions cannot have a timestamp; it gets one when it is agreed on"
        );
        require!(
            tables.all(|table| table.storage == first.table.storage),
            "a batch with conditions must stay within one table"
        );
        require!(
            !statements.clone().any(|statement| statement.restrictions.has_in()),
            "a conditional write must name its rows with =, not IN"
        );
        Ok(Self::Conditional(Arc::new(Shape::new(&first.table, statements, kind.is_some()))))
    }
}
