//! What COPY needs to know of its table.

use std::collections::HashMap;

use gyre_query::Type;

use super::CopyRequest;
use crate::client::{Client, ClientError, quote_name};
use crate::shell::types::Column;

#[derive(Default)]
pub struct Table {
    pub keyspace: String,
    pub name: String,
    /// Those that the user listed and did not skip, or else all in the order of `SELECT *`.
    pub columns: Vec<Column>,
    pub partition_key: Vec<String>,
    pub statics: Vec<String>,
}

impl Table {
    pub fn describe(client: &Client, request: &CopyRequest) -> Result<Table, ClientError> {
        // The server's description of a SELECT gives the columns and checks their names.
        let listed = request.columns.iter().filter(|name| !request.options.skips(name));
        let selection = Some(names(listed)).filter(|names| !names.is_empty()).unwrap_or("*".into());
        let table: Vec<String> = request.table.iter().map(|name| quote_name(name)).collect();
        let select =
            client.wait(client.session.prepare(format!("SELECT {selection} FROM {}", table.join("."))))?;
        let specs = select.get_current_result_set_col_specs();
        let first = specs.get().get_by_index(0).ok_or_else(|| ClientError::answer("it has no columns"))?;
        let (keyspace, name) = (first.table_spec().ks_name(), first.table_spec().table_name());

        // Names of keyspaces and tables hold no quotes.
        let mut kinds: Vec<(i32, String, String)> = client.select(format!(
            "SELECT position, kind, column_name FROM system_schema.columns \
             WHERE keyspace_name = '{keyspace}' AND table_name = '{name}'"
        ))?;
        kinds.sort();
        let of_kind = |kind: &str| kinds.iter().filter(|it| it.1 == kind).map(|it| it.2.clone()).collect();
        Ok(Table {
            keyspace: keyspace.into(),
            name: name.into(),
            columns: Column::all(specs.get()),
            partition_key: of_kind("partition_key"),
            statics: of_kind("static"),
        })
    }

    /// Whether its partitions are kept in the order of their keys, and not of their tokens.
    pub fn is_ordered(&self, client: &Client) -> Result<bool, ClientError> {
        let Table { keyspace, name, .. } = self;
        let rows = client.select::<(Option<HashMap<String, String>>,)>(format!(
            "SELECT sharding FROM system_schema.tables WHERE keyspace_name = '{keyspace}' AND table_name = '{name}'"
        ));
        match rows {
            // Cassandra has no such column.
            Err(ClientError::Server(_)) => Ok(false),
            rows => Ok(rows?
                .iter()
                .filter_map(|(it,)| it.as_ref()?.get("by"))
                .any(|by| by.eq_ignore_ascii_case("range"))),
        }
    }

    /// Its full name, ready to be put into CQL.
    pub fn in_cql(&self) -> String {
        format!("{}.{}", quote_name(&self.keyspace), quote_name(&self.name))
    }

    pub fn has_counters(&self) -> bool {
        self.columns.iter().any(|column| column.ty == Type::Counter)
    }

    /// Whether a row may consist of nothing but empty text, which a key of one column cannot be.
    pub fn may_have_blank_rows(&self) -> bool {
        let is_text =
            |name: &String| self.columns.iter().any(|column| column.name == *name && column.is_text());
        self.partition_key.len() > 1 && self.partition_key.iter().all(is_text)
    }
}

/// A list that is ready to be put into CQL.
pub fn names<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ")
}
