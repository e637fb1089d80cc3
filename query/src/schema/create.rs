//! The statements that would create what a schema holds, laid out as Cassandra's DESCRIBE does.

use super::options::{RETIRED_OPTIONS, own_option_columns, table_option_columns};
use super::{Column, Keyspace, Table, describe_replication};
use crate::convert::literal;
use crate::error::Result;
use crate::syntax::quote_name;
use crate::types::UserType;

/// `keyspace` is `None` for one of the system's.
pub(crate) fn create_keyspace(name: &str, keyspace: Option<&Keyspace>) -> String {
    let mut replication = describe_replication(keyspace.map(|keyspace| &keyspace.replication));
    let class = replication.remove("class").unwrap_or_default();
    let factor = |(name, factor): (&String, _)| format!(", '{}': '{factor}'", name.replace('\'', "''"));
    let factors: String = replication.iter().map(factor).collect();
    let class = class.rsplit('.').next().unwrap_or_default();
    // To name the replication would stop it from following the cluster.
    let replication = match keyspace {
        Some(Keyspace { automatic: true, .. }) => String::new(),
        _ => format!("replication = {{'class': '{class}'{factors}}}  AND "),
    };
    let durable = keyspace.is_none_or(|keyspace| keyspace.durable_writes);
    format!("CREATE KEYSPACE {} WITH {replication}durable_writes = {durable};", quote_name(name))
}

pub(crate) fn create_type(keyspace: &str, user: &UserType) -> String {
    let fields = user.field_names.iter().zip(&user.fields);
    let fields: Vec<_> = fields.map(|(name, ty)| format!("    {} {ty}", quote_name(name))).collect();
    format!("CREATE TYPE {}.{} (\n{}\n);", quote_name(keyspace), quote_name(&user.name), fields.join(",\n"))
}

pub(crate) fn create_table(table: &Table) -> Result<String> {
    let list = |columns: &[Column], suffix: fn(&Column) -> &str| {
        columns
            .iter()
            .map(|it| format!("{}{}", quote_name(&it.name), suffix(it)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let column = |column: &Column| {
        format!(
            "{} {}{}",
            quote_name(&column.name),
            column.ty,
            if column.is_static() { " static" } else { "" }
        )
    };
    let mut lines: Vec<_> = table.columns.iter().map(column).collect();
    let (partition, clustering) = (list(table.partition_key(), |_| ""), list(table.clustering_key(), |_| ""));
    match (table.partition_key(), table.clustering_key()) {
        ([_], []) => lines[0].push_str(" PRIMARY KEY"),
        ([_], _) => lines.push(format!("PRIMARY KEY ({partition}, {clustering})")),
        (_, []) => lines.push(format!("PRIMARY KEY (({partition}))")),
        _ => lines.push(format!("PRIMARY KEY (({partition}), {clustering})")),
    }

    let mut options = Vec::new();
    if !clustering.is_empty() {
        let order =
            list(table.clustering_key(), |column| if column.is_descending() { " DESC" } else { " ASC" });
        options.push(format!("CLUSTERING ORDER BY ({order})"));
    }
    for (name, ty, default) in table_option_columns() {
        let value = table.options.get(name).or((!RETIRED_OPTIONS.contains(&name)).then_some(&default));
        if let Some(value) = value {
            options.push(format!("{name} = {}", literal(&ty, Some(value))?));
        }
    }
    for (name, ty) in own_option_columns() {
        if let Some(value) = table.options.get(name) {
            options.push(format!("{name} = {}", literal(&ty, Some(value))?));
        }
    }
    let (keyspace, name) = (quote_name(&table.keyspace), quote_name(&table.name));
    let (lines, options) = (lines.join(",\n    "), options.join("\n    AND "));
    Ok(format!("CREATE TABLE {keyspace}.{name} (\n    {lines}\n) WITH {options};"))
}
