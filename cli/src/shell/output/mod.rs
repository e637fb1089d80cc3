//! Prints a result page by page, as a table, JSON Lines or CSV.
//!
//! JSON and CSV in a pipe are exact. A table, and anything on a terminal, has its control
//! characters spelled out.

mod screen;
mod table;

use std::time::Duration;

use gyre_query::to_text;
use scylla::response::query_result::QueryRowsResult;

use super::ShellError;
use super::copy::{CopyError, CopyOptions, RowWriter};
use super::types::{Column, each_row};
use crate::client::ClientError;
use crate::terminal::{self, OutputError, counted};
pub use screen::{Paging, Screen, Sheet};
pub use table::Expand;
use table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, and a count of the rows
    Table,
    /// One object on each line, with values as in the HTTP API
    Json,
    /// A header and rows; null is an empty field, and empty text is ""
    Csv,
}

/// Prints one result.
pub struct Printer<'a> {
    sheet: Sheet<'a>,
    format: Format,
    expand: Expand,
    /// Settled by the first page.
    shape: Option<Shape>,
}

enum Shape {
    Table(Vec<Column>, Box<Table>),
    /// The statements that DESCRIBE gives, as they are, so that the output can be run.
    Script,
    Records(Box<RowWriter>),
}

impl<'a> Printer<'a> {
    pub fn new(sheet: Sheet<'a>, format: Format, expand: Expand) -> Self {
        Printer { sheet, format, expand, shape: None }
    }

    pub fn wants_more(&self) -> bool {
        self.sheet.is_wanted()
    }

    pub fn page(&mut self, page: &QueryRowsResult) -> Result<(), ShellError> {
        let mut shape = self.shape.take().map_or_else(|| self.begin(page), Ok)?;
        match &mut shape {
            Shape::Table(columns, table) => {
                let mut rows = Vec::new();
                each_row(page, |values| {
                    let texts = columns.iter().zip(values);
                    let texts =
                        texts.map(|(column, value)| value.map(|it| to_text(&column.ty, it)).transpose());
                    texts.collect::<Result<_, _>>().map(|row| rows.push(row)).map_err(ClientError::answer)
                })?;
                table.page(&rows, &mut self.sheet)?;
            }
            Shape::Script => each_row(page, |values| {
                let statement = String::from_utf8_lossy(values.last().copied().flatten().unwrap_or_default());
                statement.split('\n').chain([""]).try_for_each(|line| self.sheet.text(line))?;
                Ok::<_, ShellError>(())
            })?,
            Shape::Records(writer) => each_row(page, |values| {
                Ok::<_, ShellError>(self.sheet.record(writer.row(values).map_err(CopyError::from)?)?)
            })?,
        }
        self.shape = Some(shape);
        Ok(self.sheet.flush()?)
    }

    fn begin(&mut self, page: &QueryRowsResult) -> Result<Shape, ShellError> {
        let columns = Column::all(page.column_specs());
        let is_description = page.column_specs().get_by_name("create_statement").is_some_and(|(_, it)| {
            (it.table_spec().ks_name(), it.table_spec().table_name()) == ("system", "describe")
        });
        Ok(match self.format {
            Format::Table if is_description => Shape::Script,
            Format::Table => {
                let table = Table::new(&columns, self.expand);
                Shape::Table(columns, Box::new(table))
            }
            format => {
                let (is_json, header) = (format == Format::Json, Some(format == Format::Csv));
                let mut writer =
                    RowWriter::new(columns, CopyOptions { is_json, header, ..Default::default() });
                self.sheet.record(writer.header().map_err(CopyError::from)?)?;
                Shape::Records(Box::new(writer))
            }
        })
    }

    /// `waited` is the time that the server took, if the user wants to know.
    pub fn finish(mut self, waited: Option<Duration>) -> Result<(), OutputError> {
        let took = waited.map(|waited| match waited.as_secs_f64() {
            seconds @ ..1.0 => format!("{:.1} ms", seconds * 1000.0),
            seconds => format!("{seconds:.2} s"),
        });
        match (&self.shape, took) {
            _ if !self.sheet.is_wanted() => {}
            (Some(Shape::Table(_, table)), took) => {
                let took = took.map_or(String::new(), |took| format!(", {took}"));
                self.sheet.footer(&format!("({}{took})", counted(table.rows, "row")))?;
            }
            (None | Some(Shape::Records(_)), Some(took)) => terminal::tell(format_args!("Done in {took}.")),
            _ => {}
        }
        self.sheet.flush()
    }
}
