//! Starts queued tasks, and takes a change through its steps or back.
//!
//! The steward is the member with the lowest id that is up. That only saves work: each of its steps
//! is proposed for the very epoch that it judged, so any number of stewards are safe, and a voter
//! acts as one whenever nothing has happened for a while.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use gyre_ring::HostId;
use tokio::time::{Instant, timeout};

use super::change::running;
use super::{Action, Change, Refusal, Reports, State, Step, Task, plan};
use crate::cluster::{Edit, Epoch, Metadata, View};
use crate::core::Core;
use crate::host::Priority;

/// It looks again this soon at first, and ever more rarely up to the second value.
const POLL: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(100)];
const STAND_IN: Duration = Duration::from_secs(10);
/// A source that is down or failing for so long is done without. That takes more copying, so a restart is waited for.
const ABSENT: Duration = Duration::from_secs(10);
/// A change that cannot go on for so long is given up.
const GIVE_UP: Duration = Duration::from_secs(30);

/// Remembers since when each of some things has held without a break.
struct Spells<K>(BTreeMap<K, Instant>);

impl<K: Ord + Copy> Spells<K> {
    /// Notes what holds now, and returns those of them that have held for `long`.
    fn longer_than(&mut self, long: Duration, now: impl IntoIterator<Item = K>) -> Vec<K> {
        self.0 = now
            .into_iter()
            .map(|key| (key, self.0.get(&key).copied().unwrap_or_else(Instant::now)))
            .collect();
        self.0.iter().filter(|(_, since)| since.elapsed() >= long).map(|(&key, _)| key).collect()
    }
}

/// By task.
type Refusals = Vec<(u64, Refusal)>;

struct Steward<'a> {
    core: &'a Rc<Core>,
    down: Spells<HostId>,
    /// Queued tasks that are refused for now.
    held: Spells<u64>,
    /// The step, while it cannot go on.
    stuck: Spells<Epoch>,
    /// The epoch and the down nodes for which no queued task could be planned, and why not.
    refused: Option<((Epoch, Vec<HostId>), Refusals)>,
}

impl Core {
    pub(crate) async fn carry_on_changes(self: &Rc<Self>) -> ! {
        let node = &self.node;
        let has_work = || {
            let view = node.view();
            let Metadata { tasks, voters, change, .. } = &*view.metadata;
            let is_due = change.is_some()
                || tasks.iter().any(|task| !task.has_ended())
                || view.metadata.best_voters(|id| node.is_up(id)) != *voters;
            (is_due && view.me.is_some()).then_some(view)
        };
        let (mut steward, mut seen) = (None, (Epoch::default(), Instant::now()));
        loop {
            if has_work().is_none() {
                steward = None;
            }
            let view = node.until(has_work).await;
            let metadata = &view.metadata;
            if seen.0 != metadata.epoch || steward.is_none() {
                seen = (metadata.epoch, Instant::now());
            }
            let steward = steward.get_or_insert_with(|| Steward {
                core: self,
                down: Spells(BTreeMap::new()),
                held: Spells(BTreeMap::new()),
                stuck: Spells(BTreeMap::new()),
                refused: None,
            });
            let first = metadata.joined().map(|member| member.node.id).find(|&id| node.is_up(id));
            if first == Some(node.id) || (metadata.voters.contains(&node.id) && seen.1.elapsed() > STAND_IN) {
                steward.act(&view).await;
            }
            let moved_on = node.until(|| (node.view().metadata.epoch != metadata.epoch).then_some(()));
            let _ = timeout((seen.1.elapsed() / 8).clamp(POLL[0], POLL[1]), moved_on).await;
        }
    }
}

