//! Writes JSON Lines to a table while they arrive.
//!
//! Rows are begun in order, so of two with one key the later wins. Whatever makes a row invalid shows
//! as it is begun, so none after a bad line is ever written.

use std::rc::Rc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use gyre_query::Table;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Serialize;
use tokio::time::timeout;
use utoipa::ToSchema;

use super::body::{self, Payload, Response};
use super::draft::Draft;
use super::error::{ApiError, Detail};
use super::parameters::{ForLoad, Parameters};
use super::rows::Place;
use crate::core::Core;
use crate::error::RequestError;
use crate::wire::PATIENCE;

/// The memory of the rows that are written at once.
const WAVE_BYTES: usize = 2 << 20;

#[derive(Serialize, ToSchema)]
struct Loaded {
    rows: u64,
}

/// How far a load has got.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Progress {
    lines: u64,
    rows: u64,
}

struct Load<'a> {
    core: &'a Rc<Core>,
    place: Place<'a>,
    parameters: Parameters,
    /// All of this is written.
    done: Progress,
    /// Whether rows past that may be too.
    is_ragged: bool,
}

/// Writes a row for each line, however many there are.
///
/// It stops at the first line that fails. The error has that `line`, and all before it are written.
#[utoipa::path(
    post, path = "/v1/load/{keyspace}/{table}", operation_id = "load_rows", tag = "Rows", params(ForLoad),
    request_body(content((Option<String> = "application/x-ndjson"), (Option<String> = "text/plain"))),
    responses((status = 200, description = "Every line is written", body = Loaded))
)]
pub(super) async fn load(
    core: &Rc<Core>,
    place: Place<'_>,
    query: Option<&str>,
    mut body: Incoming,
) -> Result<Response, ApiError> {
    let _busy = Payload::reserve(&core.node, 1).await;
    let loaded = async {
        place.table(core)?;
        let parameters = ForLoad::parse(query)?;
        let mut load = Load { core, place, parameters, done: Progress::default(), is_ragged: false };
        load.take_all(&mut body).await.map_err(|error| load.explain(error))?;
        Ok(body::json(Loaded { rows: load.done.rows }))
    };
    let loaded = loaded.await;
    if loaded.is_err() {
        // Most clients read no answer until they have sent everything, and would see only a broken pipe.
        let _ = timeout(PATIENCE, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    }
    loaded
}

impl Load<'_> {
    async fn take_all(&mut self, body: &mut Incoming) -> Result<(), ApiError> {
        let broken = || RequestError::invalid("the body is broken off");
        let (mut text, mut lease) = (Vec::new(), self.core.memory.nothing());
        let limit = self.core.node.budget.request_limit();
        while let Some(frame) = timeout(PATIENCE, body.frame()).await.map_err(|_| broken())? {
            let Ok(piece) = frame.map_err(|_| broken())?.into_data() else { continue };
            if text.len() + piece.iter().position(|&byte| byte == b'\n').unwrap_or(piece.len()) > limit {
                return Err(ApiError::too_large(format!(
                    "it takes more than the {limit} bytes that this node allows"
                )));
            }
            lease.reserve(2 * (text.len() + piece.len())).await?;
            text.extend(&piece);
            if let Some(last) = piece.iter().rposition(|&byte| byte == b'\n') {
                let rest = text.split_off(text.len() - piece.len() + last + 1);
                self.take(&std::mem::replace(&mut text, rest)).await?;
                lease.settle(text.capacity());
            }
        }
        self.take(&text).await
    }

    /// Writes whole lines.
    async fn take(&mut self, text: &[u8]) -> Result<(), ApiError> {
        let (core, parameters) = (self.core, &self.parameters);
        let mut lines = text.split_inclusive(|&byte| byte == b'\n').peekable();
        while lines.peek().is_some() {
            timeout(PATIENCE, core.memory.admit(0)).await.map_err(|_| RequestError::Overloaded)?;
            let table = self.place.table(core)?;
            let (mut running, mut begun, mut bytes, mut failure) =
                (FuturesUnordered::new(), self.done, 0, None);
            while bytes < WAVE_BYTES
                && let Some(line) = lines.next()
            {
                if !body::text_of(line).is_ok_and(|line| line.trim_ascii().is_empty()) {
                    let cost = body::cost(&core.node, line);
                    bytes += cost.as_ref().map_or(0, |&cost| cost);
                    let write = write(core, &table, line, cost, parameters);
                    let mut write =
                        Box::pin(write.map(move |outcome| outcome.map_err(|error| (begun, error))));
                    match write.as_mut().now_or_never() {
                        None => running.push(write),
                        Some(Ok(())) => {}
                        Some(Err(first)) => {
                            self.is_ragged = first.1.may_have_applied;
                            failure = Some(first);
                            break;
                        }
                    }
                    begun.rows += 1;
                }
                begun.lines += 1;
            }
            while let Some(outcome) = running.next().await {
                self.is_ragged |= outcome.is_err();
                failure = failure.into_iter().chain(outcome.err()).min_by_key(|(place, _)| *place);
            }
            self.done = failure.as_ref().map_or(begun, |(place, _)| *place);
            failure.map_or(Ok(()), |(_, error)| Err(error))?;
        }
        Ok(())
    }

    fn explain(&self, error: ApiError) -> ApiError {
        let (line, rows) = (self.done.lines + 1, self.done.rows);
        let mut error = error.within(format_args!("line {line}"));
        error.message += match (rows, self.is_ragged) {
            (_, true) => ". All lines before it are written, and some of the rest may be",
            (1.., false) => ". All lines before it are written, and none of the rest",
            (0, false) => ". No row is written",
        };
        error.may_have_applied = self.is_ragged || rows > 0;
        error.with(Detail { line: Some(line), rows: Some(rows), current: None })
    }
}

/// Waits for nothing until the row has been checked and has its timestamp.
async fn write(
    core: &Rc<Core>,
    table: &Table,
    line: &[u8],
    cost: Result<usize, ApiError>,
    parameters: &Parameters,
) -> Result<(), ApiError> {
    let mut lease = core.memory.nothing();
    lease.settle(cost?);
    let row = serde_json::from_str(body::text_of(line)?.trim_ascii_end()).map_err(|error| {
        let problem = error.to_string().replace(" at line 1 column ", " at column ");
        RequestError::invalid(format!("each line must be one JSON object: {problem}"))
    })?;
    Draft::write(table, Vec::new(), row, parameters)?
        .execute(core, parameters.options()?, &mut lease)
        .await?;
    Ok(())
}
