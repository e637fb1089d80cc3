//! What nodes say to each other.
//!
//! ```text
//! frame = length:u32 version:u8 message
//! ```
//!
//! Messages are in bincode. A connection opens with a [`Hello`], which is answered with `true`.
//! Then requests go one way and replies the other, each in an [`Envelope`].

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use bincode::{BorrowDecode, Decode, Encode};
use gyre_query::Baton;
use gyre_ring::{HostId, paxos};
use gyre_storage::{Chunk, Mark, Page, Read, TableId};

use crate::activity::Totals;
use crate::agreement::{Errand, Motion, Outcome, Vote};
use crate::cluster::{ClusterId, Entry, Epoch, Metadata};
use crate::convergence::{Health, RepairAnswer, RepairStep};
use crate::coordinator::Origin;
use crate::front::Leg;
use crate::movement::{Order, Report};
use crate::skew::{Measure, Point, Sightings};
use crate::wire::{Inbox, Outbox};

pub(super) const MAGIC: [u8; 8] = *b"gyrelink";
const VERSION: u8 = 3;
/// Bounds a frame, and all that decoding one allocates.
const LIMIT: usize = 512 << 20;

/// Traffic of one kind never waits behind another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    Data,
    Control,
    Bulk,
}

#[derive(Debug, Encode, Decode)]
pub(crate) struct Hello {
    /// [`MAGIC`]. A greeting can stop a node, so noise must never pass for one.
    pub magic: [u8; 8],
    pub from: HostId,
    pub address: SocketAddr,
    /// The caller's cluster, and then the names that this had before.
    pub lineage: Vec<ClusterId>,
    /// Whom the caller takes to be at this address, if it knows.
    pub to: Option<HostId>,
}

#[derive(Debug, Encode, BorrowDecode)]
pub(crate) struct Envelope<T> {
    pub cluster: ClusterId,
    /// For a request, the epoch under which it was planned.
    pub epoch: Epoch,
    pub ticket: Ticket,
    pub body: T,
}

/// Leads a reply back to the call that waits for it.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub(crate) struct Ticket {
    pub slot: u32,
    pub generation: u32,
    /// Tells apart the nodes that one call has asked.
    pub tag: u16,
}

#[derive(Debug, Encode, BorrowDecode)]
pub(crate) enum Request<'a> {
    Write {
        table: TableId,
        mutation: &'a [u8],
        origin: Origin,
    },
    /// `digest` is that of the coordinator's own page. It has set `allowance` bytes aside for the reply.
    Read {
        read: Read,
        digest: Option<u128>,
        allowance: u64,
    },
    Motion(Motion),
    /// Has a replica coordinate, unless it is past this time.
    Errand(Box<Errand>, i64),
    Control(Box<Control>),
    /// Gets no reply.
    Gossip(&'a [u8]),
    Leg(Box<Leg>),
}

#[derive(Debug, Encode, Decode)]
pub(crate) enum Reply {
    Done,
    /// The page has the digest that was sent.
    Same,
    Page(Page),
    /// The page takes this many bytes, which is more than was allowed.
    Needs(u64),
    /// Nothing was done: the request was planned under an epoch that is over.
    Stale,
    /// Nothing was done, for this reason.
    Declined(String),
    Failed(String),
    Vote(Box<Vote>),
    Outcome(Box<Outcome>),
    Answer(Box<Answer>),
    Baton(Box<Baton>),
}

/// The requests that keep the cluster together.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Control {
    /// Asked by a node that has no cluster.
    Probe,
    Identify,
    /// The metadata, if it is newer than the sender's.
    Fetch,
    /// About the epoch after the sender's.
    Vote(paxos::Request<Entry>),
    /// This entry made the sender's epoch.
    Decided(Entry),
    /// What the node has accepted for the epoch after the sender's.
    Accepted,
    Report,
    Health,
    /// The wall clock, trusted or not.
    Time,
    /// How far the floor may be raised. The sender needs it above this epoch.
    Settle(Epoch),
    Repair(RepairStep),
    /// Starts a stream of files.
    Export(Order),
    /// The next chunk of that stream, or [`Reply::Done`] after the last.
    Pull(u64),
    /// A read of this table of `system_traces`.
    Traces(String, Read),
    Activity,
    Sightings,
    /// Where the load lies, in about so many points at most.
    Points(Measure, u32),
}

