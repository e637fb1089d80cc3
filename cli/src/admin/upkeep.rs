//! `flush` and `compact`, which return when they are done.

use serde::de::IgnoredAny;
use serde_json::json;

use super::AdminError;
use super::api::{Api, Target};
use crate::terminal;

#[derive(clap::Args)]
pub struct Options {
    /// Only this keyspace
    keyspace: Option<String>,
    /// Only these of its tables
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    #[command(flatten)]
    target: Target,
    /// Every node of the cluster, one after the other
    #[arg(long)]
    all: bool,
}

impl Options {
    pub fn run(&self, action: &'static str) -> Result<(), AdminError> {
        let api = self.target.api()?;
        let body = match &self.keyspace {
            None => json!({}),
            Some(keyspace) if self.tables.is_empty() => json!({ "keyspace": keyspace }),
            Some(keyspace) => json!({ "keyspace": keyspace, "tables": self.tables }),
        };
        let ask = |api: Api| api.post::<IgnoredAny>(action, &body).map(drop);
        if !self.all {
            return ask(api);
        }
        // One node's failure does not spare the rest.
        let members = api.cluster()?.value.nodes;
        let failures = members.iter().filter_map(|member| ask(member.api()).err());
        let failed = failures.inspect(|error| terminal::tell(error)).count();
        if failed == 0 { Ok(()) } else { Err(AdminError::Partial { action, failed, nodes: members.len() }) }
    }
}