impl Steward<'_> {
    async fn act(&mut self, view: &Arc<View>) {
        let metadata = &view.metadata;
        let edits = match &metadata.change {
            Some(change) => self.advance(view, change, &self.core.reports(metadata).await),
            None => match self.unswept(metadata).await {
                None => Vec::new(),
                Some(failures) if metadata.tasks.iter().any(|task| task.state == State::Cleaning) => {
                    let cleaning = metadata.tasks.iter().filter(|task| task.state == State::Cleaning);
                    cleaning.map(|task| task.becomes(State::Done(failures.first().cloned()))).collect()
                }
                Some(_) => self.begin(metadata).await,
            },
        };
        if edits.is_empty() {
            return;
        }
        let only_then = |now: &Arc<View>| {
            Ok((if now.metadata.epoch == metadata.epoch { edits.clone() } else { Vec::new() }, ()))
        };
        if let Err(error) = self.core.propose(only_then).await {
            tracing::debug!("cannot take the next step of a change: {error}");
        }
    }

    /// Why nodes have failed to free their space, or `None` while any is still at it. Those that are
    /// down do so when they are back.
    async fn unswept(&self, metadata: &Metadata) -> Option<Vec<String>> {
        let (reports, mut failures) = (self.core.reports(metadata).await, Vec::new());
        for member in metadata.joined().filter(|member| self.core.node.is_up(member.node.id)) {
            // One that cannot even store the epoch is not waited for, or nothing could ever remove it.
            let report = reports.get(&member.node.id).filter(|report| report.swept < Some(metadata.fence));
            if let Some(report) = report {
                let cause = report.sweep_failure.as_ref()?;
                failures
                    .push(format!("{} has not freed its space, and goes on trying: {cause}", member.name()));
            }
        }
        Some(failures)
    }

    /// Starts the first queued task that can be done, or fails those that cannot.
    async fn begin(&mut self, metadata: &Arc<Metadata>) -> Vec<Edit> {
        let node = &self.core.node;
        let voters = metadata.best_voters(|id| node.is_up(id));
        if voters != metadata.voters && metadata.tasks.iter().all(Task::has_ended) {
            return vec![Edit::Voters(voters)];
        }
        let state = (metadata.epoch, node.down());
        let refusals = match self.refused.take() {
            Some((known, refusals)) if known == state => refusals,
            _ => {
                let (metadata, down) = (metadata.clone(), state.1.clone());
                match node.offload(Priority::Urgent, move |_| start_next(&metadata, &down)).await {
                    Ok(edits) => return edits,
                    Err(refusals) => refusals,
                }
            }
        };
        let overdue = self.held.longer_than(GIVE_UP, refusals.iter().map(|(task, _)| *task));
        let failed = refusals.iter().filter(|(task, refusal)| !refusal.may_pass() || overdue.contains(task));
        let edits = failed.flat_map(|(id, refusal)| {
            let task = metadata.tasks.iter().find(|task| task.id == *id).expect("it was queued");
            task.abandon(State::Failed(refusal.to_string()))
        });
        let edits = edits.collect();
        self.refused = Some((state, refusals));
        edits
    }

    fn advance(&mut self, view: &View, change: &Change, reports: &Reports) -> Vec<Edit> {
        let (metadata, node) = (&view.metadata, &self.core.node);
        let down = node.down();
        let adopters = |epoch| {
            view.indices_of(reports.iter().filter(|(_, report)| report.adopted >= epoch).map(|(&id, _)| id))
        };
        if change.step == Step::Switch {
            let adopted = adopters(metadata.fence);
            let waits = view.each_move(&down, |rules, range, _| {
                rules.may_retire(range, &adopted).then_some(()).ok_or(())
            });
            return if waits.is_ok() { change.finish(metadata, |id| node.is_up(id)) } else { Vec::new() };
        }

        let copies = reports.values().map(|report| &report.copy).filter(|copy| copy.step == metadata.fence);
        let failing = copies.clone().flat_map(|copy| &copy.failing);
        let gone = self.down.longer_than(ABSENT, down.iter().chain(failing).copied());
        let unfit = reports.iter().find(|(_, report)| !report.is_fit_to_gain);
        let adopted = adopters(change.id);
        let may_copy = |absent: &[HostId]| {
            let ready = view
                .each_move(absent, |rules, range, _| rules.may_copy(range, &adopted).then_some(()).ok_or(()));
            ready.is_ok() && unfit.is_none()
        };
        let objection = |absent| view.shipments(absent).err().map(|refusal| refusal.to_string());
        let (next, obstacle) = match &change.step {
            Step::Copy { absent } => {
                let waiting = waited_for(view, absent, reports);
                let is_hindered = objection(absent).is_some()
                    || gone.iter().any(|id| waiting.contains(id) && !absent.contains(id));
                let next = match waiting.is_empty() {
                    true => Some(Step::Switch),
                    false => (is_hindered && may_copy(&gone)).then(|| Step::Copy { absent: gone.clone() }),
                };
                let failure = copies.clone().find_map(|copy| copy.obstacles.values().next().cloned());
                (next, objection(absent).or(failure))
            }
            _ => {
                let laggards = view.ring().indices().iter().filter(|node| !adopted.contains(node));
                let laggards: Vec<_> = laggards.map(|&node| view.id_of(node)).collect();
                let obstacle = match unfit {
                    Some((&id, report)) => {
                        let cause = report.sweep_failure.as_deref().unwrap_or_default();
                        format!(
                            "{} cannot erase the ranges that it is to gain: {cause}",
                            metadata.name_of(id)
                        )
                    }
                    None => format!(
                        "{} did not take up the change; see the log there",
                        metadata.names_of(&laggards)
                    ),
                };
                (may_copy(&gone).then(|| Step::Copy { absent: gone.clone() }), Some(obstacle))
            }
        };
        let obstacle = objection(&down).or(obstacle);
        // A node that joins with nothing to copy must still be there, or drivers would be told of a dead one.
        let lost = change.nodes.keys().find(|id| !metadata.members[id].joined && down.contains(id));
        let obstacle = lost.map(|&id| Refusal::ReceiverDown(metadata.name_of(id)).to_string()).or(obstacle);
        if let Some(step) = next.filter(|_| lost.is_none()) {
            let bytes: u64 = copies.map(|copy| copy.bytes).sum();
            let counted = running(metadata)
                .map(|task| Edit::PutTask(Task { bytes: task.bytes + bytes, ..task.clone() }));
            return counted.chain([Edit::Step(step)]).collect();
        }
        if self.stuck.longer_than(GIVE_UP, obstacle.as_ref().map(|_| metadata.fence)).is_empty() {
            return Vec::new();
        }
        // Nodes that joined together with one that is lost get another try.
        let is_innocent =
            |task: &Task| lost.is_some() && task.action.joiner().is_some_and(|id| !down.contains(&id));
        let failed = State::Failed(obstacle.unwrap_or_default());
        Change::roll_back(metadata, |task| if is_innocent(task) { State::Queued } else { failed.clone() })
    }
}

