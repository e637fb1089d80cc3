//! What was asked of the ring, and what became of it.

use bincode::{Decode, Encode};
use gyre_ring::{HostId, Token, Weight};

use super::Alteration;
use crate::cluster::{Edit, Metadata};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Task {
    /// The epoch that queued it.
    pub id: u64,
    pub action: Action,
    /// It names nodes by their addresses, which the metadata forgets when they leave.
    pub description: String,
    pub state: State,
    /// How much was copied, once all has been.
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) enum Action {
    Join(HostId),
    Replace {
        node: HostId,
        dead: HostId,
        accept_loss: bool,
    },
    Decommission(Vec<HostId>),
    /// `forced` allows fewer replicas to be left than a keyspace asks for.
    Remove {
        nodes: Vec<HostId>,
        accept_loss: bool,
        forced: bool,
    },
    Reweigh(HostId, Weight),
    TakeTokens(HostId, Vec<Token>),
    ChangeRack(HostId, String),
    Rebalance,
    Replicate(Alteration),
    /// Each node takes these tokens.
    Reassign(Vec<(HostId, Vec<Token>)>),
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) enum State {
    Queued,
    Running,
    /// The new ring is in effect, and former owners are freeing their space.
    Cleaning,
    /// With a warning, if a node could not free its space.
    Done(Option<String>),
    Cancelled,
    Failed(String),
}

impl Action {
    /// As the HTTP API calls it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Join(_) => "join",
            Self::Replace { .. } => "replace",
            Self::Decommission(_) => "decommission",
            Self::Remove { .. } => "remove",
            Self::Reweigh(..) => "weight",
            Self::TakeTokens(..) | Self::ChangeRack(..) => "move",
            Self::Rebalance | Self::Reassign(_) => "rebalance",
            Self::Replicate(_) => "replicate",
        }
    }

    pub fn joiner(&self) -> Option<HostId> {
        if let Self::Join(node) | Self::Replace { node, .. } = self { Some(*node) } else { None }
    }

    pub fn alteration(&self) -> Option<&Alteration> {
        if let Self::Replicate(alteration) = self { Some(alteration) } else { None }
    }

    pub fn keyspace(&self) -> Option<&str> {
        self.alteration().map(|alteration| &*alteration.keyspace)
    }

    pub fn leavers(&self) -> &[HostId] {
        match self {
            Self::Decommission(nodes) | Self::Remove { nodes, .. } => nodes,
            Self::Replace { dead, .. } => std::slice::from_ref(dead),
            _ => &[],
        }
    }

    /// Whether it makes a node a member, or ends that.
    pub fn concerns(&self, node: HostId) -> bool {
        self.joiner() == Some(node) || self.leavers().contains(&node)
    }
}

impl Task {
    /// A task for the epoch after `metadata`.
    pub fn queued(metadata: &Metadata, action: Action) -> Self {
        let name = |node: &HostId| metadata.name_of(*node);
        let details = match &action {
            Action::Join(node) => format!(" {}", name(node)),
            Action::Replace { node, dead, .. } => format!(" {} by {}", name(dead), name(node)),
            Action::Decommission(nodes) | Action::Remove { nodes, .. } => {
                format!(" {}", metadata.names_of(nodes))
            }
            Action::Reweigh(node, weight) => format!(" {} {weight}", name(node)),
            Action::TakeTokens(node, tokens) => format!(" {} tokens to {}", tokens.len(), name(node)),
            Action::ChangeRack(node, rack) => format!(" {} to rack {rack}", name(node)),
            Action::Rebalance => String::new(),
            Action::Reassign(moves) => {
                format!(" {} tokens", moves.iter().map(|(_, tokens)| tokens.len()).sum::<usize>())
            }
            Action::Replicate(alteration) => format!(" keyspace {}", alteration.keyspace),
        };
        let description = format!("{}{details}", action.name());
        Self { id: metadata.epoch.next().0, action, description, state: State::Queued, bytes: 0 }
    }

    /// Whether it has yet to take effect.
    pub fn is_pending(&self) -> bool {
        matches!(self.state, State::Queued | State::Running)
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self.state, State::Queued | State::Running | State::Cleaning)
    }

    pub fn becomes(&self, state: State) -> Edit {
        Edit::PutTask(Self { state, ..self.clone() })
    }

    /// Ends it with nothing done. A node that it was to bring in is no member any more.
    pub fn abandon(&self, state: State) -> impl Iterator<Item = Edit> + use<> {
        [self.becomes(state)].into_iter().chain(self.action.joiner().map(Edit::DropMember))
    }
}
