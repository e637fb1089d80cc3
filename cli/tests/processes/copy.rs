//! `COPY` against nodes. How files are read and spelled is tested beside that code.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;
use serde_json::json;
use tempfile::TempDir;

use crate::command::{Outcome, Process, gyre, run, wait_until};
use crate::node::Node;

/// A node, and a directory in which its shell runs.
struct Desk {
    node: Node,
    dir: TempDir,
}

impl Desk {
    fn new(schema: &str) -> Desk {
        let node = Node::found();
        node.cql(&format!("CREATE KEYSPACE k; USE k; {schema}"));
        Desk { node, dir: TempDir::new().unwrap() }
    }

    fn shell(&self, script: &str, input: &str) -> Outcome {
        run(
            gyre(&["shell", &self.node.cql.to_string(), "-k", "k", "-e", script]).current_dir(&self.dir),
            input,
        )
    }

    fn run(&self, script: &str) -> Outcome {
        self.shell(script, "")
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.dir.path().join(name), content).unwrap();
    }

    fn files(&self) -> Vec<String> {
        let names =
            fs::read_dir(&self.dir).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<String> = names.collect();
        names.sort();
        names
    }

    /// Exports `source` and loads it into `copied` in each dialect, which must give the same rows.
    fn round_trips(&self, rows: usize) {
        let source = self.node.cql("SELECT * FROM k.source");
        assert_eq!(source.len(), rows);
        for options in [
            "HEADER = false",
            "HEADER = true",
            "FORMAT = 'json'",
            "HEADER = true AND SPREADSHEET = true",
            r"NULL = 'NA' AND ESCAPE = '\' AND QUOTE = '''' AND DELIMITER = '\t'",
            "DELIMITER = ';' AND DECIMALSEP = ',' AND THOUSANDSSEP = '.' AND BOOLSTYLE = 'ja,nein'",
        ] {
            self.run(&format!("COPY source TO 'f' WITH {options}; TRUNCATE copied")).succeeds();
            self.run(&format!("COPY copied FROM 'f' WITH {options}")).succeeds();
            assert_eq!(self.node.cql("SELECT * FROM k.copied"), source, "{options}");
        }
    }
}

#[test]
fn every_type_comes_back_the_same() {
    // The least, the greatest or the most awkward values of each, in rows 0, 1, 2 and so on.
    let texts =
        ["''", "' '", "'NA'", "'null'", r"'\.'", "'=1+1'", "'''a'", "' a,\"b\";\t\r\nc\\'", "'\u{feff}東京'"];
    let types: [(&str, &[&str]); 26] = [
        ("ascii", &["''", "'a\"b'"]),
        ("bigint", &["-9223372036854775808", "9007199254740993"]),
        ("blob", &["0x", "0x00ff"]),
        ("boolean", &["true", "false"]),
        ("date", &["'0001-01-01'", "'9999-12-31'", "0", "20240229", "4294967295"]),
        ("decimal", &["1.50", "-1e-50", "1e400", "0.000", "123456789012345678901234567890.123456789"]),
        ("double", &["0.30000000000000004", "NaN", "-Infinity", "-0.0", "4.9e-324", "1.7e308", "1.234"]),
        ("duration", &["1mo2d3ns", "-1d", "0s"]),
        ("float", &["0.1", "16777216", "3.4028235e38", "Infinity"]),
        ("inet", &["'::1'", "'10.0.0.1'"]),
        ("int", &["-2147483648", "0", "1000"]),
        ("smallint", &["-32768"]),
        ("text", &texts),
        ("time", &["'00:00:00'", "'23:59:59.999999999'"]),
        ("timestamp", &["-1", "45325", "1706967900", "9223372036854775807", "-9223372036854775807"]),
        ("timeuuid", &["now()"]),
        ("tinyint", &["-128"]),
        ("uuid", &["uuid()"]),
        ("varint", &["-123456789012345678901234567890"]),
        ("list<text>", &["['', 'it''s', 'null', ' \"a\", [b]\n']"]),
        ("frozen<set<double>>", &["{}", "{-Infinity, 0.1, 1e300, NaN}"]),
        ("map<timestamp, frozen<list<blob>>>", &["{0: [], '2024-02-29': [0x, 0x01]}"]),
        ("frozen<map<frozen<tuple<int, text>>, date>>", &["{(1, 'a:b'): '2024-02-29'}"]),
        ("tuple<int, text, duration>", &["(null, '', 1h)", "(null, null, null)"]),
        ("spot", &["{\"X y\": 1.0, tags: {'a'}}", "{tags: {''}}"]),
        ("vector<float, 2>", &["[0.1, -1e-30]"]),
    ];
    let columns: String = types.iter().enumerate().map(|(at, (ty, _))| format!(", c{at} {ty}")).collect();
    let mut script = format!(
        r#"CREATE TYPE spot ("X y" decimal, tags frozen<set<text>>);
           CREATE TABLE source (id int PRIMARY KEY {columns}); CREATE TABLE copied (id int PRIMARY KEY {columns});
           INSERT INTO source (id) VALUES (-1);"#
    );
    for (at, (_, values)) in types.iter().enumerate() {
        for (id, value) in values.iter().enumerate() {
            script += &format!("UPDATE source SET c{at} = {value} WHERE id = {id};");
        }
    }
    Desk::new(&script).round_trips(10);
}

