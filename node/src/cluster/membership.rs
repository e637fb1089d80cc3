//! A node's life in its cluster: founding or finding it, being let in, coming back, and leaving.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use gyre_ring::plan_tokens;
use tokio::time::{Instant, sleep, timeout};

use super::propose::voters;
use super::{ClusterId, Edit, Member, Metadata, View};
use crate::core::Core;
use crate::error::{NodeError, RequestError};
use crate::link::{Answer, Control, Peer, Reply};
use crate::movement::{Action, Refusal, State, Task};
use crate::node::Phase;

const RETRY: Duration = Duration::from_millis(100);
const PROBE: Duration = Duration::from_secs(2);
/// How long a node that starts waits to hear from all its peers.
const ROLL_CALL: Duration = Duration::from_secs(1);
/// A node that has waited so long says what for, and says so again ever more rarely.
const QUIET: Duration = Duration::from_secs(5);

/// Runs until the node has left its cluster, or cannot be part of it.
pub(crate) async fn take_part(core: &Rc<Core>) -> Result<(), NodeError> {
    let node = &core.node;
    if node.view().metadata.cluster == ClusterId::NONE {
        core.find_cluster().await?;
    } else {
        let metadata = node.view().metadata.clone();
        let peers = metadata.members.values().filter(|member| member.node.id != node.id);
        let _ = timeout(ROLL_CALL, join_all(peers.map(|member| core.check_on(member)))).await;
    }
    if node.view().metadata.removed.contains(&node.id) {
        let _ = timeout(QUIET, core.hand_over()).await;
        return Err(NodeError::Removed(node.id));
    }
    core.check_clock().await;
    core.spawn(async |core| core.watch_clock().await);
    core.spawn(async |core| core.node.shelve_hints_when_due().await);
    core.spawn(async |core| core.deliver_hints_when_due().await);
    core.spawn(async |core| core.replay_when_due().await);
    core.spawn(async |core| core.repair_when_due().await);
    core.spawn(async |core| core.clear_when_due().await);
    core.spawn(async |core| core.heal_when_due().await);
    core.spawn(async |core| core.node.scrub().await);
    tokio::select! {
        biased;
        ending = core.live() => ending,
        never = core.probe_the_down() => never,
        never = core.carry_on_changes() => never,
        never = core.copy_when_due() => never,
        never = node.sweep_when_due() => never,
    }
}

/// Says why a node is waiting, once that has gone on for a while.
struct Waiting {
    since: Instant,
    quiet: Duration,
}

impl Waiting {
    fn new() -> Self {
        Self { since: Instant::now(), quiet: QUIET }
    }

    async fn pause(&mut self, reason: impl std::fmt::Display) {
        if self.since.elapsed() > self.quiet {
            self.quiet *= 2;
            tracing::warn!("{reason}");
        }
        sleep(RETRY).await;
    }
}

impl Core {
    async fn live(self: &Rc<Self>) -> Result<(), NodeError> {
        let node = &self.node;
        if node.view().me.is_none() {
            self.apply().await?;
        }
        let serve = async {
            let shown = || node.view().shown().any(|(_, shown)| shown.id == node.id).then_some(());
            // It may be the only one to know that it was let in, and nobody listens to a stranger's gossip.
            while timeout(QUIET, node.until(shown)).await.is_err() {
                self.refresh().await;
            }
            node.enter(Phase::Serving);
            node.until(|| {
                node.view().metadata.joined().any(|member| member.node.id == node.id).then_some(())
            })
            .await;
            node.enter(Phase::Ready);
        };
        let stay = async {
            if let Err(twin) = self.check_for_twin().await {
                return twin;
            }
            tokio::join!(biased; serve, self.tell_addresses());
            node.until(|| self.other_address().map(NodeError::Twin)).await
        };
        let last = tokio::select! {
            biased;
            view = node.until(|| Some(node.view()).filter(|view| view.me.is_none())) => view.metadata.clone(),
            twin = stay => return Err(twin),
        };
        match last
            .tasks
            .iter()
            .rfind(|task| task.action.concerns(node.id))
            .map(|task| (&task.action, &task.state))
        {
            Some((Action::Decommission(_), _)) => {
                self.hand_over().await;
                let _ = timeout(QUIET, self.pass_on_duties()).await;
                Ok(())
            }
            _ if last.removed.contains(&node.id) => Err(NodeError::Removed(node.id)),
            Some((_, State::Failed(reason))) => Err(NodeError::NotAdmitted(reason.clone())),
            _ => Err(NodeError::NotAdmitted("its join was cancelled".into())),
        }
    }

