//! Node links: lasting connections that carry many requests at once, written in batches.
//!
//! Each core dials its own, when it first needs them, so a request crosses no threads on its way.

mod calls;
mod inbound;
mod message;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

pub(crate) use calls::{Call, Calls, DEADLINE, Event, LOCAL, LinkId};
use gyre_ring::HostId;
pub(crate) use inbound::{Caller, serve};
pub(crate) use message::{Answer, Control, Envelope, Lane, Reply, Request, Ticket};
use message::{Hello, MAGIC, append, invalid, receive, send};
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::Metadata;
use crate::core::Core;
use crate::wire::{Inbox, Outbox};

const GREETING: Duration = Duration::from_secs(5);
/// A peer that takes nothing for so long is passed over rather than waited for.
const STALL: Duration = Duration::from_secs(2);

/// Another node: a member, or whoever has an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Peer {
    pub address: SocketAddr,
    pub id: Option<HostId>,
}

#[derive(Default)]
pub(crate) struct Links {
    open: RefCell<BTreeMap<(Peer, Lane), Rc<Link>>>,
    dialled: Cell<LinkId>,
}

pub(crate) struct Link {
    id: LinkId,
    outbox: Rc<Outbox>,
    dialled: Instant,
    greeted: Cell<bool>,
    closed: Cell<bool>,
    close: Notify,
}

impl Link {
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.get()
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.outbox.has_room()
    }

    /// Waits until the peer has answered the greeting, or will not.
    pub async fn is_ready(&self) -> bool {
        while !self.greeted.get() && !self.is_closed() && !self.is_stalled() {
            sleep(Duration::from_millis(1)).await;
        }
        self.greeted.get() && !self.is_closed() && self.has_room()
    }

    /// Whether it is no use to wait for room.
    pub fn is_stalled(&self) -> bool {
        if self.greeted.get() { self.outbox.is_stalled(STALL) } else { self.dialled.elapsed() > STALL }
    }

    #[inline]
    pub fn call(&self, call: &Call, tag: u16, under: &Metadata, request: &Request) {
        self.send(call.expect(tag, self.id), under, request);
    }

    #[inline]
    pub fn send(&self, ticket: Ticket, under: &Metadata, body: &Request) {
        send(&self.outbox, &Envelope { cluster: under.cluster, epoch: under.epoch, ticket, body });
    }
}

impl Core {
    /// A link that can be used at once. If the peer turns out not to be there, its calls are lost.
    pub(crate) fn link(self: &Rc<Self>, peer: Peer, lane: Lane) -> Rc<Link> {
        let mut open = self.links.open.borrow_mut();
        let link = open.entry((peer, lane)).or_insert_with(|| {
            self.links.dialled.update(|last| last + 1);
            let link = Rc::new(Link {
                id: self.links.dialled.get(),
                outbox: Outbox::new(&self.memory),
                dialled: Instant::now(),
                greeted: Cell::new(false),
                closed: Cell::new(false),
                close: Notify::new(),
            });
            tokio::task::spawn_local(self.clone().keep_link(peer, lane, link.clone()));
            link
        });
        link.clone()
    }

    /// Sends one control request. `None` if no reply came in time.
    pub(crate) async fn ask(
        self: &Rc<Self>,
        peer: Peer,
        under: &Metadata,
        control: Control,
        patience: Duration,
    ) -> Option<Reply> {
        if peer.id == Some(self.node.id) {
            return Some(Box::pin(self.answer(peer, (under.cluster, under.epoch), control)).await);
        }
        let lane = if matches!(control, Control::Export(_) | Control::Pull(_) | Control::Repair(_)) {
            Lane::Bulk
        } else {
            Lane::Control
        };
        let call = self.calls.open(patience);
        self.link(peer, lane).call(&call, 0, under, &Request::Control(Box::new(control)));
        loop {
            match call.next().await {
                Event::Reply(_, reply) => return Some(reply),
                Event::Slow => {}
                Event::Lost(_) | Event::Over => return None,
            }
        }
    }

    /// Frees those who wait for a node that is down.
    pub(crate) fn close_links(&self, to: HostId) {
        let open = self.links.open.borrow();
        open.iter()
            .filter(|((peer, _), _)| peer.id == Some(to))
            .for_each(|(_, link)| link.close.notify_one());
    }

    async fn keep_link(self: Rc<Self>, peer: Peer, lane: Lane, link: Rc<Link>) {
        let ending = tokio::select! {
            biased;
            () = link.close.notified() => None,
            Err(error) = self.use_link(peer, &link) => Some(error),
        };
        link.closed.set(true);
        self.links.open.borrow_mut().remove(&(peer, lane));
        self.calls.lose(link.id);
        let (Some(error), Some(id)) = (ending, peer.id) else { return };
        tracing::debug!("the link to {} ended: {error}", peer.address);
        if !link.greeted.get() {
            return self.node.suspect(id);
        }
        // Dialling again tells a dead node from a broken connection, long before gossip would.
        sleep(Duration::from_millis(20)).await;
        if self.node.view().metadata.members.contains_key(&id) {
            self.link(peer, Lane::Control);
        }
    }

    async fn use_link(&self, peer: Peer, link: &Link) -> io::Result<()> {
        let (mut inbox, writer) = timeout(GREETING, async {
            let mut stream = self.node.host.connect(peer.address).await?;
            let hello = Hello {
                magic: MAGIC,
                from: self.node.id,
                address: self.node.addresses.link,
                lineage: self.node.view().metadata.lineage().collect(),
                to: peer.id,
            };
            let mut bytes = Vec::new();
            append(&mut bytes, &hello);
            stream.writer.write_all(&bytes).await?;
            let mut inbox = Inbox::new(stream.reader);
            match receive(&mut inbox).await? {
                true => Ok((inbox, stream.writer)),
                false => Err(invalid("another node has that address now")),
            }
        })
        .await??;
        link.greeted.set(true);
        let replies = async {
            loop {
                let Envelope { ticket, body, .. } = receive(&mut inbox).await?;
                self.calls.deliver(link.id, ticket, body);
            }
        };
        tokio::select! {
            biased;
            ended = replies => ended,
            ended = link.outbox.send_to(writer) => ended,
        }
    }
}
