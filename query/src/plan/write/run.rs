//! Runs the statements of one request, and gathers what they change by partition.

use std::sync::Arc;

use gyre_ring::Token;
use gyre_storage::{Key, Mutation, Seconds, Timestamp};
use smallvec::SmallVec;

use super::build::Output;
use super::draft::{UNSTAMPED, just_before};
use super::{
    Class, Conditional, Effect, Increment, ListEdits, Modification, Mutations, Shape, Sweep, Windowed, Write,
};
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
                environment.note_write(&statement.table, key.token);
                let sharding = statement.sharding.as_ref();
                tokens.push(sharding.map_or(Ok(key.token), |it| it.kin(&statement.table, key.as_ref()))?);
                key_bytes += key.bytes.len();
            }
            check_product(tokens.len(), key_bytes)?;
            let timestamp = timestamp_value(&statement.timestamp, &bindings)?.or(shared);
            located.push(Located { statement, bindings, keys, timestamp });
        }
    }

    let mut output = Output::default();
    let ending = match class {
        Class::Plain { lists } => plain(&located, kind, *lists, &tokens, environment, &mut output)?,
        Class::Counters => counters(&located, &tokens, environment, &mut output)?,
        Class::Conditional(shape) => conditional(&located, shape, &mut output)?,
    };
    if output.shards.needs_directory() {
        return Ok(Effect::Windowed(Box::new(Windowed {
            output,
            ending,
            sweep: Sweep::default(),
            now: moment.seconds(),
        })));
    }
    Ok(ending.effect(output, moment.seconds()))
}

/// What makes an [`Effect`] of the mutations of a request.
#[derive(Debug)]
pub(super) enum Ending<'p> {
    Plain(Option<BatchKind>),
    Counters(Vec<(&'p Table, Increment)>),
    Conditional(&'p Table, Box<Conditional>),
}

impl<'p> Ending<'p> {
    #[inline]
    pub fn effect(self, output: Output<'p>, now: Seconds) -> Effect<'p> {
        match self {
            Self::Plain(kind) => {
                // A statement applies whole or not at all, even if it takes several shards.
                let logged = kind == Some(BatchKind::Logged) || output.shards.is_spread;
                match output.edits.is_empty() {
                    true => settled(output.mutations, logged),
                    false => Effect::ListEdits(Box::new(ListEdits { output, logged, now })),
                }
            }
            Self::Counters(increments) if increments.is_empty() => {
                settled(output.mutations, output.shards.is_spread)
            }
            Self::Counters(increments) => {
                Effect::Counters { increments, deletes: merge_by_partition(output.mutations) }
            }
            Self::Conditional(table, conditional) => Effect::Conditional(table, conditional),
        }
    }
}

#[inline]
fn plain<'p>(
    located: &[Located<'p, '_>],
    kind: Option<BatchKind>,
    lists: bool,
    tokens: &[Token],
    environment: &mut impl Environment,
    output: &mut Output<'p>,
) -> Result<Ending<'p>> {
    let mut stamp = lists.then(|| environment.stamp(tokens));
    output.places.time = stamp.unwrap_or_default();
    output.shards.touched = (kind == Some(BatchKind::Logged)).then(Vec::new);
    for Located { statement, bindings, keys, timestamp } in located {
        let timestamp = timestamp.unwrap_or_else(|| *stamp.get_or_insert_with(|| environment.stamp(tokens)));
        require!(timestamp.0 != i64::MIN, "a timestamp must be greater than {}", i64::MIN);
        output.shards.statement += 1;
        statement.build(keys, timestamp, bindings, output)?;
    }
    output.shards.check_batch().map(|()| Ending::Plain(kind))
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
    output: &mut Output<'p>,
) -> Result<Ending<'p>> {
    let adds = |located: &&Located| located.statement.adds_to_counters();
    output.shards.are_drafts = true;
    for Located { statement, bindings, keys, .. } in located.iter().filter(adds) {
        statement.build(keys, UNSTAMPED, bindings, output)?;
    }
    let deltas = by_partition(std::mem::take(&mut output.mutations));
    let increments = deltas.map(|(table, parts)| (table, Increment::sum(parts))).collect();

    let mut stamp = None;
    output.shards.are_drafts = false;
    for Located { statement, bindings, keys, .. } in located.iter().filter(|located| !adds(located)) {
        statement.build(keys, *stamp.get_or_insert_with(|| environment.stamp(tokens)), bindings, output)?;
    }
    Ok(Ending::Counters(increments))
}

/// No statement of this class has an `IN`, so each names exactly one partition.
fn conditional<'p>(
    located: &[Located<'p, '_>],
    shape: &Arc<Shape>,
    output: &mut Output<'p>,
) -> Result<Ending<'p>> {
    let (table, key) = (&*located[0].statement.table, &located[0].keys[0]);
    let (mut checks, mut homes) = (Vec::with_capacity(1), Few::new());
    output.shards.are_drafts = true;
    for Located { statement, bindings, keys, .. } in located {
        require!(keys[0] == *key, "a batch with conditions must stay within one partition");
        let timestamp = if statement.deletes_many_rows() { just_before(UNSTAMPED) } else { UNSTAMPED };
        statement.build(keys, timestamp, bindings, output)?;
        let Some(condition) = &statement.condition else { continue };
        let clustering = &statement.restrictions.prefixes(table, bindings)?[0];
        let Some(sharding) = &statement.sharding else {
            condition.bind(clustering, bindings, &mut checks)?;
            continue;
        };
        let home = sharding.home(table, key.as_ref(), clustering)?;
        output.shards.will_read(table, sharding, key.as_ref(), clustering);
        condition.bind(&home.clustering, bindings, &mut checks)?;
        homes.push(home.key);
    }
    let home = homes.first().unwrap_or(key).as_ref();
    let edited = homes.iter().chain(output.edits.iter().map(|pending| &pending.key)).map(Key::as_ref);
    require!(
        edited.chain(output.mutations.iter().map(|(_, mutation)| mutation.key())).all(|other| other == home),
        "{table} is sharded, and this batch with conditions spans several shards, which cannot agree as one; \
         keep it to one row, or to one window of time"
    );
    let change = match merge_by_partition(std::mem::take(&mut output.mutations)).pop() {
        Some((_, change)) => change,
        None => Mutation::build(home, 0, None, |_| {}),
    };
    let edits = output.edits.drain(..).map(|pending| pending.edit).collect();
    Ok(Ending::Conditional(table, Box::new(Conditional::new(change, edits, checks, Arc::clone(shape))?)))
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
