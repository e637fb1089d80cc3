//! The messages of one ballot, and the counting of their answers.

use std::rc::Rc;

use gyre_ring::paxos::{self, Ballot, Proposal};
use gyre_ring::{Consistency, NodeIndex, Shortfall};
use gyre_storage::{Key, Page, Read, TableId};

use super::Setback;
use crate::agreement::acceptor::{Motion, Step, Vote};
use crate::agreement::decree::Decree;
use crate::agreement::{Failure, Levels};
use crate::cluster::Layout;
use crate::coordinator::{Delivery, Nodes, Origin, Parcel, Quorum, Target, tag_of};
use crate::core::{Core, Routes};
use crate::error::{RequestError, Unfinished};
use crate::link::{Call, DEADLINE, Event, LOCAL, Reply, Request};
use crate::memory::Lease;
use crate::replica::Waiter;

pub(super) struct Phases<'a> {
    core: &'a Rc<Core>,
    routes: &'a Rc<Routes>,
    table: TableId,
    key: &'a Key,
    levels: Levels,
    layouts: &'a [Layout],
    quorum: Quorum<'a>,
    /// The replicas that are up: those that vote, and those of other datacenters.
    voters: Nodes,
    learners: Nodes,
}

/// What a quorum has answered to a prepare.
pub(super) struct Promises {
    pub highest: Option<Proposal<Decree>>,
    /// Whether all of them have applied that.
    pub is_applied: bool,
    /// Merged, for as many of the reads as all have answered.
    pub pages: Vec<Page>,
    pub lease: Lease,
}

/// The state of the voters at the moment when a decree is chosen.
pub(super) struct Chosen<'a> {
    call: Call<'a>,
    accepted: Nodes,
    applied: Nodes,
    /// Those that will apply it if they accept it.
    decisive: Nodes,
}

impl<'a> Phases<'a> {
    /// Fails if too few replicas are up for either level.
    pub fn new(
        core: &'a Rc<Core>,
        routes: &'a Rc<Routes>,
        table: TableId,
        key: &'a Key,
        levels: Levels,
    ) -> Result<Self, Setback> {
        let route = routes.route(Target::Storage(table)).map_err(|_| Setback::Final(Failure::Gone))?;
        let layouts = route.spread.layouts_for_writes();
        let live = |level| {
            let mut quorum = Quorum::new(&routes.view, layouts, key.token, level);
            let live =
                quorum.live(routes).map_err(|count| Setback::Final(Failure::Unavailable(level, count)))?;
            Ok((quorum, live))
        };
        let ((quorum, replicas), _) = (live(levels.serial)?, live(levels.write)?);
        let (voters, learners) = replicas.into_iter().partition(|&replica| quorum.wants(replica));
        Ok(Self { core, routes, table, key, levels, layouts, quorum, voters, learners })
    }

    fn send(&self, call: &Call, to: NodeIndex, step: Step) {
        let Self { core, routes, table, .. } = *self;
        let metadata = &routes.view.metadata;
        let motion = Motion { table, key: self.key.clone(), floor: metadata.floor, step };
        if routes.view.me == Some(to) {
            return core.take_motion(metadata.epoch, motion, Waiter::Local(call.expect(tag_of(to), LOCAL)));
        }
        let link = routes.link(core, to);
        if link.has_room() {
            link.call(call, tag_of(to), metadata, &Request::Motion(motion));
        }
    }

    /// The next vote in favour. If there are `others` to ask, it is not waited for long.
    async fn next_vote(
        &self,
        call: &Call<'_>,
        others: &[NodeIndex],
        failure: &mut Option<String>,
    ) -> Result<(NodeIndex, Box<Vote>), Setback> {
        let mut is_slow = false;
        loop {
            match call.next().await {
                Event::Reply(tag, Reply::Vote(vote)) => match vote.reply {
                    paxos::Reply::Refused { promised, .. } => return Err(Setback::Outbid(promised)),
                    _ => return Ok((self.routes.node_with(tag), vote)),
                },
                Event::Reply(tag, Reply::Stale) => return Err(Setback::Stale(self.routes.node_with(tag))),
                Event::Reply(_, Reply::Failed(cause) | Reply::Declined(cause)) => *failure = Some(cause),
                Event::Reply(..) | Event::Lost(_) => is_slow = false,
                Event::Slow if others.is_empty() => is_slow = true,
                Event::Slow | Event::Over => {
                    let count = self.quorum.shortfall().unwrap_or(Shortfall { required: 1, received: 0 });
                    return Err(Setback::Short { count, failure: failure.take(), is_slow });
                }
            }
        }
    }

