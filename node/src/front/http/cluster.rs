//! Reports on the members, their tokens, and where a key lies.

use std::net::IpAddr;
use std::rc::Rc;

use gyre_query::{Shard, from_json};
use gyre_ring::change::moves;
use gyre_ring::{NodeIndex, Placement, Replication, Token};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::parameters::ForRing;
use super::{Api, ApiError};
use crate::cluster::{Member, View};
use crate::core::Core;
use crate::error::RequestError;
use crate::node::Node;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Locate {
    keyspace: String,
    table: String,
    /// A value for each column of the partition key.
    key: Vec<Json>,
}

#[derive(Serialize, ToSchema)]
struct Cluster {
    epoch: u64,
    /// For the range that has waited longest. `null` if one has not been repaired yet.
    #[schema(required)]
    repaired_seconds_ago: Option<u64>,
    nodes: Vec<Status>,
}

#[derive(Serialize, ToSchema)]
struct Holder {
    id: String,
    #[schema(value_type = String)]
    address: IpAddr,
    datacenter: String,
    rack: String,
    up: bool,
}

#[derive(Serialize, ToSchema)]
struct Status {
    #[serde(flatten)]
    holder: Holder,
    state: Standing,
    weight: f64,
    /// The fraction of all data that it has a copy of, with every table counted alike.
    owns: f64,
    /// In table files.
    #[schema(required)]
    bytes: Option<u64>,
    tokens: usize,
    voter: bool,
    #[schema(required)]
    repaired_seconds_ago: Option<u64>,
    /// A sentence for each fault.
    problems: Vec<String>,
    cql_port: u16,
    http_port: u16,
    link_port: u16,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Standing {
    Joining,
    Normal,
    Leaving,
}

#[derive(Serialize, ToSchema)]
struct Ring {
    epoch: u64,
    /// Of the ring that reads use, in order.
    tokens: Vec<Vnode>,
    /// The ranges that get another owner in the change that is under way.
    moves: Vec<Handover>,
}

/// A range that ends at this token, and its owner.
#[derive(Serialize, ToSchema)]
struct Vnode {
    token: String,
    #[serde(flatten)]
    holder: Holder,
    /// Only for a keyspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    replicas: Option<Vec<String>>,
}

/// The tokens from `first` to `last`, both included, and the host ids of their old and new owner.
#[derive(Serialize, ToSchema)]
struct Handover {
    first: String,
    last: String,
    from: String,
    to: String,
}

/// For a sharded table, the fields beside `shards` are those of its first shard.
#[derive(Serialize, ToSchema)]
struct Location {
    #[serde(flatten)]
    first: Site,
    /// Only for a sharded table. Of one that is cut by time, it has just the directory.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    shards: Vec<Site>,
}

#[derive(Serialize, ToSchema)]
struct Site {
    /// The shard's name, if it is one.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schema(required = false)]
    shard: String,
    token: String,
    replicas: Vec<Holder>,
    /// Those that gain the partition in a change that is under way.
    incoming: Vec<Holder>,
}

impl Api {
    pub async fn cluster(&self) -> Result<Json, ApiError> {
        self.look(cluster).await
    }

    pub async fn ring(&self, keyspace: Option<String>) -> Result<Json, ApiError> {
        self.look(async move |core| ring(&core.node, keyspace.as_deref())).await
    }

    pub async fn locate(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Json, ApiError> {
        self.run(body, async |core, request| locate(&core.node, &request)).await
    }
}

/// Lists the members.
#[utoipa::path(
    get, path = "/v1/cluster", tag = "Reports",
    responses((status = 200, description = "What `gyre status --json` prints", body = Cluster))
)]
async fn cluster(core: Rc<Core>) -> Result<Cluster, RequestError> {
    let (node, view) = (&core.node, core.node.view());
    let metadata = &view.metadata;
    let (reports, health) = tokio::join!(biased; core.reports(metadata), core.health_of_all(metadata));
    let is_leaving =
        |id| metadata.tasks.iter().any(|task| !task.has_ended() && task.action.leavers().contains(&id));
    let describe = |(&index, owns): (&NodeIndex, f64)| {
        let (Member { addresses, joined, .. }, shown) = (view.member(index), view.ring().node(index));
        let bytes = reports
            .get(&shown.id)
            .map(|report| report.bytes.values().sum())
            .or(node.gossip.bytes_of(shown.id));
        let state = match joined {
            false => Standing::Joining,
            true if is_leaving(shown.id) => Standing::Leaving,
            true => Standing::Normal,
        };
        Status {
            holder: holder(node, &view, index),
            state,
            weight: shown.weight.get(),
            owns,
            bytes,
            tokens: shown.tokens.len(),
            voter: metadata.voters.contains(&shown.id),
            repaired_seconds_ago: health.get(&shown.id).and_then(|health| health.repaired_ago),
            problems: health.get(&shown.id).map(|health| health.problems.clone()).unwrap_or_default(),
            cql_port: addresses.cql.port(),
            http_port: addresses.http.port(),
            link_port: addresses.link.port(),
        }
    };
    let mut nodes: Vec<_> =
        view.ring().indices().iter().zip(view.shares(view.switched)).map(describe).collect();
    nodes.sort_by_key(|status| (status.holder.address, status.link_port));
    let repaired = health.values().map(|health| health.repaired_ago).collect::<Option<Vec<_>>>();
    let repaired = repaired.and_then(|ages| ages.into_iter().max());
    Ok(Cluster { epoch: metadata.epoch.0, repaired_seconds_ago: repaired, nodes })
}

