//! The keyspaces, tables and types that users have defined.
//!
//! A [`SchemaChange`] holds an outcome, not a command: nodes that apply the same
//! changes in the same order hold the same schema, byte for byte, and none runs a
//! check again. Storage ids and column ids are never reused, so the data of a
//! truncated table or a dropped column cannot come back under its old name.

mod create;
mod events;
mod options;
mod replication;
mod statement;
mod table;
mod user_type;

use std::collections::BTreeMap;
use std::sync::Arc;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use gyre_ring::Replication;
use gyre_storage::TableId;

pub(crate) use create::{create_keyspace, create_table, create_type};
pub use events::{EventKind, EventTarget, SchemaEvent};
pub(crate) use options::{own_option_columns, table_option_columns};
pub(crate) use replication::describe_replication;
pub use statement::SchemaStatement;
pub use table::{Column, ColumnKind, Table};
pub(crate) use table::{key_component, push_key_component};

use crate::error::{Error, Result, did_you_mean, invalid};
use crate::system;
use crate::types::{UserType, UserTypes};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Keyspace {
    pub name: String,
    /// What is in effect, and what drivers are shown.
    pub replication: Replication,
    /// No statement has named a replication, so the cluster chooses it as nodes come and go.
    pub automatic: bool,
    /// Only echoed: every write is durable.
    pub durable_writes: bool,
    pub tables: BTreeMap<String, Arc<Table>>,
    /// Tables and other types hold copies of those that they use.
    pub types: UserTypes,
}

impl Keyspace {
    /// The copies that an automatic keyspace keeps in a datacenter that has nodes enough.
    pub const AUTOMATIC_FACTOR: usize = 3;

    /// What an automatic keyspace should have, given each datacenter's number of nodes.
    pub fn automatic_replication<'a>(nodes: impl IntoIterator<Item = (&'a str, usize)>) -> Replication {
        let factor =
            |(datacenter, nodes): (&str, usize)| (datacenter.into(), nodes.min(Self::AUTOMATIC_FACTOR));
        Replication::NetworkTopology(nodes.into_iter().filter(|&(_, nodes)| nodes > 0).map(factor).collect())
    }

    /// All that ALTER KEYSPACE can change.
    fn settings(&self) -> (&Replication, bool, bool) {
        (&self.replication, self.automatic, self.durable_writes)
    }

    /// The change that puts `replication` into effect. An automatic keyspace stays automatic.
    pub fn set_replication(&self, replication: Replication) -> SchemaChange {
        let Self { name, automatic, durable_writes, .. } = self;
        SchemaChange::PutKeyspace {
            name: name.clone(),
            replication,
            automatic: *automatic,
            durable_writes: *durable_writes,
        }
    }
}

/// Cloning one copies two pointers. It does not hold the system keyspaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    keyspaces: Arc<BTreeMap<String, Arc<Keyspace>>>,
    next_storage: TableId,
    by_id: Arc<BTreeMap<u128, Arc<Table>>>,
}

/// The difference between one schema and the next.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum SchemaChange {
    /// Creates a keyspace, or alters one and keeps its tables and types.
    PutKeyspace {
        name: String,
        replication: Replication,
        automatic: bool,
        durable_writes: bool,
    },
    DropKeyspace {
        name: String,
    },
    /// Creates, alters or truncates a table.
    PutTable(Arc<Table>),
    DropTable {
        keyspace: String,
        name: String,
    },
    /// Creates a type, or alters it wherever it is used.
    PutType {
        keyspace: String,
        definition: Arc<UserType>,
    },
    DropType {
        keyspace: String,
        name: String,
    },
}

impl Default for Schema {
    fn default() -> Self {
        Self::new(Arc::default(), Self::FIRST_STORAGE)
    }
}

impl Schema {
    /// The storage of the first table. Lower ids are free for the server's own use.
    pub const FIRST_STORAGE: TableId = TableId(1024);

    fn new(keyspaces: Arc<BTreeMap<String, Arc<Keyspace>>>, next_storage: TableId) -> Self {
        let tables = keyspaces.values().flat_map(|keyspace| keyspace.tables.values());
        let by_id = Arc::new(tables.map(|table| (table.id, Arc::clone(table))).collect());
        Self { keyspaces, next_storage, by_id }
    }

