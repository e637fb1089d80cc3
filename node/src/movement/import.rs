//! The receiving side of a copy: fetches what this node gains, a part at a time.
//!
//! A note records each stretch of tokens that is durable here, with a mark of the source's files at
//! that time. After a crash, the node asks for such a stretch only what the source has got since. So it
//! neither starts over nor misses what was written while it was away (CASSANDRA-17679).

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use gyre_ring::{HostId, Token};
use gyre_storage::{Import, Mark, TableId};
use tokio::time::sleep;

use super::progress::Copying;
use super::{Order, Step};
use crate::cluster::{Epoch, View};
use crate::core::Core;
use crate::host::{Priority, Shelf, notes};
use crate::link::{Answer, Control, Reply};

/// Ranges are cut at every 256th of the ring, so that a part can end soon however large they are.
const STRETCH: i64 = 1 << 56;
/// About what a crash can make a node fetch twice, from each source.
const PART_BYTES: f64 = (256 << 20) as f64;
const SOURCES_AT_ONCE: usize = 4;
/// The source may have to flush first.
const PATIENCE: Duration = Duration::from_secs(60);
const AFTER_FAILURE: Duration = Duration::from_millis(250);

type Stretch = (Token, Token);

/// Why a part did not arrive.
#[derive(Debug, thiserror::Error)]
enum Setback {
    #[error("it does not answer")]
    Silent,
    #[error("it is at another step")]
    Stale,
    #[error("{0}")]
    There(String),
    #[error(transparent)]
    Here(#[from] gyre_storage::Error),
}

impl Core {
    pub(crate) async fn copy_when_due(self: &Rc<Self>) -> ! {
        let node = &self.node;
        loop {
            let (view, absent) = node
                .until(|| {
                    let view = node.view();
                    let Step::Copy { absent } = view.metadata.change.as_ref()?.step.clone() else {
                        return None;
                    };
                    Some((view, absent))
                })
                .await;
            let copy = async {
                self.copy(&view, &absent).await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = node.until(|| (node.view().metadata.fence != view.metadata.fence).then_some(())) => {}
                () = copy => {}
            }
        }
    }

    async fn copy(self: &Rc<Self>, view: &View, absent: &[HostId]) {
        // A table that was created since the steward looked has all its writes in both rings already,
        // but may make the rules object. The steward then orders another copy, or rolls back.
        let Ok(shipments) = view.shipments(absent) else { return };
        let mut needs: BTreeMap<HostId, BTreeMap<TableId, Vec<Stretch>>> = BTreeMap::new();
        for shipment in shipments.iter().filter(|shipment| Some(shipment.transfer.to) == view.me) {
            for &source in &shipment.transfer.from {
                let tables = needs.entry(view.id_of(source)).or_default();
                for &table in shipment.tables.iter() {
                    tables
                        .entry(table)
                        .or_default()
                        .extend(stretches(shipment.range.first, shipment.range.last));
                }
            }
        }
        let wanted = needs.values().flat_map(BTreeMap::values).map(|stretches| stretches.len() as u64).sum();
        *self.node.progress.copy.lock() = Copying { step: view.metadata.fence, wanted, ..Copying::default() };

        let change = view.metadata.change.as_ref().expect("it is being copied").id;
        let from_one = async |(source, tables): (HostId, BTreeMap<TableId, Vec<Stretch>>)| {
            // Votes first, since they say which writes their table has by then.
            for (table, stretches) in tables.into_iter().rev() {
                self.fetch_stretches(change, 0, source, table, &stretches).await;
            }
        };
        stream::iter(needs).for_each_concurrent(SOURCES_AT_ONCE, from_one).await;
    }

    /// Tries until they are durable here. Only a later call for the same `change` and `attempt` builds on this one.
    pub(crate) async fn fetch_stretches(
        self: &Rc<Self>,
        change: Epoch,
        attempt: u64,
        source: HostId,
        table: TableId,
        stretches: &[Stretch],
    ) {
        Feed { core: self, change, attempt, source, table, flushed: false }.fetch_all(stretches).await;
    }
}

pub(crate) fn stretches(first: Token, last: Token) -> impl Iterator<Item = Stretch> {
    let from = move |start: Token| (start, Token(start.0 | (STRETCH - 1)).min(last));
    std::iter::successors(Some(from(first)), move |&(_, end)| (end < last).then(|| from(Token(end.0 + 1))))
}

/// One table from one source.
struct Feed<'a> {
    core: &'a Rc<Core>,
    change: Epoch,
    attempt: u64,
    source: HostId,
    table: TableId,
    flushed: bool,
}

