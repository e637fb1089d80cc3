//! Where a query's live rows go: into the result, into a count, or into a sort.

use super::Select;
use super::projection::LiveRow;
use crate::error::{Error, Result, invalid};
use crate::limits;
use crate::types::wire;

#[derive(Debug)]
pub(super) enum Mode {
    /// Rows go out as they come, until there are `rows` of them or they take `bytes`.
    Stream {
        rows: u64,
        bytes: usize,
    },
    Count,
    /// ORDER BY over several partitions. Each part gives its best `limit` rows, or all if they are grouped.
    Sort {
        limit: u64,
        grouped: bool,
        rows: Vec<(Vec<u8>, Vec<u8>)>,
        bytes: usize,
    },
}

#[derive(Debug)]
pub(super) struct Sink {
    mode: Mode,
    max_bytes: usize,
    /// Rows taken so far; when sorting, of the current part only.
    taken: u64,
    data: Vec<u8>,
    /// The bytes before `data`, which another node holds.
    elsewhere: usize,
}

/// What a sorted row takes beyond its bytes.
const SORT_OVERHEAD: usize = 64;

impl Mode {
    pub fn stream(limit: u64, page_size: Option<u32>, max_bytes: usize) -> Self {
        match page_size {
            // Half leaves room for the row that crosses the line.
            Some(size) => Self::Stream {
                rows: limit.min(size.into()),
                bytes: limits::PAGE_BYTES.min(max_bytes / 2).max(1),
            },
            None => Self::Stream { rows: limit, bytes: usize::MAX },
        }
    }
}

impl Sink {
    pub fn new(mode: Mode, max_bytes: usize) -> Self {
        Self { mode, max_bytes, taken: 0, data: Vec::new(), elsewhere: 0 }
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.mode, Mode::Stream { .. })
    }

    pub fn is_sort(&self) -> bool {
        matches!(self.mode, Mode::Sort { .. })
    }

    pub fn rows(&self) -> &[u8] {
        &self.data
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.elsewhere.saturating_add(self.data.len())
    }

    /// The result has grown elsewhere to so many rows and bytes, of which `rows` are the last.
    pub fn catch_up(&mut self, taken: u64, bytes: usize, rows: &[u8]) -> Result<()> {
        self.data.extend_from_slice(rows);
        (self.taken, self.elsewhere) = (taken, bytes.saturating_sub(self.data.len()));
        if bytes > self.max_bytes { Err(self.too_large()) } else { Ok(()) }
    }

    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// How many more rows it would take. For a sort, that is from the current part.
    #[inline]
    pub fn wanted(&self) -> u64 {
        match self.mode {
            Mode::Stream { bytes, .. } if self.bytes() >= bytes => 0,
            Mode::Count | Mode::Sort { grouped: true, .. } => u64::MAX,
            Mode::Stream { rows: most, .. } | Mode::Sort { limit: most, .. } => {
                most.saturating_sub(self.taken)
            }
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.data.capacity() + if let Mode::Sort { bytes, .. } = self.mode { bytes } else { 0 }
    }

    /// Makes room for the rows of a page of this size. A result spends more bytes on lengths
    /// than a page does, and repeats the partition key in each row.
    #[inline]
    pub fn expect(&mut self, page_bytes: usize) {
        if self.data.is_empty() && self.is_stream() {
            self.data.reserve((page_bytes + page_bytes / 2).min(limits::PAGE_BYTES).min(self.max_bytes));
        }
    }

    #[inline]
    pub fn take(&mut self, row: &LiveRow, plan: &Select) -> Result<()> {
        self.put(
            plan,
            || row.clustering_prefix(plan.ordered),
            |most, out| plan.projection.write(row, most, out),
        )
    }

    /// Takes the row that `write` appends, within so many bytes. A sort asks for its `order`.
    #[inline]
    pub fn put<'k>(
        &mut self,
        plan: &Select,
        order: impl FnOnce() -> Result<&'k [u8]>,
        write: impl FnOnce(usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        self.taken += 1;
        let held = match &mut self.mode {
            Mode::Count => 0,
            Mode::Stream { .. } => {
                write(self.max_bytes, &mut self.data)?;
                self.data.len()
            }
            Mode::Sort { limit, rows, bytes, .. } => {
                let (key, mut data) = (order()?, Vec::new());
                write(self.max_bytes, &mut data)?;
                *bytes += key.len() + data.len() + SORT_OVERHEAD;
                rows.push((key.into(), data));
                let held = *bytes;
                if rows.len() as u64 / 2 >= *limit {
                    self.keep_best(plan);
                }
                held
            }
        };
        if held > self.max_bytes { Err(self.too_large()) } else { Ok(()) }
    }

    #[cold]
    fn too_large(&self) -> Error {
        let advice = match self.mode {
            Mode::Stream { bytes: usize::MAX, .. } => "fetch it in pages, or add a LIMIT",
            Mode::Sort { .. } => "lower the LIMIT, or sort in the client",
            _ => "select fewer columns",
        };
        invalid!("the result takes more than {} bytes; {advice}", self.max_bytes)
    }

    #[inline]
    pub fn end_part(&mut self) {
        if let Mode::Sort { .. } = self.mode {
            self.taken = 0;
        }
    }

    fn keep_best(&mut self, plan: &Select) {
        if let Mode::Sort { limit, rows, bytes, .. } = &mut self.mode {
            // Stable, so that ties keep the order of their partitions.
            rows.sort_by(|(a, _), (b, _)| if plan.reversed { b.cmp(a) } else { a.cmp(b) });
            rows.truncate(usize::try_from(*limit).unwrap_or(usize::MAX));
            *bytes = rows.iter().map(|(key, data)| key.len() + data.len() + SORT_OVERHEAD).sum();
        }
    }

    /// The number of rows in the result, and their bytes.
    #[inline]
    pub fn finish(mut self, plan: &Select) -> (usize, Vec<u8>) {
        self.keep_best(plan);
        let count = match &self.mode {
            Mode::Stream { .. } => self.taken as usize,
            Mode::Count => {
                (0..plan.counts)
                    .for_each(|_| wire::put_item(&mut self.data, Some(&self.taken.to_be_bytes())));
                1
            }
            Mode::Sort { rows, .. } => {
                rows.iter().for_each(|(_, data)| self.data.extend_from_slice(data));
                rows.len()
            }
        };
        (count, self.data)
    }
}
