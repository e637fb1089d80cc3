//! The least server that can run plans: a schema, tables in memory and a clock.

use std::cell::Cell;
use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use gyre_query::system::{self, ClusterView, NodeView};
use gyre_query::{
    ColumnSpec, Effect, Environment, Increment, Notice, Plan, Prepared, Query, Result, Rows, Schema,
    SchemaEvent, Select, SelectOptions, Table, Value, prepare,
};
use gyre_ring::{HostId, Token};
use gyre_storage::{
    Key, MemoryTable, Mutation, Page, Partition, Read, Scope, Seconds, Slice, TableId, Timestamp,
};

pub const UNPAGED: SelectOptions = SelectOptions { page_size: None, paging_state: None, max_bytes: 1 << 24 };

/// Stands still, in microseconds.
#[derive(Clone, Copy)]
pub struct Clock(pub i64);

impl Clock {
    pub fn seconds(self) -> Seconds {
        Seconds(self.0 as u64 / 1_000_000)
    }
}

impl Environment for Clock {
    fn now_micros(&mut self) -> i64 {
        self.0
    }

    fn stamp(&mut self, _: &[Token]) -> Timestamp {
        Timestamp(self.0)
    }

    fn random(&mut self) -> u128 {
        self.0 as u128
    }
}

#[derive(Debug)]
pub enum Outcome {
    Done,
    Rows(Rows),
    Verdict(Vec<ColumnSpec>, Rows),
    Schema(Option<SchemaEvent>),
}

pub struct Database {
    pub schema: Schema,
    pub clock: Clock,
    /// A replica may end a page anywhere. Ours do so after this many rows.
    pub replica_rows: u32,
    /// The most reads that it runs at once.
    pub width: usize,
    /// Whether queries are handed to another node and back as they go.
    relays: bool,
    /// How many reads it has served.
    pub reads: Cell<usize>,
    noticed: BTreeMap<u128, Timestamp>,
    keyspace: String,
    tables: BTreeMap<TableId, MemoryTable>,
}

impl Database {
    /// Starts at 2024-01-01 in the keyspace `ks`, and runs `statements`.
    pub fn new(statements: &[&str]) -> Self {
        let mut database = Self {
            schema: Schema::default(),
            clock: Clock(1_704_067_200_000_000),
            replica_rows: u32::MAX,
            width: usize::MAX,
            relays: false,
            reads: Cell::new(0),
            noticed: BTreeMap::new(),
            keyspace: "ks".into(),
            tables: BTreeMap::new(),
        };
        for cql in ["CREATE KEYSPACE ks"].iter().chain(statements) {
            database.run(cql).unwrap();
        }
        database
    }

    pub fn prepare(&self, cql: &str) -> Result<Prepared> {
        prepare(cql, Some(&self.keyspace), &self.schema)
    }

    pub fn run(&mut self, cql: &str) -> Result<Outcome> {
        self.execute(&self.prepare(cql)?, &[])
    }

    pub fn execute(&mut self, prepared: &Prepared, values: &[Value]) -> Result<Outcome> {
        self.clock.0 += 1;
        match &prepared.plan {
            Plan::Select(select) => return self.page(select, values, &UNPAGED).map(Outcome::Rows),
            Plan::Schema(statement) => {
                let change = statement.evaluate(&self.schema, &["datacenter1", "west"], 0)?;
                let event = change.as_ref().and_then(|change| change.event(&self.schema));
                change.inspect(|change| self.schema.apply(change));
                return Ok(Outcome::Schema(event));
            }
            Plan::Write(write) => {
                let effect = write.effect(values, None, &mut self.clock)?;
                return self.apply(effect);
            }
            Plan::Describe(describe) => return describe.rows(&cluster(), &UNPAGED).map(Outcome::Rows),
            Plan::Use(keyspace) => self.keyspace.clone_from(keyspace),
        }
        Ok(Outcome::Done)
    }

    /// What needs a read is first sent through its encoding, as it would be to another node.
    pub fn apply(&mut self, effect: Effect) -> Result<Outcome> {
        let (timestamp, now) = (Timestamp(self.clock.0), self.clock.seconds());
        let mutations = match effect {
            Effect::Plain(mutations) | Effect::Logged(mutations) => mutations,
            Effect::Counters { increments, deletes } => {
                for (table, increment) in increments {
                    let increment: Increment = forwarded(&increment);
                    let current = self.current(table, increment.key(), increment.slices());
                    // Owners take turns, so that counters have several shards.
                    let shard = self.clock.0 as u64 % 3;
                    self.write(table, &increment.apply(partition(&current), shard, timestamp));
                }
                deletes
            }
            Effect::Conditional(table, conditional) => {
                let conditional = forwarded(&conditional);
                let all = [Slice::all()];
                let slices = if conditional.shows_first_row() { &all } else { conditional.slices() };
                let current = self.current(table, conditional.key(), slices);
                let (mutation, verdict) = conditional.decide(partition(&current), timestamp, now);
                mutation.inspect(|mutation| self.write(table, mutation));
                return Ok(Outcome::Verdict(conditional.columns(&verdict), forwarded(&verdict).into_rows()?));
            }
            Effect::Windowed(mut windowed) => {
                while let Some((table, read)) = windowed.read() {
                    windowed.resume(&self.read(table, &read));
                }
                let (notices, effect, sweep) = windowed.finish();
                for Notice { table, mutation, listing } in notices {
                    if listing
                        .is_none_or(|it| self.noticed.get(&it.id).is_none_or(|&written| written < it.needed))
                    {
                        self.write(table, &mutation);
                        self.noticed.extend(listing.map(|listing| (listing.id, listing.timestamp)));
                    }
                }
                let outcome = self.apply(effect)?;
                // Every other time it is lost, which must change no answer.
                let sweeps = self.clock.0 % 2 == 0;
                sweep.flatten().filter(|_| sweeps).for_each(|(table, mutation)| self.write(table, &mutation));
                return Ok(outcome);
            }
            Effect::ListEdits(mut edits) => {
                while let Some((table, read)) = edits.read() {
                    edits.resume(&self.read(table, &read))?;
                }
                return self.apply(edits.finish());
            }
        };
        mutations.iter().for_each(|(table, mutation)| self.write(table, mutation));
        Ok(Outcome::Done)
    }