    /// Takes the cluster of any node in `--join`. If there is none, only the first in the list may
    /// found one, and only once all the others have said that they have none and the same list.
    async fn find_cluster(self: &Rc<Self>) -> Result<(), NodeError> {
        let (list, own) = (&self.node.config.join, self.node.addresses.link);
        let mut waiting = Waiting::new();
        while self.position().0 == ClusterId::NONE {
            let nothing = Metadata::default();
            let probe = async |&address: &SocketAddr| {
                let reply = self.ask(Peer { address, id: None }, &nothing, Control::Probe, PROBE).await;
                (address, reply.and_then(Reply::into_answer))
            };
            let (mut found, mut obstacles) = (None::<Arc<Metadata>>, Vec::new());
            for (address, answer) in join_all(list.iter().filter(|&&address| address != own).map(probe)).await
            {
                match answer {
                    Some(Answer::Metadata(metadata)) => found = found.or(Some(metadata)),
                    Some(Answer::Alone(theirs)) if theirs == *list => {}
                    Some(_) => obstacles.push(format!("{address} has no cluster and another --join list")),
                    None => obstacles.push(format!("{address} does not answer")),
                }
            }
            let may_found =
                list.first().is_none_or(|&first| first == own) && self.node.config.replace.is_none();
            if found.is_none() && may_found && obstacles.is_empty() {
                found = Some(Arc::new(self.found()?));
            }
            match found {
                Some(metadata) => self.adopt(metadata).await,
                None if obstacles.is_empty() => obstacles.push("no listed node has one yet".into()),
                None => {}
            }
            if self.position().0 == ClusterId::NONE {
                waiting.pause(format_args!("waiting for a cluster to join: {}", obstacles.join("; "))).await;
            }
        }
        Ok(())
    }

    fn found(&self) -> Result<Metadata, NodeError> {
        let wanted = vec![self.node.config.describe(self.node.id)];
        let node = plan_tokens(&[], wanted).pop().filter(|node| !node.tokens.is_empty());
        let node = node.ok_or(NodeError::WeightlessFounder)?;
        let founder = Member { node, addresses: self.node.addresses, joined: true };
        Ok(Metadata::founded(ClusterId::new(self.node.host.random()), founder))
    }

    /// Becomes a member whose join is queued.
    async fn apply(self: &Rc<Self>) -> Result<(), NodeError> {
        if self.node.config.join.is_empty() {
            let reason = "its last join did not finish; give --join to try again, or empty the directory";
            return Err(NodeError::NotAdmitted(reason.into()));
        }
        let mut waiting = Waiting::new();
        loop {
            match self.propose(|view| Ok((self.application(view)?, ()))).await {
                Ok(()) => return Ok(()),
                Err(RequestError::Refused(refusal)) if !matches!(refusal, Refusal::StillJoining(_)) => {
                    return Err(NodeError::NotAdmitted(refusal.to_string()));
                }
                Err(error) => waiting.pause(format_args!("waiting to join: {error}")).await,
            }
            // The voters that this node knows may have been replaced.
            let listed = self.node.config.join.iter().filter(|&&address| address != self.node.addresses.link);
            join_all(listed.map(|&address| self.fetch(Peer { address, id: None }))).await;
        }
    }

