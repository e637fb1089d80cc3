//! The simulator's side of the seam: the faults that it can inflict, and how trials reach its nodes.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value as Json, json};
use tokio::time::{sleep, timeout};

use super::disks::{Place, flip_in};
use super::network::Weather;
use super::{World, address};
use crate::cluster::{self, Answer, Client, Cluster, Failure, Partition, Route, minority};
use crate::history::Fate;
use crate::trial::pick;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// A minority loses power, often in the middle of a sync.
    Crash,
    CrashAll,
    /// One node after another loses power, and is back within milliseconds.
    Bounce,
    Pause,
    Cut(Partition),
    /// Connections break in the middle of a message, or swallow bytes and break later.
    Loss,
    /// Some messages take seconds.
    Delay,
    /// A few connections stand still for seconds, while all else is quick.
    Stalls,
    /// Some connections break for their senders, and yet deliver what was sent when the fault ends.
    Stragglers,
    Flip(Place),
    FullDisk,
    ClockJump,
}

impl cluster::Fault for Fault {
    const MENU: &[Self] = &[
        Self::Crash,
        Self::Crash,
        Self::CrashAll,
        Self::Bounce,
        Self::Bounce,
        Self::Pause,
        Self::Pause,
        Self::Cut(Partition::Majority),
        Self::Cut(Partition::Majority),
        Self::Cut(Partition::Bridge),
        Self::Cut(Partition::OneWay),
        Self::Loss,
        Self::Loss,
        Self::Delay,
        Self::Stalls,
        Self::Stragglers,
        Self::Flip(Place::Table),
        Self::Flip(Place::Manifest),
        Self::Flip(Place::Log),
        Self::FullDisk,
        Self::ClockJump,
    ];

    fn destroys_data(self) -> bool {
        matches!(self, Self::Flip(_))
    }
}

/// How a node is started, each time.
#[derive(Clone)]
pub(super) struct Options {
    join: Vec<u8>,
    replace: Option<u8>,
}

impl Client for World {
    fn reachable(&self) -> Vec<u8> {
        let mut nodes = self.running();
        nodes.retain(|&node| self.node(node).is_some_and(|node| node.is_serving()));
        nodes
    }

    async fn execute(&self, node: u8, level: &str, statement: &str) -> Answer {
        let Some(asked) = self.node(node) else { return Err((Fate::NothingWritten, "it is down".into())) };
        self.query(node, level, statement).await.map_err(|error| match error.may_have_applied {
            false => (Fate::NothingWritten, error.message),
            true if self.node(node).is_some_and(|now| Arc::ptr_eq(&now, &asked)) => {
                (Fate::MayHaveApplied, error.message)
            }
            true => (Fate::NoAnswer, "it crashed".into()),
        })
    }
}

impl Cluster for World {
    type Fault = Fault;

    fn address(node: u8) -> IpAddr {
        address(node)
    }

    fn add(&self, node: u8, join: &[u8], replace: Option<u8>) -> Result<(), Failure> {
        self.0.options.borrow_mut().insert(node, Options { join: join.to_vec(), replace });
        self.revive(node)
    }

    fn destroy(&self, node: u8) {
        self.0.options.borrow_mut().remove(&node);
        self.wipe(node);
    }

    fn nodes(&self) -> Vec<u8> {
        self.0.options.borrow().keys().copied().collect()
    }

    fn exit(&self, node: u8) -> Option<String> {
        let ending = self.0.endings.borrow().get(&node)?.clone();
        Some(ending.map_or_else(|error| error.to_string(), |()| "it has left".into()))
    }

    async fn call(&self, node: u8, route: Route, body: Json) -> Result<Json, String> {
        self.node(node).ok_or("it is down")?;
        let (api, body) = (self.api(node), body.to_string());
        let answer = match route {
            Route::Cluster => api.cluster().await,
            Route::Locate => api.locate(body).await,
            Route::Tasks => api.tasks().await,
            Route::StartTask => api.start_task(body).await,
            Route::Flush => api.flush(body).await,
            Route::Compact => api.compact(body).await,
        };
        answer.map_err(|error| error.message)
    }

