//! Reads one page from as many replicas as a level needs, and leaves them agreeing on it.
//!
//! If this node is a replica, it reads its own page first and sends the others only the digest.
//! A merged page ends where the shortest answer ends, and the query asks on from there, so no
//! row is returned on the word of too few (CASSANDRA-8933).

use std::rc::Rc;

use gyre_ring::{Consistency, HostId, NodeIndex, Shortfall, Token};
use gyre_storage::{Page, Position, Read, Scope};
use smallvec::SmallVec;

use super::quorum::{Nodes, Quorum};
use super::write::{Delivery, Origin};
use super::{ATTEMPTS, Target, tag_of};
use crate::cluster::Layout;
use crate::core::{Core, Routes};
use crate::error::{RequestError, Unfinished};
use crate::link::{DEADLINE, Event, Reply, Request};
use crate::memory::Lease;
use crate::planted::Fault;
use crate::trace;

const LEAST_ALLOWANCE: usize = 8 << 10;
const SCAN_ALLOWANCE: usize = 384 << 10;

/// Why one attempt gave no page.
enum Setback {
    Stale(NodeIndex),
    /// A replica could not be repaired, or was lost during that. Others may do.
    Unrepaired(NodeIndex, Unfinished),
    Final(RequestError),
}

impl From<RequestError> for Setback {
    fn from(error: RequestError) -> Self {
        Self::Final(error)
    }
}

impl Core {
    #[inline]
    pub(crate) fn note_page(&self, page: &Page) {
        self.page_hint.update(|hint| page.size().max(hint - hint / 16));
    }

    #[inline]
    pub(crate) async fn read(
        self: &Rc<Self>,
        target: Target<'_>,
        read: &Read,
        level: Consistency,
    ) -> Result<Page, RequestError> {
        let (mut unfinished, mut shunned) = (None, Vec::new());
        for _ in 0..ATTEMPTS {
            let routes = self.routes();
            let route = routes.route(target)?;
            let alone = matches!(level, Consistency::One | Consistency::LocalOne);
            let layouts = &route.spread.layouts;
            let layouts = if alone { &layouts[..1] } else { &layouts[..] };
            let mut read = Read { table: route.storage, ..read.clone() };
            let (token, rest) = keep_to_one_range(&mut read, layouts);
            let mut quorum = Quorum::new(&routes.view, layouts, token, level);
            match self.attempt(&routes, &read, &mut quorum, level, &shunned).await {
                Ok(mut page) => {
                    page.resume = page.resume.or(rest);
                    return Ok(page);
                }
                Err(Setback::Stale(replica)) => Box::pin(self.heed(&routes, replica)).await,
                Err(Setback::Unrepaired(replica, cause)) => {
                    shunned.push(routes.view.id_of(replica));
                    unfinished = Some(cause);
                }
                Err(Setback::Final(RequestError::Unavailable { .. })) if unfinished.is_some() => break,
                Err(Setback::Final(error)) => return Err(error),
            }
        }
        Err(RequestError::Read(unfinished.unwrap_or(Unfinished::unanswered(level))))
    }

    #[inline]
    async fn attempt(
        self: &Rc<Self>,
        routes: &Routes,
        read: &Read,
        quorum: &mut Quorum<'_>,
        level: Consistency,
        shunned: &[HostId],
    ) -> Result<Page, Setback> {
        let mut live = quorum.replicas();
        live.retain(|&mut replica| {
            routes.is_up(replica) && shunned.iter().all(|&id| id != routes.view.id_of(replica))
        });
        if let Some(count) = quorum.shortfall_of(&live) {
            return Err(RequestError::Unavailable { level, count }.into());
        }
        let (mut own, mut failure) = (None, None);
        // A replica that is in one ring only would be repaired by every read while data moves.
        if let Some(me) =
            routes.view.me.filter(|&me| quorum.is_in_every_ring(me) && quorum.wants(me) && live.contains(&me))
        {
            live.retain(|replica| *replica != me);
            match self.read_locally(routes.view.metadata.epoch, read).await {
                Reply::Page(page) => {
                    trace::note(|| format!("Read {} bytes from this node's own replica", page.size()));
                    quorum.record(me);
                    if quorum.shortfall().is_none() {
                        return Ok(page);
                    }
                    own = Some(page);
                }
                Reply::Failed(cause) | Reply::Declined(cause) => failure = Some(cause),
                _ => return Err(Setback::Stale(me)),
            }
        }
        let gathering = Gathering { core: self, routes, read, level, own, spare: live, failure };
        Box::pin(gathering.run(quorum)).await
    }
}

