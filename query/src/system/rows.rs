//! Makes up the rows of the system tables.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use gyre_storage::{Cell, Content, KeyRef, Marker, MemoryTable, Mutation, Page, Read, Scope, Timestamp};

use super::{CQL_VERSION, ClusterView, KEYSPACES, NodeView, PARTITIONER, RELEASE_VERSION, tables};
use crate::schema::{
    ColumnKind, Schema, Table, describe_replication, own_option_columns, table_option_columns,
};
use crate::types::{UserType, order, wire};

/// Drivers expect the one virtual keyspace to be described by itself, not by `system_schema`.
const VIRTUAL: &str = "system_virtual_schema";

/// Values by column name. A table takes those that it has columns for.
pub(super) type Fields = BTreeMap<&'static str, Vec<u8>>;

/// Answers a read of a system table, as storage would of any other.
pub fn read(table: &Table, read: &Read, schema: &Schema, cluster: &ClusterView) -> Page {
    let mut rows = Builder::new(table, read);
    match (table.keyspace.as_str(), table.name.as_str()) {
        ("system", "local") => rows.add(&node(&cluster.local, cluster)),
        ("system", "peers" | "peers_v2") => {
            cluster.peers.iter().for_each(|peer| rows.add(&node(peer, cluster)))
        }
        (_, "keyspaces" | "tables" | "columns") => {
            let describes_virtual = table.keyspace == VIRTUAL;
            for name in KEYSPACES.into_iter().filter(|name| (*name == VIRTUAL) == describes_virtual) {
                rows.describe(name, keyspace(name, schema), tables(name).map(|table| &**table));
            }
            for own in schema.keyspaces().filter(|_| !describes_virtual) {
                rows.describe(
                    &own.name,
                    keyspace(&own.name, schema),
                    own.tables.values().map(|table| &**table),
                );
            }
        }
        (_, "types") => {
            for user in schema.keyspaces().flat_map(|keyspace| keyspace.types.values()) {
                rows.add(&describe_type(user));
            }
        }
        _ => {}
    }
    rows.finish()
}

pub(super) struct Builder<'a> {
    table: &'a Table,
    read: &'a Read,
    memory: MemoryTable,
}

impl<'a> Builder<'a> {
    pub fn new(table: &'a Table, read: &'a Read) -> Self {
        Self { table, read, memory: MemoryTable::default() }
    }

    /// Whether the read covers the partition that has this key.
    pub fn wants(&self, key: &[u8]) -> bool {
        let key = KeyRef::new(key);
        match &self.read.scope {
            Scope::Partition(wanted) => wanted.as_ref() == key,
            Scope::Range { from, last } => from.key.as_ref() <= key && key.token <= *last,
        }
    }

    pub fn finish(self) -> Page {
        self.memory.read(self.read)
    }

    fn describe<'t>(&mut self, name: &str, keyspace: Fields, tables: impl Iterator<Item = &'t Table>) {
        match self.table.name.as_str() {
            _ if !self.wants(name.as_bytes()) => {}
            "keyspaces" => self.add(&keyspace),
            "tables" => tables.for_each(|table| self.add(&describe_table(table))),
            _ => tables.flat_map(describe_columns).for_each(|column| self.add(&column)),
        }
    }

    pub fn add(&mut self, fields: &Fields) {
        let mut clustering = order::Buffer::new();
        for column in self.table.clustering_key() {
            order::encode(&column.ty, &fields[column.name.as_str()], false, &mut clustering)
                .expect("keys are valid");
        }
        let value = |name: &str| fields.get(name);
        let cells: BTreeMap<_, _> = self
            .table
            .value_columns()
            .iter()
            .filter_map(|column| Some((column.id, value(&column.name)?)))
            .collect();
        let (key, timestamp) = (KeyRef::new(&fields[self.table.columns[0].name.as_str()]), Timestamp(0));
        let mutation = Mutation::build(key, 0, None, |partition| {
            let mut row = partition.row(&clustering, Some(Marker { timestamp, expiry: None }), None);
            for (column, value) in cells {
                row.cell(Cell { column, path: None, timestamp, content: Content::Value(value) });
            }
        });
        self.memory.apply(&mutation);
    }
}

