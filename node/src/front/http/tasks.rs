//! Changes of the ring, as tasks that can be planned, started, watched and cancelled on any node.

use std::collections::BTreeMap;
use std::rc::Rc;

use gyre_ring::{HostId, NodeIndex, Token, Weight};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::{Api, ApiError};
use crate::cluster::Metadata;
use crate::config::check_place;
use crate::core::Core;
use crate::error::RequestError;
use crate::movement::{Action, Forecast, Refusal, Reports, State, Step, Task};
use crate::skew::{Measure, Relief};

/// As many as a node of weight 16 has.
const MOST_TOKENS: usize = 4096;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Change)]
struct Request {
    action: Verb,
    /// Addresses or host ids of members.
    #[serde(default)]
    nodes: Vec<String>,
    weight: Option<f64>,
    tokens: Option<Vec<Json>>,
    rack: Option<String>,
    /// For a rebalance: propose moves that even out this load. It must be a dry run.
    by: Option<By>,
    /// For a rebalance: the `moves` of such a proposal, to be carried out.
    moves: Option<Moves>,
    #[serde(default)]
    accept_loss: bool,
    #[serde(default)]
    force: bool,
    /// Only plan it.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, PartialEq, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Decommission,
    Remove,
    Weight,
    Move,
    Rebalance,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum By {
    Bytes,
    Requests,
}

/// For each host id, the tokens that it takes.
#[derive(Deserialize, Serialize, ToSchema)]
struct Moves(BTreeMap<String, Vec<String>>);

#[derive(Serialize, ToSchema)]
struct Proposal {
    moves: Moves,
    loads: Vec<NodeLoad>,
    /// The tokens of hot partitions that would get a range of their own.
    isolated: Vec<String>,
}

/// In bytes of table files, or in requests a second to the partitions that the node holds.
#[derive(Serialize, ToSchema)]
struct NodeLoad {
    address: String,
    before: f64,
    after: f64,
}

#[derive(Serialize, ToSchema)]
struct Started {
    /// Only for a rebalance by load.
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal: Option<Proposal>,
    plan: Plan,
    /// `null` after a dry run.
    #[schema(required)]
    task: Option<Progress>,
}

/// Its sizes go by table files, so they leave out what is still in memory.
#[derive(Serialize, ToSchema)]
struct Plan {
    bytes: u64,
    transfers: Vec<Transfer>,
    nodes: Vec<Share>,
}

#[derive(Serialize, ToSchema)]
struct Transfer {
    from: String,
    to: String,
    bytes: u64,
}

/// The fraction of all data that a node has a copy of.
#[derive(Serialize, ToSchema)]
struct Share {
    id: String,
    address: String,
    before: f64,
    after: f64,
    tokens_before: usize,
    tokens_after: usize,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Task)]
struct Progress {
    id: u64,
    action: &'static str,
    description: String,
    /// `queued`, `running`, `done`, `cancelled` or `failed`.
    state: &'static str,
    /// While it runs: `both rings`, `copy`, `switch` or `cleanup`.
    #[schema(required)]
    step: Option<&'static str>,
    /// Why it failed, or what may be holding it up.
    #[schema(required)]
    error: Option<String>,
    /// From 0 to 1.
    copied: f64,
    bytes: u64,
}

#[derive(Serialize, ToSchema)]
struct Tasks {
    tasks: Vec<Progress>,
}

