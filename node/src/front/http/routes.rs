//! Leads a request to its operation. Each of those describes itself to [`openapi`].

use std::borrow::Cow;
use std::rc::Rc;

use hyper::Request;
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

use super::body::{self, Payload, Response};
use super::parameters::{ForBatch, ForDelete, ForExport, ForQuery, ForRead, ForRing, ForWrite};
use super::rows::Place;
use super::{Api, ApiError, console, export, guard, load, openapi, query, rows};
use crate::core::Core;
use crate::error::RequestError;

pub(super) async fn answer(core: &Rc<Core>, request: Request<Incoming>) -> Result<Response, ApiError> {
    let (request, body) = request.into_parts();
    guard::refuse_other_sites(&request, core.node.config.insecure)?;
    // Split first, so that a key may hold a slash as %2F.
    let segments = request.uri.path().split('/').skip(1).map(|part| percent_decode_str(part).decode_utf8());
    let segments: SmallVec<[Cow<str>; 8]> = segments
        .collect::<Result<_, _>>()
        .map_err(|_| RequestError::invalid("the path must be percent-encoded UTF-8; write a blob as 0x…"))?;
    let path: SmallVec<[&str; 8]> = segments.iter().map(AsRef::as_ref).collect();
    let (method, query) = (method_of(&request), request.uri.query());
    if let ("POST", &["v1", "load", keyspace, table]) = (method, &path[..]) {
        return Box::pin(load::load(core, Place { keyspace, table, key: &[] }, query, body)).await;
    }

    let body = Payload::read(&core.node, body).await?;
    match (method, &path[..]) {
        ("GET", &["v1", "tables", keyspace, table, ref key @ ..]) => {
            rows::read(core, Place { keyspace, table, key }, &ForRead::parse(query)?).await
        }
        ("PUT", &["v1", "tables", keyspace, table, ref key @ ..]) => {
            let parameters = ForWrite::parse(query)?;
            Box::pin(rows::write(core, Place { keyspace, table, key }, &parameters, body.as_ref())).await
        }
        ("DELETE", &["v1", "tables", keyspace, table, ref key @ ..]) => {
            let parameters = ForDelete::parse(query)?;
            Box::pin(rows::delete(core, Place { keyspace, table, key }, &parameters, body.as_ref())).await
        }
        ("GET", &["v1", "export", keyspace, table]) => {
            let (place, parameters) = (Place { keyspace, table, key: &[] }, ForExport::parse(query)?);
            Box::pin(export::export(core, place, &parameters, request.version)).await
        }
        ("POST", ["v1", "query"]) => {
            let kind = request.headers.get(CONTENT_TYPE);
            let is_json = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
            let answer = query::query(core, body.as_ref(), is_json, ForQuery::parse(query)?);
            Box::pin(answer).await.map(body::json_text)
        }
        ("POST", ["v1", "batch"]) => {
            Box::pin(query::batch(core, body.as_ref(), ForBatch::parse(query)?)).await.map(body::json_text)
        }
        _ => Box::pin(administer(Api::new(core.node.clone()), &request, &path, body)).await,
    }
}

/// hyper leaves out the body of the answer to a `HEAD`.
fn method_of(request: &Parts) -> &str {
    if request.method == hyper::Method::HEAD { "GET" } else { request.method.as_str() }
}

/// The routes that touch no rows.
async fn administer(api: Api, request: &Parts, path: &[&str], body: Payload) -> Result<Response, ApiError> {
    let task = |id: &str| id.parse().map_err(|_| RequestError::invalid("a task's id is a number"));
    let answer = match (method_of(request), path) {
        ("GET", ["healthz"]) => api.alive().await,
        ("GET", ["readyz"]) => api.ready().await,
        ("GET", ["openapi.json"]) => return Ok(body::json(openapi::document())),
        ("GET", ["v1", "tables"]) => api.tables().await,
        ("GET", ["v1", "cluster"]) => api.cluster().await,
        ("GET", ["v1", "activity"]) => api.activity().await,
        ("GET", ["v1", "hot"]) => api.hot().await,
        ("GET", ["v1", "ring"]) => api.ring(ForRing::parse(request.uri.query())?.keyspace).await,
        ("POST", ["v1", "locate"]) => api.locate(body).await,
        ("POST", ["v1", "flush"]) => api.flush(body).await,
        ("POST", ["v1", "compact"]) => api.compact(body).await,
        ("POST", ["v1", "repair"]) => api.repair(body).await,
        ("POST", ["v1", "salvage"]) => api.salvage(body).await,
        ("GET", ["v1", "hints"]) => api.hints().await,
        ("DELETE", ["v1", "hints"]) => api.drop_hints().await,
        ("GET", ["v1", "tasks"]) => api.tasks().await,
        ("POST", ["v1", "tasks"]) => api.start_task(body).await,
        ("GET", ["v1", "tasks", id]) => api.task(task(id)?).await,
        ("DELETE", ["v1", "tasks", id]) => api.cancel_task(task(id)?).await,
        ("GET", [""]) => return Ok(console::page()),
        ("GET", ["console", name]) if let Some(file) = console::file(name) => return Ok(file),
        (method, path) => return Ok(openapi::no_route(method, path)),
    };
    answer.map(body::json)
}
