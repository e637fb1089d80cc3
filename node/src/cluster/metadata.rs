//! The one value that all members agree on, and the differences that lead from epoch to epoch.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use bincode::{Decode, Encode};
use gyre_query::{Schema, SchemaChange};
use gyre_ring::{HostId, Node, choose_voters};
use gyre_storage::Timestamp;

use crate::config::{Addresses, Config};
use crate::link::Peer;
use crate::movement::{Change, Refusal, State, Step, Task};

/// How many ended tasks, and how many ids of entries, are remembered.
const HISTORY: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct ClusterId(pub u64);

impl ClusterId {
    /// That of a node which has neither founded a cluster nor found one.
    pub const NONE: Self = Self(0);

    pub fn new(random: u128) -> Self {
        Self((random as u64).max(1))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Epoch(pub u64);

impl Epoch {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl From<Epoch> for Timestamp {
    fn from(epoch: Epoch) -> Self {
        Self(epoch.0 as i64)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Member {
    /// While the ring changes, as it is in the old ring.
    pub node: Node,
    pub addresses: Addresses,
    /// Until its join is over, it has no tokens and no vote.
    pub joined: bool,
}

impl Member {
    pub fn peer(&self) -> Peer {
        Peer { address: self.addresses.link, id: Some(self.node.id) }
    }

    /// What operators call it.
    pub fn name(&self) -> String {
        let link = self.addresses.link;
        if link.port() == Config::LINK_PORT { link.ip().to_string() } else { link.to_string() }
    }
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Metadata {
    pub cluster: ClusterId,
    /// The ids that the cluster had before `remove --force`, newest first.
    pub former: Vec<ClusterId>,
    pub epoch: Epoch,
    pub members: BTreeMap<HostId, Member>,
    pub removed: BTreeSet<HostId>,
    /// They decide the next epoch.
    pub voters: Vec<HostId>,
    pub schema: Schema,
    /// The id of the entry that last changed the schema.
    pub schema_version: u128,
    /// The epoch of the latest step of a ring change, or of a rebuild. What was planned before it is refused.
    pub fence: Epoch,
    /// Writes that were born before this epoch are refused, and the votes of earlier epochs are void.
    pub floor: Epoch,
    pub change: Option<Change>,
    /// Oldest first.
    pub tasks: Vec<Task>,
    /// The ids of the latest entries, oldest first, by which a proposer learns that it has won.
    pub recent: Vec<u128>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) struct Entry {
    pub id: u128,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum Edit {
    Schema(SchemaChange),
    PutMember(Member),
    /// One that had joined can never be a member again.
    DropMember(HostId),
    Voters(Vec<HostId>),
    PutTask(Task),
    Begin(Change),
    Step(Step),
    /// Leaves the members and the schema as they are, so other edits tell how the change ended.
    End,
    /// Raises the fence while no change is under way.
    Fence,
    Floor(Epoch),
}

impl Metadata {
    /// The first epoch of a cluster of one.
    pub fn founded(cluster: ClusterId, founder: Member) -> Self {
        let id = founder.node.id;
        Self {
            cluster,
            epoch: Epoch(1),
            members: [(id, founder)].into(),
            voters: vec![id],
            ..Self::default()
        }
    }

    pub fn lineage(&self) -> impl Iterator<Item = ClusterId> {
        [self.cluster].into_iter().chain(self.former.iter().copied())
    }

    /// The next epoch.
    pub fn after(&self, entry: &Entry) -> Self {
        let mut next = Self { epoch: self.epoch.next(), ..self.clone() };
        next.recent.drain(..next.recent.len().saturating_sub(HISTORY - 1));
        next.recent.push(entry.id);
        entry.edits.iter().for_each(|edit| next.edit(edit, entry.id));
        next
    }

    fn edit(&mut self, edit: &Edit, entry: u128) {
        match edit {
            Edit::Schema(change) => {
                self.schema.apply(change);
                self.schema_version = entry;
                if let SchemaChange::DropKeyspace { name } = change {
                    self.forget_alterations(name);
                }
            }
            Edit::PutMember(member) => drop(self.members.insert(member.node.id, member.clone())),
            Edit::DropMember(id) => {
                let gone = self.members.remove(id).filter(|member| member.joined);
                self.removed.extend(gone.map(|member| member.node.id));
            }
            Edit::Voters(voters) => self.voters.clone_from(voters),
            Edit::PutTask(task) => {
                match self.tasks.iter_mut().find(|known| known.id == task.id) {
                    Some(known) => known.clone_from(task),
                    None => self.tasks.push(task.clone()),
                }
                if self.tasks.iter().filter(|task| task.has_ended()).count() > HISTORY {
                    let oldest = self.tasks.iter().position(|known| known.has_ended() && known.id != task.id);
                    self.tasks.remove(oldest.expect("several have ended"));
                }
            }
            Edit::Begin(change) => (self.change, self.fence) = (Some(change.clone()), self.epoch),
            Edit::Step(step) => {
                self.change.iter_mut().for_each(|change| change.step = step.clone());
                self.fence = self.epoch;
            }
            Edit::End => (self.change, self.fence) = (None, self.epoch),
            Edit::Fence => self.fence = self.epoch,
            Edit::Floor(floor) => self.floor = *floor,
        }
    }

    /// They must not reach a later keyspace of the same name.
    fn forget_alterations(&mut self, keyspace: &str) {
        if let Some(running) = &mut self.change {
            running.alteration.take_if(|alteration| alteration.keyspace == keyspace);
        }
        let pending = self
            .tasks
            .iter_mut()
            .filter(|task| task.is_pending() && task.action.keyspace() == Some(keyspace));
        pending.for_each(|task| task.state = State::Cancelled);
    }

    /// The schema as it will be once every ALTER KEYSPACE that was acknowledged has taken effect.
    pub fn promised_schema(&self) -> Schema {
        let mut schema = self.schema.clone();
        let pending =
            self.tasks.iter().filter(|task| task.is_pending()).filter_map(|task| task.action.alteration());
        pending.for_each(|alteration| schema.apply(&alteration.clone().into()));
        schema
    }

    /// Stays the same for as long as a copy between nodes is good: through a change, or else until the next fence.
    pub fn copy_epoch(&self) -> Epoch {
        self.change.as_ref().map_or(self.fence, |change| change.id)
    }

    /// As operators are shown it.
    pub fn step(&self) -> Option<&'static str> {
        match self.change.as_ref().map(|change| &change.step) {
            Some(Step::BothRings) => Some("both rings"),
            Some(Step::Copy { .. }) => Some("copy"),
            Some(Step::Switch) => Some("switch"),
            None => self.tasks.iter().any(|task| task.state == State::Cleaning).then_some("cleanup"),
        }
    }

    pub fn joined(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| member.joined)
    }

    /// The voters that it should have. A node that is down does not gain a vote.
    pub fn best_voters(&self, is_up: impl Fn(HostId) -> bool) -> Vec<HostId> {
        let nodes = self.joined().map(|member| &member.node);
        let candidates: Vec<_> =
            nodes.filter(|node| is_up(node.id) || self.voters.contains(&node.id)).collect();
        let voters = choose_voters(candidates.iter().copied(), &self.voters);
        if 2 * voters.iter().filter(|&&id| is_up(id)).count() > voters.len() {
            return voters;
        }
        // But not fewer: the others may only seem down, and the loss of one node would then stop all changes.
        let living = choose_voters(candidates.into_iter().filter(|node| is_up(node.id)), &self.voters);
        if living.len() == voters.len() { living } else { voters }
    }

    /// The member that an operator means by a host id, an address, or an address with any of its ports.
    pub fn find(&self, name: &str) -> Result<&Member, Refusal> {
        let (id, ip, socket) =
            (name.parse().ok(), name.parse::<IpAddr>().ok(), name.parse::<SocketAddr>().ok());
        let is_meant = |member: &&Member| {
            let Addresses { cql, http, link } = member.addresses;
            id == Some(member.node.id)
                || ip == Some(link.ip())
                || [cql, http, link].map(Some).contains(&socket)
        };
        match self.members.values().filter(is_meant).collect::<Vec<_>>()[..] {
            [member] => Ok(member),
            [] => Err(Refusal::NoSuchNode(name.chars().take(64).collect())),
            _ => Err(Refusal::SeveralNodes(name.into())),
        }
    }

    pub fn name_of(&self, id: HostId) -> String {
        self.members.get(&id).map_or_else(|| id.to_string(), Member::name)
    }

    pub fn names_of(&self, ids: &[HostId]) -> String {
        ids.iter().map(|&id| self.name_of(id)).collect::<Vec<_>>().join(", ")
    }
}
