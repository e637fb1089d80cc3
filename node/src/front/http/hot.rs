//! Reports the hottest and the largest partitions of the cluster.

use std::rc::Rc;

use gyre_query::system::HotPartition;
use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{Api, ApiError};
use crate::core::Core;
use crate::error::RequestError;

/// Rates are of the last five to ten seconds, from samples.
#[derive(Serialize, ToSchema)]
struct Hot {
    #[serde(flatten)]
    rates: Rates,
    /// Up to ten by each of reads, writes, bytes and size; the busiest first.
    partitions: Vec<Partition>,
    /// The nodes that did not answer, whose requests and data are left out.
    unheard: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Rates {
    reads_per_second: f64,
    writes_per_second: f64,
    bytes_per_second: f64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = HotPartition)]
struct Partition {
    keyspace: String,
    table: String,
    /// As CQL constants. Empty for a range of keys.
    key: String,
    /// Empty if the table is not sharded.
    shard: String,
    token: String,
    #[serde(flatten)]
    rates: Rates,
    /// Its part of all reads and writes.
    share: f64,
    /// Its bytes on one replica, if it is among the largest.
    #[schema(required)]
    size: Option<u64>,
    /// `null` if it needs none.
    #[schema(required)]
    remedy: Option<&'static str>,
}

impl Api {
    pub async fn hot(&self) -> Result<Json, ApiError> {
        self.look(hot).await
    }
}

/// Lists the partitions with the most reads, writes, bytes and size.
#[utoipa::path(
    get, path = "/v1/hot", tag = "Reports",
    responses((status = 200, description = "What `gyre hot --json` prints", body = Hot))
)]
async fn hot(core: Rc<Core>) -> Result<Hot, RequestError> {
    let skew = core.skew().await;
    let rates = |reads_per_second, writes_per_second, bytes_per_second| Rates {
        reads_per_second,
        writes_per_second,
        bytes_per_second,
    };
    let describe = |hot: &HotPartition| Partition {
        keyspace: hot.table.keyspace.clone(),
        table: hot.table.name.clone(),
        key: hot.key(),
        shard: hot.shard(),
        token: hot.token.0.to_string(),
        rates: rates(hot.reads, hot.writes, hot.bytes),
        share: hot.share,
        size: hot.size,
        remedy: hot.remedy(),
    };
    let partitions = skew.partitions.iter().map(describe).collect();
    Ok(Hot { rates: rates(skew.reads, skew.writes, skew.bytes), partitions, unheard: skew.unheard })
}
