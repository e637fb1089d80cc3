//! What to tell drivers when the schema has changed.

use super::{Schema, SchemaChange, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Created,
    Updated,
    Dropped,
}

impl EventKind {
    /// Its name in the native protocol.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "CREATED",
            Self::Updated => "UPDATED",
            Self::Dropped => "DROPPED",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaEvent {
    pub kind: EventKind,
    pub keyspace: String,
    /// `None` if the event concerns the keyspace itself.
    pub table: Option<String>,
}

impl Schema {
    /// The events that lead from `old` to `new`, which may be many changes apart. Tables are
    /// dropped before their keyspace and created after it. A truncation is no event.
    pub fn events(old: &Schema, new: &Schema) -> Vec<SchemaEvent> {
        let mut events = Vec::new();
        let mut emit = |kind, keyspace: &String, table: Option<&String>| {
            events.push(SchemaEvent { kind, keyspace: keyspace.clone(), table: table.cloned() });
        };
        for table in old.tables().filter(|table| new.table_by_id(table.id).is_none()) {
            emit(EventKind::Dropped, &table.keyspace, Some(&table.name));
        }
        for keyspace in old.keyspaces().filter(|keyspace| new.keyspace(&keyspace.name).is_none()) {
            emit(EventKind::Dropped, &keyspace.name, None);
        }
        for keyspace in new.keyspaces() {
            match old.keyspace(&keyspace.name) {
                None => emit(EventKind::Created, &keyspace.name, None),
                Some(was) if was.settings() == keyspace.settings() => {}
                Some(_) => emit(EventKind::Updated, &keyspace.name, None),
            }
        }
        for table in new.tables() {
            match old.table_by_id(table.id) {
                None => emit(EventKind::Created, &table.keyspace, Some(&table.name)),
                Some(was)
                    if was == table || **table == (Table { storage: table.storage, ..Table::clone(was) }) => {
                }
                Some(_) => emit(EventKind::Updated, &table.keyspace, Some(&table.name)),
            }
        }
        events
    }
}

impl SchemaChange {
    /// The event that the statement's result carries, given the schema it was evaluated against.
    pub fn event(&self, before: &Schema) -> Option<SchemaEvent> {
        let mut after = before.clone();
        after.apply(self);
        Schema::events(before, &after).pop()
    }
}
