//! The tables that drivers read to learn the cluster and the schema.
//!
//! They are ordinary tables to the planner, so every kind of SELECT works on
//! them. Their rows are stored nowhere: [`read`] makes up the partitions that a
//! read asks for from the schema and the node's view of the cluster.

mod definitions;
mod hot;
mod rows;
mod sizes;
mod traces;

use std::net::IpAddr;

use gyre_ring::{HostId, Token};

pub(crate) use self::definitions::tables;
pub use self::hot::{HotPartition, Skew, read_hot};
pub use self::rows::read;
pub use self::sizes::{SizeEstimate, estimated, read_sizes};
pub use self::traces::{Trace, read_traces};
use crate::error::{Error, Result};
use crate::schema::Table;

/// The Cassandra release whose behaviour drivers should expect.
pub const RELEASE_VERSION: &str = "5.0.0";
/// The same must be given in the protocol's SUPPORTED message.
pub const CQL_VERSION: &str = "3.4.7";

pub(crate) const PARTITIONER: &str = "org.apache.cassandra.dht.Murmur3Partitioner";
pub(crate) const KEYSPACES: [&str; 4] = ["system", "system_schema", "system_traces", "system_virtual_schema"];

/// What a system table's rows are made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// See [`read`].
    Cluster,
    /// See [`read_traces`].
    Traces,
    /// See [`read_sizes`].
    Sizes,
    /// See [`read_hot`].
    Hot,
}

impl Source {
    pub fn of(table: &Table) -> Self {
        match (table.keyspace.as_str(), table.name.as_str()) {
            ("system_traces", _) => Self::Traces,
            ("system", "size_estimates") => Self::Sizes,
            ("system", "hot_partitions") => Self::Hot,
            _ => Self::Cluster,
        }
    }
}

/// What one node knows of its cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterView {
    pub cluster_name: String,
    /// Shown as a UUID, for the peers too: a node that is behind catches up before it
    /// answers, and some drivers would wait for a dead peer's version to change.
    pub schema_version: u128,
    pub local: NodeView,
    /// Every other node.
    pub peers: Vec<NodeView>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeView {
    pub host_id: HostId,
    pub address: IpAddr,
    pub cql_port: u16,
    pub link_port: u16,
    pub datacenter: String,
    pub rack: String,
    pub tokens: Vec<Token>,
}

/// Refuses to change a system keyspace, or to take a name that drivers treat as one.
pub(crate) fn refuse_change(keyspace: &str) -> Result<()> {
    if KEYSPACES.contains(&keyspace)
        || ["system_auth", "system_distributed", "system_views"].contains(&keyspace)
    {
        return Err(Error::Unauthorized(format!("{keyspace} is a system keyspace, and cannot be changed")));
    }
    Ok(())
}
