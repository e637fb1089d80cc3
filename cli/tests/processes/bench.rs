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
    let workloads = "insert read mixed append latest batch literal verify claim contend count burst collect amend \
                     inspect grow sift filter total";
    for workload in workloads.split_whitespace() {
        let report = bench(workload).json();
        assert_eq!([&report["ops"], &report["errors"], &report["wrong"]], [600, 0, 0], "{workload}");
    }
    assert_eq!(node.cql("SELECT count(*) FROM gyre_bench.items")[0]["count"], "600");
    assert_eq!(node.cql("SELECT count(*) FROM gyre_bench.claims")[0]["count"], "600");
    assert_eq!(node.cql("SELECT count(*) FROM gyre_bench.bursts")[0]["count"], "6000");
    assert_eq!(node.cql("SELECT sum(collection_count(members)) AS n FROM gyre_bench.crowds")[0]["n"], 600);
    let counts = node.cql("SELECT n FROM gyre_bench.counts");
    assert_eq!(counts.iter().map(|row| row["n"].as_str().unwrap().parse::<u64>().unwrap()).sum::<u64>(), 600);

    let over_http = |workload| {
        let mut command = gyre(&["bench", workload, "--rows=600", "--ops=600", "--in-flight=8", "--json"]);
        run(command.arg(format!("--host={}", node.cql)).arg(format!("--http={}", node.http.port())), "")
    };
    assert_eq!(over_http("verify").json()["ops"], 600);
    over_http("claim").fails_with("only insert");

    node.cql("TRUNCATE gyre_bench.items");
    for workload in ["read", "filter", "total"] {
        bench(workload).fails_with("600 answers were wrong");
    }
    over_http("read").fails_with("600 answers were wrong");
    assert_eq!(over_http("insert").json()["ops"], 600);
    assert_eq!(bench("verify").json()["ops"], 600);
}
