//! The open connections of one core, and the events that they have registered for.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::{Rc, Weak};

use gyre_query::SchemaEvent;

use super::Connection;
use super::frame::{self, Dialect, Put};
use super::response::{EVENT, write_schema_event};

pub(super) const TOPICS: [&str; 3] = ["TOPOLOGY_CHANGE", "STATUS_CHANGE", "SCHEMA_CHANGE"];
const EVENT_STREAM: i16 = -1;

/// Nodes go by their CQL address.
#[derive(Clone, Debug)]
pub(crate) enum ClientEvent {
    Joined(SocketAddr),
    Removed(SocketAddr),
    Moved(SocketAddr),
    Up(SocketAddr),
    Down(SocketAddr),
    Schema(SchemaEvent),
}

impl ClientEvent {
    /// Returns its index among [`TOPICS`].
    fn write(&self, out: &mut Vec<u8>) -> usize {
        let (topic, change, address) = match self {
            Self::Joined(address) => (0, "NEW_NODE", address),
            Self::Removed(address) => (0, "REMOVED_NODE", address),
            Self::Moved(address) => (0, "MOVED_NODE", address),
            Self::Up(address) => (1, "UP", address),
            Self::Down(address) => (1, "DOWN", address),
            Self::Schema(event) => {
                out.put_string(TOPICS[2]);
                write_schema_event(out, event);
                return 2;
            }
        };
        out.put_string(TOPICS[topic]);
        out.put_string(change);
        out.put_inet(*address);
        topic
    }
}

#[derive(Default)]
pub(crate) struct Clients(RefCell<Vec<Weak<Connection>>>);

impl Clients {
    pub(super) fn add(&self, connection: &Rc<Connection>) {
        let mut connections = self.0.borrow_mut();
        if connections.len() == connections.capacity() {
            connections.retain(|connection| connection.strong_count() > 0);
        }
        connections.push(Rc::downgrade(connection));
    }

    fn open(&self) -> Vec<Rc<Connection>> {
        self.0.borrow().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.open().is_empty()
    }

    /// Makes each connection close once it has answered what it was sent.
    pub fn dismiss(&self) {
        self.open().iter().for_each(|connection| connection.dismissed.notify_one());
    }

    pub fn tell(&self, event: &ClientEvent) {
        let mut body = Vec::new();
        let topic = event.write(&mut body);
        for connection in self.open().iter().filter(|connection| connection.topics.get()[topic]) {
            connection.outbox.push(|out| {
                frame::write(
                    out,
                    EVENT_STREAM,
                    Dialect { compression: None, ..connection.dialect.get() },
                    |out| {
                        out.extend(&body);
                        (EVENT, 0)
                    },
                )
            });
        }
    }
}
