//! Prepares statements: resolves every name and applies every rule that does not depend on values.

mod describe;
mod filter;
mod keys;
mod predicate;
mod restrictions;
mod select;
mod write;

use std::sync::Arc;

pub use describe::Describe;
pub use select::{Baton, Query, Rows, Select, SelectOptions};
pub use write::{
    Conditional, Effect, Increment, ListEdits, Listing, Mutations, Notice, Sweep, Verdict, Windowed, Write,
    batch,
};

use crate::error::{Result, invalid, unsupported};
use crate::expression::{ColumnSpec, Resolver, Value};
use crate::schema::{Schema, SchemaStatement, Table};
use crate::syntax::ast::{QualifiedName, Statement};
use crate::syntax::parse_statement;

/// A statement that is ready to run. It holds for the schema that it was prepared against.
#[derive(Debug)]
pub struct Prepared {
    pub plan: Plan,
    /// One for each marker, in the order of the text. A name that is used twice appears twice.
    pub variables: Vec<ColumnSpec>,
    /// The markers that make up the partition key, in its order. Empty unless they make up all of it.
    pub partition_key_markers: Vec<u16>,
    /// The columns of the result. Empty unless this is a SELECT or DESCRIBE.
    pub columns: Vec<ColumnSpec>,
    /// Whether the text would mean something else under another current keyspace.
    pub uses_current_keyspace: bool,
    /// Roughly the bytes that this keeps alive, for a cache to count.
    pub heap_size: usize,
}

#[derive(Debug)]
pub enum Plan {
    Select(Box<Select>),
    Write(Write),
    Schema(Box<SchemaStatement>),
    Describe(Box<Describe>),
    /// Make this keyspace, which exists, the current one.
    Use(String),
}

/// Finds the tables that a statement names.
struct Catalog<'a> {
    schema: &'a Schema,
    current: Option<&'a str>,
    used_current: bool,
}

impl<'a> Catalog<'a> {
    fn keyspace<'n>(&mut self, table: &'n QualifiedName) -> Result<&'n str>
    where
        'a: 'n,
    {
        self.used_current |= table.keyspace.is_none();
        table.keyspace.as_deref().or(self.current).ok_or_else(|| {
            invalid!("no keyspace is in use; write keyspace.{} or choose one with USE", table.name)
        })
    }

    fn table(&mut self, table: &QualifiedName) -> Result<&'a Arc<Table>> {
        self.schema.require_table(self.keyspace(table)?, &table.name)
    }
}

/// Parses and checks one statement. `keyspace` is the connection's current one.
pub fn prepare(text: &str, keyspace: Option<&str>, schema: &Schema) -> Result<Prepared> {
    let (statement, markers) = parse_statement(text)?;
    let mut catalog = Catalog { schema, current: keyspace, used_current: false };
    let mut resolver = Resolver::new(schema, markers);
    let mut columns = Vec::new();
    let plan = match &statement {
        Statement::Select(select) => Plan::Select(Box::new(
            Select::new(select, catalog.table(&select.table)?, &mut resolver, &mut columns)?.with_text(text),
        )),
        Statement::Write(write) => Plan::Write(Write::single(write, &mut catalog, &mut resolver)?),
        Statement::Batch(batch) => Plan::Write(Write::batch(batch, &mut catalog, &mut resolver)?),
        Statement::Definition(definition) => {
            let keyspace_of = |table: &QualifiedName| catalog.keyspace(table).map(String::from);
            Plan::Schema(Box::new(SchemaStatement::new(definition, text, keyspace_of)?))
        }
        Statement::Describe(description) => {
            let describe = Describe::new(description, &mut catalog)?;
            (columns, resolver.size) = (describe.columns(), describe.heap_size());
            Plan::Describe(Box::new(describe))
        }
        Statement::Use(name) => schema.require_keyspace(name).map(|()| Plan::Use(name.to_string()))?,
        Statement::Other(feature) => return Err(unsupported!("{feature}")),
    };
    let partition_key_markers = match &plan {
        Plan::Select(select) => select.partition_key_markers(),
        Plan::Write(write) => write.partition_key_markers(),
        Plan::Schema(_) | Plan::Describe(_) | Plan::Use(_) => None,
    };
    let heap_size = size_of::<Prepared>() + size_of::<Select>() + 2 * text.len() + resolver.size;
    let variables = resolver.into_variables();
    // Plans index values by marker, so none may have been passed over.
    if variables.len() != markers {
        return Err(invalid!("this statement has a bind marker where none is allowed"));
    }
    Ok(Prepared {
        plan,
        variables,
        // The values of a JSON document have no markers.
        partition_key_markers: partition_key_markers
            .filter(|key| key.iter().all(|&at| usize::from(at) < markers))
            .unwrap_or_default(),
        columns,
        uses_current_keyspace: catalog.used_current,
        heap_size,
    })
}

impl Prepared {
    /// Puts values that were sent by name into the order of the markers.
    pub fn order_named_values<'v>(&self, named: &[(&str, Value<'v>)]) -> Result<Vec<Value<'v>>> {
        let by_name: std::collections::BTreeMap<_, _> = named.iter().copied().collect();
        let value_of = |ColumnSpec { name, .. }: &ColumnSpec| {
            by_name.get(name.as_str()).copied().ok_or_else(|| invalid!("no value was sent for {name}"))
        };
        self.variables.iter().map(value_of).collect()
    }
}
