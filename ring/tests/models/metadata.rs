//! Epoch after epoch, each decided by Paxos among the voters that the one before names.
//!
//! A request that was once sent may arrive at any later time, any number of times, or never.
//! A node keeps one acceptor, for the epoch after its newest. One that is behind a request
//! catches up before it answers, and one that is ahead does not vote. A restart keeps the
//! epochs and what the acceptor stored; it forgets the attempt and the ballots that were used.

use std::convert::Infallible;
use std::fmt;

use gyre_ring::HostId;
use gyre_ring::paxos::{Acceptor, Ballot, Proposer, Reply, Request, Step};
use stateright::{Model, Property};

pub const AGREEMENT: &str = "every epoch has one value";

/// Nodes are letters, and a set of voters is a word.
#[derive(Clone, Copy, Debug)]
pub struct Metadata {
    pub founders: &'static str,
    /// Each proposer, with the voters that it wants from the next epoch on.
    pub proposers: &'static [(char, &'static str)],
    pub epochs: usize,
    /// Of all proposers together, as is `restarts` of all nodes.
    pub attempts: u8,
    pub restarts: u8,
    /// Whether replies linger as requests do. Otherwise each arrives at once or never.
    pub late_replies: bool,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    VotesAreNotStored,
    ProposedVotersDecide,
    FoundersDecideForEver,
    VotesOnDecidedEpochs,
    RepliesOutliveTheirAttempt,
}

pub const MOVING: Metadata = Metadata {
    founders: "ABC",
    proposers: &[('A', "BCD"), ('B', "B")],
    epochs: 2,
    attempts: 2,
    restarts: 0,
    late_replies: false,
    flaw: None,
};
const GROWING: Metadata =
    Metadata { founders: "A", proposers: &[('A', "ABC"), ('B', "ABC")], attempts: 3, ..MOVING };
const RESTARTING: Metadata = Metadata { epochs: 1, restarts: 1, ..MOVING };
const REPEATING: Metadata = Metadata { proposers: &[('A', "ABC")], late_replies: true, ..RESTARTING };

/// Small enough for a debug build.
pub fn sound() -> Vec<Metadata> {
    vec![MOVING, GROWING, RESTARTING, REPEATING]
}

pub fn weakened() -> Vec<Metadata> {
    let with = |flaw, model| Metadata { flaw: Some(flaw), ..model };
    vec![
        with(Flaw::VotesAreNotStored, RESTARTING),
        with(Flaw::ProposedVotersDecide, MOVING),
        with(Flaw::FoundersDecideForEver, GROWING),
        with(Flaw::VotesOnDecidedEpochs, Metadata { epochs: 1, ..MOVING }),
        with(Flaw::RepliesOutliveTheirAttempt, REPEATING),
    ]
}

impl fmt::Display for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Metadata { founders, proposers, epochs, attempts, restarts, late_replies, flaw } = self;
        write!(f, "voters {founders}")?;
        proposers.iter().try_for_each(|(node, voters)| write!(f, ", {node} proposes {voters}"))?;
        write!(f, "; epochs {epochs}, attempts {attempts}, restarts {restarts}")?;
        f.write_str(if *late_replies { ", late replies" } else { "" })?;
        flaw.map_or(Ok(()), |flaw| write!(f, "; {flaw:?}"))
    }
}

