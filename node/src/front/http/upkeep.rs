//! What an operator asks of one node: flushes, compactions, repairs, its hints, and salvage. Each returns when it is done.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gyre_query::{Schema, Table};
use gyre_storage::Error;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::{Api, ApiError};
use crate::cluster::votes_of;
use crate::core::Core;
use crate::error::RequestError;
use crate::node::Node;

/// With no keyspace it is all tables, and with no tables all of the keyspace's.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Selection {
    keyspace: Option<String>,
    #[serde(default)]
    tables: Vec<String>,
    /// For a compaction: do only what is due anyway.
    #[serde(default)]
    wait_only: bool,
    /// For a salvage: only tell which tables need it.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, ToSchema)]
struct Done {}

#[derive(Serialize, ToSchema)]
struct Repaired {
    tables: usize,
    ranges: u64,
    bytes_compared: u64,
    rows_sent: u64,
    seconds: f64,
}

#[derive(Serialize, ToSchema)]
struct Salvaged {
    tables: Vec<DamagedTable>,
    lost_blocks: u64,
}

#[derive(Serialize, ToSchema)]
struct DamagedTable {
    keyspace: String,
    table: String,
    problem: String,
}

#[derive(Serialize, ToSchema)]
struct Hints {
    hints: Vec<HintsFor>,
    /// Since the node started.
    dropped: u64,
    /// Bundles of hints that could not be read, since the node started.
    damaged: u64,
}

#[derive(Serialize, ToSchema)]
struct HintsFor {
    id: String,
    address: String,
    count: u64,
    bytes: u64,
}

impl Selection {
    fn of(&self, schema: &Schema) -> Result<Vec<Arc<Table>>, RequestError> {
        if self.dry_run {
            return Err(RequestError::invalid("only a salvage has a dry run"));
        }
        let Some(keyspace) = &self.keyspace else {
            return match self.tables.is_empty() {
                true => Ok(schema.tables().cloned().collect()),
                false => Err(RequestError::invalid("tables need their keyspace")),
            };
        };
        schema.require_keyspace(keyspace)?;
        self.tables.iter().try_for_each(|name| schema.require_table(keyspace, name).map(drop))?;
        let is_named = |table: &&Arc<Table>| {
            table.keyspace == *keyspace && (self.tables.is_empty() || self.tables.contains(&table.name))
        };
        Ok(schema.tables().filter(is_named).cloned().collect())
    }
}

impl Api {
    pub async fn flush(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Json, ApiError> {
        self.run(body, flush).await
    }

    pub async fn compact(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Json, ApiError> {
        self.run(body, compact).await
    }

    pub async fn repair(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Json, ApiError> {
        self.run(body, repair).await
    }

    pub async fn salvage(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Json, ApiError> {
        self.run(body, salvage).await
    }

    pub async fn hints(&self) -> Result<Json, ApiError> {
        self.look(async |core| Ok(hints(&core.node).await)).await
    }

    /// Returns what was held.
    pub async fn drop_hints(&self) -> Result<Json, ApiError> {
        self.look(async |core| Ok(drop_hints(&core.node).await)).await
    }
}

/// Writes this node's memtables to files.
#[utoipa::path(
    post, path = "/v1/flush", tag = "Upkeep", request_body = Option<Selection>,
    responses((status = 200, description = "It is done", body = Done))
)]
async fn flush(core: Rc<Core>, selection: Selection) -> Result<Done, RequestError> {
    for table in selection.of(&core.node.view().schema)? {
        flush_table(&core.node, &table).await?;
    }
    Ok(Done {})
}

async fn flush_table(node: &Node, table: &Table) -> Result<(), Error> {
    node.flush(table.storage).await?;
    node.flush(votes_of(table.storage)).await
}

/// Flushes, and merges all of this node's files.
#[utoipa::path(
    post, path = "/v1/compact", tag = "Upkeep", request_body = Option<Selection>,
    responses((status = 200, description = "It is done", body = Done))
)]
async fn compact(core: Rc<Core>, selection: Selection) -> Result<Done, RequestError> {
    let tables = selection.of(&core.node.view().schema)?;
    if selection.wait_only {
        core.node.compact_due(&tables).await?;
        return Ok(Done {});
    }
    for table in &tables {
        flush_table(&core.node, table).await?;
    }
    core.clear_for_purge().await?;
    for table in tables {
        match core.node.compact_fully(&table).await {
            Ok(()) | Err(Error::NoTable(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Done {})
}

/// Repairs every range, in the whole cluster.
#[utoipa::path(
    post, path = "/v1/repair", tag = "Upkeep", request_body = Option<Selection>,
    responses((status = 200, description = "It is done", body = Repaired))
)]
async fn repair(core: Rc<Core>, selection: Selection) -> Result<Repaired, RequestError> {
    let tables: Vec<_> = selection.of(&core.node.view().schema)?.iter().map(|table| table.storage).collect();
    let began = Instant::now();
    let work = core.repair_now(&tables).await?;
    Ok(Repaired {
        tables: tables.len(),
        ranges: work.ranges,
        bytes_compared: work.bytes_compared,
        rows_sent: work.rows_sent,
        seconds: began.elapsed().as_secs_f64(),
    })
}

/// Gives up what is unreadable of this node's damaged tables.
#[utoipa::path(
    post, path = "/v1/salvage", tag = "Upkeep", request_body = Option<Selection>,
    responses((status = 200, description = "The tables that were damaged", body = Salvaged))
)]
async fn salvage(core: Rc<Core>, mut selection: Selection) -> Result<Salvaged, RequestError> {
    let (dry_run, mut tables, mut lost_blocks) = (std::mem::take(&mut selection.dry_run), Vec::new(), 0);
    for table in selection.of(&core.node.view().schema)? {
        let Some(problem) = core.node.damage_to(table.storage) else { continue };
        lost_blocks += if dry_run { 0 } else { core.node.salvage(table.storage).await? };
        tables.push(DamagedTable { keyspace: table.keyspace.clone(), table: table.name.clone(), problem });
    }
    Ok(Salvaged { tables, lost_blocks })
}

/// Counts the hints that this node holds for each other node.
#[utoipa::path(
    get, path = "/v1/hints", tag = "Upkeep", responses((status = 200, description = "What is held", body = Hints))
)]
async fn hints(node: &Node) -> Hints {
    node.shelve_hints().await;
    let (hints, metadata) = (&node.hints, node.view().metadata.clone());
    let held = hints.held().into_iter().map(|(id, (count, bytes))| HintsFor {
        id: id.to_string(),
        address: metadata.name_of(id),
        count,
        bytes,
    });
    Hints {
        hints: held.collect(),
        dropped: hints.dropped.load(Relaxed),
        damaged: hints.damaged.load(Relaxed),
    }
}

/// Drops this node's hints.
#[utoipa::path(
    delete, path = "/v1/hints", tag = "Upkeep", responses((status = 200, description = "What was held", body = Hints))
)]
async fn drop_hints(node: &Node) -> Hints {
    let held = hints(node).await;
    node.drop_hints(false).await;
    held
}
