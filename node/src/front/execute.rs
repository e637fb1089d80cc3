//! Runs a prepared statement: `query` says what to read or write, and the coordinator does it.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::Either;
use gyre_query::{
    ColumnSpec, Conditional, Effect, Environment, Mutations, Plan, Prepared, Rows, SchemaEvent, Table, Value,
};
use gyre_ring::{Consistency, Token};
use gyre_storage::Timestamp;
use tokio::time::Instant;

use crate::agreement::{Done, Levels, Operation};
use crate::coordinator::{Origin, Target, finish_all};
use crate::core::Core;
use crate::error::{RequestError, WriteKind};
use crate::memory::Lease;
use crate::skew::Access;
use crate::trace;

#[derive(Clone, Copy, Debug)]
pub(super) struct Options<'a> {
    pub level: Consistency,
    /// For conditions.
    pub serial: Consistency,
    pub page_size: Option<u32>,
    pub paging_state: Option<&'a [u8]>,
    /// The client's timestamp for writes that name none.
    pub timestamp: Option<Timestamp>,
}

pub(super) enum Outcome {
    Done,
    Rows(Rows),
    /// Of a conditional write, whose columns depend on it.
    Verdict(Box<(Vec<ColumnSpec>, Rows)>),
    /// The connection's keyspace from now on.
    Keyspace(String),
    Schema(Box<SchemaOutcome>),
}

pub(crate) struct SchemaOutcome {
    pub event: Option<SchemaEvent>,
    pub warning: Option<String>,
}

/// What one request may ask of its node.
pub(super) struct Moment<'a> {
    core: &'a Core,
    /// The timestamp, once the node's clock has made one.
    stamp: Option<i64>,
    /// An error once a partition is over its rate limit.
    admission: Result<(), Box<RequestError>>,
}

impl<'a> Moment<'a> {
    #[inline]
    pub fn new(core: &'a Core) -> Self {
        Self { core, stamp: None, admission: Ok(()) }
    }
}

impl Environment for Moment<'_> {
    #[inline]
    fn now_micros(&mut self) -> i64 {
        self.core.node.wall.micros()
    }

    #[inline]
    fn stamp(&mut self, tokens: &[Token]) -> Timestamp {
        let stamp = self.core.node.clock.stamp(self.now_micros(), tokens, self.core.routes().view.turn);
        self.stamp = Some(stamp.0);
        stamp
    }

    fn random(&mut self) -> u128 {
        self.core.node.host.random()
    }

    #[inline]
    fn note_write(&mut self, table: &Table, token: Token) {
        if self.admission.is_ok() {
            self.admission = self.core.throttle(table, token, Access::Write).map_err(Box::new);
        }
    }
}

impl Core {
    /// `lease` covers the request, and is left covering the result too.
    #[inline]
    pub(super) async fn execute(
        self: &Rc<Self>,
        prepared: &Prepared,
        values: &[Value<'_>],
        options: Options<'_>,
        lease: &mut Lease,
    ) -> Result<Outcome, RequestError> {
        match &prepared.plan {
            Plan::Select(select) => {
                let began = Instant::now();
                let rows = self.select(select, values, options, lease).await;
                if !select.table().is_system() {
                    self.activity.reads.record(began, &rows);
                }
                rows.map(Outcome::Rows)
            }
            Plan::Write(write) => {
                self.mutate(options, lease, |moment| write.effect(values, options.timestamp, moment)).await
            }
            Plan::Schema(statement) => {
                Ok(Outcome::Schema(Box::new(Box::pin(self.change_schema(statement)).await?)))
            }
            Plan::Describe(describe) => {
                let cluster = self.node.view().for_drivers(&self.node);
                let rows = describe.rows(&cluster, &self.select_options(options))?;
                lease.settle(lease.bytes() + rows.data.capacity());
                Ok(Outcome::Rows(rows))
            }
            Plan::Use(keyspace) => Ok(Outcome::Keyspace(keyspace.clone())),
        }
    }

    #[inline]
    pub(super) async fn mutate<'p>(
        self: &Rc<Self>,
        Options { level, serial, .. }: Options<'_>,
        lease: &mut Lease,
        effect: impl FnOnce(&mut Moment) -> gyre_query::Result<Effect<'p>>,
    ) -> Result<Outcome, RequestError> {
        if level.is_serial() {
            return Err(RequestError::invalid(format!(
                "{level} is a level for conditions, not for writes; give it as the serial consistency"
            )));
        }
        let (began, birth, mut moment) = (Instant::now(), self.routes(), Moment::new(self));
        let effect = effect(&mut moment)?;
        if let Some(fault) = moment.stamp.and_then(|_| self.node.wall.fault()) {
            return Err(RequestError::WrongClock(fault));
        }
        effect.each_partition(|table, key, bytes| self.watch(table, key, Access::Write, bytes));
        moment.admission.map_err(|refusal| *refusal)?;
        let origin = Origin { stamp: moment.stamp, ..Origin::born(birth.view.metadata.epoch) };
        let outcome = match effect {
            Effect::Plain(mut mutations) if mutations.len() == 1 => {
                let (table, mutation) = mutations.swap_remove(0);
                lease.settle(lease.bytes().max(2 * mutation.as_ref().bytes().len()));
                self.write(Target::Table(table), mutation, origin, level).await.map(|()| Outcome::Done)
            }
            effect => {
                Box::pin(self.take_effect(effect, origin, Levels { serial, write: level }, lease)).await
            }
        };
        self.activity.writes.record(began, &outcome);
        outcome
    }

