//! The seam between a test and a cluster, whether simulated or real. Nodes go by numbers.

use std::fmt::Debug;
use std::net::IpAddr;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value as Json;

use crate::checkers::Violation;
use crate::history::Fate;

/// How long a client waits. A node gives up sooner.
pub const PATIENCE: Duration = Duration::from_secs(12);

/// Rows as objects, or what became of the statement and why.
pub type Answer = Result<Vec<Json>, (Fate, String)>;

/// All that workloads need.
pub trait Client: Clone + 'static {
    /// The nodes that a driver would ask.
    fn reachable(&self) -> Vec<u8>;

    /// Sends a statement once, to one node. Conditions are checked at `SERIAL`.
    fn execute(&self, node: u8, level: &str, statement: &str) -> impl Future<Output = Answer>;
}

/// The routes of the HTTP API that runs use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Cluster,
    Locate,
    Tasks,
    StartTask,
    Flush,
    Compact,
}

/// A kind of fault that some cluster can suffer.
pub trait Fault: Copy + Debug + PartialEq + 'static {
    /// Those that are listed twice come twice as often.
    const MENU: &[Self];

    /// Whether its victim must be counted as lost.
    fn destroys_data(self) -> bool;
}

/// What an operator, and bad luck, can do.
pub trait Cluster: Client {
    type Fault: Fault;

    fn address(node: u8) -> IpAddr;

    /// Starts a node with an empty directory. It keeps these options when it is started again.
    fn add(&self, node: u8, join: &[u8], replace: Option<u8>) -> Result<(), Failure>;

    /// Kills a node, and loses its directory.
    fn destroy(&self, node: u8);

    /// The nodes that have been added and not destroyed.
    fn nodes(&self) -> Vec<u8>;

    /// Why a node has stopped by itself, if it has.
    fn exit(&self, node: u8) -> Option<String>;

    fn call(&self, node: u8, route: Route, body: Json) -> impl Future<Output = Result<Json, String>>;

    /// Inflicts a fault until [`Self::mend`], and tells on whom.
    fn strike(&self, fault: Self::Fault, dice: &mut Rng) -> impl Future<Output = Result<String, Failure>>;

    /// Ends every fault, and starts the nodes that were killed.
    fn mend(&self) -> Result<(), Failure>;
}

/// Why a run did not pass.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Violation(#[from] Violation),

    #[error("waited in vain for {wanted}: {last}")]
    Stuck { wanted: &'static str, last: String },

    #[error("node {node} stopped, or did not start: {reason}")]
    Stopped { node: u8, reason: String },

    #[error("a panic: {0}")]
    Panic(String),

    #[error("cannot {action}: {reason}")]
    Host { action: String, reason: String },
}

/// For an error of the machine that the test runs on.
pub(crate) fn cannot<E: ToString>(action: impl Into<String>) -> impl FnOnce(E) -> Failure {
    move |reason| Failure::Host { action: action.into(), reason: reason.to_string() }
}

/// Some of `nodes`, and fewer than half unless there are only one or two.
pub fn minority(nodes: &[u8], dice: &mut Rng) -> Vec<u8> {
    let mut nodes = nodes.to_vec();
    dice.shuffle(&mut nodes);
    nodes.truncate(dice.usize(1..=(nodes.len().saturating_sub(1) / 2).max(1)));
    nodes
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Partition {
    /// A minority is cut off from the rest.
    Majority,
    /// Two sides reach only one node in the middle, so each has a majority.
    Bridge,
    /// What a minority sends is lost, or else what is sent to it.
    OneWay,
}

impl Partition {
    /// Each sender and receiver that it parts, and the same in words.
    pub fn cuts(self, nodes: &[u8], dice: &mut Rng) -> (Vec<(u8, u8)>, String) {
        let mut some = minority(nodes, dice);
        let mut others: Vec<u8> = nodes.iter().copied().filter(|node| !some.contains(node)).collect();
        dice.shuffle(&mut others);
        match self {
            Self::Bridge => others.truncate(others.len().saturating_sub(1)),
            Self::OneWay if dice.bool() => std::mem::swap(&mut some, &mut others),
            _ => {}
        }
        let pairs = some.iter().flat_map(|&one| others.iter().map(move |&other| (one, other)));
        match self {
            Self::OneWay => (pairs.collect(), format!("from {some:?} to {others:?}")),
            _ => (
                pairs.flat_map(|(one, other)| [(one, other), (other, one)]).collect(),
                format!("between {some:?} and {others:?}"),
            ),
        }
    }
}
