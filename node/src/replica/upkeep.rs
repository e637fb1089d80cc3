//! Runs flushes and compactions: when they are due, and when an operator asks.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use gyre_query::Table;
use gyre_storage::{Error, Flushed, Purge, Store, TableId};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::{BATCHES, votes_of};
use crate::host::Priority;
use crate::link::Reply;
use crate::node::Node;

const SOON: Duration = Duration::from_millis(1);
const PAUSE: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(1);
const BETWEEN_COMPLAINTS: Duration = Duration::from_secs(5);
/// Data expires without any write, so compaction also looks this often.
const ROUND: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Upkeep {
    flush: Notify,
    compact: Notify,
    /// Why the last flush failed, if it did.
    flush_failure: Mutex<Option<String>>,
    complained: Mutex<Option<Instant>>,
}

impl Upkeep {
    pub fn files_changed(&self) {
        self.compact.notify_one();
    }
}

impl Node {
    /// Has damage healed, and logs a fault of the disk, but not once for each request that meets it.
    pub(crate) fn complain(&self, error: &Error) {
        if let Error::Damaged { file, .. } = error {
            self.damage.note(file, error);
            self.notify();
        }
        let mut last = self.upkeep.complained.lock();
        if !matches!(error, Error::Closing | Error::NoTable(_) | Error::Lost { .. })
            && last.is_none_or(|at| at.elapsed() > BETWEEN_COMPLAINTS)
        {
            *last = Some(Instant::now());
            tracing::error!("{error}");
        }
    }

    #[cold]
    pub(crate) fn failure(&self, error: &Error) -> Reply {
        self.complain(error);
        let cause = format!("on {}, {error}", self.addresses.link.ip());
        if matches!(error, Error::Full { .. } | Error::Lost { .. }) {
            Reply::Declined(cause)
        } else {
            Reply::Failed(cause)
        }
    }

    #[inline]
    pub(super) fn flush_if_due(&self) {
        if self.store.needs_flush() {
            self.upkeep.flush.notify_one();
        }
    }

    /// Waits for a flush if the memtables are full. If flushes fail, so do writes.
    pub(super) async fn room_in_memtables(&self) -> Result<(), Error> {
        while !self.store.has_room() {
            if let Some(cause) = self.upkeep.flush_failure.lock().clone() {
                self.store.check_space(0)?;
                return Err(Error::Io {
                    action: "flush",
                    file: "memtables".into(),
                    source: io::Error::other(cause),
                });
            }
            self.flush_if_due();
            sleep(SOON).await;
        }
        Ok(())
    }

    /// Seals the log whenever writes have paused, and looks whether a full disk has room again.
    pub(crate) async fn tend_log(&self) {
        loop {
            let before = self.store.unsealed();
            sleep(PAUSE).await;
            if self.store.lack_of_space().is_some() {
                let _ = self.offload(Priority::Urgent, |store| store.check_space(0)).await;
            }
            if before.is_some() && self.store.unsealed() == before {
                // A node that cannot write says so for the next write.
                let _ = self.offload(Priority::Urgent, Store::seal_log).await;
            }
        }
    }

    pub(crate) async fn flush_when_due(&self) {
        loop {
            let flushed = self.flush_next().await;
            *self.upkeep.flush_failure.lock() = flushed.as_ref().err().map(Error::to_string);
            match flushed {
                Ok(Flushed::Nothing) => self.upkeep.flush.notified().await,
                Ok(Flushed::Memtable | Flushed::NotYet) => {}
                Err(error) => {
                    self.complain(&error);
                    sleep(AFTER_FAILURE).await;
                }
            }
        }
    }

    async fn flush_next(&self) -> Result<Flushed, Error> {
        let flushed = self.offload(Priority::Urgent, |store| store.flush_next()).await?;
        match flushed {
            Flushed::Memtable => self.upkeep.files_changed(),
            Flushed::NotYet => sleep(SOON).await,
            Flushed::Nothing => {}
        }
        Ok(flushed)
    }

    /// Returns once all that the table has applied is in files.
    pub(crate) async fn flush(&self, table: TableId) -> Result<(), Error> {
        let mark = self.store.freeze(table);
        while !self.store.is_flushed(table, mark) {
            self.flush_next().await?;
        }
        Ok(())
    }

    pub(crate) async fn compact_when_due(&self) {
        loop {
            let tables: Vec<_> = self.view().schema.tables().cloned().collect();
            let _complained = self.compact_due(&tables).await;
            let _ = timeout(ROUND, self.upkeep.compact.notified()).await;
        }
    }

    /// Returns once none of these tables has a compaction due or under way. Tables take turns, and
    /// one that fails does not stop the others.
    pub(crate) async fn compact_due(&self, tables: &[Arc<Table>]) -> Result<(), Error> {
        let own =
            tables.iter().flat_map(|table| [(table.storage, Some(table)), (votes_of(table.storage), None)]);
        let (mut busy, mut result): (Vec<_>, _) = (own.chain([(BATCHES, None)]).collect(), Ok(()));
        let usage = self.store.usage();
        busy.retain(|(storage, _)| usage.get(storage).is_some_and(|usage| usage.files > 0));
        while !busy.is_empty() {
            for (storage, table) in std::mem::take(&mut busy) {
                let purge: Purge = table.map_or_else(|| self.purge_below_floor(), |table| self.purge(table));
                match self
                    .offload(Priority::Background, move |store| store.compact_next(storage, &purge))
                    .await
                {
                    Ok(true) => busy.push((storage, table)),
                    Ok(false) | Err(Error::NoTable(_)) => {}
                    Err(error) => {
                        self.complain(&error);
                        result = Err(error);
                    }
                }
            }
        }
        result
    }

    pub(crate) async fn compact_fully(&self, table: &Table) -> Result<(), Error> {
        let both = [(table.storage, self.purge(table)), (votes_of(table.storage), self.purge_below_floor())];
        let compact = move |store: &Store| {
            both.iter().try_for_each(|(storage, purge)| store.compact_fully(*storage, purge))
        };
        self.offload(Priority::Background, compact).await.inspect_err(|error| self.complain(error))
    }
}