    fn application(&self, view: &View) -> Result<Vec<Edit>, Refusal> {
        let (metadata, config, id) = (&view.metadata, &self.node.config, self.node.id);
        if view.me.is_some() {
            return Ok(Vec::new());
        }
        let dead = config.replace.as_deref().map(|name| metadata.find(name)).transpose()?;
        let is_rival =
            |member: &&Member| member.addresses.link == self.node.addresses.link && Some(*member) != dead;
        match metadata.members.values().find(is_rival).or(dead.filter(|dead| !dead.joined)) {
            Some(rival) if rival.joined => {
                return Err(Refusal::AddressInUse { name: rival.name(), id: rival.node.id });
            }
            Some(rival) => return Err(Refusal::StillJoining(rival.name())),
            None => {}
        }
        let (node, action) = match dead {
            None => (config.describe(id), Action::Join(id)),
            Some(dead) => {
                let action =
                    Action::Replace { node: id, dead: dead.node.id, accept_loss: config.accept_loss };
                (config.describe_like(id, &dead.node), action)
            }
        };
        let member = Member { node, addresses: self.node.addresses, joined: false };
        let mut with_it = Metadata::clone(metadata);
        with_it.members.insert(id, member.clone());
        Ok(vec![Edit::PutMember(member), Edit::PutTask(Task::queued(&with_it, action))])
    }

    /// Where the cluster takes this node to be, if that is not here.
    fn other_address(&self) -> Option<SocketAddr> {
        let known = self.node.view().metadata.members.get(&self.node.id)?.addresses.link;
        (known != self.node.addresses.link).then_some(known)
    }

    /// Two nodes that run on copies of one directory would each count as the same replica.
    async fn check_for_twin(self: &Rc<Self>) -> Result<(), NodeError> {
        let Some(address) = self.other_address() else { return Ok(()) };
        let reply =
            self.ask(Peer { address, id: None }, &Metadata::default(), Control::Identify, PROBE).await;
        match reply.and_then(Reply::into_answer) {
            Some(Answer::Identity(id)) if id == self.node.id => Err(NodeError::Twin(address)),
            _ => Ok(()),
        }
    }

    /// Records that the node has come back on another address or port.
    async fn tell_addresses(self: &Rc<Self>) {
        let addresses = self.node.addresses;
        let moved = |view: &View| {
            let stale =
                view.metadata.members.get(&self.node.id).filter(|member| member.addresses != addresses);
            stale.map(|member| Edit::PutMember(Member { addresses, ..member.clone() }))
        };
        let mut waiting = Waiting::new();
        while moved(&self.node.view()).is_some() {
            if let Err(error) = self.propose(|view| Ok((moved(view).into_iter().collect(), ()))).await {
                waiting
                    .pause(format_args!("cannot tell the cluster of this node's new address yet: {error}"))
                    .await;
            }
        }
    }

    /// What is left of these is made up for by the other holders of the batches, and by repair.
    async fn pass_on_duties(self: &Rc<Self>) {
        while !self.node.agreement.is_idle() {
            sleep(RETRY).await;
        }
        self.replay_batches(Duration::ZERO).await;
        self.node.shelve_hints().await;
        self.deliver_hints().await;
    }

    /// Waits until a majority of the voters has the epoch that drops this node, which nobody else may know.
    async fn hand_over(self: &Rc<Self>) {
        let mut waiting = Waiting::new();
        loop {
            let metadata = self.node.view().metadata.clone();
            let replies = self.ask_each(voters(&metadata), &metadata, &Control::Report, PROBE);
            let current =
                replies.filter(|(_, reply)| std::future::ready(matches!(reply, Some(Reply::Answer(_)))));
            if 2 * current.count().await > metadata.voters.len() {
                return;
            }
            waiting.pause("waiting for the voting nodes to learn that this node has left").await;
            self.refresh().await;
        }
    }
}
