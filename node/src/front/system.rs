//! Answers reads of the system tables: from the node's view, its store, or what every node has seen.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use gyre_query::Table;
use gyre_query::system::{self, SizeEstimate, Source};
use gyre_ring::Token;
use gyre_storage::{Page, Read, Scope, Store, TableId, TokenRange};

use crate::cluster::View;
use crate::core::Core;
use crate::host::Priority;
use crate::link::{Control, Reply};

/// A node that is slower than this to give its traces is left out. Drivers ask again.
const TRACE_PATIENCE: Duration = Duration::from_secs(1);

impl Core {
    pub(super) async fn read_system(self: &Rc<Self>, table: &Table, read: &Read) -> Page {
        let view = self.node.view();
        match Source::of(table) {
            Source::Cluster => system::read(table, read, &view.schema, &view.for_drivers(&self.node)),
            Source::Traces => self.gather_traces(table, read).await,
            Source::Hot => system::read_hot(table, read, &self.skew().await),
            Source::Sizes => {
                let mut estimates = Vec::new();
                for estimated in system::estimated(table, read, &view.schema) {
                    let Some(share) = Share::of(&view, estimated) else { continue };
                    let ranges =
                        self.node.offload(Priority::Urgent, move |store| share.estimate(store)).await;
                    estimates.push((estimated, ranges.unwrap_or_default()));
                }
                system::read_sizes(table, read, estimates.into_iter())
            }
        }
    }

    async fn gather_traces(self: &Rc<Self>, table: &Table, read: &Read) -> Page {
        let own = self.node.traces.read(table, read);
        if own.size() > 0 && matches!(read.scope, Scope::Partition(_)) {
            return own;
        }
        let metadata = self.node.view().metadata.clone();
        let others = metadata.members.iter().filter(|&(&id, _)| id != self.node.id && self.node.is_up(id));
        let ask = || Control::Traces(table.name.clone(), read.clone());
        let replies =
            join_all(others.map(|(_, member)| self.ask(member.peer(), &metadata, ask(), TRACE_PATIENCE)))
                .await;
        let pages = replies.iter().filter_map(|reply| match reply {
            Some(Reply::Page(page)) if page.is_well_formed() => Some(page),
            _ => None,
        });
        Page::merge(read, &pages.chain([&own]).collect::<Vec<_>>())
    }

    pub(crate) fn traces_for_peer(&self, table: &str, read: &Read) -> Reply {
        match self.node.view().schema.require_table("system_traces", table) {
            Ok(table) => Reply::Page(self.node.traces.read(table, read)),
            Err(error) => Reply::Declined(error.to_string()),
        }
    }
}

/// The ranges of one table that this node holds.
struct Share {
    storage: TableId,
    /// With whether it is their first replica in its datacenter. Each is reported by that one alone.
    ranges: Vec<(TokenRange, bool)>,
}

impl Share {
    fn of(view: &View, table: &Table) -> Option<Self> {
        let (route, me) = (view.tables.get(&table.id)?, view.me?);
        let (mut ranges, mut next) = (Vec::new(), Some(Token::MIN));
        for end in view.ring().vnodes().iter().map(|&(token, _)| token).chain([Token::MAX]) {
            let Some(start) = std::mem::replace(&mut next, end.successor()) else { break };
            let replicas = route.spread.layouts[0].placement.replicas(end);
            if start <= end && replicas.contains(&me) {
                ranges.push((start..=end, replicas.iter().find(|&&node| view.is_near(node)) == Some(&me)));
            }
        }
        Some(Self { storage: route.storage, ranges })
    }

    /// A table that is gone or damaged has no estimates.
    fn estimate(&self, store: &Store) -> Option<Vec<SizeEstimate>> {
        let counts =
            self.ranges.iter().map(|(tokens, _)| store.estimate_partitions(self.storage, tokens).ok());
        let counts: Vec<_> = counts.collect::<Option<_>>()?;
        let mean_bytes =
            store.estimate_bytes(self.storage).ok()?.checked_div(counts.iter().sum()).unwrap_or(0);
        let reported = self.ranges.iter().zip(counts).filter(|((_, is_first), _)| *is_first);
        let estimates = reported.map(|((tokens, _), partitions)| SizeEstimate {
            start: Token(tokens.start().0.saturating_sub(1)),
            end: *tokens.end(),
            partitions,
            mean_bytes: if partitions > 0 { mean_bytes } else { 0 },
        });
        Some(estimates.collect())
    }
}
