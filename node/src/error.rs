//! Why a node stops, and why a request fails.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;

use bincode::{Decode, Encode};
use gyre_ring::{Consistency, HostId, InvalidWeight, Shortfall};

use crate::convergence::RepairError;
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
        "{0}. Only that file tells which others count, and this node has no peer to rebuild from; put back a \
         copy of the whole directory, or start with an empty one"
    )]
    NoManifest(gyre_storage::Error),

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
        "only {} of {} replicas acknowledged the write{}; it may still apply. {}",
        .0.count.received, .0.count.required, .0.reason(), .1.advice()
    )]
    Write(Unfinished, WriteKind),

    #[error("{0}; nothing was written")]
    Declined(String),

    #[error("the table was truncated or dropped meanwhile; nothing was written")]
    Truncated,

    #[error(
        "this node's clock is {0} its peers', so it stamps no writes; nothing was written. Ask another, and set the clock"
    )]
    WrongClock(String),

    #[error("some ranges were not repaired: {0}")]
    Repair(#[from] RepairError),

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

    #[error(
        "a partition of {table} has had the {rate} {requests} a second that its per_partition_rate_limit allows; \
         nothing was written. Try again later"
    )]
    Throttled { table: String, rate: NonZeroU32, requests: &'static str },

    #[error("this node does not know the prepared statement {0:032x}; prepare it again")]
    Unprepared(u128),

    #[error("this node is starting or stopping; nothing was written. Ask another")]
    NotServing,

    #[error("{0}")]
    Storage(String),
}

/// Drivers decide by this whether to retry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteKind {
    Simple,
    UnloggedBatch,
    /// The record of a logged batch, and then its parts.
    BatchLog,
    Batch,
    Counter,
    Conditional,
}

impl WriteKind {
    /// As the native protocol has it.
    pub fn name(self) -> &'static str {
        ["SIMPLE", "UNLOGGED_BATCH", "BATCH_LOG", "BATCH", "COUNTER", "CAS"][self as usize]
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Simple | Self::UnloggedBatch => "Retry only if it is idempotent",
            Self::BatchLog => "All of the batch will, or none",
            Self::Batch => "The batch is recorded, and all of it will",
            Self::Counter => "A retry may count twice",
            Self::Conditional => "A read at SERIAL settles that",
        }
    }
}

/// A read or write that was sent, and did not reach its level.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Unfinished {
    pub level: Consistency,
    pub count: Shortfall,
    /// What a replica said, if one failed. The others were silent.
    pub failure: Option<String>,
}

impl Unfinished {
    pub(crate) fn unanswered(level: Consistency) -> Self {
        Self { level, count: Shortfall { required: 1, received: 0 }, failure: None }
    }

    fn reason(&self) -> String {
        self.failure.as_ref().map_or(" in time".into(), |failure| format!(" ({failure})"))
    }
}

impl RequestError {
    pub fn may_have_applied(&self) -> bool {
        matches!(self, Self::Write(..) | Self::Undecided)
    }

    /// This as the failure of a write of which something may have applied already.
    pub(crate) fn unfinished(self, level: Consistency) -> Unfinished {
        match self {
            Self::Write(unfinished, _) => unfinished,
            Self::Unavailable { count, .. } => Unfinished { level, count, failure: None },
            Self::Declined(cause) => Unfinished { failure: Some(cause), ..Unfinished::unanswered(level) },
            Self::Query(error) => {
                Unfinished { failure: Some(error.to_string()), ..Unfinished::unanswered(level) }
            }
            _ => Unfinished::unanswered(level),
        }
    }

    /// The native protocol's error code.
    pub fn code(&self) -> i32 {
        match self {
            Self::Query(error) => error.code(),
            Self::Refused(_) | Self::Truncated => 0x2200,
            Self::Unavailable { .. } | Self::NoMajority(_) => 0x1000,
            Self::Overloaded | Self::Throttled { .. } | Self::Contended | Self::Declined(_) => 0x1001,
            Self::NotServing | Self::WrongClock(_) => 0x1002,
            Self::Write(Unfinished { failure: None, .. }, _) | Self::Undecided => 0x1100,
            Self::Read(Unfinished { failure: None, .. }) => 0x1200,
            Self::Read(_) => 0x1300,
            Self::Write(..) => 0x1500,
            Self::Unprepared(_) => 0x2500,
            Self::Storage(_) | Self::Repair(_) => 0x0000,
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