    pub fn keyspaces(&self) -> impl Iterator<Item = &Arc<Keyspace>> {
        self.keyspaces.values()
    }

    pub fn keyspace(&self, name: &str) -> Option<&Arc<Keyspace>> {
        self.keyspaces.get(name)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.keyspaces().flat_map(|keyspace| keyspace.tables.values())
    }

    pub fn table(&self, keyspace: &str, name: &str) -> Option<&Arc<Table>> {
        self.keyspace(keyspace)?.tables.get(name)
    }

    pub fn table_by_id(&self, id: u128) -> Option<&Arc<Table>> {
        self.by_id.get(&id)
    }

    /// The next table's storage. A lower id that no table has was dropped or truncated for good.
    pub fn next_storage(&self) -> TableId {
        self.next_storage
    }

    /// Applies a change that was evaluated against this very schema.
    pub fn apply(&mut self, change: &SchemaChange) {
        let keyspaces = Arc::make_mut(&mut self.keyspaces);
        match change {
            SchemaChange::PutKeyspace { name, replication, automatic, durable_writes } => {
                let keyspace = Keyspace {
                    name: name.clone(),
                    replication: replication.clone(),
                    automatic: *automatic,
                    durable_writes: *durable_writes,
                    tables: keyspaces.get(name).map(|old| old.tables.clone()).unwrap_or_default(),
                    types: keyspaces.get(name).map(|old| old.types.clone()).unwrap_or_default(),
                };
                keyspaces.insert(name.clone(), Arc::new(keyspace));
            }
            SchemaChange::DropKeyspace { name } => drop(keyspaces.remove(name)),
            SchemaChange::PutTable(table) => {
                self.next_storage = self.next_storage.max(TableId(table.storage.0.saturating_add(1)));
                if let Some(keyspace) = keyspaces.get_mut(&table.keyspace) {
                    Arc::make_mut(keyspace).tables.insert(table.name.clone(), Arc::clone(table));
                }
            }
            SchemaChange::DropTable { keyspace, name } => {
                if let Some(keyspace) = keyspaces.get_mut(keyspace) {
                    Arc::make_mut(keyspace).tables.remove(name);
                }
            }
            SchemaChange::PutType { keyspace, definition } => {
                if let Some(keyspace) = keyspaces.get_mut(keyspace) {
                    Arc::make_mut(keyspace).put_type(definition);
                }
            }
            SchemaChange::DropType { keyspace, name } => {
                if let Some(keyspace) = keyspaces.get_mut(keyspace) {
                    Arc::make_mut(keyspace).types.remove(name);
                }
            }
        }
        *self = Self::new(Arc::clone(&self.keyspaces), self.next_storage);
    }

    /// Checks that a keyspace exists, be it a user's or the system's.
    pub fn require_keyspace(&self, name: &str) -> Result<()> {
        let exists = self.keyspaces.contains_key(name) || system::KEYSPACES.contains(&name);
        if exists { Ok(()) } else { Err(self.no_keyspace(name)) }
    }

    fn no_keyspace(&self, name: &str) -> Error {
        let known = self.keyspaces.keys().map(String::as_str).chain(system::KEYSPACES);
        invalid!("there is no keyspace {name}{}", did_you_mean(name, known))
    }

    /// Finds a user's table or a system table, or says what is missing.
    pub fn require_table(&self, keyspace: &str, name: &str) -> Result<&Arc<Table>> {
        let table =
            self.table(keyspace, name).or_else(|| system::tables(keyspace).find(|table| table.name == name));
        table.ok_or_else(|| {
            self.require_keyspace(keyspace).err().unwrap_or_else(|| {
                let own = self.keyspace(keyspace).into_iter().flat_map(|keyspace| keyspace.tables.keys());
                let known =
                    own.map(String::as_str).chain(system::tables(keyspace).map(|table| table.name.as_str()));
                invalid!("keyspace {keyspace} has no table {name}{}", did_you_mean(name, known))
            })
        })
    }
}

impl Encode for Schema {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        (&self.keyspaces, self.next_storage).encode(encoder)
    }
}

impl<C> Decode<C> for Schema {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Decode::decode(decoder).map(|(keyspaces, next_storage)| Self::new(keyspaces, next_storage))
    }
}

bincode::impl_borrow_decode!(Schema);
