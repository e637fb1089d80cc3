//! The findings, for people and as JSON.

use std::fmt;

use bytesize::ByteSize;
use serde::Serialize;

use super::load::{Cluster, Load};
use super::survey::{Overwrite, Survey};
use super::verdict::Verdict;
use crate::terminal::{counted, table, visible};

#[derive(Serialize)]
pub struct Report {
    rows: u64,
    unreadable_rows: u64,
    rows_without_key: u64,
    first_line_without_key: Option<u64>,
    overwrites: u64,
    overwrite_examples: Vec<Overwrite>,
    partitions: u64,
    median: Size,
    p99: Size,
    largest: Size,
    busiest: Vec<Busy>,
    nodes: usize,
    rf: usize,
    load: Load,
    #[serde(flatten)]
    verdict: Verdict,
}

/// Of a partition, once overwritten rows are gone. The bytes are those in the file.
#[derive(Clone, Copy, Serialize)]
struct Size {
    rows: u64,
    bytes: u64,
}

#[derive(Serialize)]
struct Busy {
    key: String,
    /// Of all writes.
    share: f64,
    #[serde(flatten)]
    size: Size,
}

impl Report {
    pub fn new(
        survey: &Survey,
        unreadable_rows: u64,
        cluster: &Cluster,
        load: Load,
        verdict: Verdict,
    ) -> Report {
        let size = |hash| Size { rows: survey.partitions[hash].rows, bytes: survey.partitions[hash].bytes };
        let mut sizes: Vec<Size> = survey.partitions.keys().map(size).collect();
        sizes.sort_unstable_by_key(|size| (size.rows, size.bytes));
        let percentile = |percent: usize| sizes[(sizes.len() * percent).div_ceil(100) - 1];
        let busiest = survey.busiest.iter().map(|(writes, hash, key)| Busy {
            key: key.clone(),
            share: *writes as f64 / survey.writes as f64,
            size: size(hash),
        });
        Report {
            rows: survey.writes + survey.keyless,
            unreadable_rows,
            rows_without_key: survey.keyless,
            first_line_without_key: survey.first_keyless_line,
            overwrites: survey.overwritten(),
            overwrite_examples: survey.overwrites.clone(),
            partitions: sizes.len() as u64,
            median: percentile(50),
            p99: percentile(99),
            largest: percentile(100),
            busiest: busiest.collect(),
            nodes: cluster.nodes,
            rf: cluster.copies,
            load,
            verdict,
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", counted(self.rows, "row"), ByteSize(self.bytes))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let percent = |share: f64| format!("{:.1}%", share * 100.0);
        writeln!(f, "{} in {}.", counted(self.rows, "row"), counted(self.partitions, "partition"))?;
        if self.unreadable_rows > 0 {
            writeln!(f, "{} more could not be read.", self.unreadable_rows)?;
        }
        if let Some(line) = self.first_line_without_key {
            writeln!(
                f,
                "With an empty value in the key: {}, the first at line {line}.",
                self.rows_without_key
            )?;
        }
        writeln!(f, "Overwriting an earlier row: {}.", self.overwrites)?;
        for Overwrite { key, line, earlier_line } in &self.overwrite_examples {
            writeln!(f, "  line {line} overwrites line {earlier_line}: {}", visible(key))?;
        }

        writeln!(f, "\nPartitions: median {}, p99 {}, largest {}.", self.median, self.p99, self.largest)?;
        let busiest = self.busiest.iter().map(|Busy { key, share, size }| {
            vec![key.clone(), percent(*share), size.rows.to_string(), ByteSize(size.bytes).to_string()]
        });
        writeln!(
            f,
            "{}",
            table(&["Partition", "Writes", "Rows", "Size"], &["Writes", "Rows", "Size"], busiest)
        )?;

        writeln!(
            f,
            "\nThe share of the writes that reaches each of {} at RF {}:",
            counted(self.nodes as u64, "node"),
            self.rf
        )?;
        let loads: Vec<&Load> = [&self.load].into_iter().chain(&self.verdict.sharded_load).collect();
        let row = |name: String, cell: &dyn Fn(&Load) -> String| {
            [name].into_iter().chain(loads.iter().map(|load| cell(load))).collect::<Vec<_>>()
        };
        let nodes =
            (0..self.nodes).map(|node| row((node + 1).to_string(), &|load| percent(load.shares[node])));
        let ratio = row("Busiest/mean".into(), &|load| format!("{:.2}", load.busiest_to_mean));
        let heading = &["Node", "Plain", "Sharded"][..=loads.len()];
        writeln!(f, "{}", table(heading, &heading[1..], nodes.chain([ratio])))?;

        self.verdict.advice.iter().try_for_each(|advice| write!(f, "\n{}", visible(advice)))?;
        self.verdict
            .sharding
            .iter()
            .try_for_each(|sharding| write!(f, "\n\n  WITH sharding = {}", visible(sharding)))
    }
}
