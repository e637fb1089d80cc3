//! `status`, `ring` and `locate`, which change nothing.

use std::net::SocketAddr;

use bytesize::ByteSize;
use gyre_node::Config;
use serde::Deserialize;
use serde_json::json;

use super::api::{Cluster, Target};
use super::{AdminError, percent};
use crate::terminal::{table, visible};

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    target: Target,
    /// Print what GET /v1/cluster returns
    #[arg(long)]
    json: bool,
}

impl Status {
    pub fn run(&self) -> Result<(), AdminError> {
        self.target.api()?.cluster()?.print(self.json, status_table)
    }
}

fn status_table(Cluster { mut nodes, repaired_seconds_ago }: Cluster) -> String {
    nodes.sort_by_cached_key(|member| (member.datacenter.clone(), member.address, member.link_port));
    let mut problems = Vec::new();
    let rows = nodes.into_iter().map(|member| {
        let state = member.state.chars().next().unwrap_or('?').to_ascii_uppercase();
        // As plans, tasks and errors name it.
        let address = match member.link_port {
            Config::LINK_PORT => member.address.to_string(),
            port => SocketAddr::new(member.address, port).to_string(),
        };
        problems.extend(member.problems.iter().map(|problem| format!("{address}: {}", visible(problem))));
        vec![
            format!("{}{state}", if member.up { 'U' } else { 'D' }),
            address,
            member.bytes.map_or("? B".into(), |bytes| ByteSize(bytes).to_string()),
            member.tokens.to_string(),
            percent(member.owns),
            member.id,
            member.rack,
            member.datacenter,
            member.weight.to_string(),
            member.repaired_seconds_ago.map_or("-".into(), ago),
        ]
    });
    let heading =
        ["--", "Address", "Load", "Tokens", "Owns", "Host ID", "Rack", "Datacenter", "Weight", "Repaired"];
    let nodes = table(&heading, &["Load", "Tokens", "Owns", "Weight", "Repaired"], rows);
    let repaired = match repaired_seconds_ago {
        Some(seconds) => format!("Every range was repaired at most {}.", ago(seconds)),
        None => "Some ranges have not been repaired yet.".into(),
    };
    [nodes, String::new()].into_iter().chain(problems).chain([repaired]).collect::<Vec<_>>().join("\n")
}

/// Rounded up, so that it never claims a repair to be more recent than it is.
fn ago(seconds: u64) -> String {
    let units = [(86_400, "days"), (3600, "h"), (60, "min")];
    let (unit, name) = units.into_iter().find(|(unit, _)| seconds >= 2 * unit).unwrap_or((1, "s"));
    format!("{} {name} ago", seconds.div_ceil(unit))
}

/// A node as the ring and a partition's replicas name it.
#[derive(Deserialize)]
struct Holder {
    id: String,
    address: String,
    datacenter: String,
    rack: String,
    up: bool,
}

impl Holder {
    const HEADING: [&str; 5] = ["Address", "Status", "Rack", "Datacenter", "Host ID"];

    fn cells(self) -> [String; 5] {
        [self.address, if self.up { "Up" } else { "Down" }.into(), self.rack, self.datacenter, self.id]
    }
}

#[derive(clap::Args)]
pub struct Ring {
    /// Also list this keyspace's replicas of the range that ends at each token
    keyspace: Option<String>,
    #[command(flatten)]
    target: Target,
    /// Print what GET /v1/ring returns
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Tokens {
    tokens: Vec<Vnode>,
}

#[derive(Deserialize)]
struct Vnode {
    token: String,
    #[serde(flatten)]
    owner: Holder,
    replicas: Option<Vec<String>>,
}

impl Ring {
    pub fn run(&self) -> Result<(), AdminError> {
        let query = self.keyspace.as_deref().map(|keyspace| ("keyspace", keyspace));
        self.target.api()?.get("ring", query)?.print(self.json, |Tokens { tokens }| {
            let heading: Vec<_> =
                ["Token"].into_iter().chain(Holder::HEADING).chain(query.map(|_| "Replicas")).collect();
            let rows = tokens.into_iter().map(|Vnode { token, owner, replicas }| {
                [token].into_iter().chain(owner.cells()).chain(replicas.map(|all| all.join(","))).collect()
            });
            table(&heading, &["Token"], rows)
        })
    }
}

#[derive(clap::Args)]
pub struct Locate {
    #[arg(value_name = "KEYSPACE.TABLE", value_parser = qualified)]
    table: (String, String),
    /// A value for each column of the partition key, without CQL's quotes
    #[arg(required = true, allow_negative_numbers = true)]
    key: Vec<String>,
    #[command(flatten)]
    target: Target,
    /// Print what POST /v1/locate returns
    #[arg(long)]
    json: bool,
}

fn qualified(text: &str) -> Result<(String, String), &'static str> {
    let (keyspace, table) = text.split_once('.').ok_or("name the keyspace too, as in shop.orders")?;
    Ok((keyspace.into(), table.into()))
}

#[derive(Deserialize)]
struct Location {
    token: String,
    replicas: Vec<Holder>,
    incoming: Vec<Holder>,
    #[serde(default)]
    shard: String,
    #[serde(default)]
    shards: Vec<Location>,
}

impl Location {
    fn describe(self) -> String {
        let Self { token, replicas, incoming, shard, shards } = self;
        if !shards.is_empty() {
            return Vec::from_iter(shards.into_iter().map(Self::describe)).join("\n\n");
        }
        let rows = [("replica", replicas), ("incoming", incoming)].into_iter().flat_map(|(role, holders)| {
            holders.into_iter().map(move |holder| holder.cells().into_iter().chain([role.into()]).collect())
        });
        let shard = if shard.is_empty() { shard } else { format!(": {}", visible(&shard)) };
        format!("Token {token}{shard}\n{}", table(&[&Holder::HEADING[..], &["Role"]].concat(), &[], rows))
    }
}

impl Locate {
    pub fn run(&self) -> Result<(), AdminError> {
        let body = json!({ "keyspace": self.table.0, "table": self.table.1, "key": self.key });
        self.target.api()?.post("locate", &body)?.print(self.json, Location::describe)
    }
}
