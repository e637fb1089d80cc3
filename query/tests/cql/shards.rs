//! A sharded table answers as its plain twin does, and reads no more than it must.

use fastrand::Rng;
use gyre_query::{Plan, Rows, Value};

use crate::database::{Database, Outcome, UNPAGED, select};

const DAY: i64 = 86_400_000;

/// A type for the first clustering column, and how to write so many hours after 1970 in it.
type Time = (&'static str, fn(i64) -> String);

const TIMES: [Time; 3] = [
    ("timestamp", |hours| (hours * DAY / 24).to_string()),
    ("date", |hours| ((1 << 31) + hours / 7).to_string()),
    ("timeuuid", |hours| format!("min_timeuuid({})", hours * DAY / 24)),
];
const SHARDINGS: [&str; 4] = [
    "{'by': 'salt', 'shards': 5}",
    "{'by': 'salt', 'shards': 40}",
    "{'by': 'time', 'window': '2d'}",
    "{'by': 'range', 'splits': 'b,bb,d'}",
];

struct Statements {
    dice: Rng,
    time: Time,
    are_counters: bool,
}

impl Statements {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.dice.usize(..choices.len())]
    }

    fn at(&mut self) -> String {
        self.time.1(12 * self.dice.i64(-9..9))
    }

    fn partition(&mut self) -> String {
        format!("k = '{}' AND p = {}", self.pick(&["a", "b", "bb", "e"]), self.dice.u8(..2))
    }

    fn row(&mut self) -> String {
        format!("{} AND at = {} AND c = {}", self.partition(), self.at(), self.dice.u8(..2))
    }

    fn slice(&mut self) -> String {
        let (a, b, above, below) = (self.at(), self.at(), self.pick(&[">", ">="]), self.pick(&["<", "<="]));
        match self.dice.u8(..8) {
            0 => format!(" AND at = {a}"),
            1 => format!(" AND at IN ({a}, {b})"),
            2 => format!(" AND at {above} {a}"),
            3 => format!(" AND at {below} {a}"),
            4 => format!(" AND (at, c) {above} ({a}, 1)"),
            5 => String::new(),
            _ => format!(" AND at {above} {a} AND at {below} {b}"),
        }
    }

    fn write(&mut self, now: i64) -> String {
        let (row, v) = (self.row(), self.dice.u8(..4));
        if self.are_counters {
            return match self.dice.u8(..12) {
                0 => format!("DELETE FROM t WHERE {}{}", self.partition(), self.slice()),
                _ => format!("UPDATE t SET v = v + {v} WHERE {row}"),
            };
        }
        // Some timestamps lie before earlier deletions, and some within the lead of a listing.
        let stamp = format!("TIMESTAMP {}", now - self.pick(&[0, 0, 0, 30_000_000, 500_000_000]));
        let ttl = format!("TTL {}", self.pick(&[0, 0, 40, 1000, 100_000]));
        match self.dice.u8(..24) {
            0 => format!("DELETE FROM t USING {stamp} WHERE {}{}", self.partition(), self.slice()),
            1 => format!("DELETE {} FROM t USING {stamp} WHERE {row}", self.pick(&["", "v", "l"])),
            2 | 3 => format!("UPDATE t USING {ttl} SET v = {v} WHERE {row} IF v != 1"),
            4 => format!("BEGIN BATCH DELETE FROM t WHERE {row} IF v = {v} APPLY BATCH"),
            5 => format!("UPDATE t USING {ttl} SET l[0] = 9 WHERE {row}"),
            6 => format!(
                "BEGIN UNLOGGED BATCH UPDATE t SET v = 1 WHERE {row}; UPDATE t SET v = 2 WHERE {} APPLY BATCH",
                self.row()
            ),
            7..12 => {
                let (partition, a, b) = (self.partition(), self.at(), self.at());
                format!(
                    "UPDATE t USING {ttl} SET l = l + [{v}] WHERE {partition} AND at IN ({a}, {b}) AND c IN (0, 1)"
                )
            }
            _ => format!("UPDATE t USING {stamp} AND {ttl} SET v = {v} WHERE {row}"),
        }
    }

    fn query(&mut self) -> String {
        let (partition, slice) = (self.partition(), self.slice());
        let limit = self.pick(&["", "", " LIMIT 1", " LIMIT 4"]);
        let order = self.pick(&["", " ORDER BY at ASC", " ORDER BY at DESC"]);
        match self.dice.u8(..12) {
            0 => format!("SELECT * FROM t WHERE {}", self.row()),
            1 => format!("SELECT count(*), sum(v), max(at) FROM t WHERE {partition}{slice}"),
            2 => format!("SELECT * FROM t WHERE k IN ('a', 'bb') AND p = 0{slice}{order} LIMIT 3"),
            3 => "SELECT DISTINCT k, p FROM t".into(),
            4 => format!(
                "SELECT k, p, count(v) FROM t WHERE token(k, p) > {} GROUP BY k, p",
                self.dice.i64(..)
            ),
            5 => format!("SELECT * FROM t WHERE v > 0{slice} PER PARTITION LIMIT 2 ALLOW FILTERING"),
            6 => {
                let keys = [
                    "k > 'a' AND k <= 'bb'",
                    "k = 'b'",
                    "k = 'b' AND p >= 1",
                    "k < 'b'",
                    "k IN ('a', 'e')",
                    "p = 1",
                ];
                format!("SELECT * FROM t WHERE {} ALLOW FILTERING", self.pick(&keys))
            }
            _ => format!("SELECT * FROM t WHERE {partition}{slice}{order}{limit}"),
        }
    }
}

