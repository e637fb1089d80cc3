//! Talks to one real node: statements through the `scylla` driver, the rest over HTTP.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use gyre_node::Config;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::policies::host_filter::AllowListHostFilter;
use scylla::policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy};
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::response::query_result::QueryResult;
use scylla::statement::{Consistency, SerialConsistency, Statement};
use scylla::value::{CqlValue, Row};
use serde_json::Value as Json;
use ureq::Agent;

use super::namespaces::address;
use crate::cluster::{Answer, PATIENCE, Route};
use crate::history::Fate;

/// A session that asks only this node, and never twice.
pub(super) async fn connect(node: u8) -> Option<Session> {
    let address = SocketAddr::from((address(node), Config::CQL_PORT));
    let profile = ExecutionProfile::builder()
        .load_balancing_policy(SingleTargetLoadBalancingPolicy::new(
            NodeIdentifier::NodeAddress(address),
            None,
        ))
        .retry_policy(Arc::new(FallthroughRetryPolicy))
        .speculative_execution_policy(None)
        .serial_consistency(Some(SerialConsistency::Serial))
        .request_timeout(Some(PATIENCE));
    let builder = SessionBuilder::new()
        .known_node_addr(address)
        .host_filter(Arc::new(AllowListHostFilter::new([address]).ok()?))
        .default_execution_profile_handle(profile.build().into_handle())
        .connection_timeout(Duration::from_secs(2))
        .auto_await_schema_agreement(false)
        .fetch_schema_metadata(false);
    builder.build().await.ok()
}

pub(super) async fn execute(session: &Session, level: &str, text: &str) -> Answer {
    let mut statement = Statement::new(text);
    statement.set_consistency(match level {
        "ONE" => Consistency::One,
        "QUORUM" => Consistency::Quorum,
        "ALL" => Consistency::All,
        "SERIAL" => Consistency::Serial,
        other => unreachable!("no workload uses {other}"),
    });
    match session.query_unpaged(statement, ()).await {
        Ok(result) => rows(result).map_err(|error| (Fate::MayHaveApplied, error.to_string())),
        Err(ExecutionError::LastAttemptError(RequestAttemptError::DbError(error, message))) => {
            Err((fate(&error), message))
        }
        Err(unsent @ (ExecutionError::EmptyPlan | ExecutionError::ConnectionPoolError(_))) => {
            Err((Fate::NothingWritten, unsent.to_string()))
        }
        Err(other) => Err((Fate::NoAnswer, other.to_string())),
    }
}

/// What an application may conclude from an error's code.
fn fate(error: &DbError) -> Fate {
    match error {
        DbError::Unavailable { .. }
        | DbError::Overloaded
        | DbError::IsBootstrapping
        | DbError::ReadTimeout { .. }
        | DbError::ReadFailure { .. }
        | DbError::Invalid
        | DbError::SyntaxError => Fate::NothingWritten,
        _ => Fate::MayHaveApplied,
    }
}

fn rows(result: QueryResult) -> Result<Vec<Json>, Box<dyn std::error::Error>> {
    if !result.is_rows() {
        return Ok(Vec::new());
    }
    let result = result.into_rows_result()?;
    let json = |value| match value {
        Some(CqlValue::Int(number)) => Json::from(number),
        Some(CqlValue::Counter(counter)) => Json::from(counter.0),
        Some(CqlValue::Date(date)) => Json::from(date.0),
        Some(CqlValue::Boolean(truth)) => Json::from(truth),
        _ => Json::Null,
    };
    let columns = result.column_specs();
    let object = |row: Row| {
        columns.iter().map(|column| column.name()).zip(row.columns.into_iter().map(json)).collect()
    };
    Ok(result.rows::<Row>()?.map(|row| row.map(object)).collect::<Result<_, _>>()?)
}

pub(super) fn agent() -> Agent {
    let config = Agent::config_builder().proxy(None).http_status_as_error(false);
    config.timeout_global(Some(PATIENCE)).build().new_agent()
}

/// Blocks.
pub(super) fn call(agent: &Agent, node: u8, route: Route, body: &Json) -> Result<Json, String> {
    let url = |path| format!("http://{}:{}/v1/{path}", address(node), Config::HTTP_PORT);
    let response = match route {
        Route::Cluster => agent.get(url("cluster")).call(),
        Route::Tasks => agent.get(url("tasks")).call(),
        Route::StartTask => agent.post(url("tasks")).send_json(body),
        Route::Locate => agent.post(url("locate")).send_json(body),
        Route::Flush => agent.post(url("flush")).send_json(body),
        Route::Compact => agent.post(url("compact")).send_json(body),
    };
    let answer: Json = response
        .and_then(|mut response| response.body_mut().read_json())
        .map_err(|error| error.to_string())?;
    answer["error"]["message"].as_str().map(String::from).map_or(Ok(answer), Err)
}
