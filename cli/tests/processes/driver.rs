//! Sessions of the `scylla` driver.

use std::sync::Arc;
use std::sync::LazyLock;

use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::statement::Consistency;
use tokio::runtime::Runtime;

use crate::command::PATIENCE;
use crate::node::Node;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
});

/// A session at QUORUM that never retries, so that it hides no error.
///
/// The driver gives every peer the port that it was given, so `node` coordinates everything.
pub fn connect(node: &Node) -> Session {
    let profile = ExecutionProfile::builder()
        .consistency(Consistency::Quorum)
        .retry_policy(Arc::new(FallthroughRetryPolicy))
        .request_timeout(Some(PATIENCE));
    let builder = SessionBuilder::new()
        .known_node_addr(node.cql)
        .default_execution_profile_handle(profile.build().into_handle());
    RUNTIME.block_on(builder.build()).unwrap()
}
