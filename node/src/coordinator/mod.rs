//! Takes one read or write to the replicas that its consistency level needs.
//!
//! A quorum read sees every earlier quorum write, and never goes back:
//!
//! 1. A write is acknowledged once its level has synced it.
//! 2. A read merges what a quorum holds, and repairs that quorum before it answers.
//! 3. While the ring changes, "a quorum" means one of the old ring and one of the new.
//!
//! A replica that knows of a later step of a change refuses. The coordinator then catches up, and
//! sends the same request again by the new plan.

mod quorum;
mod read;
mod write;

use std::rc::Rc;
use std::time::Duration;

use gyre_query::Table;
use gyre_ring::NodeIndex;

use crate::cluster::TableRoute;
use crate::core::{Core, Routes};
use crate::error::RequestError;

/// How often a request is planned anew. Each time takes a new epoch or a lost replica.
const ATTEMPTS: usize = 12;

impl Routes {
    #[inline]
    fn route(&self, table: &Table) -> Result<&TableRoute, RequestError> {
        let dropped =
            || RequestError::invalid(format!("table {}.{} was dropped", table.keyspace, table.name));
        self.view.tables.get(&table.id).ok_or_else(dropped)
    }

    #[inline]
    fn node_with(&self, tag: u16) -> NodeIndex {
        self.view.ring().indices()[usize::from(tag)]
    }
}

#[inline]
fn tag_of(node: NodeIndex) -> u16 {
    node.get() as u16
}

impl Core {
    /// Learns the epoch for which `replica` has refused a request.
    async fn heed(self: &Rc<Self>, routes: &Routes, replica: NodeIndex) {
        let next = routes.view.metadata.epoch.next();
        self.catch_up(routes.view.member(replica).peer(), next).await;
        if self.position().1 < next {
            // The replica has raised its fence, and is still busy with adopting the epoch.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
