//! Whether the node serves, and how much each member has served.

use std::rc::Rc;

use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{Api, ApiError};
use crate::activity::Tally;
use crate::core::Core;
use crate::error::RequestError;
use crate::node::Phase;

#[derive(Serialize, ToSchema)]
struct Alive {
    alive: bool,
}

#[derive(Serialize, ToSchema)]
struct Ready {
    ready: bool,
}

#[derive(Serialize, ToSchema)]
struct Traffic {
    /// Those that are up and answered in time.
    nodes: Vec<NodeTraffic>,
}

/// The requests that clients have sent to one node since it started, in either protocol.
#[derive(Serialize, ToSchema)]
struct NodeTraffic {
    id: String,
    address: String,
    /// Since it started.
    seconds: f64,
    reads: Requests,
    writes: Requests,
}

#[derive(Serialize, ToSchema)]
struct Requests {
    count: u64,
    /// Those of them that failed through no fault of their own.
    failed: u64,
    /// From fast to slow, without the empty ones.
    latency: Vec<Bucket>,
}

/// The requests that took at least `from_us` microseconds, and less than `to_us`.
#[derive(Serialize, ToSchema)]
struct Bucket {
    from_us: u64,
    to_us: u64,
    count: u64,
}

impl From<&Tally> for Requests {
    fn from(tally: &Tally) -> Self {
        let latency: Vec<_> = tally
            .buckets()
            .map(|(span, count)| Bucket { from_us: span.start, to_us: span.end, count })
            .collect();
        Self { count: latency.iter().map(|bucket| bucket.count).sum(), failed: tally.failed, latency }
    }
}

impl Api {
    pub async fn alive(&self) -> Result<Json, ApiError> {
        self.look(alive).await
    }

    pub async fn ready(&self) -> Result<Json, ApiError> {
        self.look(ready).await
    }

    pub async fn activity(&self) -> Result<Json, ApiError> {
        self.look(activity).await
    }
}

/// Answers while the process runs.
#[utoipa::path(get, path = "/healthz", tag = "Node", responses((status = 200, description = "It does", body = Alive)))]
async fn alive(_: Rc<Core>) -> Result<Alive, RequestError> {
    Ok(Alive { alive: true })
}

/// Tells whether the node has its share of the data and serves.
///
/// It is a 503 before that, and while the node stops.
#[utoipa::path(get, path = "/readyz", tag = "Node", responses((status = 200, description = "It does", body = Ready)))]
async fn ready(core: Rc<Core>) -> Result<Ready, RequestError> {
    let is_ready = core.node.phase() == Phase::Ready && core.node.is_listening();
    if is_ready { Ok(Ready { ready: true }) } else { Err(RequestError::NotServing) }
}

/// Counts every node's reads and writes, by their latency.
///
/// The counts only grow, so the difference of two answers gives rates and percentiles.
#[utoipa::path(
    get, path = "/v1/activity", tag = "Reports", responses((status = 200, description = "The counts", body = Traffic))
)]
async fn activity(core: Rc<Core>) -> Result<Traffic, RequestError> {
    let metadata = core.node.view().metadata.clone();
    let nodes = core.totals_of_all(&metadata).await.into_iter().map(|(id, totals)| NodeTraffic {
        id: id.to_string(),
        address: metadata.name_of(id),
        seconds: totals.age.as_secs_f64(),
        reads: (&totals.reads).into(),
        writes: (&totals.writes).into(),
    });
    Ok(Traffic { nodes: nodes.collect() })
}
