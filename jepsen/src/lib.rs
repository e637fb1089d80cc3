//! Gyre under faults.
//!
//! [`sim`] runs whole clusters of the real node code on one thread, with a fake network, clock and
//! disk, so that a seed replays exactly. [`registers`] is a load that checks every answer against
//! the promises of quorum reads and writes.

pub mod registers;
pub mod sim;