pub(super) fn collection(count: usize, items: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<u8> {
    let mut bytes = (count as i32).to_be_bytes().to_vec();
    items.into_iter().for_each(|item| wire::put_item(&mut bytes, Some(item.as_ref().as_bytes())));
    bytes
}

pub(super) fn inet(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

fn node(node: &NodeView, cluster: &ClusterView) -> Fields {
    let port = |port: u16| i32::from(port).to_be_bytes().to_vec();
    let tokens: BTreeSet<_> = node.tokens.iter().map(|token| token.0.to_string()).collect();
    let mut fields = Fields::from([
        ("key", "local".into()),
        ("bootstrapped", "COMPLETED".into()),
        ("cluster_name", cluster.cluster_name.clone().into()),
        ("cql_version", CQL_VERSION.into()),
        ("data_center", node.datacenter.clone().into()),
        ("host_id", node.host_id.0.to_be_bytes().into()),
        ("native_protocol_version", "5".into()),
        ("partitioner", PARTITIONER.into()),
        ("rack", node.rack.clone().into()),
        ("release_version", RELEASE_VERSION.into()),
        ("schema_version", cluster.schema_version.to_be_bytes().into()),
        ("tokens", collection(tokens.len(), &tokens)),
    ]);
    let addresses = ["peer", "broadcast_address", "listen_address", "rpc_address", "native_address"];
    fields.extend(addresses.map(|name| (name, inet(node.address))));
    fields.extend(["peer_port", "broadcast_port", "listen_port"].map(|name| (name, port(node.link_port))));
    fields.extend(["rpc_port", "native_port"].map(|name| (name, port(node.cql_port))));
    fields
}

fn keyspace(name: &str, schema: &Schema) -> Fields {
    let own = schema.keyspace(name);
    let replication = describe_replication(own.map(|own| &own.replication));
    Fields::from([
        ("keyspace_name", name.into()),
        ("durable_writes", vec![own.is_none_or(|own| own.durable_writes).into()]),
        (
            "replication",
            collection(replication.len(), replication.iter().flat_map(|(key, value)| [key, value])),
        ),
    ])
}

fn describe_type(user: &UserType) -> Fields {
    let types: Vec<_> = user.fields.iter().map(ToString::to_string).collect();
    Fields::from([
        ("keyspace_name", user.keyspace.clone().unwrap_or_default().into()),
        ("type_name", user.name.clone().into()),
        ("field_names", collection(types.len(), &user.field_names)),
        ("field_types", collection(types.len(), &types)),
    ])
}

fn describe_table(table: &Table) -> Fields {
    // Without the first flag drivers take a table for COMPACT STORAGE.
    let mut flags = vec!["compound"];
    flags.extend(table.has_counters().then_some("counter"));
    let mut fields = Fields::from([
        ("keyspace_name", table.keyspace.clone().into()),
        ("table_name", table.name.clone().into()),
        ("id", table.id.to_be_bytes().into()),
        ("flags", collection(flags.len(), &flags)),
        ("extensions", collection(0, [""; 0])),
    ]);
    fields.extend(
        table_option_columns()
            .map(|(name, _, default)| (name, table.options.get(name).cloned().unwrap_or(default))),
    );
    fields
        .extend(own_option_columns().filter_map(|(name, _)| Some((name, table.options.get(name)?.clone()))));
    fields
}

fn describe_columns(table: &Table) -> impl Iterator<Item = Fields> {
    table.columns.iter().zip(0i32..).map(|(column, index)| {
        let clustering_index = index - table.partition_key().len() as i32;
        let (kind, position, order) = match column.kind {
            ColumnKind::Partition => ("partition_key", index, "none"),
            ColumnKind::Clustering { descending: false } => ("clustering", clustering_index, "asc"),
            ColumnKind::Clustering { descending: true } => ("clustering", clustering_index, "desc"),
            ColumnKind::Static => ("static", -1, "none"),
            ColumnKind::Regular => ("regular", -1, "none"),
        };
        Fields::from([
            ("keyspace_name", table.keyspace.clone().into()),
            ("table_name", table.name.clone().into()),
            ("column_name", column.name.clone().into()),
            ("column_name_bytes", column.name.clone().into()),
            ("clustering_order", order.into()),
            ("kind", kind.into()),
            ("position", position.to_be_bytes().into()),
            ("type", column.ty.to_string().into()),
        ])
    })
}