#[test]
fn so_do_blank_keys_and_partitions_of_only_static_values() {
    let columns = "(a text, b text, c text, s int STATIC, PRIMARY KEY ((a, b), c))";
    let desk = Desk::new(&format!(
        "CREATE TABLE source {columns}; CREATE TABLE copied {columns};
         INSERT INTO source (a, b, c) VALUES ('', '', '');
         INSERT INTO source (a, b, c, s) VALUES ('a', 'b', 'c', 1);
         INSERT INTO source (a, b, s) VALUES ('x', 'y', 2)"
    ));
    desk.round_trips(3);
}

#[test]
fn counters_are_loaded_only_on_request() {
    let columns = "(id int PRIMARY KEY, a counter, b counter)";
    let desk = Desk::new(&format!(
        "CREATE TABLE source {columns}; CREATE TABLE copied {columns};
         UPDATE source SET a = a - 7 WHERE id = 1; UPDATE source SET a = a + 1, b = b + 2 WHERE id = 2"
    ));
    desk.run("COPY source TO 'f'; COPY copied FROM 'f'").fails_with("ADDCOUNTERS = true");
    desk.run("COPY copied FROM 'f' WITH ADDCOUNTERS = true").succeeds();
    assert_eq!(desk.node.cql("SELECT * FROM k.copied"), desk.node.cql("SELECT * FROM k.source"));
}

#[test]
fn an_export_is_read_by_ranges_and_split_by_rows_or_bytes() {
    let columns = "(id int PRIMARY KEY, n text)";
    let desk = Desk::new(&format!("CREATE TABLE source {columns}; CREATE TABLE copied {columns}"));
    let rows: String = (0..2500).map(|id| format!("{id},row {id}\n")).collect();
    desk.shell("COPY source FROM STDIN", &rows).succeeds();
    let sorted = |text: &str| {
        let mut lines: Vec<String> = text.lines().map(String::from).collect();
        lines.sort();
        lines
    };
    let halves =
        "COPY source TO STDOUT WITH ENDTOKEN = 7; COPY source TO STDOUT WITH BEGINTOKEN = 7 AND PAGESIZE = 3";
    assert_eq!(sorted(&desk.run(halves).succeeds()), sorted(&rows));

    desk.run("COPY source TO 'a.csv' WITH HEADER = true AND MAXOUTPUTSIZE = 1000 AND PAGESIZE = 100")
        .succeeds();
    assert_eq!(desk.files(), ["a.csv", "a.csv.1", "a.csv.2"]);
    let lines: Vec<usize> = desk.files().iter().map(|name| desk.read(name).lines().count()).collect();
    assert_eq!(lines, [1001, 1001, 501]);
    desk.run("COPY source TO 'b.jsonl' WITH MAXOUTPUTBYTES = '10kB'").succeeds();
    let sizes: Vec<usize> = desk.files()[3..].iter().map(|name| desk.read(name).len()).collect();
    assert!(sizes.len() == 7 && sizes.iter().all(|&size| size <= 10_000), "{sizes:?}");
    for load in ["'a.csv*' WITH HEADER = true", "'b.jsonl.*, b.jsonl'"] {
        desk.run(&format!("TRUNCATE copied; COPY copied FROM {load}")).succeeds();
        assert_eq!(sorted(&desk.run("COPY copied TO STDOUT").succeeds()), sorted(&rows));
    }

    // One that fails changes no file, and a shorter one points out what is left of the longer.
    let (files, first) = (desk.files(), desk.read("a.csv"));
    desk.run("CONSISTENCY TWO; COPY source TO 'a.csv' WITH MAXATTEMPTS = 1").fails_with("TWO needs 2");
    assert_eq!((desk.files(), desk.read("a.csv")), (files, first));
    assert!(desk.run("COPY source TO 'a.csv'").stderr.contains("a.csv.1 is older"));
}

