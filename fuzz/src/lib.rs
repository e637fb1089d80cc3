//! What the targets share: the database in memory that the tests of `gyre-query` run plans on.

#[path = "../../query/tests/cql/database.rs"]
pub mod database;
