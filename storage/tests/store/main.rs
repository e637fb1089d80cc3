//! The store against a plain model: under random work, under crashes, and under damage.
//!
//! `GYRE_SEEDS=10000 cargo test --release -p gyre-storage` makes a long run of it.

mod crashes;
mod damage;
mod harness;
mod model;
mod random_work;
mod repairs;
mod replicas;
mod rules;
mod space;
mod transfers;
