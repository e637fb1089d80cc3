//! `POST /v1/query`: one CQL statement, with its values and its rows in JSON.

use std::borrow::Cow;
use std::rc::Rc;

use axum::body::Bytes;
use gyre_query::{ColumnSpec, Error, Plan, Rows, Value, from_json, to_json};
use gyre_ring::Consistency;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Api, ApiError, Payload};
use crate::core::Core;
use crate::error::RequestError;
use crate::front::execute::{Options, Outcome};
use crate::link::DEADLINE;
use crate::memory::Lease;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    query: String,
    #[serde(default)]
    params: Json,
    keyspace: Option<String>,
    consistency: Option<String>,
    serial_consistency: Option<String>,
    page_size: Option<std::num::NonZeroU32>,
    page_state: Option<String>,
}

impl Api {
    /// Returns the response's JSON text, which counts against the node's memory until it is dropped.
    pub async fn query(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Bytes, ApiError> {
        self.run(body, query).await
    }
}

async fn query(core: Rc<Core>, request: Request, mut lease: Lease) -> Result<Bytes, RequestError> {
    let level = |name: &Option<String>| {
        let level = name.as_deref().map(str::parse::<Consistency>).transpose();
        level.map_err(|unknown| RequestError::invalid(unknown.to_string()))
    };
    let serial = level(&request.serial_consistency)?.unwrap_or(Consistency::Serial);
    if !serial.is_serial() {
        return Err(RequestError::invalid("serial_consistency is SERIAL or LOCAL_SERIAL"));
    }
    let page_state = request.page_state.as_deref().map(hex::decode).transpose();
    let page_state =
        page_state.map_err(|_| RequestError::invalid("page_state is not one that an earlier page gave"))?;
    let options = Options {
        level: level(&request.consistency)?.unwrap_or(Consistency::LocalQuorum),
        serial,
        page_size: request.page_size.map(u32::from),
        paging_state: page_state.as_deref(),
        timestamp: None,
    };

    let statement = core.statement_from(&request.query, request.keyspace.as_deref())?;
    let values = bind(&statement.prepared.variables, &request.params)?;
    let values: Vec<Value> = values.iter().map(|value| value.as_deref().into()).collect();
    let mut columns = Cow::Borrowed(&statement.prepared.columns[..]);
    let (rows, warning) = match core.execute(&statement.prepared, &values, options, &mut lease).await? {
        Outcome::Rows(rows) => (rows, None),
        Outcome::Verdict(verdict) => {
            columns = verdict.0.into();
            (verdict.1, None)
        }
        Outcome::Schema(outcome) => (Rows::default(), outcome.warning),
        Outcome::Keyspace(_) => {
            (Rows::default(), Some("USE does not last over HTTP; send \"keyspace\" with each query".into()))
        }
        Outcome::Done => (Rows::default(), None),
    };
    // The answer to a write is small, and must not turn into "nothing was written".
    let (is_write, limit) =
        (!matches!(statement.prepared.plan, Plan::Select(_)), core.node.budget.result_limit());
    let mut text = respond(&columns, &rows, warning, limit, Some(&mut lease).filter(|_| !is_write)).await?;
    if is_write {
        return Ok(text.into());
    }
    text.shrink_to_fit();
    let room = core.node.responses.clone().acquire_many_owned(text.len().min(limit) as u32);
    let room = tokio::time::timeout(DEADLINE, room)
        .await
        .ok()
        .and_then(Result::ok)
        .ok_or(RequestError::Overloaded)?;
    Ok(Bytes::from_owner(Payload { bytes: text.into(), _room: room }))
}

fn bind(markers: &[ColumnSpec], params: &Json) -> Result<Vec<Option<Vec<u8>>>, RequestError> {
    let given: Vec<&Json> = match params {
        Json::Null => Vec::new(),
        Json::Array(values) => values.iter().collect(),
        Json::Object(named) => {
            let names: std::collections::BTreeSet<_> = markers.iter().map(|marker| &marker.name).collect();
            if let Some(stray) = named.keys().find(|name| !names.contains(name)) {
                return Err(RequestError::invalid(format!(
                    "params has {stray:.64}, and the query has no such marker"
                )));
            }
            let missing = |name| RequestError::invalid(format!("params has no value for {name}"));
            markers
                .iter()
                .map(|ColumnSpec { name, .. }| named.get(name).ok_or_else(|| missing(name)))
                .collect::<Result<_, _>>()?
        }
        _ => return Err(RequestError::invalid("params is an array or an object")),
    };
    if given.len() != markers.len() {
        let message =
            format!("the query has {} markers, and params has {} values", markers.len(), given.len());
        return Err(RequestError::invalid(message));
    }
    let convert = |(marker, value): (&ColumnSpec, &Json)| {
        from_json(&marker.ty, value)
            .map_err(|error| Error::Invalid(format!("bad value for {}: {error}", marker.name)).into())
    };
    markers.iter().zip(given).map(convert).collect()
}

/// Writes the text as it goes, since a tree of a large result would take many times its size.
async fn respond(
    columns: &[ColumnSpec],
    rows: &Rows,
    warning: Option<String>,
    limit: usize,
    mut lease: Option<&mut Lease>,
) -> Result<Vec<u8>, RequestError> {
    let names = unique_names(columns);
    let described = names
        .iter()
        .zip(columns)
        .map(|(name, column)| json!({ "name": name, "type": column.ty.to_string() }));
    let keys: Vec<_> = names.iter().map(|name| format!("{}:", Json::from(&**name))).collect();
    let mut out = format!(r#"{{"columns":{},"rows":["#, described.collect::<Json>()).into_bytes();
    let (held, mut values) = (lease.as_ref().map_or(0, |lease| lease.bytes()), rows.values());
    for row in 0..rows.count {
        out.extend(if row == 0 { &b"{"[..] } else { b",{" });
        for ((key, column), value) in keys.iter().zip(columns).zip(&mut values) {
            out.extend(key.as_bytes());
            serde_json::to_writer(&mut out, &to_json(&column.ty, value)?).expect("memory takes it");
            out.push(b',');
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
        if out.len() > limit {
            return Err(RequestError::invalid(format!(
                "the result takes more than {limit} bytes; ask for it in pages, with a smaller page_size"
            )));
        }
        if let Some(lease) = &mut lease {
            lease.reserve(held + 2 * out.len()).await?;
        }
    }
    let (state, warnings) =
        (Json::from(rows.paging_state.as_ref().map(hex::encode)), Json::from_iter(warning));
    out.extend(format!(r#"],"page_state":{state},"warnings":{warnings}}}"#).as_bytes());
    out.push(b'\n');
    Ok(out)
}

/// A row is an object, so a column that shares its name with an earlier one gets a number.
fn unique_names(columns: &[ColumnSpec]) -> Vec<String> {
    let mut taken: std::collections::BTreeSet<_> = columns.iter().map(|column| column.name.clone()).collect();
    let mut seen = std::collections::BTreeMap::new();
    let unique = |ColumnSpec { name, .. }: &ColumnSpec| {
        let count: &mut usize = seen.entry(name.clone()).or_default();
        *count += 1;
        while *count > 1 && !taken.insert(format!("{name}_{count}")) {
            *count += 1;
        }
        if *count == 1 { name.clone() } else { format!("{name}_{count}") }
    };
    columns.iter().map(unique).collect()
}
