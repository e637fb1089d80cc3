//! `gyre advise`, whose options must be ones that a node takes.

use std::fs;

use serde_json::{Value as Json, json};

use crate::command::{Outcome, gyre, run};
use crate::node::Node;

fn advise(sample: &str, arguments: &[&str]) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, sample).unwrap();
    run(gyre(&["advise"]).arg(file.path()).args(arguments), "")
}

fn report(header: &str, row: impl Fn(u32) -> String, arguments: &[&str]) -> Json {
    let sample: String =
        [header.into()].into_iter().chain((0..5000).map(row)).map(|line| line + "\n").collect();
    advise(&sample, &[arguments, &["--json"]].concat()).json()
}

#[test]
fn overwrites_and_empty_keys_are_found_in_a_file_as_a_spreadsheet_saves_it() {
    let sample = "\u{feff}Orders;;\r\nDay;Customer Name;n\r\n1;ada;1\r\n2;ada;1\r\n;bob;1\r\n1; ada ;2\r\n1;\x1b[2J;2\r\nx\r\n";
    let found = advise(sample, &["--key", "customer_name, day", "--json"]).json();
    let counts =
        ["rows", "unreadable_rows", "rows_without_key", "first_line_without_key", "overwrites", "partitions"];
    assert_eq!(counts.map(|name| found[name].as_u64().unwrap()), [5, 1, 1, 5, 1, 2]);
    assert_eq!(found["overwrite_examples"], json!([{ "key": "ada, 1", "line": 6, "earlier_line": 3 }]));
    assert_eq!(found["busiest"][0], json!({ "key": "ada", "share": 0.75, "rows": 2, "bytes": 18 }));

    let text = advise(sample, &["--key", "customer_name, day"]).succeeds();
    assert!(text.contains("line 6 overwrites line 3: ada, 1") && text.contains(r"\u001b[2J"), "{text}");
    advise(sample, &["--key", "day, hour"]).fails_with("line 2: the header lacks hour");
    for key in ["(k, c)", "k, c"] {
        advise("k,c\n1,2\n", &["--key", key, "--with", "SKIPCOLS = 'k'"]).fails_with("part of the key");
    }
    advise("a,b\n", &["--key", "a"]).fails_with("has no row");
}

#[test]
fn each_kind_of_skew_gets_its_remedy() {
    let ratio = |load: &Json| load["busiest_to_mean"].as_f64().unwrap();
    let even = report("k,c", |n| format!("{n},{n}"), &["--key", "k, c"]);
    assert!(even["sharding"].is_null() && ratio(&even["load"]) < 1.1, "{even}");

    let famous = |n: u32| if n.is_multiple_of(10) { n } else { 1 };
    let hot = report("k,c", |n| format!("{},{n}", famous(n)), &["--key", "k, c"]);
    assert_eq!(hot["sharding"], "{'by': 'salt', 'shards': 64}");
    assert!(ratio(&hot["load"]) > 1.8 && ratio(&hot["sharded_load"]) < 1.25, "{hot}");

    let one_row =
        report("k,c", |n| format!("{},{}", famous(n), if n < 500 { n } else { 0 }), &["--key", "k, c"]);
    assert!(
        one_row["sharding"].is_null() && one_row["advice"].to_string().contains("The one row 1, 0"),
        "{one_row}"
    );

    // Each of 100 sensors writes 250 bytes a second: 5.4 MB in six hours, and too much for a day.
    let reading = |n| format!("{:02},2027-01-04 12:00:{:02},{:225}", n % 100, n / 100, 0);
    let series = report("k,at,v", reading, &["--key", "k, at", "--nodes", "3"]);
    assert_eq!(series["sharding"], "{'by': 'time', 'window': '6h'}");
    let unclear = report("k,at", |n| format!("{n},01/02/2027"), &["--key", "k, at"]);
    assert!(unclear["advice"][0].as_str().unwrap().contains("DATETIMEFORMAT"), "{unclear}");

    let ordered = ["--key", "k", "--ordered", "--nodes", "1"];
    let numbers = report("k", |n| n.to_string(), &ordered);
    assert_eq!(numbers["sharding"], "{'by': 'range', 'splits': '625,1250,1875,2500,3125,3750,4375'}");
    let words = report("k", |n| format!("o'{n}"), &ordered);
    let days = report("k", |n| format!("{} Jan 2027", n % 31 + 1), &ordered);

    let node = Node::found();
    node.cql("CREATE KEYSPACE k");
    for (table, (key, found)) in
        [("int", hot), ("int", series), ("int", numbers), ("text", words), ("date", days)].iter().enumerate()
    {
        let sharding = found["sharding"].as_str().unwrap();
        node.cql(&format!(
            "CREATE TABLE k.t{table} (k {key}, c timestamp, PRIMARY KEY (k, c)) WITH sharding = {sharding}"
        ));
    }
}