/// Cuts a scan where its replicas change. Returns its first token, and where to go on after the cut.
#[inline]
fn keep_to_one_range(read: &mut Read, layouts: &[Layout]) -> (Token, Option<Position>) {
    match &mut read.scope {
        Scope::Partition(key) => (key.token, None),
        Scope::Range { from, last } => {
            let token = from.key.token;
            let end = layouts.iter().map(|layout| layout.placement.run_end(token)).fold(*last, Token::min);
            let rest = end.successor().filter(|_| end < *last).map(Position::before);
            *last = end;
            (token, rest)
        }
    }
}

/// The part of a read that involves other nodes.
struct Gathering<'a> {
    core: &'a Rc<Core>,
    routes: &'a Routes,
    read: &'a Read,
    level: Consistency,
    own: Option<Page>,
    /// Live replicas that have not been asked.
    spare: Nodes,
    failure: Option<String>,
}

impl Gathering<'_> {
    async fn run(mut self, quorum: &mut Quorum<'_>) -> Result<Page, Setback> {
        let Self { core, routes, read, .. } = self;
        let (view, digest) = (&routes.view, self.own.as_ref().map(Page::digest));
        self.rank(quorum);
        let mut allowance = self.allowance();
        let mut lease = core.memory.nothing();
        let call = core.calls.open(DEADLINE);
        // Those that have answered or are expected to, and what the former said. `None` is "the same".
        let mut counted: Nodes = view.me.filter(|_| self.own.is_some()).into_iter().collect();
        let mut answers: SmallVec<[(NodeIndex, Option<Page>); 3]> =
            counted.iter().map(|&me| (me, None)).collect();
        loop {
            let (mut event, asked) = (None, self.choose(quorum, &mut counted));
            lease.reserve(lease.bytes() + 2 * allowance * asked.len() + allowance).await?;
            for replica in asked {
                trace::note(|| format!("Asking {} for the rows", view.name_of(replica)));
                if view.me == Some(replica) {
                    let reply = Box::pin(core.read_locally(view.metadata.epoch, read)).await;
                    event = Some(Event::Reply(tag_of(replica), reply));
                } else {
                    let request = Request::Read { read: read.clone(), digest, allowance: allowance as u64 };
                    routes.link(core, replica).call(&call, tag_of(replica), &view.metadata, &request);
                }
            }
            quorum.clear();
            answers.iter().for_each(|&(replica, _)| quorum.record(replica));
            // Take answers until the level is met, or until somebody else has to be asked.
            loop {
                let Some(count) = quorum.shortfall() else {
                    return self.reconcile(answers, &mut lease).await;
                };
                let (tag, reply) =
                    match if let Some(event) = event.take() { event } else { call.next().await } {
                        Event::Reply(tag, reply) => (tag, Some(reply)),
                        Event::Lost(tag) => (tag, None),
                        Event::Slow => {
                            counted.retain(|counted| answers.iter().any(|(replica, _)| replica == counted));
                            break;
                        }
                        Event::Over => {
                            let unfinished = Unfinished { level: self.level, count, failure: self.failure };
                            return Err(RequestError::Read(unfinished).into());
                        }
                    };
                let replica = routes.node_with(tag);
                trace::note(|| format!("{} {}", view.name_of(replica), Reply::in_words(reply.as_ref())));
                match reply {
                    Some(Reply::Same) if digest.is_some() => answers.push((replica, None)),
                    Some(Reply::Page(page)) if page.is_well_formed() => {
                        core.note_page(&page);
                        answers.push((replica, Some(page)));
                    }
                    Some(Reply::Stale) => return Err(Setback::Stale(replica)),
                    other => {
                        match other {
                            Some(Reply::Needs(bytes)) => {
                                allowance = self.check_size(bytes)?;
                                self.spare.insert(0, replica);
                            }
                            Some(Reply::Failed(cause) | Reply::Declined(cause)) => self.failure = Some(cause),
                            _ => {}
                        }
                        counted.retain(|counted| *counted != replica);
                        break;
                    }
                }
                quorum.record(replica);
            }
        }
    }

    /// Puts first the replicas that count in every ring, and then the nearest.
    #[inline]
    fn rank(&mut self, quorum: &Quorum) {
        let view = &self.routes.view;
        // Starting after itself, each coordinator leans on another neighbour.
        let after_me = self.spare.iter().position(|&replica| Some(replica) > view.me);
        self.spare.rotate_left(after_me.unwrap_or(0));
        self.spare.sort_by_key(|&replica| {
            (!quorum.is_in_every_ring(replica), view.me != Some(replica), !view.is_near(replica))
        });
    }

    /// The spare replicas that, with those `counted` on, meet the level or come closest.
    #[inline]
    fn choose(&mut self, quorum: &mut Quorum, counted: &mut Nodes) -> Nodes {
        quorum.clear();
        counted.iter().for_each(|&replica| quorum.record(replica));
        let before = counted.len();
        self.spare.retain(|&mut replica| {
            let wanted = quorum.wants(replica);
            if wanted {
                quorum.record(replica);
                counted.push(replica);
            }
            !wanted
        });
        Nodes::from_slice(&counted[before..])
    }

    /// The size that a peer's page probably stays under.
    #[inline]
    fn allowance(&self) -> usize {
        let likely = match (&self.own, &self.read.scope) {
            (Some(own), _) => own.size(),
            (None, Scope::Partition(_)) => self.core.page_hint.get().min(SCAN_ALLOWANCE),
            (None, Scope::Range { .. }) => SCAN_ALLOWANCE,
        };
        likely + likely / 4 + LEAST_ALLOWANCE
    }

    fn check_size(&self, bytes: u64) -> Result<usize, RequestError> {
        let limit = self.core.node.budget.result_limit();
        if bytes > limit as u64 {
            let message = format!("a row takes {bytes} bytes, and this node's --memory allows {limit}");
            return Err(RequestError::invalid(message));
        }
        Ok(bytes as usize + LEAST_ALLOWANCE)
    }

    #[inline]
    async fn reconcile(
        mut self,
        mut answers: SmallVec<[(NodeIndex, Option<Page>); 3]>,
        lease: &mut Lease,
    ) -> Result<Page, Setback> {
        let own = self.own.take().or_else(|| answers[0].1.take()).expect("a level is never met by nobody");
        if answers.iter().all(|(_, page)| page.as_ref().is_none_or(|page| *page == own)) {
            return Ok(own);
        }
        let pages: Vec<_> =
            answers.iter().map(|(node, page)| (*node, page.as_ref().unwrap_or(&own))).collect();
        lease.settle(3 * pages.iter().map(|(_, page)| page.size()).sum::<usize>());
        Box::pin(self.merge_and_repair(&pages)).await
    }

    /// What is returned must be on all these replicas first, or a later read could miss it.
    async fn merge_and_repair(&self, pages: &[(NodeIndex, &Page)]) -> Result<Page, Setback> {
        let Self { core, routes, read, level, .. } = *self;
        let merged = Page::merge(read, &pages.iter().map(|&(_, page)| page).collect::<Vec<_>>());
        let call = core.calls.open(DEADLINE);
        let (origin, mut missing) =
            (Origin { is_for_read: true, ..Origin::born(routes.view.metadata.epoch) }, Vec::new());
        for &(replica, page) in pages.iter().filter(|_| !Fault::SkipReadRepair.is_planted()) {
            for mutation in page.lacks(read, &merged) {
                core.make_room(routes, &[replica]).await;
                core.deliver(
                    routes,
                    &call,
                    replica,
                    Delivery { table: read.table, mutation: mutation.as_ref(), origin },
                );
                trace::note(|| format!("Repairing a partition on {}", routes.view.name_of(replica)));
                missing.push(replica);
            }
        }
        let count = Shortfall { required: pages.len(), received: pages.len() - 1 };
        while !missing.is_empty() {
            let (tag, failure) = match call.next().await {
                Event::Reply(tag, Reply::Done) => {
                    missing
                        .iter()
                        .rposition(|&replica| tag_of(replica) == tag)
                        .map(|at| missing.swap_remove(at));
                    continue;
                }
                Event::Slow => continue,
                Event::Reply(tag, Reply::Stale) => return Err(Setback::Stale(routes.node_with(tag))),
                Event::Reply(tag, reply) => (tag, reply.into_cause()),
                Event::Lost(tag) => (tag, None),
                Event::Over => {
                    return Err(RequestError::Read(Unfinished { level, count, failure: None }).into());
                }
            };
            return Err(Setback::Unrepaired(routes.node_with(tag), Unfinished { level, count, failure }));
        }
        Ok(merged)
    }
}
