//! Single-decree Paxos: a group of voters chooses at most one value.
//!
//! 1. A [`Proposer`] asks the voters to promise to ignore ballots below its own.
//! 2. With promises from a majority it asks them to accept a value: the one accepted under
//!    the highest ballot that any of them reported, or its own if there was none.
//! 3. A value that a majority accepted is chosen. Two majorities share a voter, so every
//!    later ballot carries that same value.
//!
//! This holds however messages are lost, repeated or reordered, on two conditions. An
//! [`Acceptor`] must not forget what it replied, so its reply is locked inside [`Unstored`]
//! until its state is stored. And a reply must reach only the proposer that asked, not a
//! later one with the same ballot. Timeouts and back-off are the caller's business.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};

use crate::HostId;

/// Orders attempts; the proposer's id keeps those of different nodes apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Ballot {
    pub round: u128,
    pub proposer: HostId,
}

impl Ballot {
    /// Below every ballot that is used.
    pub const ZERO: Ballot = Ballot { round: 0, proposer: HostId(0) };

    /// A ballot of `proposer` that beats this one.
    pub fn next(self, proposer: HostId) -> Ballot {
        Ballot { round: self.round + 1, proposer }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Proposal<V> {
    pub ballot: Ballot,
    pub value: V,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Request<V> {
    Prepare(Ballot),
    Accept(Proposal<V>),
}

/// Each reply names the `ballot` that it answers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Reply<V> {
    Promised { ballot: Ballot, accepted: Option<Proposal<V>> },
    Accepted { ballot: Ballot },
    Refused { ballot: Ballot, promised: Ballot },
}

/// All that a voter must remember about one decision.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Acceptor<V> {
    promised: Ballot,
    accepted: Option<Proposal<V>>,
}

impl<V> Default for Acceptor<V> {
    fn default() -> Self {
        Acceptor { promised: Ballot::ZERO, accepted: None }
    }
}

impl<V: Clone> Acceptor<V> {
    /// An acceptor as it was stored.
    pub fn restore(promised: Ballot, accepted: Option<Proposal<V>>) -> Self {
        let promised = accepted.as_ref().map_or(promised, |accepted| accepted.ballot.max(promised));
        Acceptor { promised, accepted }
    }

    pub fn promised(&self) -> Ballot {
        self.promised
    }

    pub fn accepted(&self) -> Option<&Proposal<V>> {
        self.accepted.as_ref()
    }

    /// Works out the answer to `request`. The acceptor changes only once that is stored, and
    /// stays borrowed until then, so that no other request is answered in between.
    pub fn handle(&mut self, request: Request<V>) -> Unstored<'_, V> {
        let (next, reply) = match request {
            // Promising a ballot only once keeps a proposer that restarted from using it again.
            Request::Prepare(ballot) if ballot > self.promised => (
                Some(Acceptor { promised: ballot, accepted: self.accepted.clone() }),
                Reply::Promised { ballot, accepted: self.accepted.clone() },
            ),
            Request::Accept(proposal) if proposal.ballot >= self.promised => {
                let ballot = proposal.ballot;
                (Some(Acceptor { promised: ballot, accepted: Some(proposal) }), Reply::Accepted { ballot })
            }
            Request::Prepare(ballot) | Request::Accept(Proposal { ballot, .. }) => {
                (None, Reply::Refused { ballot, promised: self.promised })
            }
        };
        Unstored { acceptor: self, next, reply }
    }
}

/// A reply that may not be sent yet. Dropping it is the same as losing the request.
#[must_use = "the reply is had by storing the acceptor's state"]
#[derive(Debug)]
pub struct Unstored<'a, V> {
    acceptor: &'a mut Acceptor<V>,
    next: Option<Acceptor<V>>,
    reply: Reply<V>,
}

impl<V> Unstored<'_, V> {
    /// Gives the reply once `store` has made the new state durable. A refusal stores nothing.
    pub fn store<E>(self, store: impl FnOnce(&Acceptor<V>) -> Result<(), E>) -> Result<Reply<V>, E> {
        self.next.as_ref().map(store).transpose()?;
        Ok(self.release())
    }

    /// As [`Unstored::store`], for a store that must be awaited.
    pub async fn store_async<E>(
        self,
        store: impl AsyncFnOnce(&Acceptor<V>) -> Result<(), E>,
    ) -> Result<Reply<V>, E> {
        if let Some(next) = &self.next {
            store(next).await?;
        }
        Ok(self.release())
    }

    fn release(self) -> Reply<V> {
        if let Some(next) = self.next {
            *self.acceptor = next;
        }
        self.reply
    }
}

/// What a proposer's caller does next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step<V> {
    Wait,
    /// Send this to every voter.
    Send(Request<V>),
    /// The decision, which may be another proposer's value.
    Chosen(V),
    /// This attempt is over, though its value may yet be chosen. Try again above this ballot.
    Outbid(Ballot),
}

/// One attempt, under one ballot, to have a value chosen.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proposer<V> {
    ballot: Ballot,
    voters: BTreeSet<HostId>,
    value: V,
    /// The ballot under which a voter had accepted `value`, if it is not our own.
    inherited: Option<Ballot>,
    phase: Phase,
    agreed: BTreeSet<HostId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    Preparing,
    Accepting,
    Over,
}

impl<V: Clone> Proposer<V> {
    /// The proposer, and the request to send to every voter.
    pub fn new(ballot: Ballot, voters: &[HostId], value: V) -> (Proposer<V>, Request<V>) {
        let voters = voters.iter().copied().collect();
        let (phase, agreed) = (Phase::Preparing, BTreeSet::new());
        (Proposer { ballot, voters, value, inherited: None, phase, agreed }, Request::Prepare(ballot))
    }

    /// Replies from strangers, to other ballots or to an earlier phase are ignored.
    pub fn step(&mut self, from: HostId, reply: Reply<V>) -> Step<V> {
        let (Reply::Promised { ballot, .. } | Reply::Accepted { ballot } | Reply::Refused { ballot, .. }) =
            reply;
        if ballot != self.ballot || !self.voters.contains(&from) {
            return Step::Wait;
        }
        match (self.phase, reply) {
            (Phase::Preparing, Reply::Promised { accepted, .. }) => {
                if let Some(earlier) = accepted.filter(|earlier| Some(earlier.ballot) > self.inherited) {
                    (self.inherited, self.value) = (Some(earlier.ballot), earlier.value);
                }
                if self.advance(from, Phase::Accepting) {
                    return Step::Send(Request::Accept(Proposal { ballot, value: self.value.clone() }));
                }
            }
            (Phase::Accepting, Reply::Accepted { .. }) if self.advance(from, Phase::Over) => {
                return Step::Chosen(self.value.clone());
            }
            (Phase::Preparing | Phase::Accepting, Reply::Refused { promised, .. }) => {
                let refused_a_duplicate =
                    promised == ballot && (self.phase == Phase::Accepting || self.agreed.contains(&from));
                if !refused_a_duplicate {
                    self.phase = Phase::Over;
                    return Step::Outbid(promised);
                }
            }
            _ => {}
        }
        Step::Wait
    }

    /// Counts `voter`, and enters the `next` phase if that makes a majority.
    fn advance(&mut self, voter: HostId, next: Phase) -> bool {
        self.agreed.insert(voter);
        let majority = self.agreed.len() > self.voters.len() / 2;
        if majority {
            self.agreed.clear();
            self.phase = next;
        }
        majority
    }
}
