//! How far one node has got with a change, and the sweep that frees what it no longer owns.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bincode::{Decode, Encode};
use futures_util::StreamExt;
use gyre_ring::HostId;
use gyre_storage::{Error, TableId, TokenRange};
use parking_lot::Mutex;

use crate::cluster::{Epoch, Metadata, View};
use crate::core::Core;
use crate::host::Priority;
use crate::link::{Answer, Control, Reply};
use crate::node::Node;

const REPORT: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Progress {
    pub(super) copy: Mutex<Copying>,
    swept: Mutex<Option<Epoch>>,
    /// Held while the node erases, so that it does not gain a range in the middle of that.
    pub sweeping: tokio::sync::Mutex<()>,
}

/// A node's part in the copy that one epoch has ordered.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Copying {
    pub step: Epoch,
    /// How many stretches of tokens it needs, and how many of them are durable.
    pub wanted: u64,
    pub copied: u64,
    pub bytes: u64,
    /// Why the last try failed, if it did.
    pub obstacle: Option<String>,
}

#[derive(Debug, Encode, Decode)]
pub(crate) struct Report {
    pub adopted: Epoch,
    pub copy: Copying,
    /// It holds nothing but what it owned under this fence.
    pub swept: Option<Epoch>,
    /// The size of each table's files.
    pub bytes: BTreeMap<TableId, u64>,
}

pub(crate) type Reports = BTreeMap<HostId, Report>;

impl Progress {
    pub fn swept(&self) -> Option<Epoch> {
        *self.swept.lock()
    }
}

impl Core {
    /// From the members that are up and answer in time.
    pub(crate) async fn reports(self: &Rc<Self>, metadata: &Metadata) -> Reports {
        let up = metadata.members.values().filter(|member| self.node.is_up(member.node.id));
        let mut replies = self.ask_each(up, metadata, &Control::Report, REPORT);
        let mut reports = Reports::new();
        while let Some((member, reply)) = replies.next().await {
            if let Some(Answer::Report(report)) = reply.and_then(Reply::into_answer) {
                reports.insert(member.node.id, report);
            }
        }
        reports
    }
}

impl Node {
    pub(crate) fn report(&self) -> Report {
        Report {
            adopted: self.ledger.adopted(),
            copy: self.progress.copy.lock().clone(),
            swept: self.progress.swept(),
            bytes: self.store.usage().into_iter().map(|(table, usage)| (table, usage.bytes)).collect(),
        }
    }

    pub(crate) async fn sweep_when_due(&self) -> ! {
        let due = || {
            let view = self.view();
            let Metadata { fence, ref change, .. } = *view.metadata;
            let is_at_rest = change.is_none() && self.ledger.adopted() >= fence && view.me.is_some();
            (is_at_rest && self.progress.swept() < Some(fence)).then_some(view)
        };
        loop {
            self.until(due).await;
            let alone = self.progress.sweeping.lock().await;
            let Some(view) = due() else { continue };
            let swept = self.erase_foreign(&view, Priority::Background).await;
            if swept.is_ok() {
                let host = self.host.clone();
                self.offload(Priority::Background, move |_| host.notes().clear()).await;
                *self.progress.swept.lock() = Some(view.metadata.fence);
            }
            drop(alone);
            if let Err(error) = swept {
                self.upkeep.complain(&error);
                tokio::time::sleep(AFTER_FAILURE).await;
            }
        }
    }

    /// Erases all that the node does not own in the old ring. No write for that can be under way.
    pub(crate) async fn erase_foreign(&self, view: &View, priority: Priority) -> Result<(), Error> {
        for (tables, ranges) in view.foreign_ranges().into_iter().filter(|(_, ranges)| !ranges.is_empty()) {
            let ranges: Arc<[_]> = ranges.into();
            for table in tables {
                match self.erase(table, ranges.clone(), priority).await {
                    Ok(()) | Err(Error::NoTable(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    async fn erase(
        &self,
        table: TableId,
        ranges: Arc<[TokenRange]>,
        priority: Priority,
    ) -> Result<(), Error> {
        if self.store.holds_in_memory(table, &ranges)? {
            self.flush(table).await?;
        }
        self.offload(priority, move |store| store.erase(table, &ranges)).await
    }
}