/// Lists the tokens, with their replicas if a keyspace is named.
#[utoipa::path(
    get, path = "/v1/ring", tag = "Reports", params(ForRing),
    responses((status = 200, description = "What `gyre ring --json` prints", body = Ring))
)]
fn ring(node: &Node, keyspace: Option<&str>) -> Result<Ring, RequestError> {
    let view = node.view();
    keyspace.map(|name| view.schema.require_keyspace(name)).transpose()?;
    let keyspace = keyspace.and_then(|name| view.schema.keyspace(name));
    let placement = keyspace.map(|keyspace| Placement::new(view.ring(), &keyspace.replication));
    let describe = |&(token, owner): &(Token, NodeIndex)| Vnode {
        token: token.0.to_string(),
        holder: holder(node, &view, owner),
        replicas: placement.as_ref().map(|placement| {
            placement.replicas(token).iter().map(|&replica| view.member(replica).name()).collect()
        }),
    };
    let tokens = view.ring().vnodes().iter().map(describe).collect();
    Ok(Ring { epoch: view.metadata.epoch.0, tokens, moves: handovers(&view) })
}

fn handovers(view: &View) -> Vec<Handover> {
    let [old, new] = view.rings() else { return Vec::new() };
    let [old, new] = [old, new].map(|ring| Placement::new(ring, &Replication::Simple(1)));
    let id = |owners: &[NodeIndex]| Some(view.id_of(*owners.first()?).to_string());
    let describe = |range: gyre_ring::change::Move| {
        let (first, last) = (range.first.0.to_string(), range.last.0.to_string());
        Some(Handover { first, last, from: id(&range.old)?, to: id(&range.new)? })
    };
    moves(&old, &new).into_iter().filter_map(describe).collect()
}

/// Finds the replicas of a partition.
#[utoipa::path(
    post, path = "/v1/locate", tag = "Reports", request_body = Locate,
    responses((status = 200, description = "Where it lies", body = Location))
)]
fn locate(node: &Node, request: &Locate) -> Result<Location, RequestError> {
    let Locate { keyspace, table, key } = request;
    let view = node.view();
    let table = view.schema.require_table(keyspace, table)?;
    let route = view
        .tables
        .get(&table.id)
        .ok_or_else(|| RequestError::invalid("every node has its own system tables"))?;
    let columns = table.partition_key();
    if key.len() != columns.len() {
        let names: Vec<_> = columns.iter().map(|column| &*column.name).collect();
        return Err(RequestError::invalid(format!("give one value for each of ({})", names.join(", "))));
    }
    let values = columns.iter().zip(key).map(|(column, value)| {
        let bad =
            |problem: String| RequestError::invalid(format!("bad value for {}: {problem}", column.name));
        from_json(&column.ty, value)
            .map_err(|error| bad(error.to_string()))?
            .ok_or_else(|| bad("it is null".into()))
    });
    let shards = table.shards_of(&table.encode_partition_key(&values.collect::<Result<Vec<_>, _>>()?)?)?;
    let site = |Shard { name, token }: &Shard| {
        let replicas = route.spread.layouts[0].placement.replicas(*token);
        let incoming = route
            .spread
            .new_or_only()
            .placement
            .replicas(*token)
            .iter()
            .filter(|node| !replicas.contains(node));
        Site {
            shard: name.clone(),
            token: token.0.to_string(),
            replicas: replicas.iter().map(|&replica| holder(node, &view, replica)).collect(),
            incoming: incoming.map(|&replica| holder(node, &view, replica)).collect(),
        }
    };
    Ok(Location {
        first: site(&shards[0]),
        shards: shards.iter().filter(|it| !it.name.is_empty()).map(site).collect(),
    })
}

fn holder(node: &Node, view: &View, index: NodeIndex) -> Holder {
    let shown = view.ring().node(index);
    Holder {
        id: shown.id.to_string(),
        address: view.member(index).addresses.link.ip(),
        datacenter: shown.datacenter.clone(),
        rack: shown.rack.clone(),
        up: node.is_up(shown.id),
    }
}
