//! One round of Paxos, which decides all the operations that wait for a partition.
//!
//! 1. **Prepare.** A quorum promises, and sends its last accepted decree and the rows that are wanted.
//! 2. The operations are [judged](judge) in order, against those rows with the highest decree on top.
//! 3. **Accept.** The new decree has their writes, and the highest one's too unless those are known to be on
//!    a quorum. So no round is spent on finishing another. It is proposed even if it has no writes, which
//!    keeps a proposal that was not seen from being chosen later (CASSANDRA-12126).
//! 4. **Commit.** Replicas apply the writes. The proposer accepts first, so where one more replica makes a
//!    quorum, that one applies them as it accepts, and this takes no round trip of its own.
//!
//! While the ring changes, every phase needs a quorum of both rings. Operations whose proposal was
//! outbid are judged again only if the decree that won does not build on it.

mod judge;
mod phases;

use std::rc::Rc;
use std::time::Duration;

use gyre_ring::paxos::{Ballot, Proposal};
use gyre_ring::{NodeIndex, Shortfall};
use gyre_storage::{Key, TableId, Timestamp};
pub(super) use judge::{READS_AT_ONCE, Reads};
use phases::{Phases, Promises};
use tokio::time::{Instant, sleep};

use super::decree::{self, Decree, epoch_of};
use super::queue::Waiting;
use super::{Done, Failure, Levels, Outcome};
use crate::core::{Core, Routes};
use crate::error::Unfinished;
use crate::planted::Fault;

const MOST_COURTESY: Duration = Duration::from_millis(250);

/// Proposes for one partition, for as long as its queue lasts.
pub(super) struct Proposer<'a> {
    core: &'a Rc<Core>,
    table: TableId,
    key: &'a Key,
    /// The highest that it has used or heard of.
    ballot: Ballot,
    /// That of its last decree which a quorum has applied.
    settled: Ballot,
}

/// Why a ballot chose nothing, or may not have.
enum Setback {
    Outbid(Ballot),
    Stale(NodeIndex),
    /// Too few answered. It is worth another try if a link broke, and not if they were slow.
    Short {
        count: Shortfall,
        failure: Option<String>,
        is_slow: bool,
    },
    Final(Failure),
}

/// The proposals that were made for some operations, each with their outcomes if it is the one that is chosen.
type Offers = Vec<(Ballot, Rc<[Outcome]>)>;

impl<'a> Proposer<'a> {
    pub fn new(core: &'a Rc<Core>, table: TableId, key: &'a Key) -> Self {
        Self { core, table, key, ballot: Ballot::ZERO, settled: Ballot::ZERO }
    }

    /// Leaves in `round` the operations that there was no room for.
    pub async fn decide(&mut self, levels: Levels, round: &mut Vec<Waiting>) {
        let (core, node) = (self.core, &self.core.node);
        // While this is held the floor stays, so no decree forgets its lineage.
        let _birth = core.routes();
        let deadline = round.iter().map(|waiting| waiting.deadline).fold(round[0].deadline, Instant::max);
        let (mut offers, mut setbacks) = (Offers::new(), 0);
        let mut unfinished = Unfinished::unanswered(levels.serial);
        let failure = loop {
            let (routes, began) = (core.routes(), Instant::now());
            let fresh = decree::ballot(routes.view.metadata.epoch, node.wall.micros() as u64, node.id);
            self.ballot = fresh.max(self.ballot.next(node.id));
            match self.attempt(&routes, levels, round, &mut offers).await {
                Ok(()) => return,
                Err(Setback::Final(failure)) => break failure,
                Err(Setback::Stale(replica)) => Box::pin(core.heed(&routes, replica)).await,
                Err(Setback::Outbid(higher)) => {
                    self.ballot = self.ballot.max(higher);
                    if higher.proposer != node.id
                        && routes.view.metadata.members.contains_key(&higher.proposer)
                    {
                        node.agreement.rivalries.note(self.key.token);
                        // Long enough for the rival to finish its round, or one that is always busy would starve it.
                        sleep((3 * began.elapsed()).min(MOST_COURTESY)).await;
                    }
                }
                Err(Setback::Short { count, failure, is_slow }) => {
                    let is_hopeless = is_slow || (failure.is_some() && unfinished.failure.is_some());
                    unfinished = Unfinished { count, failure, ..unfinished };
                    if is_hopeless {
                        break Failure::Unread(unfinished.clone());
                    }
                }
            }
            if Instant::now() > deadline {
                break Failure::Unread(unfinished.clone());
            }
            setbacks += 1;
            if setbacks > 1 {
                sleep(Duration::from_millis(node.host.random() as u64 % (1 << setbacks.min(7)))).await;
            }
        };
        // Once a replica may have accepted a write, nothing says any more that it will not apply (scylladb#7258).
        let writes =
            |index: usize| offers.iter().any(|(_, outcomes)| outcomes.get(index).is_some_and(has_written));
        for (index, waiting) in round.drain(..).enumerate() {
            let is_unknown = writes(index)
                && !matches!(failure, Failure::Gone)
                && !Fault::ClaimNothingWritten.is_planted();
            waiting.answer(Err(if is_unknown {
                Failure::Unknown(unfinished.clone())
            } else {
                failure.clone()
            }));
        }
    }

