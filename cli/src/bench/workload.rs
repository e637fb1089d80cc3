//! What each workload asks.
//!
//! Row N of the time series is point N / S of series N mod S: all series grow together, as
//! sensors' readings do.

use super::operation::{BURST_ROWS, Operation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Workload {
    /// Write --rows rows, each under a new key
    Insert,
    /// Read single rows that insert wrote, uniformly at random
    Read,
    /// Half such reads, and half overwrites of those rows
    Mixed,
    /// Write --rows rows at the ends of --series time series
    Append,
    /// Read the newest --limit rows of a random series that append wrote
    Latest,
    /// Read each row that insert wrote, once and in order
    Verify,
    /// INSERT … IF NOT EXISTS, each under a new random key
    Claim,
    /// UPDATE … IF on one cell of one row, with a condition that always holds
    Contend,
    /// Add 1 to one of --rows counters, uniformly at random
    Count,
    /// Logged batches that each write two of insert's rows
    Batch,
    /// Unlogged batches that each add ten rows to one of --series time series
    Burst,
    /// As mixed, but unprepared, with the values in the text
    Literal,
    /// Write --rows rows that each have a list, a set and a map of five elements
    Collect,
    /// Read single rows that collect wrote, uniformly at random
    Inspect,
    /// Write one element of the set and one of the map of such a row
    Amend,
    /// Add a new element to one of --series sets, which grow without end
    Grow,
    /// Find one row of a series that append wrote, by ALLOW FILTERING
    Sift,
    /// Find one of the rows that insert wrote, by ALLOW FILTERING over them all
    Filter,
    /// count(*) of the rows that insert wrote
    Total,
}

/// The CQL of a workload. `keyspace` is already quoted.
pub struct Statements {
    pub create: String,
    pub write: String,
    pub read: Option<String>,
}

impl Workload {
    /// Whether it takes the rows in order, and ends with the last.
    pub fn is_one_pass(self) -> bool {
        matches!(self, Workload::Insert | Workload::Append | Workload::Verify | Workload::Collect)
    }

    pub fn statements(self, keyspace: &str, limit: u64) -> Statements {
        let (names, markers) = ("c0, c1, c2, c3, c4", "?, ?, ?, ?, ?");
        let columns = "c0 text, c1 text, c2 text, c3 text, c4 text";
        // Small chunks suit point reads; Cassandra's default of 16 KiB would handicap it.
        let compression = "compression = {'class': 'LZ4Compressor', 'chunk_length_in_kb': 4}";
        let create = |table: &str, columns: &str, options: &str| {
            format!("CREATE TABLE IF NOT EXISTS {keyspace}.{table} ({columns}) WITH {options}{compression}")
        };
        let keyed = |table, columns| create(table, &format!("id bigint PRIMARY KEY, {columns}"), "");
        let insert = |table| format!("INSERT INTO {keyspace}.{table} (id, {names}) VALUES (?, {markers})");
        let series = |table| {
            let columns = format!("id bigint, at timestamp, {columns}, PRIMARY KEY (id, at)");
            create(table, &columns, "CLUSTERING ORDER BY (at DESC) AND ")
        };
        let append =
            |table| format!("INSERT INTO {keyspace}.{table} (id, at, {names}) VALUES (?, ?, {markers})");
        let select =
            |what: &str, table, rest: &str| Some(format!("SELECT {what} FROM {keyspace}.{table} {rest}"));
        let profiles = keyed("profiles", "l list<text>, s set<text>, m map<text, text>");
        let (create, write, read) = match self {
            Workload::Insert | Workload::Read | Workload::Mixed | Workload::Verify | Workload::Literal => {
                (keyed("items", columns), insert("items"), select(names, "items", "WHERE id = ?"))
            }
            Workload::Filter => (
                keyed("items", columns),
                insert("items"),
                select(names, "items", "WHERE c0 = ? ALLOW FILTERING"),
            ),
            Workload::Total => (keyed("items", columns), insert("items"), select("count(*)", "items", "")),
            Workload::Append | Workload::Latest => {
                let rest = format!("WHERE id = ? LIMIT {limit}");
                (series("series"), append("series"), select(&format!("at, {names}"), "series", &rest))
            }
            Workload::Sift => {
                let read = select(names, "series", "WHERE id = ? AND c0 = ? ALLOW FILTERING");
                (series("series"), append("series"), read)
            }
            Workload::Burst => {
                let rows = (append("bursts") + "; ").repeat(BURST_ROWS as usize);
                (series("bursts"), format!("BEGIN UNLOGGED BATCH {rows}APPLY BATCH"), None)
            }
            Workload::Collect | Workload::Inspect => (
                profiles,
                format!("INSERT INTO {keyspace}.profiles (id, l, s, m) VALUES (?, ?, ?, ?)"),
                select("l, s, m", "profiles", "WHERE id = ?"),
            ),
            Workload::Amend => {
                (profiles, format!("UPDATE {keyspace}.profiles SET s = s + ?, m[?] = ? WHERE id = ?"), None)
            }
            Workload::Grow => (
                keyed("crowds", "members set<text>"),
                format!("UPDATE {keyspace}.crowds SET members = members + ? WHERE id = ?"),
                None,
            ),
            Workload::Claim => (keyed("claims", columns), insert("claims") + " IF NOT EXISTS", None),
            // Comparing with the last holder would fail for all but one of the requests in flight,
            // and a write that fails its condition costs less than one that applies.
            Workload::Contend => (
                keyed("leases", "holder bigint"),
                format!("UPDATE {keyspace}.leases SET holder = ? WHERE id = ? IF holder != ?"),
                None,
            ),
            Workload::Count => (
                keyed("counts", "n counter"),
                format!("UPDATE {keyspace}.counts SET n = n + 1 WHERE id = ?"),
                None,
            ),
            Workload::Batch => {
                (keyed("items", columns), format!("BEGIN BATCH {0}; {0}; APPLY BATCH", insert("items")), None)
            }
        };
        Statements { create, write, read }
    }
}

pub struct Generator {
    workload: Workload,
    next_row: u64,
    rows: u64,
    series: u64,
    limit: u64,
    hot: f64,
    random: fastrand::Rng,
}

impl Generator {
    pub fn new(workload: Workload, first: u64, rows: u64, series: u64) -> Generator {
        // Unseeded, or a second run would read just the rows that the first left in a cache.
        Generator {
            workload,
            next_row: first,
            rows,
            series,
            limit: 1,
            hot: 0.0,
            random: fastrand::Rng::new(),
        }
    }

    /// How many of the latest rows are read, and the part of the requests that go to key 0.
    pub fn shaped(self, limit: u64, hot: f64) -> Generator {
        Generator { limit, hot, ..self }
    }

    pub fn next(&mut self) -> Operation {
        let row = self.next_row;
        self.next_row += 1;
        let is_hot = self.hot > 0.0 && self.random.f64() < self.hot;
        match self.workload {
            Workload::Append if is_hot => Operation::Append { id: 0, at: self.rows + row },
            Workload::Mixed if is_hot && self.random.bool() => Operation::Put { id: 0 },
            Workload::Read | Workload::Mixed if is_hot => Operation::Get { id: 0 },
            Workload::Insert => Operation::Put { id: row },
            Workload::Mixed | Workload::Literal if self.random.bool() => {
                Operation::Put { id: self.random.u64(..self.rows) }
            }
            Workload::Read | Workload::Mixed | Workload::Literal => {
                Operation::Get { id: self.random.u64(..self.rows) }
            }
            Workload::Append => Operation::Append { id: row % self.series, at: row / self.series },
            Workload::Latest => {
                let id = self.random.u64(..self.series.min(self.rows));
                Operation::Latest { id, length: (self.rows - id).div_ceil(self.series), limit: self.limit }
            }
            Workload::Verify => Operation::Get { id: row },
            Workload::Claim => Operation::Claim { id: self.random.u64(..) },
            Workload::Contend => Operation::Contend { holder: self.random.u64(..) },
            Workload::Count => Operation::Count { id: self.random.u64(..self.rows) },
            Workload::Batch => {
                let id = self.random.u64(..self.rows);
                Operation::PutBoth { id, other: (id + 1) % self.rows }
            }
            Workload::Burst => Operation::Burst { id: row % self.series, at: row / self.series * BURST_ROWS },
            Workload::Collect => Operation::Collect { id: row },
            Workload::Inspect => Operation::Inspect { id: self.random.u64(..self.rows) },
            Workload::Amend => Operation::Amend { id: self.random.u64(..self.rows) },
            Workload::Grow => Operation::Grow { id: row % self.series, member: self.random.u64(..) },
            Workload::Sift => {
                let row = self.random.u64(..self.rows);
                Operation::Sift { id: row % self.series, at: row / self.series }
            }
            Workload::Filter => Operation::Filter { id: self.random.u64(..self.rows) },
            Workload::Total => Operation::Total { rows: self.rows },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latest_expects_what_append_wrote() {
        let mut lengths = [0; 4];
        let mut appends = Generator::new(Workload::Append, 0, 10, 4);
        for _ in 0..10 {
            let Operation::Append { id, at } = appends.next() else { panic!("not an append") };
            lengths[id as usize] = at + 1;
        }
        let mut slices = Generator::new(Workload::Latest, 0, 10, 4);
        for _ in 0..50 {
            let Operation::Latest { id, length, .. } = slices.next() else { panic!("not a slice") };
            assert_eq!(length, lengths[id as usize]);
        }
    }
}
