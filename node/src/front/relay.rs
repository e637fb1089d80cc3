//! Sends a query that filters or aggregates to a replica of what it reads next.
//!
//! That replica coordinates a leg of it. It reads its own pages, and the other replicas that the level
//! needs send only digests, or rows where they differ. So rows are tested and counted once they are
//! merged, never on one replica's word (CASSANDRA-8272, CASSANDRA-19018), and yet only the result
//! crosses the network. If a leg fails in any way, the first node reads that stretch itself.

use std::rc::Rc;
use std::time::Duration;

use bincode::{Decode, Encode};
use gyre_query::{Baton, Plan, Query, SelectOptions, Value};
use gyre_ring::{Consistency, HostId, NodeIndex};
use tokio::time::Instant;

use super::select::{PAGE_BYTES, take_turns};
use crate::coordinator::tag_of;
use crate::core::{Core, Routes};
use crate::error::RequestError;
use crate::link::{Event, Reply, Request};
use crate::memory::Lease;
use crate::trace;

/// A leg ends after so many reads or so long, or once it has found a page's worth of rows.
const LEG_READS: usize = 64;
const LEG_TIME: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(1);
/// The largest baton.
const BATON_BYTES: usize = 1 << 20;

#[derive(Debug, Encode, Decode)]
pub(crate) struct Leg {
    text: String,
    keyspace: String,
    schema_version: u128,
    /// The outer `None` is unset.
    values: Vec<Option<Option<Vec<u8>>>>,
    level: Consistency,
    page_size: Option<u32>,
    paging_state: Option<Vec<u8>>,
    max_bytes: u64,
    baton: Baton,
}

/// The first node's side of one query.
pub(super) struct Relay<'a> {
    values: &'a [Value<'a>],
    options: SelectOptions<'a>,
    level: Consistency,
    /// Those that have failed a leg.
    shunned: Vec<HostId>,
}

impl<'a> Relay<'a> {
    pub fn new(values: &'a [Value<'a>], options: SelectOptions<'a>, level: Consistency) -> Self {
        Self { values, options, level, shunned: Vec::new() }
    }

    /// Tells whether a replica has carried the query further.
    pub async fn send(
        &mut self,
        core: &Rc<Core>,
        query: &mut Query<'_>,
        lease: &mut Lease,
    ) -> Result<bool, RequestError> {
        let (routes, table) = (core.routes(), query.table());
        let view = &routes.view;
        let Some(runner) = self.runner(&routes, query) else { return Ok(false) };
        // The replica plans the statement anew, which gives the same plan only from the same table.
        let is_current =
            view.schema.require_table(&table.keyspace, &table.name).is_ok_and(|now| **now == *table);
        let Some((text, baton)) = query.hand_over().filter(|(_, it)| is_current && it.size() <= BATON_BYTES)
        else {
            return Ok(false);
        };
        lease.reserve(2 * lease.bytes() + 2 * BATON_BYTES).await?;
        let own = |value: &Value| match *value {
            Value::Unset => None,
            Value::Null => Some(None),
            Value::Bytes(bytes) => Some(Some(bytes.into())),
        };
        let leg = Leg {
            text: text.into(),
            keyspace: table.keyspace.clone(),
            schema_version: view.schema_version,
            values: self.values.iter().map(own).collect(),
            level: self.level,
            page_size: self.options.page_size,
            paging_state: self.options.paging_state.map(Vec::from),
            max_bytes: self.options.max_bytes as u64,
            baton,
        };
        trace::note(|| format!("Handing the query to {}, which holds its next rows", view.name_of(runner)));
        let call = core.calls.open(PATIENCE);
        routes.link(core, runner).call(&call, tag_of(runner), &view.metadata, &Request::Leg(Box::new(leg)));
        loop {
            match call.next().await {
                Event::Slow => {}
                Event::Reply(_, Reply::Baton(baton)) => {
                    trace::note(|| {
                        format!("{} handed it back, with {} bytes", view.name_of(runner), baton.size())
                    });
                    return Ok(query.take(*baton).map(|()| true)?);
                }
                _ => {
                    trace::note(|| format!("{} did not carry it on", view.name_of(runner)));
                    self.shunned.push(view.id_of(runner));
                    return Ok(false);
                }
            }
        }
    }

    /// Only a replica in this datacenter means the same by a local level.
    fn runner(&self, routes: &Routes, query: &Query) -> Option<NodeIndex> {
        let view = &routes.view;
        let replicas = next_replicas(routes, query).filter(|_| !self.level.is_serial())?;
        let is_fit = |&node: &NodeIndex| {
            routes.is_up(node) && view.is_near(node) && !self.shunned.contains(&view.id_of(node))
        };
        replicas.iter().copied().find(is_fit).filter(|_| !holds(routes, replicas))
    }
}

/// The replicas of the query's next read, if it has just one.
fn next_replicas<'r>(routes: &'r Routes, query: &Query) -> Option<&'r [NodeIndex]> {
    let [read] = query.reads() else { return None };
    let route = routes.view.tables.get(&query.table().id)?;
    Some(route.spread.layouts[0].placement.replicas(read.first_token()))
}

fn holds(routes: &Routes, replicas: &[NodeIndex]) -> bool {
    routes.view.me.is_some_and(|me| replicas.contains(&me))
}

impl Core {
    pub(crate) async fn run_leg(self: &Rc<Self>, leg: Leg) -> Reply {
        self.carry(leg)
            .await
            .map_or_else(|error| Reply::Declined(error.to_string()), |it| Reply::Baton(it.into()))
    }

    async fn carry(self: &Rc<Self>, leg: Leg) -> Result<Baton, RequestError> {
        let declined = |cause: &str| RequestError::Declined(cause.into());
        let (started, mut lease) = (Instant::now(), self.memory.nothing());
        if self.routes().view.schema_version != leg.schema_version {
            return Err(declined("the schema has changed"));
        }
        let statement = self.statement_from(&leg.text, Some(&leg.keyspace))?;
        let Plan::Select(select) = &statement.prepared.plan else { return Err(declined("it is no query")) };
        let values =
            leg.values.iter().map(|value| value.as_ref().map_or(Value::Unset, |it| it.as_deref().into()));
        let values: Vec<_> = values.collect();
        let options = SelectOptions {
            page_size: leg.page_size,
            paging_state: leg.paging_state.as_deref(),
            max_bytes: self.node.budget.result_limit().min(leg.max_bytes as usize),
        };
        let bound: usize = leg.values.iter().flatten().flatten().map(Vec::len).sum();
        let request = statement.prepared.heap_size + 2 * bound + 2 * BATON_BYTES;
        let mut query = select.carry(&values, &options, leg.baton)?;
        for _ in 0..LEG_READS {
            take_turns(&query, request, &mut lease).await?;
            self.advance(&mut query, leg.level, &mut lease).await?;
            let routes = self.routes();
            let is_here = next_replicas(&routes, &query).is_some_and(|replicas| holds(&routes, replicas));
            if !is_here || query.found_bytes() >= PAGE_BYTES || started.elapsed() >= LEG_TIME {
                break;
            }
        }
        Some(query.hand_back()?)
            .filter(|baton| baton.size() <= BATON_BYTES)
            .ok_or(declined("its rows are large"))
    }
}
