//! Group commit: all the writes that a core takes during one sync share the next.

use std::cell::RefCell;
use std::mem::{replace, take};
use std::rc::Rc;

use gyre_ring::Token;
use gyre_storage::{Batch, Error, Mutation, TableId};
use tokio::sync::{Notify, oneshot};

use crate::cluster::{BATCHES, Epoch};
use crate::coordinator::Delivery;
use crate::core::Core;
use crate::host::Priority;
use crate::link::{Caller, LOCAL, Reply, Ticket};
use crate::planted::Fault;

/// Beyond this, writers wait for the sync that is under way.
const BATCH_BYTES: usize = 1 << 20;

/// Who is told when a write is durable and readable.
pub(crate) enum Waiter {
    Local(Ticket),
    Peer(Caller),
    /// With no write of its own, it waits for all earlier ones to end.
    Task(oneshot::Sender<Reply>),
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
    pub(crate) fn write_locally(self: &Rc<Self>, planned: Epoch, delivery: Delivery, waiter: Waiter) {
        let Delivery { table, mutation, origin } = delivery;
        if !self.node.takes(origin.born) {
            return self.release(waiter, Reply::Declined("the write was under way for too long".into()));
        }
        if let Some(refusal) = self.write_refusal(planned, table, mutation.key().token) {
            if !self.node.admits(planned) {
                self.pass_on(delivery);
            }
            return self.release(waiter, refusal);
        }
        if let Some(full) = self.node.store.lack_of_space().filter(|_| !origin.is_for_read) {
            return self.release(waiter, self.node.failure(&full));
        }
        if table == BATCHES {
            self.node.batches.note(mutation.key(), mutation.partition());
        }
        self.commits.batch.borrow_mut().push(table, mutation);
        self.await_commit(waiter);
    }

    /// Writes all or nothing, in this order. The caller has checked their births.
    pub(crate) fn write_all_locally(&self, planned: Epoch, writes: &[(TableId, Mutation)], waiter: Waiter) {
        if let Some(refusal) =
            writes.iter().find_map(|(table, write)| self.write_refusal(planned, *table, write.key().token))
        {
            return self.release(waiter, refusal);
        }
        if let Some(full) = self.node.store.lack_of_space() {
            return self.release(waiter, self.node.failure(&full));
        }
        writes.iter().for_each(|(table, write)| self.commits.batch.borrow_mut().push(*table, write.as_ref()));
        self.await_commit(waiter);
    }

    /// The same, and waits for as long as it takes: whatever it returns, the write is not still to come.
    pub(crate) async fn write_durably(
        &self,
        planned: Epoch,
        writes: &[(TableId, Mutation)],
    ) -> Result<(), Reply> {
        let (done, reply) = oneshot::channel();
        self.write_all_locally(planned, writes, Waiter::Task(done));
        match reply.await.unwrap_or_else(|_| Reply::Failed("the node is stopping".into())) {
            Reply::Done => Ok(()),
            refusal => Err(refusal),
        }
    }

    #[inline]
    fn await_commit(&self, waiter: Waiter) {
        if Fault::AcknowledgeBeforeSync.is_planted() {
            self.release(waiter, Reply::Done);
            return self.commits.wait(Waiter::Task(oneshot::channel().0));
        }
        self.commits.wait(waiter);
    }

    #[inline]
    pub(crate) fn write_refusal(&self, planned: Epoch, table: TableId, token: Token) -> Option<Reply> {
        self.refusal(planned, table, token).or_else(|| match self.node.store.check(table, token).err()? {
            Error::NoTable(_) => Some(Reply::Stale),
            error => Some(self.node.failure(&error)),
        })
    }

    #[inline]
    pub(crate) fn release(&self, waiter: Waiter, reply: Reply) {
        match waiter {
            Waiter::Local(ticket) => self.calls.deliver(LOCAL, ticket, reply),
            Waiter::Peer(caller) => caller.reply(self, reply),
            Waiter::Task(done) => _ = done.send(reply),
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
