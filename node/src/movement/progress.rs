//! How far one node has got with a change.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use bincode::{Decode, Encode};
use futures_util::StreamExt;
use gyre_ring::HostId;
use gyre_storage::TableId;
use parking_lot::Mutex;

use super::pace::Pace;
use super::sweep::Sweeps;
use crate::cluster::{Epoch, Metadata};
use crate::core::Core;
use crate::link::{Answer, Control, Reply};
use crate::node::Node;

const REPORT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Progress {
    pub(super) copy: Mutex<Copying>,
    pub sweeps: Sweeps,
    pub pace: Pace,
}

/// A node's part in the copy that one epoch has ordered.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Copying {
    pub step: Epoch,
    /// How many stretches of tokens it needs, and how many of them are durable.
    pub wanted: u64,
    pub copied: u64,
    pub bytes: u64,
    /// Why the last try with a source failed, for each with which it did.
    pub obstacles: BTreeMap<HostId, String>,
    /// Those of them that are up, and at fault.
    pub failing: BTreeSet<HostId>,
}

#[derive(Debug, Encode, Decode)]
pub(crate) struct Report {
    pub adopted: Epoch,
    /// False if it has failed to erase the ranges that it is to gain.
    pub is_fit_to_gain: bool,
    pub copy: Copying,
    /// It holds nothing but what it owned under this fence.
    pub swept: Option<Epoch>,
    /// Why it could not erase what it does not own.
    pub sweep_failure: Option<String>,
    /// The size of each table's files.
    pub bytes: BTreeMap<TableId, u64>,
}

pub(crate) type Reports = BTreeMap<HostId, Report>;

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
        let sweeps = &self.progress.sweeps;
        Report {
            adopted: self.ledger.adopted(),
            is_fit_to_gain: !sweeps.has_leftovers(),
            copy: self.progress.copy.lock().clone(),
            swept: sweeps.done(),
            sweep_failure: sweeps.failure(),
            bytes: self.store.usage().into_iter().map(|(table, usage)| (table, usage.bytes)).collect(),
        }
    }
}
