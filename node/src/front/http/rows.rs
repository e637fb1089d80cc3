//! Rows and slices by their keys, without CQL.

use std::rc::Rc;
use std::sync::Arc;

use gyre_query::{Table, to_json};
use hyper::StatusCode;
use serde::Serialize;
use serde_json::Value as Json;
use utoipa::ToSchema;

use super::answer::{Answer, Row, answer};
use super::body::{self, Response};
use super::draft::{Draft, key_columns};
use super::error::{ApiError, Detail};
use super::parameters::{ForDelete, ForRead, ForWrite, Parameters};
use crate::core::Core;
use crate::error::RequestError;
use crate::front::execute::Outcome;
use crate::memory::Lease;

const PAGE_ROWS: u32 = 1000;

/// What a path names.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub keyspace: &'a str,
    pub table: &'a str,
    pub key: &'a [&'a str],
}

impl Place<'_> {
    #[inline]
    pub fn table(&self, core: &Core) -> Result<Arc<Table>, ApiError> {
        let routes = core.routes_for_client()?;
        let table = routes.view.schema.require_table(self.keyspace, self.table).cloned();
        table.map_err(|error| ApiError::new(StatusCode::NOT_FOUND, "not_found", error.to_string()))
    }

    /// Any value may be given as a JSON string, so a key is spelled as it is in a row.
    #[inline]
    pub fn key(&self, parameters: &Parameters) -> Vec<Json> {
        self.key.iter().copied().chain(parameters.key.iter().map(String::as_str)).map(Json::from).collect()
    }
}

#[derive(Serialize, ToSchema)]
struct Applied {
    applied: bool,
}

/// Reads a row, a slice of a partition, or the whole table.
///
/// Pages have 1,000 rows unless `page_size` says otherwise. A whole key that has no row is a 404.
#[utoipa::path(
    get, path = "/v1/tables/{keyspace}/{table}", operation_id = "read_rows", tag = "Rows", params(ForRead),
    responses((status = 200, description = "A page of rows", body = Answer))
)]
#[inline]
pub(super) async fn read(
    core: &Rc<Core>,
    place: Place<'_>,
    parameters: &Parameters,
) -> Result<Response, ApiError> {
    let mut lease = core.memory.admit(body::cost(&core.node, b"")?).await;
    let (table, key, mut options) = (place.table(core)?, place.key(parameters), parameters.options()?);
    let is_one_row = key.len() == key_columns(&table).len();
    options.page_size.get_or_insert(PAGE_ROWS);
    let draft = Draft::select(&table, key, parameters)?;
    let (statement, outcome) = draft.execute(core, options, &mut lease).await?;
    if is_one_row
        && options.paging_state.is_none()
        && matches!(&outcome, Outcome::Rows(rows) if rows.count == 0)
    {
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            "no_row",
            format!("{table} has no row with this key"),
        ));
    }
    Ok(body::json_text(answer(&core.node, &statement, outcome, &mut lease).await?))
}

/// Writes a row.
///
/// Columns that are left out keep their values, and `null` deletes one. The body may hold any part of the key.
#[utoipa::path(
    put, path = "/v1/tables/{keyspace}/{table}", operation_id = "write_row", tag = "Rows", params(ForWrite),
    request_body = Option<Row>, responses((status = 200, description = "It is written", body = Applied))
)]
pub(super) async fn write(
    core: &Rc<Core>,
    place: Place<'_>,
    parameters: &Parameters,
    body: &[u8],
) -> Result<Response, ApiError> {
    let lease = core.memory.admit(body::cost(&core.node, body)?).await;
    let draft = Draft::write(&*place.table(core)?, place.key(parameters), body::parse(body)?, parameters)?;
    apply(core, draft, parameters, lease).await
}

/// Deletes a row, a slice or a partition.
#[utoipa::path(
    delete, path = "/v1/tables/{keyspace}/{table}", operation_id = "delete_rows", tag = "Rows", params(ForDelete),
    responses((status = 200, description = "They are gone, if there were any", body = Applied))
)]
pub(super) async fn delete(
    core: &Rc<Core>,
    place: Place<'_>,
    parameters: &Parameters,
    body: &[u8],
) -> Result<Response, ApiError> {
    // To pass over a key or a condition in it would delete more than was meant.
    if !body.is_empty() {
        return Err(
            RequestError::invalid("DELETE takes no body; give the key and conditions in the URL").into()
        );
    }
    let lease = core.memory.admit(body::cost(&core.node, body)?).await;
    apply(core, Draft::delete(&*place.table(core)?, place.key(parameters), parameters)?, parameters, lease)
        .await
}

async fn apply(
    core: &Rc<Core>,
    draft: Draft,
    parameters: &Parameters,
    mut lease: Lease,
) -> Result<Response, ApiError> {
    let (_, outcome) = draft.execute(core, parameters.options()?, &mut lease).await?;
    if let Outcome::Verdict(verdict) = &outcome
        && verdict.1.values().next() != Some(Some(&[1]))
    {
        let found = verdict.0.iter().zip(verdict.1.values()).skip(1);
        let found = found.map(|(column, value)| Ok((column.name.clone(), to_json(&column.ty, value)?)));
        let current = Row(found.collect::<Result<_, RequestError>>()?);
        let message = "the condition does not hold; nothing was written".into();
        let error = ApiError::new(StatusCode::PRECONDITION_FAILED, "not_applied", message);
        return Err(error.with(Detail { current: Some(current), ..Detail::default() }));
    }
    Ok(body::json(Applied { applied: true }))
}
