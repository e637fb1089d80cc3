//! The seam between a node and the world: disk, network, wall clock, randomness and helper threads.
//!
//! Elapsed time comes from tokio, whose clock a simulator can pause. Who is alive comes in through
//! [`Node::suspect`](crate::Node::suspect).

pub(crate) mod notes;
mod os;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use gyre_storage::Disk;
pub use notes::{Notes, Shelf};
pub(crate) use os::OsHost;
use tokio::io::{AsyncRead, AsyncWrite};

pub trait Host: Send + Sync {
    fn disk(&self) -> Arc<dyn Disk>;

    fn notes(&self, shelf: Shelf) -> &dyn Notes;

    /// The wall clock, in microseconds since 1970.
    fn now_micros(&self) -> i64;

    fn random(&self) -> u128;

    /// Runs work that may block, away from the caller's core.
    fn offload(&self, priority: Priority, work: Box<dyn FnOnce() + Send>);

    /// Blocks a helper thread for a while.
    fn rest(&self, time: Duration);

    /// Connects to another node's link port.
    fn connect(&self, to: SocketAddr) -> LocalBoxFuture<'static, io::Result<Stream>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// A client waits for it.
    Urgent,
    /// It gives way to clients.
    Background,
}

/// Both directions of a connection.
pub struct Stream {
    pub reader: Box<dyn AsyncRead + Unpin>,
    pub writer: Box<dyn AsyncWrite + Unpin>,
}
