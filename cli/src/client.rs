//! A CQL session through an ordinary driver, so that the tools work against Cassandra too.
//!
//! Statements go to the node that the user named, which makes `system.local` mean that node.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::cluster::Node;
use scylla::deserialize::row::DeserializeRow;
use scylla::errors::{ExecutionError, NewSessionError, PrepareError, RequestAttemptError};
use scylla::policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy};
use scylla::policies::timestamp_generator::MonotonicTimestampGenerator;
use scylla::statement::Statement;
use tokio::runtime::Runtime;

use crate::interrupt;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Long, because the server times requests out itself and says more about why.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);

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
    #[error("the connection to the node was lost; a write that was under way may still apply")]
    Lost,
    #[error("no answer came within {0:?}; a write that was under way may still apply")]
    Timeout(Duration),
    #[error("cancelled")]
    Cancelled,
    #[error("cannot read the server's answer: {0}")]
    Answer(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Driver(Box<ExecutionError>),
}

impl ClientError {
    pub fn answer(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> ClientError {
        ClientError::Answer(cause.into())
    }
}

impl From<ExecutionError> for ClientError {
    fn from(error: ExecutionError) -> Self {
        match error {
            ExecutionError::LastAttemptError(RequestAttemptError::DbError(_, message))
            | ExecutionError::PrepareError(PrepareError::AllAttemptsFailed {
                first_attempt: RequestAttemptError::DbError(_, message),
            }) => ClientError::Server(message),
            ExecutionError::LastAttemptError(RequestAttemptError::BrokenConnectionError(_))
            | ExecutionError::ConnectionPoolError(_) => ClientError::Lost,
            ExecutionError::RequestTimeout(waited) => ClientError::Timeout(waited),
            other => ClientError::Driver(Box::new(other)),
        }
    }
}

impl From<PrepareError> for ClientError {
    fn from(error: PrepareError) -> Self {
        ExecutionError::from(error).into()
    }
}

pub struct Client {
    pub address: SocketAddr,
    pub session: Arc<Session>,
    /// Stamps every write, so that a later one wins whichever node coordinates it.
    pub clock: Arc<MonotonicTimestampGenerator>,
    /// The node at `address`, unless it goes by another address in its cluster.
    pub named: Option<Arc<Node>>,
    /// Has a thread of its own, which keeps connections alive while the caller waits for input.
    pub runtime: Runtime,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Result<Client, ClientError> {
        Client::connect_within(address, REQUEST_TIMEOUT)
    }

    pub fn connect_within(address: SocketAddr, patience: Duration) -> Result<Client, ClientError> {
        // The driver would bury this commonest failure under several layers of its own.
        std::net::TcpStream::connect_timeout(&address, CONNECT_TIMEOUT.min(patience))
            .map_err(|source| ClientError::Unreachable { address, source })?;

        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(ClientError::Thread)?;
        let clock = Arc::new(MonotonicTimestampGenerator::new().without_warnings());
        let profile = ExecutionProfile::builder().request_timeout(Some(REQUEST_TIMEOUT));
        let mut handle = profile.clone().build().into_handle();
        let builder = SessionBuilder::new()
            .default_execution_profile_handle(handle.clone())
            .timestamp_generator(clock.clone())
            .fetch_schema_metadata(false)
            .schema_agreement_interval(Duration::from_millis(10))
            .refresh_metadata_on_auto_schema_agreement(false);
        let session = wait(&runtime, async {
            let late = ClientError::Unreachable { address, source: io::ErrorKind::TimedOut.into() };
            tokio::time::timeout(patience, open(builder, address)).await.unwrap_or(Err(late))
        })?;

        // The driver gives every node the port that it was given. Where nodes share an IP they
        // therefore all look like the named one, and it coordinates everything.
        let cluster = session.get_cluster_state();
        let named = cluster.get_nodes_info().iter().find(|node| node.address.ip() == address.ip()).cloned();
        if let Some(node) = &named {
            let only = SingleTargetLoadBalancingPolicy::new(NodeIdentifier::HostId(node.host_id), None);
            handle.map_to_another_profile(profile.load_balancing_policy(only).build());
        }
        Ok(Client { address, session: Arc::new(session), clock, named, runtime })
    }

    /// Another session with the same cluster.
    pub fn open(&self, builder: SessionBuilder) -> Result<Session, ClientError> {
        self.wait(open(builder, self.address))
    }

    pub fn is_connected(&self) -> bool {
        let is_used = |node: &Node| self.named.as_ref().is_none_or(|named| named.host_id == node.host_id);
        self.session.get_cluster_state().get_nodes_info().iter().any(|it| is_used(it) && it.is_connected())
    }

    /// A client of the same node if that answers, and otherwise of another in its datacenter.
    pub fn reconnect(&self) -> Result<Client, ClientError> {
        Client::connect(self.address).or_else(|error| {
            let cluster = self.session.get_cluster_state();
            let others = cluster.get_nodes_info().iter().filter(|it| it.is_connected() && self.is_local(it));
            let mut others = others.map(|node| SocketAddr::new(node.address.ip(), node.address.port()));
            others.find_map(|address| Client::connect(address).ok()).ok_or(error)
        })
    }

    pub fn is_local(&self, node: &Node) -> bool {
        self.named.as_ref().is_none_or(|named| named.datacenter == node.datacenter)
    }

    /// Gives up at Ctrl-C.
    pub fn wait<T, E: Into<ClientError>>(
        &self,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T, ClientError> {
        wait(&self.runtime, request)
    }

    /// All the rows of a small result.
    pub fn select<R: for<'a> DeserializeRow<'a, 'a>>(
        &self,
        query: impl Into<Statement>,
    ) -> Result<Vec<R>, ClientError> {
        self.wait(select(&self.session, query.into()))
    }
}

pub async fn select<R: for<'a> DeserializeRow<'a, 'a>>(
    session: &Session,
    query: Statement,
) -> Result<Vec<R>, ClientError> {
    let result = session.query_unpaged(query, ()).await?.into_rows_result().map_err(ClientError::answer)?;
    result.rows().map_err(ClientError::answer)?.collect::<Result<_, _>>().map_err(ClientError::answer)
}

async fn open(builder: SessionBuilder, address: SocketAddr) -> Result<Session, ClientError> {
    let session = builder.known_node_addr(address).connection_timeout(CONNECT_TIMEOUT).build().await;
    session.map_err(|source| ClientError::Handshake { address, source: Box::new(source) })
}

fn wait<T, E: Into<ClientError>>(
    runtime: &Runtime,
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, ClientError> {
    runtime.block_on(async {
        tokio::select! {
            biased;
            outcome = request => outcome.map_err(Into::into),
            () = interrupt::pressed() => Err(ClientError::Cancelled),
        }
    })
}

/// `name` as a CQL identifier that keeps its letter case.
pub fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
