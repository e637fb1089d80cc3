//! Reads JSON Lines: an object on each line, whose keys name columns as a header's names do.
//! A column that an object leaves out keeps its value.

use gyre_query::{Type, from_json, from_text};
use serde_json::{Map, Value as Json};

use super::cells::{Cell, Cells};
use super::fault::{BadRow, Fault};
use super::layout::{find, list};
use super::lines::{Lines, ReadError};
use super::values::{check_overflow, text, without_zero_fraction};
use super::{ImportError, Row, Rows};
use crate::shell::copy::{CopyOptions, CopyRequest, Table, dates};
use crate::shell::types::Column;

pub struct JsonLines {
    columns: Vec<Column>,
    /// If the user listed the columns, an object may have more.
    is_listed: bool,
    /// Which columns an object has had. Until then, a key that is not listed may be one misspelled.
    seen: Vec<bool>,
    options: CopyOptions,
    /// Whether the current line is still to be loaded.
    is_ahead: bool,
}

/// `None` if there is no row.
pub fn open(
    lines: &mut Lines,
    table: &Table,
    request: &CopyRequest,
) -> Result<Option<JsonLines>, ImportError> {
    for _ in 0..=request.options.skip_rows {
        if !lines.advance()? {
            return Ok(None);
        }
    }
    let first = lines.line.trim_ascii();
    if !first.starts_with(b"{") || first == b"{" {
        return Err(ImportError::Layout(BadRow::whole(lines.number, Fault::NotJsonLines)));
    }
    let (columns, options) = (table.columns.clone(), request.options.clone());
    let seen = columns.iter().map(|column| options.skips(&column.name)).collect();
    Ok(Some(JsonLines { columns, seen, is_listed: !request.columns.is_empty(), options, is_ahead: true }))
}

impl Rows for JsonLines {
    fn columns(&self) -> Vec<Column> {
        self.columns.clone()
    }

    fn header(&self) -> &[u8] {
        &[]
    }

    fn next<'a>(&'a mut self, lines: &'a mut Lines, cells: &mut Cells) -> Result<Option<Row<'a>>, ReadError> {
        if !std::mem::take(&mut self.is_ahead) && !lines.advance()? {
            return Ok(None);
        }
        let (line, raw) = (lines.number, &lines.line[..]);
        Ok(Some(Row { line, raw, outcome: self.read(line, raw, cells) }))
    }
}

impl JsonLines {
    fn read(&mut self, line: u64, raw: &[u8], cells: &mut Cells) -> Result<(), BadRow> {
        let whole = |fault| BadRow::whole(line, fault);
        let object: Map<String, Json> =
            serde_json::from_str(text(raw, &self.options).map_err(whole)?.trim_end()).map_err(|error| {
                whole(Fault::NotAnObject(error.to_string().replace("line 1 column", "character")))
            })?;
        cells.clear();
        let values = self.arrange(&object).map_err(whole)?;
        for (column, json) in self.columns.iter().zip(values) {
            let at = |fault| BadRow { line, column: Some(column.name.clone()), fault };
            match json {
                Some(json) => put(column, json, &self.options, cells).map_err(at)?,
                None => cells.push(Cell::Unset),
            }
        }
        Ok(())
    }

    /// What the object has for each column.
    fn arrange<'j>(&mut self, object: &'j Map<String, Json>) -> Result<Vec<Option<&'j Json>>, Fault> {
        let (mut values, mut unlisted) = (vec![None; self.columns.len()], None);
        for (position, (key, json)) in
            object.iter().enumerate().filter(|(_, (key, _))| !self.options.skips(key))
        {
            // Keys mostly come in the order of the columns.
            let index = match self.columns.get(position) {
                Some(column) if column.name == *key => Some(position),
                _ => find(&self.columns, key)?
                    .and_then(|found| self.columns.iter().position(|it| it.name == found.name)),
            };
            match index {
                Some(index) if values[index].is_some() => {
                    return Err(Fault::Repeated(self.columns[index].name.clone()));
                }
                Some(index) => (values[index], self.seen[index]) = (Some(json), true),
                None if self.is_listed => unlisted = unlisted.or(Some(key)),
                None => {
                    let (name, known) = (key.clone(), list(&self.columns));
                    return Err(Fault::UnknownColumn { name, place: "in the object", known });
                }
            }
        }
        if let Some(name) = unlisted
            && let Some(unseen) = self.seen.iter().position(|seen| !seen)
        {
            return Err(Fault::Misspelled { name: name.clone(), column: self.columns[unseen].name.clone() });
        }
        Ok(values)
    }
}

fn put(column: &Column, json: &Json, options: &CopyOptions, cells: &mut Cells) -> Result<(), Fault> {
    let unfit = |error| Fault::Value { error, hint: String::new() };
    let date =
        |text| dates::read(&column.ty, text, options).map(Some).map_err(|error| Fault::Date(error.into()));
    let value = match (&column.ty, json) {
        (Type::Text, Json::String(text)) => {
            cells.push(Cell::Value(text.as_bytes()));
            return Ok(());
        }
        // So the HTTP API writes a date that is too far off for the calendar.
        (Type::Date, Json::String(days)) if options.date_format.is_none() && days.parse::<u32>().is_ok() => {
            from_json(&column.ty, json).map_err(unfit)?
        }
        (Type::Timestamp | Type::Date | Type::Time, Json::String(text)) => date(text)?,
        (Type::Timestamp | Type::Date | Type::Time, Json::Number(number)) => date(number.as_str())?,
        (ty, Json::Number(number)) if column.is_number() => {
            Some(from_text(ty, without_zero_fraction(column, number.as_str())).map_err(unfit)?)
        }
        (ty, _) => from_json(ty, json).map_err(unfit)?,
    };
    check_overflow(&column.ty, value.as_deref().unwrap_or_default(), json)?;
    cells.push(value.as_deref().map_or(Cell::Null, Cell::Value));
    Ok(())
}
