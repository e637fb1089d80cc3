//! Rebuilds what damage has touched, as a node that replaces this one would (scylladb#8871).
//!
//! 1. The ranges count as lost, in the table and in its votes: the replica refuses all requests for them.
//! 2. The fence is raised. Whatever this replica acknowledged before is then on the others, or never will be.
//! 3. All that is left of the ranges is set aside, and they are copied from every other replica that is
//!    whole. Those must be so many that each quorum had one of them.
//!
//! A sole replica goes on serving what it can read, and reports the damage until an operator salvages the rest.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use gyre_ring::change::can_act_alone;
use gyre_ring::{HostId, NodeIndex, Token};
use gyre_storage::{Error, Loss, Store, TableId};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::cluster::{BATCHES, Edit, Epoch, TableRoute, View, votes_of};
use crate::core::Core;
use crate::host::{Priority, Shelf};
use crate::movement::stretches;
use crate::node::Node;

const RETRY: Duration = Duration::from_secs(2);
/// How often a rebuild checks that its sources are still whole.
const WATCH: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Damage {
    /// The files that were found damaged, with what was found and whether that has been acted on.
    found: Mutex<BTreeMap<String, (String, bool)>>,
    /// Why each lost table is not being rebuilt.
    obstacles: Mutex<BTreeMap<TableId, String>>,
}

type Sources = BTreeMap<HostId, Vec<(Token, Token)>>;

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

    /// `fenced` has the losses for which the fence has been raised. The error says what stands in the way.
    async fn rebuild(
        self: &Rc<Self>,
        table: TableId,
        loss: &Arc<Loss>,
        fenced: &mut BTreeMap<TableId, Arc<Loss>>,
    ) -> Result<(), String> {
        let node = &self.node;
        let at_rest = || {
            Some(node.view())
                .filter(|view| view.metadata.change.is_none())
                .ok_or("waits for the ring to finish changing")
        };
        self.sources(&*at_rest()?, table, loss).await?;
        if fenced.get(&table) != Some(loss) {
            let raise = |view: &Arc<View>| {
                Ok((
                    view.metadata.change.is_none().then_some(Edit::Fence).into_iter().collect(),
                    view.metadata.change.is_none(),
                ))
            };
            if self.propose(raise).await.map_err(|error| format!("cannot be rebuilt yet: {error}"))? {
                fenced.insert(table, loss.clone());
            }
            return Box::pin(self.rebuild(table, loss, fenced)).await;
        }
        self.settled().await;
        let view = at_rest()?;
        let (sources, fence) = (self.sources(&view, table, loss).await?, view.metadata.fence);
        node.damage.obstacles.lock().remove(&table);
        tracing::warn!("rebuilding a table from its other replicas, because {}", loss.cause);
        let hindered = async {
            loop {
                sleep(WATCH).await;
                if self.sources(&view, table, loss).await? != sources {
                    return Err("is about to be rebuilt from other replicas than it began with".to_string());
                }
            }
        };
        let copied = tokio::select! {
            biased;
            hindered = hindered => return hindered,
            () = node.until(|| (node.view().metadata.fence != fence).then_some(())) => return Err("waits for the ring to finish changing".into()),
            copied = self.copy_anew(table, loss, fence, &sources) => copied,
        };
        copied
            .inspect_err(|error| node.complain(error))
            .map_err(|error| format!("cannot be rebuilt yet: {error}"))?;
        tracing::info!("the table is rebuilt");
        Ok(())
    }

    async fn copy_anew(
        self: &Rc<Self>,
        table: TableId,
        loss: &Arc<Loss>,
        fence: Epoch,
        sources: &Sources,
    ) -> Result<(), Error> {
        let (node, tables) = (&self.node, [votes_of(table), table]);
        for table in tables {
            node.flush(table).await?;
            node.exclusively({
                let loss = loss.clone();
                move |store| store.set_aside(table, &loss)
            })
            .await?;
        }
        let attempt = node.host.random() as u64;
        for (&source, stretches) in sources {
            for table in tables {
                self.fetch_stretches(fence, attempt, source, table, stretches).await;
            }
        }
        node.renew_spell().await?;
        let (ranges, host) = (loss.ranges.clone(), node.host.clone());
        node.exclusively(move |store| {
            host.notes(Shelf::Copies).clear();
            let rebuilt =
                store.losses().into_iter().filter(|(id, loss)| tables.contains(id) && loss.ranges == ranges);
            rebuilt.rev().try_for_each(|(table, loss)| store.end_rebuild(table, &loss))
        })
        .await?;
        node.upkeep.files_changed();
        Ok(())
    }

    /// What to copy from whom.
    async fn sources(self: &Rc<Self>, view: &View, table: TableId, loss: &Loss) -> Result<Sources, String> {
        let (Some(me), Some(TableRoute { spread, .. })) = (view.me, view.route_of(table)) else {
            return Ok(Sources::new());
        };
        let (layout, health) = (&spread.layouts[0], self.health_of_all(&view.metadata).await);
        let mut sources = Sources::new();
        for range in &loss.ranges {
            let mut next = Some(*range.start());
            while let Some(first) = next {
                let (last, replicas) =
                    (layout.placement.run_end(first).min(*range.end()), layout.placement.replicas(first));
                next = last.successor().filter(|_| last < *range.end());
                if !replicas.contains(&me) {
                    continue;
                }
                let is_whole = |&replica: &NodeIndex| {
                    replica != me
                        && health
                            .get(&view.id_of(replica))
                            .is_some_and(|health| !health.has_lost(table, first, last))
                };
                let (whole, absent): (Vec<_>, Vec<_>) = replicas.iter().copied().partition(is_whole);
                if replicas.len() == 1 {
                    return Err("has no other replica; `gyre salvage` serves what is left of it".into());
                }
                if absent.len() > 1 && can_act_alone(&absent, replicas, &layout.replication) {
                    let others: Vec<_> =
                        absent.into_iter().filter(|&node| node != me).map(|node| view.id_of(node)).collect();
                    let others = view.metadata.names_of(&others);
                    return Err(format!(
                        "waits for {others} to be up and whole; if that will not be, `gyre salvage` serves what is left"
                    ));
                }
                whole.into_iter().for_each(|source| {
                    sources.entry(view.id_of(source)).or_default().extend(stretches(first, last))
                });
            }
        }
        Ok(sources)
    }
}

impl Node {
    fn loss_of(&self, table: TableId) -> Option<Arc<Loss>> {
        self.store.losses().into_iter().find(|&(id, _)| id == table).map(|(_, loss)| loss)
    }

    /// Runs work on files to its end, and never beside the same of an attempt that was given up.
    async fn exclusively(
        self: &Arc<Self>,
        work: impl FnOnce(&Store) -> Result<(), Error> + Send + 'static,
    ) -> Result<(), Error> {
        let node = self.clone();
        crate::core::detached(async move {
            let _alone = node.progress.sweeps.hold().await;
            node.offload(Priority::Background, work).await
        })
        .await
    }
}
