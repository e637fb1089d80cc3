//! A CQL session through an ordinary driver, so that the tools work against Cassandra too.
//!
//! Statements go to the node that the user named, which makes `system.local` mean that node.
//! Bulk work can ask for [`Client::spread`] instead.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::{ExecutionError, NewSessionError, PrepareError, RequestAttemptError};
use scylla::policies::load_balancing::{
    DefaultPolicy, LoadBalancingPolicy, NodeIdentifier, SingleTargetLoadBalancingPolicy,
};
use scylla::policies::timestamp_generator::MonotonicTimestampGenerator;
use tokio::runtime::Runtime;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Long, because the server times requests out itself and says more about why.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(
        "cannot reach a node at {address}: {source}. Start one with `gyre serve`, or name one with --host"
    )]
    Unreachable { address: SocketAddr, source: io::Error },
    #[error("{address} does not answer as a CQL port does: {source}")]
    Handshake { address: SocketAddr, source: Box<NewSessionError> },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    /// The server's own words.
    #[error("{0}")]
    Server(String),
    #[error(transparent)]
    Driver(Box<ExecutionError>),
}

impl From<ExecutionError> for ClientError {
    fn from(error: ExecutionError) -> Self {
        match error {
            ExecutionError::LastAttemptError(RequestAttemptError::DbError(_, message))
            | ExecutionError::PrepareError(PrepareError::AllAttemptsFailed {
                first_attempt: RequestAttemptError::DbError(_, message),
            }) => ClientError::Server(message),
            other => ClientError::Driver(Box::new(other)),
        }
    }
}

pub struct Client {
    pub session: Arc<Session>,
    /// Stamps every write, so that a later one wins whichever node coordinates it.
    pub clock: Arc<MonotonicTimestampGenerator>,
    /// Sends each request to one of its replicas in the named node's datacenter.
    pub spread: Arc<dyn LoadBalancingPolicy>,
    /// Has a thread of its own, which keeps connections alive while the caller waits for input.
    pub runtime: Runtime,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Result<Client, ClientError> {
        // The driver would bury this commonest failure under several layers of its own.
        std::net::TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)
            .map_err(|source| ClientError::Unreachable { address, source })?;

        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(ClientError::Thread)?;
        let clock = Arc::new(MonotonicTimestampGenerator::new().without_warnings());
        let profile = ExecutionProfile::builder().request_timeout(Some(REQUEST_TIMEOUT));
        let mut handle = profile.clone().build().into_handle();
        let builder = SessionBuilder::new()
            .known_node_addr(address)
            .connection_timeout(CONNECT_TIMEOUT)
            .default_execution_profile_handle(handle.clone())
            .timestamp_generator(clock.clone())
            .fetch_schema_metadata(false)
            .schema_agreement_interval(Duration::from_millis(10))
            .refresh_metadata_on_auto_schema_agreement(false);
        let session = runtime
            .block_on(builder.build())
            .map_err(|source| ClientError::Handshake { address, source: Box::new(source) })?;

        // The driver gives every node the port that it was given. Where nodes share an IP they
        // therefore all look like the named one, and it coordinates everything.
        let cluster = session.get_cluster_state();
        let named = cluster.get_nodes_info().iter().find(|node| node.address.ip() == address.ip());
        let mut spread = DefaultPolicy::builder();
        if let Some(node) = named {
            let only = SingleTargetLoadBalancingPolicy::new(NodeIdentifier::HostId(node.host_id), None);
            handle.map_to_another_profile(profile.load_balancing_policy(only).build());
            if let Some(datacenter) = &node.datacenter {
                spread = spread.prefer_datacenter(datacenter.clone());
            }
        }
        Ok(Client { session: Arc::new(session), clock, spread: spread.build(), runtime })
    }
}

/// `name` as a CQL identifier that keeps its letter case.
pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