    pub async fn prepare(&mut self, ballot: Ballot, reads: &[Read]) -> Result<Promises, Setback> {
        if !self.core.has_room(self.routes, &self.voters) {
            Box::pin(self.core.make_room(self.routes, &self.voters)).await;
        }
        let call = self.core.calls.open(DEADLINE);
        let ask = |phases: &Self, voter| phases.send(&call, voter, Step::Prepare(ballot, reads.to_vec()));
        // At first only a quorum is asked: this node, and the nearest of those after it.
        let (view, mut others) = (&self.routes.view, self.voters.clone());
        others.sort_by_key(|&voter| (!view.is_near(voter), Some(voter) < view.me, voter));
        others.retain(|&mut voter| {
            let is_wanted = self.quorum.wants(voter);
            if is_wanted {
                self.quorum.record(voter);
                ask(self, voter);
            }
            !is_wanted
        });
        self.quorum.clear();
        let (mut votes, mut failure) = (Vec::with_capacity(2), None);
        while self.quorum.shortfall().is_some() {
            let (voter, vote) = match self.next_vote(&call, &others, &mut failure).await {
                Err(Setback::Short { .. }) if !others.is_empty() => {
                    others.drain(..).for_each(|voter| ask(self, voter));
                    continue;
                }
                vote => vote?,
            };
            if let Vote { reply: paxos::Reply::Promised { accepted, .. }, is_applied, pages } = *vote
                && pages.iter().all(Page::is_well_formed)
            {
                self.quorum.record(voter);
                votes.push((accepted, is_applied, pages));
            }
        }
        let merge = |(index, read)| {
            let pages = votes.iter().map(|(_, _, pages)| pages.get(index)).collect::<Option<Vec<&Page>>>()?;
            Some(if pages.iter().all(|page| *page == pages[0]) {
                pages[0].clone()
            } else {
                Page::merge(read, &pages)
            })
        };
        let pages: Vec<_> = reads.iter().enumerate().map_while(merge).collect();
        let mut lease = self.core.memory.nothing();
        lease.settle(3 * pages.iter().map(Page::size).sum::<usize>());
        let ballot_of =
            |accepted: &Option<Proposal<Decree>>| accepted.as_ref().map(|accepted| accepted.ballot);
        let highest = votes.iter().map(|(accepted, ..)| ballot_of(accepted)).max().flatten();
        let is_applied =
            votes.iter().all(|(accepted, is_applied, _)| *is_applied && ballot_of(accepted) == highest);
        let highest = votes.into_iter().map(|(accepted, ..)| accepted).max_by_key(ballot_of).flatten();
        Ok(Promises { highest, is_applied, pages, lease })
    }

    pub async fn accept(&mut self, proposal: &Proposal<Decree>) -> Result<Chosen<'a>, Setback> {
        let call = self.core.calls.open(DEADLINE);
        let mut chosen =
            Chosen { call, accepted: Nodes::new(), applied: Nodes::new(), decisive: Nodes::new() };
        let (mut others, mut failure) = (self.voters.clone(), None);
        let mut is_quorum = |nodes: &[NodeIndex]| {
            !proposal.value.writes.is_empty() && self.quorum.shortfall_of(nodes).is_none()
        };
        let me = self.routes.view.me.filter(|me| others.contains(me));
        let first = me.filter(|&me| others.iter().any(|&other| is_quorum(&[me, other])));
        let seconds: Nodes =
            others.iter().copied().filter(|&other| first.is_some_and(|me| is_quorum(&[me, other]))).collect();
        self.quorum.clear();

