//! The front doors, and the one path from them to the coordinator.

mod cql;
mod execute;
pub(crate) mod http;
mod relay;
mod select;
mod statements;
mod system;
mod windowed;

#[cfg(feature = "fuzz")]
pub use cql::fuzz_frames;
pub(crate) use cql::{ClientEvent, Clients, serve as serve_cql};
pub(crate) use execute::SchemaOutcome;
pub(crate) use relay::Leg;
pub(crate) use statements::{Statements, Texts};
pub(crate) use windowed::Noticed;
