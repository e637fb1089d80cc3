//! Why the ring is not changed as asked.

use gyre_ring::HostId;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("no member has the address or host id {0}; `gyre status` lists them")]
    NoSuchNode(String),

    #[error("several members have the address {0}; add a port, or give the host id")]
    SeveralNodes(String),

    #[error("{0} has not finished joining; wait for it, or cancel its join with `gyre tasks --cancel`")]
    StillJoining(String),

    #[error(
        "{name} is the address of the member {id}, whose data this node does not have. If that data is \
         lost, add --replace {id}"
    )]
    AddressInUse { name: String, id: HostId },

    #[error("{0} is up. Retire a running node with `gyre decommission`, or stop it first")]
    StillUp(String),

    #[error("{0} is down, so it cannot hand over its data. Start it, or drop it with `gyre remove`")]
    LeaverDown(String),

    #[error("{0} would receive data but is down. Start it, or drop it with `gyre remove`")]
    ReceiverDown(String),

    #[error(
        "some acknowledged writes may be on {0} only, which the change has to do without. Start those \
         nodes; or, if they are lost for good, remove or replace them with --accept-loss"
    )]
    MayLoseWrites(String),

    #[error("no node would be left to hold data")]
    NoHolder,

    #[error(
        "keyspace {keyspace} keeps {factor} copies{place}, and only {left} nodes would be left to hold them. \
         Add a node, replace a dead one with `gyre serve --replace`, or lower the factor with ALTER KEYSPACE"
    )]
    TooFewReplicas { keyspace: String, factor: usize, place: String, left: usize },

    #[error(
        "keyspace {0} would have no replica, and lose all its data. Give it a factor above 0 where nodes hold data"
    )]
    NoReplica(String),

    #[error("{0} has weight 0, so it holds no tokens; give it a weight first")]
    Weightless(String),

    #[error("that would take the last token of {0}; use `gyre weight` to empty a node")]
    LastToken(String),

    #[error("keyspace {0} was dropped")]
    NoKeyspace(String),

    #[error("there is no task {0}; `gyre tasks` lists the latest")]
    NoSuchTask(u64),

    #[error("task {0} has ended or switched to its new ring, so it cannot be cancelled")]
    TooLate(u64),

    #[error(
        "no majority of the voting nodes answered, so nothing was changed. Start them; or, if they are \
         lost for good, name them all and add --force"
    )]
    NeedsForce,

    #[error("{0} did not answer. --force must hear from every node that stays; start it, or name it too")]
    Unheard(String),

    #[error("the change was rolled back: {0}")]
    Failed(String),
}

impl Refusal {
    /// Whether it may pass by itself, as nodes come up or are seen to be down.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::StillUp(_) | Self::LeaverDown(_) | Self::ReceiverDown(_) | Self::MayLoseWrites(_)
        )
    }
}
