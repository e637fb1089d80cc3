//! Answers the control requests of other nodes, and votes.

use std::rc::Rc;
use std::sync::Arc;

use bincode::{Decode, Encode};
use gyre_ring::paxos::{self, Acceptor};
use gyre_storage::Record;

use super::{ClusterId, Entry, Epoch};
use crate::core::{Core, detached};
use crate::host::Priority;
use crate::link::{Answer, Control, Peer, Reply};
use crate::node::Node;

/// What a voter has promised and accepted for the epoch after `position`.
#[derive(Clone, Default, Encode, Decode)]
pub(super) struct Vote {
    position: (ClusterId, Epoch),
    acceptor: Acceptor<Entry>,
}

impl Record for Vote {
    const FILE: &'static str = "vote";
    const VERSION: u8 = 1;
}

impl Core {
    /// `position` is that of the sender.
    pub(crate) async fn answer(
        self: &Rc<Self>,
        peer: Peer,
        position: (ClusterId, Epoch),
        control: Control,
    ) -> Reply {
        let (cluster, epoch) = position;
        let own = self.node.view().metadata.clone();
        match &control {
            Control::Probe if own.cluster == ClusterId::NONE => {
                return Answer::Alone(self.node.config.join.clone()).into();
            }
            Control::Identify => return Answer::Identity(self.node.id).into(),
            Control::Time => return Answer::Time(self.node.host.now_micros()).into(),
            Control::Probe => return Answer::Metadata(own).into(),
            Control::Decided(entry) if (own.cluster, own.epoch.next()) == position => {
                self.adopt(Arc::new(own.after(entry))).await;
            }
            _ => {}
        }
        if epoch > self.position().1 {
            self.catch_up(peer, epoch).await;
        }
        match control {
            Control::Fetch => {
                // A request may have been refused for an epoch that is not published yet.
                if self.position().1 <= epoch {
                    self.settled().await;
                }
                let own = self.node.view().metadata.clone();
                if own.epoch > epoch { Answer::Metadata(own).into() } else { Reply::Done }
            }
            _ if self.position().1 < epoch => Reply::Failed("it could not catch up with the cluster".into()),
            _ if self.position().0 != cluster => Reply::Stale,
            Control::Probe | Control::Identify | Control::Time | Control::Decided(_) => Reply::Done,
            Control::Vote(request) => detached(vote(self.node.clone(), position, request)).await,
            Control::Accepted => {
                let vote = self.node.ledger.vote.lock().await;
                Answer::Accepted(vote.acceptor.accepted().filter(|_| vote.position == position).cloned())
                    .into()
            }
            Control::Report => {
                self.settled().await;
                Answer::Report(self.node.report()).into()
            }
            Control::Health => Answer::Health(self.health().await).into(),
            Control::Activity => Answer::Activity(self.totals().await).into(),
            Control::Settle(needed) => Answer::Settled(self.settle(needed).await).into(),
            Control::Repair(step) => self.take_repair_step(peer.id, epoch, step).await,
            Control::Export(order) => self.export(peer, order).await,
            Control::Sightings => Answer::Sightings(self.node.sightings().await).into(),
            Control::Points(measure, most) => {
                Answer::Points(self.node.points(measure, most as usize).await).into()
            }
            Control::Traces(table, read) => self.traces_for_peer(&table, &read),
            Control::Pull(stream) => self.pull(peer, stream).await,
        }
    }
}

async fn vote(node: Arc<Node>, position: (ClusterId, Epoch), request: paxos::Request<Entry>) -> Reply {
    let mut vote = node.ledger.vote.lock().await;
    // An earlier vote may be forgotten only because its outcome is stored.
    let metadata = node.view().metadata.clone();
    if (metadata.cluster, metadata.epoch) != position {
        return Reply::Stale;
    }
    if vote.position != position {
        *vote = Vote { position, acceptor: Acceptor::default() };
    }
    let stored = vote.acceptor.handle(request).store_async(async |acceptor| {
        let (vote, disk) = (Vote { position, acceptor: acceptor.clone() }, node.host.disk());
        node.offload(Priority::Urgent, move |_| vote.save(&*disk)).await
    });
    match stored.await {
        Ok(reply) => Answer::Vote(reply).into(),
        Err(error) => node.failure(&error),
    }
}
