//! Reads some columns of a CSV file as COPY would, but with no table to load.

use std::path::Path;

use gyre_query::Type;

use super::cells::{Cell, Cells};
use super::fault::{BadRow, Fault};
use super::lines::Lines;
use super::{CopyError, ImportError, Progress, Rows, Table, csv, decoded, open};
use crate::shell::copy::{CopyOptions, CopyRequest, Direction};
use crate::shell::types::Column;

pub struct SampleRow<'a> {
    pub line: u64,
    /// Of the whole row in the file.
    pub bytes: u64,
    pub values: &'a [Option<&'a str>],
}

/// The header must name `columns`. A row that cannot be read is reported, and those are counted.
pub fn read_sample(
    path: &Path,
    columns: &[String],
    options: &CopyOptions,
    mut take: impl FnMut(SampleRow),
) -> Result<u64, CopyError> {
    let options = CopyOptions { header: Some(true), trim: options.trim.or(Some(true)), ..options.clone() };
    let table = Table {
        columns: columns.iter().map(|name| Column { name: name.clone(), ty: Type::Text }).collect(),
        ..Table::default()
    };
    let progress = Progress::hidden();
    let mut lines = Lines::new(decoded(open(path)?, &options), &options, false);
    let most = options.max_rows;
    let request = CopyRequest {
        table: Vec::new(),
        columns: columns.into(),
        direction: Direction::From,
        file: None,
        options,
    };
    let rows = csv::open(&mut lines, &table, &request, &progress).map_err(|error| match error {
        // COPY would suggest taking the fields by position.
        ImportError::Layout(BadRow {
            line,
            fault: Fault::NoHeader(names) | Fault::MissingColumn(names),
            ..
        }) => ImportError::Layout(BadRow::whole(line, Fault::NotInSample(names))),
        other => other,
    });
    let Some(mut rows) = rows? else { return Ok(0) };
    let found = rows.columns();
    let place = |name: &String| {
        let skipped = || ImportError::Layout(BadRow::whole(lines.number, Fault::SkippedKey(name.clone())));
        found.iter().position(|it| it.name == *name).ok_or_else(skipped)
    };
    let order: Vec<usize> = columns.iter().map(place).collect::<Result<_, _>>()?;
    let (mut cells, mut unreadable) = (Cells::default(), 0);
    for _ in 0..most {
        let Some(row) = rows.next(&mut lines, &mut cells).map_err(ImportError::from)? else { break };
        if let Err(bad) = row.outcome {
            progress.tell(bad);
            unreadable += 1;
            continue;
        }
        let text = |&index: &usize| match cells.get(index) {
            Cell::Value(bytes) => str::from_utf8(bytes).ok(),
            Cell::Null | Cell::Unset => None,
        };
        let values: Vec<_> = order.iter().map(text).collect();
        take(SampleRow { line: row.line, bytes: row.raw.len() as u64, values: &values });
    }
    Ok(unreadable)
}
