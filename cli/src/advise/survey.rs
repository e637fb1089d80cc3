//! One pass over the sample. Of most keys only a hash is kept.

use std::collections::HashMap;

use gyre_query::{Type, from_text};
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Key;
use crate::shell::{CopyOptions, SampleRow, dates};

/// How many partitions, and how many overwrites, are named.
const EXAMPLES: usize = 5;
const DRAWN: usize = 10_000;
const LABEL: usize = 60;

#[derive(Clone, Copy, Default)]
pub struct Partition {
    pub writes: u64,
    /// Those that remain, and their bytes in the file.
    pub rows: u64,
    pub bytes: u64,
    /// The least and the greatest time in its first clustering column.
    pub period: Option<(i64, i64)>,
}

pub struct Row {
    pub partition: u64,
    pub writes: u64,
    /// Of its latest write.
    line: u64,
}

#[derive(Clone, Serialize)]
pub struct Overwrite {
    pub key: String,
    pub line: u64,
    pub earlier_line: u64,
}

pub struct Survey<'a> {
    pub key: &'a Key,
    pub options: &'a CopyOptions,
    /// Rows of the file that have a whole key.
    pub writes: u64,
    pub keyless: u64,
    pub first_keyless_line: Option<u64>,
    pub overwrites: Vec<Overwrite>,
    pub rows: HashMap<u128, Row>,
    pub partitions: HashMap<u64, Partition>,
    /// The partitions with the most writes, each with those, its hash and its key. The first has the most.
    pub busiest: Vec<(u64, u64, String)>,
    /// The writes and the key of the row that has the most.
    pub hottest_row: (u64, String),
    /// Why the first clustering column does not hold times, once a value has shown that.
    pub timeless: Option<Timeless>,
    /// The first column's value in rows drawn evenly at random.
    pub drawn: Vec<String>,
    random: fastrand::Rng,
}

pub enum Timeless {
    Other,
    /// It has dates that need a format.
    Unclear(String),
}

impl<'a> Survey<'a> {
    pub fn new(key: &'a Key, options: &'a CopyOptions) -> Self {
        Survey {
            key,
            options,
            writes: 0,
            keyless: 0,
            first_keyless_line: None,
            overwrites: Vec::new(),
            rows: HashMap::new(),
            partitions: HashMap::new(),
            busiest: Vec::new(),
            hottest_row: (0, String::new()),
            timeless: (key.columns.len() == key.partition).then_some(Timeless::Other),
            drawn: Vec::new(),
            random: fastrand::Rng::with_seed(0),
        }
    }

    pub fn add(&mut self, &SampleRow { line, bytes, values }: &SampleRow) {
        let Some(values) =
            values.iter().map(|value| value.filter(|it| !it.is_empty())).collect::<Option<Vec<_>>>()
        else {
            self.keyless += 1;
            self.first_keyless_line.get_or_insert(line);
            return;
        };
        self.writes += 1;
        self.draw(values[0]);
        let (partition_key, clustering) = values.split_at(self.key.partition);
        let time = clustering.first().and_then(|text| self.time(text));

        let hash = xxh3_64(&joined(partition_key));
        let row =
            self.rows.entry(xxh3_128(&joined(&values))).or_insert(Row { partition: hash, writes: 0, line });
        let partition = self.partitions.entry(hash).or_default();
        (row.writes, partition.writes) = (row.writes + 1, partition.writes + 1);
        if row.writes == 1 {
            (partition.rows, partition.bytes) = (partition.rows + 1, partition.bytes + bytes);
        } else if self.overwrites.len() < EXAMPLES {
            self.overwrites.push(Overwrite { key: label(&values), line, earlier_line: row.line });
        }
        row.line = line;
        if row.writes > self.hottest_row.0 {
            self.hottest_row = (row.writes, label(&values));
        }
        if let Some(time) = time {
            let (first, last) = partition.period.unwrap_or((time, time));
            partition.period = Some((first.min(time), last.max(time)));
        }

        // Counts rise by one, so a partition cannot pass these without being seen here.
        let writes = partition.writes;
        match self.busiest.iter().position(|known| known.1 == hash) {
            Some(at) => self.busiest[at].0 = writes,
            None if self.busiest.get(EXAMPLES - 1).is_some_and(|least| least.0 >= writes) => return,
            None => self.busiest.push((writes, hash, label(partition_key))),
        }
        self.busiest.sort_by_key(|known| std::cmp::Reverse(known.0));
        self.busiest.truncate(EXAMPLES);
    }

    pub fn overwritten(&self) -> u64 {
        self.writes - self.rows.len() as u64
    }

    fn draw(&mut self, value: &str) {
        if self.drawn.len() < DRAWN {
            self.drawn.push(value.into());
        } else if let Some(place) = self.drawn.get_mut(self.random.u64(..self.writes) as usize) {
            value.clone_into(place);
        }
    }

    fn time(&mut self, text: &str) -> Option<i64> {
        if self.timeless.is_some() {
            return None;
        }
        millis(text, self.options).map_err(|why| self.timeless = Some(why)).ok()
    }
}

/// A bare number is a time only if DATETIMEFORMAT says so.
pub fn millis(text: &str, options: &CopyOptions) -> Result<i64, Timeless> {
    if from_text(&Type::Timeuuid, text).is_ok() {
        let time =
            text.parse::<uuid::Uuid>().ok().and_then(|id| id.get_timestamp()).ok_or(Timeless::Other)?;
        let (seconds, nanos) = time.to_unix();
        return Ok((seconds as i64).saturating_mul(1000).saturating_add(i64::from(nanos / 1_000_000)));
    }
    if options.datetime_format.is_none() && text.parse::<f64>().is_ok() {
        return Err(Timeless::Other);
    }
    match dates::read(&Type::Timestamp, text, options) {
        Ok(bytes) => bytes.try_into().map(i64::from_be_bytes).map_err(|_| Timeless::Other),
        Err(
            error @ (dates::DateError::Order { .. }
            | dates::DateError::Format { .. }
            | dates::DateError::ShortYear { .. }),
        ) => Err(Timeless::Unclear(error.to_string())),
        Err(_) => Err(Timeless::Other),
    }
}

/// No text holds the byte that ends each value.
fn joined(values: &[&str]) -> Vec<u8> {
    values.iter().flat_map(|value| value.bytes().chain([0xFF])).collect()
}

fn label(values: &[&str]) -> String {
    let label = values.join(", ");
    label.char_indices().nth(LABEL).map_or_else(|| label.clone(), |(end, _)| format!("{}…", &label[..end]))
}