/// The rows of each partition stay together, and in their order.
fn by_partition(rows: &Rows, columns: usize) -> Vec<Vec<Vec<Option<&[u8]>>>> {
    let values: Vec<_> = rows.values().collect();
    let rows: Vec<_> = values.chunks(columns).map(Vec::from).collect();
    let mut partitions: Vec<_> = rows.chunk_by(|a, b| a[..2] == b[..2]).map(Vec::from).collect();
    partitions.sort();
    partitions
}

#[test]
fn twins_give_equal_answers() {
    let (seeds, mut found) = (std::env::var("GYRE_SEEDS").map_or(24, |seeds| seeds.parse().unwrap()), 0);
    for seed in 0..seeds {
        let (sharding, time) = (SHARDINGS[seed % 4], TIMES[seed / 4 % 3]);
        let mut next = Statements { dice: Rng::with_seed(seed as u64), time, are_counters: seed % 7 == 6 };
        let values = if next.are_counters { "v counter" } else { "v int, l list<int>" };
        let table = format!(
            "CREATE TABLE t (k text, p int, at {}, c int, {values}, PRIMARY KEY ((k, p), at, c)) \
             WITH CLUSTERING ORDER BY (at {})",
            time.0,
            ["ASC", "DESC"][seed / 12 % 2]
        );
        let mut plain = Database::new(&[&table]);
        let mut sharded = Database::new(&[&format!("{table} AND sharding = {sharding}")]);
        for _ in 0..250 {
            let (is_query, pause) =
                (next.dice.u8(..4) == 0, next.pick(&[0, 0, 0, 1, 20, 70, 3000]) * 1_000_000);
            [&mut plain, &mut sharded].into_iter().for_each(|twin| twin.clock.0 += pause);
            let cql = if is_query { next.query() } else { next.write(plain.clock.0) };
            match (plain.run(&cql), sharded.run(&cql)) {
                (Ok(Outcome::Rows(expected)), Ok(Outcome::Rows(rows))) => {
                    let prepared = sharded.prepare(&cql).unwrap();
                    if sharding.contains("range") && !cql.contains(" AND p = ") {
                        let columns = prepared.columns.len();
                        assert_eq!(
                            by_partition(&rows, columns),
                            by_partition(&expected, columns),
                            "{seed}: {cql}"
                        );
                    } else {
                        assert_eq!(rows, expected, "{seed}: {cql}");
                    }
                    sharded.width = next.pick(&[1, 3, usize::MAX]);
                    sharded.replica_rows = next.pick(&[1, 3, u32::MAX]);
                    let paged = sharded.paged(select(&prepared), &[], Some(next.pick(&[3, 7, 50])));
                    assert_eq!(paged.unwrap(), rows, "{seed}: {cql}");
                    found += rows.count;
                }
                (expected, outcome) => {
                    assert_eq!(format!("{outcome:?}"), format!("{expected:?}"), "{seed}: {cql}")
                }
            }
        }
    }
    assert!(found > 50 * seeds, "{found}");
}

