//! Serves a link that another node has dialled.

use std::io;
use std::rc::{Rc, Weak};

use gyre_storage::MutationRef;
use tokio::time::timeout;

use super::message::{Hello, MAGIC, invalid, receive, send};
use super::{Envelope, GREETING, Peer, Reply, Request, Ticket};
use crate::cluster::{ClusterId, Epoch};
use crate::coordinator::Delivery;
use crate::core::Core;
use crate::error::NodeError;
use crate::host::Stream;
use crate::replica::Waiter;
use crate::wire::{Inbox, Outbox};

/// Where a reply goes.
pub(crate) struct Caller {
    outbox: Weak<Outbox>,
    ticket: Ticket,
}

impl Caller {
    #[inline]
    pub fn reply(self, core: &Core, body: Reply) {
        if let Some(outbox) = self.outbox.upgrade() {
            let (cluster, epoch) = core.position();
            send(&outbox, &Envelope { cluster, epoch, ticket: self.ticket, body });
        }
    }
}

pub(crate) async fn serve(core: Rc<Core>, stream: Stream) {
    let outbox = Outbox::new(&core.memory);
    let requests = async {
        let ended = converse(&core, Inbox::new(stream.reader), &outbox).await;
        if let Some(error) = ended.err().filter(|error| error.kind() == io::ErrorKind::InvalidData) {
            tracing::warn!("closed a connection to the link port: {error}");
        }
        outbox.finish();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = requests => {}
        _ = outbox.send_to(stream.writer) => {}
    }
}

async fn converse(core: &Rc<Core>, mut inbox: Inbox, outbox: &Rc<Outbox>) -> io::Result<()> {
    let hello: Hello = timeout(GREETING, receive(&mut inbox)).await??;
    if hello.magic != MAGIC {
        return Err(invalid("it is no Gyre node"));
    }
    let welcome = greet(core, &hello);
    send(outbox, &welcome);
    if !welcome {
        return Ok(());
    }
    let peer = Peer { address: hello.address, id: Some(hello.from) };
    loop {
        outbox.room().await;
        let Envelope { cluster, epoch, ticket, body } = receive(&mut inbox).await?;
        let caller = Caller { outbox: Rc::downgrade(outbox), ticket };
        match body {
            Request::Write { table, mutation, origin } => {
                let mutation =
                    MutationRef::parse(mutation).ok_or_else(|| invalid("a mutation is malformed"))?;
                core.commits.room().await;
                match level_with(core, peer, cluster, epoch).await {
                    Ok(()) => {
                        core.write_locally(epoch, Delivery { table, mutation, origin }, Waiter::Peer(caller))
                    }
                    Err(refusal) => caller.reply(core, refusal),
                }
                if let Some(stamp) = origin.stamp {
                    core.node.clock.observe(core.node.wall.micros(), mutation.key().token, stamp);
                }
            }
            Request::Read { read, digest, allowance } => match level_with(core, peer, cluster, epoch).await {
                Ok(()) => core.read_for_peer(epoch, read, digest, allowance, caller),
                Err(refusal) => caller.reply(core, refusal),
            },
            Request::Motion(motion) => {
                core.commits.room().await;
                match level_with(core, peer, cluster, epoch).await {
                    Ok(()) => core.take_motion(epoch, motion, Waiter::Peer(caller)),
                    Err(refusal) => caller.reply(core, refusal),
                }
            }
            Request::Errand(errand, expires) => match level_with(core, peer, cluster, epoch).await {
                Ok(()) => core.run_errand(*errand, expires, caller),
                Err(refusal) => caller.reply(core, refusal),
            },
            Request::Leg(leg) => match level_with(core, peer, cluster, epoch).await {
                Ok(()) => core.spawn(async move |core| caller.reply(&core, core.run_leg(*leg).await)),
                Err(refusal) => caller.reply(core, refusal),
            },
            // These never hold up the link, or two nodes could each wait to hear from the other.
            Request::Control(control) => {
                let core = core.clone();
                tokio::task::spawn_local(async move {
                    caller.reply(&core, core.answer(peer, (cluster, epoch), *control).await);
                });
            }
            Request::Gossip(bytes) => core.node.gossip.deliver(peer.address, bytes),
        }
    }
}

fn greet(core: &Core, hello: &Hello) -> bool {
    let metadata = &core.node.view().metadata;
    let related = metadata.lineage().any(|cluster| hello.lineage.contains(&cluster));
    let foreign = !related && metadata.cluster != ClusterId::NONE;
    match hello.to {
        None => true,
        Some(to) if to == core.node.id && !foreign => {
            core.node.trust(hello.from);
            true
        }
        // Drivers of that cluster would take this node's lack of data for an answer (CASSANDRA-10134).
        // A node that has ever had peers is no wiped member, and the caller is the one that is out of date.
        Some(member)
            if foreign && member != core.node.id && metadata.members.len() + metadata.removed.len() == 1 =>
        {
            core.node.end(Err(NodeError::Usurper { member, witness: hello.address }));
            false
        }
        Some(_) => false,
    }
}

/// Catches up with the sender of a request for data, if this node is behind.
#[inline]
async fn level_with(core: &Rc<Core>, peer: Peer, cluster: ClusterId, epoch: Epoch) -> Result<(), Reply> {
    if epoch > core.position().1 {
        Box::pin(core.catch_up(peer, epoch)).await;
    }
    match core.position() {
        (_, own) if own < epoch => {
            Err(Reply::Declined("a replica could not catch up with the cluster".into()))
        }
        (own, _) if own != cluster => Err(Reply::Stale),
        _ => Ok(()),
    }
}
