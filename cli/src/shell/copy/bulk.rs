//! A session for one COPY, which knows a replica for each range of tokens.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use scylla::client::PoolSize;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::cluster::Node;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::policies::load_balancing::{
    DefaultPolicy, LoadBalancingPolicy, NodeIdentifier, SingleTargetLoadBalancingPolicy,
};
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::routing::Token;

use super::{CopyOptions, Table};
use crate::client::ClientError;
use crate::shell::Shell;

/// To each node, which serves a connection on one thread.
const CONNECTIONS: NonZeroUsize = NonZeroUsize::new(4).expect("it is not zero");
/// The ring is cut at least this finely, however few tokens its nodes have.
const EVEN_CUTS: i64 = 64;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// `None` leaves the choice of a node to the driver.
pub type Route = Option<Arc<dyn LoadBalancingPolicy>>;

pub struct Bulk {
    pub session: Session,
    pub attempts: u32,
    /// The last token of each range, in order, and which of `nodes` to ask about it.
    pub ranges: Vec<(i64, usize)>,
    /// `None` stands for ranges that have no replica within reach.
    pub nodes: Vec<Option<Arc<Node>>>,
}

impl Bulk {
    /// A new session, since the shell's own follows neither the ring nor the keyspaces closely.
    pub fn open(shell: &Shell, table: &Table, options: &CopyOptions) -> Result<Bulk, ClientError> {
        let client = &shell.client;
        let mut spread = DefaultPolicy::builder();
        if let Some(datacenter) = client.named.as_ref().and_then(|node| node.datacenter.clone()) {
            spread = spread.prefer_datacenter(datacenter);
        }
        let profile = ExecutionProfile::builder()
            .consistency(shell.level())
            .request_timeout(Some(options.timeout.unwrap_or(shell.timeout)))
            .load_balancing_policy(spread.build())
            .retry_policy(Arc::new(FallthroughRetryPolicy::new()));
        let session = client.open(
            SessionBuilder::new()
                .default_execution_profile_handle(profile.build().into_handle())
                .pool_size(PoolSize::PerHost(CONNECTIONS))
                .keyspaces_to_fetch([&table.keyspace])
                .fetch_full_schema_metadata(false),
        )?;

        let cluster = session.get_cluster_state();
        let mut ends: Vec<i64> =
            cluster.replica_locator().ring().iter().map(|(token, _)| token.value()).collect();
        ends.extend(
            (0..EVEN_CUTS).map(|cut| i64::MAX.wrapping_sub(cut.wrapping_mul(1 << (64 - EVEN_CUTS.ilog2())))),
        );
        ends.sort_unstable();
        ends.dedup();
        let mut nodes: Vec<Option<Arc<Node>>> = Vec::new();
        let ranges = ends.into_iter().enumerate().map(|(turn, end)| {
            let mut replicas = cluster.get_token_endpoints(&table.keyspace, &table.name, Token::new(end));
            replicas.retain(|(node, _)| node.is_connected() && client.is_local(node));
            let node = turn.checked_rem(replicas.len()).map(|pick| replicas.swap_remove(pick).0);
            let id = |node: &Option<Arc<Node>>| node.as_ref().map(|node| node.host_id);
            let index = nodes.iter().position(|known| id(known) == id(&node)).unwrap_or(nodes.len());
            if index == nodes.len() {
                nodes.push(node);
            }
            (end, index)
        });
        let ranges = ranges.collect();
        let attempts = if options.adds_counters { 1 } else { options.attempts };
        Ok(Bulk { session, attempts, ranges, nodes })
    }

    pub fn node_of(&self, token: i64) -> usize {
        self.ranges[self.ranges.partition_point(|&(end, _)| end < token)].1
    }

    /// Sends `request` to that node, and again to any as long as a failure may pass. It is told how
    /// often it has failed.
    pub async fn persist<T, F: Future<Output = Result<T, ExecutionError>>>(
        &self,
        node: usize,
        mut request: impl FnMut(u32, Route) -> F,
    ) -> Result<T, ExecutionError> {
        let node = self.nodes[node].clone().filter(|node| node.is_connected());
        let mut route =
            node.map(|node| SingleTargetLoadBalancingPolicy::new(NodeIdentifier::Node(node), None));
        let (mut failures, mut pause) = (0, FIRST_PAUSE);
        loop {
            match request(failures, route.take()).await {
                Err(error) if failures + 1 < self.attempts && refusal(&error).is_none() => {}
                outcome => return outcome,
            }
            tokio::time::sleep(pause).await;
            (failures, pause) = (failures + 1, LONGEST_PAUSE.min(pause * 2));
        }
    }
}

/// The server's words, if it is the request itself that is wrong. Nothing was written then.
pub fn refusal(error: &ExecutionError) -> Option<&str> {
    match error {
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(DbError::Invalid, message)) => {
            Some(message)
        }
        _ => None,
    }
}
