//! Gossip, by chitchat over the node links: who seems alive, the newest epoch, and each node's load.
//!
//! It only raises doubts and brings news. A doubted peer is asked directly before it is taken for down.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chitchat::transport::{Socket, Transport};
use chitchat::{
    Chitchat, ChitchatConfig, ChitchatId, ChitchatMessage, Deserializable, FailureDetectorConfig,
    Serializable, spawn_chitchat,
};
use gyre_ring::HostId;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{Epoch, Member};
use crate::core::Core;
use crate::link::{Lane, Request, Ticket};
use crate::node::Node;

const INTERVAL: Duration = Duration::from_secs(1);
/// A peer is doubted after about this many of its heartbeats were missed.
const PHI: f64 = 4.0;
const FORGET: Duration = Duration::from_secs(3600);
/// Messages beyond this many are dropped, as datagrams would be.
const BACKLOG: usize = 64;
/// How many nodes that gossip does not know yet are greeted in one interval.
const INTRODUCTIONS: usize = 3;
const EPOCH: &str = "epoch";
const BYTES: &str = "bytes";

type Received = (SocketAddr, ChitchatMessage);

#[derive(Default)]
pub(crate) struct Gossip {
    inbox: Mutex<Option<mpsc::Sender<Received>>>,
    loads: Mutex<BTreeMap<HostId, u64>>,
}

impl Gossip {
    pub fn deliver(&self, from: SocketAddr, mut bytes: &[u8]) {
        if let (Some(inbox), Ok(message)) = (&*self.inbox.lock(), ChitchatMessage::deserialize(&mut bytes)) {
            let _ = inbox.try_send((from, message));
        }
    }

    /// The size of a node's table files when it was last heard of.
    pub fn bytes_of(&self, node: HostId) -> Option<u64> {
        self.loads.lock().get(&node).copied()
    }
}

struct Links(Arc<Node>);

struct LinkSocket {
    node: Arc<Node>,
    inbox: mpsc::Receiver<Received>,
}

#[async_trait]
impl Transport for Links {
    async fn open(&self, _: SocketAddr) -> anyhow::Result<Box<dyn Socket>> {
        let (sender, inbox) = mpsc::channel(BACKLOG);
        *self.0.gossip.inbox.lock() = Some(sender);
        Ok(Box::new(LinkSocket { node: self.0.clone(), inbox }))
    }
}

#[async_trait]
impl Socket for LinkSocket {
    async fn send(&mut self, to: SocketAddr, message: ChitchatMessage) -> anyhow::Result<()> {
        let bytes = message.serialize_to_vec();
        self.node.handle().post(move |core| {
            let metadata = &core.node.view().metadata;
            let is_there = |member: &&Member| member.addresses.link == to && core.node.is_up(member.node.id);
            let link = metadata
                .members
                .values()
                .find(is_there)
                .map(|member| core.link(member.peer(), Lane::Control));
            if let Some(link) = link.filter(|link| link.has_room()) {
                link.send(Ticket::default(), metadata, &Request::Gossip(&bytes));
            }
        });
        Ok(())
    }

    async fn recv(&mut self) -> anyhow::Result<Received> {
        self.inbox.recv().await.ok_or_else(|| anyhow::anyhow!("the node has stopped"))
    }
}

/// What gossip knows at one moment.
#[derive(Default)]
struct News {
    live: BTreeSet<HostId>,
    epochs: BTreeMap<HostId, Epoch>,
}

impl Core {
    /// A simulator leaves this out, since chitchat's randomness takes no seed.
    pub(crate) async fn gossip(self: Rc<Self>) {
        let node = &self.node;
        let root = node.until(|| node.view().me.and(node.view().metadata.lineage().last())).await;
        let config = ChitchatConfig {
            chitchat_id: ChitchatId::new(
                node.id.to_string(),
                node.host.now_micros() as u64,
                node.addresses.link,
            ),
            cluster_id: format!("{:x}", root.0),
            gossip_interval: INTERVAL,
            listen_addr: node.addresses.link,
            seed_nodes: Vec::new(),
            failure_detector_config: FailureDetectorConfig {
                phi_threshold: PHI,
                initial_interval: INTERVAL,
                dead_node_grace_period: FORGET,
                ..FailureDetectorConfig::default()
            },
            marked_for_deletion_grace_period: FORGET,
            catchup_callback: None,
            extra_liveness_predicate: None,
        };
        let handle = spawn_chitchat(config, Vec::new(), &Links(node.clone())).await;
        let handle = handle.expect("opening the links cannot fail");
        let checking = Rc::new(std::cell::RefCell::new(BTreeSet::new()));
        loop {
            tokio::time::sleep(INTERVAL).await;
            let metadata = node.view().metadata.clone();
            let news = handle.with_chitchat(|chitchat| exchange(node, chitchat)).await;
            let peers = metadata
                .members
                .values()
                .filter(|member| member.node.id != node.id && node.is_up(member.node.id));
            let strangers = peers.clone().filter(|member| !news.live.contains(&member.node.id));
            strangers.take(INTRODUCTIONS).for_each(|member| drop(handle.gossip(member.addresses.link)));

            let ahead = peers.clone().find(|member| news.epochs.get(&member.node.id) > Some(&metadata.epoch));
            for member in peers.filter(|member| !news.live.contains(&member.node.id)).chain(ahead) {
                let (member, checking) = (member.clone(), checking.clone());
                if checking.borrow_mut().insert(member.node.id) {
                    self.spawn(async move |core| {
                        core.check_on(&member).await;
                        checking.borrow_mut().remove(&member.node.id);
                    });
                }
            }
        }
    }
}

/// Tells gossip of this node, and takes what it has heard of the others.
fn exchange(node: &Node, chitchat: &mut Chitchat) -> News {
    let own = chitchat.self_node_state();
    own.set(EPOCH, node.ledger.adopted().0);
    own.set(BYTES, node.store.usage().values().map(|usage| usage.bytes).sum::<u64>());

    let (mut news, mut loads) = (News::default(), node.gossip.loads.lock());
    for peer in chitchat.live_nodes() {
        let (Ok(id), Some(state)) = (peer.node_id.parse(), chitchat.node_state(peer)) else { continue };
        let number = |key| state.get(key).and_then(|value| value.parse().ok());
        news.live.insert(id);
        news.epochs.extend(number(EPOCH).map(|epoch| (id, Epoch(epoch))));
        loads.extend(number(BYTES).map(|bytes| (id, bytes)));
    }
    news
}
