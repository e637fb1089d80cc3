//! Calls one node's HTTP API.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use gyre_node::Config;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use ureq::http::Response;

use super::AdminError;
use crate::host::Host;
use crate::terminal;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Target {
    /// A node's HTTP address; the usual port is 9080
    #[arg(long, value_name = "HOST[:PORT]", default_value = "127.0.0.1")]
    host: Host,
}

impl Target {
    pub fn api(&self) -> Result<Api, AdminError> {
        Ok(Api(self.host.resolve(Config::HTTP_PORT)?))
    }
}

/// What a node said, both as it came, for `--json`, and understood.
pub struct Answer<T> {
    pub json: Json,
    pub value: T,
}

impl<T> Answer<T> {
    pub fn print(self, as_json: bool, text: impl FnOnce(T) -> String) -> Result<(), AdminError> {
        Ok(terminal::print(if as_json { format!("{:#}", self.json) } else { text(self.value) })?)
    }
}

#[derive(Deserialize)]
pub struct Cluster {
    pub nodes: Vec<Member>,
    pub repaired_seconds_ago: Option<u64>,
}

#[derive(Deserialize)]
pub struct Member {
    pub id: String,
    pub address: IpAddr,
    pub link_port: u16,
    pub http_port: u16,
    pub datacenter: String,
    pub rack: String,
    pub up: bool,
    pub state: String,
    pub weight: f64,
    pub tokens: u64,
    pub owns: f64,
    pub bytes: Option<u64>,
    /// `None` while some range of it has not been repaired.
    pub repaired_seconds_ago: Option<u64>,
    #[serde(default)]
    pub problems: Vec<String>,
}

impl Member {
    pub fn api(&self) -> Api {
        Api((self.address, self.http_port).into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Api(SocketAddr);

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Api {
    pub fn cluster(self) -> Result<Answer<Cluster>, AdminError> {
        self.get("cluster", None)
    }

    pub fn get<T: DeserializeOwned>(
        self,
        route: &str,
        query: Option<(&str, &str)>,
    ) -> Result<Answer<T>, AdminError> {
        self.understand(agent(Some(TIMEOUT)).get(self.url(route)).query_pairs(query).call())
    }

    /// Takes as long as the work does.
    pub fn post<T: DeserializeOwned>(self, route: &str, body: &Json) -> Result<Answer<T>, AdminError> {
        self.understand(agent(None).post(self.url(route)).send_json(body))
    }

    pub fn delete<T: DeserializeOwned>(self, route: &str) -> Result<Answer<T>, AdminError> {
        self.understand(agent(None).delete(self.url(route)).call())
    }

    fn url(self, route: &str) -> String {
        format!("http://{}/v1/{route}", self.0)
    }

    fn understand<T: DeserializeOwned>(
        self,
        response: Result<Response<ureq::Body>, ureq::Error>,
    ) -> Result<Answer<T>, AdminError> {
        let address = self.0;
        let response = response.map_err(|error| AdminError::Unreachable { address, source: error.into() })?;
        let status = response.status();
        let foreign = |error: serde_json::Error| AdminError::Foreign { address, source: error.into() };
        // A reader has no limit on size, and the ring of a large cluster is many megabytes.
        let body = std::io::BufReader::new(response.into_body().into_reader());
        let json: Json = serde_json::from_reader(body).map_err(foreign)?;
        if status.is_success() {
            return Ok(Answer { value: T::deserialize(&json).map_err(foreign)?, json });
        }
        let message = json["error"]["message"].as_str().map_or_else(|| status.to_string(), String::from);
        Err(AdminError::Refused { address, message })
    }
}

fn agent(timeout: Option<Duration>) -> ureq::Agent {
    // A proxy set for the internet has no way to a cluster's own addresses.
    ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(TIMEOUT))
        .timeout_global(timeout)
        .build()
        .new_agent()
}
