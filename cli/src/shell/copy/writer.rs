//! Writes rows concurrently on the client's thread, while the caller reads on.
//!
//! Rows overtake each other on the way, so each is stamped in the order of the file: of two
//! with the same key the later wins, and sending one again is harmless. The queue is bounded,
//! so a slow cluster slows the reader down.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use scylla::client::session::Session;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::policies::timestamp_generator::TimestampGenerator;
use scylla::serialize::SerializationError;
use scylla::serialize::row::{RowSerializationContext, SerializeRow};
use scylla::serialize::writers::RowWriter;
use scylla::statement::prepared::PreparedStatement;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::layout::{BadRow, Fault};
use super::{CopyError, Progress};
use crate::client::Client;

const IN_FLIGHT: usize = 512;
/// Rows cross threads in batches, which spares a wake-up for each.
const BATCH_ROWS: usize = 256;
const BATCH_BYTES: usize = 1 << 20;

struct Row {
    line: u64,
    values: Vec<Option<Vec<u8>>>,
}

impl SerializeRow for Row {
    fn serialize(&self, _: &RowSerializationContext, row: &mut RowWriter) -> Result<(), SerializationError> {
        for value in &self.values {
            match value {
                Some(bytes) => row.make_cell_writer().set_value(bytes).map_err(SerializationError::new)?,
                None => row.make_cell_writer().set_null(),
            };
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        false
    }
}

pub struct Writer<'a> {
    client: &'a Client,
    batch: Vec<Row>,
    batch_bytes: usize,
    queue: mpsc::Sender<Vec<Row>>,
    task: JoinHandle<Result<(), CopyError>>,
}

impl<'a> Writer<'a> {
    /// The last marker of `insert` takes the timestamp.
    pub fn start(client: &'a Client, mut insert: PreparedStatement, progress: Arc<Progress>) -> Self {
        insert.set_is_idempotent(true);
        insert.set_load_balancing_policy(Some(client.spread.clone()));
        let (queue, batches) = mpsc::channel(2);
        let task = client.runtime.spawn(write_all(client.session.clone(), insert, batches, progress));
        Writer { client, batch: Vec::new(), batch_bytes: 0, queue, task }
    }

    /// False once writing has stopped; [`Writer::finish`] tells why.
    pub fn push(&mut self, line: u64, mut values: Vec<Option<Vec<u8>>>) -> bool {
        self.batch_bytes += values.iter().flatten().map(Vec::len).sum::<usize>();
        values.push(Some(self.client.clock.next_timestamp().to_be_bytes().into()));
        self.batch.push(Row { line, values });
        (self.batch.len() < BATCH_ROWS && self.batch_bytes < BATCH_BYTES) || self.send()
    }

    /// Waits for every row that was pushed.
    pub fn finish(mut self) -> Result<(), CopyError> {
        self.send();
        drop(self.queue);
        self.client.runtime.block_on(self.task).expect("the writer does not panic")
    }

    fn send(&mut self) -> bool {
        self.batch_bytes = 0;
        self.queue.blocking_send(std::mem::take(&mut self.batch)).is_ok()
    }
}

async fn write_all(
    session: Arc<Session>,
    insert: PreparedStatement,
    mut batches: mpsc::Receiver<Vec<Row>>,
    progress: Arc<Progress>,
) -> Result<(), CopyError> {
    let (session, insert) = (&session, &insert);
    let mut outcomes = stream::poll_fn(|context| batches.poll_recv(context))
        .flat_map(stream::iter)
        .map(|row| async move { (row.line, session.execute_unpaged(insert, row).await) })
        .buffered(IN_FLIGHT);
    // Outcomes come in the order of the file, so a failure can say how far the load got.
    while let Some((line, outcome)) = outcomes.next().await {
        match outcome {
            Ok(_) => progress.loaded(),
            Err(ExecutionError::LastAttemptError(RequestAttemptError::DbError(
                DbError::Invalid,
                message,
            ))) => {
                progress.reject(&BadRow::whole(line, Fault::Refused(message)));
            }
            Err(error) => return Err(CopyError::Interrupted { line, cause: error.into() }),
        }
    }
    Ok(())
}