    async fn strike(&self, fault: Fault, dice: &mut Rng) -> Result<String, Failure> {
        let nodes = self.nodes();
        let some = minority(&nodes, dice);
        let weather = |weather| self.0.network.change_weather(weather);
        match fault {
            Fault::Crash => self.cut_power(&some, dice).await,
            Fault::CrashAll => {
                self.cut_power(&nodes, dice).await;
                return Ok(format!("of {nodes:?}"));
            }
            Fault::Bounce => return Ok(self.bounce(&nodes, dice).await),
            Fault::Pause => some.iter().for_each(|&node| self.set_paused(node, true)),
            Fault::Cut(partition) => {
                let (cuts, words) = partition.cuts(&nodes, dice);
                cuts.into_iter().for_each(|(from, to)| self.cut(from, to));
                return Ok(words);
            }
            Fault::Loss => return Ok(weather(Weather::Loss(pick(&[0.02, 0.1, 0.25], dice)))),
            Fault::Delay => return Ok(weather(Weather::Delay(pick(&[100, 1_000, 12_000], dice)))),
            Fault::Stalls => return Ok(weather(Weather::Stalls(dice.u8(1..5)))),
            Fault::Stragglers => return Ok(weather(Weather::Stragglers(dice.u8(2..12)))),
            Fault::Flip(place) => return Ok(self.corrupt(some[0], place, dice).await),
            Fault::FullDisk => {
                let (full, free) =
                    (if dice.u8(..4) == 0 { nodes } else { some }, pick(&[0, 500, 20_000], dice));
                full.iter().for_each(|&node| self.set_free(node, Some(free)));
                return Ok(format!("of {full:?}, but for {free} bytes"));
            }
            Fault::ClockJump => {
                let millis =
                    pick(&[300, 1_800, 10_000, 3_600_000, 40 * 86_400_000], dice) * pick(&[-1, 1], dice);
                some.iter().for_each(|&node| self.set_skew(node, millis * 1000));
                return Ok(format!("of {some:?} by {} s", millis as f64 / 1e3));
            }
        }
        Ok(format!("of {some:?}"))
    }

    fn mend(&self) -> Result<(), Failure> {
        self.heal();
        self.nodes().into_iter().try_for_each(|node| {
            self.set_free(node, None);
            self.set_skew(node, 0);
            self.set_paused(node, false);
            self.revive(node)
        })
    }
}

impl World {
    /// Leaves a node's disk room for so many more bytes, or for any number.
    pub fn set_free(&self, node: u8, bytes: Option<u64>) {
        self.0.machines.borrow()[&node].disk.set_free(bytes);
    }

    /// Sets how far a node's wall clock is ahead, also after a restart.
    pub fn set_skew(&self, node: u8, micros: i64) {
        self.0.machines.borrow()[&node].skew.store(micros, Relaxed);
    }

    /// Starts a node unless it runs, or has stopped by itself.
    fn revive(&self, node: u8) -> Result<(), Failure> {
        if self.node(node).is_some() || self.exit(node).is_some() {
            return Ok(());
        }
        let Options { join, replace } = self.0.options.borrow()[&node].clone();
        let replace = replace.map(|dead| address(dead).to_string());
        let started = self.start_with(node, &join, |config| config.replace = replace);
        started.map_err(|error| Failure::Stopped { node, reason: error.to_string() })
    }

    /// A helper thread's work takes no time here, so only a disk that dies at a sync leaves a write unsynced.
    async fn cut_power(&self, nodes: &[u8], dice: &mut Rng) {
        let mut nodes = nodes.to_vec();
        nodes.retain(|&node| self.node(node).is_some());
        if dice.bool() {
            nodes.iter().for_each(|node| self.0.machines.borrow()[node].disk.kill_after_syncs(dice.u64(..3)));
            sleep(Duration::from_millis(dice.u64(1..25))).await;
        }
        for node in nodes {
            self.crash(node);
            // Whatever it made of its dying disk, nobody would have seen.
            self.0.endings.borrow_mut().remove(&node);
        }
    }

    async fn bounce(&self, nodes: &[u8], dice: &mut Rng) -> String {
        let victims: Vec<u8> = (0..dice.usize(2..=5)).map(|_| pick(nodes, dice)).collect();
        for &node in &victims {
            self.cut_power(&[node], dice).await;
            sleep(Duration::from_millis(dice.u64(..5))).await;
            // On a full disk it may not start. It has to once that is mended.
            if let Err(failure) = self.revive(node) {
                tracing::info!("{failure}");
            }
            sleep(Duration::from_millis(dice.u64(..25))).await;
        }
        format!("of {victims:?}")
    }

    /// The manifest and the log are read only at a start, so for those the node is stopped.
    async fn corrupt(&self, node: u8, place: Place, dice: &mut Rng) -> String {
        if place != Place::Log {
            let _ = timeout(Duration::from_secs(1), self.call(node, Route::Flush, json!({}))).await;
        }
        if place != Place::Table {
            self.crash(node);
        }
        let flipped = flip_in(&self.0.machines.borrow()[&node].disk, place, dice);
        format!("of {} on {node}", flipped.expect("the disk is alive"))
    }
}
