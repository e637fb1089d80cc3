//! Runs a prepared statement: `query` says what to read or write, and the coordinator does it.

use std::rc::Rc;

use futures_util::future::try_join_all;
use gyre_query::{
    Environment, Error, Mutations, Plan, Prepared, Rows, SchemaEvent, Select, SelectOptions, Value, system,
};
use gyre_ring::{Consistency, Token};
use gyre_storage::Timestamp;

use crate::core::Core;
use crate::error::RequestError;
use crate::memory::Lease;

/// What is set aside for each page of a query that reads several at once.
const PAGE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Options<'a> {
    pub level: Consistency,
    pub page_size: Option<u32>,
    pub paging_state: Option<&'a [u8]>,
    /// The client's timestamp for writes that name none.
    pub timestamp: Option<Timestamp>,
}

pub(super) enum Outcome {
    Done,
    Rows(Rows),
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
}

impl Environment for Moment<'_> {
    #[inline]
    fn now_micros(&mut self) -> i64 {
        self.core.node.host.now_micros()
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
            Plan::Select(select) => self.select(select, values, options, lease).await.map(Outcome::Rows),
            Plan::Write(write) => {
                self.mutate(options.level, lease, |moment| write.mutations(values, options.timestamp, moment))
                    .await
            }
            Plan::Schema(statement) => {
                Ok(Outcome::Schema(Box::new(Box::pin(self.change_schema(statement)).await?)))
            }
            Plan::Use(keyspace) => Ok(Outcome::Keyspace(keyspace.clone())),
        }
    }

    #[inline]
    pub(super) async fn mutate<'p>(
        self: &Rc<Self>,
        level: Consistency,
        lease: &mut Lease,
        mutations: impl FnOnce(&mut Moment) -> gyre_query::Result<Mutations<'p>>,
    ) -> Result<Outcome, RequestError> {
        if level.is_serial() {
            return Err(RequestError::invalid(format!("{level} is a level for conditions, not for writes")));
        }
        let mut moment = Moment { core: self, stamp: None };
        let mutations = mutations(&mut moment)?;
        // IN can make far more of a request than it took to send.
        let bytes: usize = mutations.iter().map(|(_, mutation)| mutation.as_ref().bytes().len()).sum();
        lease.settle(lease.bytes().max(2 * bytes));
        match &mutations[..] {
            [(table, mutation)] => self.write(table, mutation, moment.stamp, level).await?,
            several => Box::pin(self.write_all(several, moment.stamp, level)).await?,
        }
        Ok(Outcome::Done)
    }

    #[inline]
    async fn select(
        self: &Rc<Self>,
        select: &Select,
        values: &[Value<'_>],
        Options { level, page_size, paging_state, .. }: Options<'_>,
        lease: &mut Lease,
    ) -> Result<Rows, RequestError> {
        let options = SelectOptions { page_size, paging_state, max_bytes: self.node.budget.result_limit() };
        let mut query = select.start(values, &options, &mut Moment { core: self, stamp: None })?;
        let (table, request) = (query.table(), lease.bytes());
        if !table.is_system() {
            check_read_level(level)?;
        }
        loop {
            match query.reads() {
                [] => return Ok(query.finish()),
                reads if table.is_system() => {
                    let view = self.node.view();
                    let cluster = view.for_drivers(&self.node);
                    let pages = reads.iter().map(|read| system::read(table, read, &view.schema, &cluster));
                    query.resume(pages.collect::<Vec<_>>())?;
                }
                [read] => {
                    let page = self.read(table, read, level).await?;
                    query.resume([page])?;
                }
                reads => {
                    lease.reserve(lease.bytes() + reads.len() * PAGE_BYTES / 8).await?;
                    let pages =
                        try_join_all(reads.iter().map(|read| Box::pin(self.read(table, read, level))))
                            .await?;
                    query.resume(pages)?;
                }
            }
            lease.settle(request + query.held_bytes());
            if !query.reads().is_empty() {
                // Other requests get a turn, and the result's buffer room to double.
                tokio::task::yield_now().await;
                lease.reserve(request + 2 * query.held_bytes() + PAGE_BYTES).await?;
            }
        }
    }
}

#[inline]
fn check_read_level(level: Consistency) -> Result<(), RequestError> {
    match level {
        Consistency::Any => Err(RequestError::invalid("ANY is a level for writes; read at ONE or above")),
        _ if level.is_serial() => {
            Err(Error::Unsupported(format!("{level} reads (lightweight transactions)")).into())
        }
        _ => Ok(()),
    }
}