    fn write(&mut self, table: &Table, mutation: &Mutation) {
        self.tables.entry(table.storage).or_default().apply(mutation);
    }

    /// No more of a partition than the slices hold.
    pub fn current(&self, table: &Table, key: &Key, slices: &[Slice]) -> Option<Mutation> {
        assert!(slices.is_sorted_by(|a, b| a.end <= b.start));
        let parts = slices.iter().flat_map(|slice| {
            let (scope, now) = (Scope::Partition(key.clone()), self.clock.seconds());
            let read = Read {
                table: table.storage,
                scope,
                slice: slice.clone(),
                reversed: false,
                rows: u32::MAX,
                now,
            };
            Page::default().lacks(&read, &self.read(table, &read))
        });
        Mutation::merge(parts.collect())
    }

    pub fn read(&self, table: &Table, read: &Read) -> Page {
        let read = Read { rows: read.rows.min(self.replica_rows), ..read.clone() };
        self.reads.update(|reads| reads + 1);
        if table.is_system() {
            return system::read(table, &read, &self.schema, &cluster());
        }
        self.tables.get(&read.table).map(|table| table.read(&read)).unwrap_or_default()
    }

    pub fn page(&self, select: &Select, values: &[Value], options: &SelectOptions) -> Result<Rows> {
        let mut query = select.start(values, options, &mut { self.clock })?;
        for turn in 0.. {
            match query.hand_over().filter(|_| self.relays && turn % 3 > 0) {
                Some((_, baton)) => {
                    let mut carried = select.carry(values, options, forwarded(&baton))?;
                    (0..turn % 3).try_for_each(|_| self.advance(&mut carried))?;
                    query.take(forwarded(&carried.hand_back()?))?;
                }
                None if query.reads().is_empty() => break,
                None => self.advance(&mut query)?,
            }
        }
        Ok(query.finish())
    }

    pub fn advance(&self, query: &mut Query) -> Result<()> {
        let pages: Vec<_> =
            query.reads().iter().take(self.width).map(|read| self.read(query.table(), read)).collect();
        if pages.is_empty() { Ok(()) } else { query.resume(pages) }
    }

    /// Every page of a result, joined.
    pub fn paged(&self, select: &Select, values: &[Value], page_size: Option<u32>) -> Result<Rows> {
        let mut all = Rows::default();
        loop {
            let options = SelectOptions { page_size, paging_state: all.paging_state.as_deref(), ..UNPAGED };
            let page = self.page(select, values, &options)?;
            assert!(page_size.is_none_or(|size| page.count <= size as usize), "a page is too long");
            assert!(page.count > 0 || page.paging_state.is_none(), "only the last page may be empty");
            all.count += page.count;
            all.data.extend(page.data);
            all.paging_state = page.paging_state;
            if all.paging_state.is_none() {
                return Ok(all);
            }
        }
    }

    /// Checks that neither the client's page size nor the replica's changes a result, nor where it runs.
    pub fn check_paging(&mut self, select: &Select, values: &[Value], whole: &Rows) {
        for (replica_rows, relays) in [(1, false), (1, true), (2, false), (2, true), (u32::MAX, false)] {
            (self.replica_rows, self.relays) = (replica_rows, relays);
            self.width = if replica_rows == 2 { 2 } else { usize::MAX };
            for page_size in [Some(1), Some(2), Some(3), Some(100), None] {
                match self.paged(select, values, page_size) {
                    Ok(rows) => assert_eq!(rows, *whole, "pages of {page_size:?}, from {replica_rows}"),
                    Err(error) => assert!(
                        page_size.is_some() && error.to_string().starts_with("ORDER BY over several"),
                        "{error}"
                    ),
                }
            }
        }
    }
}

pub fn partition(current: &Option<Mutation>) -> Option<Partition<'_>> {
    current.as_ref().map(|current| current.as_ref().partition())
}

pub fn forwarded<T: Encode + Decode<()>>(value: &T) -> T {
    let bytes = bincode::encode_to_vec(value, bincode::config::standard()).unwrap();
    bincode::decode_from_slice(&bytes, bincode::config::standard()).unwrap().0
}

pub fn select(prepared: &Prepared) -> &Select {
    let Plan::Select(select) = &prepared.plan else { panic!("not a SELECT") };
    select
}

pub fn cluster() -> ClusterView {
    let node = |number: u8, datacenter: &str| NodeView {
        host_id: HostId(number.into()),
        address: [127, 0, 0, number].into(),
        cql_port: 9042,
        link_port: 9070,
        datacenter: datacenter.into(),
        rack: "rack1".into(),
        tokens: vec![Token(-i64::from(number)), Token(number.into())],
    };
    ClusterView {
        cluster_name: "test".into(),
        schema_version: 9,
        local: node(1, "datacenter1"),
        peers: vec![node(2, "datacenter1"), node(3, "west")],
    }
}
