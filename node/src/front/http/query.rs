//! CQL statements and batches of them, with their values in JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::rc::Rc;

use gyre_query::{BatchKind, ColumnSpec, Error, Value, from_json};
use hyper::body::Bytes;
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::answer::{Answer, answer};
use super::parameters::{ForBatch, ForQuery, Level, PageState, Parameters};
use super::{Api, ApiError, body};
use crate::core::Core;
use crate::error::RequestError;
use crate::front::execute::{Moment, Options, Outcome};
use crate::front::statements::Statement;
use crate::memory::Lease;

/// What it leaves out may be given in the URL.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"query": "SELECT * FROM system.local WHERE key = ?", "params": ["local"]})))]
struct Query {
    query: String,
    params: Option<Params>,
    keyspace: Option<String>,
    consistency: Option<Level>,
    serial_consistency: Option<Level>,
    /// The default is all rows.
    #[schema(value_type = Option<u64>, minimum = 1, maximum = 4294967295u32)]
    page_size: Option<NonZeroU32>,
    #[schema(value_type = Option<String>)]
    page_state: Option<PageState>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Batch {
    #[schema(min_items = 1)]
    statements: Vec<BatchStatement>,
    #[serde(default)]
    r#type: BatchType,
    keyspace: Option<String>,
    consistency: Option<Level>,
    serial_consistency: Option<Level>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BatchStatement {
    /// An INSERT, UPDATE or DELETE.
    query: String,
    params: Option<Params>,
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum BatchType {
    #[default]
    Logged,
    Unlogged,
    Counter,
}

/// A value for each marker, in their order or by their names.
// Not read as untagged, which would pass a long number through a double.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, try_from = "Json")]
enum Params {
    Ordered(Vec<Json>),
    #[schema(value_type = Object)]
    Named(Map<String, Json>),
}

impl TryFrom<Json> for Params {
    type Error = &'static str;

    fn try_from(json: Json) -> Result<Self, Self::Error> {
        match json {
            Json::Array(values) => Ok(Self::Ordered(values)),
            Json::Object(values) => Ok(Self::Named(values)),
            _ => Err("params is an array or an object"),
        }
    }
}

impl Api {
    /// Returns the response's JSON text, which counts against the node's memory until it is dropped.
    pub async fn query(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<Bytes, ApiError> {
        let task = async move |core| Ok(query(&core, body.as_ref(), true, Parameters::default()).await);
        self.next_core().run(task).await?
    }
}

/// Runs one CQL statement.
///
/// A body that begins with `{` is JSON, whatever its type. Any other is the statement itself.
#[utoipa::path(
    post, path = "/v1/query", tag = "CQL", params(ForQuery),
    request_body(content((Query = "application/json"), (String = "text/plain"))),
    responses((status = 200, description = "The result", body = Answer))
)]
pub(super) async fn query(
    core: &Rc<Core>,
    body: &[u8],
    is_json: bool,
    mut parameters: Parameters,
) -> Result<Bytes, ApiError> {
    let mut lease = core.memory.admit(body::cost(&core.node, body)?).await;
    // No statement begins with a brace.
    let request = match body::text_of(body)? {
        text if is_json || text.is_empty() || body::is_object(text) => body::parse(body)?,
        text => Query { query: text.into(), ..Query::default() },
    };
    parameters.override_with(request.keyspace, request.consistency, request.serial_consistency);
    parameters.page_size = request.page_size.or(parameters.page_size);
    parameters.page_state = request.page_state.or(parameters.page_state);
    let options = parameters.options()?;
    let statement = core.cached_statement(&request.query, parameters.keyspace.as_deref())?;
    let values = bind(&statement.prepared.variables, request.params.as_ref())?;
    let outcome = values.execute(core, &statement, options, &mut lease).await?;
    Ok(answer(&core.node, &statement, outcome, &mut lease).await?)
}

/// Runs writes as one batch.
#[utoipa::path(
    post, path = "/v1/batch", tag = "CQL", params(ForBatch), request_body = Batch,
    responses((status = 200, description = "It has rows if the batch has conditions", body = Answer))
)]
pub(super) async fn batch(
    core: &Rc<Core>,
    body: &[u8],
    mut parameters: Parameters,
) -> Result<Bytes, ApiError> {
    let mut lease = core.memory.admit(body::cost(&core.node, body)?).await;
    let batch: Batch = body::parse(body)?;
    parameters.override_with(batch.keyspace, batch.consistency, batch.serial_consistency);
    let (mut by_text, mut parts) = (BTreeMap::<&str, Rc<Statement>>::new(), Vec::new());
    for (index, BatchStatement { query, params }) in batch.statements.iter().enumerate() {
        let place = |error| ApiError::from(error).within(format_args!("statements[{index}]"));
        if !by_text.contains_key(query.as_str()) {
            let statement = core.cached_statement(query, parameters.keyspace.as_deref()).map_err(place)?;
            lease.reserve(lease.bytes() + statement.prepared.heap_size).await?;
            by_text.insert(query, statement);
        }
        let statement = by_text[query.as_str()].clone();
        parts.push((bind(&statement.prepared.variables, params.as_ref()).map_err(place)?, statement));
    }
    let (_, first) = parts.first().ok_or_else(|| RequestError::invalid("a batch needs a statement"))?;
    let values: Vec<_> = parts.iter().map(|(values, _)| values.borrowed()).collect();
    let bound: Vec<_> = parts
        .iter()
        .zip(&values)
        .map(|((_, statement), values)| (&statement.prepared, &values[..]))
        .collect();
    let kind = match batch.r#type {
        BatchType::Logged => BatchKind::Logged,
        BatchType::Unlogged => BatchKind::Unlogged,
        BatchType::Counter => BatchKind::Counter,
    };
    let effect = |moment: &mut Moment| gyre_query::batch(kind, &bound, None, moment);
    let outcome = core.mutate(parameters.options()?, &mut lease, effect).await?;
    Ok(answer(&core.node, first, outcome, &mut lease).await?)
}

