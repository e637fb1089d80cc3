//! The grammar of DESCRIBE.

use super::ast::{Description, Kind};
use super::parser::Parser;
use crate::error::{Result, unsupported};

/// Each kind's name in the singular and the plural.
const KINDS: [(&str, &str, Kind); 5] = [
    ("TABLE", "TABLES", Kind::Table),
    ("COLUMNFAMILY", "COLUMNFAMILIES", Kind::Table),
    ("TYPE", "TYPES", Kind::Type),
    ("FUNCTION", "FUNCTIONS", Kind::Function),
    ("AGGREGATE", "AGGREGATES", Kind::Aggregate),
];

impl<'a> Parser<'a> {
    pub fn description(&mut self) -> Result<Description<'a>> {
        let description = if self.eat("CLUSTER") {
            Description::Cluster
        } else if self.eat("KEYSPACES") {
            Description::Keyspaces
        } else if self.eat("SCHEMA") {
            Description::Schema { full: false }
        } else if self.eat_phrase(&["FULL", "SCHEMA"])? {
            Description::Schema { full: true }
        } else if self.sees(0, "KEYSPACE") || (self.sees(0, "ONLY") && self.sees(1, "KEYSPACE")) {
            let only = self.eat("ONLY");
            self.at += 1;
            let is_named = self.peek(0).is_some() && !self.sees(0, ";") && !self.sees(0, "WITH");
            Description::Keyspace { name: is_named.then(|| self.name("a keyspace")).transpose()?, only }
        } else if self.sees(0, "INDEX") {
            return Err(unsupported!("secondary indexes"));
        } else if self.sees(0, "MATERIALIZED") {
            return Err(unsupported!("materialized views"));
        } else if let Some((.., kind)) = KINDS.into_iter().find(|(_, plural, _)| self.eat(plural)) {
            Description::All(kind)
        } else if let Some((.., kind)) = KINDS.into_iter().find(|(singular, ..)| self.eat(singular)) {
            Description::One(kind, self.qualified_name("a name")?)
        } else {
            Description::Named(self.qualified_name("what to describe")?)
        };
        // It adds nothing: a table that is created anew needs neither its old id nor its dropped columns.
        self.eat_phrase(&["WITH", "INTERNALS"])?;
        Ok(description)
    }
}
