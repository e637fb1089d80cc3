//! Flushes and compactions that an operator asks of one node. Each returns when it is done.

use std::sync::Arc;

use gyre_query::{Schema, Table};
use gyre_storage::Error;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Api, ApiError};
use crate::error::RequestError;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Selection {
    keyspace: Option<String>,
    #[serde(default)]
    tables: Vec<String>,
    /// For a compaction: do only what is due anyway.
    #[serde(default)]
    wait_only: bool,
}

impl Selection {
    fn of(&self, schema: &Schema) -> Result<Vec<Arc<Table>>, RequestError> {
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
                core.node.flush(table.storage).await?;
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
            for table in tables {
                core.node.flush(table.storage).await?;
                match core.node.compact_fully(&table).await {
                    Ok(()) | Err(Error::NoTable(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            Ok(json!({}))
        })
        .await
    }
}