impl Request {
    fn action(&self, metadata: &Metadata) -> Result<Action, RequestError> {
        let invalid = |error: &dyn std::fmt::Display| RequestError::invalid(error.to_string());
        let nodes = self.nodes.iter().map(|name| metadata.find(name).map(|member| member.node.id));
        let mut nodes = nodes.collect::<Result<Vec<HostId>, _>>()?;
        nodes.sort_unstable();
        nodes.dedup();
        if (self.accept_loss || self.force) && self.action != Verb::Remove {
            return Err(invalid(&"only remove takes accept_loss and force"));
        }
        match (self.by, &self.moves) {
            (None, None) => {}
            _ if self.action != Verb::Rebalance => return Err(invalid(&"only rebalance takes by and moves")),
            (Some(_), None) if self.dry_run => {}
            (None, Some(_)) => {}
            _ => {
                return Err(invalid(
                    &"by only proposes: ask with dry_run, and then send the proposal's moves without by",
                ));
            }
        }
        Ok(match (&self.action, &nodes[..], self.weight, &self.tokens, &self.rack) {
            (Verb::Decommission, [_, ..], None, None, None) => Action::Decommission(nodes),
            (Verb::Remove, [_, ..], None, None, None) => {
                Action::Remove { nodes, accept_loss: self.accept_loss, forced: self.force }
            }
            (Verb::Weight, &[node], Some(weight), None, None) => {
                Action::Reweigh(node, Weight::new(weight).map_err(|error| invalid(&error))?)
            }
            (Verb::Move, &[node], None, Some(tokens), None) if (1..=MOST_TOKENS).contains(&tokens.len()) => {
                Action::TakeTokens(node, tokens.iter().map(token).collect::<Result<_, _>>()?)
            }
            (Verb::Move, &[node], None, None, Some(rack)) => {
                check_place(rack).map_err(|error| invalid(&error))?;
                Action::ChangeRack(node, rack.clone())
            }
            (Verb::Rebalance, [], None, None, None) => match &self.moves {
                Some(moves) => Action::Reassign(moves.resolve(metadata)?),
                None => Action::Rebalance,
            },
            (Verb::Decommission | Verb::Remove, ..) => {
                return Err(invalid(&"this action takes just nodes, at least one"));
            }
            (Verb::Weight, ..) => return Err(invalid(&"weight takes one node and a weight")),
            (Verb::Move, ..) => {
                return Err(invalid(&format!(
                    "move takes one node, and a rack or up to {MOST_TOKENS} tokens"
                )));
            }
            (Verb::Rebalance, ..) => return Err(invalid(&"rebalance takes no nodes, and only by or moves")),
        })
    }
}

impl Moves {
    fn resolve(&self, metadata: &Metadata) -> Result<Vec<(HostId, Vec<Token>)>, RequestError> {
        if self.0.values().map(Vec::len).sum::<usize>() > MOST_TOKENS {
            return Err(RequestError::invalid(format!("a rebalance moves up to {MOST_TOKENS} tokens")));
        }
        let resolve = |(node, tokens): (&String, &Vec<String>)| {
            let tokens = tokens.iter().map(|text| token(&text.as_str().into())).collect::<Result<_, _>>()?;
            Ok((metadata.find(node)?.node.id, tokens))
        };
        self.0.iter().map(resolve).collect()
    }
}

impl Proposal {
    fn new(Relief { moves, loads, isolated }: &Relief, metadata: &Metadata) -> Self {
        let texts = |tokens: &[Token]| tokens.iter().map(|token| token.0.to_string()).collect();
        let mut loads = loads.clone();
        loads.sort_by_key(|(id, ..)| metadata.members.get(id).map(|member| member.addresses.link));
        let load = |(id, before, after)| NodeLoad { address: metadata.name_of(id), before, after };
        Self {
            moves: Moves(moves.iter().map(|(id, tokens)| (id.to_string(), texts(tokens))).collect()),
            loads: loads.into_iter().map(load).collect(),
            isolated: texts(isolated),
        }
    }
}

fn token(json: &Json) -> Result<Token, RequestError> {
    let token =
        json.as_i64().or_else(|| json.as_str()?.parse().ok()).map(Token).filter(|&token| token != Token::MIN);
    token.ok_or_else(|| {
        RequestError::invalid(format!("a token is a whole number from {} to {}", i64::MIN + 1, i64::MAX))
    })
}

impl Api {
    pub async fn start_task(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Json, ApiError> {
        self.run(body, start_task).await
    }

    pub async fn tasks(&self) -> Result<Json, ApiError> {
        self.look(tasks).await
    }

    pub async fn task(&self, id: u64) -> Result<Json, ApiError> {
        self.look(async move |core| task(&core, id).await).await
    }

    pub async fn cancel_task(&self, id: u64) -> Result<Json, ApiError> {
        self.look(async move |core| cancel_task(&core, id).await).await
    }
}

/// Plans a change of the ring, and queues it.
#[utoipa::path(
    post, path = "/v1/tasks", tag = "Changing the ring", request_body = Request,
    responses((status = 200, description = "It is queued, unless this is a dry run", body = Started))
)]
async fn start_task(core: Rc<Core>, request: Request) -> Result<Started, RequestError> {
    let view = core.node.view();
    view.me.ok_or(RequestError::NotServing)?;
    let (mut action, mut proposal) = (request.action(&view.metadata)?, None);
    if let Some(by) = request.by {
        let relief = core.relief(if let By::Bytes = by { Measure::Bytes } else { Measure::Requests }).await?;
        proposal = Some(Proposal::new(&relief, &view.metadata));
        action = Action::Reassign(relief.moves);
    }
    let plan = describe_plan(&core.forecast(&action).await?);
    let task = if request.dry_run { None } else { Some(task(&core, core.queue(&action).await?).await?) };
    Ok(Started { proposal, plan, task })
}

