//! INSERT, UPDATE, DELETE and BATCH: from values to mutations.
//!
//! Writes never read. A request yields either all its mutations or an error,
//! and exactly one mutation for each partition that it changes. Whatever has no
//! timestamp of its own shares one.

mod check;

use std::sync::Arc;

use gyre_storage::{
    Cell, ColumnId, Content, Deletion, Expiry, Key, Marker, Mutation, PartitionWriter, RangeTombstone,
    Seconds, Timestamp,
};
use smallvec::SmallVec;

use super::keys::{Few, check_product};
use super::restrictions::Restrictions;
use super::{Catalog, Plan, Prepared};
use crate::error::{Result, invalid, require, unsupported};
use crate::expression::{Bindings, Datum, Environment, Expr, Moment, Needs, Resolver, Value};
use crate::limits;
use crate::schema::Table;
use crate::syntax::ast::{self, BatchKind};
use crate::types::{Type, wire};

/// One mutation for each partition that a request changes. There may be none.
pub type Mutations<'p> = SmallVec<[(&'p Table, Mutation); 1]>;

/// The plan of an INSERT, UPDATE or DELETE, or of a BATCH of them.
#[derive(Debug)]
pub struct Write {
    statements: Vec<Modification>,
    batch_kind: Option<BatchKind>,
    batch_timestamp: Option<Expr>,
    needs: Needs,
}

#[derive(Debug)]
struct Modification {
    table: Arc<Table>,
    restrictions: Restrictions,
    action: Action,
    timestamp: Option<Expr>,
    ttl: Option<Expr>,
}

#[derive(Debug)]
enum Action {
    /// Sets these cells, which are in order of id. Null deletes one.
    Set {
        cells: Vec<(ColumnId, Expr)>,
        marker: bool,
    },
    DeleteRows,
}

impl Write {
    pub(super) fn single<'a>(
        write: &ast::Write,
        catalog: &mut Catalog<'a>,
        resolver: &mut Resolver<'a>,
    ) -> Result<Self> {
        let statements = vec![Modification::new(write, catalog, resolver)?];
        Ok(Self { statements, batch_kind: None, batch_timestamp: None, needs: resolver.needs() })
    }

    pub(super) fn batch<'a>(
        batch: &ast::Batch,
        catalog: &mut Catalog<'a>,
        resolver: &mut Resolver<'a>,
    ) -> Result<Self> {
        refuse_counters(batch.kind)?;
        require!(batch.using.ttl.is_none(), "a batch cannot have a TTL; give one to each statement");
        require!(
            batch.using.timestamp.is_none()
                || batch.writes.iter().all(|write| write.using.timestamp.is_none()),
            "set the timestamp on the batch or on its statements, not both"
        );
        let statements = batch.writes.iter().map(|write| Modification::new(write, catalog, resolver));
        Ok(Self {
            statements: statements.collect::<Result<_>>()?,
            batch_kind: Some(batch.kind),
            batch_timestamp: timestamp_term(&batch.using, resolver)?,
            needs: resolver.needs(),
        })
    }

    /// `None` unless the text is a BATCH.
    pub fn batch_kind(&self) -> Option<BatchKind> {
        self.batch_kind
    }

    pub(super) fn partition_key_markers(&self) -> Option<Vec<u16>> {
        self.statements.first()?.restrictions.partition_key_markers()
    }

    /// `timestamp` is the client's default, if it sent one.
    pub fn mutations(
        &self,
        values: &[Value],
        timestamp: Option<Timestamp>,
        environment: &mut impl Environment,
    ) -> Result<Mutations<'_>> {
        run(&[(self, values)], self.batch_kind, timestamp, environment)
    }
}

/// The mutations of the protocol's BATCH message. `timestamp` is the client's default, if it sent one.
pub fn batch<'p>(
    kind: BatchKind,
    statements: &[(&'p Prepared, &[Value])],
    timestamp: Option<Timestamp>,
    environment: &mut impl Environment,
) -> Result<Mutations<'p>> {
    refuse_counters(kind)?;
    let writes = statements.iter().map(|&(prepared, values)| match &prepared.plan {
        Plan::Write(write) if write.batch_kind.is_none() => Ok((write, values)),
        _ => Err(invalid!("a batch can hold only INSERT, UPDATE and DELETE")),
    });
    run(&writes.collect::<Result<Vec<_>>>()?, Some(kind), timestamp, environment)
}

