//! Brings back peers that were taken for down.
//!
//! A peer is down once a connection to it has failed, or gossip has doubted it and it has not
//! answered. It is up again as soon as it dials this node or answers it.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;

use super::Member;
use crate::core::Core;
use crate::node::Node;

const PAUSE: Duration = Duration::from_secs(1);

impl Node {
    /// Checks on a member that has a newer epoch, or that would not gossip with this node since it does not
    /// know it. A simulator calls this in gossip's place.
    pub fn overhear(&self, peer: &Node) {
        let metadata = &self.view().metadata;
        let is_apart =
            peer.ledger.adopted() > metadata.epoch || !peer.view().metadata.members.contains_key(&self.id);
        if let Some(member) =
            metadata.members.get(&peer.id).filter(|_| is_apart && self.is_up(peer.id)).cloned()
        {
            self.handle().post(|core| core.spawn(async move |core| core.check_on(&member).await));
        }
    }
}

impl Core {
    pub(super) async fn probe_the_down(self: &Rc<Self>) -> ! {
        loop {
            self.node.until(|| (!self.node.down().is_empty()).then_some(())).await;
            tokio::time::sleep(PAUSE).await;
            let metadata = self.node.view().metadata.clone();
            let down = self.node.down();
            join_all(
                down.iter().filter_map(|id| metadata.members.get(id)).map(|member| self.check_on(member)),
            )
            .await;
        }
    }

    /// Finds out whether a member is up, and brings whichever of the two is behind up to date.
    pub(crate) async fn check_on(self: &Rc<Self>, member: &Member) {
        match self.fetch(member.peer()).await {
            true => self.node.trust(member.node.id),
            false => self.node.suspect(member.node.id),
        }
    }
}
