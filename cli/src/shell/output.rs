//! Prints a result page by page, as a table, JSON Lines or CSV.
//!
//! JSON and CSV in a pipe are exact. A table, and anything on a terminal, has its control
//! characters spelled out.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use gyre_query::{to_json, to_text};
use scylla::deserialize::row::ColumnIterator;
use scylla::frame::response::result::TableSpec;
use scylla::response::query_result::QueryRowsResult;

use super::ShellError;
use super::types::Column;
use crate::terminal::{Grid, OutputError, visible};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, and a count of the rows
    Table,
    /// One object on each line, with values as in the HTTP API
    Json,
    /// A header and rows; null is an empty field, and empty text is ""
    Csv,
}

type Row<'a> = Vec<Option<&'a [u8]>>;

/// Prints one result.
pub struct Printer {
    format: Format,
    out: BufWriter<Stdout>,
    on_terminal: bool,
    grid: Option<Grid>,
    pages: u64,
    rows: usize,
    /// Whether the rows are the statements that DESCRIBE gives.
    is_script: bool,
}

impl Printer {
    pub fn new(format: Format) -> Printer {
        let out = BufWriter::with_capacity(1 << 16, io::stdout());
        Printer {
            format,
            out,
            on_terminal: io::stdout().is_terminal(),
            grid: None,
            pages: 0,
            rows: 0,
            is_script: false,
        }
    }

    pub fn page(&mut self, page: &QueryRowsResult) -> Result<(), ShellError> {
        let columns = Column::all(page.column_specs());
        let rows = page.rows::<ColumnIterator>().map_err(ShellError::answer)?;
        let rows = rows.map(|row| row?.map(|cell| Ok(cell?.slice.map(|slice| slice.as_slice()))).collect());
        let rows: Vec<Row> =
            rows.collect::<Result<_, scylla::errors::DeserializationError>>().map_err(ShellError::answer)?;
        let is_description =
            |table: &TableSpec| (table.ks_name(), table.table_name()) == ("system", "describe");
        self.is_script = self.format == Format::Table
            && page
                .column_specs()
                .get_by_name("create_statement")
                .is_some_and(|(_, it)| is_description(it.table_spec()));
        let lines = match self.format {
            Format::Table if self.is_script => Ok(script(&rows)),
            Format::Table => self.table(&columns, &rows),
            Format::Json => rows.iter().map(|row| json(&columns, row)).collect(),
            Format::Csv => self.csv(&columns, &rows),
        };
        self.pages += 1;
        self.rows += rows.len();
        Ok(self.write(&lines.map_err(ShellError::answer)?)?)
    }

    pub fn finish(mut self) -> Result<(), OutputError> {
        match (self.format, self.rows) {
            _ if self.is_script => Ok(()),
            (Format::Table, 1) => self.write(&["(1 row)".into(), String::new()]),
            (Format::Table, rows) => self.write(&[format!("({rows} rows)"), String::new()]),
            (Format::Json | Format::Csv, _) => Ok(()),
        }
    }

    /// A later page that needs wider columns repeats the heading.
    fn table(&mut self, columns: &[Column], rows: &[Row]) -> gyre_query::Result<Vec<String>> {
        let heading: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        let rows = rows.iter().map(|row| texts(columns, row, |text| text.unwrap_or_else(|| "null".into())));
        let rows: Vec<Vec<String>> = rows.collect::<Result<_, _>>()?;
        let grid = self
            .grid
            .get_or_insert_with(|| Grid::new(columns.iter().map(Column::is_number).collect(), " | "));
        let mut widened = grid.fit(&heading);
        for row in &rows {
            widened |= grid.fit(row);
        }
        let top = widened.then(|| [grid.line(&heading), grid.rule()]);
        Ok(top.into_iter().flatten().chain(rows.iter().map(|row| grid.line(row))).collect())
    }

    fn csv(&self, columns: &[Column], rows: &[Row]) -> gyre_query::Result<Vec<String>> {
        let names = columns.iter().map(|column| csv_field(Some(column.name.clone())));
        let header = (self.pages == 0).then(|| Ok(names.collect::<Vec<_>>().join(",")));
        header
            .into_iter()
            .chain(rows.iter().map(|row| Ok(texts(columns, row, csv_field)?.join(","))))
            .collect()
    }

    fn write(&mut self, lines: &[String]) -> Result<(), OutputError> {
        for line in lines {
            writeln!(self.out, "{}", if self.on_terminal { visible(line) } else { line.into() })?;
        }
        Ok(self.out.flush()?)
    }
}

/// The last column of each row as it is, so that the output can be run.
fn script(rows: &[Row]) -> Vec<String> {
    let statements = rows.iter().filter_map(|row| *row.last()?).map(String::from_utf8_lossy);
    statements.flat_map(|text| text.split('\n').chain([""]).map(String::from).collect::<Vec<_>>()).collect()
}

fn texts(
    columns: &[Column],
    row: &Row,
    show: impl Fn(Option<String>) -> String,
) -> gyre_query::Result<Vec<String>> {
    let cells = columns.iter().zip(row);
    cells.map(|(column, cell)| cell.map(|bytes| to_text(&column.ty, bytes)).transpose().map(&show)).collect()
}

fn json(columns: &[Column], row: &Row) -> gyre_query::Result<String> {
    let members =
        columns.iter().zip(row).map(|(column, &cell)| Ok((column.name.clone(), to_json(&column.ty, cell)?)));
    Ok(serde_json::Value::Object(members.collect::<gyre_query::Result<_>>()?).to_string())
}

/// Quotes whatever COPY would otherwise read as something else.
fn csv_field(text: Option<String>) -> String {
    match text {
        Some(text)
            if matches!(&*text, "" | "\\.")
                || text.contains([',', '"', '\r', '\n'])
                || text.trim() != text =>
        {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        plain => plain.unwrap_or_default(),
    }
}