        let mut next: Nodes = first.into_iter().collect();
        others.retain(|other| Some(*other) != first);
        loop {
            if next.is_empty() {
                next = std::mem::take(&mut others);
            }
            for voter in next.drain(..) {
                let is_decisive = seconds.contains(&voter)
                    && first.is_some_and(|me| me == voter || chosen.accepted.contains(&me));
                chosen.decisive.extend(is_decisive.then_some(voter));
                self.send(&chosen.call, voter, Step::Accept { proposal: proposal.clone(), is_decisive });
            }
            match self.next_vote(&chosen.call, &others, &mut failure).await {
                Ok((voter, vote)) => {
                    self.quorum.record(voter);
                    chosen.accepted.push(voter);
                    chosen.applied.extend(vote.is_applied.then_some(voter));
                }
                // This node's own replica is slow or has failed, and the others may do without it.
                Err(Setback::Short { .. }) if !others.is_empty() => {}
                Err(setback) => return Err(setback),
            }
            if self.quorum.shortfall().is_none() {
                return Ok(chosen);
            }
        }
    }

    /// Has the replicas apply a decree. Calls `answer` once, as soon as the level for writes is met or cannot
    /// be, and tells whether a quorum of the voters has applied it.
    pub async fn commit(
        mut self,
        Chosen { call, accepted, mut applied, decisive }: Chosen<'_>,
        proposal: Proposal<Decree>,
        answer: impl FnOnce(Option<&Unfinished>),
    ) -> bool {
        let Self { core, routes, table, levels, .. } = self;
        let Some((born, mutation)) = proposal.value.merged() else {
            answer(None);
            return true;
        };
        let commit = |is_known| Step::Commit { proposal: proposal.clone(), is_known };
        for &voter in self.voters.iter().filter(|voter| !decisive.contains(voter)) {
            self.send(&call, voter, commit(accepted.contains(&voter)));
        }
        let origin = Origin::born(born);
        for &learner in &self.learners {
            core.deliver(routes, &call, learner, Delivery { table, mutation: mutation.as_ref(), origin });
        }

        let mut written = Quorum::new(&routes.view, self.layouts, self.key.token, levels.write);
        let (mut answer, mut failure) = (Some(answer), None);
        let is_stale = loop {
            if written.shortfall_of(&applied).is_none() {
                answer.take().into_iter().for_each(|answer| answer(None));
            }
            if answer.is_none() && self.quorum.shortfall_of(&applied).is_none() {
                break false;
            }
            match call.next().await {
                Event::Reply(tag, reply) if reply.is_applied() => applied.push(routes.node_with(tag)),
                Event::Reply(tag, Reply::Vote(_)) if decisive.contains(&routes.node_with(tag)) => {
                    self.send(&call, routes.node_with(tag), commit(false));
                }
                Event::Reply(_, Reply::Stale) => break true,
                Event::Reply(_, Reply::Failed(cause) | Reply::Declined(cause)) => failure = Some(cause),
                Event::Reply(..) | Event::Lost(_) | Event::Slow => {}
                Event::Over => break false,
            }
        };
        let level = levels.write;
        if is_stale {
            drop(call);
            let written = Box::pin(core.write(Target::Storage(table), mutation, origin, level)).await;
            let unfinished = written.err().filter(|error| *error != RequestError::Truncated);
            answer
                .into_iter()
                .for_each(|answer| answer(unfinished.clone().map(|error| error.unfinished(level)).as_ref()));
            return false;
        }
        let unfinished = written.shortfall_of(&applied).map(|count| Unfinished { level, count, failure });
        answer.into_iter().for_each(|answer| answer(unfinished.as_ref()));
        let mut missing =
            Quorum::new(&routes.view, self.layouts, self.key.token, Consistency::One).replicas();
        missing.retain(|replica| !applied.contains(replica));
        call.leave(Parcel { routes: routes.clone(), table, born, mutation, missing });
        self.quorum.shortfall_of(&applied).is_none()
    }
}
