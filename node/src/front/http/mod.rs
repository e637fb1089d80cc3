//! The HTTP API and the console. [`Api`] has the operations that need no HTTP, from JSON to JSON.
//!
//! A connection stays on one core, as a driver's does, and its reads and writes run inside its task.
//! That is why this uses hyper by itself: the frameworks over it want handlers that can change threads.

mod answer;
mod body;
mod cluster;
mod console;
mod draft;
mod error;
mod export;
mod guard;
mod hot;
mod load;
mod openapi;
mod parameters;
mod query;
mod routes;
mod rows;
mod schema;
mod tasks;
mod traffic;
mod upkeep;

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) use answer::Shape;
pub use error::ApiError;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use tokio::net::TcpStream;
use tokio_io_timeout::TimeoutWriter;

use crate::core::{Core, CoreHandle};
use crate::error::RequestError;
use crate::node::Node;
use crate::wire::PATIENCE;

/// Bounds a request's head, and each piece in which a body is read or queued for sending.
const BUFFER: usize = 128 << 10;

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

    fn next_core(&self) -> &CoreHandle {
        &self.node.cores[self.turn.fetch_add(1, Relaxed) % self.node.cores.len()]
    }

    /// Runs an operation on one of the cores, once there is memory for its parsed `body`.
    async fn run<B, T, F>(
        &self,
        body: impl AsRef<[u8]> + Send + 'static,
        operation: impl FnOnce(Rc<Core>, B) -> F + Send + 'static,
    ) -> Result<Json, ApiError>
    where
        B: DeserializeOwned,
        T: Serialize,
        F: Future<Output = Result<T, RequestError>> + 'static,
    {
        let cost = body::cost(&self.node, body.as_ref())?;
        let task = async move |core: Rc<Core>| {
            let _lease = core.memory.admit(cost).await;
            Ok(json!(operation(core, body::parse(body.as_ref())?).await?))
        };
        Ok(self.next_core().run(task).await?)
    }

    /// The same for an operation that takes no body.
    async fn look<T, F>(
        &self,
        operation: impl FnOnce(Rc<Core>) -> F + Send + 'static,
    ) -> Result<Json, ApiError>
    where
        T: Serialize,
        F: Future<Output = Result<T, RequestError>> + 'static,
    {
        Ok(self.node.handle().run(async |core| Ok(json!(operation(core).await?))).await?)
    }
}

/// Has a core serve a connection.
pub(crate) fn accept(core: &CoreHandle, socket: std::net::TcpStream) {
    core.post(|core| drop(TcpStream::from_std(socket).map(|socket| core.spawn(|core| serve(core, socket)))));
}

async fn serve(core: Rc<Core>, socket: TcpStream) {
    let _ = socket.set_nodelay(true);
    // A client that takes none of its response would hold on to memory.
    let mut socket = TimeoutWriter::new(socket);
    socket.set_timeout(Some(PATIENCE));
    let service = service_fn(async |request| {
        Ok::<_, Infallible>(routes::answer(&core, request).await.unwrap_or_else(ApiError::into_response))
    });
    // With half_close, a request runs to its end even if its client hangs up.
    let _ = http1::Builder::new()
        .half_close(true)
        .max_buf_size(BUFFER)
        .serve_connection(TokioIo::new(Box::pin(socket)), service)
        .await;
}
