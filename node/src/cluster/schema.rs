//! Runs a schema statement as an entry in the metadata.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use gyre_query::{SchemaChange, SchemaStatement};
use gyre_ring::change::can_act_alone;
use gyre_ring::{Consistency, HostId, Placement, Shortfall};
use tokio::time::{sleep, timeout};

use super::{Edit, Layout, View};
use crate::core::Core;
use crate::error::RequestError;
use crate::front::SchemaOutcome;
use crate::movement::{Action, Alteration, Refusal, State, Task, automatic_replication, plan};

/// Drivers give up on a statement after ten seconds or so.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(50);

/// What is left to wait for once the voters have decided.
enum Sequel {
    Nothing,
    /// The task that moves a keyspace's data.
    Task(u64),
    /// The replicas of this table, which was truncated.
    Truncation(u128),
}

impl Core {
    pub(crate) async fn change_schema(
        self: &Rc<Self>,
        statement: &SchemaStatement,
    ) -> Result<SchemaOutcome, RequestError> {
        let random = self.node.host.random();
        let decide = |view: &Arc<View>| {
            let schema = &view.metadata.promised_schema();
            let datacenters: Vec<_> = view.ring().datacenters().iter().map(String::as_str).collect();
            let Some(mut change) = statement.evaluate(schema, &datacenters, random)? else {
                return Ok((Vec::new(), (None, Sequel::Nothing)));
            };
            if let SchemaChange::PutKeyspace { replication, automatic: true, .. } = &mut change {
                *replication = automatic_replication(view.rings()[0].nodes());
            }
            let event = change.event(schema);
            let (edit, sequel) = edit_for(view, change, &self.node.down())?;
            Ok((vec![edit], (event, sequel)))
        };
        let (event, sequel) = self.propose(decide).await?;
        let warning = match sequel {
            Sequel::Nothing => None,
            Sequel::Task(task) => self.await_task(task).await?,
            Sequel::Truncation(table) => {
                timeout(PATIENCE, self.await_replicas(table)).await.map_err(|_| RequestError::Undecided)?;
                None
            }
        };
        Ok(SchemaOutcome { event, warning })
    }

    /// Returns a warning if the task takes too long to wait for.
    async fn await_task(&self, task: u64) -> Result<Option<String>, Refusal> {
        let outcome = self.node.until(|| {
            let metadata = &self.node.view().metadata;
            match metadata.tasks.iter().find(|known| known.id == task).map(|task| &task.state) {
                Some(State::Queued | State::Running) => None,
                Some(State::Failed(reason)) => Some(Err(Refusal::Failed(reason.clone()))),
                Some(State::Cancelled) => Some(Err(Refusal::Failed("it was cancelled".into()))),
                Some(State::Cleaning | State::Done(_)) | None => Some(Ok(None)),
            }
        });
        timeout(PATIENCE, outcome).await.unwrap_or_else(|_| {
            let hint = format!("`gyre tasks --watch {task}` waits for that");
            Ok(Some(format!("the new replication takes effect once its data has moved; {hint}")))
        })
    }

    /// Replicas that have not heard of a truncation would go on serving the old rows, and take writes
    /// that are then discarded. So it is acknowledged only when they are too few for any quorum.
    async fn await_replicas(self: &Rc<Self>, table: u128) {
        let epoch = self.position().1;
        loop {
            let view = self.node.view();
            let reports = self.reports(&view.metadata).await;
            let has_heard = |id| reports.get(&id).is_some_and(|report| report.adopted >= epoch);
            if unheard_majority(&view, table, has_heard).is_none() {
                return;
            }
            sleep(POLL).await;
        }
    }
}

fn edit_for(view: &View, change: SchemaChange, down: &[HostId]) -> Result<(Edit, Sequel), RequestError> {
    let metadata = &view.metadata;
    if let Some(alteration) = alteration_that_moves(view, &change) {
        let task = Task::queued(metadata, Action::Replicate(alteration));
        if metadata.change.is_none() {
            plan(metadata, &[&task], down)?;
        }
        return Ok((Edit::PutTask(task.clone()), Sequel::Task(task.id)));
    }
    let sequel = match &change {
        SchemaChange::PutTable(new)
            if view.tables.get(&new.id).is_some_and(|old| old.storage != new.storage) =>
        {
            if let Some(count) = unheard_majority(view, new.id, |id| !down.contains(&id)) {
                return Err(RequestError::Unavailable { level: Consistency::EachQuorum, count });
            }
            Sequel::Truncation(new.id)
        }
        _ => Sequel::Nothing,
    };
    Ok((Edit::Schema(change), sequel))
}

/// If, for some range of a table, the replicas that have not heard could act alone: how many must hear.
fn unheard_majority(view: &View, table: u128, has_heard: impl Fn(HostId) -> bool) -> Option<Shortfall> {
    let heard = view.indices_of(view.metadata.members.keys().copied().filter(|&id| has_heard(id)));
    view.tables.get(&table)?.spread.layouts.iter().find_map(|Layout { replication, placement }| {
        view.ring().vnodes().iter().find_map(|&(token, _)| {
            let replicas = placement.replicas(token);
            let unheard: Vec<_> =
                replicas.iter().copied().filter(|replica| !heard.contains(replica)).collect();
            let received = replicas.len() - unheard.len();
            let required = replicas.len().div_ceil(2).max(received + 1);
            can_act_alone(&unheard, replicas, replication).then_some(Shortfall { required, received })
        })
    })
}

/// `None` if the change can take effect at once.
fn alteration_that_moves(view: &View, change: &SchemaChange) -> Option<Alteration> {
    let SchemaChange::PutKeyspace { name, replication, automatic: false, durable_writes } = change else {
        return None;
    };
    let is_pending =
        view.metadata.tasks.iter().any(|task| task.is_pending() && task.action.keyspace() == Some(name));
    let old = view.metadata.schema.keyspace(name);
    let old = old.filter(|old| is_pending || old.automatic || old.replication != *replication)?;
    let is_busy = view.metadata.tasks.iter().any(|task| !task.has_ended());
    let placed = |replication| Placement::new(view.ring(), replication);
    let moves =
        is_busy || (!old.tables.is_empty() && !placed(&old.replication).same_hosts(&placed(replication)));
    moves.then(|| Alteration {
        keyspace: name.clone(),
        replication: replication.clone(),
        durable_writes: *durable_writes,
    })
}
