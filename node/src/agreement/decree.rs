//! What Paxos chooses for a partition, and how a replica stores its votes.
//!
//! Votes are cells of a second table beside each table, under the same key, so they are logged, moved
//! and rebuilt as rows are. A cell's timestamp is its ballot's epoch, and its value begins with the
//! rest of the ballot, so the merge of cells keeps the highest.
//!
//! ```text
//! promised, applied = count:u64 proposer:u128         (big-endian)
//! accepted          = count:u64 proposer:u128 decree  (in bincode)
//! ```
//!
//! Votes of epochs below the cluster's floor are void, and compaction drops them. That is by proof, not
//! by age: the floor passes an epoch only once every member has [settled](super::settle) it (scylladb#6149).

use bincode::{Decode, Encode};
use gyre_ring::paxos::{Ballot, Proposal};
use gyre_ring::{Consistency, HostId};
use gyre_storage::{Cell, ColumnId, Content, KeyRef, Mutation, Partition, Timestamp};

use crate::cluster::Epoch;

const PROMISED: ColumnId = ColumnId(0);
const ACCEPTED: ColumnId = ColumnId(1);
const APPLIED: ColumnId = ColumnId(2);
const LIMIT: usize = 512 << 20;

/// The partition is what any quorum holds, merged with the writes of the last decree that was chosen.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Decree {
    /// Its own, after those of earlier decrees that may not be on a quorum yet. Each has the epoch of its birth.
    pub(super) writes: Vec<(Epoch, Mutation)>,
    /// For each proposer, the ballot of its latest decree among this one and those that it builds on.
    /// By that a proposer learns what became of a proposal that was outbid.
    pub(super) lineage: Vec<Ballot>,
    /// No write so far has a later timestamp.
    pub(super) stamp: Timestamp,
    pub(super) level: Consistency,
}

impl Decree {
    /// All its writes as one, with the earliest birth.
    pub(super) fn merged(&self) -> Option<(Epoch, Mutation)> {
        let born = self.writes.iter().map(|&(born, _)| born).min()?;
        Some((born, Mutation::merge(self.writes.iter().map(|(_, write)| write.clone()).collect())?))
    }
}

pub(super) fn ballot(epoch: Epoch, count: u64, proposer: HostId) -> Ballot {
    Ballot { round: u128::from(epoch.0) << 64 | u128::from(count), proposer }
}

pub(super) fn epoch_of(ballot: Ballot) -> Epoch {
    Epoch((ballot.round >> 64) as u64)
}

/// One replica's votes on one partition.
#[derive(Default)]
pub(super) struct Votes<'a> {
    pub promised: Ballot,
    accepted: Option<(Ballot, &'a [u8])>,
    applied: Ballot,
}

impl<'a> Votes<'a> {
    pub fn read(partition: Option<Partition<'a>>, floor: Epoch) -> Self {
        let mut votes = Self::default();
        let cells = partition.iter().flat_map(Partition::rows).flat_map(|row| row.cells());
        for cell in cells.filter(|cell| cell.timestamp >= floor.into()) {
            let Content::Value(value) = cell.content else { continue };
            let Some((count, rest)) = value.split_first_chunk() else { continue };
            let Some((proposer, rest)) = rest.split_first_chunk() else { continue };
            let (epoch, proposer) = (Epoch(cell.timestamp.0 as u64), HostId(u128::from_be_bytes(*proposer)));
            let ballot = ballot(epoch, u64::from_be_bytes(*count), proposer);
            match cell.column {
                PROMISED => votes.promised = ballot,
                ACCEPTED => votes.accepted = Some((ballot, rest)),
                _ => votes.applied = ballot,
            }
        }
        votes
    }

    /// Whether the table has the writes of the decree that was accepted, if one was.
    pub fn is_applied(&self) -> bool {
        self.accepted.is_none_or(|(ballot, _)| self.applied >= ballot)
    }

    pub fn accepted(&self) -> Result<Option<Proposal<Decree>>, bincode::error::DecodeError> {
        let decode = |(ballot, bytes)| {
            let (value, _) =
                bincode::decode_from_slice(bytes, bincode::config::standard().with_limit::<LIMIT>())?;
            Ok(Proposal { ballot, value })
        };
        self.accepted.map(decode).transpose()
    }
}

pub(super) fn promise(key: KeyRef, ballot: Ballot) -> Mutation {
    record(key, ballot, None, &[PROMISED])
}

pub(super) fn acceptance(key: KeyRef, proposal: &Proposal<Decree>, is_applied: bool) -> Mutation {
    record(
        key,
        proposal.ballot,
        Some(&proposal.value),
        if is_applied { &[ACCEPTED, APPLIED] } else { &[ACCEPTED] },
    )
}

/// For a replica that has the decree already.
pub(super) fn application(key: KeyRef, ballot: Ballot) -> Mutation {
    record(key, ballot, None, &[APPLIED])
}

fn record(key: KeyRef, ballot: Ballot, decree: Option<&Decree>, columns: &[ColumnId]) -> Mutation {
    let mut value = Vec::with_capacity(if decree.is_some() { 512 } else { 24 });
    value.extend((ballot.round as u64).to_be_bytes().into_iter().chain(ballot.proposer.0.to_be_bytes()));
    let ballot_len = value.len();
    if let Some(decree) = decree {
        bincode::encode_into_std_write(decree, &mut value, bincode::config::standard())
            .expect("memory takes it");
    }
    Mutation::build(key, key.bytes.len() + value.len() + 96, None, |partition| {
        let mut row = partition.row(&[], None, None);
        for &column in columns {
            let content = Content::Value(if column == ACCEPTED { &value } else { &value[..ballot_len] });
            row.cell(Cell { column, path: None, timestamp: epoch_of(ballot).into(), content });
        }
    })
}