    /// If it succeeds, it has answered the first operations, and taken them out.
    async fn attempt(
        &mut self,
        routes: &Rc<Routes>,
        levels: Levels,
        round: &mut Vec<Waiting>,
        offers: &mut Offers,
    ) -> Result<(), Setback> {
        let (core, floor) = (self.core, routes.view.metadata.floor);
        if offers.first().is_some_and(|&(ballot, _)| epoch_of(ballot) < floor) {
            return Err(Setback::Final(Failure::Unread(Unfinished::unanswered(levels.serial))));
        }
        let mut phases = Phases::new(core, routes, self.table, self.key, levels)?;
        let reads = Reads::of(round, self.table, self.key, core.node.wall.seconds());
        let Promises { highest, is_applied, pages, mut lease } =
            phases.prepare(self.ballot, reads.distinct()).await?;

        let mut decree = match highest {
            Some(Proposal { ballot, value }) if is_applied || ballot == self.settled => {
                Decree { writes: Vec::new(), ..value }
            }
            Some(proposal) => proposal.value,
            None => Decree {
                writes: Vec::new(),
                lineage: Vec::new(),
                stamp: Timestamp(i64::MIN),
                level: levels.serial,
            },
        };
        decree.writes.retain(|&(born, _)| born >= floor);
        let outcomes = match offers.iter().find(|(ballot, _)| decree.lineage.contains(ballot)) {
            Some((_, outcomes)) => outcomes.clone(),
            None => {
                let judge = judge::Judge {
                    core,
                    routes,
                    key: self.key,
                    level: levels.serial,
                    born: epoch_of(self.ballot),
                };
                judge
                    .judge(round, &reads, pages, &mut decree, &mut lease)
                    .await
                    .map_err(Setback::Final)?
                    .into()
            }
        };
        if Fault::SkipAcceptOfReads.is_planted() && offers.is_empty() && !outcomes.iter().any(has_written) {
            round
                .drain(..outcomes.len())
                .zip(&*outcomes)
                .for_each(|(waiting, outcome)| waiting.answer(outcome.clone()));
            return Ok(());
        }
        decree.lineage.retain(|earlier| earlier.proposer != core.node.id && epoch_of(*earlier) >= floor);
        decree.lineage.push(self.ballot);
        decree.level = levels.serial;
        offers.push((self.ballot, outcomes.clone()));

        let proposal = Proposal { ballot: self.ballot, value: decree };
        let chosen = phases.accept(&proposal).await?;
        let answer = |shortfall: Option<&Unfinished>| {
            for (waiting, outcome) in round.drain(..outcomes.len()).zip(&*outcomes) {
                let waits =
                    has_written(outcome) || matches!(outcome, Ok(Done::Pages(pages)) if pages.is_empty());
                let unfinished = shortfall.filter(|_| waits).cloned();
                waiting.answer(
                    unfinished
                        .map_or_else(|| outcome.clone(), |unfinished| Err(Failure::Unknown(unfinished))),
                );
            }
        };
        if phases.commit(chosen, proposal, answer).await {
            self.settled = self.ballot;
        }
        Ok(())
    }
}

fn has_written(outcome: &Outcome) -> bool {
    matches!(outcome, Ok(Done::Verdict(verdict)) if verdict.applied)
}