impl Parameters {
    fn override_with(&mut self, keyspace: Option<String>, level: Option<Level>, serial: Option<Level>) {
        self.keyspace = keyspace.or(self.keyspace.take());
        self.consistency = level.or(self.consistency);
        self.serial_consistency = serial.or(self.serial_consistency);
    }
}

/// A statement's values, in the native protocol's encoding.
pub(super) struct Values(Vec<Option<Vec<u8>>>);

impl Values {
    #[inline]
    pub fn new<'j>(
        markers: &[ColumnSpec],
        given: impl IntoIterator<Item = &'j Json, IntoIter: ExactSizeIterator>,
    ) -> Result<Self, RequestError> {
        let given = given.into_iter();
        if given.len() != markers.len() {
            let message =
                format!("the query has {} markers, and params has {} values", markers.len(), given.len());
            return Err(RequestError::invalid(message));
        }
        let convert = |(marker, value): (&ColumnSpec, &Json)| {
            from_json(&marker.ty, value)
                .map_err(|error| Error::Invalid(format!("bad value for {}: {error}", marker.name)))
        };
        Ok(Self(markers.iter().zip(given).map(convert).collect::<Result<_, _>>()?))
    }

    #[inline]
    fn borrowed(&self) -> SmallVec<[Value<'_>; 8]> {
        self.0.iter().map(|value| value.as_deref().into()).collect()
    }

    #[inline]
    pub async fn execute(
        &self,
        core: &Rc<Core>,
        statement: &Statement,
        options: Options<'_>,
        lease: &mut Lease,
    ) -> Result<Outcome, RequestError> {
        core.execute(&statement.prepared, &self.borrowed(), options, lease).await
    }
}

fn bind(markers: &[ColumnSpec], params: Option<&Params>) -> Result<Values, RequestError> {
    let named = match params {
        None => return Values::new(markers, []),
        Some(Params::Ordered(values)) => return Values::new(markers, values),
        Some(Params::Named(named)) => named,
    };
    let names: BTreeSet<_> = markers.iter().map(|marker| &marker.name).collect();
    if let Some(stray) = named.keys().find(|name| !names.contains(name)) {
        return Err(RequestError::invalid(format!(
            "params has {stray:.64}, and the query has no such marker"
        )));
    }
    let value_of = |ColumnSpec { name, .. }: &ColumnSpec| {
        named.get(name).ok_or_else(|| RequestError::invalid(format!("params has no value for {name}")))
    };
    Values::new(markers, markers.iter().map(value_of).collect::<Result<Vec<_>, _>>()?)
}