fn refuse_counters(kind: BatchKind) -> Result<()> {
    if kind == BatchKind::Counter { Err(unsupported!("counters")) } else { Ok(()) }
}

/// A statement whose partitions are known.
struct Located<'p, 'v> {
    statement: &'p Modification,
    values: &'v [Value<'v>],
    keys: Few<Key>,
    timestamp: Option<Timestamp>,
}

fn run<'p>(
    writes: &[(&'p Write, &[Value])],
    kind: Option<BatchKind>,
    default: Option<Timestamp>,
    environment: &mut impl Environment,
) -> Result<Mutations<'p>> {
    let moment = Moment::new(environment, writes.iter().any(|(write, _)| write.needs.random));

    // All keys come first, since the server's timestamp depends on their tokens.
    let mut located = Few::new();
    let mut tokens = SmallVec::<[_; 4]>::new();
    let mut key_bytes = 0;
    for &(write, values) in writes {
        write.needs.check(values)?;
        let bindings = Bindings { values, moment: &moment, row: None };
        let shared = timestamp_value(&write.batch_timestamp, &bindings)?.or(default);
        for statement in &write.statements {
            let keys = statement.restrictions.partition_keys(&statement.table, &bindings)?;
            for key in &keys {
                tokens.push(key.token);
                key_bytes += key.bytes.len();
            }
            check_product(tokens.len(), key_bytes)?;
            let timestamp = timestamp_value(&statement.timestamp, &bindings)?.or(shared);
            located.push(Located { statement, values, keys, timestamp });
        }
    }

    let mut stamp = None;
    let mut output = Output { mutations: Mutations::new(), bytes: 0 };
    for Located { statement, values, keys, timestamp } in &located {
        let timestamp = timestamp.unwrap_or_else(|| *stamp.get_or_insert_with(|| environment.stamp(&tokens)));
        require!(timestamp.0 != i64::MIN, "a timestamp must be greater than {}", i64::MIN);
        statement.build(keys, timestamp, &Bindings { values, moment: &moment, row: None }, &mut output)?;
    }

    let mut mutations = output.mutations;
    if mutations.len() > 1 {
        mutations = merge_by_partition(mutations);
        if kind == Some(BatchKind::Logged) && mutations.len() > 1 {
            return Err(unsupported!(
                "logged batches over several partitions; use an UNLOGGED batch, which is atomic in each"
            ));
        }
    }
    Ok(mutations)
}

fn merge_by_partition(mut mutations: Mutations) -> Mutations {
    mutations.sort_unstable_by(|a, b| (a.0.storage, a.1.key()).cmp(&(b.0.storage, b.1.key())));
    let mut rest = mutations.into_iter().peekable();
    let mut merged = Mutations::new();
    while let Some((table, first)) = rest.next() {
        let mut parts = vec![first];
        while let Some((_, next)) =
            rest.next_if(|(other, next)| other.storage == table.storage && next.key() == parts[0].key())
        {
            parts.push(next);
        }
        merged.extend(Mutation::merge(parts).map(|mutation| (table, mutation)));
    }
    merged
}

fn timestamp_term(using: &ast::Using, resolver: &mut Resolver) -> Result<Option<Expr>> {
    using.timestamp.as_ref().map(|term| resolver.value(term, "[timestamp]", &Type::Bigint)).transpose()
}

#[inline]
fn timestamp_value(timestamp: &Option<Expr>, bindings: &Bindings) -> Result<Option<Timestamp>> {
    let Some(timestamp) = timestamp.as_ref().filter(|timestamp| !timestamp.is_unset(bindings)) else {
        return Ok(None);
    };
    Ok(Some(Timestamp(i64::from_be_bytes(timestamp.fixed(bindings, "the timestamp")?))))
}

struct Output<'p> {
    mutations: Mutations<'p>,
    bytes: usize,
}

