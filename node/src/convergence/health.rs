//! What a node tells of its own state: how long ago it was repaired, and what an operator should know.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bincode::{Decode, Encode};
use futures_util::StreamExt;
use gyre_ring::{HostId, Token};
use gyre_storage::{Error, Store, TableId, TokenRange};

use crate::cluster::{Metadata, votes_of};
use crate::core::Core;
use crate::host::Priority;
use crate::link::{Answer, Control};
use crate::node::Node;

const PATIENCE: Duration = Duration::from_secs(2);
const METADATA_BYTES: u64 = 2 << 20;

#[derive(Debug, Encode, Decode)]
pub(crate) struct Health {
    /// In seconds, for the range that has waited longest. `None` if one has never been repaired.
    pub repaired_ago: Option<u64>,
    pub problems: Vec<String>,
    /// Its disk has no room even for the metadata.
    pub(super) cannot_store: bool,
    lost: Vec<(TableId, TokenRange)>,
}

impl Health {
    pub(super) fn has_lost(&self, table: TableId, first: Token, last: Token) -> bool {
        let touches = |range: &TokenRange| *range.start() <= last && first <= *range.end();
        self.lost.iter().any(|(id, range)| [table, votes_of(table)].contains(id) && touches(range))
    }
}

impl Core {
    pub(crate) async fn health(&self) -> Health {
        let node = self.node.clone();
        self.node.offload(Priority::Urgent, move |store| node.health(store)).await
    }

    /// From the members that are up and answer in time.
    pub(crate) async fn health_of_all(self: &Rc<Self>, metadata: &Metadata) -> BTreeMap<HostId, Health> {
        let up = metadata.members.values().filter(|member| self.node.is_up(member.node.id));
        let replies: Vec<_> = self.ask_each(up, metadata, &Control::Health, PATIENCE).collect().await;
        let health = replies.into_iter().filter_map(|(member, reply)| match reply?.into_answer()? {
            Answer::Health(health) => Some((member.node.id, health)),
            _ => None,
        });
        health.collect()
    }
}

impl Node {
    /// Blocks.
    fn health(&self, store: &Store) -> Health {
        let (view, now) = (self.view(), self.wall.seconds());
        let mut repaired = Some(now);
        for (spread, owned) in
            view.owned().filter(|(spread, owned)| !spread.has_one_replica() && !owned.is_empty())
        {
            repaired = view
                .tables_of(spread)
                .map(|table| store.repaired_at(table.storage, &owned))
                .fold(repaired, Option::min);
        }
        let space = store.check_space(0);
        let disk = space.as_ref().err().map(|error| format!("it takes no writes: {error}"));
        let damage = view
            .schema
            .tables()
            .filter_map(|table| Some(format!("table {table}: {}", self.damage_to(table.storage)?)));
        let losses = store.losses();
        Health {
            repaired_ago: repaired.map(|at| now.0.saturating_sub(at.0)),
            cannot_store: matches!(space, Err(Error::Full { free: ..METADATA_BYTES, .. })),
            problems: self
                .wall
                .problem()
                .into_iter()
                .chain(disk)
                .chain(store.failure())
                .chain(damage)
                .collect(),
            lost: losses
                .iter()
                .flat_map(|(table, loss)| loss.ranges.iter().map(|range| (*table, range.clone())))
                .collect(),
        }
    }
}
