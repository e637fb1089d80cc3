//! `HOST[:PORT]`, as every option that names a node takes it.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use serde::Deserialize;

/// The port is left open, because which one is usual depends on the command.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Host {
    name: String,
    port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("{0:?} is not HOST or HOST:PORT")]
    Malformed(String),
    #[error("cannot find the host {name}: {source}")]
    Unknown { name: String, source: io::Error },
}

impl Host {
    /// Prefers IPv4, since `localhost` may also stand for `::1`, where nodes do not listen unasked.
    pub fn resolve(&self, usual_port: u16) -> Result<SocketAddr, HostError> {
        (self.name.as_str(), self.port.unwrap_or(usual_port))
            .to_socket_addrs()
            .and_then(|found| found.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::NotFound.into()))
            .map_err(|source| HostError::Unknown { name: self.name.clone(), source })
    }
}

impl FromStr for Host {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Host, HostError> {
        let text = text.trim();
        let malformed = || HostError::Malformed(text.into());
        let bare = |name: &str| name.trim_matches(['[', ']']).to_owned();
        let host = match text.rsplit_once(':') {
            Some((name, port)) if bare(text).parse::<IpAddr>().is_err() => {
                Host { name: bare(name), port: Some(port.parse().map_err(|_| malformed())?) }
            }
            _ => Host { name: bare(text), port: None },
        };
        if host.name.is_empty() || host.name.contains('/') { Err(malformed()) } else { Ok(host) }
    }
}

impl TryFrom<String> for Host {
    type Error = HostError;

    fn try_from(text: String) -> Result<Host, HostError> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_optional_in_both_families() {
        let resolve = |text: &str| text.parse::<Host>().unwrap().resolve(7).unwrap().to_string();
        assert_eq!(["127.0.0.2", "127.0.0.2:80"].map(resolve), ["127.0.0.2:7", "127.0.0.2:80"]);
        assert_eq!(["::1", "[::1]", "[::1]:80"].map(resolve), ["[::1]:7", "[::1]:7", "[::1]:80"]);
        for bad in ["", ":80", "db:eighty", "db:70000", "http://db:80"] {
            assert!(bad.parse::<Host>().is_err(), "{bad}");
        }
    }
}
