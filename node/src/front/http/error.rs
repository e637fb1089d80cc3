//! Errors as the HTTP API reports them.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use gyre_query::Error;
use serde_json::json;

use crate::error::{RequestError, Unfinished};
use crate::movement::Refusal;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    status: StatusCode,
    pub code: &'static str,
    pub message: String,
    pub may_have_applied: bool,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, code: &'static str, message: String) -> Self {
        Self { status, code, message, may_have_applied: false }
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
            Query(Error::Invalid(_) | Error::Config(_) | Error::Protocol(_)) | Unprepared(_) | Truncated => {
                (StatusCode::BAD_REQUEST, "invalid")
            }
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
            Overloaded | Contended => (StatusCode::SERVICE_UNAVAILABLE, "overloaded"),
            Write(Unfinished { failure: None, .. }, _)
            | Read(Unfinished { failure: None, .. })
            | Undecided => (StatusCode::GATEWAY_TIMEOUT, "timeout"),
            Write(..) | Read(_) | Storage(_) => (StatusCode::INTERNAL_SERVER_ERROR, "failure"),
        };
        Self { status, code, message: error.to_string(), may_have_applied: error.may_have_applied() }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let Self { status, code, message, may_have_applied } = self;
        let body =
            json!({ "error": { "code": code, "message": message, "may_have_applied": may_have_applied } });
        (status, super::json_bytes(format!("{body}\n").into())).into_response()
    }
}
