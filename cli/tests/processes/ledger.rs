//! A table, a record of what it must hold, and clients that keep both busy.
//!
//! Each key has one client, which waits for every answer, so a quorum read has just one right
//! result. Odd keys are written once and then only read: a node that gains one can have it only
//! from the change of the ring.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use futures_util::{StreamExt, TryStreamExt, stream};
use scylla::client::session::Session;
use scylla::statement::prepared::PreparedStatement;
use scylla::statement::{Consistency, Statement};

use crate::command::wait_until;
use crate::driver::{RUNTIME, connect};
use crate::node::Node;

const KEYS: i32 = 2400;
const CLIENTS: i32 = 6;
/// How many requests must be answered before a change begins, and again after it.
const MARGIN: u64 = 300;

pub const THREE_COPIES: &str = "WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 3}";
pub const ONE_COPY: &str = "WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 1}";

type Rows = BTreeMap<i32, i64>;
type Failure = Box<dyn Error + Send + Sync>;

pub struct Ledger {
    rows: Rows,
}

impl Ledger {
    /// Leaves rows in files and in memtables, and deletes in memtables that cover rows in files.
    pub fn create(node: &Node, replication: &str) -> Ledger {
        node.cql(&format!(
            "CREATE KEYSPACE bank {replication};
             CREATE TABLE bank.ledger (key int PRIMARY KEY, version bigint, padding blob)"
        ));
        let door = Door::open(node, Consistency::All);
        let set_all = |keys: Vec<i32>, version| {
            let writes = stream::iter(keys).map(|key| door.set(key, version)).buffer_unordered(32);
            RUNTIME.block_on(writes.try_collect::<()>()).unwrap();
        };
        let is_deleted = |key: &i32| key % 5 == 0;
        set_all((0..KEYS * 3 / 4).collect(), Some(1));
        node.admin(&["flush", "--all"]).succeeds();
        set_all((KEYS * 3 / 4..KEYS).collect(), Some(1));
        set_all((0..KEYS).filter(is_deleted).collect(), None);
        Ledger { rows: (0..KEYS).filter(|key| !is_deleted(key)).map(|key| (key, 1)).collect() }
    }

    /// Writes, deletes and reads at QUORUM through `coordinators` for as long as `change` takes.
    /// An error or a wrong answer fails the test.
    pub fn under_load<T>(&mut self, coordinators: &[&Node], change: impl FnOnce() -> T) -> T {
        let doors = coordinators.iter().map(|node| Door::open(node, Consistency::Quorum)).collect();
        let load = Arc::new(Load { doors, answered: AtomicU64::new(0), ends: AtomicBool::new(false) });
        let _ender = Ender(&load.ends);
        let clients = Vec::from_iter((0..CLIENTS).map(|client| {
            let keys = client * KEYS / CLIENTS..(client + 1) * KEYS / CLIENTS;
            let rows = self.rows.range(keys.clone()).map(|(&key, &version)| (key, version)).collect();
            RUNTIME.spawn(load.clone().client(keys, rows))
        }));
        let keep_going = || {
            let goal = load.answered.load(Relaxed) + MARGIN;
            let has_failed = || clients.iter().any(|client| client.is_finished());
            wait_until("the clients to get on", || load.answered.load(Relaxed) >= goal || has_failed());
        };
        keep_going();
        let outcome = change();
        keep_going();
        load.ends.store(true, Relaxed);
        let rows = clients.into_iter().flat_map(|client| RUNTIME.block_on(client).unwrap().unwrap());
        self.rows = rows.collect();
        println!("{} requests were answered rightly", load.answered.load(Relaxed));
        outcome
    }

    /// Each node must find every row at QUORUM, and those that were written only once also at ONE.
    #[track_caller]
    pub fn check(&self, nodes: &[&Node]) {
        // The first pass comes before the second can repair anything.
        for (level, step) in [(Consistency::One, 2), (Consistency::Quorum, 1)] {
            for node in nodes {
                let found = scan(node, level);
                let keys = (0..KEYS).rev().step_by(step);
                let wrong: Vec<i32> = keys.filter(|key| found.get(key) != self.rows.get(key)).collect();
                let count = wrong.len();
                assert_eq!(wrong.first(), None, "{count} keys are wrong at {level} through {}", node.cql);
            }
        }
    }

    pub fn rows(&self) -> &Rows {
        &self.rows
    }
}

pub fn scan(node: &Node, level: Consistency) -> Rows {
    let mut statement = Statement::new("SELECT key, version FROM bank.ledger").with_page_size(500);
    statement.set_consistency(level);
    let session = connect(node);
    RUNTIME.block_on(async {
        let rows = session.query_iter(statement, ()).await.unwrap().rows_stream::<(i32, i64)>().unwrap();
        rows.try_collect().await.unwrap()
    })
}

/// The way to the table through one node.
struct Door {
    session: Session,
    insert: PreparedStatement,
    delete: PreparedStatement,
    select: PreparedStatement,
}

impl Door {
    fn open(node: &Node, level: Consistency) -> Door {
        let session = connect(node);
        let prepare = |cql: &str| {
            let mut statement = RUNTIME.block_on(session.prepare(cql)).unwrap();
            statement.set_consistency(level);
            statement
        };
        Door {
            insert: prepare("INSERT INTO bank.ledger (key, version, padding) VALUES (?, ?, ?)"),
            delete: prepare("DELETE FROM bank.ledger WHERE key = ?"),
            select: prepare("SELECT version FROM bank.ledger WHERE key = ?"),
            session,
        }
    }

    async fn set(&self, key: i32, version: Option<i64>) -> Result<(), Failure> {
        // Random bytes do not compress, so the size of a node's files tells how many rows it has.
        let padding: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(400).collect();
        match version {
            Some(version) => self.session.execute_unpaged(&self.insert, (key, version, padding)).await?,
            None => self.session.execute_unpaged(&self.delete, (key,)).await?,
        };
        Ok(())
    }

    async fn get(&self, key: i32) -> Result<Option<i64>, Failure> {
        let rows = self.session.execute_unpaged(&self.select, (key,)).await?.into_rows_result()?;
        Ok(rows.maybe_first_row::<(i64,)>()?.map(|(version,)| version))
    }
}

struct Load {
    doors: Vec<Door>,
    answered: AtomicU64,
    ends: AtomicBool,
}

impl Load {
    async fn client(self: Arc<Self>, keys: std::ops::Range<i32>, mut rows: Rows) -> Result<Rows, Failure> {
        let door = || &self.doors[fastrand::usize(..self.doors.len())];
        while !self.ends.load(Relaxed) {
            let key = fastrand::i32(keys.clone());
            if key % 2 == 0 && fastrand::bool() {
                let version = (fastrand::u8(..3) > 0).then(|| fastrand::i64(2..));
                door().set(key, version).await?;
                match version {
                    Some(version) => rows.insert(key, version),
                    None => rows.remove(&key),
                };
                self.answered.fetch_add(1, Relaxed);
            }
            let (found, expected) = (door().get(key).await?, rows.get(&key).copied());
            if found != expected {
                return Err(format!("key {key} is at {expected:?}, but a read found {found:?}").into());
            }
            self.answered.fetch_add(1, Relaxed);
        }
        Ok(rows)
    }
}

/// Ends the load also when the test fails.
struct Ender<'a>(&'a AtomicBool);

impl Drop for Ender<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
