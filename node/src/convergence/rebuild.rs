//! Rebuilds the ranges that a replica has lost, as a node that replaces it would (scylladb#8871).
//!
//! 1. The fence is raised. Whatever this replica acknowledged before is then on the others, or never will be.
//! 2. All that is left of the ranges is set aside, in the table and in its votes.
//! 3. They are copied from every other replica that is whole. Those must be so many that each quorum had one.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use gyre_ring::change::can_act_alone;
use gyre_ring::{HostId, NodeIndex, Token};
use gyre_storage::{Error, Loss, Store, TableId};
use tokio::time::sleep;

use crate::cluster::{Edit, Epoch, TableRoute, View, votes_of};
use crate::core::Core;
use crate::error::RequestError;
use crate::host::{Priority, Shelf};
use crate::movement::stretches;
use crate::node::Node;

/// How often a rebuild checks that its sources are still whole.
const WATCH: Duration = Duration::from_secs(15);

type Sources = BTreeMap<HostId, Vec<(Token, Token)>>;

/// Why a table that is set aside is not being rebuilt.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("has no other replica; `gyre salvage` serves what is left of it")]
    Alone,
    #[error("waits for {0} to be up and whole; if that will not be, `gyre salvage` serves what is left")]
    TooFewSources(String),
    #[error("is about to be rebuilt from other replicas than it began with")]
    OtherSources,
    #[error("waits for the ring to finish changing")]
    Moving,
    #[error("cannot be rebuilt yet: {0}")]
    Failed(#[from] RequestError),
}

impl Core {
    /// `fenced` has the losses for which the fence has been raised.
    pub(super) async fn rebuild(
        self: &Rc<Self>,
        table: TableId,
        loss: &Arc<Loss>,
        fenced: &mut BTreeMap<TableId, Arc<Loss>>,
    ) -> Result<(), Obstacle> {
        let node = &self.node;
        let at_rest =
            || Some(node.view()).filter(|view| view.metadata.change.is_none()).ok_or(Obstacle::Moving);
        if fenced.get(&table) != Some(loss) {
            self.sources(&*at_rest()?, table, loss).await?;
            let raise = |view: &Arc<View>| match view.metadata.change {
                None => Ok((vec![Edit::Fence], Ok(()))),
                Some(_) => Ok((Vec::new(), Err(Obstacle::Moving))),
            };
            self.propose(raise).await??;
            fenced.insert(table, loss.clone());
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
                    return Err(Obstacle::OtherSources);
                }
            }
        };
        let moved = node.until(|| (node.view().metadata.fence != fence).then_some(()));
        let copied = tokio::select! {
            biased;
            hindered = hindered => return hindered,
            () = moved => return Err(Obstacle::Moving),
            copied = self.copy_anew(table, loss, fence, &sources) => copied,
        };
        copied.inspect_err(|error| node.complain(error)).map_err(RequestError::from)?;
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
    async fn sources(self: &Rc<Self>, view: &View, table: TableId, loss: &Loss) -> Result<Sources, Obstacle> {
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
                    return Err(Obstacle::Alone);
                }
                if absent.len() > 1 && can_act_alone(&absent, replicas, &layout.replication) {
                    let others: Vec<_> =
                        absent.into_iter().filter(|&node| node != me).map(|node| view.id_of(node)).collect();
                    let others = view.metadata.names_of(&others);
                    return Err(Obstacle::TooFewSources(others));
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