/// How many reads of shards a query takes, and how many rows it finds.
fn cost(database: &mut Database, cql: &str) -> (usize, usize) {
    database.reads.set(0);
    let Ok(Outcome::Rows(rows)) = database.run(cql) else { panic!("{cql} failed") };
    (database.reads.get(), rows.count)
}

/// `rows` rows in each of `windows` days, which lie a year apart.
fn series(windows: i64, rows: i64, using: &str) -> Database {
    let mut database = Database::new(&["CREATE TABLE t (k int, at timestamp, PRIMARY KEY (k, at)) \
                                        WITH sharding = {'by': 'time', 'window': '1d'}"]);
    let insert = database.prepare(&format!("INSERT INTO t (k, at) VALUES (1, ?) {using}")).unwrap();
    for at in (0..windows).flat_map(|window| (0..rows).map(move |row| window * 365 * DAY + row)) {
        database.execute(&insert, &[Value::Bytes(&at.to_be_bytes())]).unwrap();
    }
    database
}

#[test]
fn only_windows_that_hold_data_are_read() {
    let latest = "SELECT * FROM t WHERE k = 1 ORDER BY at DESC LIMIT 50";
    for windows in [10, 300] {
        let mut database = series(windows, 60, "");
        assert_eq!(cost(&mut database, latest), (2, 50));
        let years = format!("SELECT * FROM t WHERE k = 1 AND at > {} AND at < {}", 400 * DAY, 1000 * DAY);
        assert_eq!(cost(&mut database, &years), (3, 60));

        database.clock.0 += 3_600_000_000;
        database.run(&format!("DELETE FROM t WHERE k = 1 AND at < {}", (windows - 1) * 365 * DAY)).unwrap();
        assert_eq!(cost(&mut database, "SELECT * FROM t WHERE k = 1"), (3, 60));
    }
    assert_eq!(cost(&mut series(300, 1, ""), latest), (1 + 1 + 1 + 32 + 1 + 17, 50));

    let mut database = series(300, 2, "USING TTL 100");
    database.clock.0 += DAY * 1000 / 8;
    assert_eq!(cost(&mut database, latest), (1, 0));
}

#[test]
fn a_row_is_in_one_shard_and_a_stretch_of_keys_in_few() {
    let mut database = Database::new(&[
        "CREATE TABLE s (k int, c int, v int, PRIMARY KEY (k, c)) WITH sharding = {'by': 'salt', 'shards': 16}",
        "CREATE TABLE r (k text PRIMARY KEY, v int) WITH sharding = {'by': 'range', 'splits': 'g,n,t'}",
        "UPDATE s SET v = 0 WHERE k = 1 AND c IN (1, 2, 3, 4, 5, 6, 7, 8, 9)",
        "UPDATE r SET v = 0 WHERE k IN ('ant', 'hen', 'horse', 'ibis', 'owl', 'yak')",
    ]);
    for (cql, expected) in [
        ("s WHERE k = 1 AND c = 4", (1, 1)),
        ("s WHERE k = 1 LIMIT 5", (16, 5)),
        ("r WHERE k LIKE 'h%'", (1, 2)),
        ("r WHERE k >= 'i' AND k < 't'", (2, 2)),
        ("r", (4, 6)),
    ] {
        assert_eq!(cost(&mut database, &format!("SELECT * FROM {cql}")), expected, "{cql}");
    }
}

