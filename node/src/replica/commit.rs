//! Group commit: all the writes that a core takes during one sync share the next.

use std::cell::RefCell;
use std::mem::{replace, take};
use std::rc::Rc;

use gyre_storage::{Batch, Error, MutationRef, TableId};
use tokio::sync::{Notify, oneshot};

use crate::cluster::Epoch;
use crate::core::Core;
use crate::host::Priority;
use crate::link::{Caller, LOCAL, Reply, Ticket};

/// Beyond this, writers wait for the sync that is under way.
const BATCH_BYTES: usize = 1 << 20;

/// Who is told when a write is durable and readable.
pub(crate) enum Waiter {
    Local(Ticket),
    Peer(Caller),
    /// It has no write of its own, and waits for all earlier ones to end.
    Barrier(oneshot::Sender<()>),
}

#[derive(Default)]
pub(crate) struct Commits {
    batch: RefCell<Batch>,
    waiters: RefCell<Vec<Waiter>>,
    filled: Notify,
    emptied: Notify,
}

impl Commits {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.batch.borrow().size() < BATCH_BYTES
    }

    #[inline]
    pub async fn room(&self) {
        while !self.has_room() {
            self.emptied.notified().await;
        }
    }

    #[inline]
    pub fn wait(&self, waiter: Waiter) {
        let mut waiters = self.waiters.borrow_mut();
        if waiters.is_empty() {
            self.filled.notify_one();
        }
        waiters.push(waiter);
    }
}

impl Core {
    #[inline]
    pub(crate) fn write_locally(
        self: &Rc<Self>,
        planned: Epoch,
        table: TableId,
        mutation: MutationRef,
        waiter: Waiter,
    ) {
        match self.refusal(planned, table, mutation.key().token) {
            Some(refusal) => {
                if matches!(refusal, Reply::Stale) {
                    self.pass_on(table, mutation);
                }
                self.release(waiter, refusal);
            }
            None if !self.node.store.has_table(table) => self.release(waiter, Reply::Stale),
            None => {
                self.commits.batch.borrow_mut().push(table, mutation);
                self.commits.wait(waiter);
            }
        }
    }

    #[inline]
    fn release(&self, waiter: Waiter, reply: Reply) {
        match waiter {
            Waiter::Local(ticket) => self.calls.deliver(LOCAL, ticket, reply),
            Waiter::Peer(caller) => caller.reply(self, reply),
            Waiter::Barrier(done) => _ = done.send(()),
        }
    }

    pub(crate) async fn commit_writes(&self) {
        let Self { node, commits, .. } = self;
        let (mut spare, mut waiters) = (Batch::default(), Vec::new());
        loop {
            while commits.waiters.borrow().is_empty() {
                commits.filled.notified().await;
            }
            let room = node.room_in_memtables().await;
            let batch = commits.batch.replace(take(&mut spare));
            waiters = replace(&mut commits.waiters.borrow_mut(), waiters);
            commits.emptied.notify_waiters();
            let committed = match room {
                Ok(()) if batch.size() > 0 => self.commit(batch).await.map(|emptied| spare = emptied),
                room => room,
            };
            for waiter in waiters.drain(..) {
                self.release(
                    waiter,
                    committed.as_ref().map_or_else(|error| node.failure(error), |()| Reply::Done),
                );
            }
        }
    }

    async fn commit(&self, batch: Batch) -> Result<Batch, Error> {
        let synced = self.node.offload(Priority::Urgent, |store| store.sync(batch)).await?;
        let emptied = self.node.store.apply(synced);
        self.node.flush_if_due();
        Ok(emptied)
    }
}