/// The nodes that have yet to receive something, and their sources.
fn waited_for(view: &View, absent: &[HostId], reports: &Reports) -> Vec<HostId> {
    let Ok(shipments) = view.shipments(absent) else {
        return view.metadata.members.keys().copied().collect();
    };
    let has_all = |id| {
        let copy = reports.get(&id).map(|report| &report.copy);
        copy.is_some_and(|copy| copy.step == view.metadata.fence && copy.copied == copy.wanted)
    };
    let open = shipments
        .iter()
        .map(|shipment| &shipment.transfer)
        .filter(|transfer| !has_all(view.id_of(transfer.to)));
    let mut nodes: Vec<_> = open
        .flat_map(|transfer| transfer.from.iter().chain([&transfer.to]))
        .map(|&node| view.id_of(node))
        .collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

/// The edits that begin the first queued task that can be done, with all others of its kind that can
/// go with it. Or why none can.
fn start_next(metadata: &Metadata, down: &[HostId]) -> Result<Vec<Edit>, Refusals> {
    let queued: Vec<&Task> = metadata.tasks.iter().filter(|task| task.state == State::Queued).collect();
    let mut refusals = Vec::new();
    for (place, &task) in queued.iter().enumerate() {
        // The last ALTER of a keyspace must be the last to take effect.
        if task.action.keyspace().is_some()
            && queued[..place].iter().any(|earlier| earlier.action.keyspace() == task.action.keyspace())
        {
            continue;
        }
        let goes_with = |other: &&Task| match (&task.action, &other.action) {
            (Action::Join(_), Action::Join(node)) => !down.contains(node),
            (Action::Decommission(_), Action::Decommission(_)) => true,
            _ => false,
        };
        let together: Vec<_> = queued.iter().copied().filter(goes_with).collect();
        let try_with = |tasks: &[&Task]| {
            let (change, _) = plan(metadata, tasks, down)?;
            Ok(tasks.iter().map(|task| task.becomes(State::Running)).chain([Edit::Begin(change)]).collect())
        };
        let several = (together.len() > 1 && together[0] == task).then(|| try_with(&together).ok()).flatten();
        match several.map_or_else(|| try_with(&[task]), Ok) {
            Ok(edits) => return Ok(edits),
            Err(refusal) => refusals.push((task.id, refusal)),
        }
    }
    Err(refusals)
}
