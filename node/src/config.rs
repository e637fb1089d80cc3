//! What an operator tells a node.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bincode::{Decode, Encode};
use gyre_ring::{HostId, Node, Weight};

use crate::error::NodeError;

#[derive(Clone, Debug)]
pub struct Config {
    pub dir: PathBuf,
    /// The node's one address. Peers and drivers are told of it.
    pub listen: IpAddr,
    /// For each port, `None` is the one that the node had last or else the usual one,
    /// and 0 is any that is free.
    pub cql_port: Option<u16>,
    pub http_port: Option<u16>,
    pub link_port: Option<u16>,
    /// The link addresses of nodes whose cluster to join. Only an empty node looks at them.
    pub join: Vec<SocketAddr>,
    /// The address or host id of a dead member whose place to take.
    pub replace: Option<String>,
    /// Lets a replacement go on although too few replicas are left to be sure of every write.
    pub accept_loss: bool,
    /// The most that the process keeps resident, in bytes.
    pub memory: u64,
    /// Where the node stands, and how much it holds. They are fixed when it joins.
    pub datacenter: Option<String>,
    pub rack: Option<String>,
    pub weight: Option<f64>,
    /// Allows an address other than loopback.
    pub insecure: bool,
    /// `None` is one for each core.
    pub threads: Option<NonZeroUsize>,
}

impl Config {
    pub const CQL_PORT: u16 = 9042;
    pub const HTTP_PORT: u16 = 9080;
    pub const LINK_PORT: u16 = 9070;
    pub const LEAST_MEMORY: u64 = 128 << 20;
    pub const DATACENTER: &str = "datacenter1";
    pub const RACK: &str = "rack1";

    /// The node as it would join.
    pub(crate) fn describe(&self, id: HostId) -> Node {
        let (datacenter, rack) = (Self::DATACENTER.into(), Self::RACK.into());
        self.describe_like(id, &Node { id, datacenter, rack, weight: Weight::ONE, tokens: Vec::new() })
    }

    /// The same, with what was not given taken from `model`.
    pub(crate) fn describe_like(&self, id: HostId, model: &Node) -> Node {
        Node {
            id,
            datacenter: self.datacenter.as_ref().unwrap_or(&model.datacenter).clone(),
            rack: self.rack.as_ref().unwrap_or(&model.rack).clone(),
            weight: self.weight.and_then(|weight| Weight::new(weight).ok()).unwrap_or(model.weight),
            tokens: Vec::new(),
        }
    }

    pub(crate) fn check(&self) -> Result<(), NodeError> {
        if self.listen.is_unspecified() {
            return Err(NodeError::Wildcard(self.listen));
        }
        if !self.listen.is_loopback() && !self.insecure {
            return Err(NodeError::Exposed(self.listen));
        }
        if self.memory < Self::LEAST_MEMORY {
            return Err(NodeError::TooLittleMemory(self.memory));
        }
        if self.replace.is_some() && self.join.is_empty() {
            return Err(NodeError::ReplaceAlone);
        }
        self.weight.map(Weight::new).transpose()?;
        [&self.datacenter, &self.rack].into_iter().flatten().try_for_each(|name| check_place(name))
    }
}

/// The name of a rack or a datacenter must survive a row of `gyre status` and a replication map.
pub(crate) fn check_place(name: &str) -> Result<(), NodeError> {
    let plain = !name.contains(|c: char| c.is_whitespace() || c.is_control());
    let reserved = ["", "class", "replication_factor"].contains(&name);
    if plain && !reserved && name.len() <= 128 { Ok(()) } else { Err(NodeError::BadPlace(name.into())) }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            dir: "gyre-data".into(),
            listen: Ipv4Addr::LOCALHOST.into(),
            cql_port: None,
            http_port: None,
            link_port: None,
            join: Vec::new(),
            replace: None,
            accept_loss: false,
            memory: 2 << 30,
            datacenter: None,
            rack: None,
            weight: None,
            insecure: false,
            threads: None,
        }
    }
}

/// Where a node listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Addresses {
    pub cql: SocketAddr,
    pub http: SocketAddr,
    pub link: SocketAddr,
}
