//! `gyre bench` runs every workload, and notices a wrong answer.

use crate::command::{gyre, run};
use crate::node::Node;

#[test]
fn every_workload_checks_what_it_reads() {
    let node = Node::found();
    let bench = |workload| {
        let mut command = gyre(&["bench", workload, "--rows=600", "--ops=600", "--series=10", "--json"]);
        run(command.arg(format!("--host={}", node.cql)), "")
    };
    for workload in
        ["insert", "read", "mixed", "append", "latest", "batch", "verify", "claim", "contend", "count"]
    {
        let report = bench(workload).json();
        assert_eq!([&report["ops"], &report["errors"], &report["wrong"]], [600, 0, 0], "{workload}");
    }
    assert_eq!(node.cql("SELECT count(*) FROM gyre_bench.items")[0]["count"], "600");
    assert_eq!(node.cql("SELECT count(*) FROM gyre_bench.claims")[0]["count"], "600");
    let counts = node.cql("SELECT n FROM gyre_bench.counts");
    assert_eq!(counts.iter().map(|row| row["n"].as_str().unwrap().parse::<u64>().unwrap()).sum::<u64>(), 600);

    node.cql("TRUNCATE gyre_bench.items");
    bench("read").fails_with("600 answers were wrong");
}
