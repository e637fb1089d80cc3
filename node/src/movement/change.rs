//! A change from the old ring to a new one, as the metadata holds it.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use gyre_query::{Keyspace, SchemaChange};
use gyre_ring::change::{self as rules, Blocked, Move, Transfer};
use gyre_ring::{HostId, Node, NodeIndex, Replication};
use gyre_storage::TableId;

use super::{Refusal, State, Task};
use crate::cluster::{Edit, Epoch, Member, Metadata, View};

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Change {
    /// The epoch of its first step.
    pub id: Epoch,
    /// The fence before that.
    pub since: Epoch,
    pub step: Step,
    /// The members that join or differ in the new ring, as they are there.
    pub nodes: BTreeMap<HostId, Node>,
    pub leaving: Vec<HostId>,
    /// The leavers that an operator has declared dead.
    pub dead: Vec<HostId>,
    pub alteration: Option<Alteration>,
    pub accept_loss: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Step {
    BothRings,
    /// The copy does without the `absent`. If more nodes fail, this step is taken again.
    Copy {
        absent: Vec<HostId>,
    },
    Switch,
}

/// The replication that a user has named for a keyspace.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Alteration {
    pub keyspace: String,
    pub replication: Replication,
    pub durable_writes: bool,
}

impl From<Alteration> for SchemaChange {
    fn from(Alteration { keyspace, replication, durable_writes }: Alteration) -> Self {
        Self::PutKeyspace { name: keyspace, replication, automatic: false, durable_writes }
    }
}

/// What a keyspace that names no replication has in a ring of these nodes.
pub(crate) fn automatic_replication(nodes: &[Node]) -> Replication {
    let mut holders = BTreeMap::new();
    for node in nodes.iter().filter(|node| !node.tokens.is_empty()) {
        *holders.entry(node.datacenter.as_str()).or_default() += 1;
    }
    Keyspace::automatic_replication(holders)
}

impl Change {
    /// Whether a member is one of the new ring.
    pub fn keeps(&self, member: &Member) -> bool {
        let id = member.node.id;
        (member.joined || self.nodes.contains_key(&id)) && !self.leaving.contains(&id)
    }

    /// Every member, in order, with the tokens that it has in the new ring.
    pub fn new_nodes(&self, metadata: &Metadata) -> Vec<Node> {
        let new = |member: &Member| match self.nodes.get(&member.node.id) {
            _ if !self.keeps(member) => Node { tokens: Vec::new(), ..member.node.clone() },
            node => node.unwrap_or(&member.node).clone(),
        };
        metadata.members.values().map(new).collect()
    }

    /// How keyspaces differ in the new ring.
    pub fn schema_changes(&self, metadata: &Metadata) -> Vec<SchemaChange> {
        let automatic = automatic_replication(&self.new_nodes(metadata));
        let change = |keyspace: &std::sync::Arc<Keyspace>| match self.alteration.clone() {
            Some(alteration) if alteration.keyspace == keyspace.name => Some(alteration.into()),
            _ if keyspace.automatic && keyspace.replication != automatic => {
                Some(keyspace.set_replication(automatic.clone()))
            }
            _ => None,
        };
        metadata.schema.keyspaces().filter_map(change).collect()
    }

    /// Retires the old ring.
    pub fn finish(&self, metadata: &Metadata, is_up: impl Fn(HostId) -> bool) -> Vec<Edit> {
        let changed = self.nodes.values().map(|node| {
            Edit::PutMember(Member { node: node.clone(), joined: true, ..metadata.members[&node.id].clone() })
        });
        let mut edits: Vec<_> = changed.chain(self.leaving.iter().copied().map(Edit::DropMember)).collect();
        edits.extend(self.schema_changes(metadata).into_iter().map(Edit::Schema));
        edits.extend(running(metadata).map(|task| task.becomes(State::Cleaning)));
        edits.push(Edit::End);
        let after = metadata.after(&crate::cluster::Entry { id: 0, edits: edits.clone() });
        let voters = Some(after.best_voters(is_up)).filter(|voters| !voters.is_empty());
        edits.push(Edit::Voters(voters.unwrap_or_else(|| after.best_voters(|_| true))));
        edits
    }

    /// Gives up the new ring, which is possible until the switch. `fate` tells what becomes of each task.
    pub fn roll_back(metadata: &Metadata, fate: impl Fn(&Task) -> State) -> Vec<Edit> {
        let ends = running(metadata).flat_map(|task| match fate(task) {
            State::Queued => vec![task.becomes(State::Queued)],
            state => task.abandon(state).collect(),
        });
        ends.chain([Edit::End]).collect()
    }
}

pub(super) fn running(metadata: &Metadata) -> impl Iterator<Item = &Task> {
    metadata.tasks.iter().filter(|task| task.state == State::Running)
}

/// One range of some tables on its way to one node.
pub(super) struct Shipment<'a> {
    pub tables: std::rc::Rc<[TableId]>,
    pub range: &'a Move,
    pub transfer: Transfer,
}

impl View {
    /// Asks `look` about every range that moves, with the rules that apply to it and its tables.
    pub(super) fn each_move<'a, E>(
        &'a self,
        absent: &[HostId],
        mut look: impl FnMut(&rules::Change, &'a Move, &std::rc::Rc<[TableId]>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(change) = &self.metadata.change else { return Ok(()) };
        let absent: Vec<NodeIndex> = self.indices_of(change.dead.iter().chain(absent).copied());
        for (spread, tables) in self.spreads() {
            let (old, new) = (&spread.old().replication, &spread.new_or_only().replication);
            let rules = rules::Change {
                ring: self.ring(),
                old,
                new,
                absent: &absent,
                accept_loss: change.accept_loss,
            };
            let tables = tables.into();
            spread.moves().iter().try_for_each(|range| look(&rules, range, &tables))?;
        }
        Ok(())
    }

    /// All that must be copied if the change does without `absent`.
    pub(super) fn shipments(&self, absent: &[HostId]) -> Result<Vec<Shipment<'_>>, Refusal> {
        let mut shipments = Vec::new();
        let listed = self.each_move(absent, |rules, range, tables| {
            let transfers = rules.transfers(range)?.into_iter();
            shipments.extend(transfers.map(|transfer| Shipment { tables: tables.clone(), range, transfer }));
            Ok(())
        });
        listed.map(|()| shipments).map_err(|blocked| match blocked {
            Blocked::TooFewSources { absent, .. } | Blocked::TooFewTargets { absent, .. } => {
                Refusal::MayLoseWrites(self.metadata.names_of(&absent))
            }
            Blocked::AbsentNewcomer { node, .. } => Refusal::ReceiverDown(self.metadata.name_of(node)),
        })
    }
}
