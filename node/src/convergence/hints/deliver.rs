//! Sends hints to the nodes that are back, a note at a time.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use gyre_ring::{Consistency, HostId};
use tokio::time::sleep;

use super::{Hint, Label};
use crate::coordinator::{Delivery, Origin, Quorum, Target};
use crate::core::Core;
use crate::host::{Priority, Shelf, notes};
use crate::link::{DEADLINE, Event, Reply};

const POLL: Duration = Duration::from_secs(1);

impl Core {
    pub(crate) async fn deliver_hints_when_due(self: &Rc<Self>) -> ! {
        let node = &self.node;
        loop {
            node.until(|| (!node.hints.shelved.lock().is_empty()).then_some(())).await;
            sleep(POLL).await;
            node.drop_hints(true).await;
            self.deliver_hints().await;
        }
    }

    /// Goes on until each node has all its hints, or has failed to take one.
    pub(crate) async fn deliver_hints(self: &Rc<Self>) {
        let node = &self.node;
        let deliver_to = async |to: HostId| {
            let next = || node.hints.shelved.lock().iter().copied().find(|label| label.to == to);
            while let Some(label) = next().filter(|_| node.is_up(to)) {
                if !self.deliver_note(label).await {
                    return;
                }
                node.unshelve(|other| *other == label).await;
            }
        };
        let nodes: BTreeSet<_> = node.hints.shelved.lock().iter().map(|label| label.to).collect();
        join_all(nodes.into_iter().map(deliver_to)).await;
    }

    /// Tells whether the note is of no more use.
    async fn deliver_note(self: &Rc<Self>, label: Label) -> bool {
        let (node, host, key) = (&self.node, self.node.host.clone(), notes::seal(&label));
        let read = move |_: &_| {
            let (_, value) = host.notes(Shelf::Hints).first_from(&key).filter(|(found, _)| *found == key)?;
            notes::unseal::<Vec<Hint>>(&value)
        };
        let mut lease = self.memory.nothing();
        lease.settle(3 * label.bytes as usize);
        let Some(hints) = node.offload(Priority::Background, read).await else {
            node.hints.damaged.fetch_add(1, Relaxed);
            return true;
        };

        let (routes, call, mut sent, mut dropped) = (self.routes(), self.calls.open(DEADLINE), 0, 0);
        let to = routes.view.ring().index_of(label.to);
        for Hint { table, born, mutation } in &hints {
            // Its table was truncated or dropped (scylladb#6096), or what hid it may have been purged.
            let Some(route) = routes.route(Target::Storage(*table)).ok().filter(|_| node.takes(*born)) else {
                dropped += 1;
                continue;
            };
            // If the range moves or has moved, whoever took its place may have copied it too early (scylladb#19835).
            let quorum =
                Quorum::new(&routes.view, &route.spread.layouts, mutation.key().token, Consistency::One);
            let mut replicas = quorum.replicas();
            let stays = to.is_some_and(|to| quorum.is_in_every_ring(to));
            replicas.retain(|replica| if stays { Some(*replica) == to } else { routes.is_up(*replica) });
            if !self.has_room(&routes, &replicas) {
                self.make_room(&routes, &replicas).await;
            }
            let delivery =
                Delivery { table: *table, mutation: mutation.as_ref(), origin: Origin::born(*born) };
            if replicas.is_empty()
                || !replicas.iter().all(|&replica| self.deliver(&routes, &call, replica, delivery))
            {
                return false;
            }
            sent += replicas.len();
        }
        while sent > 0 {
            match call.next().await {
                Event::Reply(_, Reply::Done) => sent -= 1,
                Event::Slow => {}
                Event::Reply(tag, Reply::Stale) => {
                    self.heed(&routes, routes.node_with(tag)).await;
                    return false;
                }
                _ => return false,
            }
        }
        node.hints.dropped.fetch_add(dropped, Relaxed);
        true
    }
}
