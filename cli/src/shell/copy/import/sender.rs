//! Gathers rows by replica into unlogged batches, and keeps many under way while the caller reads on.
//!
//! Rows overtake each other, so each is stamped in the order of the file: of two with the same key
//! the later wins, and sending one again is harmless. Only so much is under way, so a slow cluster
//! slows the reader down.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use scylla::errors::ExecutionError;
use scylla::policies::timestamp_generator::TimestampGenerator;
use scylla::statement::batch::{Batch, BatchType};
use tokio::task::JoinHandle;

use super::ImportError;
use super::cells::{Bound, Cell, Cells};
use super::fault::{BadRow, Fault};
use super::rejects::Rejects;
use super::statement::Statements;
use crate::client::{Client, ClientError};
use crate::interrupt;
use crate::shell::copy::CopyOptions;
use crate::shell::copy::bulk::{Bulk, refusal};
use crate::shell::copy::progress::Progress;

const REQUESTS: usize = 32;
/// Cassandra refuses a batch of more than 50 KiB.
const BATCH_BYTES: usize = 32 << 10;
/// Bounds what is under way when rows are large.
const BYTES_UNDER_WAY: usize = 16 << 20;
const LONGEST_NAP: Duration = Duration::from_millis(10);

/// The rows of one request.
#[derive(Default)]
struct Parcel {
    node: usize,
    write: usize,
    cells: Cells,
    raw: Vec<u8>,
    rows: Vec<Entry>,
}

struct Entry {
    line: u64,
    timestamp: i64,
    cells: Range<usize>,
    raw: Range<usize>,
}

/// Which rows the server refused, and in what words.
type Refused = Vec<(usize, String)>;
type Delivery = JoinHandle<Result<Refused, ExecutionError>>;

pub struct Sender<'a> {
    client: &'a Client,
    options: &'a CopyOptions,
    courier: Arc<Courier>,
    /// One for each statement and node.
    filling: Vec<Parcel>,
    /// Oldest first.
    under_way: VecDeque<(Arc<Parcel>, Delivery)>,
    bytes_under_way: usize,
    /// The row in hand, in the order of its statement's markers.
    ordered: Cells,
    next_timestamp: i64,
    began: Instant,
    pushed: u64,
    /// The first line that was not handed over, or is known to have failed, and why.
    failure: Option<(u64, ClientError)>,
}

impl<'a> Sender<'a> {
    pub fn new(
        client: &'a Client,
        bulk: Arc<Bulk>,
        statements: Statements,
        options: &'a CopyOptions,
    ) -> Self {
        let places = (0..statements.writes.len())
            .flat_map(|write| (0..bulk.nodes.len()).map(move |node| (write, node)));
        Sender {
            client,
            options,
            filling: places.map(|(write, node)| Parcel { write, node, ..Parcel::default() }).collect(),
            courier: Arc::new(Courier { bulk, statements, adds: options.adds_counters }),
            under_way: VecDeque::new(),
            bytes_under_way: 0,
            ordered: Cells::default(),
            next_timestamp: client.clock.next_timestamp(),
            began: Instant::now(),
            pushed: 0,
            failure: None,
        }
    }

    /// Whether the row at `line` is still wanted. If not, [`Sender::finish`] tells why.
    pub fn goes_on(&mut self, line: u64) -> bool {
        if interrupt::is_pressed() {
            self.failure.get_or_insert((line, ClientError::Cancelled));
        }
        self.failure.is_none()
    }

    pub fn push(
        &mut self,
        line: u64,
        raw: &[u8],
        row: &Cells,
        progress: &mut Progress,
        rejects: &mut Rejects,
    ) {
        self.keep_pace();
        let Courier { bulk, statements, adds } = &*self.courier;
        let write = statements.choose(row);
        let (statement, ordered) = (&statements.writes[write], &mut self.ordered);
        ordered.clear();
        for &index in &statement.markers {
            ordered.push(match row.get(index) {
                Cell::Null if *adds => Cell::Unset,
                cell => cell,
            });
        }
        let mut node = 0;
        if bulk.nodes.len() > 1 {
            let bound = Bound { cells: ordered, range: 0..ordered.count(), timestamp: (!adds).then_some(0) };
            // A row without a key has no token, and any node will say what is wrong with it.
            if let Ok(Some(token)) = statement.prepared.calculate_token(&bound) {
                node = bulk.node_of(token.value());
            }
        }
        let place = write * bulk.nodes.len() + node;
        let timestamp = self.next_timestamp.max(now());
        self.next_timestamp = timestamp + self.courier.timestamps_of_row();

        let parcel = &self.filling[place];
        if parcel.rows.len() == self.options.batch_rows
            || parcel.cells.size() + self.ordered.size() > BATCH_BYTES
        {
            self.dispatch(place, progress, rejects);
        }
        let Parcel { cells, raw: raws, rows, .. } = &mut self.filling[place];
        let (first_cell, first_byte) = (cells.count(), raws.len());
        (0..self.ordered.count()).for_each(|index| cells.push(self.ordered.get(index)));
        raws.extend_from_slice(raw);
        rows.push(Entry { line, timestamp, cells: first_cell..cells.count(), raw: first_byte..raws.len() });
    }

