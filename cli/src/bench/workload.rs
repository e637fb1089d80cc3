//! What each workload asks, and what the right answer is.
//!
//! A row is a key and five columns of 40 pseudo-random characters, six bits to each, so
//! compression gains about as little as it does on real identifiers. Row N of the time series
//! is point N / S of series N mod S: all series grow together, as sensors' readings do.

use super::wire::{Malformed, Reader, Values};

const COLUMNS: usize = 5;
const COLUMN_BYTES: usize = 40;
const SLICE_ROWS: u64 = 20;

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
    /// Read the newest 20 rows of a random series that append wrote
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
        matches!(self, Workload::Insert | Workload::Append | Workload::Verify)
    }

    pub fn statements(self, keyspace: &str) -> Statements {
        let (names, markers) = ("c0, c1, c2, c3, c4", "?, ?, ?, ?, ?");
        let columns = "c0 text, c1 text, c2 text, c3 text, c4 text";
        // Small chunks suit point reads; Cassandra's default of 16 KiB would handicap it.
        let compression = "compression = {'class': 'LZ4Compressor', 'chunk_length_in_kb': 4}";
        let create = |table: &str, columns: &str, options: &str| {
            format!("CREATE TABLE IF NOT EXISTS {keyspace}.{table} ({columns}) WITH {options}{compression}")
        };
        let keyed = |table, columns| create(table, &format!("id bigint PRIMARY KEY, {columns}"), "");
        let insert = |table| format!("INSERT INTO {keyspace}.{table} (id, {names}) VALUES (?, {markers})");
        let (create, write, read) = match self {
            Workload::Insert | Workload::Read | Workload::Mixed | Workload::Verify => (
                keyed("items", columns),
                insert("items"),
                Some(format!("SELECT {names} FROM {keyspace}.items WHERE id = ?")),
            ),
            Workload::Append | Workload::Latest => (
                create(
                    "series",
                    &format!("id bigint, at timestamp, {columns}, PRIMARY KEY (id, at)"),
                    "CLUSTERING ORDER BY (at DESC) AND ",
                ),
                format!("INSERT INTO {keyspace}.series (id, at, {names}) VALUES (?, ?, {markers})"),
                Some(format!("SELECT at, {names} FROM {keyspace}.series WHERE id = ? LIMIT {SLICE_ROWS}")),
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

/// One request, with all that is needed to check its answer.
#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Put {
        id: u64,
    },
    Get {
        id: u64,
    },
    Append {
        id: u64,
        at: u64,
    },
    /// The series should have `length` points.
    Latest {
        id: u64,
        length: u64,
    },
    Claim {
        id: u64,
    },
    /// Takes the one lease for a holder that never had it.
    Contend {
        holder: u64,
    },
    Count {
        id: u64,
    },
    PutBoth {
        id: u64,
        other: u64,
    },
}

pub struct Generator {
    workload: Workload,
    next_row: u64,
    rows: u64,
    series: u64,
    random: fastrand::Rng,
}

impl Generator {
    pub fn new(workload: Workload, first: u64, rows: u64, series: u64) -> Generator {
        // Unseeded, or a second run would read just the rows that the first left in a cache.
        Generator { workload, next_row: first, rows, series, random: fastrand::Rng::new() }
    }

    pub fn next(&mut self) -> Operation {
        let row = self.next_row;
        self.next_row += 1;
        match self.workload {
            Workload::Insert => Operation::Put { id: row },
            Workload::Mixed if self.random.bool() => Operation::Put { id: self.random.u64(..self.rows) },
            Workload::Read | Workload::Mixed => Operation::Get { id: self.random.u64(..self.rows) },
            Workload::Append => Operation::Append { id: row % self.series, at: row / self.series },
            Workload::Latest => {
                let id = self.random.u64(..self.series.min(self.rows));
                Operation::Latest { id, length: (self.rows - id).div_ceil(self.series) }
            }
            Workload::Verify => Operation::Get { id: row },
            Workload::Claim => Operation::Claim { id: self.random.u64(..) },
            Workload::Contend => Operation::Contend { holder: self.random.u64(..) },
            Workload::Count => Operation::Count { id: self.random.u64(..self.rows) },
            Workload::Batch => {
                let id = self.random.u64(..self.rows);
                Operation::PutBoth { id, other: (id + 1) % self.rows }
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WrongAnswer {
    #[error(
        "expected {expected} rows but got {found}; was the table loaded with the same --rows and --series?"
    )]
    RowCount { expected: u64, found: u64 },
    #[error("row {row} is not point {expected}; was the table loaded with the same --rows and --series?")]
    Order { row: u64, expected: u64 },
    #[error("column c{column} of row {row} is not what was written")]
    Value { row: u64, column: usize },
    #[error("the write did not apply, though its condition held")]
    NotApplied,
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

impl Operation {
    pub fn is_write(self) -> bool {
        !matches!(self, Operation::Get { .. } | Operation::Latest { .. })
    }

    pub fn partition_key(self) -> [u8; 8] {
        match self {
            Self::Put { id }
            | Self::Get { id }
            | Self::Append { id, .. }
            | Self::Latest { id, .. }
            | Self::Claim { id }
            | Self::Count { id }
            | Self::PutBoth { id, .. } => id.to_be_bytes(),
            Self::Contend { .. } => [0; 8],
        }
    }

    pub fn bind(self, values: &mut Values) {
        let key = self.partition_key();
        let mut push_row = |key: &[u64], at| {
            key.iter().for_each(|part| values.push(&part.to_be_bytes()));
            contents(key[0], at).iter().for_each(|column| values.push(column));
        };
        match self {
            Operation::Put { id } | Operation::Claim { id } => push_row(&[id], 0),
            Operation::Append { id, at } => push_row(&[id, at], at),
            Operation::PutBoth { id, other } => [id, other].into_iter().for_each(|id| push_row(&[id], 0)),
            Operation::Get { .. } | Operation::Latest { .. } | Operation::Count { .. } => values.push(&key),
            Operation::Contend { holder } => {
                [holder.to_be_bytes(), key, holder.to_be_bytes()].iter().for_each(|value| values.push(value));
            }
        }
    }

    /// Checks the `found` rows whose cells `cells` holds.
    pub fn check(self, found: u64, mut cells: Reader) -> Result<(), WrongAnswer> {
        let (id, length) = match self {
            Self::Put { id } | Self::Append { id, .. } | Self::Count { id } | Self::PutBoth { id, .. } => {
                (id, 0)
            }
            Self::Get { id } => (id, 1),
            Self::Latest { id, length } => (id, length),
            Self::Claim { .. } | Self::Contend { .. } => {
                return if found == 1 && cells.value()? == Some(&[1]) {
                    Ok(())
                } else {
                    Err(WrongAnswer::NotApplied)
                };
            }
        };
        let expected = length.min(SLICE_ROWS);
        if found != expected {
            return Err(WrongAnswer::RowCount { expected, found });
        }
        for row in 0..expected {
            let at = length - 1 - row;
            if matches!(self, Operation::Latest { .. }) && cells.value()? != Some(&at.to_be_bytes()) {
                return Err(WrongAnswer::Order { row, expected: at });
            }
            for (column, text) in contents(id, at).iter().enumerate() {
                if cells.value()? != Some(text) {
                    return Err(WrongAnswer::Value { row, column });
                }
            }
        }
        Ok(())
    }
}

fn contents(id: u64, at: u64) -> [[u8; COLUMN_BYTES]; COLUMNS] {
    // Spelled out (it is SplitMix64), so that no library's update changes what old tables should hold.
    fn mix(word: u64) -> u64 {
        let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    }
    let mut state = mix(mix(!id) ^ at);
    let mut row = [[0; COLUMN_BYTES]; COLUMNS];
    for word in row.as_flattened_mut().as_chunks_mut::<8>().0 {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        *word = ((mix(state) & 0x3f3f_3f3f_3f3f_3f3f) + 0x3030_3030_3030_3030).to_le_bytes();
    }
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cells of the given points of series 7, as a server would send them.
    fn points(ats: &[u64]) -> Vec<u8> {
        let mut cells = Vec::new();
        for &at in ats {
            let mut row = Vec::new();
            Operation::Append { id: 7, at }.bind(&mut Values::new(&mut row));
            cells.extend(&row[4 + 8..]);
        }
        cells
    }

    #[test]
    fn a_slice_must_have_the_right_rows_in_the_right_order() {
        let check = |count, cells: &[u8]| Operation::Latest { id: 7, length: 3 }.check(count, Reader(cells));
        assert_eq!(check(3, &points(&[2, 1, 0])), Ok(()));
        assert_eq!(check(2, &points(&[2, 1])), Err(WrongAnswer::RowCount { expected: 3, found: 2 }));
        assert_eq!(check(3, &points(&[2, 0, 1])), Err(WrongAnswer::Order { row: 1, expected: 1 }));
        assert_eq!(check(3, &points(&[2, 1])), Err(Malformed.into()));

        let mut flipped = points(&[2, 1, 0]);
        *flipped.last_mut().unwrap() ^= 1;
        assert_eq!(check(3, &flipped), Err(WrongAnswer::Value { row: 2, column: 4 }));
    }

    #[test]
    fn a_conditional_write_must_apply() {
        let check = |applied| Operation::Contend { holder: 1 }.check(1, Reader(&[0, 0, 0, 1, applied]));
        assert_eq!([check(1), check(0)], [Ok(()), Err(WrongAnswer::NotApplied)]);
    }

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
            let Operation::Latest { id, length } = slices.next() else { panic!("not a slice") };
            assert_eq!(length, lengths[id as usize]);
        }
    }
}
