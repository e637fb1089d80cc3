//! The keyspaces and tables that the row routes can name.

use std::rc::Rc;

use gyre_query::{Column, ColumnKind, Keyspace, Table, quote_name};
use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::parameters::Order;
use super::{Api, ApiError};
use crate::core::Core;
use crate::error::RequestError;

#[derive(Serialize, ToSchema)]
struct Catalog {
    keyspaces: Vec<KeyspaceEntry>,
}

#[derive(Serialize, ToSchema)]
struct KeyspaceEntry {
    name: String,
    tables: Vec<TableEntry>,
}

#[derive(Serialize, ToSchema)]
struct TableEntry {
    name: String,
    /// With its keyspace, and with the quotes that a statement needs.
    cql_name: String,
    /// The primary key comes first, in its order.
    columns: Vec<ColumnEntry>,
}

#[derive(Serialize, ToSchema)]
struct ColumnEntry {
    name: String,
    r#type: String,
    kind: Kind,
    /// Of a clustering column.
    #[schema(required)]
    order: Option<Order>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Partition,
    Clustering,
    Static,
    Regular,
}

impl Api {
    pub async fn tables(&self) -> Result<Json, ApiError> {
        self.look(tables).await
    }
}

/// Lists the keyspaces, with their tables and columns.
#[utoipa::path(
    get, path = "/v1/tables", operation_id = "list_tables", tag = "Rows",
    responses((status = 200, description = "All but the system's", body = Catalog))
)]
async fn tables(core: Rc<Core>) -> Result<Catalog, RequestError> {
    let column = |column: &Column| {
        let (kind, order) = match column.kind {
            ColumnKind::Partition => (Kind::Partition, None),
            ColumnKind::Clustering { descending: false } => (Kind::Clustering, Some(Order::Asc)),
            ColumnKind::Clustering { descending: true } => (Kind::Clustering, Some(Order::Desc)),
            ColumnKind::Static => (Kind::Static, None),
            ColumnKind::Regular => (Kind::Regular, None),
        };
        ColumnEntry { name: column.name.clone(), r#type: column.ty.to_string(), kind, order }
    };
    let table = |table: &Table| TableEntry {
        name: table.name.clone(),
        cql_name: format!("{}.{}", quote_name(&table.keyspace), quote_name(&table.name)),
        columns: table.columns.iter().map(column).collect(),
    };
    let keyspace = |Keyspace { name, tables, .. }: &Keyspace| KeyspaceEntry {
        name: name.clone(),
        tables: tables.values().map(|it| table(it)).collect(),
    };
    Ok(Catalog {
        keyspaces: core.routes_for_client()?.view.schema.keyspaces().map(|it| keyspace(it)).collect(),
    })
}