#[test]
fn sharded_tables_are_copied_whole_and_one_by_range_in_order() {
    let desk = Desk::new("");
    let rows: String = (0..300).map(|n| format!("{},2027-01-{:02}\n", n / 10, n % 10 + 1)).collect();
    for (by, setting) in [("salt", "'shards': 4"), ("time", "'window': '2d'"), ("range", "'splits': '7,20'")]
    {
        let script = format!(
            "CREATE TABLE by_{by} (k int, day date, PRIMARY KEY (k, day)) WITH sharding = {{'by': '{by}', {setting}}};
             COPY by_{by} FROM STDIN; COPY by_{by} TO STDOUT WITH PAGESIZE = 7"
        );
        let exported = desk.shell(&script, &rows).succeeds();
        assert!(
            exported.len() == rows.len() && rows.lines().all(|row| exported.lines().any(|it| it == row)),
            "{by}"
        );
        assert!(by != "range" || exported == rows);
    }
}

#[test]
fn rejected_rows_are_saved_so_that_they_load_once_mended() {
    let desk = Desk::new("CREATE TABLE t (id int PRIMARY KEY, n int, note text)");
    desk.write("f.csv", "Stock\r\nN;Id;Note\r\n1;1;a\r\ntwo;2;\"b\r\nc\"\r\n3;;d");
    let outcome = desk.run("COPY t FROM 'f.csv' WITH HEADER = true");
    assert!(outcome.stderr.contains("line 4, column n: 'two' is not a valid int"), "{}", outcome.stderr);
    outcome.fails_with("are in import_k_t.err.");
    let saved = desk.read("import_k_t.err");
    assert_eq!(saved, "N;Id;Note\r\ntwo;2;\"b\r\nc\"\r\n3;;d\n");

    // A retry does not write over its own input.
    desk.write("import_k_t.err", saved.replace("two", "2"));
    desk.run("COPY t FROM 'import_k_t.err' WITH HEADER = true").fails_with("1 of 2 rows were rejected");
    assert_eq!(desk.read("import_k_t.err.1"), "N;Id;Note\r\n3;;d\n");
    assert_eq!(desk.node.cql("SELECT note FROM k.t WHERE id = 2"), [json!({ "note": "b\r\nc" })]);

    desk.shell("COPY t FROM STDIN WITH MAXPARSEERRORS = 1 AND ERRFILE = 'bad'", "x,,\ny,,\n9,,\n")
        .fails_with("after line 2, since more rows were rejected than MAXPARSEERRORS allows");
    assert_eq!(desk.read("bad"), "x,,\ny,,\n");
    assert!(desk.node.cql("SELECT * FROM k.t WHERE id = 9").is_empty());
}

