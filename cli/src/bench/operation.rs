//! One request of a workload: its values, and what the right answer is.
//!
//! A row is a key and five columns of 40 pseudo-random characters, six bits to each, so
//! compression gains about as little as it does on real identifiers.

use std::io::Write;

use super::wire::{Malformed, Reader, Values};

const COLUMNS: usize = 5;
const COLUMN_BYTES: usize = 40;
pub const BURST_ROWS: u64 = 10;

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
        limit: u64,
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
    /// Appends points from `at` on.
    Burst {
        id: u64,
        at: u64,
    },
    Collect {
        id: u64,
    },
    Inspect {
        id: u64,
    },
    /// Writes elements as they already are.
    Amend {
        id: u64,
    },
    Grow {
        id: u64,
        member: u64,
    },
    /// Looks for this point by its first column.
    Sift {
        id: u64,
        at: u64,
    },
    Filter {
        id: u64,
    },
    /// The table should have so many rows.
    Total {
        rows: u64,
    },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WrongAnswer {
    #[error(
        "expected {expected} rows but got {found}; was the table loaded with the same --rows and --series?"
    )]
    RowCount { expected: u64, found: u64 },
    #[error("row {row} is not point {expected}; was the table loaded with the same --rows and --series?")]
    Order { row: u64, expected: u64 },
    #[error("column {column} of row {row} is not what was written")]
    Value { row: u64, column: usize },
    #[error("counted {found} rows, not {expected}; was the table loaded with the same --rows?")]
    Count { expected: u64, found: u64 },
    #[error("the write did not apply, though its condition held")]
    NotApplied,
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

impl Operation {
    pub fn is_write(self) -> bool {
        use Operation::*;
        !matches!(
            self,
            Get { .. } | Latest { .. } | Inspect { .. } | Sift { .. } | Filter { .. } | Total { .. }
        )
    }

    pub fn partition_key(self) -> [u8; 8] {
        match self {
            Self::Put { id }
            | Self::Get { id }
            | Self::Append { id, .. }
            | Self::Latest { id, .. }
            | Self::Claim { id }
            | Self::Count { id }
            | Self::PutBoth { id, .. }
            | Self::Burst { id, .. }
            | Self::Collect { id }
            | Self::Inspect { id }
            | Self::Amend { id }
            | Self::Grow { id, .. }
            | Self::Sift { id, .. }
            | Self::Filter { id } => id.to_be_bytes(),
            Self::Contend { .. } | Self::Total { .. } => [0; 8],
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
            Operation::Burst { id, at } => (at..at + BURST_ROWS).for_each(|at| push_row(&[id, at], at)),
            Operation::Get { .. }
            | Operation::Latest { .. }
            | Operation::Count { .. }
            | Operation::Inspect { .. } => values.push(&key),
            Operation::Collect { id } => {
                values.push(&key);
                collections(id).iter().for_each(|value| values.push(value));
            }
            Operation::Amend { id } => {
                let [element, ..] = contents(id, 0);
                [&collection(1, &[element])[..], &element, &element, &key]
                    .iter()
                    .for_each(|it| values.push(it));
            }
            Operation::Grow { id, member } => {
                values.push(&collection(1, &contents(id, member)[..1]));
                values.push(&key);
            }
            Operation::Sift { id, at } => {
                [&key[..], &contents(id, at)[0]].iter().for_each(|it| values.push(it))
            }
            Operation::Filter { id } => values.push(&contents(id, 0)[0]),
            Operation::Total { .. } => {}
            Operation::Contend { holder } => {
                [holder.to_be_bytes(), key, holder.to_be_bytes()].iter().for_each(|value| values.push(value));
            }
        }
    }

    /// Appends a statement with this operation's numbers and texts in place of its markers.
    pub fn spell(self, statement: &str, out: &mut Vec<u8>) {
        let mut bound = Vec::with_capacity(256);
        self.bind(&mut Values::new(&mut bound));
        let mut bound = Reader(&bound);
        for part in statement.split('?') {
            out.extend(part.as_bytes());
            let Ok(Some(value)) = bound.value() else { continue };
            match value.try_into() {
                Ok(number) => write!(out, "{}", i64::from_be_bytes(number)).expect("memory takes it"),
                Err(_) => out.extend([b"'", value, b"'"].concat()),
            }
        }
    }

    /// Checks the `found` rows whose cells `cells` holds.
    pub fn check(self, found: u64, mut cells: Reader) -> Result<(), WrongAnswer> {
        let expected = match self {
            Self::Claim { .. } | Self::Contend { .. } => {
                let applied = found == 1 && cells.value()? == Some(&[1]);
                return if applied { Ok(()) } else { Err(WrongAnswer::NotApplied) };
            }
            Self::Latest { length, limit, .. } => length.min(limit),
            _ => u64::from(!self.is_write()),
        };
        if found != expected {
            return Err(WrongAnswer::RowCount { expected, found });
        }
        match self {
            Self::Get { id } | Self::Filter { id } => check_row(0, &contents(id, 0), &mut cells),
            Self::Sift { id, at } => check_row(0, &contents(id, at), &mut cells),
            Self::Inspect { id } => check_row(0, &collections(id), &mut cells),
            Self::Latest { id, length, .. } => (0..expected).try_for_each(|row| {
                let at = length - 1 - row;
                if cells.value()? != Some(&at.to_be_bytes()) {
                    return Err(WrongAnswer::Order { row, expected: at });
                }
                check_row(row, &contents(id, at), &mut cells)
            }),
            Self::Total { rows: expected } => {
                let found = cells.value()?.and_then(|count| count.try_into().ok()).ok_or(Malformed)?;
                let found = u64::from_be_bytes(found);
                if found == expected { Ok(()) } else { Err(WrongAnswer::Count { expected, found }) }
            }
            _ => Ok(()),
        }
    }
}

fn check_row(row: u64, expected: &[impl AsRef<[u8]>], cells: &mut Reader) -> Result<(), WrongAnswer> {
    for (column, value) in expected.iter().enumerate() {
        if cells.value()? != Some(value.as_ref()) {
            return Err(WrongAnswer::Value { row, column });
        }
    }
    Ok(())
}

/// A list of a row's columns, a set of them, and a map from each to itself.
fn collections(id: u64) -> [Vec<u8>; 3] {
    let list = contents(id, 0);
    let mut set = list;
    set.sort_unstable();
    [&list[..], &set, set.map(|key| [key; 2]).as_flattened()].map(|items| collection(COLUMNS as u32, items))
}

fn collection(count: u32, items: &[[u8; COLUMN_BYTES]]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(4 + items.len() * (4 + COLUMN_BYTES));
    bytes.extend(count.to_be_bytes());
    items.iter().for_each(|item| Values::new(&mut bytes).push(item));
    bytes
}

pub fn contents(id: u64, at: u64) -> [[u8; COLUMN_BYTES]; COLUMNS] {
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
        let check = |count, cells: &[u8]| {
            Operation::Latest { id: 7, length: 3, limit: 20 }.check(count, Reader(cells))
        };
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
}
