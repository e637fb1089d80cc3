//! Where the sample's writes would land. The ring, the replicas and the shards come from the
//! server's own code. A key's hash stands in for the key, whose type is not known.

use std::collections::HashMap;
use std::sync::Arc;

use gyre_query::{Plan, Schema, Table, Type, from_text, prepare};
use gyre_ring::{HostId, Node, Placement, Replication, Ring, Token, Weight, plan_tokens};
use serde::Serialize;

use super::survey::Survey;

/// Partitions with less than this part of the writes spread well however they are placed.
const LIGHT: u64 = 1000;

pub struct Cluster {
    pub nodes: usize,
    pub copies: usize,
    placement: Placement,
}

#[derive(Clone, Serialize)]
pub struct Load {
    /// The fraction of all writes that reaches each node.
    pub shares: Vec<f64>,
    pub busiest_to_mean: f64,
}

impl Cluster {
    pub fn new(nodes: u16, copies: u16) -> Cluster {
        let node = |id| Node {
            id: HostId(u128::from(id)),
            datacenter: "datacenter1".into(),
            rack: "rack1".into(),
            weight: Weight::ONE,
            tokens: Vec::new(),
        };
        let ring = Ring::new(plan_tokens(&[], (1..=nodes).map(node).collect()));
        let copies = usize::from(copies.min(nodes));
        Cluster {
            nodes: nodes.into(),
            copies,
            placement: Placement::new(&ring, &Replication::Simple(copies)),
        }
    }

    pub fn plain(&self, survey: &Survey) -> Load {
        self.load(survey.partitions.iter().map(|(&hash, partition)| (token(hash), partition.writes)))
    }

    pub fn salted(&self, survey: &Survey, sharding: &str) -> gyre_query::Result<Load> {
        let (table, mut shards) = (model(&Type::Blob, sharding)?, HashMap::new());
        for (&hash, _) in survey.partitions.iter().filter(|(_, it)| it.writes * LIGHT >= survey.writes) {
            shards.insert(hash, table.shards_of(&hash.to_be_bytes())?);
        }
        Ok(self.load(survey.rows.iter().map(|(&hash, row)| match shards.get(&row.partition) {
            Some(shards) => (shards[(hash % shards.len() as u128) as usize].token, row.writes),
            None => (token(row.partition), row.writes),
        })))
    }

    /// Of writes to partitions with these `keys`.
    pub fn ranged(&self, ty: &Type, keys: &[String], sharding: &str) -> gyre_query::Result<Load> {
        let (table, mut writes) = (model(ty, sharding)?, Vec::new());
        for key in keys {
            writes.extend(table.shards_of(&from_text(ty, key)?)?.iter().map(|shard| (shard.token, 1)));
        }
        Ok(self.load(writes.into_iter()))
    }

    fn load(&self, writes: impl Iterator<Item = (Token, u64)>) -> Load {
        let (mut taken, mut total) = (vec![0; self.nodes], 0);
        for (token, count) in writes {
            self.placement.replicas(token).iter().for_each(|node| taken[node.get()] += count);
            total += count;
        }
        let shares: Vec<f64> = taken.iter().map(|&count| count as f64 / total as f64).collect();
        let mean = self.copies as f64 / self.nodes as f64;
        Load { busiest_to_mean: shares.iter().copied().fold(0.0, f64::max) / mean, shares }
    }
}

fn token(hash: u64) -> Token {
    Token::of(&hash.to_be_bytes())
}

/// A table with this option, which proves that a server would take it.
pub fn model(key: &Type, sharding: &str) -> gyre_query::Result<Arc<Table>> {
    let mut schema = Schema::default();
    let table =
        format!("CREATE TABLE k.t (p {key}, c timestamp, PRIMARY KEY (p, c)) WITH sharding = {sharding}");
    for cql in ["CREATE KEYSPACE k", &table] {
        if let Plan::Schema(statement) = prepare(cql, None, &schema)?.plan
            && let Some(change) = statement.evaluate(&schema, &["datacenter1"], 1)?
        {
            schema.apply(&change);
        }
    }
    schema.require_table("k", "t").cloned()
}
