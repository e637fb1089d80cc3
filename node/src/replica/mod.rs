//! This node as one replica: what it does for any coordinator, itself included.
//!
//! It refuses whatever was planned before the latest step of a ring change that it knows of.

mod commit;
mod upkeep;

use std::rc::Rc;

pub(crate) use commit::{Commits, Waiter};
use gyre_ring::Token;
use gyre_storage::{Error, Page, Read, Store, TableId, Wait};
pub(crate) use upkeep::Upkeep;

use crate::cluster::Epoch;
use crate::core::Core;
use crate::host::Priority;
use crate::link::{Caller, Reply};

impl Core {
    /// Gives [`Reply::Page`], or why not.
    #[inline]
    pub(crate) async fn read_locally(&self, planned: Epoch, read: &Read) -> Reply {
        match self.node.store.read(read, Wait::Never) {
            Err(Error::WouldBlock) => Box::pin(self.read_from_disk(planned, read.clone())).await,
            result => self.vouch(planned, read, result),
        }
    }

    #[inline]
    pub(crate) async fn page(&self, planned: Epoch, read: &Read) -> Result<Page, Reply> {
        match self.read_locally(planned, read).await {
            Reply::Page(page) => Ok(page),
            refusal => Err(refusal),
        }
    }

    #[inline]
    pub(crate) fn read_for_peer(
        self: &Rc<Self>,
        planned: Epoch,
        read: Read,
        digest: Option<u128>,
        allowance: u64,
        caller: Caller,
    ) {
        let brief = move |reply| match reply {
            Reply::Page(page) if digest.is_some_and(|digest| digest == page.digest()) => Reply::Same,
            Reply::Page(page) if page.size() as u64 > allowance => Reply::Needs(page.size() as u64),
            reply => reply,
        };
        match self.node.store.read(&read, Wait::Never) {
            Err(Error::WouldBlock) => self.spawn(async move |core| {
                caller.reply(&core, brief(core.read_from_disk(planned, read).await));
            }),
            result => caller.reply(self, brief(self.vouch(planned, &read, result))),
        }
    }

    async fn read_from_disk(&self, planned: Epoch, read: Read) -> Reply {
        let mut lease = self.memory.nothing();
        if let Err(error) = lease.reserve(self.node.budget.storage.page).await {
            return Reply::Failed(error.to_string());
        }
        let work = move |store: &Store| (store.read(&read, Wait::ForDisk), read);
        let (result, read) = self.node.offload(Priority::Urgent, work).await;
        self.vouch(planned, &read, result)
    }

    /// The fence is checked after the read, since the range may have been given up and erased during it.
    #[inline]
    fn vouch(&self, planned: Epoch, read: &Read, result: Result<Page, Error>) -> Reply {
        self.refusal(planned, read.table, read.first_token()).unwrap_or_else(|| match result {
            Ok(page) => Reply::Page(page),
            Err(Error::NoTable(_)) => Reply::Stale,
            Err(error) => self.node.failure(&error),
        })
    }

    #[inline]
    fn refusal(&self, planned: Epoch, table: TableId, token: Token) -> Option<Reply> {
        self.node.progress.pace.note_request();
        if !self.node.admits(planned) {
            return Some(Reply::Stale);
        }
        self.node
            .has_leftovers_at(table, token)
            .then(|| Reply::Declined("a replica could not take over its range".into()))
    }
}
