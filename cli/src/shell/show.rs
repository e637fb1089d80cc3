//! `SHOW`: the versions, the node, and the trace of a request.

use futures_util::FutureExt;
use uuid::Uuid;

use super::{Shell, ShellError};
use crate::client::{Client, ClientError};
use crate::terminal::{table, visible};

pub enum Subject {
    Version,
    Host,
    Session(Uuid),
}

impl Shell {
    pub(super) fn show(&self, subject: &Subject) -> Result<(), ShellError> {
        let local = || {
            let query = "SELECT cluster_name, release_version, cql_version FROM system.local";
            let rows: Vec<(String, String, String)> = self.client.select(query)?;
            rows.into_iter().next().ok_or_else(|| ClientError::answer("system.local is empty"))
        };
        let text = match subject {
            Subject::Version => {
                let ((_, release, cql), own) = (local()?, env!("CARGO_PKG_VERSION"));
                format!("[gyre {own} | Cassandra {release} | CQL spec {cql} | Native protocol v4]")
            }
            Subject::Host => format!("Connected to {} at {}", visible(&local()?.0), self.client.address),
            Subject::Session(id) => trace(&self.client, *id)?,
        };
        Ok(self.screen.print(&text)?)
    }
}

pub fn trace(client: &Client, id: Uuid) -> Result<String, ShellError> {
    let trace = client.wait(client.session.get_tracing_info(&id).map(Ok::<_, ClientError>))?;
    let trace = trace.map_err(|cause| ShellError::Trace { id, cause: cause.into() })?;
    let row = |micros: Option<i32>, node: Option<std::net::IpAddr>, activity: Option<String>| {
        let cells = [micros.map(|micros| micros.to_string()), node.map(|node| node.to_string()), activity];
        cells.map(Option::unwrap_or_default).to_vec()
    };
    let events =
        trace.events.into_iter().map(|event| row(event.source_elapsed, event.source, event.activity));
    let rows = [row(Some(0), trace.coordinator, trace.request)].into_iter().chain(events);
    let rows = rows.chain([row(trace.duration, trace.coordinator, Some("Request complete".into()))]);
    Ok(format!("Tracing session: {id}\n{}\n\n", table(&["µs", "Node", "Activity"], &["µs"], rows)))
}