    pub(super) async fn take_effect(
        self: &Rc<Self>,
        effect: Effect<'_>,
        origin: Origin,
        levels: Levels,
        lease: &mut Lease,
    ) -> Result<Outcome, RequestError> {
        let level = levels.write;
        // IN can make far more of a request than it took to send.
        let mut cover = |mutations: &Mutations, copies: usize| {
            let bytes: usize = mutations.iter().map(|(_, mutation)| mutation.as_ref().bytes().len()).sum();
            lease.settle(lease.bytes().max(copies * bytes));
        };
        let aim = |(table, mutation)| (Target::Table(table), mutation);
        match effect {
            Effect::Plain(mutations) => {
                cover(&mutations, 2);
                self.write_all(mutations.into_iter().map(aim).collect(), origin, level).await?;
            }
            Effect::Logged(mutations) => {
                cover(&mutations, 5);
                trace::note(|| format!("Logging a batch of {} partitions", mutations.len()));
                self.write_logged(mutations.into_iter().map(aim).collect(), origin, level).await?;
            }
            Effect::Counters { increments, deletes } => {
                cover(&deletes, 2);
                trace::note(|| format!("Adding to the counters of {} partitions", increments.len()));
                let add = async |(table, increment)| {
                    self.agree(table, Operation::Increment(Arc::new(increment)), levels).await.map(drop)
                };
                let delete = |(table, mutation)| self.write(Target::Table(table), mutation, origin, level);
                let parts = increments.into_iter().map(|part| Either::Left(add(part)));
                let parts = parts.chain(deletes.into_iter().map(|part| Either::Right(delete(part))));
                finish_all(parts, level, WriteKind::Counter).await?;
            }
            Effect::ListEdits(mut edits) => {
                let read_level = if level == Consistency::Any { Consistency::One } else { level };
                while let Some((table, read)) = edits.read() {
                    edits.resume(&self.read(Target::Table(table), &read, read_level).await?)?;
                }
                return Box::pin(self.take_effect(edits.finish(), origin, levels, lease)).await;
            }
            Effect::Windowed(windowed) => {
                return Box::pin(self.write_windowed(*windowed, origin, levels, lease)).await;
            }
            Effect::Conditional(..) if !levels.serial.is_serial() => {
                return Err(RequestError::invalid("the serial consistency is SERIAL or LOCAL_SERIAL"));
            }
            Effect::Conditional(table, conditional) => {
                lease.settle(lease.bytes().max(8 * conditional.size()));
                let conditional = Arc::<Conditional>::from(conditional);
                let operation = Operation::Conditional(conditional.clone());
                trace::note(|| format!("Agreeing on the condition at {}", levels.serial));
                let Done::Verdict(verdict) = self.agree(table, operation, levels).await? else {
                    return Err(RequestError::Undecided);
                };
                trace::note(|| "The replicas have agreed".into());
                return Ok(Outcome::Verdict(Box::new((conditional.columns(&verdict), verdict.into_rows()?))));
            }
        }
        Ok(Outcome::Done)
    }
}
