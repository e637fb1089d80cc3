//! A replica's side of Paxos for a partition.

use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

use bincode::{Decode, Encode};
use gyre_ring::HostId;
use gyre_ring::paxos::{self, Acceptor, Ballot, Proposal};
use gyre_storage::{Key, KeyRef, Mutation, Page, Read, Scope, Seconds, Slice, TableId};
use smallvec::SmallVec;

use super::decree::{self, Decree, Votes};
use crate::cluster::{Epoch, votes_of};
use crate::core::Core;
use crate::link::Reply;
use crate::planted::Fault;
use crate::replica::Waiter;

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Motion {
    pub(super) table: TableId,
    pub(super) key: Key,
    /// The proposer's. Both must take the same votes for void.
    pub(super) floor: Epoch,
    pub(super) step: Step,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(super) enum Step {
    Prepare(Ballot, Vec<Read>),
    /// If `is_decisive`, so many have accepted that with this replica it is chosen, and can be applied at once.
    Accept {
        proposal: Proposal<Decree>,
        is_decisive: bool,
    },
    /// It was chosen. `is_known` if this replica has accepted it.
    Commit {
        proposal: Proposal<Decree>,
        is_known: bool,
    },
}

#[derive(Debug, Encode, Decode)]
pub(crate) struct Vote {
    pub(super) reply: paxos::Reply<Decree>,
    /// Whether the table has the writes of the decree that the reply tells of.
    pub is_applied: bool,
    /// For the first reads of a prepare.
    pub(super) pages: Vec<Page>,
}

type Writes = SmallVec<[(TableId, Mutation); 2]>;

pub(super) fn read_of(table: TableId, key: &Key, slice: Slice, now: Seconds) -> Read {
    Read { table, scope: Scope::Partition(key.clone()), slice, reversed: false, rows: u32::MAX, now }
}

impl Core {
    pub(crate) fn take_motion(self: &Rc<Self>, planned: Epoch, motion: Motion, waiter: Waiter) {
        let (table, key) = (motion.table, motion.key.as_ref());
        if let Step::Commit { proposal, is_known } = &motion.step {
            // Votes only ever rise, so this needs no read and no lock.
            let vote = match is_known {
                true => decree::application(key, proposal.ballot),
                false => decree::acceptance(key, proposal, true),
            };
            return self.write_all_locally(
                planned,
                &self.applying(table, key, &proposal.value, vote),
                waiter,
            );
        }
        self.spawn(async move |core| {
            let reply = core.vote(planned, motion).await.map(|vote| Reply::Vote(Box::new(vote)));
            core.release(waiter, reply.unwrap_or_else(|refusal| refusal));
        });
    }

    /// The vote comes last, so whoever reads it and then the table finds the writes.
    fn applying(&self, table: TableId, key: KeyRef, decree: &Decree, vote: Mutation) -> Writes {
        let writes =
            decree.writes.iter().filter(|(born, write)| self.node.takes(*born) && write.key() == key);
        writes.map(|(_, write)| (table, write.clone())).chain([(votes_of(table), vote)]).collect()
    }

    async fn vote(
        self: &Rc<Self>,
        planned: Epoch,
        Motion { table, key, floor, step }: Motion,
    ) -> Result<Vote, Reply> {
        let node = &self.node;
        let _alone = node.agreement.locks.lock(table, key.token).await;
        let page = self.page(planned, &read_of(votes_of(table), &key, Slice::all(), Seconds(0))).await?;
        let stored = page.partitions().next().map(|(_, partition)| partition);
        let mut votes = Votes::read(stored, floor);
        if Fault::ForgetPromises.is_planted() && (votes.promised.round as u64) < node.started as u64 {
            votes = Votes::default();
        }
        let (request, reads, is_decisive) = match step {
            Step::Prepare(ballot, reads) => (paxos::Request::Prepare(ballot), reads, false),
            Step::Accept { proposal, is_decisive } => {
                (paxos::Request::Accept(proposal), Vec::new(), is_decisive)
            }
            Step::Commit { .. } => unreachable!("a commit is no vote"),
        };
        let is_prepare = matches!(request, paxos::Request::Prepare(_));
        let (mut pages, mut bytes) = (Vec::new(), 0);
        for read in reads.into_iter().map(|read| Read { table, scope: Scope::Partition(key.clone()), ..read })
        {
            if bytes < node.budget.storage.page {
                pages.push(self.page(planned, &read).await?);
                bytes += pages[pages.len() - 1].size();
            }
        }
        if node.floor() != floor {
            return Err(Reply::Stale);
        }
        if let Some(refusal) = self.write_refusal(planned, table, key.token) {
            return Err(refusal);
        }

        let closed = decree::ballot(floor.max(Epoch(node.agreement.closed.load(SeqCst))), 0, HostId(0));
        let accepted = votes
            .accepted()
            .map_err(|error| Reply::Failed(format!("a stored vote is unreadable: {error}")))?;
        let mut acceptor = Acceptor::restore(votes.promised.max(closed), accepted);
        let store = async |acceptor: &Acceptor<Decree>| {
            let (key, votes) = (key.as_ref(), votes_of(table));
            let writes = match acceptor.accepted().filter(|_| !is_prepare) {
                None => Writes::from_iter([(votes, decree::promise(key, acceptor.promised()))]),
                Some(chosen) if is_decisive => {
                    self.applying(table, key, &chosen.value, decree::acceptance(key, chosen, true))
                }
                Some(proposal) => Writes::from_iter([(votes, decree::acceptance(key, proposal, false))]),
            };
            self.write_durably(planned, &writes).await
        };
        let reply = acceptor.handle(request).store_async(store).await?;
        let is_applied = match reply {
            paxos::Reply::Promised { .. } => votes.is_applied(),
            paxos::Reply::Accepted { .. } => is_decisive,
            paxos::Reply::Refused { .. } => false,
        };
        Ok(Vote { reply, is_applied, pages })
    }
}
