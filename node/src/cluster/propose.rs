//! Gets the voters to choose the next epoch, and tells everybody of it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use gyre_ring::Shortfall;
use gyre_ring::paxos::{Ballot, Proposer, Request, Step};
use tokio::time::{Instant, sleep, timeout};

use super::{Edit, Entry, Member, Metadata, View};
use crate::core::{Core, detached};
use crate::error::RequestError;
use crate::link::{Answer, Control, DEADLINE, Peer, Reply};

const VOTE: Duration = Duration::from_secs(4);
/// How long a change waits for all nodes that are up to know of it. The rest catch up when they are asked.
const SPREAD: Duration = Duration::from_secs(2);

/// How often a proposer that cannot store an epoch looks whether it may try again.
const FAILING: Duration = Duration::from_millis(100);

/// How one ballot ended.
enum Round {
    Chosen(Entry),
    /// This voter knows the outcome already.
    Behind(Peer),
    Outbid(Ballot),
    TooFew(Shortfall),
}

impl Core {
    /// Makes the edits that `decide` wants the next epoch. If another entry wins that epoch, `decide`
    /// is asked again. It refuses by returning an error, and does nothing by returning no edits.
    pub(crate) async fn propose<T>(
        self: &Rc<Self>,
        mut decide: impl FnMut(&Arc<View>) -> Result<(Vec<Edit>, T), RequestError>,
    ) -> Result<T, RequestError> {
        let deadline = Instant::now() + DEADLINE;
        let turn = timeout(DEADLINE, self.node.ledger.proposing.lock()).await;
        let turn = turn.map_err(|_| RequestError::Contended)?;
        let (id, mut refreshed, mut rounds) = (self.node.host.random(), false, 0);
        loop {
            let view = self.node.view();
            let metadata = &view.metadata;
            let (edits, result) = match decide(&view) {
                Ok((edits, result)) if !edits.is_empty() => (edits, result),
                // This node may be behind, and its answer out of date.
                _ if !std::mem::replace(&mut refreshed, true) => {
                    self.refresh().await;
                    continue;
                }
                outcome => return outcome.map(|(_, result)| result),
            };
            let (entry, mut ballot, mut offered) = (Entry { id, edits }, Ballot::ZERO, false);
            while self.position().1 == metadata.epoch {
                let unsure = |offered, error| if offered { RequestError::Undecided } else { error };
                if Instant::now() > deadline {
                    return Err(unsure(offered, RequestError::Contended));
                }
                if self.node.ledger.is_failing() {
                    sleep(FAILING).await;
                    continue;
                }
                ballot = ballot.next(self.node.id);
                match self.round(metadata, ballot, &entry, &mut offered).await {
                    Round::Chosen(chosen) => {
                        let next = Arc::new(metadata.after(&chosen));
                        let core = self.clone();
                        let spread = async move {
                            _ = tokio::join!(biased; core.adopt(next.clone()), core.announce(&next, chosen))
                        };
                        detached(spread).await;
                    }
                    Round::Behind(voter) => self.catch_up(voter, metadata.epoch.next()).await,
                    Round::Outbid(higher) => {
                        (ballot, rounds) = (higher, rounds + 1);
                        let pause = self.node.host.random() as u64 % (4 << rounds.min(7));
                        sleep(Duration::from_millis(pause)).await;
                    }
                    Round::TooFew(count) => return Err(unsure(offered, RequestError::NoMajority(count))),
                }
            }
            let now = self.node.view().metadata.clone();
            if now.recent.contains(&id) {
                drop(turn);
                return Ok(result);
            }
            if offered && now.epoch.0 - metadata.epoch.0 > now.recent.len() as u64 {
                return Err(RequestError::Undecided);
            }
        }
    }

    /// Sets `offered` once a voter may have accepted `entry`.
    async fn round(
        self: &Rc<Self>,
        metadata: &Metadata,
        ballot: Ballot,
        entry: &Entry,
        offered: &mut bool,
    ) -> Round {
        let (mut proposer, mut request) = Proposer::new(ballot, &metadata.voters, entry.clone());
        'phases: loop {
            *offered |= matches!(&request, Request::Accept(proposal) if proposal.value.id == entry.id);
            let vote = Control::Vote(request);
            let mut replies = self.ask_each(voters(metadata), metadata, &vote, VOTE);
            let mut count = Shortfall { required: metadata.voters.len() / 2 + 1, received: 0 };
            while let Some((voter, reply)) = replies.next().await {
                if matches!(reply, Some(Reply::Stale)) {
                    return Round::Behind(voter.peer());
                }
                let Some(Answer::Vote(reply)) = reply.and_then(Reply::into_answer) else { continue };
                match proposer.step(voter.node.id, reply) {
                    Step::Wait => count.received += 1,
                    Step::Send(next) => {
                        request = next;
                        continue 'phases;
                    }
                    Step::Chosen(entry) => return Round::Chosen(entry),
                    Step::Outbid(higher) => return Round::Outbid(higher),
                }
            }
            return Round::TooFew(count);
        }
    }

    /// Tells the members that are up of the entry that made `metadata`, and those that it drops.
    async fn announce(self: &Rc<Self>, metadata: &Metadata, entry: Entry) {
        let known = self.node.view().metadata.clone();
        let dropped = known.members.values().filter(|member| !metadata.members.contains_key(&member.node.id));
        let others = metadata.members.values().chain(dropped);
        let others =
            others.filter(|member| member.node.id != self.node.id && self.node.is_up(member.node.id));
        self.ask_each(others, metadata, &Control::Decided(entry), SPREAD).count().await;
    }

    /// Learns the newest epoch that a majority of the voters knows, if one answers.
    pub(crate) async fn refresh(self: &Rc<Self>) {
        let metadata = self.node.view().metadata.clone();
        let fetches: FuturesUnordered<_> = voters(&metadata).map(|voter| self.fetch(voter.peer())).collect();
        fetches
            .filter(|&answered| std::future::ready(answered))
            .take(metadata.voters.len() / 2 + 1)
            .count()
            .await;
    }

    /// The replies come as they arrive.
    pub(crate) fn ask_each<'a>(
        self: &'a Rc<Self>,
        members: impl Iterator<Item = &'a Member>,
        under: &'a Metadata,
        control: &'a Control,
        patience: Duration,
    ) -> FuturesUnordered<impl Future<Output = (&'a Member, Option<Reply>)>> {
        let ask = move |member: &'a Member| async move {
            (member, self.ask(member.peer(), under, control.clone(), patience).await)
        };
        members.map(ask).collect()
    }
}

pub(super) fn voters(metadata: &Metadata) -> impl Iterator<Item = &Member> {
    metadata.voters.iter().filter_map(|id| metadata.members.get(id))
}
