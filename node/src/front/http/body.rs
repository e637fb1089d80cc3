//! The bodies of requests and responses, and the memory that they take.

use futures_util::stream::LocalBoxStream;
use http_body_util::{BodyExt, Either, Full, Limited, StreamBody};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::ApiError;
use crate::error::RequestError;
use crate::link::DEADLINE;
use crate::node::Node;
use crate::wire::PATIENCE;

/// What any request takes, and what one parsed JSON value takes at most besides its text.
const OVERHEAD: usize = 2 << 10;
const VALUE_BYTES: usize = 160;
const COPIES: usize = 4;
/// A response up to this size goes straight into the socket's buffer.
const SMALL: usize = 8 << 10;

pub(super) type Pieces = LocalBoxStream<'static, Result<Frame<Bytes>, ApiError>>;
pub(super) type Response = hyper::Response<Either<Full<Bytes>, StreamBody<Pieces>>>;

/// A body, and its share of the room for bodies. A node that stops waits for all of that to be free.
pub(super) struct Payload {
    bytes: Bytes,
    _room: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Payload {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Payload {
    pub async fn read(node: &Node, body: Incoming) -> Result<Self, ApiError> {
        let limit = node.budget.request_limit();
        let too_large = || {
            ApiError::too_large(format!(
                "the body is broken off, or takes more than the {limit} bytes that this node allows"
            ))
        };
        let length = body.size_hint().exact().map_or(limit, |length| length as usize);
        if length > limit {
            return Err(too_large());
        }
        if length == 0 {
            // A read or a health check must not queue behind uploads.
            return Ok(Self { bytes: Bytes::new(), _room: node.bodies.clone().try_acquire_owned().ok() });
        }
        let room = Self::reserve(node, length).await;
        let pieces = timeout(PATIENCE, Limited::new(body, length).collect()).await;
        Ok(Self { bytes: pieces.ok().and_then(Result::ok).ok_or_else(too_large)?.to_bytes(), ..room })
    }

    pub async fn reserve(node: &Node, length: usize) -> Self {
        let room = node.bodies.clone().acquire_many_owned(length as u32).await;
        Self { bytes: Bytes::new(), _room: Some(room.expect("it is never closed")) }
    }
}

/// The memory that parsing and serving this JSON takes.
pub(super) fn cost(node: &Node, text: &[u8]) -> Result<usize, ApiError> {
    let values = text.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
    let bytes = COPIES * text.len() + VALUE_BYTES * values;
    if bytes > COPIES * node.budget.request_limit().max(node.budget.requests / 8) {
        return Err(ApiError::too_large(format!("{values} values at once are more than --memory allows")));
    }
    Ok(OVERHEAD + bytes)
}

/// Without the byte-order mark that some editors save.
pub(super) fn text_of(bytes: &[u8]) -> Result<&str, RequestError> {
    let text = str::from_utf8(bytes)
        .map_err(|error| RequestError::invalid(format!("the text must be in UTF-8: {error}")))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// Every body is an object, and an empty one counts as `{}`.
pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, RequestError> {
    let text = if bytes.is_empty() { "{}" } else { text_of(bytes)? };
    let wrong = |problem: &dyn std::fmt::Display| {
        RequestError::invalid(format!("the body is not the JSON that this route takes: {problem}"))
    };
    // serde would also fill a struct from an array, by position.
    if !is_object(text) {
        return Err(wrong(&"it must be an object"));
    }
    serde_json::from_str(text).map_err(|error| wrong(&error))
}

pub(super) fn is_object(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

/// Makes a response's text count against the node's memory until it has been sent.
pub(super) async fn hold(node: &Node, mut text: Vec<u8>) -> Result<Bytes, RequestError> {
    if text.len() <= SMALL {
        return Ok(text.into());
    }
    text.shrink_to_fit();
    let room = node.responses.clone().acquire_many_owned(text.len().min(node.budget.result_limit()) as u32);
    let room = timeout(DEADLINE, room).await.ok().and_then(Result::ok).ok_or(RequestError::Overloaded)?;
    Ok(Bytes::from_owner(Payload { bytes: text.into(), _room: Some(room) }))
}

pub(super) fn json(value: impl Serialize) -> Response {
    let mut text = serde_json::to_vec(&value).expect("answers have only text for keys");
    text.push(b'\n');
    json_text(text.into())
}

#[inline]
pub(super) fn json_text(text: Bytes) -> Response {
    whole(HeaderValue::from_static("application/json"), text)
}

#[inline]
pub(super) fn whole(kind: HeaderValue, bytes: Bytes) -> Response {
    typed(kind, Response::new(Either::Left(Full::new(bytes))))
}

pub(super) fn streamed(kind: HeaderValue, pieces: Pieces) -> Response {
    typed(kind, Response::new(Either::Right(StreamBody::new(pieces))))
}

#[inline]
fn typed(kind: HeaderValue, mut response: Response) -> Response {
    response.headers_mut().insert(CONTENT_TYPE, kind);
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
    response
}
