//! CQL: types, parser, schema, statements to mutations and reads, rows to results.
//!
//! Every rule of the language lives here, and no I/O does. [`prepare`] resolves
//! and checks a statement once, so that running its [`Plan`] looks nothing up by
//! name and borrows its values. A [`Write`] turns values into an [`Effect`]. A
//! [`Select`] starts a [`Query`], which asks for reads and is resumed with their
//! pages; so are [`ListEdits`]. A [`SchemaStatement`] yields the [`SchemaChange`] for
//! a cluster to agree on, and a [`Describe`] the statements that would make a schema.
//!
//! What Gyre cannot do yet is parsed all the same and refused by name
//! ([`Error::Unsupported`]). No input makes this crate panic: see [`limits`].
//!
//! ```
//! use gyre_query::{Plan, Schema, prepare};
//!
//! let mut schema = Schema::default();
//! for cql in [
//!     "CREATE KEYSPACE zoo WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3}",
//!     "CREATE TABLE zoo.pets (id int PRIMARY KEY, name text)",
//! ] {
//!     let Plan::Schema(statement) = prepare(cql, None, &schema)?.plan else { unreachable!() };
//!     let change = statement.evaluate(&schema, &["datacenter1"], 42)?;
//!     schema.apply(&change.unwrap());
//! }
//!
//! let select = prepare("SELECT name FROM pets WHERE id = ?", Some("zoo"), &schema)?;
//! assert_eq!(select.variables[0].name, "id");
//! assert_eq!(select.partition_key_markers, [0]);
//!
//! let typo = prepare("SELECT nmae FROM zoo.pets", None, &schema).unwrap_err();
//! assert_eq!(typo.to_string(), "table zoo.pets has no column nmae; did you mean name?");
//! # Ok::<(), gyre_query::Error>(())
//! ```

mod convert;
mod error;
mod expression;
pub mod limits;
mod plan;
mod schema;
mod shard;
mod syntax;
pub mod system;
mod types;

pub use convert::{from_json, from_text, to_json, to_text};
pub use error::{Error, Result};
pub use expression::{ColumnSpec, Environment, Value};
pub use plan::{
    Baton, Conditional, Describe, Effect, Increment, ListEdits, Listing, Mutations, Notice, Plan, Prepared,
    Query, Rows, Select, SelectOptions, Sweep, Verdict, Windowed, Write, batch, prepare,
};
pub use schema::{
    Column, ColumnKind, EventKind, EventTarget, Keyspace, Schema, SchemaChange, SchemaEvent, SchemaStatement,
    Table,
};
pub use shard::Shard;
pub use syntax::ast::BatchKind;
pub use syntax::{Lexeme, Script, ScriptStatement, lexemes, quote_name, split_script};
pub use types::{Type, UserType};
