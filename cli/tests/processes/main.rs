//! Runs the `gyre` binary as its users do, and talks to it through the `scylla` driver and HTTP.
//!
//! Every node listens on free ports of 127.0.0.1, so the tests need no root and no other address.
//! `compat/` covers a driver that finds the nodes by itself, which takes an address for each.

mod command;
mod driver;
mod ledger;
#[cfg(target_os = "linux")]
mod memory;
mod node;

mod advise;
mod bench;
mod copy;
mod crashes;
mod demo;
mod healing;
mod identity;
mod reports;
mod ring_changes;
mod serve;
mod shell;
mod weather;