#[derive(Debug, Encode, Decode)]
pub(crate) enum Answer {
    /// The node has no cluster either, and was given this `--join` list.
    Alone(Vec<SocketAddr>),
    Identity(HostId),
    Metadata(Arc<Metadata>),
    Vote(paxos::Reply<Entry>),
    Accepted(Option<paxos::Proposal<Entry>>),
    Report(Report),
    Health(Health),
    Time(i64),
    Settled(Epoch),
    Repair(RepairAnswer),
    Exporting {
        stream: u64,
        mark: Mark,
    },
    Chunk(Chunk),
    Activity(Totals),
    Sightings(Sightings),
    Points(Vec<Point>),
}

impl From<Answer> for Reply {
    fn from(answer: Answer) -> Self {
        Self::Answer(Box::new(answer))
    }
}

impl Reply {
    /// Whether a replica has the write that this answers.
    #[inline]
    pub fn is_applied(&self) -> bool {
        matches!(self, Self::Done) || matches!(self, Self::Vote(vote) if vote.is_applied)
    }

    /// What a replica that was sent a read or a write did, for a trace. `None` is a lost link.
    pub fn in_words(reply: Option<&Self>) -> String {
        match reply {
            Some(Self::Done) => "has synced the write".into(),
            Some(Self::Same) => "has the same rows".into(),
            Some(Self::Page(page)) => format!("sent {} bytes", page.size()),
            Some(Self::Needs(bytes)) => format!("needs room for {bytes} bytes"),
            Some(Self::Stale) => "knows of a later ring".into(),
            Some(Self::Declined(cause) | Self::Failed(cause)) => format!("failed: {cause}"),
            Some(_) => "answered".into(),
            None => "cannot be reached".into(),
        }
    }

    pub fn into_cause(self) -> Option<String> {
        if let Self::Failed(cause) | Self::Declined(cause) = self { Some(cause) } else { None }
    }

    pub fn into_answer(self) -> Option<Answer> {
        if let Self::Answer(answer) = self { Some(*answer) } else { None }
    }
}

#[inline]
pub(crate) fn send(outbox: &Outbox, message: &impl Encode) {
    outbox.push(|out| append(out, message));
}

#[inline]
pub(crate) fn append(out: &mut Vec<u8>, message: &impl Encode) {
    let start = out.len();
    out.extend([0, 0, 0, 0, VERSION]);
    bincode::encode_into_std_write(message, out, bincode::config::standard()).expect("memory takes it");
    let len = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&len.to_le_bytes());
}

/// Waits for the next message, which borrows from the inbox.
#[inline]
pub(crate) async fn receive<'a, T: BorrowDecode<'a, ()>>(inbox: &'a mut Inbox) -> io::Result<T> {
    inbox.fill(5).await?;
    let &[a, b, c, d, version] = inbox.bytes().first_chunk().expect("it was filled");
    let len = u32::from_le_bytes([a, b, c, d]) as usize;
    if version != VERSION || !(1..LIMIT).contains(&len) {
        return Err(invalid(format!("it does not speak version {VERSION} of Gyre's link protocol")));
    }
    inbox.fill(4 + len).await?;
    let config = bincode::config::standard().with_limit::<LIMIT>();
    bincode::borrow_decode_from_slice(&inbox.take(4 + len)[5..], config)
        .map(|(message, _)| message)
        .map_err(invalid)
}

pub(crate) fn invalid(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}
