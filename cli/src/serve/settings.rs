//! The options of `gyre serve`. A flag wins over a variable, and a variable over the file.

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use gyre_node::Config;
use serde::Deserialize;

use super::ServeError;
use crate::host::{Host, HostError};

/// Nothing has a default here, so that what was left out can be told from what was given.
#[derive(clap::Args, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Where the node keeps its data [default: gyre-data]
    #[arg(long, env = "GYRE_DIR")]
    dir: Option<PathBuf>,
    /// The node's one address, which peers and drivers are told of [default: 127.0.0.1]
    #[arg(long, env = "GYRE_LISTEN", value_name = "IP")]
    listen: Option<IpAddr>,
    /// Link addresses of the cluster to join; all nodes may be given the same list
    #[arg(long, env = "GYRE_JOIN", value_name = "HOST[:PORT],…", value_delimiter = ',')]
    join: Option<Vec<Host>>,
    /// The most memory that the process keeps resident [default: 2GiB]
    #[arg(long, env = "GYRE_MEMORY", value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Fixed when the node joins [default: datacenter1]
    #[arg(long, env = "GYRE_DATACENTER", value_name = "NAME")]
    datacenter: Option<String>,
    /// The rack to join in; `gyre move` changes it later [default: rack1]
    #[arg(long, env = "GYRE_RACK", value_name = "NAME")]
    rack: Option<String>,
    /// The share of data to join with, or 0 to only route; `gyre weight` changes it later [default: 1]
    #[arg(long, env = "GYRE_WEIGHT", allow_negative_numbers = true)]
    weight: Option<f64>,
    /// Take the place of this dead node, named by address or host id
    #[arg(long, env = "GYRE_REPLACE", value_name = "NODE")]
    replace: Option<String>,
    /// Replace even if too few replicas are left to be sure of every write
    #[arg(long, env = "GYRE_ACCEPT_LOSS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    #[serde(alias = "accept_loss")]
    accept_loss: Option<bool>,
    /// Allow an address other than loopback; whoever reaches it can read and change all data
    #[arg(long, env = "GYRE_INSECURE", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    insecure: Option<bool>,
    /// For drivers; 0 is any free port [default: the one it had last, or 9042]
    #[arg(long, env = "GYRE_CQL_PORT", value_name = "PORT")]
    #[serde(alias = "cql_port")]
    cql_port: Option<u16>,
    /// For the HTTP API and the admin commands [default: the one it had last, or 9080]
    #[arg(long, env = "GYRE_HTTP_PORT", value_name = "PORT")]
    #[serde(alias = "http_port")]
    http_port: Option<u16>,
    /// For other nodes [default: the one it had last, or 9070]
    #[arg(long, env = "GYRE_LINK_PORT", value_name = "PORT")]
    #[serde(alias = "link_port")]
    link_port: Option<u16>,
    /// How many threads serve requests [default: one for each core]
    #[arg(long, env = "GYRE_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Settings, ServeError> {
        let text = std::fs::read_to_string(path)
            .map_err(|source| ServeError::Unreadable { path: path.into(), source })?;
        toml::from_str(&text)
            .map_err(|source| ServeError::Malformed { path: path.into(), source: source.into() })
    }

    /// Takes what these leave open from `file`, and the rest from the node's defaults.
    pub fn over(self, file: Settings) -> Result<Config, HostError> {
        let usual = Config::default();
        let join = self.join.or(file.join).unwrap_or_default();
        Ok(Config {
            dir: self.dir.or(file.dir).unwrap_or(usual.dir),
            listen: self.listen.or(file.listen).unwrap_or(usual.listen),
            cql_port: self.cql_port.or(file.cql_port),
            http_port: self.http_port.or(file.http_port),
            link_port: self.link_port.or(file.link_port),
            join: join.iter().map(|host| host.resolve(Config::LINK_PORT)).collect::<Result<_, _>>()?,
            replace: self.replace.or(file.replace),
            accept_loss: self.accept_loss.or(file.accept_loss).unwrap_or(usual.accept_loss),
            memory: self.memory.or(file.memory).map_or(usual.memory, |size| size.as_u64()),
            datacenter: self.datacenter.or(file.datacenter),
            rack: self.rack.or(file.rack),
            weight: self.weight.or(file.weight),
            insecure: self.insecure.or(file.insecure).unwrap_or(usual.insecure),
            threads: self.threads.or(file.threads),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_fills_in_what_flags_leave_open() {
        let text = "\u{feff}join = ['127.0.0.2', '127.0.0.3:7']\r\nmemory = '256MiB'\r\nweight = 2\r\n\
                    insecure = true\r\ncql_port = 1\r\nhttp-port = 2\r\n";
        let flags = Settings { insecure: Some(false), cql_port: Some(3), ..Settings::default() };
        let config = flags.over(toml::from_str(text).unwrap()).unwrap();
        assert_eq!(config.join, ["127.0.0.2:9070", "127.0.0.3:7"].map(|address| address.parse().unwrap()));
        assert_eq!((config.memory, config.weight, config.insecure), (256 << 20, Some(2.0), false));
        assert_eq!([config.cql_port, config.http_port, config.link_port], [Some(3), Some(2), None]);
    }
}
