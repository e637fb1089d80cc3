//! Runs the statements of one request, and gathers what they change by partition.

use std::sync::Arc;

use gyre_ring::Token;
use gyre_storage::{Key, Mutation, Timestamp};
use smallvec::SmallVec;

use super::build::Output;
use super::draft::{UNSTAMPED, just_before};
use super::{Class, Conditional, Effect, Increment, ListEdits, Modification, Mutations, Shape, Write};
use crate::error::{Result, require};
use crate::expression::{Bindings, Environment, Expr, Moment, Value};
use crate::plan::keys::{Few, check_product};
use crate::schema::Table;
use crate::syntax::ast::BatchKind;

/// A statement whose partitions are known.
struct Located<'p, 'v> {
    statement: &'p Modification,
    bindings: Bindings<'v>,
    keys: Few<Key>,
    timestamp: Option<Timestamp>,
}

/// Each write has been given as many values as it takes.
pub(super) fn run<'p>(
    writes: &[(&'p Write, &[Value])],
    class: &Class,
    kind: Option<BatchKind>,
    default: Option<Timestamp>,
    environment: &mut impl Environment,
) -> Result<Effect<'p>> {
    let moment = Moment::new(environment, writes.iter().any(|(write, _)| write.needs.random));

    // All keys come first, since the server's timestamp depends on their tokens.
    let mut located = Few::new();
    let mut tokens = SmallVec::<[_; 4]>::new();
    let mut key_bytes = 0;
    for &(write, values) in writes {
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
            located.push(Located { statement, bindings, keys, timestamp });
        }
    }

    match class {
        Class::Plain { lists } => {
            plain(&located, kind == Some(BatchKind::Logged), *lists, &tokens, environment)
        }
        Class::Counters => counters(&located, &tokens, environment),
        Class::Conditional(shape) => conditional(&located, shape),
    }
}

#[inline]
fn plain<'p>(
    located: &[Located<'p, '_>],
    logged: bool,
    lists: bool,
    tokens: &[Token],
    environment: &mut impl Environment,
) -> Result<Effect<'p>> {
    let mut stamp = lists.then(|| environment.stamp(tokens));
    let mut output = Output::default();
    output.places.time = stamp.unwrap_or_default();
    for Located { statement, bindings, keys, timestamp } in located {
        let timestamp = timestamp.unwrap_or_else(|| *stamp.get_or_insert_with(|| environment.stamp(tokens)));
        require!(timestamp.0 != i64::MIN, "a timestamp must be greater than {}", i64::MIN);
        statement.build(keys, timestamp, bindings, &mut output)?;
    }
    if output.edits.is_empty() {
        return Ok(settled(output.mutations, logged));
    }
    Ok(Effect::ListEdits(Box::new(ListEdits { output, logged, now: located[0].bindings.moment.seconds() })))
}

#[inline]
pub(super) fn settled(mutations: Mutations, logged: bool) -> Effect {
    let mutations = merge_by_partition(mutations);
    if logged && mutations.len() > 1 { Effect::Logged(mutations) } else { Effect::Plain(mutations) }
}

/// Shards are stamped by servers, so a deletion is too: a client's clock might lag and miss them.
fn counters<'p>(
    located: &[Located<'p, '_>],
    tokens: &[Token],
    environment: &mut impl Environment,
) -> Result<Effect<'p>> {
    let mut output = Output::default();
    let adds = |located: &&Located| located.statement.adds_to_counters();
    for Located { statement, bindings, keys, .. } in located.iter().filter(adds) {
        statement.build(keys, UNSTAMPED, bindings, &mut output)?;
    }
    let deltas = by_partition(std::mem::take(&mut output.mutations));
    let increments: Vec<_> = deltas.map(|(table, parts)| (table, Increment::sum(parts))).collect();

    let mut stamp = None;
    for Located { statement, bindings, keys, .. } in located.iter().filter(|located| !adds(located)) {
        statement.build(
            keys,
            *stamp.get_or_insert_with(|| environment.stamp(tokens)),
            bindings,
            &mut output,
        )?;
    }
    let deletes = merge_by_partition(output.mutations);
    Ok(if increments.is_empty() { Effect::Plain(deletes) } else { Effect::Counters { increments, deletes } })
}

/// No statement of this class has an `IN`, so each names exactly one partition.
fn conditional<'p>(located: &[Located<'p, '_>], shape: &Arc<Shape>) -> Result<Effect<'p>> {
    let (table, key) = (&*located[0].statement.table, &located[0].keys[0]);
    let (mut output, mut checks) = (Output::default(), Vec::with_capacity(1));
    for Located { statement, bindings, keys, .. } in located {
        require!(keys[0] == *key, "a batch with conditions must stay within one partition");
        let timestamp = if statement.deletes_many_rows() { just_before(UNSTAMPED) } else { UNSTAMPED };
        statement.build(keys, timestamp, bindings, &mut output)?;
        if let Some(condition) = &statement.condition {
            condition.bind(&statement.restrictions.prefixes(table, bindings)?[0], bindings, &mut checks)?;
        }
    }
    let change = match merge_by_partition(output.mutations).pop() {
        Some((_, change)) => change,
        None => Mutation::build(key.as_ref(), 0, None, |_| {}),
    };
    let edits = output.edits.into_iter().map(|pending| pending.edit).collect();
    Ok(Effect::Conditional(table, Box::new(Conditional::new(change, edits, checks, Arc::clone(shape))?)))
}

#[inline]
fn merge_by_partition(mutations: Mutations) -> Mutations {
    if mutations.len() <= 1 {
        return mutations;
    }
    by_partition(mutations).filter_map(|(table, parts)| Some((table, Mutation::merge(parts)?))).collect()
}

fn by_partition<'p>(mut mutations: Mutations<'p>) -> impl Iterator<Item = (&'p Table, Vec<Mutation>)> {
    mutations.sort_unstable_by(|a, b| (a.0.storage, a.1.key()).cmp(&(b.0.storage, b.1.key())));
    let mut rest = mutations.into_iter().peekable();
    std::iter::from_fn(move || {
        let (table, first) = rest.next()?;
        let mut parts = vec![first];
        while let Some((_, next)) =
            rest.next_if(|(other, next)| other.storage == table.storage && next.key() == parts[0].key())
        {
            parts.push(next);
        }
        Some((table, parts))
    })
}

#[inline]
fn timestamp_value(timestamp: &Option<Expr>, bindings: &Bindings) -> Result<Option<Timestamp>> {
    let Some(timestamp) = timestamp.as_ref().filter(|timestamp| !timestamp.is_unset(bindings)) else {
        return Ok(None);
    };
    Ok(Some(Timestamp(i64::from_be_bytes(timestamp.fixed(bindings, "the timestamp")?))))
}
