//! A keyspace's `replication` map, to and from [`Replication`].

use std::collections::BTreeMap;

use gyre_ring::Replication;

use super::options::{TextMap, class};
use crate::error::{Error, Result, excerpt, unsupported};

const PACKAGE: &str = "org.apache.cassandra.locator.";
const SIMPLE: &str = "SimpleStrategy";
const TOPOLOGY: &str = "NetworkTopologyStrategy";
const FACTOR: &str = "replication_factor";

/// A `replication` map as far as it can be checked without knowing the cluster.
#[derive(Debug)]
pub(super) struct Requested {
    simple: bool,
    /// For every datacenter that is not named.
    factor: Option<usize>,
    datacenters: BTreeMap<String, usize>,
}

impl Requested {
    pub fn new(mut map: TextMap) -> Result<Self> {
        let given = map.remove("class").ok_or_else(|| Error::Config("replication needs a 'class'".into()))?;
        let simple = class(&given, PACKAGE, &[SIMPLE, TOPOLOGY])? == SIMPLE;
        let factors = map.into_iter().map(|(name, factor)| match factor.parse::<u16>() {
            Ok(factor) => Ok((name, factor.into())),
            Err(_) if factor.contains('/') => Err(unsupported!("transient replication")),
            Err(_) => Err(Error::Config(format!("'{}' is not a number of replicas", excerpt(&factor)))),
        });
        let mut datacenters = factors.collect::<Result<BTreeMap<_, _>>>()?;
        let factor = datacenters.remove(FACTOR);
        if simple && (!datacenters.is_empty() || factor == Some(0)) {
            return Err(Error::Config(format!("{SIMPLE} takes only a '{FACTOR}', of at least 1")));
        }
        Ok(Self { simple, factor, datacenters })
    }

    /// `current` is what an earlier statement chose for an altered keyspace.
    pub fn resolve(&self, known: &[&str], current: Option<&Replication>) -> Result<Replication> {
        if self.simple {
            return Ok(Replication::Simple(self.factor.unwrap_or(1)));
        }
        // Token-aware drivers can crash on a datacenter that has no nodes.
        let unknown = |(name, factor): &(&String, &usize)| **factor > 0 && !known.contains(&name.as_str());
        if let Some((name, _)) = self.datacenters.iter().find(unknown) {
            let message =
                format!("there is no datacenter '{}'; the cluster has {}", excerpt(name), known.join(", "));
            return Err(Error::Config(message));
        }
        let mut factors = BTreeMap::new();
        if let Some(factor) = self.factor.or(self.datacenters.is_empty().then_some(1)) {
            factors.extend(known.iter().map(|name| (name.to_string(), factor)));
            // As in Cassandra, the shorthand only adds datacenters: it never changes one that has replicas.
            if let Some(Replication::NetworkTopology(current)) = current {
                factors.extend(current.clone());
            }
        }
        factors.extend(self.datacenters.clone());
        factors.retain(|_, factor| *factor > 0);
        if factors.is_empty() {
            return Err(Error::Config("a keyspace needs at least one replica".into()));
        }
        Ok(Replication::NetworkTopology(factors))
    }
}

/// The map that `system_schema.keyspaces` shows. `None` is a keyspace that each node keeps for itself.
pub(crate) fn describe_replication(replication: Option<&Replication>) -> BTreeMap<String, String> {
    let (class, mut map): (_, TextMap) = match replication {
        None => ("LocalStrategy", TextMap::new()),
        Some(Replication::Simple(factor)) => (SIMPLE, [(FACTOR.into(), factor.to_string())].into()),
        Some(Replication::NetworkTopology(factors)) => {
            (TOPOLOGY, factors.iter().map(|(name, factor)| (name.clone(), factor.to_string())).collect())
        }
    };
    map.insert("class".into(), format!("{PACKAGE}{class}"));
    map
}
