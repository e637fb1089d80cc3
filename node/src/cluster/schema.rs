//! Runs a schema statement as an entry in the metadata.

use std::rc::Rc;
use std::time::Duration;

use gyre_query::{Schema, SchemaChange, SchemaStatement};
use gyre_ring::Placement;

use super::{Edit, View};
use crate::core::Core;
use crate::error::RequestError;
use crate::front::SchemaOutcome;
use crate::movement::{Action, Alteration, Refusal, State, Task, automatic_replication, plan};

/// Drivers give up on a statement after ten seconds or so.
const PATIENCE: Duration = Duration::from_secs(5);

impl Core {
    pub(crate) async fn change_schema(
        self: &Rc<Self>,
        statement: &SchemaStatement,
    ) -> Result<SchemaOutcome, RequestError> {
        let random = self.node.host.random();
        let (event, task) = self
            .propose(|view| {
                let metadata = &view.metadata;
                let datacenters: Vec<_> = view.ring().datacenters().iter().map(String::as_str).collect();
                let Some(mut change) = statement.evaluate(&metadata.schema, &datacenters, random)? else {
                    return Ok((Vec::new(), (None, None)));
                };
                if let SchemaChange::PutKeyspace { replication, automatic: true, .. } = &mut change {
                    *replication = automatic_replication(view.rings()[0].nodes());
                }
                let event = change.event(&metadata.schema);
                let Some(alteration) = alteration_that_moves(view, &change) else {
                    return Ok((vec![Edit::Schema(change)], (event, None)));
                };
                let task = Task::queued(metadata, Action::Replicate(alteration));
                if metadata.change.is_none() {
                    plan(metadata, &[&task], &self.node.down())?;
                }
                Ok((vec![Edit::PutTask(task.clone())], (event, Some(task.id))))
            })
            .await?;
        let Some(task) = task else { return Ok(SchemaOutcome { event, warning: None }) };

        let outcome = self.node.until(|| {
            let metadata = &self.node.view().metadata;
            match metadata.tasks.iter().find(|known| known.id == task).map(|task| &task.state) {
                Some(State::Queued | State::Running) => None,
                Some(State::Failed(reason)) => Some(Err(Refusal::Failed(reason.clone()))),
                Some(State::Cancelled) => Some(Err(Refusal::Failed("it was cancelled".into()))),
                Some(State::Cleaning | State::Done) | None => Some(Ok(())),
            }
        });
        let warning = tokio::time::timeout(PATIENCE, outcome).await.ok().transpose()?.is_none().then(|| {
            format!("the new replication takes effect once its data has moved; `gyre tasks --watch {task}` waits for that")
        });
        Ok(SchemaOutcome { event, warning })
    }
}

/// `None` if the change can take effect at once.
fn alteration_that_moves(view: &View, change: &SchemaChange) -> Option<Alteration> {
    let SchemaChange::PutKeyspace { name, replication, automatic: false, durable_writes } = change else {
        return None;
    };
    let schema: &Schema = &view.metadata.schema;
    let old = schema.keyspace(name).filter(|old| old.automatic || old.replication != *replication)?;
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
