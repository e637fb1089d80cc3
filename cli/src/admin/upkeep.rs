//! `flush` and `compact`, which return when they are done, and the options that their kin share.

use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use super::AdminError;
use super::api::{Api, Target};
use crate::terminal;

/// The tables that a command acts on.
#[derive(clap::Args)]
pub struct Tables {
    /// Only this keyspace
    keyspace: Option<String>,
    /// Only these of its tables
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
}

impl Tables {
    pub fn request(&self) -> Json {
        match &self.keyspace {
            None => json!({}),
            Some(keyspace) if self.tables.is_empty() => json!({ "keyspace": keyspace }),
            Some(keyspace) => json!({ "keyspace": keyspace, "tables": self.tables }),
        }
    }
}

/// The nodes that a command acts on.
#[derive(clap::Args)]
pub struct Nodes {
    #[command(flatten)]
    target: Target,
    /// Every node of the cluster, one after the other
    #[arg(long)]
    pub all: bool,
}

impl Nodes {
    /// One node's failure does not spare the rest.
    pub fn each(
        &self,
        action: &'static str,
        mut ask: impl FnMut(Api) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        let api = self.target.api()?;
        if !self.all {
            return ask(api);
        }
        let members = api.cluster()?.value.nodes;
        let failures = members.iter().filter_map(|member| ask(member.api()).err());
        let failed = failures.inspect(|error| terminal::tell(error)).count();
        if failed == 0 { Ok(()) } else { Err(AdminError::Partial { action, failed, nodes: members.len() }) }
    }
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    tables: Tables,
    #[command(flatten)]
    nodes: Nodes,
}

impl Options {
    pub fn run(&self, action: &'static str) -> Result<(), AdminError> {
        self.nodes.each(action, |api| api.post::<IgnoredAny>(action, &self.tables.request()).map(drop))
    }
}
