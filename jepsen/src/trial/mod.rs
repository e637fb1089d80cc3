//! One run: form a cluster, put it through the episodes of a plan under load, let it heal, and check.
//!
//! Requests come in bursts around the moments at which a fault begins or ends, or the ring moves, since
//! that is where bugs are and a simulated request costs as much as a minute of rest.

mod audit;
mod operator;
mod plan;

use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use operator::Operator;
pub(crate) use plan::pick;
pub use plan::{Change, Episode, Menu, Plan};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use crate::checkers::progress;
use crate::clients::Clients;
use crate::cluster::{Cluster, Failure};
use crate::history::{History, Moment};

/// How long a cluster that is left alone may take to finish a change, or to converge.
const SETTLING: Duration = Duration::from_secs(300);

/// For a run by the clock: when its faults end, and how many requests it sends each second until then.
#[derive(Clone, Copy)]
pub struct Steady {
    pub time: Duration,
    pub rate: usize,
}

pub struct Trial {
    /// The seed and what it picked, in words.
    pub title: String,
    pub history: History,
    pub verdict: Result<(), Failure>,
}

impl fmt::Display for Trial {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}", self.title)?;
        self.history.events.iter().try_for_each(|event| writeln!(out, "{event}"))?;
        let answered = self.history.entries().filter(|(_, entry)| entry.fate().is_none()).count();
        writeln!(out, "{answered} of {} requests were answered", self.history.entries().count())?;
        match &self.verdict {
            Ok(()) => write!(out, "passed"),
            Err(failure) => write!(out, "FAILED: {failure}"),
        }
    }
}

/// Must be called within a `LocalSet`.
pub async fn run<C: Cluster>(cluster: &C, seed: u64, menu: &Menu<C::Fault>, steady: Option<Steady>) -> Trial {
    let mut dice = Rng::with_seed(seed).fork();
    let plan = menu.draw(&mut dice);
    let title = format!("seed {seed}: {} nodes, factor {}, {:?}", plan.nodes, plan.factor, plan.workloads);
    // Other keys fall in other ranges.
    let first_key = 100 * dice.i64(0..100);
    let clients = Clients::new(cluster.clone(), &plan.workloads, first_key, dice.fork());
    let healed = conduct(&clients, &plan, steady, dice).await;

    let history = clients.history().clone();
    // A broken promise says more than the stall that it may have caused.
    let kept =
        plan.workloads.iter().try_for_each(|workload| (workload.check)(&history.workloads[workload.name]));
    let verdict = kept.map_err(Failure::from).and(healed).and_then(|healed| Ok(progress(&history, healed)?));
    Trial { title, history, verdict }
}

/// Returns the moment at which the cluster had healed.
async fn conduct<C: Cluster>(
    clients: &Clients<C>,
    plan: &Plan<C::Fault>,
    steady: Option<Steady>,
    mut dice: Rng,
) -> Result<Moment, Failure> {
    let operator = Operator::found(clients.clone(), plan, dice.fork()).await?;
    let end = steady.map(|steady| Instant::now() + steady.time);
    if let Some(steady) = steady {
        spawn_local(keep_up(clients.clone(), steady));
    }
    let mut nemesis = Nemesis { clients, operator, dice, end };
    clients.burst(24, millis(300));
    sleep(millis(300)).await;
    for episode in plan.episodes.iter().take_while(|_| end.is_none_or(|end| Instant::now() < end)) {
        nemesis.play(episode).await?;
    }
    clients.finish().await;
    nemesis.operator.settle(true).await?;
    let healed = clients.now();
    let healing = clients.note(healed, "Converge".into(), String::new());
    let converged = audit::converge(clients).await;
    clients.prolong(healing);
    audit::resume(clients).await;
    converged?;
    nemesis.operator.reap()?;
    Ok(healed)
}

async fn keep_up<C: Cluster>(clients: Clients<C>, Steady { time, rate }: Steady) {
    let (began, second) = (Instant::now(), Duration::from_secs(1));
    while began.elapsed() + second < time {
        clients.burst(rate, second);
        sleep(second).await;
    }
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

struct Nemesis<'a, C> {
    clients: &'a Clients<C>,
    operator: Operator<C>,
    dice: Rng,
    end: Option<Instant>,
}

impl<C: Cluster> Nemesis<'_, C> {
    async fn play(&mut self, episode: &Episode<C::Fault>) -> Result<(), Failure> {
        let clients = self.clients;
        let (before, after) = if self.dice.bool() { (episode.change, None) } else { (None, episode.change) };
        let mut change = self.begin(before).await?;
        self.stir(24, 120).await;
        self.operator.reap()?;
        let mut faults = Vec::new();
        for &fault in &episode.faults {
            let (began, victims) = (clients.now(), clients.cluster().strike(fault, &mut self.dice).await?);
            faults.push(clients.note(began, format!("{fault:?}"), victims));
        }
        let outage = self.bounded(episode.outage);
        clients.burst(20, outage.min(Duration::from_secs(12)));
        change = change.or(self.begin(after).await?);
        self.wait(outage, episode.compacts).await;

        self.stir(12, 100).await;
        clients.cluster().mend()?;
        faults.into_iter().for_each(|fault| clients.prolong(fault));
        clients.burst(16, millis(pick(&[200, 1500, 4000], &mut self.dice)));
        if let Some(change) = change {
            self.operator.settle(false).await?;
            clients.prolong(change);
        }
        self.wait(self.bounded(episode.rest), episode.compacts).await;
        Ok(())
    }

    /// Returns at some moment of the change, with its event.
    async fn begin(&mut self, change: Option<Change>) -> Result<Option<usize>, Failure> {
        let Some(change) = change else { return Ok(None) };
        let event = self.operator.begin(change)?;
        if change != Change::Schema {
            self.operator.await_movement().await;
        }
        self.clients.burst(32, millis(400));
        sleep(millis(self.dice.u64(..150))).await;
        Ok(Some(event))
    }

    /// Begins a burst, and returns in the thick of it.
    async fn stir(&mut self, requests: usize, span: u64) {
        self.clients.burst(requests, millis(span));
        sleep(millis(self.dice.u64(span / 4..span * 3 / 4))).await;
    }

    /// A long wait has a compaction in the middle too, since a purge may take one before the repair and one after.
    async fn wait(&mut self, time: Duration, compacts: bool) {
        let parts = if time.as_secs() > 60 { 2 } else { 1 };
        for _ in 0..parts {
            sleep(time / parts).await;
            if compacts {
                self.operator.compact();
                sleep(millis(self.dice.u64(..400))).await;
            }
        }
    }

    fn bounded(&self, time: Duration) -> Duration {
        self.end.map_or(time, |end| time.min(end.saturating_duration_since(Instant::now())))
    }
}
