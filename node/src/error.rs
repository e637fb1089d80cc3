//! Why a node stops, and why a request fails.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use gyre_ring::{Consistency, HostId, InvalidWeight, Shortfall};

use crate::movement::Refusal;

/// Why a node did not start, or does not go on.
#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("--listen {0} names no one address, and peers and drivers must be told one; give the node's own")]
    Wildcard(IpAddr),

    #[error(
        "{0} is not a loopback address, and whoever reaches a node can read and change all its data; \
         add --insecure if the network is trusted"
    )]
    Exposed(IpAddr),

    #[error("--memory is {0} bytes; give at least 128MiB")]
    TooLittleMemory(u64),

    #[error("{0:?} cannot name a rack or datacenter: use up to 128 bytes, with no spaces")]
    BadPlace(String),

    #[error(transparent)]
    Weight(#[from] InvalidWeight),

    #[error("the first node of a cluster must hold data; give it a --weight above 0, or --join")]
    WeightlessFounder,

    #[error("--replace needs --join, with the address of a live node")]
    ReplaceAlone,

    #[error("cannot use the directory {}: {source}", .path.display())]
    Directory { path: PathBuf, source: io::Error },

    #[error(
        "cannot listen on {address}: {source}. Choose another address with --listen, or port with {flag}"
    )]
    Listen { address: SocketAddr, flag: &'static str, source: io::Error },

    #[error("cannot start threads: {0}")]
    Threads(io::Error),

    #[error(transparent)]
    Storage(#[from] gyre_storage::Error),

    #[error(
        "the directory holds tables, but its file {0} is missing; restore it, or start with an empty directory"
    )]
    Incomplete(&'static str),

    #[error(
        "this node's data belongs to {place} {stored}, not {given}; start it without --{place}. \
         `gyre move NODE --rack` moves a running node to another rack"
    )]
    Misplaced { place: &'static str, stored: String, given: String },

    #[error("the cluster did not take this node: {0}")]
    NotAdmitted(String),

    #[error(
        "this node ({0}) was removed from its cluster for good; it can join again with an empty directory"
    )]
    Removed(HostId),

    #[error(
        "the node at {0} runs on a copy of this directory, and only one of them can be the member. To add \
         a node, give it an empty directory"
    )]
    Twin(SocketAddr),

    #[error(
        "another cluster knows this address as its member {member}, so this node has stopped. If that \
         member lost its data, empty the directory and start it with --join {witness} --replace {member}"
    )]
    Usurper { member: HostId, witness: SocketAddr },
}

/// Why a request failed. [`Self::may_have_applied`] tells what became of a write.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    Query(#[from] gyre_query::Error),

    #[error(transparent)]
    Refused(#[from] Refusal),

    #[error(
        "{level} needs {} replicas but {} are up; nothing was written. `gyre status` tells which nodes \
         are down. A keyspace has no more replicas than there are nodes, and a LOCAL level counts only \
         those in this node's datacenter",
        .count.required, .count.received
    )]
    Unavailable { level: Consistency, count: Shortfall },

    #[error(
        "changing the schema or the ring needs {} of the voting nodes but {} answered; nothing was \
         changed. `gyre status` tells which are down; if they are lost for good, see `gyre remove --force`",
        .0.required, .0.received
    )]
    NoMajority(Shortfall),

    #[error(
        "only {} of {} replicas acknowledged the write{}; it may still apply. Retry only if it is idempotent",
        .0.count.received, .0.count.required, .0.reason()
    )]
    Write(Unfinished),

    #[error("only {} of {} replicas answered the read{}", .0.count.received, .0.count.required, .0.reason())]
    Read(Unfinished),

    #[error("too few nodes answered in time; the change may still apply. Check before you retry")]
    Undecided,

    #[error(
        "too many changes of the schema or the ring are being made at once; nothing was changed. Try again"
    )]
    Contended,

    #[error("this node has had no memory to spare for too long; nothing was written. Send less at once")]
    Overloaded,

    #[error("this node does not know the prepared statement {0:032x}; prepare it again")]
    Unprepared(u128),

    #[error("this node is starting or stopping; nothing was written. Ask another")]
    NotServing,

    #[error("{0}")]
    Storage(String),
}

/// A read or write that was sent, and did not reach its level.
#[derive(Clone, Debug, PartialEq)]
pub struct Unfinished {
    pub level: Consistency,
    pub count: Shortfall,
    /// What a replica said, if one failed. The others were silent.
    pub failure: Option<String>,
}

impl Unfinished {
    fn reason(&self) -> String {
        self.failure.as_ref().map_or(" in time".into(), |failure| format!(" ({failure})"))
    }
}

impl RequestError {
    pub fn may_have_applied(&self) -> bool {
        matches!(self, Self::Write(_) | Self::Undecided)
    }

    /// The native protocol's error code.
    pub fn code(&self) -> i32 {
        match self {
            Self::Query(error) => error.code(),
            Self::Refused(_) => 0x2200,
            Self::Unavailable { .. } | Self::NoMajority(_) => 0x1000,
            Self::Overloaded | Self::Contended => 0x1001,
            Self::NotServing => 0x1002,
            Self::Write(Unfinished { failure: None, .. }) | Self::Undecided => 0x1100,
            Self::Read(Unfinished { failure: None, .. }) => 0x1200,
            Self::Read(_) => 0x1300,
            Self::Write(_) => 0x1500,
            Self::Unprepared(_) => 0x2500,
            Self::Storage(_) => 0x0000,
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        gyre_query::Error::Invalid(message.into()).into()
    }

    pub(crate) fn protocol(message: impl Into<String>) -> Self {
        gyre_query::Error::Protocol(message.into()).into()
    }
}

impl From<gyre_storage::Error> for RequestError {
    fn from(error: gyre_storage::Error) -> Self {
        Self::Storage(error.to_string())
    }
}
