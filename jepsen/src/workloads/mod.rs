//! What clients ask for. Each workload has a table of its own, and says how its history is checked.
//!
//! A workload keeps no state: its next request follows from the history of the partition.

mod append;
mod bank;
mod batch;
mod counter;
mod plain;
mod register;
mod sharded;

pub use append::APPEND;
pub use bank::BANK;
pub use batch::BATCH;
pub use counter::COUNTER;
use fastrand::Rng;
pub use plain::{DELETES, MONOTONIC, REFUSALS, SET};
pub use register::REGISTER;
pub use sharded::{SHARDED, TIME_DELETES};

use crate::checkers::{Checked, equal_replicas};
use crate::history::{Entry, Op, Partitions};

pub const KEYSPACE: &str = "load";
/// Those on plain tables.
pub static PLAIN: [&Workload; 9] =
    [&REGISTER, &BANK, &APPEND, &SET, &MONOTONIC, &DELETES, &COUNTER, &BATCH, &REFUSALS];

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    /// The table's option.
    pub sharding: Option<&'static str>,
    /// What every read has after the partition key.
    pub slice: &'static str,
    /// The types of the columns `item` and `value`.
    pub item: &'static str,
    pub column: &'static str,
    /// Whether tombstones may go as soon as they are repaired.
    pub purges: bool,
    /// How many partitions are in use at a time.
    pub spread: i64,
    /// How many partitions a write touches, from its key on.
    pub width: i64,
    /// The level of the last reads.
    pub level: &'static str,
    pub next: fn(&mut Turn) -> Request,
    /// What must always hold.
    pub check: fn(&Partitions) -> Checked,
    /// What must hold of the inspections in the end.
    pub settled: fn(&Partitions) -> Checked,
}

impl Workload {
    const fn new(
        name: &'static str,
        next: fn(&mut Turn) -> Request,
        check: fn(&Partitions) -> Checked,
    ) -> Self {
        let (item, column, level, settled) = ("int", "int", "QUORUM", equal_replicas);
        Self {
            name,
            sharding: None,
            slice: "",
            item,
            column,
            purges: true,
            spread: 4,
            width: 1,
            level,
            next,
            check,
            settled,
        }
    }

    /// `set` and `batch` are reserved words.
    pub fn table_name(&self) -> String {
        format!("{}_rows", self.name)
    }

    pub fn table(&self) -> String {
        format!("{KEYSPACE}.{}", self.table_name())
    }

    pub fn create_table(&self) -> String {
        let (table, Self { item, column, .. }) = (self.table(), self);
        let sharding = self.sharding.map(|option| format!(" AND sharding = {option}")).unwrap_or_default();
        let grace = if self.purges { 0 } else { 864_000 };
        format!(
            "CREATE TABLE IF NOT EXISTS {table} (key int, item {item}, value {column}, PRIMARY KEY (key, item)) \
             WITH gc_grace_seconds = {grace}{sharding}"
        )
    }

    /// Keeps a read to the workload's slice.
    pub fn narrow(&self, request: Request) -> Request {
        let slice = if matches!(request.op, Op::Read | Op::Inspect) { self.slice } else { "" };
        Request { statement: request.statement + slice, ..request }
    }
}

impl std::fmt::Debug for Workload {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.name)
    }
}

pub struct Request {
    pub op: Op,
    pub level: &'static str,
    pub statement: String,
}

impl Request {
    pub fn read(table: &str, key: i64, level: &'static str) -> Self {
        Self { op: Op::Read, level, statement: format!("SELECT item, value FROM {table} WHERE key = {key}") }
    }

    fn write(op: Op, statement: String) -> Self {
        Self { op, level: "QUORUM", statement }
    }
}

/// What a workload has to go by when it makes a request.
pub struct Turn<'a> {
    pub table: &'a str,
    pub key: i64,
    /// Higher than that of any earlier turn.
    pub number: i64,
    /// Of this partition, including requests that are still under way.
    pub past: &'a [Entry],
    pub dice: &'a mut Rng,
}

impl Turn<'_> {
    fn read(&self, level: &'static str) -> Request {
        Request::read(self.table, self.key, level)
    }

    /// Gives an item this turn's number. `clause` ends the statement.
    fn put(&self, item: i64, clause: &str) -> Request {
        let statement = insert(self.table, self.key, item, self.number) + clause;
        Request::write(Op::Put { item, value: self.number }, statement)
    }

    /// The same with that number as the timestamp, so that no clock decides which write wins.
    pub fn put_stamped(&self, item: i64) -> Request {
        self.put(item, &format!(" USING TIMESTAMP {}", self.number))
    }
}

fn insert(table: &str, key: i64, item: i64, value: i64) -> String {
    format!("INSERT INTO {table} (key, item, value) VALUES ({key}, {item}, {value})")
}
