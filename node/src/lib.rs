//! The Gyre server: front doors, coordinator, replica, membership and movement.
//!
//! A request travels one way. A front door (`front`) has `gyre_query` plan it; the `coordinator`
//! sends its reads and writes to the replicas that the ring names, over node links (`link`); each
//! `replica` serves them from its store. `agreement` runs what must read before it writes. `cluster`
//! keeps the members and the schema agreed, `movement` changes the ring, and `convergence` keeps replicas equal.
//! `skew` watches for hot partitions.
//!
//! [`Server`] runs a node on a real machine. A simulator gives [`Node::open`] a [`Host`] of its
//! own instead, and runs the same code on one thread.

mod activity;
mod agreement;
mod clock;
mod cluster;
mod config;
mod convergence;
mod coordinator;
mod core;
mod error;
mod front;
mod host;
mod link;
mod memory;
mod movement;
mod node;
pub mod planted;
mod replica;
mod server;
mod skew;
mod trace;
mod wire;

pub use config::{Addresses, Config};
pub use error::NodeError;
#[cfg(feature = "fuzz")]
pub use front::fuzz_frames;
pub use front::http::{Api, ApiError};
pub use host::{Host, Notes, Priority, Shelf, Stream};
pub use node::Node;
pub use server::Server;

pub use crate::core::{CoreHandle, Mailbox};
