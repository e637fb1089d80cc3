//! The figures of one run, for people and as JSON.

use std::fmt;

use super::Options;
use super::cluster::Cluster;
use super::driver::Outcome;
use super::workload::Workload;

#[derive(serde::Serialize)]
pub struct Report {
    workload: Workload,
    nodes: usize,
    replication_factor: usize,
    consistency: &'static str,
    in_flight: u16,
    rate: Option<u64>,
    ops: u64,
    errors: u64,
    wrong: u64,
    seconds: f64,
    ops_per_second: f64,
    latency_us: Latency,
}

#[derive(serde::Serialize)]
struct Latency {
    p50: u64,
    p99: u64,
    p999: u64,
    max: u64,
}

impl Report {
    pub fn new(options: &Options, cluster: &Cluster, outcome: &Outcome) -> Report {
        let [p50, p99, p999, max] =
            [0.5, 0.99, 0.999, 1.0].map(|rank| outcome.latencies.value_at_quantile(rank));
        let (ops, seconds) = (outcome.latencies.len(), outcome.elapsed.as_secs_f64());
        Report {
            workload: options.workload,
            nodes: cluster.targets.len(),
            replication_factor: cluster.factor,
            consistency: options.consistency.name(),
            in_flight: options.in_flight,
            rate: options.rate,
            ops,
            errors: outcome.errors,
            wrong: outcome.wrong,
            seconds,
            ops_per_second: ops as f64 / seconds,
            latency_us: Latency { p50, p99, p999, max },
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { nodes, replication_factor, consistency, in_flight, ops, errors, wrong, .. } = self;
        let Latency { p50, p99, p999, max } = self.latency_us;
        let [p50, p99, p999, max] = [p50, p99, p999, max].map(|micros| micros as f64 / 1000.0);
        writeln!(f, "nodes       {nodes} at RF {replication_factor}, {consistency}, {in_flight} in flight")?;
        writeln!(f, "requests    {ops} in {:.2} s, {errors} failed, {wrong} answered wrongly", self.seconds)?;
        writeln!(f, "throughput  {:.0} a second", self.ops_per_second)?;
        write!(f, "latency     p50 {p50:.2} ms, p99 {p99:.2} ms, p99.9 {p999:.2} ms, max {max:.2} ms")
    }
}
