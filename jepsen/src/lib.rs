//! Gyre under faults.
//!
//! A [`trial`] runs [`workloads`] against a cluster while faults and changes of the ring strike it,
//! lets it heal, and has [`checkers`] judge the [`history`]. It sees only the seam in [`cluster`],
//! which has two sides: [`sim`] runs the real node code on one thread, with a fake network, clock and
//! disk, so that a seed replays exactly; [`real`] runs `gyre serve` in network namespaces, on Linux.

pub mod checkers;
pub mod clients;
pub mod cluster;
pub mod history;
pub mod real;
pub mod report;
pub mod sim;
pub mod trial;
pub mod workloads;
