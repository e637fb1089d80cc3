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
    pub target: EventTarget,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventTarget {
    Keyspace,
    Table(String),
    Type(String),
}

impl EventTarget {
    /// What the native protocol calls its kind, and its name within the keyspace.
    pub fn kind_and_name(&self) -> (&'static str, Option<&str>) {
        match self {
            Self::Keyspace => ("KEYSPACE", None),
            Self::Table(name) => ("TABLE", Some(name)),
            Self::Type(name) => ("TYPE", Some(name)),
        }
    }
}

impl Schema {
    /// The events that lead from `old` to `new`, which may be many changes apart. Things are
    /// dropped before what they need and created after it. A truncation is no event.
    pub fn events(old: &Schema, new: &Schema) -> Vec<SchemaEvent> {
        let mut events = Vec::new();
        let mut emit = |kind, keyspace: &String, target| {
            events.push(SchemaEvent { kind, keyspace: keyspace.clone(), target });
        };
        for table in old.tables().filter(|table| new.table_by_id(table.id).is_none()) {
            emit(EventKind::Dropped, &table.keyspace, EventTarget::Table(table.name.clone()));
        }
        for keyspace in old.keyspaces() {
            let kept = new.keyspace(&keyspace.name);
            for name in
                keyspace.types.keys().filter(|name| kept.is_none_or(|it| !it.types.contains_key(*name)))
            {
                emit(EventKind::Dropped, &keyspace.name, EventTarget::Type(name.clone()));
            }
            if kept.is_none() {
                emit(EventKind::Dropped, &keyspace.name, EventTarget::Keyspace);
            }
        }
        for keyspace in new.keyspaces() {
            match old.keyspace(&keyspace.name) {
                None => emit(EventKind::Created, &keyspace.name, EventTarget::Keyspace),
                Some(was) if was.settings() == keyspace.settings() => {}
                Some(_) => emit(EventKind::Updated, &keyspace.name, EventTarget::Keyspace),
            }
            for user in keyspace.types_in_order() {
                let target = EventTarget::Type(user.name.clone());
                match old.keyspace(&keyspace.name).and_then(|was| was.types.get(&user.name)) {
                    None => emit(EventKind::Created, &keyspace.name, target),
                    Some(was) if was == user => {}
                    Some(_) => emit(EventKind::Updated, &keyspace.name, target),
                }
            }
        }
        for table in new.tables() {
            match old.table_by_id(table.id) {
                None => emit(EventKind::Created, &table.keyspace, EventTarget::Table(table.name.clone())),
                Some(was)
                    if was == table || **table == (Table { storage: table.storage, ..Table::clone(was) }) => {
                }
                Some(_) => emit(EventKind::Updated, &table.keyspace, EventTarget::Table(table.name.clone())),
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
        let mut events = Schema::events(before, &after).into_iter();
        // What uses an altered type changes after it.
        if matches!(self, Self::PutType { .. }) { events.next() } else { events.next_back() }
    }
}