#[test]
fn large_rows_of_many_shards_come_in_bounded_pages() {
    let mut database = Database::new(&[
        "CREATE TABLE t (k int, c int, v blob, PRIMARY KEY (k, c)) WITH sharding = {'by': 'salt', 'shards': 100}",
    ]);
    let insert = database.prepare("INSERT INTO t (k, c, v) VALUES (1, ?, ?)").unwrap();
    for c in (0..150i32).map(i32::to_be_bytes) {
        database.execute(&insert, &[Value::Bytes(&c), Value::Bytes(&[7; 100_000])]).unwrap();
    }
    for (order, first, step) in [("ASC", 0i32, 1), ("DESC", 149, -1)] {
        let prepared = database.prepare(&format!("SELECT c FROM t WHERE k = 1 ORDER BY c {order}")).unwrap();
        let mut query = select(&prepared).start(&[], &UNPAGED, &mut { database.clock }).unwrap();
        while !query.reads().is_empty() {
            database.advance(&mut query).unwrap();
            assert!(query.held_bytes() < 6 << 20);
        }
        let expected: Vec<_> =
            (0..150).flat_map(|n| [4, first + n * step]).flat_map(i32::to_be_bytes).collect();
        assert_eq!(query.finish().data, expected);
    }
}

#[test]
fn bounds_on_the_edges_of_a_window_keep_to_it() {
    type Literal = fn(&str) -> String;
    let times: [(_, Literal); 3] = [
        ("timestamp", |day| format!("'{day}'")),
        ("date", |day| format!("'{day}'")),
        ("timeuuid", |day| format!("min_timeuuid('{day}')")),
    ];
    for ((ty, at), order) in times.into_iter().flat_map(|time| [(time, "ASC"), (time, "DESC")]) {
        let [before, day, after] = ["2025-12-31", "2026-01-01", "2026-01-02"].map(at);
        let mut database = Database::new(&[
            &format!(
                "CREATE TABLE t (k int, at {ty}, v int, PRIMARY KEY (k, at)) \
                 WITH CLUSTERING ORDER BY (at {order}) AND sharding = {{'by': 'time', 'window': '1d'}}"
            ),
            &format!("UPDATE t SET v = 0 WHERE k = 1 AND at IN ({before}, {day}, {after})"),
        ]);
        let rows = format!("FROM t WHERE k = 1 AND at >= {day} AND at < {after}");
        let prepared = database.prepare(&format!("SELECT * {rows}")).unwrap();
        select(&prepared).start(&[], &UNPAGED, &mut { database.clock }).unwrap().check_serial().unwrap();
        assert_eq!(cost(&mut database, &format!("SELECT * {rows}")), (2, 1), "{ty} {order}");

        database.clock.0 += 3_600_000_000;
        database.run(&format!("DELETE {rows}")).unwrap();
        assert_eq!(cost(&mut database, &format!("SELECT * {rows}")), (1, 0), "{ty} {order}");
        assert_eq!(cost(&mut database, "SELECT * FROM t WHERE k = 1").1, 2);
    }
}

/// Otherwise a node would not stamp a write to one shard above what it has seen in another.
#[test]
fn the_shards_of_a_partition_share_the_last_bits_of_their_tokens() {
    for sharding in ["{'by': 'salt', 'shards': 7}", "{'by': 'time', 'window': '1s'}"] {
        let table = format!(
            "CREATE TABLE t (k int, at timestamp, v int, PRIMARY KEY (k, at)) WITH sharding = {sharding}"
        );
        let mut database = Database::new(&[&table]);
        let update =
            database.prepare("UPDATE t SET v = 0 WHERE k = 1 AND at IN (0, 1000, 2000, 3000)").unwrap();
        let Plan::Write(write) = &update.plan else { panic!("not a write") };
        let mut tokens =
            vec![database.schema.table("ks", "t").unwrap().shards_of(&[0, 0, 0, 1]).unwrap()[0].token];
        write
            .effect(&[], None, &mut database.clock)
            .unwrap()
            .each_partition(|_, key, _| tokens.push(key.token));
        assert!(tokens.len() > 2 && tokens.iter().all(|token| token.0 as u16 == tokens[0].0 as u16));
    }
}
