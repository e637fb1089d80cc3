//! `gyre hot`: the partitions with the most traffic and the largest ones, and what to do about each.

use bytesize::ByteSize;
use serde::Deserialize;

use super::api::Target;
use super::{AdminError, percent};
use crate::terminal::{table, visible};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// Print what GET /v1/hot returns
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Report {
    reads_per_second: f64,
    writes_per_second: f64,
    partitions: Vec<Partition>,
    unheard: Vec<String>,
}

#[derive(Deserialize)]
struct Partition {
    keyspace: String,
    table: String,
    key: String,
    shard: String,
    reads_per_second: f64,
    writes_per_second: f64,
    bytes_per_second: f64,
    share: f64,
    size: Option<u64>,
    remedy: Option<String>,
}

impl Options {
    pub fn run(&self) -> Result<(), AdminError> {
        self.target.api()?.get("hot", None)?.print(self.json, |report: Report| report.describe())
    }
}

impl Report {
    fn describe(&self) -> String {
        let (reads, writes) = (self.reads_per_second, self.writes_per_second);
        let mut parts = vec![format!("The cluster takes {reads:.0} reads and {writes:.0} writes a second.")];
        if !self.unheard.is_empty() {
            parts[0] +=
                &format!(" That leaves out {}, which did not answer.", visible(&self.unheard.join(", ")));
        }
        // Many partitions have one remedy, so each is spelled out once.
        let mut remedies: Vec<&str> = Vec::new();
        for remedy in self.partitions.iter().filter_map(|partition| partition.remedy.as_deref()) {
            remedies.extend((!remedies.contains(&remedy)).then_some(remedy));
        }
        let row = |hot: &Partition| {
            let remedy = remedies.iter().position(|&remedy| hot.remedy.as_deref() == Some(remedy));
            vec![
                format!("{}.{}", hot.keyspace, hot.table),
                Vec::from_iter([&*hot.key, &hot.shard].into_iter().filter(|part| !part.is_empty()))
                    .join(": "),
                percent(hot.share),
                format!("{:.0}", hot.reads_per_second),
                format!("{:.0}", hot.writes_per_second),
                ByteSize(hot.bytes_per_second as u64).to_string(),
                hot.size.map(|size| ByteSize(size).to_string()).unwrap_or_default(),
                remedy.map(|at| (at + 1).to_string()).unwrap_or_default(),
            ]
        };
        let heading = ["Table", "Partition", "Share", "Reads/s", "Writes/s", "Bytes/s", "Size", "Remedy"];
        parts.push(match self.partitions.is_empty() {
            true => "No partition stands out.".into(),
            false => table(&heading, &heading[2..], self.partitions.iter().map(row)),
        });
        let notes =
            remedies.iter().zip(1..).map(|(remedy, number)| format!("{number}: {}.", visible(remedy)));
        parts.extend(Some(Vec::from_iter(notes).join("\n")).filter(|notes| !notes.is_empty()));
        parts.join("\n\n")
    }
}
