//! The HTTP API. This file has what is HTTP about it; [`Api`] has the operations, from JSON to JSON.

mod cluster;
mod error;
mod query;
mod tasks;
mod upkeep;

use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{FromRequest, Path, Query, Request, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::serve::Listener;
pub use error::ApiError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OwnedSemaphorePermit;
use tokio_io_timeout::TimeoutWriter;

use crate::core::Core;
use crate::error::RequestError;
use crate::memory::Lease;
use crate::node::{Node, Phase};
use crate::wire::PATIENCE;

/// What one parsed JSON value takes, at most, besides its text.
const VALUE_BYTES: usize = 160;
const COPIES: usize = 4;

/// A node's HTTP operations, without the HTTP.
#[derive(Clone)]
pub struct Api {
    node: Arc<Node>,
    turn: Arc<AtomicUsize>,
}

impl Api {
    pub fn new(node: Arc<Node>) -> Self {
        Self { node, turn: Arc::default() }
    }

    /// Runs an operation on one of the cores, once there is memory for its parsed `body`.
    async fn run<B, T, F>(
        &self,
        body: impl AsRef<[u8]> + Send + 'static,
        operation: impl FnOnce(Rc<Core>, B, Lease) -> F + Send + 'static,
    ) -> Result<T, ApiError>
    where
        B: DeserializeOwned,
        T: Send + 'static,
        F: Future<Output = Result<T, RequestError>> + 'static,
    {
        let values = body.as_ref().iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        let bytes = COPIES * body.as_ref().len() + VALUE_BYTES * values;
        if bytes > COPIES * self.node.budget.request_limit().max(self.node.budget.requests / 8) {
            return Err(ApiError::too_large(format!(
                "the body has {values} values, which is more than --memory allows"
            )));
        }
        let core = &self.node.cores[self.turn.fetch_add(1, Relaxed) % self.node.cores.len()];
        let task = async move |core: Rc<Core>| {
            let lease = core.memory.admit(bytes).await;
            let text = Some(body.as_ref()).filter(|text| !text.is_empty()).unwrap_or(b"{}");
            let parsed = serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
            let parsed = parsed.map_err(|error| {
                RequestError::invalid(format!("the body is not the JSON that this route takes: {error}"))
            })?;
            operation(core, parsed, lease).await
        };
        Ok(core.run(task).await?)
    }

    /// The same for an operation that takes no body.
    async fn look<F>(&self, operation: impl FnOnce(Rc<Core>) -> F + Send + 'static) -> Result<Json, ApiError>
    where
        F: Future<Output = Result<Json, RequestError>> + 'static,
    {
        Ok(self.node.handle().run(operation).await?)
    }
}

pub(crate) async fn serve(node: Arc<Node>, listener: TcpListener) {
    let api = Api::new(node);
    let router = Router::new()
        .route("/healthz", get(async || reply(Ok(json!({ "alive": true })))))
        .route("/readyz", get(async |State(api): State<Api>| reply(api.readiness())))
        .route(
            "/v1/query",
            post(async |State(api): State<Api>, body: Payload| api.query(body).await.map(json_bytes)),
        )
        .route("/v1/cluster", get(async |State(api): State<Api>| reply(api.cluster().await)))
        .route("/v1/ring", get(ring))
        .route(
            "/v1/locate",
            post(async |State(api): State<Api>, body: Payload| reply(api.locate(body).await)),
        )
        .route("/v1/flush", post(async |State(api): State<Api>, body: Payload| reply(api.flush(body).await)))
        .route(
            "/v1/compact",
            post(async |State(api): State<Api>, body: Payload| reply(api.compact(body).await)),
        )
        .route(
            "/v1/repair",
            post(async |State(api): State<Api>, body: Payload| reply(api.repair(body).await)),
        )
        .route(
            "/v1/salvage",
            post(async |State(api): State<Api>, body: Payload| reply(api.salvage(body).await)),
        )
        .route("/v1/hints", get(async |State(api): State<Api>| reply(api.hints().await)))
        .route("/v1/hints", delete(async |State(api): State<Api>| reply(api.drop_hints().await)))
        .route("/v1/tasks", get(async |State(api): State<Api>| reply(api.tasks().await)))
        .route(
            "/v1/tasks",
            post(async |State(api): State<Api>, body: Payload| reply(api.start_task(body).await)),
        )
        .route("/v1/tasks/{id}", get(task).delete(task))
        .fallback(async |uri: Uri| {
            ApiError::new(StatusCode::NOT_FOUND, "not_found", format!("there is no route {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method| {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                format!("this route does not take {method}"),
            )
        })
        .layer(from_fn_with_state(api.clone(), refuse_web_pages))
        .with_state(api);
    let _ = axum::serve(Impatient(listener), router).await;
}

/// Closes a connection whose client takes none of its response, which would hold on to memory.
struct Impatient(TcpListener);

impl Listener for Impatient {
    type Io = Pin<Box<TimeoutWriter<TcpStream>>>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        let (socket, address) = Listener::accept(&mut self.0).await;
        let _ = socket.set_nodelay(true);
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(PATIENCE));
        (Box::pin(socket), address)
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

impl Api {
    fn readiness(&self) -> Result<Json, ApiError> {
        let is_ready = self.node.phase() == Phase::Ready && self.node.is_listening();
        if is_ready { Ok(json!({ "ready": true })) } else { Err(RequestError::NotServing.into()) }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RingQuery {
    keyspace: Option<String>,
}

async fn ring(
    State(api): State<Api>,
    query: Result<Query<RingQuery>, QueryRejection>,
) -> Result<Response, ApiError> {
    let Query(RingQuery { keyspace }) = query.map_err(|error| RequestError::invalid(error.body_text()))?;
    reply(api.ring(keyspace).await)
}

async fn task(
    State(api): State<Api>,
    method: Method,
    id: Result<Path<u64>, PathRejection>,
) -> Result<Response, ApiError> {
    let Path(id) = id.map_err(|_| RequestError::invalid("a task's id is a number"))?;
    reply(if method == Method::DELETE { api.cancel_task(id).await } else { api.task(id).await })
}

fn reply(result: Result<Json, ApiError>) -> Result<Response, ApiError> {
    result.map(|json| json_bytes(format!("{json}\n").into()))
}

fn json_bytes(bytes: Bytes) -> Response {
    ([(CONTENT_TYPE, "application/json"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], bytes).into_response()
}

/// A body, and its share of the room for bodies.
struct Payload {
    bytes: Bytes,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl FromRequest<Api> for Payload {
    type Rejection = ApiError;

    async fn from_request(request: Request<Body>, api: &Api) -> Result<Self, ApiError> {
        let limit = api.node.budget.request_limit();
        let too_large = || {
            ApiError::too_large(format!(
                "the body is broken off, or takes more than the {limit} bytes that this node allows"
            ))
        };
        let stated =
            request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let length = Some(stated.unwrap_or(limit)).filter(|&length| length <= limit).ok_or_else(too_large)?;
        let room = api
            .node
            .bodies
            .clone()
            .acquire_many_owned(length.max(1) as u32)
            .await
            .expect("it is never closed");
        let bytes = tokio::time::timeout(PATIENCE, to_bytes(request.into_body(), length)).await;
        Ok(Self { bytes: bytes.ok().and_then(Result::ok).ok_or_else(too_large)?, _room: room })
    }
}

/// Any web page can make a browser send requests to a loopback node. Those carry the page's origin or,
/// if its site has pointed its own name at loopback, that name as their host.
async fn refuse_web_pages(State(api): State<Api>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let is_own = |host: &str| {
        let name =
            host.parse::<Authority>().map(|host| host.host().trim_matches(['[', ']']).to_ascii_lowercase());
        name.is_ok_and(|name| name == "localhost" || name.parse::<IpAddr>().is_ok())
    };
    let host_is_fine = api.node.config.insecure || header(HOST).is_none_or(is_own);
    let origin_is_fine =
        header(ORIGIN).is_none_or(|origin| origin.split_once("://").map(|(_, host)| host) == header(HOST));
    if host_is_fine && origin_is_fine {
        return next.run(request).await;
    }
    let message = "requests from web pages are refused; call this node by its IP address or as localhost, with no Origin";
    ApiError::new(StatusCode::FORBIDDEN, "forbidden", message.into()).into_response()
}
