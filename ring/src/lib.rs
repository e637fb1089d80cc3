//! Who holds what in a cluster, and when enough of them agree.
//!
//! A partition key hashes to a [`Token`]. Each [`Node`] of a [`Ring`] has some
//! tokens, and a [`Placement`] names the replicas of any token exactly as
//! Cassandra's drivers compute them, so their routing costs no extra hop. A
//! [`Tally`] tells when those replicas satisfy a [`Consistency`] level, and
//! [`paxos`] lets a group of them choose one value. [`plan_tokens`] works out
//! the next ring, and [`change`] has the rules for getting there.
//!
//! Nothing here does I/O, reads a clock or draws a random number: the server
//! and the simulator drive the same code and get the same answers.
//!
//! ```
//! use gyre_ring::*;
//!
//! let node = |id| Node {
//!     id: HostId(id),
//!     datacenter: "east".into(),
//!     rack: "rack1".into(),
//!     weight: Weight::ONE,
//!     tokens: Vec::new(),
//! };
//! let ring = Ring::new(plan_tokens(&[], (1..=5).map(node).collect()));
//! let replication = Replication::Simple(3);
//! let placement = Placement::new(&ring, &replication);
//!
//! let replicas = placement.replicas(Token::of(b"hello"));
//! let mut tally = Tally::new(Consistency::Quorum, &replication, &ring, "east");
//! tally.record(replicas[0]);
//! assert!(!tally.is_met());
//! tally.record(replicas[2]);
//! assert!(tally.is_met());
//! ```

pub mod change;
mod consistency;
mod node;
pub mod paxos;
mod placement;
mod plan;
mod replication;
mod ring;
mod tally;
#[cfg(test)]
mod testing;
mod token;
mod voters;

pub use consistency::{Consistency, UnknownConsistency};
pub use node::{HostId, InvalidWeight, Node, Weight};
pub use placement::Placement;
pub use plan::{Load, dues, loads_of, plan_by_load, plan_tokens};
pub use replication::Replication;
pub use ring::{NodeIndex, Ring};
pub use tally::{Shortfall, Tally};
pub use token::Token;
pub use voters::choose_voters;
