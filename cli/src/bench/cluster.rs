//! Readies a cluster for a workload, and picks the node for each request as a driver would:
//! its replicas in turn.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use gyre_ring::{HostId, Node, Placement, Replication, Ring, Token, Weight};
use scylla::deserialize::row::DeserializeRow;

use super::wire::Connection;
use super::workload::Statements;
use super::{BenchError, Options};
use crate::client::{Client, ClientError, quote_name};

pub struct Cluster {
    pub targets: Vec<Target>,
    pub factor: usize,
    /// `None` when every node holds every row, or the key does not tell which do.
    placement: Option<Placement>,
    turn: usize,
}

/// A node, with the ids under which it knows the workload's statements.
pub struct Target {
    pub connection: Connection,
    pub write: Vec<u8>,
    pub read: Vec<u8>,
}

impl Cluster {
    /// Creates the schema and connects to every node in the datacenter of `contact`.
    /// One that is down is an error: figures for part of a cluster would mislead.
    pub fn prepare(contact: SocketAddr, options: &Options) -> Result<Cluster, BenchError> {
        let client = Client::connect(contact)?;
        let (addresses, nodes) = discover(&client, contact)?;
        let datacenter = nodes[0].datacenter.clone();
        let factor = options.rf.map_or(nodes.len().min(3), usize::from);
        let factor = create_keyspace(&client, options, &datacenter, factor)?;
        let statements = options.statements();
        execute(&client, &statements.create)?;

        let connect = |address| {
            Target::open(address, &statements).map_err(|source| BenchError::Connection { address, source })
        };
        let addresses = if options.direct || options.http.is_some() { vec![contact] } else { addresses };
        let targets: Vec<Target> = addresses.into_iter().map(connect).collect::<Result<_, _>>()?;
        let replication = Replication::NetworkTopology([(datacenter, factor)].into());
        let placement = (factor < targets.len() && options.sharding.is_none())
            .then(|| Placement::new(&Ring::new(nodes), &replication));
        Ok(Cluster { targets, factor, placement, turn: 0 })
    }

    #[inline]
    pub fn route(&mut self, key: &[u8]) -> &mut Target {
        self.turn += 1;
        let node = match &self.placement {
            None => self.turn % self.targets.len(),
            Some(placement) => {
                let replicas = placement.replicas(Token::of(key));
                replicas[self.turn % replicas.len()].get()
            }
        };
        &mut self.targets[node]
    }
}

impl Target {
    fn open(address: SocketAddr, statements: &Statements) -> io::Result<Target> {
        let mut connection = Connection::open(address)?;
        // Where nodes share an IP, the driver cannot wait for each to learn of the table.
        let mut patience = 50;
        let write = loop {
            match connection.prepare(&statements.write) {
                Err(error) if error.kind() == io::ErrorKind::Other && patience > 0 => patience -= 1,
                outcome => break outcome?,
            }
            std::thread::sleep(Duration::from_millis(100));
        };
        let read = statements.read.as_ref().map_or(Ok(Vec::new()), |read| connection.prepare(read))?;
        connection.socket.set_nonblocking(true)?;
        Ok(Target { connection, write, read })
    }
}

/// The nodes of the contact's datacenter, itself first.
fn discover(client: &Client, contact: SocketAddr) -> Result<(Vec<SocketAddr>, Vec<Node>), BenchError> {
    type Member = (IpAddr, i32, String, String, Option<Vec<String>>);
    let common = "data_center, rack, tokens";
    let mut members: Vec<Member> =
        select(client, &format!("SELECT rpc_address, rpc_port, {common} FROM system.local"))?;
    members.extend(select(
        client,
        &format!("SELECT native_address, native_port, {common} FROM system.peers_v2"),
    )?);
    let home = members.first().ok_or_else(|| unreadable("system.local is empty"))?.2.clone();

    let (mut addresses, mut nodes) = (Vec::new(), Vec::new());
    for (ip, port, datacenter, rack, tokens) in members.into_iter().filter(|member| member.2 == home) {
        let tokens = tokens.iter().flatten().map(|token| token.parse().map(Token));
        let tokens = tokens.collect::<Result<_, _>>().map_err(unreadable)?;
        addresses.push(SocketAddr::new(ip, port.try_into().map_err(unreadable)?));
        nodes.push(Node { id: HostId(nodes.len() as u128), datacenter, rack, weight: Weight::ONE, tokens });
    }
    addresses[0] = contact;
    if nodes.iter().all(|node| node.tokens.is_empty()) {
        return Err(unreadable(format!("no node of datacenter {home} holds data")));
    }
    Ok((addresses, nodes))
}

/// The factor that the keyspace really has, which an earlier run may have chosen.
fn create_keyspace(
    client: &Client,
    options: &Options,
    datacenter: &str,
    factor: usize,
) -> Result<usize, BenchError> {
    let literal = |text: &str| format!("'{}'", text.replace('\'', "''"));
    let name = &options.keyspace;
    let replication = format!("{{'class': 'NetworkTopologyStrategy', {}: {factor}}}", literal(datacenter));
    execute(
        client,
        &format!("CREATE KEYSPACE IF NOT EXISTS {} WITH replication = {replication}", quote_name(name)),
    )?;

    let query =
        format!("SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = {}", literal(name));
    let rows: Vec<(HashMap<String, String>,)> = select(client, &query)?;
    let actual = rows.first().and_then(|(replication,)| replication.get(datacenter)?.parse().ok());
    actual
        .filter(|&actual| actual == factor || (options.rf.is_none() && actual > 0))
        .ok_or_else(|| BenchError::OtherReplication(name.clone()))
}

fn execute(client: &Client, cql: &str) -> Result<scylla::response::query_result::QueryResult, ClientError> {
    Ok(client.runtime.block_on(client.session.query_unpaged(cql, ()))?)
}

fn select<R: for<'a> DeserializeRow<'a, 'a>>(client: &Client, cql: &str) -> Result<Vec<R>, BenchError> {
    let result = execute(client, cql)?.into_rows_result().map_err(unreadable)?;
    result.rows().map_err(unreadable)?.collect::<Result<_, _>>().map_err(unreadable)
}

fn unreadable(cause: impl Into<Box<dyn std::error::Error>>) -> BenchError {
    BenchError::Topology(cause.into())
}
