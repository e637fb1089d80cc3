//! The time of day, as far as the node's peers bear it out.
//!
//! The node counts on from the last reading of the wall clock that it trusted, so a jump of that clock
//! stamps, expires and purges nothing. It follows a jump once its peers' clocks agree. While they do not,
//! it says so and stamps no writes (scylladb#10966).

use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use gyre_storage::Seconds;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::cluster::Member;
use crate::core::Core;
use crate::link::{Answer, Control, Reply};

/// How far a clock may be from its peers'.
pub(crate) const MOST_SKEW: Duration = Duration::from_secs(2);
const SKEW_MICROS: i64 = MOST_SKEW.as_micros() as i64;
/// The largest step that is followed without asking them.
const STEP_MICROS: i64 = 500_000;
const TICK: Duration = Duration::from_secs(1);
/// While all is well, peers are asked once in so many ticks.
const CALM_TICKS: u32 = 10;
const WITNESSES: usize = 4;

pub(crate) struct WallClock {
    began: Instant,
    /// The time at `began`, in microseconds.
    origin: AtomicI64,
    /// By how much the wall clock is ahead, if it is wrong. Else 0.
    skew: AtomicI64,
    /// A peer whose clock is far from this one, when no majority says which is right.
    dissent: Mutex<Option<String>>,
    /// Whether any peer has been asked since the start, with a clear result.
    is_witnessed: AtomicBool,
    peer_is_up: Notify,
}

impl WallClock {
    pub fn new(micros: i64) -> Self {
        Self {
            began: Instant::now(),
            origin: micros.into(),
            skew: 0.into(),
            dissent: Mutex::new(None),
            is_witnessed: false.into(),
            peer_is_up: Notify::new(),
        }
    }

    #[inline]
    pub fn micros(&self) -> i64 {
        self.origin.load(Relaxed) + self.began.elapsed().as_micros() as i64
    }

    pub fn seconds(&self) -> Seconds {
        Seconds(self.micros().max(0) as u64 / 1_000_000)
    }

    pub fn check_soon(&self) {
        self.peer_is_up.notify_one();
    }

    fn set(&self, micros: i64) {
        self.origin.fetch_add(micros - self.micros(), Relaxed);
    }

    /// How it is wrong, if it is.
    #[inline]
    pub fn fault(&self) -> Option<String> {
        Some(self.skew.load(Relaxed)).filter(|&skew| skew != 0).map(describe)
    }

    pub fn problem(&self) -> Option<String> {
        let fault =
            self.fault().map(|fault| format!("its clock is {fault} its peers', so it stamps no writes"));
        fault.or_else(|| self.dissent.lock().clone())
    }
}

#[cold]
fn describe(skew: i64) -> String {
    format!("{:.1} s {}", skew.unsigned_abs() as f64 / 1e6, if skew > 0 { "ahead of" } else { "behind" })
}

impl Core {
    pub(crate) async fn watch_clock(self: &Rc<Self>) -> ! {
        let (host, wall) = (&self.node.host, &self.node.wall);
        let mut calm = 0;
        loop {
            let has_new_witness = timeout(TICK, wall.peer_is_up.notified()).await.is_ok();
            let now = host.now_micros();
            calm += 1;
            if has_new_witness
                || calm >= CALM_TICKS
                || wall.skew.load(Relaxed) != 0
                || (now - wall.micros()).abs() > STEP_MICROS
            {
                self.check_clock().await;
                calm = 0;
            } else {
                wall.set(now);
            }
        }
    }

    /// Compares the wall clock with those of a few peers.
    pub(crate) async fn check_clock(self: &Rc<Self>) {
        let (node, metadata) = (&self.node, self.node.view().metadata.clone());
        let (wall, step) = (&node.wall, || node.host.now_micros() - node.wall.micros());
        let peers = || metadata.joined().filter(|member| member.node.id != node.id);
        let mut witnesses: Vec<_> = peers().filter(|member| node.is_up(member.node.id)).collect();
        let first = node.host.random() as usize % witnesses.len().max(1);
        witnesses.rotate_left(first);
        witnesses.truncate(WITNESSES);

        // By how much this clock is ahead at least, or behind at least.
        let lead_over = async |member: &Member| {
            let before = node.host.now_micros();
            let reply = self.ask(member.peer(), &metadata, Control::Time, TICK).await;
            let Answer::Time(theirs) = reply.and_then(Reply::into_answer)? else { return None };
            let (least, most) =
                (before.saturating_sub(theirs), node.host.now_micros().saturating_sub(theirs));
            Some((least.max(0).min(most.max(least)), member.name()))
        };
        let step_before = step();
        let mut leads: Vec<_> =
            join_all(witnesses.into_iter().map(lead_over)).await.into_iter().flatten().collect();
        let step = step();
        if (step - step_before).abs() > STEP_MICROS {
            return;
        }
        let is_unwitnessed = leads.is_empty() && peers().next().is_some();
        leads.push((0, String::new()));
        leads.sort_unstable();
        let middle = [&leads[(leads.len() - 1) / 2], &leads[leads.len() / 2]];
        let lead = 0.clamp(middle[0].0, middle[1].0);
        let dissent = middle.into_iter().find(|(lead, _)| lead.saturating_abs() > SKEW_MICROS);

        let (before, was) = (wall.problem(), wall.micros());
        if lead.saturating_abs() > SKEW_MICROS {
            wall.set(node.host.now_micros().saturating_sub(lead));
            wall.skew.store(lead, Relaxed);
        } else if step.abs() > SKEW_MICROS && (is_unwitnessed || dissent.is_some()) {
            wall.skew.store(step, Relaxed);
        } else {
            wall.set(node.host.now_micros());
            wall.skew.store(0, Relaxed);
        }
        // What it stamped while it was ahead of its peers unawares must not hold its later stamps ahead too.
        let is_first = leads.len() > 1 && dissent.is_none() && !wall.is_witnessed.swap(true, Relaxed);
        if was - wall.micros() > SKEW_MICROS && (is_first || lead > SKEW_MICROS) {
            node.clock.rewind(wall.micros());
        }
        *wall.dissent.lock() =
            dissent.map(|(lead, peer)| format!("its clock is {} that of {peer}", describe(*lead)));
        match (before, wall.problem()) {
            (None, Some(problem)) => tracing::error!("set this node's clock: {problem}"),
            (Some(_), None) => tracing::info!("this node's clock agrees with its peers' again"),
            _ => {}
        }
    }
}
