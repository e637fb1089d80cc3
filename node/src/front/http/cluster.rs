//! Reports on the members, their tokens, and where a key lies.

use std::rc::Rc;

use gyre_query::from_json;
use gyre_ring::{NodeIndex, Placement, Token};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Api, ApiError};
use crate::cluster::{Member, View};
use crate::core::Core;
use crate::error::RequestError;
use crate::node::Node;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Locate {
    keyspace: String,
    table: String,
    key: Vec<Json>,
}

impl Api {
    pub async fn cluster(&self) -> Result<Json, ApiError> {
        self.look(cluster).await
    }

    pub async fn ring(&self, keyspace: Option<String>) -> Result<Json, ApiError> {
        self.look(async move |core| ring(&core.node, keyspace.as_deref())).await
    }

    pub async fn locate(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Json, ApiError> {
        self.run(body, async |core, request, _| locate(&core.node, &request)).await
    }
}

async fn cluster(core: Rc<Core>) -> Result<Json, RequestError> {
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
        let details = json!({
            "state": if !joined { "joining" } else if is_leaving(shown.id) { "leaving" } else { "normal" },
            "weight": shown.weight.get(),
            "owns": owns,
            "bytes": bytes,
            "tokens": shown.tokens.len(),
            "voter": metadata.voters.contains(&shown.id),
            "repaired_seconds_ago": health.get(&shown.id).and_then(|health| health.repaired_ago),
            "problems": health.get(&shown.id).map_or(&[][..], |health| &health.problems),
            "cql_port": addresses.cql.port(),
            "http_port": addresses.http.port(),
            "link_port": addresses.link.port(),
        });
        (addresses.link, joined_objects(holder(node, &view, index), details))
    };
    let mut nodes: Vec<_> =
        view.ring().indices().iter().zip(view.shares(view.switched)).map(describe).collect();
    nodes.sort_by_key(|(address, _)| *address);
    let repaired = health.values().map(|health| health.repaired_ago).collect::<Option<Vec<_>>>();
    let repaired = repaired.and_then(|ages| ages.into_iter().max());
    Ok(
        json!({ "epoch": metadata.epoch.0, "repaired_seconds_ago": repaired, "nodes": nodes.into_iter().map(|(_, node)| node).collect::<Json>() }),
    )
}

fn ring(node: &Node, keyspace: Option<&str>) -> Result<Json, RequestError> {
    let view = node.view();
    keyspace.map(|name| view.schema.require_keyspace(name)).transpose()?;
    let keyspace = keyspace.and_then(|name| view.schema.keyspace(name));
    let placement = keyspace.map(|keyspace| Placement::new(view.ring(), &keyspace.replication));
    let describe = |&(token, owner): &(Token, NodeIndex)| {
        let mut vnode = joined_objects(json!({ "token": token.0.to_string() }), holder(node, &view, owner));
        if let Some(placement) = &placement {
            vnode["replicas"] =
                placement.replicas(token).iter().map(|&replica| view.member(replica).name()).collect();
        }
        vnode
    };
    Ok(
        json!({ "epoch": view.metadata.epoch.0, "tokens": view.ring().vnodes().iter().map(describe).collect::<Json>() }),
    )
}

fn locate(node: &Node, Locate { keyspace, table, key }: &Locate) -> Result<Json, RequestError> {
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
    let token = Token::of(&table.encode_partition_key(&values.collect::<Result<Vec<_>, _>>()?)?);
    let replicas = route.spread.layouts[0].placement.replicas(token);
    let incoming =
        route.spread.new_or_only().placement.replicas(token).iter().filter(|node| !replicas.contains(node));
    Ok(json!({
        "token": token.0.to_string(),
        "replicas": replicas.iter().map(|&replica| holder(node, &view, replica)).collect::<Json>(),
        "incoming": incoming.map(|&replica| holder(node, &view, replica)).collect::<Json>(),
    }))
}

fn holder(node: &Node, view: &View, index: NodeIndex) -> Json {
    let shown = view.ring().node(index);
    json!({
        "id": shown.id.to_string(),
        "address": view.member(index).addresses.link.ip(),
        "datacenter": shown.datacenter,
        "rack": shown.rack,
        "up": node.is_up(shown.id),
    })
}

fn joined_objects(mut first: Json, second: Json) -> Json {
    if let (Json::Object(first), Json::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}
