//! The commands that move data. Each shows its plan, asks, and returns when the work is done.

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::Answer;
use super::consent::Consent;
use super::tasks::{Task, Watch};
use super::{AdminError, percent};
use crate::terminal::{self, table};

#[derive(clap::Args)]
pub struct Decommission {
    /// An address or a host id
    #[arg(value_name = "NODE", required = true)]
    nodes: Vec<String>,
    #[command(flatten)]
    consent: Consent,
}

impl Decommission {
    pub fn run(&self) -> Result<(), AdminError> {
        self.consent.carry_out(json!({ "action": "decommission", "nodes": self.nodes }))
    }
}

#[derive(clap::Args)]
pub struct Remove {
    /// An address or a host id
    #[arg(value_name = "NODE", required = true)]
    nodes: Vec<String>,
    /// Recover from a majority of the voting nodes being lost for good
    #[arg(long)]
    force: bool,
    /// Go on even if too few replicas are left to be sure of every write
    #[arg(long)]
    accept_loss: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Remove {
    pub fn run(&self) -> Result<(), AdminError> {
        let Remove { nodes, force, accept_loss, consent } = self;
        consent.carry_out(
            json!({ "action": "remove", "nodes": nodes, "force": force, "accept_loss": accept_loss }),
        )
    }
}

#[derive(clap::Args)]
pub struct Reweigh {
    /// An address or a host id
    node: String,
    /// Its share in proportion to the others', which start at 1; with 0 it only routes
    #[arg(value_parser = weight, allow_negative_numbers = true)]
    weight: f64,
    #[command(flatten)]
    consent: Consent,
}

/// Checked here too, because JSON cannot carry every float to the node.
fn weight(text: &str) -> Result<f64, Box<dyn std::error::Error + Send + Sync>> {
    let weight = text.parse()?;
    gyre_ring::Weight::new(weight)?;
    Ok(weight)
}

impl Reweigh {
    pub fn run(&self) -> Result<(), AdminError> {
        self.consent.carry_out(json!({ "action": "weight", "nodes": [self.node], "weight": self.weight }))
    }
}

#[derive(clap::Args)]
pub struct Move {
    /// An address or a host id
    node: String,
    /// Tokens for it to take besides its own, from whichever node has them
    #[arg(value_name = "TOKEN", allow_negative_numbers = true, required_unless_present = "rack")]
    tokens: Vec<i64>,
    /// The rack that it is to be in
    #[arg(long, value_name = "NAME", conflicts_with = "tokens")]
    rack: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

impl Move {
    pub fn run(&self) -> Result<(), AdminError> {
        let mut request = json!({ "action": "move", "nodes": [self.node] });
        match &self.rack {
            Some(rack) => request["rack"] = json!(rack),
            None => request["tokens"] = self.tokens.iter().map(i64::to_string).collect(),
        }
        self.consent.carry_out(request)
    }
}

#[derive(clap::Args)]
pub struct Rebalance {
    /// Even out what is measured: the bytes in table files, or the latest requests
    #[arg(long, value_name = "LOAD", value_parser = ["bytes", "requests"])]
    by: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

impl Rebalance {
    pub fn run(&self) -> Result<(), AdminError> {
        self.consent.carry_out(json!({ "action": "rebalance", "by": self.by }))
    }
}

/// What a rebalance by load would do.
#[derive(Deserialize)]
struct Relief {
    moves: serde_json::Map<String, Json>,
    loads: Vec<Load>,
    isolated: Vec<String>,
}

#[derive(Deserialize)]
struct Load {
    address: String,
    before: f64,
    after: f64,
}

impl Relief {
    fn describe(&self, in_bytes: bool) -> String {
        let show =
            |load: f64| if in_bytes { ByteSize(load as u64).to_string() } else { format!("{load:.0}/s") };
        let rows = self.loads.iter().map(|it| vec![it.address.clone(), show(it.before), show(it.after)]);
        let heading = ["Node", "Load now", "Load after"];
        let isolated = |token| format!("\nThe partition at token {token} gets a range of its own.");
        table(&heading, &heading[1..], rows) + &String::from_iter(self.isolated.iter().map(isolated))
    }
}

#[derive(Deserialize)]
struct Proposal {
    proposal: Option<Relief>,
    plan: Plan,
    task: Option<Task>,
}

#[derive(Deserialize)]
struct Plan {
    bytes: u64,
    transfers: Vec<Transfer>,
    nodes: Vec<Share>,
}

#[derive(Deserialize)]
struct Transfer {
    from: String,
    to: String,
    bytes: u64,
}

#[derive(Deserialize)]
struct Share {
    address: String,
    before: f64,
    after: f64,
    tokens_before: u64,
    tokens_after: u64,
}

impl Plan {
    fn describe(&self) -> String {
        let heading = ["Node", "Share now", "Share after", "Tokens now", "Tokens after"];
        let shares = self.nodes.iter().map(|node| {
            let tokens = [node.tokens_before, node.tokens_after].map(|count| count.to_string());
            [node.address.clone(), percent(node.before), percent(node.after)]
                .into_iter()
                .chain(tokens)
                .collect()
        });
        let mut parts = vec![table(&heading, &heading[1..], shares)];
        if !self.transfers.is_empty() {
            let rows = self
                .transfers
                .iter()
                .map(|one| vec![one.from.clone(), one.to.clone(), ByteSize(one.bytes).to_string()]);
            parts.push(table(&["From", "To", "Size"], &["Size"], rows));
        }
        parts.push(format!("About {} will be copied.", ByteSize(self.bytes)));
        parts.join("\n\n")
    }
}

impl Consent {
    fn carry_out(&self, mut request: Json) -> Result<(), AdminError> {
        let api = self.target.api()?;
        let in_bytes = request["by"] == "bytes";
        let describe = |it: &Proposal| match &it.proposal {
            None => it.plan.describe(),
            Some(relief) if relief.moves.is_empty() => {
                format!("{}\n\nNo move would make that more even.", relief.describe(in_bytes))
            }
            Some(relief) => format!("{}\n\n{}", relief.describe(in_bytes), it.plan.describe()),
        };
        let Some(Answer { json, value }) = self.preview(api, "tasks", &mut request, describe)? else {
            return Ok(());
        };
        // The load moves on, so what is carried out is the very plan that was shown.
        match value.proposal {
            Some(Relief { moves, .. }) if moves.is_empty() => {
                return if self.json { Ok(terminal::print(format_args!("{json:#}"))?) } else { Ok(()) };
            }
            Some(Relief { moves, .. }) => request = json!({ "action": "rebalance", "moves": moves }),
            None => {}
        }
        self.ask()?;

        // Learnt first, because the node that takes the command may be the one that leaves.
        let watch = Watch::through(api)?;
        let Answer::<Proposal> { mut json, value } = api.post("tasks", &request)?;
        let outcome = match value.task {
            Some(task) => {
                let ended = watch.until_ended(task.id)?;
                json["task"] = ended.json;
                ended.value.outcome()
            }
            None => {
                terminal::tell("There is nothing to change.");
                Ok(())
            }
        };
        if self.json {
            terminal::print(format_args!("{json:#}"))?;
        }
        outcome
    }
}
