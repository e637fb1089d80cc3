//! Errors as the HTTP API reports them.

use gyre_query::Error;
use hyper::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::answer::Row;
use super::body::{self, Response};
use crate::error::{RequestError, Unfinished};
use crate::movement::Refusal;

#[derive(Clone, Debug, Serialize, ToSchema, thiserror::Error)]
#[error("{message}")]
#[schema(as = Error)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    pub code: &'static str,
    pub message: String,
    /// If this is false, nothing was written.
    pub may_have_applied: bool,
    #[serde(flatten)]
    #[schema(inline)]
    detail: Box<Detail>,
}

#[derive(Clone, Debug, Default, Serialize, ToSchema)]
pub(super) struct Detail {
    /// Of a condition that does not hold: what the row has instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<Row>,
    /// Of a load: the first line that is not known to be written, counting from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// Of a load: the rows before that line, all of which are written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Failure {
    error: ApiError,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, code: &'static str, message: String) -> Self {
        Self { status, code, message, may_have_applied: false, detail: Box::default() }
    }

    pub(super) fn with(self, detail: Detail) -> Self {
        Self { detail: Box::new(detail), ..self }
    }

    /// Says which part of the request it concerns.
    pub(super) fn within(self, part: std::fmt::Arguments) -> Self {
        Self { message: format!("{part}: {}", self.message), ..self }
    }

    pub(super) fn into_response(self) -> Response {
        let status = self.status;
        let mut response = body::json(Failure { error: self });
        *response.status_mut() = status;
        response
    }

    pub(super) fn too_large(message: String) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    }
}

impl From<RequestError> for ApiError {
    fn from(error: RequestError) -> Self {
        use RequestError::*;
        let (status, code) = match &error {
            Query(Error::Syntax { .. }) => (StatusCode::BAD_REQUEST, "syntax"),
            Query(Error::Invalid(_) | Error::Function { .. } | Error::Config(_) | Error::Protocol(_))
            | Unprepared(_)
            | Truncated => (StatusCode::BAD_REQUEST, "invalid"),
            Query(Error::Unsupported(_)) => (StatusCode::BAD_REQUEST, "unsupported"),
            Query(Error::Unauthorized(_)) => (StatusCode::FORBIDDEN, "unauthorized"),
            Query(Error::AlreadyExists { .. }) => (StatusCode::CONFLICT, "already_exists"),
            Refused(Refusal::NoSuchTask(_)) => (StatusCode::NOT_FOUND, "not_found"),
            Refused(_) => (StatusCode::CONFLICT, "refused"),
            Unavailable { .. } | NoMajority(_) => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
            NotServing => (StatusCode::SERVICE_UNAVAILABLE, "not_serving"),
            WrongClock(_) => (StatusCode::SERVICE_UNAVAILABLE, "wrong_clock"),
            Declined(_) => (StatusCode::SERVICE_UNAVAILABLE, "declined"),
            Repair(_) => (StatusCode::SERVICE_UNAVAILABLE, "unrepaired"),
            Throttled { .. } => (StatusCode::TOO_MANY_REQUESTS, "throttled"),
            Overloaded | Contended => (StatusCode::SERVICE_UNAVAILABLE, "overloaded"),
            Write(Unfinished { failure: None, .. }, _)
            | Read(Unfinished { failure: None, .. })
            | Undecided => (StatusCode::GATEWAY_TIMEOUT, "timeout"),
            Write(..) | Read(_) | Storage(_) => (StatusCode::INTERNAL_SERVER_ERROR, "failure"),
        };
        Self { may_have_applied: error.may_have_applied(), ..Self::new(status, code, error.to_string()) }
    }
}