impl Feed<'_> {
    async fn fetch_all(mut self, mut stretches: &[Stretch]) {
        let node = self.core.node.clone();
        while !stretches.is_empty() {
            let fetched = match node.store.has_table(self.table) {
                true => self.fetch_part(stretches).await,
                false => Ok(stretches.len()),
            };
            self.note(fetched.as_ref().err());
            match fetched {
                Ok(count) => {
                    stretches = &stretches[count..];
                    node.progress.copy.lock().copied += count as u64;
                }
                Err(_) => sleep(AFTER_FAILURE).await,
            }
        }
    }

    fn note(&self, setback: Option<&Setback>) {
        let name = self.core.node.view().metadata.name_of(self.source);
        let copy = &mut *self.core.node.progress.copy.lock();
        copy.obstacles.remove(&self.source);
        copy.obstacles
            .extend(setback.map(|setback| (self.source, format!("cannot copy from {name}: {setback}"))));
        copy.failing.remove(&self.source);
        copy.failing.extend(matches!(setback, Some(Setback::There(_))).then_some(self.source));
    }

    /// Makes some of the first stretches durable here, and tells how many.
    async fn fetch_part(&mut self, stretches: &[Stretch]) -> Result<usize, Setback> {
        let node = &self.core.node;
        let part = &stretches[..self.part_length(stretches).await?];
        let (host, keys) = (node.host.clone(), self.keys(part));
        let mark_of = move |key: Vec<u8>| {
            let (_, value) = host.notes(Shelf::Copies).first_from(&key).filter(|(found, _)| *found == key)?;
            notes::unseal::<Mark>(&value)
        };
        let marks: Vec<_> =
            node.offload(Priority::Background, |_| keys.into_iter().map(mark_of).collect()).await;
        let part = &part[..marks.iter().take_while(|&&mark| mark == marks[0]).count()];

        let since = marks[0].unwrap_or_default();
        let order = Order {
            change: self.change,
            table: self.table,
            ranges: part.to_vec(),
            since,
            flush: !self.flushed,
        };
        let Some(Answer::Exporting { stream, mark }) = self.ask(Control::Export(order)).await? else {
            return Err(Setback::Stale);
        };
        self.flushed = true;
        let (mut import, mut is_empty) = (Import::new(&node.store), true);
        let mut next = self.ask(Control::Pull(stream)).await?;
        while let Some(Answer::Chunk(chunk)) = next {
            node.progress.copy.lock().bytes += chunk.bytes.len() as u64;
            let write = node.offload(Priority::Background, move |store| {
                store.check_space(chunk.bytes.len())?;
                import.add(store, &chunk).map(|()| import)
            });
            let (pulled, written) = tokio::join!(biased; self.ask(Control::Pull(stream)), write);
            (import, next, is_empty) = (written?, pulled?, false);
        }
        if !is_empty {
            let (owner, table, keys, change) = (node.clone(), self.table, self.keys(part), self.change);
            let install = async move {
                // Once the change is over, a sweep may have passed already, and would not see these files.
                let _no_sweep = owner.progress.sweeps.hold().await;
                if owner.view().metadata.copy_epoch() != change {
                    return Err(Setback::Stale);
                }
                let host = owner.host.clone();
                let notes = keys.into_iter().map(|key| (key, notes::seal(&mark))).collect();
                let finish = move |store: &_| {
                    import.finish(store, table).map(|()| _ = host.notes(Shelf::Copies).put(notes))
                };
                Ok(owner.offload(Priority::Background, finish).await?)
            };
            crate::core::detached(install).await?;
        }
        Ok(part.len())
    }

    /// How many of the first stretches make a part, by the density of the source's data.
    async fn part_length(&self, stretches: &[Stretch]) -> Result<usize, Setback> {
        let Some(Answer::Report(report)) = self.ask(Control::Report).await? else {
            return Err(Setback::Stale);
        };
        let view = self.core.node.view();
        let route = view.route_of(self.table);
        let held = route
            .zip(view.ring().index_of(self.source))
            .map(|(route, source)| route.spread.old().placement.shares()[source.get()]);
        let density = report.bytes.get(&self.table).map_or(0.0, |&bytes| bytes as f64) / held.unwrap_or(1.0);
        let mut bytes = 0.0;
        let is_full = |&(first, last): &Stretch| {
            bytes += density * (last.0 as f64 - first.0 as f64) / 2f64.powi(64);
            bytes >= PART_BYTES
        };
        Ok(stretches.iter().position(is_full).map_or(stretches.len(), |last| last + 1))
    }

    fn keys(&self, part: &[Stretch]) -> Vec<Vec<u8>> {
        let key = |stretch| {
            bincode::encode_to_vec(
                (self.change, self.attempt, self.source, self.table, stretch),
                bincode::config::standard(),
            )
        };
        part.iter().map(|stretch| key(stretch).expect("memory takes it")).collect()
    }

    /// `None` if the source says that it is done.
    async fn ask(&self, control: Control) -> Result<Option<Answer>, Setback> {
        let metadata = self.core.node.view().metadata.clone();
        let source = metadata.members.get(&self.source).ok_or(Setback::Stale)?;
        match self.core.ask(source.peer(), &metadata, control, PATIENCE).await.ok_or(Setback::Silent)? {
            Reply::Answer(answer) => Ok(Some(*answer)),
            Reply::Done => Ok(None),
            Reply::Failed(cause) | Reply::Declined(cause) => Err(Setback::There(cause)),
            _ => {
                self.core.fetch(source.peer()).await;
                Err(Setback::Stale)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_tile_their_range() {
        for (first, last) in [(i64::MIN, i64::MAX), (-5, 5), (7, 7), (STRETCH - 1, 3 * STRETCH)] {
            let all: Vec<_> = stretches(Token(first), Token(last)).collect();
            assert_eq!((all[0].0, all[all.len() - 1].1), (Token(first), Token(last)));
            assert!(all.windows(2).all(|pair| pair[0].1.successor() == Some(pair[1].0)));
            assert!(all.iter().all(|(first, last)| (0..STRETCH).contains(&(last.0 - first.0))));
        }
    }
}