#[test]
fn json_lines_go_by_their_keys_and_other_encodings_are_read() {
    let desk = Desk::new("CREATE TABLE t (id int PRIMARY KEY, n int, note text)");
    desk.run("INSERT INTO t (id, n, note) VALUES (1, 1, 'a')").succeeds();
    let lines =
        [r#"{"Note": null, "id": "1"}"#, "", r#"{"id": 2, "m": 1}"#, r#"{"id": 3, "n": 1.5}"#, r#"{"id""#];
    desk.write("f.jsonl", format!("\u{feff}{}", lines.join("\r\n")));
    let outcome = desk.run("COPY t FROM 'f.jsonl'");
    for complaint in ["line 3: 'm' in the object", "line 4, column n: ", "line 5: each line must be one JSON"]
    {
        assert!(outcome.stderr.contains(complaint), "{}", outcome.stderr);
    }
    outcome.fails_with("are in import_k_t.err.jsonl");
    assert_eq!(desk.node.cql("SELECT * FROM k.t"), [json!({ "id": 1, "n": 1, "note": null })]);
    desk.run("CREATE TABLE d (id int PRIMARY KEY, at timestamp)").succeeds();
    let load = |row| desk.shell("COPY d FROM STDIN WITH FORMAT = 'json'", row);
    load(r#"{"id": 1, "at": 1706967900}"#).fails_with("'%s' for seconds");
    load(r#"{"id": 1, "at": "03-02-24"}"#).fails_with("which is the day");
    load(r#"{"id": 1.0, "at": "3 Feb 2024"}"#).succeeds();
    assert_eq!(desk.node.cql("SELECT * FROM k.d"), [json!({ "id": 1, "at": "2024-02-03T00:00:00.000Z" })]);
    desk.write("array.json", r#"[{"id": 1}]"#);
    desk.run("COPY t FROM 'array.json'").fails_with("not JSON Lines");

    desk.write("old.csv", b"5,,Troms\xf8\n");
    desk.write("wide.csv", Vec::from_iter("\u{feff}6,,Tromsø\r\n".encode_utf16().flat_map(u16::to_le_bytes)));
    desk.run("COPY t FROM 'old.csv'").fails_with("add its ENCODING");
    desk.run("COPY t FROM 'old.csv' WITH ENCODING = 'latin-1'; COPY t FROM 'wide.csv'").succeeds();
    // A byte order mark is surer than the option.
    desk.write("marked.csv", "\u{feff}7,,Tromsø");
    desk.run("COPY t FROM 'marked.csv' WITH ENCODING = 'latin-1'").succeeds();
    assert_eq!(
        desk.node.cql("SELECT note FROM k.t WHERE id IN (5, 6, 7)"),
        vec![json!({ "note": "Tromsø" }); 3]
    );
}

#[test]
fn what_the_shell_exports_loads_back_the_same() {
    let node = Node::found();
    let columns = "(id int PRIMARY KEY, a text, b blob, c boolean, d date, e decimal, f double, g duration, h inet, \
                   i time, j timestamp, k uuid, l varint, m frozen<map<text, frozen<list<int>>>>, n tuple<int, text>)";
    node.cql(&format!(
        r#"CREATE KEYSPACE k; USE k; CREATE TABLE source {columns}; CREATE TABLE copied {columns};
        INSERT INTO source (id, a, b, c, d, e, f, g, h, i, j, k, l, m, n) VALUES (1, ' two, "quoted"
        lines\', 0xcafe, true, '2024-02-29', 1.50, NaN, 1mo2d3ns, '::1', '23:59:59.000000001', -1, uuid(),
            -123456789012345678901234567890, {{'it''s': [1, 2]}}, (null, 'x,y'));
        INSERT INTO source (id, a, b) VALUES (2, '', 0x);
        INSERT INTO source (id, a) VALUES (3, '\.');
        INSERT INTO source (id) VALUES (4)"#
    ));
    let exported = node.shell(&["--format", "csv", "-e", "SELECT * FROM k.source"], "").succeeds();
    node.shell(&["-e", "COPY k.copied FROM STDIN WITH HEADER = true"], &exported).succeeds();
    let rows = node.cql("SELECT * FROM k.source");
    assert_eq!(rows.len(), 4);
    assert_eq!(node.cql("SELECT * FROM k.copied"), rows);
}

#[test]
fn bad_rows_are_named_and_the_others_loaded() {
    let desk = Desk::new("CREATE TABLE t (id int PRIMARY KEY, n int)");
    let node = &desk.node;
    let outcome = desk.shell("COPY t FROM STDIN", "1,1\n2,two\n,3\n4\n5,5\n");
    for place in ["line 2, column n: ", "line 3: ", "line 4: expected 2 fields"] {
        assert!(outcome.stderr.contains(place), "{}", outcome.stderr);
    }
    outcome.fails_with("3 of 5 rows were rejected");
    assert_eq!(
        node.cql("SELECT n FROM k.t WHERE id IN (1, 2, 3, 4, 5)"),
        [json!({ "n": 1 }), json!({ "n": 5 })]
    );

    node.shell(&["-e", "COPY k.t FROM 'missing.csv'"], "").fails_with("cannot open missing.csv");
    node.shell(&["-e", "COPY k.t (id, m) FROM STDIN"], "1,1").fails_with("column m");
    node.shell(&["-e", "CONSISTENCY TWO; COPY k.t FROM STDIN"], "1,1")
        .fails_with("writing stopped at line 1");
}

#[test]
fn rows_can_stand_in_a_script_and_the_last_of_a_key_wins() {
    let node = Node::found();
    node.cql("CREATE KEYSPACE k; CREATE TABLE k.t (id int PRIMARY KEY, n int)");
    let rows = String::from_iter((0..1000).rev().map(|n| format!("1,{n}\n")));
    let script = format!(
        "COPY k.t FROM STDIN WITH TTL = 5000;\n{rows}\\.\nSELECT n, ttl(n) AS left FROM k.t;\nnonsense;"
    );
    let row = node.shell(&["--format", "json"], &script).fails_with("statement at line 1004");
    let row: serde_json::Value = serde_json::from_str(&row).unwrap();
    assert_eq!(row["n"], 0);
    assert!((4000..=5000).contains(&row["left"].as_u64().unwrap()));
}

#[test]
fn a_file_of_statements_holds_its_rows_or_leaves_them_to_standard_input() {
    let desk = Desk::new("CREATE TABLE t (a text PRIMARY KEY)");
    desk.write("inline.cql", "COPY t FROM STDIN;\nx\n\\.\nnonsense;");
    desk.shell("SOURCE 'inline.cql'", "unread").fails_with("inline.cql, statement at line 4");
    desk.write("piped.cql", "COPY t FROM STDIN;\nSELECT * FROM t;");
    desk.shell("SOURCE 'piped.cql'", "y").succeeds();
    desk.node
        .shell(&[], "COPY k.t FROM STDIN WITH ENCODING = 'latin1';\nz\n\\.\nUSE k;")
        .fails_with("ENCODING cannot");
    assert_eq!(desk.run("COPY t TO STDOUT").succeeds().lines().collect::<BTreeSet<_>>(), ["x", "y"].into());
}

#[test]
fn a_table_of_text_takes_no_junk_in_silence() {
    let desk = Desk::new("CREATE TABLE t (id text PRIMARY KEY, name text, v vector<float, 1>)");
    let load = |options, rows| desk.shell(&format!("COPY t (id, name) FROM STDIN {options}"), rows);
    load("", "People,\nName,ID\n").fails_with("line 2: this row holds the names");
    load("WITH HEADER = true", "id,name\n\u{feff}Id,Name\n").fails_with("line 2: this row repeats");
    load("WITH HEADER = false", "a,b\nid,name\n").succeeds();
    assert!(load("", "a, b\nb,\"\nc,\"\n").stderr.contains("line 2, column name has quotes that join"));
    load("WITH FORMAT = 'json'", r#"{"id": "1", "nmae": "x"}"#).fails_with("SKIPCOLS = 'nmae'");
    load("WITH FORMAT = 'json'", "{\"id\": \"1\", \"name\": \"x\"}\n{\"id\": \"2\", \"age\": 3}").succeeds();
    desk.shell("COPY t FROM STDIN", "1,x,[1e40]").fails_with("too large");
}

#[test]
fn an_export_goes_through_a_link_whole_or_not_at_all_and_tells_what_it_drops() {
    let desk =
        Desk::new("CREATE TABLE t (at timestamp PRIMARY KEY); INSERT INTO t (at) VALUES ('1950-01-02')");
    desk.write("target", "earlier");
    std::os::unix::fs::symlink("target", desk.dir.path().join("link")).unwrap();
    desk.run("CONSISTENCY TWO; COPY t TO 'link' WITH MAXATTEMPTS = 1").fails_with("TWO needs 2");
    assert_eq!(desk.read("target"), "earlier");
    let warns = |format| {
        desk.run(&format!("COPY t TO 'link' WITH DATETIMEFORMAT = '{format}'"))
            .stderr
            .contains("does not load back")
    };
    assert!(warns("%d/%m/%y") && !warns("%d/%m/%Y"));
    assert_eq!(desk.read("target"), "02/01/1950\n");
    assert!(desk.dir.path().join("link").is_symlink());
}

#[test]
fn a_signal_stops_the_copy_of_a_script_cleanly() {
    let desk = Desk::new("CREATE TABLE t (id int PRIMARY KEY)");
    let start = |script| {
        Process::spawn(
            gyre(&["shell", &desk.node.cql.to_string(), "-k", "k", "-e", script]).current_dir(&desk.dir),
        )
    };
    desk.write("f", String::from_iter((0..100_000).map(|id| format!("{id}\n"))));
    let mut load = start("COPY t FROM 'f' WITH INGESTRATE = 100 AND MAXBATCHSIZE = 1");
    wait_until("a row", || !desk.node.cql("SELECT * FROM k.t LIMIT 1").is_empty());
    load.signal(Signal::TERM);
    load.finish().fails_with("writing stopped at line");

    let mut export = start("CONSISTENCY TWO; COPY t TO 'g' WITH MAXATTEMPTS = 100");
    wait_until("a draft", || desk.files().len() == 2);
    export.signal(Signal::INT);
    export.finish().fails_with("cancelled");
    assert_eq!(desk.files(), ["f"]);
}
