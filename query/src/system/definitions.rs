//! The columns of the system tables. Drivers check their names and types against Cassandra's.

use std::sync::{Arc, LazyLock};

use gyre_storage::ColumnId;

use crate::schema::{Column, ColumnKind, Table, own_option_columns, table_option_columns};
use crate::syntax::ast::{Action, Statement};
use crate::syntax::{parse_statement, split_script};

const DEFINITIONS: &str = include_str!("tables.cql");

static TABLES: LazyLock<Vec<Arc<Table>>> = LazyLock::new(|| {
    split_script(DEFINITIONS).statements.iter().map(|cql| Arc::new(define(cql.text))).collect()
});

/// The tables of a system keyspace, or none if it is not one.
pub(crate) fn tables(keyspace: &str) -> impl Iterator<Item = &'static Arc<Table>> {
    TABLES.iter().filter(move |table| table.keyspace == keyspace)
}

fn define(cql: &str) -> Table {
    let Ok((Statement::Definition(definition), _)) = parse_statement(cql) else {
        panic!("not a definition: {cql}")
    };
    let Action::CreateTable(name, definition) = &definition.action else { panic!("not a table: {cql}") };
    let keyspace = name.keyspace.as_deref().expect("the name is qualified");
    let mut table = Table::define(keyspace, &name.name, definition).expect("the definition is valid");
    table.id = uuid::Builder::from_md5_bytes(
        xxhash_rust::xxh3::xxh3_128(table.to_string().as_bytes()).to_be_bytes(),
    )
    .into_uuid()
    .as_u128();
    if table.column("extensions").is_some() {
        for (option, ty) in
            table_option_columns().map(|(option, ty, _)| (option, ty)).chain(own_option_columns())
        {
            let column = Column { id: ColumnId(0), name: option.into(), ty, kind: ColumnKind::Regular };
            table.add_column(column).expect("options have distinct names");
        }
    }
    table
}
