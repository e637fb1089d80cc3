//! The rows of `system_traces`.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use gyre_storage::{Page, Read};

use super::rows::{Builder, Fields, collection, inet};
use crate::expression::timeuuid;
use crate::schema::Table;

/// What one request did at its coordinator.
#[derive(Clone, Debug)]
pub struct Trace {
    pub id: [u8; 16],
    /// In microseconds since 1970. The other times count from it.
    pub started: i64,
    pub duration: i32,
    pub client: IpAddr,
    pub coordinator: SocketAddr,
    /// What kind of request it was.
    pub request: &'static str,
    pub parameters: BTreeMap<&'static str, String>,
    pub events: Vec<(i32, String)>,
}

impl Trace {
    pub fn new(started: i64, random: u64, client: IpAddr, coordinator: SocketAddr) -> Self {
        // Its first two bits are the variant of a UUID.
        let id = timeuuid(i128::from(started) * 10, random >> 2 | 1 << 63);
        Self {
            id: id.try_into().expect("a UUID has 16 bytes"),
            started,
            duration: 0,
            client,
            coordinator,
            request: "Execute a request",
            parameters: BTreeMap::new(),
            events: Vec::new(),
        }
    }

    /// Roughly the bytes that it holds.
    pub fn size(&self) -> usize {
        let texts = self.parameters.values().chain(self.events.iter().map(|(_, text)| text));
        1024 + texts.map(|text| text.capacity() + 64).sum::<usize>()
    }

    fn session(&self) -> Fields {
        let parameters = self.parameters.iter().flat_map(|(&name, value)| [name, value]);
        Fields::from([
            ("session_id", self.id.into()),
            ("client", inet(self.client)),
            ("command", "QUERY".into()),
            ("coordinator", inet(self.coordinator.ip())),
            ("coordinator_port", i32::from(self.coordinator.port()).to_be_bytes().into()),
            ("duration", self.duration.to_be_bytes().into()),
            ("parameters", collection(self.parameters.len(), parameters)),
            ("request", self.request.into()),
            ("started_at", self.started.div_euclid(1000).to_be_bytes().into()),
        ])
    }

    fn event(&self, number: usize) -> Fields {
        let (elapsed, activity) = &self.events[number];
        // Ticks are tenths of a microsecond, and the number keeps events of one microsecond in order.
        let ticks = i128::from(self.started + i64::from(*elapsed)) * 10 + number as i128;
        Fields::from([
            ("session_id", self.id.into()),
            ("event_id", timeuuid(ticks, u128::from_be_bytes(self.id) as u64)),
            ("activity", activity.clone().into()),
            ("source", inet(self.coordinator.ip())),
            ("source_elapsed", elapsed.to_be_bytes().into()),
            ("source_port", i32::from(self.coordinator.port()).to_be_bytes().into()),
            ("thread", "core".into()),
        ])
    }
}

/// Answers a read of either table from these traces.
pub fn read_traces<'t>(table: &Table, read: &Read, traces: impl Iterator<Item = &'t Trace>) -> Page {
    let mut rows = Builder::new(table, read);
    for trace in traces {
        match table.name.as_str() {
            _ if !rows.wants(&trace.id) => {}
            "sessions" => rows.add(&trace.session()),
            _ => (0..trace.events.len()).for_each(|number| rows.add(&trace.event(number))),
        }
    }
    rows.finish()
}
