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
}

/// The CQL of a workload. `keyspace` is already quoted.
pub struct Statements {
    pub create: String,
    pub write: String,
    pub read: String,
}

impl Workload {
    pub fn only_writes(self) -> bool {
        matches!(self, Workload::Insert | Workload::Append)
    }

    pub fn statements(self, keyspace: &str) -> Statements {
        let (names, markers) = ("c0, c1, c2, c3, c4", "?, ?, ?, ?, ?");
        let columns = "c0 text, c1 text, c2 text, c3 text, c4 text";
        // Small chunks suit point reads; Cassandra's default of 16 KiB would handicap it.
        let compression = "compression = {'class': 'LZ4Compressor', 'chunk_length_in_kb': 4}";
        match self {
            Workload::Insert | Workload::Read | Workload::Mixed => Statements {
                create: format!(
                    "CREATE TABLE IF NOT EXISTS {keyspace}.items (id bigint PRIMARY KEY, {columns}) \
                     WITH {compression}"
                ),
                write: format!("INSERT INTO {keyspace}.items (id, {names}) VALUES (?, {markers})"),
                read: format!("SELECT {names} FROM {keyspace}.items WHERE id = ?"),
            },
            Workload::Append | Workload::Latest => Statements {
                create: format!(
                    "CREATE TABLE IF NOT EXISTS {keyspace}.series \
                     (id bigint, at timestamp, {columns}, PRIMARY KEY (id, at)) \
                     WITH CLUSTERING ORDER BY (at DESC) AND {compression}"
                ),
                write: format!("INSERT INTO {keyspace}.series (id, at, {names}) VALUES (?, ?, {markers})"),
                read: format!("SELECT at, {names} FROM {keyspace}.series WHERE id = ? LIMIT {SLICE_ROWS}"),
            },
        }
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
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

impl Operation {
    pub fn is_write(self) -> bool {
        matches!(self, Operation::Put { .. } | Operation::Append { .. })
    }

    pub fn partition_key(self) -> [u8; 8] {
        let (Self::Put { id } | Self::Get { id } | Self::Append { id, .. } | Self::Latest { id, .. }) = self;
        id.to_be_bytes()
    }

    pub fn bind(self, values: &mut Values) {
        values.push(&self.partition_key());
        let row = match self {
            Operation::Get { .. } | Operation::Latest { .. } => return,
            Operation::Put { id } => contents(id, 0),
            Operation::Append { id, at } => {
                values.push(&at.to_be_bytes());
                contents(id, at)
            }
        };
        row.iter().for_each(|column| values.push(column));
    }

    /// Checks the `found` rows whose cells `cells` holds.
    pub fn check(self, found: u64, mut cells: Reader) -> Result<(), WrongAnswer> {
        let (id, length) = match self {
            Operation::Put { id } | Operation::Append { id, .. } => (id, 0),
            Operation::Get { id } => (id, 1),
            Operation::Latest { id, length } => (id, length),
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
