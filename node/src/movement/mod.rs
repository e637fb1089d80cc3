//! Changes the ring under load. [`gyre_ring::change`] has the rules, and says why they are safe.
//!
//! An operator's command, a join or a new replication becomes a [`Task`] in the metadata. A steward
//! turns queued tasks into a [`Change`] and takes it through its steps, each an epoch, as the
//! members [`Report`] that they are ready. Each node copies what it gains, and erases what it has lost.
//! All that matters is in the metadata, so any node can carry on after any crash.

mod change;
mod command;
mod export;
mod forecast;
mod import;
mod pace;
mod planner;
mod progress;
mod refusal;
mod steward;
mod sweep;
mod task;

pub(crate) use change::{Alteration, Change, Step, automatic_replication};
pub(crate) use export::{Exports, Order};
pub(crate) use forecast::Forecast;
pub(crate) use import::stretches;
pub(crate) use pace::IDLE_STEP;
pub(crate) use planner::plan;
pub(crate) use progress::{Progress, Report, Reports};
pub use refusal::Refusal;
pub(crate) use task::{Action, State, Task};
