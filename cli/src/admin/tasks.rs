//! `gyre tasks`, and following a change of the ring to its end.
//!
//! The cluster carries a change out by itself, so losing sight of one does not stop it.

use std::collections::VecDeque;
use std::thread::sleep;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use serde::Deserialize;

use super::api::{Answer, Api, Target};
use super::{AdminError, percent};
use crate::terminal::{self, table};

const POLL: Duration = Duration::from_millis(50);
/// How long no node may know of a task before a watcher gives up.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    /// Show this task's progress until it ends
    #[arg(long, value_name = "ID", conflicts_with = "cancel")]
    watch: Option<u64>,
    /// Roll this task back, which is possible until its switch
    #[arg(long, value_name = "ID")]
    cancel: Option<u64>,
    #[command(flatten)]
    target: Target,
    /// Print what /v1/tasks returns
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Tasks {
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
pub struct Task {
    pub id: u64,
    description: String,
    state: String,
    step: Option<String>,
    error: Option<String>,
    copied: f64,
    bytes: u64,
}

impl Task {
    pub fn outcome(&self) -> Result<(), AdminError> {
        match &*self.state {
            "done" => Ok(()),
            "cancelled" => Err(AdminError::Cancelled(self.id)),
            _ => Err(AdminError::Failed { id: self.id, reason: self.error.clone().unwrap_or_default() }),
        }
    }

    fn has_ended(&self) -> bool {
        !matches!(&*self.state, "queued" | "running")
    }

    fn progress(&self) -> String {
        let Task { id, description, state, step, error, copied, bytes } = self;
        let obstacle = error.as_ref().filter(|_| state != "failed").map(|error| format!("; {error}"));
        format!(
            "Task {id} ({description}): {}, {} copied ({}){}",
            step.as_ref().unwrap_or(state),
            percent(*copied),
            ByteSize(*bytes),
            obstacle.unwrap_or_default()
        )
    }
}

impl Options {
    pub fn run(&self) -> Result<(), AdminError> {
        let api = self.target.api()?;
        let Some(id) = self.watch.or(self.cancel) else {
            return api.get("tasks", None)?.print(self.json, |Tasks { tasks }| list(tasks));
        };
        let watch = Watch::through(api)?;
        // Also refuses an unknown id at once, which a watcher would wait for.
        let route = format!("tasks/{id}");
        let _: Answer<Task> = if self.cancel.is_some() { api.delete(&route) } else { api.get(&route, None) }?;
        let ended = watch.until_ended(id)?;
        let outcome = ended.value.outcome();
        ended.print(self.json, |task| list(vec![task]))?;
        match outcome {
            Err(AdminError::Cancelled(_)) if self.cancel.is_some() => Ok(()),
            outcome => outcome,
        }
    }
}

fn list(tasks: Vec<Task>) -> String {
    let rows = tasks.into_iter().map(|task| {
        vec![
            task.id.to_string(),
            task.state,
            task.step.unwrap_or_else(|| "-".into()),
            percent(task.copied),
            ByteSize(task.bytes).to_string(),
            [Some(task.description), task.error].into_iter().flatten().collect::<Vec<_>>().join(": "),
        ]
    });
    table(&["ID", "State", "Step", "Copied", "Size", "Description"], &["ID", "Copied", "Size"], rows)
}

/// The nodes to ask about a task. The first is asked until it fails to answer.
pub struct Watch(VecDeque<Api>);

impl Watch {
    pub fn through(first: Api) -> Result<Watch, AdminError> {
        let members = first.cluster()?.value.nodes;
        let others = members.iter().filter(|member| member.up).map(|member| member.api());
        Ok(Watch([first].into_iter().chain(others.filter(|&api| api != first)).collect()))
    }

    /// Tells of each step, and of each twentieth of the copying.
    pub fn until_ended(mut self, id: u64) -> Result<Answer<Task>, AdminError> {
        let mut heard = Instant::now();
        let mut told = None;
        loop {
            match self.0[0].get::<Task>(&format!("tasks/{id}"), None) {
                Ok(answer) => {
                    heard = Instant::now();
                    let task = &answer.value;
                    let news = (
                        task.state.clone(),
                        task.step.clone(),
                        task.error.clone(),
                        (task.copied * 20.0) as u8,
                    );
                    if told.as_ref() != Some(&news) {
                        terminal::tell(task.progress());
                        told = Some(news);
                    }
                    if task.has_ended() {
                        return Ok(answer);
                    }
                }
                Err(last) if heard.elapsed() > PATIENCE => {
                    return Err(AdminError::OutOfSight { id, last: last.into() });
                }
                // The node has left, or has not yet heard of the task.
                Err(_) => self.0.rotate_left(1),
            }
            sleep(POLL);
        }
    }
}
