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

mod batch;
mod quorum;
mod read;
mod write;

use std::rc::Rc;
use std::time::Duration;

pub(crate) use batch::Batches;
use gyre_query::Table;
use gyre_ring::NodeIndex;
use gyre_storage::TableId;
pub(crate) use quorum::{Nodes, Quorum};
pub(crate) use write::{Delivery, Origin, Parcel, finish_all};

use crate::cluster::TableRoute;
use crate::core::{Core, Routes};
use crate::error::RequestError;

/// How often a request is planned anew. Each time takes a new epoch or a lost replica.
pub(crate) const ATTEMPTS: usize = 12;

#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    /// Whatever storage it has by now.
    Table(&'a Table),
    /// For what must not outlive a truncation.
    Storage(TableId),
}

impl Routes {
    #[inline]
    pub fn route(&self, target: Target) -> Result<&TableRoute, RequestError> {
        match target {
            Target::Table(table) => self
                .view
                .tables
                .get(&table.id)
                .ok_or_else(|| RequestError::invalid(format!("table {table} was dropped"))),
            Target::Storage(storage) => self.view.route_of(storage).ok_or(RequestError::Truncated),
        }
    }

    #[inline]
    pub fn node_with(&self, tag: u16) -> NodeIndex {
        self.view.ring().indices()[usize::from(tag)]
    }
}

#[inline]
pub(crate) fn tag_of(node: NodeIndex) -> u16 {
    node.get() as u16
}

impl Core {
    /// Learns the epoch for which `replica` has refused a request.
    pub(crate) async fn heed(self: &Rc<Self>, routes: &Routes, replica: NodeIndex) {
        let next = routes.view.metadata.epoch.next();
        self.catch_up(routes.view.member(replica).peer(), next).await;
        if self.position().1 < next {
            // The replica has raised its fence, and is still busy with adopting the epoch.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
