//! INSERT JSON. A document is read once, into values that follow those which the client bound.

use std::sync::Arc;

use serde_json::Value as Json;

use super::Write;
use crate::convert::{from_json, json_key, parse_json};
use crate::error::{Result, invalid, require};
use crate::expression::{Bindings, Expr, Moment, Value};
use crate::schema::Table;

/// Gives a value for each column of its table.
#[derive(Debug)]
pub(super) struct Document {
    pub table: Arc<Table>,
    pub text: Expr,
    /// Whether columns that it leaves out are unset, rather than null.
    pub default_unset: bool,
}

/// The values of a statement's documents. The outer `None` is unset.
pub(super) struct Fields(Vec<Option<Option<Vec<u8>>>>);

impl Write {
    /// Reads the documents among `values`, which are as many as its markers.
    pub(super) fn fields(&self, values: &[Value]) -> Result<Fields> {
        let mut fields = Vec::new();
        for Document { table, text, default_unset } in &self.documents {
            let moment = Moment::default();
            let text = text.required(&Bindings { values, moment: &moment, row: None }, "the JSON")?;
            let Json::Object(members) = parse_json(&String::from_utf8_lossy(&text))? else {
                return Err(invalid!("INSERT JSON takes an object, with a member for each column"));
            };
            let mut row = vec![None; table.columns.len()];
            for (key, json) in &members {
                let position = table.position(&json_key(key))?;
                let column = &table.columns[position];
                let value = from_json(&column.ty, json).map_err(|error| error.about(&column.name))?;
                require!(row[position].replace(value).is_none(), "{} is given two values", column.name);
            }
            fields.extend(row.into_iter().map(|value| value.or((!default_unset).then_some(None))));
        }
        Ok(Fields(fields))
    }
}

impl Fields {
    pub fn after<'v>(&'v self, values: &[Value<'v>]) -> Vec<Value<'v>> {
        let fields =
            self.0.iter().map(|field| field.as_ref().map_or(Value::Unset, |it| it.as_deref().into()));
        values.iter().copied().chain(fields).collect()
    }
}
