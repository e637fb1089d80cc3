//! Runs workloads against a cluster, and records the history.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value as Json;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::{Client, PATIENCE};
use crate::history::{Entry, Event, Fate, History, Moment, Op, Outcome, Rows};
use crate::workloads::{Request, Turn, Workload};

/// About how many requests a partition gets. Checkers take quadratic time, or worse, in this.
const PER_KEY: i64 = 32;

#[derive(Clone)]
pub struct Clients<C>(Rc<Inner<C>>);

struct Inner<C> {
    cluster: C,
    workloads: Vec<&'static Workload>,
    first_key: i64,
    dice: RefCell<Rng>,
    began: Instant,
    last: Cell<Moment>,
    /// How many turns each workload has had.
    turns: RefCell<BTreeMap<&'static str, i64>>,
    history: RefCell<History>,
    /// Requests that are planned or under way.
    open: Cell<usize>,
}

impl<C: Client> Clients<C> {
    pub fn new(cluster: C, workloads: &[&'static Workload], first_key: i64, dice: Rng) -> Self {
        let history = History {
            workloads: workloads.iter().map(|workload| (workload.name, BTreeMap::new())).collect(),
            events: Vec::new(),
        };
        Self(Rc::new(Inner {
            cluster,
            workloads: workloads.to_vec(),
            first_key,
            dice: RefCell::new(dice),
            began: Instant::now(),
            last: Cell::new(Moment(0)),
            turns: RefCell::default(),
            history: RefCell::new(history),
            open: Cell::new(0),
        }))
    }

    pub fn cluster(&self) -> &C {
        &self.0.cluster
    }

    pub fn workloads(&self) -> &[&'static Workload] {
        &self.0.workloads
    }

    pub fn history(&self) -> Ref<'_, History> {
        self.0.history.borrow()
    }

    pub fn now(&self) -> Moment {
        let elapsed = self.0.began.elapsed().as_nanos() as u64;
        self.0.last.update(|last| Moment(elapsed.max(last.0 + 1)));
        self.0.last.get()
    }

    /// Sends so many requests in the background, at random moments within `span`. None waits for another.
    pub fn burst(&self, count: usize, span: Duration) {
        let mut dice = self.0.dice.borrow_mut();
        for _ in 0..count {
            let (clients, delay) = (self.clone(), span.mul_f64(dice.f64()));
            let workload = self.0.workloads[dice.usize(..self.0.workloads.len())];
            self.0.open.update(|open| open + 1);
            spawn_local(async move {
                sleep(delay).await;
                clients.take_turn(workload).await;
                clients.0.open.update(|open| open - 1);
            });
        }
    }

    /// Waits until every burst is over.
    pub async fn finish(&self) {
        while self.0.open.get() > 0 {
            sleep(Duration::from_millis(250)).await;
        }
    }

    /// Sends a workload's next request to any node, if one can be reached.
    pub async fn take_turn(&self, workload: &Workload) -> Option<Entry> {
        let node = self.any_node()?;
        let number = self.next_number(workload);
        let key = {
            let (oldest, dice) = (number / PER_KEY, &mut self.0.dice.borrow_mut());
            let looks_back = dice.u8(..10) == 0;
            self.0.first_key + dice.i64(if looks_back { 0 } else { oldest }..oldest + workload.spread)
        };
        let request = {
            let history = self.history();
            let past = history.workloads[workload.name].get(&key).map_or(&[][..], Vec::as_slice);
            let (table, dice) = (&workload.table(), &mut self.0.dice.borrow_mut());
            (workload.next)(&mut Turn { table, key, number, past, dice })
        };
        Some(self.perform(workload, node, key, request).await)
    }

    pub fn any_node(&self) -> Option<u8> {
        self.0.dice.borrow_mut().choice(self.0.cluster.reachable())
    }

    /// Counts from 1.
    pub fn next_number(&self, workload: &Workload) -> i64 {
        *self.0.turns.borrow_mut().entry(workload.name).and_modify(|turns| *turns += 1).or_insert(1)
    }

    /// Sends a request, and records it. Until it is answered, it is recorded as having no answer.
    pub async fn perform(&self, workload: &Workload, node: u8, key: i64, request: Request) -> Entry {
        let pending = self.begin(node, key, workload.narrow(request));
        let index = self.record(workload, pending.clone());
        let entry = self.complete(pending).await;
        self.edit(workload, key, |entries| entries[index] = entry.clone());
        entry
    }

    /// Reads one replica alone, and does not record it.
    pub async fn inspect(&self, workload: &Workload, replica: u8, key: i64) -> Entry {
        let request = Request { op: Op::Inspect, ..Request::read(&workload.table(), key, "ONE") };
        self.complete(self.begin(replica, key, workload.narrow(request))).await
    }

    pub fn begin(&self, node: u8, key: i64, Request { op, level, statement }: Request) -> Entry {
        let (began, outcome) = (self.now(), Outcome::Failed(Fate::NoAnswer, "no answer".into()));
        Entry { began, ended: began, node, key, op, level, statement, outcome }
    }

    async fn complete(&self, mut entry: Entry) -> Entry {
        let answer = self.0.cluster.execute(entry.node, entry.level, &entry.statement);
        match timeout(PATIENCE, answer).await {
            Ok(Ok(rows)) if rows.iter().any(|row| row["[applied]"] == false) => {
                entry.outcome = Outcome::NotApplied(values(&rows));
            }
            Ok(Ok(rows)) => entry.outcome = Outcome::Done(values(&rows)),
            Ok(Err((fate, message))) => entry.outcome = Outcome::Failed(fate, message),
            Err(_) => {}
        }
        Entry { ended: self.now(), ..entry }
    }

    /// Returns the entry's place among those of its partition.
    pub fn record(&self, workload: &Workload, entry: Entry) -> usize {
        self.edit(workload, entry.key, |entries| {
            entries.push(entry);
            entries.len() - 1
        })
    }

    fn edit<T>(&self, workload: &Workload, key: i64, edit: impl FnOnce(&mut Vec<Entry>) -> T) -> T {
        let mut history = self.0.history.borrow_mut();
        edit(history.workloads.entry(workload.name).or_default().entry(key).or_default())
    }

    /// Records something that was done to the cluster since `began`, and returns its place.
    pub fn note(&self, began: Moment, kind: String, detail: String) -> usize {
        let event = Event { began, ended: self.now(), kind, detail };
        tracing::info!("{} {}", event.kind, event.detail);
        let events = &mut self.0.history.borrow_mut().events;
        events.push(event);
        events.len() - 1
    }

    /// Records that an event has lasted until now.
    pub fn prolong(&self, event: usize) {
        self.0.history.borrow_mut().events[event].ended = self.now();
    }
}

/// A failed condition shows only the columns that it names, so a row without an item is item 0.
pub(crate) fn values<'a>(rows: impl IntoIterator<Item = &'a Json>) -> Rows {
    // HTTP gives counters as strings.
    let number = |json: &Json| json.as_i64().or_else(|| json.as_str()?.parse().ok());
    rows.into_iter()
        .filter_map(|row| Some((number(&row["item"]).unwrap_or(0), number(&row["value"])?)))
        .collect()
}
