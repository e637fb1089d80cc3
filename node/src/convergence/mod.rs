//! Makes replicas equal again with nobody's help, and frees the space of what is deleted.
//!
//! [`hints`] cover short outages. [`repair`] runs all the time, and covers the rest. What a repair has
//! covered is [purged](purge) once no write that it hides can arrive any more. Damage, which the [`scrub`]
//! looks for, is [healed](heal) from the other replicas.

mod heal;
mod health;
mod hints;
mod mend;
mod purge;
mod rebuild;
mod repair;
mod schedule;
mod scrub;

pub(crate) use heal::Damage;
pub(crate) use health::Health;
pub(crate) use hints::Hints;
pub(crate) use mend::{RepairAnswer, RepairStep, Sessions};
pub(crate) use purge::Clearance;
pub use repair::RepairError;
pub(crate) use schedule::Repairs;
