//! What operators do to the ring: see a plan, queue it, cancel it, and recover from a lost majority.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use gyre_ring::HostId;

use super::{Action, Change, Forecast, Refusal, State, Step, Task, plan};
use crate::cluster::{ClusterId, Edit, Entry, Epoch, Metadata};
use crate::core::Core;
use crate::error::RequestError;
use crate::host::Priority;
use crate::link::{Answer, Control, Reply};

const ROLL_CALL: Duration = Duration::from_secs(3);
/// A forced epoch skips so far ahead that lost voters who come back take it for the newer.
const LEAP: u64 = 1_000_000;

impl Core {
    /// What `action` would do once the change that is under way, if any, has ended.
    pub(crate) async fn forecast(self: &Rc<Self>, action: &Action) -> Result<Forecast, RequestError> {
        // A node that died a moment ago may not have been missed yet, nor one that is back been seen.
        let known = self.node.view().metadata.clone();
        join_all(known.members.values().map(|member| self.check_on(member))).await;
        let mut metadata = self.node.view().metadata.clone();
        let (reports, down) = (self.reports(&metadata).await, self.node.down());
        if let Some(change) = &metadata.change {
            let edits = match action {
                Action::Remove { .. } if change.step != Step::Switch => {
                    Change::roll_back(&metadata, |_| State::Cancelled)
                }
                _ => change.finish(&metadata, |_| true),
            };
            metadata = Arc::new(metadata.after(&Entry { id: 0, edits }));
        }
        let task = Task::queued(&metadata, action.clone());
        let work = move |_: &_| Forecast::new(plan(&metadata, &[&task], &down)?.1, &down, &reports);
        Ok(self.node.offload(Priority::Urgent, work).await?)
    }

    /// Returns the task's id.
    pub(crate) async fn queue(self: &Rc<Self>, action: &Action) -> Result<u64, RequestError> {
        let queued = self.propose(|view| {
            let task = Task::queued(&view.metadata, action.clone());
            Ok((vec![Edit::PutTask(task.clone())], task.id))
        });
        match (queued.await, action) {
            (Err(RequestError::NoMajority(_)), Action::Remove { nodes, accept_loss, forced: true }) => {
                self.secede(nodes, *accept_loss).await
            }
            (Err(RequestError::NoMajority(_)), Action::Remove { .. }) => Err(Refusal::NeedsForce.into()),
            (queued, _) => queued,
        }
    }

    pub(crate) async fn cancel(self: &Rc<Self>, id: u64) -> Result<(), RequestError> {
        self.propose(|view| {
            let metadata = &view.metadata;
            let task = metadata.tasks.iter().find(|task| task.id == id).ok_or(Refusal::NoSuchTask(id))?;
            let edits = match (&task.state, &metadata.change) {
                (State::Cancelled, _) => Vec::new(),
                (State::Queued, _) => task.abandon(State::Cancelled).collect(),
                (State::Running, Some(change)) if change.step != Step::Switch => Change::roll_back(
                    metadata,
                    |task| if task.id == id { State::Cancelled } else { State::Queued },
                ),
                _ => return Err(Refusal::TooLate(id).into()),
            };
            Ok((edits, ()))
        })
        .await
    }

    /// Goes on without the `lost` voters under a new cluster id, from the newest epoch that any survivor
    /// has stored or accepted.
    async fn secede(self: &Rc<Self>, lost: &[HostId], accept_loss: bool) -> Result<u64, RequestError> {
        let survivors = |metadata: &Metadata| -> Vec<_> {
            metadata.members.values().filter(|member| !lost.contains(&member.node.id)).cloned().collect()
        };
        let known = survivors(&self.node.view().metadata);
        join_all(known.iter().map(|member| self.fetch(member.peer()))).await;
        let stored = self.node.view().metadata.clone();
        let (others, mut accepted) = (survivors(&stored), Vec::new());
        let mut replies = self.ask_each(others.iter(), &stored, &Control::Accepted, ROLL_CALL);
        while let Some((member, reply)) = replies.next().await {
            match reply.and_then(Reply::into_answer) {
                Some(Answer::Accepted(proposal)) => accepted.extend(proposal),
                _ if member.joined => return Err(Refusal::Unheard(member.name()).into()),
                _ => {}
            }
        }
        let newest = accepted.iter().max_by_key(|proposal| proposal.ballot);
        let mut base =
            newest.map_or_else(|| Metadata::clone(&stored), |proposal| stored.after(&proposal.value));

        if let Some(change) = &base.change {
            let edits = match change.step {
                Step::Switch => change.finish(&base, |id| !lost.contains(&id)),
                _ => Change::roll_back(&base, |_| State::Queued),
            };
            base = base.after(&Entry { id: self.node.host.random(), edits });
        }
        base.epoch = Epoch((base.epoch.0 / LEAP + 1) * LEAP - 1);
        base.former.insert(0, std::mem::replace(&mut base.cluster, ClusterId::new(self.node.host.random())));
        base.voters.retain(|voter| !lost.contains(voter));
        let voters = base.best_voters(|id| !lost.contains(&id));
        if voters.is_empty() {
            return Err(Refusal::NoHolder.into());
        }
        // The change that was just finished may have dropped some of them.
        let nodes: Vec<_> = lost.iter().copied().filter(|id| base.members.contains_key(id)).collect();
        let task = Task::queued(&base, Action::Remove { nodes, accept_loss, forced: true });
        let edits = vec![Edit::Voters(voters), Edit::PutTask(task.clone())];
        let forced = Arc::new(base.after(&Entry { id: self.node.host.random(), edits }));
        self.adopt(forced.clone()).await;
        self.reports(&forced).await;
        if self.position().0 == forced.cluster { Ok(task.id) } else { Err(RequestError::Undecided) }
    }
}