/// Lists the tasks that are open, and the last 64 that have ended.
#[utoipa::path(
    get, path = "/v1/tasks", tag = "Changing the ring",
    responses((status = 200, description = "Oldest first", body = Tasks))
)]
async fn tasks(core: Rc<Core>) -> Result<Tasks, RequestError> {
    Ok(Tasks { tasks: describe_tasks(&core, |_| true).await })
}

/// Cancels a task, which is possible until its switch.
#[utoipa::path(
    delete, path = "/v1/tasks/{id}", tag = "Changing the ring", params(("id" = u64, Path)),
    responses((status = 200, description = "The task", body = Progress))
)]
async fn cancel_task(core: &Rc<Core>, id: u64) -> Result<Progress, RequestError> {
    core.cancel(id).await?;
    task(core, id).await
}

/// Tells how far a task has got.
#[utoipa::path(
    get, path = "/v1/tasks/{id}", tag = "Changing the ring", params(("id" = u64, Path)),
    responses((status = 200, description = "The task", body = Progress))
)]
async fn task(core: &Rc<Core>, id: u64) -> Result<Progress, RequestError> {
    if core.position().1.0 < id {
        core.refresh().await;
    }
    Ok(describe_tasks(core, |task| task.id == id).await.pop().ok_or(Refusal::NoSuchTask(id))?)
}

async fn describe_tasks(core: &Rc<Core>, wanted: impl Fn(&&Task) -> bool) -> Vec<Progress> {
    let metadata = core.node.view().metadata.clone();
    let tasks = metadata.tasks.iter().filter(&wanted);
    let is_active = tasks.clone().any(|task| matches!(task.state, State::Running | State::Cleaning));
    let reports = if is_active { core.reports(&metadata).await } else { Reports::new() };
    tasks.map(|task| describe_task(task, &metadata, &reports, &core.node.down())).collect()
}

fn describe_task(task: &Task, metadata: &Metadata, reports: &Reports, down: &[HostId]) -> Progress {
    let step = metadata.change.as_ref().map(|change| &change.step).filter(|_| task.state == State::Running);
    let copies = reports
        .values()
        .map(|report| &report.copy)
        .filter(|copy| step.is_some() && copy.step == metadata.fence);
    let (copied, wanted) =
        copies.clone().fold((0, 0), |sums, copy| (sums.0 + copy.copied, sums.1 + copy.wanted));
    let (state, fraction) = match (&task.state, step) {
        (State::Queued, _) => ("queued", 0.0),
        (State::Running, Some(Step::Switch)) | (State::Cleaning, _) => ("running", 1.0),
        (State::Running, _) => ("running", copied as f64 / wanted.max(1) as f64),
        (State::Done(_), _) => ("done", 1.0),
        (State::Cancelled, _) => ("cancelled", 0.0),
        (State::Failed(_), _) => ("failed", 0.0),
    };
    let error = match &task.state {
        State::Failed(reason) | State::Done(Some(reason)) => Some(reason.clone()),
        State::Queued | State::Running if !down.is_empty() && task.action.leavers() != down => {
            Some(format!("{} down", metadata.names_of(down)))
        }
        State::Running => copies.clone().find_map(|copy| copy.obstacles.values().next().cloned()),
        _ => None,
    };
    let bytes = task.bytes + copies.map(|copy| copy.bytes).sum::<u64>();
    Progress {
        id: task.id,
        action: task.action.name(),
        description: task.description.clone(),
        state,
        step: metadata.step().filter(|_| state == "running"),
        error,
        copied: fraction,
        bytes,
    }
}

fn describe_plan(Forecast { transfers, view }: &Forecast) -> Plan {
    let name = |id| view.metadata.name_of(id);
    let (before, after) = (view.shares(false), view.shares(true));
    let describe = |&index: &NodeIndex| {
        let tokens = view.rings().iter().map(|ring| ring.node(index).tokens.len()).collect::<Vec<_>>();
        Share {
            id: view.id_of(index).to_string(),
            address: view.member(index).name(),
            before: before[index.get()],
            after: after[index.get()],
            tokens_before: tokens[0],
            tokens_after: tokens[1],
        }
    };
    let mut nodes = view.ring().indices().to_vec();
    nodes.sort_by_key(|&node| view.member(node).addresses.link);
    let mut moved: Vec<_> = transfers.iter().collect();
    moved.sort_by_key(|((from, to), _)| [from, to].map(|id| view.metadata.members[id].addresses.link));
    let moved =
        moved.into_iter().map(|(&(from, to), &bytes)| Transfer { from: name(from), to: name(to), bytes });
    Plan {
        bytes: transfers.values().sum(),
        transfers: moved.collect(),
        nodes: nodes.iter().map(describe).collect(),
    }
}