    /// Waits for every row that was pushed.
    pub fn finish(mut self, progress: &mut Progress, rejects: &mut Rejects) -> Result<(), ImportError> {
        for place in 0..self.filling.len() {
            self.dispatch(place, progress, rejects);
        }
        while self.failure.is_none() && !self.under_way.is_empty() {
            self.settle_oldest(progress, rejects);
        }
        self.let_the_clock_catch_up();
        let Some((line, cause)) = self.failure.take() else { return Ok(()) };
        self.under_way.iter().for_each(|(_, task)| task.abort());
        let unsure = self.under_way.iter().map(|(parcel, _)| &**parcel).chain(&self.filling);
        let line = unsure.filter_map(|parcel| parcel.rows.first()).fold(line, |line, row| line.min(row.line));
        Err(ImportError::Interrupted { line, cause, adds: self.courier.adds })
    }

    fn dispatch(&mut self, place: usize, progress: &mut Progress, rejects: &mut Rejects) {
        let most = self.options.requests.unwrap_or(REQUESTS);
        while self.failure.is_none()
            && let Some((_, oldest)) = self.under_way.front()
            && (oldest.is_finished()
                || self.under_way.len() >= most
                || self.bytes_under_way > BYTES_UNDER_WAY)
        {
            self.settle_oldest(progress, rejects);
        }
        let Parcel { node, write, rows, raw, .. } = &self.filling[place];
        if self.failure.is_some() || rows.is_empty() {
            return;
        }
        let (rows, raw) =
            (Vec::with_capacity(rows.len()), Vec::with_capacity(raw.len().min(2 * BATCH_BYTES)));
        let next = Parcel { node: *node, write: *write, rows, raw, cells: Cells::default() };
        let parcel = Arc::new(std::mem::replace(&mut self.filling[place], next));
        self.bytes_under_way += parcel.cells.size() + parcel.raw.len();
        let task = self.client.runtime.spawn(self.courier.clone().deliver(parcel.clone()));
        self.under_way.push_back((parcel, task));
        self.let_the_clock_catch_up();
    }

    fn settle_oldest(&mut self, progress: &mut Progress, rejects: &mut Rejects) {
        let Some((parcel, mut task)) = self.under_way.pop_front() else { return };
        self.bytes_under_way -= parcel.cells.size() + parcel.raw.len();
        match self.client.wait(async { (&mut task).await.expect("a delivery does not panic") }) {
            Ok(refused) => {
                progress.add((parcel.rows.len() - refused.len()) as u64);
                for (index, message) in refused {
                    let Entry { line, raw, .. } = &parcel.rows[index];
                    rejects.add(
                        &BadRow::whole(*line, Fault::Refused(message)),
                        &parcel.raw[raw.clone()],
                        progress,
                    );
                }
            }
            Err(cause) => {
                task.abort();
                self.failure = Some((parcel.rows[0].line, cause));
            }
        }
    }

    fn keep_pace(&mut self) {
        if let Some(rate) = self.options.rows_per_second {
            sleep(
                Duration::from_secs_f64(self.pushed as f64 / rate as f64)
                    .saturating_sub(self.began.elapsed()),
            );
            self.pushed += 1;
        }
    }

    /// Or rows would be stamped in the future, and win over writes that come after them. The wait
    /// is short, because the clock may have been set back.
    fn let_the_clock_catch_up(&self) {
        if let Ok(micros) = u64::try_from(self.next_timestamp - now()) {
            sleep(Duration::from_micros(micros).min(LONGEST_NAP));
        }
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_microsecond()
}

/// What runs on the client's thread.
struct Courier {
    bulk: Arc<Bulk>,
    statements: Statements,
    adds: bool,
}

impl Courier {
    /// A list that is written twice at one timestamp holds its elements twice, so there each attempt has its own.
    fn timestamps_of_row(&self) -> i64 {
        if self.statements.has_lists { self.bulk.attempts.into() } else { 1 }
    }

    async fn deliver(self: Arc<Self>, parcel: Arc<Parcel>) -> Result<Refused, ExecutionError> {
        match self.send(&parcel, &parcel.rows).await {
            Err(error) if refusal(&error).is_some() => {}
            outcome => return outcome.map(|()| Refused::new()),
        }
        // One bad row has the whole batch refused, so each is sent alone.
        let mut refused = Refused::new();
        let singles: Vec<_> = parcel.rows.chunks(1).map(|row| self.send(&parcel, row)).collect();
        for (index, outcome) in join_all(singles).await.into_iter().enumerate() {
            if let Err(error) = outcome {
                refused.push((index, refusal(&error).map(String::from).ok_or(error)?));
            }
        }
        Ok(refused)
    }

    async fn send(&self, parcel: &Parcel, rows: &[Entry]) -> Result<(), ExecutionError> {
        let request = |failures: u32, route| {
            let kind = if self.adds { BatchType::Counter } else { BatchType::Unlogged };
            let statement = self.statements.writes[parcel.write].prepared.clone().into();
            let mut batch = Batch::new_with_statements(kind, vec![statement; rows.len()]);
            batch.set_load_balancing_policy(route);
            let later = i64::from(failures) % self.timestamps_of_row();
            let bind = |row: &Entry| Bound {
                cells: &parcel.cells,
                range: row.cells.clone(),
                timestamp: (!self.adds).then_some(row.timestamp + later),
            };
            let values: Vec<Bound> = rows.iter().map(bind).collect();
            async move { self.bulk.session.batch(&batch, values).await.map(drop) }
        };
        self.bulk.persist(parcel.node, request).await
    }
}