impl<'p> Output<'p> {
    /// Makes the same change, of about `size` bytes, to each partition.
    #[inline]
    fn add(
        &mut self,
        table: &'p Table,
        keys: &[Key],
        size: usize,
        deletion: Option<Deletion>,
        content: impl Fn(&mut PartitionWriter),
    ) -> Result<()> {
        for key in keys {
            let size = size + key.bytes.len() + 48;
            self.bytes += size;
            require!(
                self.bytes <= limits::WRITE_BYTES,
                "one request may write at most {} MiB",
                limits::WRITE_BYTES >> 20
            );
            self.mutations.push((table, Mutation::build(key.as_ref(), size, deletion, &content)));
        }
        Ok(())
    }
}

/// Generous allowances for the encoding, so that a mutation's buffer need not grow.
const ROW_OVERHEAD: usize = 32;
const CELL_OVERHEAD: usize = 6;

impl Modification {
    fn build<'p>(
        &'p self,
        keys: &[Key],
        timestamp: Timestamp,
        bindings: &Bindings,
        output: &mut Output<'p>,
    ) -> Result<()> {
        let (table, restrictions, now) = (&*self.table, &self.restrictions, bindings.moment.seconds());
        let deletion = Deletion { timestamp, at: now };
        let (assignments, marker, row_deletion) = match &self.action {
            Action::Set { cells, marker } => (&cells[..], *marker, None),
            Action::DeleteRows if restrictions.prefix.is_empty() && restrictions.bounds.is_empty() => {
                return output.add(table, keys, 0, Some(deletion), |_| {});
            }
            Action::DeleteRows if restrictions.names_rows(table) => (&[][..], false, Some(deletion)),
            Action::DeleteRows => {
                let slices = restrictions.slices(table, bindings)?;
                let size =
                    slices.iter().map(|slice| slice.start.len() + slice.end.len() + ROW_OVERHEAD).sum();
                return output.add(
                    table,
                    if slices.is_empty() { &[] } else { keys },
                    size,
                    None,
                    |partition| {
                        partition.ranges(
                            slices.iter().map(|slice| RangeTombstone { bounds: slice.bounds(), deletion }),
                        );
                    },
                );
            }
        };

        let expiry = self.expiry(bindings, now)?;
        let marker = marker.then_some(Marker { timestamp, expiry });
        let mut cells = SmallVec::<[(ColumnId, Datum); 12]>::new();
        let mut row_size = ROW_OVERHEAD;
        for (column, value) in assignments.iter().filter(|(_, value)| !value.is_unset(bindings)) {
            let value = value.evaluate(bindings)?;
            row_size += CELL_OVERHEAD + value.as_deref().map_or(0, <[u8]>::len);
            cells.push((*column, value));
        }
        let rows = restrictions.prefixes(table, bindings)?;
        if rows.is_empty() || (cells.is_empty() && marker.is_none() && row_deletion.is_none()) {
            return Ok(());
        }
        let size = rows.iter().map(|clustering| clustering.len() + row_size).sum();
        output.add(table, keys, size, None, |partition| {
            for clustering in &rows {
                let mut row = partition.row(clustering, marker, row_deletion);
                for (column, value) in &cells {
                    let content = match (value, expiry) {
                        (Some(value), None) => Content::Value(value),
                        (Some(value), Some(expiry)) => Content::Expiring(value, expiry),
                        (None, _) => Content::Deleted(now),
                    };
                    row.cell(Cell { column: *column, path: None, timestamp, content });
                }
            }
        })
    }

    /// An unset TTL means the table's default. Null, like 0, means none.
    #[inline]
    fn expiry(&self, bindings: &Bindings, now: Seconds) -> Result<Option<Expiry>> {
        let ttl = match self.ttl.as_ref().filter(|ttl| !ttl.is_unset(bindings)) {
            None => self.table.default_ttl,
            Some(ttl) => match ttl.evaluate(bindings)?.filter(|bytes| !bytes.is_empty()) {
                Some(bytes) => u32::from_be_bytes(wire::fixed(&bytes)?),
                None => 0,
            },
        };
        let most = limits::TTL_SECONDS;
        require!(ttl <= most, "a TTL must be from 0 to {most} seconds (20 years), not {}", ttl as i32);
        Ok((ttl > 0).then(|| Expiry { ttl, at: Seconds(now.0 + u64::from(ttl)) }))
    }
}