/// No two attempts propose the same entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    attempt: u8,
    voters: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Member {
    /// How many epochs of the log it has.
    epoch: usize,
    acceptor: Acceptor<Entry>,
    stored: Acceptor<Entry>,
    highest: Ballot,
    running: Option<(u8, Proposer<Entry>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Attempt {
    node: usize,
    epoch: usize,
    voters: &'static str,
    requests: Vec<Request<Entry>>,
    /// Sorted, so that their order makes no new state.
    replies: Vec<(usize, Reply<Entry>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct State {
    members: [Member; 4],
    attempts: Vec<Attempt>,
    /// The first value that a majority accepted, or a proposer took for chosen, for each epoch.
    log: Vec<Entry>,
    /// How much of the log some node knows.
    known: usize,
    restarts: u8,
    disagreed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Propose { proposer: usize },
    Request { attempt: usize, nth: usize, voter: usize, is_heard: bool },
    Reply { attempt: usize, nth: usize },
    CatchUp { node: usize },
    Restart { node: usize },
}

fn index(node: char) -> usize {
    node as usize - 'A' as usize
}

fn host(node: usize) -> HostId {
    HostId(node as u128 + 1)
}

impl Metadata {
    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    fn propose(&self, state: &mut State, (node, wanted): (char, &'static str)) {
        let (node, attempt) = (index(node), state.attempts.len() as u8);
        let member = &mut state.members[node];
        let voters = match member.epoch.checked_sub(1) {
            _ if self.has(Flaw::ProposedVotersDecide) => wanted,
            _ if self.has(Flaw::FoundersDecideForEver) && node == 0 => self.founders,
            Some(newest) => state.log[newest].voters,
            None => self.founders,
        };
        member.highest = member.highest.next(host(node));
        let hosts: Vec<HostId> = voters.chars().map(index).map(host).collect();
        let (proposer, prepare) = Proposer::new(member.highest, &hosts, Entry { attempt, voters: wanted });
        member.running = Some((attempt, proposer));
        let (epoch, requests) = (member.epoch, vec![prepare]);
        state.attempts.push(Attempt { node, epoch, voters, requests, replies: Vec::new() });
    }

    fn vote(&self, state: &mut State, attempt: usize, nth: usize, voter: usize) -> Reply<Entry> {
        let Attempt { epoch, voters, ref requests, .. } = state.attempts[attempt];
        let member = &mut state.members[voter];
        member.catch_up(epoch);
        let Ok(reply) = member.acceptor.handle(requests[nth].clone()).store(|next| {
            if !(self.has(Flaw::VotesAreNotStored) && matches!(requests[nth], Request::Accept(_))) {
                member.stored = next.clone();
            }
            Ok::<(), Infallible>(())
        });
        if let Request::Accept(proposal) = &requests[nth] {
            let members = voters.chars().map(|voter| &state.members[index(voter)]);
            if members.filter(|member| member.acceptor.accepted() == Some(proposal)).count()
                > voters.len() / 2
            {
                state.record(epoch, proposal.value);
            }
        }
        reply
    }

    fn is_awaited(&self, state: &State, attempt: usize) -> bool {
        let running = &state.members[state.attempts[attempt].node].running;
        running.as_ref().is_some_and(|&(running, _)| {
            usize::from(running) == attempt || self.has(Flaw::RepliesOutliveTheirAttempt)
        })
    }

    fn may_vote(&self, member: &Member, attempt: &Attempt) -> bool {
        member.epoch <= attempt.epoch || self.has(Flaw::VotesOnDecidedEpochs)
    }

    /// Drops the replies that nobody will read, so that they do not tell states apart.
    fn tidy(&self, state: &mut State) {
        for attempt in 0..state.attempts.len() {
            if !self.has(Flaw::RepliesOutliveTheirAttempt) && !self.is_awaited(state, attempt) {
                state.attempts[attempt].replies.clear();
            }
        }
    }
}

impl Member {
    fn catch_up(&mut self, epoch: usize) {
        if self.epoch < epoch {
            *self = Member { epoch, ..Member::default() };
        }
    }
}

impl State {
    fn hear(&mut self, node: usize, voter: usize, reply: Reply<Entry>) {
        let member = &mut self.members[node];
        let Some((attempt, proposer)) = &mut member.running else { return };
        match proposer.step(host(voter), reply) {
            Step::Wait => {}
            Step::Send(request) => self.attempts[usize::from(*attempt)].requests.push(request),
            Step::Outbid(ballot) => (member.highest, member.running) = (ballot, None),
            Step::Chosen(entry) => {
                let epoch = member.epoch;
                member.catch_up(epoch + 1);
                self.known = self.known.max(epoch + 1);
                self.record(epoch, entry);
            }
        }
    }

    fn record(&mut self, epoch: usize, chosen: Entry) {
        match self.log.get(epoch) {
            Some(&first) => self.disagreed |= first != chosen,
            None => self.log.push(chosen),
        }
    }
}

impl Attempt {
    fn hold(&mut self, voter: usize, reply: Reply<Entry>) {
        let message = (voter, reply);
        if !self.replies.contains(&message) {
            self.replies.push(message);
            self.replies.sort_by_key(|(voter, reply)| match reply {
                Reply::Promised { .. } => (*voter, 0, Ballot::ZERO),
                Reply::Accepted { .. } => (*voter, 1, Ballot::ZERO),
                Reply::Refused { promised, .. } => (*voter, 2, *promised),
            });
        }
    }
}

impl Model for Metadata {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![State::default()]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        for (proposer, &(node, _)) in self.proposers.iter().enumerate() {
            let node = index(node);
            let epoch = state.members[node].epoch;
            if state.attempts.len() < self.attempts.into() && epoch < self.epochs {
                actions.push(Action::Propose { proposer });
                actions.extend((epoch < state.known).then_some(Action::CatchUp { node }));
            }
        }
        for (attempt, sent) in state.attempts.iter().enumerate() {
            let is_awaited = self.is_awaited(state, attempt);
            for voter in sent.voters.chars().map(index).filter(|&v| self.may_vote(&state.members[v], sent)) {
                for nth in 0..sent.requests.len() {
                    actions.push(Action::Request { attempt, nth, voter, is_heard: false });
                    if is_awaited && !self.late_replies {
                        actions.push(Action::Request { attempt, nth, voter, is_heard: true });
                    }
                }
            }
            if is_awaited {
                actions.extend((0..sent.replies.len()).map(|nth| Action::Reply { attempt, nth }));
            }
        }
        if state.restarts < self.restarts {
            actions.extend((0..state.members.len()).map(|node| Action::Restart { node }));
        }
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        let mut state = before.clone();
        match action {
            Action::Propose { proposer } => self.propose(&mut state, self.proposers[proposer]),
            Action::Request { attempt, nth, voter, is_heard } => {
                let reply = self.vote(&mut state, attempt, nth, voter);
                if is_heard {
                    state.hear(before.attempts[attempt].node, voter, reply);
                } else if self.late_replies {
                    state.attempts[attempt].hold(voter, reply);
                }
            }
            Action::Reply { attempt, nth } => {
                let (voter, reply) = before.attempts[attempt].replies[nth].clone();
                state.hear(before.attempts[attempt].node, voter, reply);
            }
            Action::CatchUp { node } => state.members[node].catch_up(before.known),
            Action::Restart { node } => {
                let Member { epoch, stored, .. } = before.members[node].clone();
                state.members[node] = Member { epoch, acceptor: stored.clone(), stored, ..Member::default() };
                // A restart that loses nothing is not worth spending.
                state.restarts += u8::from(state != *before);
            }
        }
        self.tidy(&mut state);
        (state != *before).then_some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(AGREEMENT, |_, state: &State| !state.disagreed),
            Property::sometimes("the last attempt decides the last epoch", |model: &Self, state: &State| {
                state.known == model.epochs && state.log[state.known - 1].attempt + 1 == model.attempts
            }),
            Property::sometimes("an attempt carries on another's value", |_, state: &State| {
                state.attempts.iter().zip(0..).any(|(sent, attempt)| {
                    matches!(sent.requests.last(), Some(Request::Accept(p)) if p.value.attempt != attempt)
                })
            }),
        ]
    }
}
