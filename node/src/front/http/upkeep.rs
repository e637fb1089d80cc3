//! What an operator asks of one node: flushes, compactions, repairs, its hints, and salvage. Each returns when it is done.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gyre_query::{Schema, Table};
use gyre_storage::Error;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::{Api, ApiError};
use crate::cluster::votes_of;
use crate::error::RequestError;
use crate::node::Node;

#[derive(Deserialize)]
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
        self.run(body, async |core, selection: Selection, _| {
            for table in selection.of(&core.node.view().schema)? {
                flush(&core.node, &table).await?;
            }
            Ok(json!({}))
        })
        .await
    }

    pub async fn compact(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Json, ApiError> {
        self.run(body, async |core, selection: Selection, _| {
            let tables = selection.of(&core.node.view().schema)?;
            if selection.wait_only {
                core.node.compact_due(&tables).await?;
                return Ok(json!({}));
            }
            for table in &tables {
                flush(&core.node, table).await?;
            }
            core.clear_for_purge().await?;
            for table in tables {
                match core.node.compact_fully(&table).await {
                    Ok(()) | Err(Error::NoTable(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            Ok(json!({}))
        })
        .await
    }

    pub async fn repair(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Json, ApiError> {
        self.run(body, async |core, selection: Selection, _| {
            let tables: Vec<_> =
                selection.of(&core.node.view().schema)?.iter().map(|table| table.storage).collect();
            let began = Instant::now();
            let work = core.repair_now(&tables).await?;
            Ok(json!({
                "tables": tables.len(),
                "ranges": work.ranges,
                "bytes_compared": work.bytes_compared,
                "rows_sent": work.rows_sent,
                "seconds": began.elapsed().as_secs_f64(),
            }))
        })
        .await
    }

    pub async fn salvage(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Json, ApiError> {
        self.run(body, async |core, mut selection: Selection, _| {
            let (dry_run, mut tables, mut lost) = (std::mem::take(&mut selection.dry_run), Vec::new(), 0);
            for table in selection.of(&core.node.view().schema)? {
                let Some(problem) = core.node.damage_to(table.storage) else { continue };
                lost += if dry_run { 0 } else { core.node.salvage(table.storage).await? };
                tables.push(json!({ "keyspace": table.keyspace, "table": table.name, "problem": problem }));
            }
            Ok(json!({ "tables": tables, "lost_blocks": lost }))
        })
        .await
    }

    pub async fn hints(&self) -> Result<Json, ApiError> {
        self.look(async |core| Ok(hints(&core.node).await)).await
    }

    /// Returns what was held.
    pub async fn drop_hints(&self) -> Result<Json, ApiError> {
        self.look(async |core| {
            let held = hints(&core.node).await;
            core.node.drop_hints(false).await;
            Ok(held)
        })
        .await
    }
}

async fn flush(node: &Node, table: &Table) -> Result<(), Error> {
    node.flush(table.storage).await?;
    node.flush(votes_of(table.storage)).await
}

async fn hints(node: &Node) -> Json {
    node.shelve_hints().await;
    let (hints, metadata) = (&node.hints, node.view().metadata.clone());
    let held = hints.held().into_iter().map(|(id, (count, bytes))| {
        json!({ "id": id.to_string(), "address": metadata.name_of(id), "count": count, "bytes": bytes })
    });
    json!({ "hints": held.collect::<Json>(), "dropped": hints.dropped.load(Relaxed), "damaged": hints.damaged.load(Relaxed) })
}
