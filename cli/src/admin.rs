//! The operator's commands. Each is a call to a node's HTTP API, so a script can do the same.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::host::{Host, HostError};
use crate::terminal::{self, Grid, OutputError};

const USUAL_PORT: u16 = 9080;
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
struct Target {
    /// A node's HTTP address; the usual port is 9080
    #[arg(long, value_name = "HOST[:PORT]", default_value = "127.0.0.1")]
    host: Host,
}

#[derive(clap::Args)]
#[command(after_help = "Each row begins with U (up) or D (down), then N (normal), J (joining) or L (leaving).")]
pub struct StatusOptions {
    #[command(flatten)]
    target: Target,
    /// Print what GET /v1/cluster returns
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct UpkeepOptions {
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

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error(transparent)]
    Host(#[from] HostError),
    #[error("no HTTP answer from {address}: {source}. Is a node running, and is that its HTTP port?")]
    Unreachable { address: SocketAddr, source: Box<ureq::Error> },
    #[error("{address} does not answer as a Gyre node does: {source}")]
    Foreign { address: SocketAddr, source: Box<dyn std::error::Error> },
    #[error("{address} refused: {message}")]
    Refused { address: SocketAddr, message: String },
    #[error("{failed} of {nodes} nodes did not {action}; the others did")]
    Partial { action: &'static str, failed: usize, nodes: usize },
    #[error("{0}")]
    Output(#[from] OutputError),
}

#[derive(Deserialize)]
struct Cluster {
    nodes: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    id: String,
    address: IpAddr,
    cql_port: u16,
    http_port: u16,
    datacenter: String,
    rack: String,
    up: bool,
    state: String,
    weight: f64,
    tokens: u64,
    owns: f64,
    bytes: Option<u64>,
}

pub fn status(options: &StatusOptions) -> Result<(), AdminError> {
    let address = options.target.host.resolve(USUAL_PORT)?;
    let answer = call(address, "cluster", None)?;
    let members = members(address, &answer)?;
    let text = if options.json { format!("{answer:#}") } else { status_table(&members) };
    Ok(terminal::print(text)?)
}

/// Runs `flush` or `compact` and returns when it is done. One node's failure does not spare the rest.
pub fn upkeep(action: &'static str, options: &UpkeepOptions) -> Result<(), AdminError> {
    let address = options.target.host.resolve(USUAL_PORT)?;
    let body = match &options.keyspace {
        None => json!({}),
        Some(keyspace) if options.tables.is_empty() => json!({ "keyspace": keyspace }),
        Some(keyspace) => json!({ "keyspace": keyspace, "tables": options.tables }),
    };
    if !options.all {
        return call(address, action, Some(&body)).map(drop);
    }
    let members = members(address, &call(address, "cluster", None)?)?;
    let failed = members
        .iter()
        .filter_map(|member| call((member.address, member.http_port).into(), action, Some(&body)).err())
        .inspect(|error| terminal::tell(error))
        .count();
    if failed == 0 { Ok(()) } else { Err(AdminError::Partial { action, failed, nodes: members.len() }) }
}

fn members(address: SocketAddr, answer: &Json) -> Result<Vec<Member>, AdminError> {
    let cluster = Cluster::deserialize(answer).map_err(|error| AdminError::Foreign { address, source: error.into() });
    let mut members = cluster?.nodes;
    members.sort_by_cached_key(|member| (member.datacenter.clone(), member.address, member.cql_port));
    Ok(members)
}

fn status_table(members: &[Member]) -> String {
    let heading = ["--", "Address", "Load", "Tokens", "Owns", "Host ID", "Rack", "Datacenter", "Weight"];
    let mut rows = vec![heading.map(String::from)];
    rows.extend(members.iter().map(|member| {
        let state = member.state.chars().next().unwrap_or('?').to_ascii_uppercase();
        let address = match member.cql_port {
            crate::client::USUAL_PORT => member.address.to_string(),
            port => SocketAddr::new(member.address, port).to_string(),
        };
        [
            format!("{}{state}", if member.up { 'U' } else { 'D' }),
            address,
            member.bytes.map_or("? B".into(), |bytes| ByteSize(bytes).to_string()),
            member.tokens.to_string(),
            format!("{:.1}%", member.owns * 100.0),
            member.id.clone(),
            member.rack.clone(),
            member.datacenter.clone(),
            member.weight.to_string(),
        ]
    }));
    let figures = heading.map(|name| matches!(name, "Load" | "Tokens" | "Owns" | "Weight"));
    let mut grid = Grid::new(figures.into(), "  ");
    for row in &rows {
        grid.fit(row);
    }
    rows.iter().map(|row| grid.line(row)).collect::<Vec<_>>().join("\n")
}

/// A GET, or with a body a POST, which takes as long as its work does.
fn call(address: SocketAddr, route: &str, body: Option<&Json>) -> Result<Json, AdminError> {
    // A proxy set for the internet has no way to a cluster's own addresses.
    let agent = ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(TIMEOUT))
        .timeout_global(body.is_none().then_some(TIMEOUT))
        .build()
        .new_agent();
    let url = format!("http://{address}/v1/{route}");
    let response = match body {
        Some(body) => agent.post(url).send_json(body),
        None => agent.get(url).call(),
    };
    let mut response = response.map_err(|error| AdminError::Unreachable { address, source: error.into() })?;
    let answer: Json = response.body_mut().read_json().map_err(|error| AdminError::Foreign { address, source: error.into() })?;
    if response.status().is_success() {
        return Ok(answer);
    }
    let message = answer["error"]["message"].as_str().map_or_else(|| response.status().to_string(), String::from);
    Err(AdminError::Refused { address, message })
}
