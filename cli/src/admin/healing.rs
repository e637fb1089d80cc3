//! `repair`, `hints` and `salvage`: the commands for replicas that differ or are damaged.

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::json;

use super::api::{Answer, Target};
use super::consent::Consent;
use super::upkeep::{Nodes, Tables};
use super::{AdminError, counted};
use crate::terminal::{self, table};

#[derive(clap::Args)]
pub struct Repair {
    #[command(flatten)]
    tables: Tables,
    #[command(flatten)]
    target: Target,
    /// Print what POST /v1/repair returns
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Repaired {
    tables: u64,
    ranges: u64,
    bytes_compared: u64,
    rows_sent: u64,
    seconds: f64,
}

impl Repair {
    pub fn run(&self) -> Result<(), AdminError> {
        self.target.api()?.post("repair", &self.tables.request())?.print(self.json, |done: Repaired| {
            format!(
                "Repaired {} of {} in {:.1} s: compared {} and sent {}.",
                counted(done.ranges, "range"),
                counted(done.tables, "table"),
                done.seconds,
                ByteSize(done.bytes_compared),
                counted(done.rows_sent, "row"),
            )
        })
    }
}

#[derive(clap::Args)]
pub struct Hints {
    /// Discard them; repair then brings the writes that they held
    #[arg(long)]
    drop: bool,
    #[command(flatten)]
    nodes: Nodes,
    /// Print what /v1/hints returns; with --all, a list of those, each with its "node"
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Held {
    hints: Vec<Queue>,
    dropped: u64,
    damaged: u64,
}

#[derive(Deserialize)]
struct Queue {
    id: String,
    address: String,
    count: u64,
    bytes: u64,
}

impl Hints {
    pub fn run(&self) -> Result<(), AdminError> {
        let mut answers = Vec::new();
        let outcome = self.nodes.each("answer", |api| {
            let mut answer = if self.drop { api.delete("hints") } else { api.get("hints", None) }?;
            if self.json && self.nodes.all {
                answer.json["node"] = api.to_string().into();
                answers.push(answer.json);
                return Ok(());
            }
            answer.print(self.json, |held| self.describe(&api.to_string(), held))
        });
        if !answers.is_empty() {
            terminal::print(format_args!("{:#}", json!(answers)))?;
        }
        outcome
    }

    fn describe(&self, node: &str, Held { hints, dropped, damaged }: Held) -> String {
        let total = hints.iter().map(|queue| queue.count).sum();
        let verb = if self.drop { "dropped" } else { "holds" };
        let mut lines = vec![format!("{node} {verb} {}.", counted(total, "hint"))];
        if total > 0 {
            let rows = hints.into_iter().map(|Queue { id, address, count, bytes }| {
                vec![address, count.to_string(), ByteSize(bytes).to_string(), id]
            });
            lines.push(table(&["For", "Hints", "Size", "Host ID"], &["Hints", "Size"], rows));
        }
        if dropped + damaged > 0 {
            lines.push(format!("Left to repair since it started: {dropped} dropped, {damaged} damaged."));
        }
        lines.join("\n")
    }
}

#[derive(clap::Args)]
pub struct Salvage {
    #[command(flatten)]
    tables: Tables,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Deserialize)]
struct Damage {
    tables: Vec<DamagedTable>,
    lost_blocks: u64,
}

#[derive(Deserialize)]
struct DamagedTable {
    keyspace: String,
    table: String,
    problem: String,
}

impl Damage {
    fn describe(&self) -> String {
        if self.tables.is_empty() {
            return "This node has no damaged table to salvage.".into();
        }
        let rows =
            self.tables.iter().map(|it| vec![format!("{}.{}", it.keyspace, it.table), it.problem.clone()]);
        format!(
            "{}\n\nWhat cannot be read will be given up, and the rest served. Acknowledged writes may be lost, \
             and deleted rows may come back.",
            table(&["Table", "Problem"], &[], rows)
        )
    }
}

impl Salvage {
    pub fn run(&self) -> Result<(), AdminError> {
        let (consent, mut request) = (&self.consent, self.tables.request());
        let api = consent.target.api()?;
        let Some(plan) = consent.preview(api, "salvage", &mut request, Damage::describe)? else {
            return Ok(());
        };
        if plan.value.tables.is_empty() {
            if consent.json {
                terminal::print(format_args!("{:#}", plan.json))?;
            }
            return Ok(());
        }
        consent.ask()?;
        let done: Answer<Damage> = api.post("salvage", &request)?;
        done.print(consent.json, |Damage { tables, lost_blocks }| {
            let tables = counted(tables.len() as u64, "table");
            format!("Salvaged {tables}, and gave up {}.", counted(lost_blocks, "unreadable block"))
        })
    }
}
