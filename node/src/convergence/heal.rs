//! Acts on damage, wherever it was found.
//!
//! What a damaged file spans counts as lost, and the replica refuses all requests for it until it is
//! [rebuilt](super::rebuild). A sole replica goes on serving what it can read, and reports the damage
//! until an operator salvages the rest.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use gyre_ring::Token;
use gyre_storage::{Error, Loss, Store, TableId};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::rebuild::Obstacle;
use crate::cluster::{BATCHES, votes_of};
use crate::core::Core;
use crate::host::Priority;
use crate::node::Node;

const RETRY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Damage {
    /// The files that were found damaged, with what was found and whether that has been acted on.
    found: Mutex<BTreeMap<String, (String, bool)>>,
    /// Why each lost table is not being rebuilt.
    pub(super) obstacles: Mutex<BTreeMap<TableId, Obstacle>>,
}

impl Damage {
    pub fn note(&self, file: &str, error: &Error) {
        self.found.lock().entry(file.into()).or_insert_with(|| (error.to_string(), false));
    }
}

impl Node {
    /// What is wrong with a table on this node, if anything.
    pub(crate) fn damage_to(&self, table: TableId) -> Option<String> {
        let is_its = |id| id == table || id == votes_of(table);
        if let Some((_, loss)) = self.store.losses().into_iter().find(|&(id, _)| is_its(id)) {
            return Some(match self.damage.obstacles.lock().get(&table) {
                Some(obstacle) => format!("it is set aside because {}, and {obstacle}", loss.cause),
                None => format!("it is being rebuilt from other replicas, because {}", loss.cause),
            });
        }
        let found = self.damage.found.lock();
        let (_, (cause, _)) =
            found.iter().find(|(file, _)| self.store.locate(file).is_some_and(|(id, _)| is_its(id)))?;
        Some(format!(
            "{cause}; if no other replica can rebuild it, `gyre salvage` gives up what is unreadable"
        ))
    }

    fn loss_of(&self, table: TableId) -> Option<Arc<Loss>> {
        self.store.losses().into_iter().find(|&(id, _)| id == table).map(|(_, loss)| loss)
    }

    /// Serves what can be read of a table and its votes, and returns how many blocks cannot.
    pub(crate) async fn salvage(&self, table: TableId) -> Result<u64, Error> {
        self.renew_spell().await?;
        let lost = self
            .offload(Priority::Background, move |store| {
                Ok(store.salvage(table)? + store.salvage(votes_of(table))?)
            })
            .await;
        self.notify();
        lost
    }

    /// Makes lost what damaged files span, wherever another replica has it.
    async fn take_stock_of_damage(self: &Arc<Self>) -> Result<(), Error> {
        let view = self.view();
        let found = {
            let mut found = self.damage.found.lock();
            found.retain(|file, _| self.store.locate(file).is_some());
            found.values_mut().for_each(|(_, is_seen)| *is_seen = true);
            found.clone()
        };
        let located =
            found.into_iter().filter_map(|(file, (cause, _))| Some((self.store.locate(&file)?, cause)));
        let has_peers = |table| {
            view.route_of(table)
                .is_some_and(|route| route.spread.old().placement.replicas(Token::MIN).len() > 1)
        };
        let mut losses: Vec<_> =
            located.filter(|&((table, _), _)| table == BATCHES || has_peers(table)).collect();
        for (table, loss) in self.store.losses() {
            losses.extend(loss.ranges.iter().map(|range| ((table, range.clone()), loss.cause.clone())));
        }
        let lose = move |store: &Store| {
            losses.into_iter().try_for_each(|((table, range), cause)| match view.route_of(table) {
                // The votes say which writes the table has, so neither is of use without the other.
                Some(route) => [route.storage, votes_of(route.storage)]
                    .into_iter()
                    .try_for_each(|table| store.lose(table, range.clone(), &cause)),
                None if table == BATCHES => store.salvage(table).map(drop),
                None => Ok(()),
            })
        };
        self.offload(Priority::Urgent, lose).await
    }
}

impl Core {
    pub(crate) async fn heal_when_due(self: &Rc<Self>) -> ! {
        let node = &self.node;
        let is_news = || node.damage.found.lock().values().any(|&(_, is_seen)| !is_seen);
        let mut fenced = BTreeMap::new();
        loop {
            node.until(|| (is_news() || !node.store.losses().is_empty()).then_some(())).await;
            node.take_stock_of_damage().await.unwrap_or_else(|error| node.complain(&error));
            for table in node.view().tables.values().map(|route| route.storage) {
                let Some(loss) = node.loss_of(table) else { continue };
                let rebuilt = tokio::select! {
                    biased;
                    rebuilt = self.rebuild(table, &loss, &mut fenced) => rebuilt,
                    () = node.until(|| (is_news() || node.loss_of(table).is_none()).then_some(())) => continue,
                };
                let mut obstacles = node.damage.obstacles.lock();
                match rebuilt {
                    Ok(()) => drop(obstacles.remove(&table)),
                    Err(obstacle) if obstacles.get(&table) == Some(&obstacle) => {}
                    Err(obstacle) => {
                        tracing::warn!("a table is set aside because {}, and {obstacle}", loss.cause);
                        obstacles.insert(table, obstacle);
                    }
                }
            }
            fenced.retain(|&table, _| node.loss_of(table).is_some());
            if !is_news() {
                sleep(RETRY).await;
            }
        }
    }
}
