//! Turns tasks into a change, or says why they cannot be done. It does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use gyre_ring::{HostId, Node, Replication, Token, Weight, plan_tokens};

use super::{Action, Change, Refusal, Step, Task};
use crate::cluster::{Edit, Entry, Metadata, View};

/// The change that does all of `tasks` at once, and the view that its first step would give.
/// `metadata` has no change under way.
pub(crate) fn plan(metadata: &Metadata, tasks: &[&Task], down: &[HostId]) -> Result<(Change, View), Refusal> {
    let old: Vec<Node> = metadata.joined().map(|member| member.node.clone()).collect();
    let mut draft = Draft {
        metadata,
        down,
        wanted: old.iter().map(|node| (node.id, node.clone())).collect(),
        change: Change {
            id: metadata.epoch.next(),
            since: metadata.fence,
            step: Step::BothRings,
            nodes: BTreeMap::new(),
            leaving: Vec::new(),
            dead: Vec::new(),
            alteration: None,
            accept_loss: false,
        },
        rebalance: false,
    };
    tasks.iter().try_for_each(|task| draft.add(&task.action))?;
    let Draft { wanted, mut change, rebalance, .. } = draft;

    let mut new: Vec<Node> = wanted.into_values().collect();
    if rebalance || !holders(&old).eq(holders(&new)) {
        new = plan_tokens(&old, new);
    }
    if new.iter().all(|node| node.tokens.is_empty()) {
        return Err(Refusal::NoHolder);
    }
    let is_same =
        |node: &Node| metadata.members.get(&node.id).is_some_and(|was| was.joined && was.node == *node);
    change.nodes = new.iter().filter(|node| !is_same(node)).map(|node| (node.id, node.clone())).collect();

    if !tasks.iter().any(|task| matches!(task.action, Action::Remove { forced: true, .. }))
        && !change.accept_loss
    {
        check_factors(metadata, &old, &new)?;
    }
    let begun = metadata.after(&Entry { id: 0, edits: vec![Edit::Begin(change.clone())] });
    let view = View::new(Arc::new(begun), HostId::default(), "");
    for table in metadata.schema.tables() {
        let spread = &view.tables[&table.id].spread;
        let copies =
            [spread.old(), spread.new_or_only()].map(|layout| layout.placement.replicas(Token::MIN).len());
        if copies[0] > 0 && copies[1] == 0 {
            return Err(Refusal::NoReplica(table.keyspace.clone()));
        }
    }
    view.shipments(down)?;
    Ok((change, view))
}

/// All that the allocator goes by. It would take a call that changes none of this for a rebalance.
fn holders(nodes: &[Node]) -> impl Iterator<Item = (HostId, &str, Weight)> {
    nodes.iter().filter(|node| node.weight != Weight::ZERO).map(|node| (node.id, &*node.rack, node.weight))
}

struct Draft<'a> {
    metadata: &'a Metadata,
    down: &'a [HostId],
    /// The members of the new ring.
    wanted: BTreeMap<HostId, Node>,
    change: Change,
    rebalance: bool,
}

impl Draft<'_> {
    fn add(&mut self, action: &Action) -> Result<(), Refusal> {
        let name = |id: HostId| self.metadata.name_of(id);
        if let Some(id) = action.joiner() {
            let member = self.metadata.members.get(&id).ok_or_else(|| Refusal::NoSuchNode(name(id)))?;
            if self.down.contains(&id) {
                return Err(Refusal::ReceiverDown(name(id)));
            }
            self.wanted.insert(id, member.node.clone());
        }
        for &id in action.leavers() {
            self.member(id)?;
            match (action, self.down.contains(&id)) {
                (Action::Decommission(_), true) => return Err(Refusal::LeaverDown(name(id))),
                (Action::Decommission(_), false) => {}
                (_, true) => self.change.dead.push(id),
                (_, false) => return Err(Refusal::StillUp(name(id))),
            }
            self.wanted.remove(&id);
            self.change.leaving.push(id);
        }
        match action {
            Action::Join(_) | Action::Decommission(_) => {}
            Action::Replace { accept_loss, .. } | Action::Remove { accept_loss, .. } => {
                self.change.accept_loss = *accept_loss;
            }
            Action::Reweigh(id, weight) => self.member(*id)?.weight = *weight,
            Action::ChangeRack(id, rack) => self.member(*id)?.rack.clone_from(rack),
            Action::TakeTokens(id, tokens) => self.give(*id, tokens)?,
            Action::Reassign(moves) => moves.iter().try_for_each(|(id, tokens)| self.give(*id, tokens))?,
            Action::Rebalance => self.rebalance = true,
            Action::Replicate(alteration) => {
                let keyspace = self.metadata.schema.keyspace(&alteration.keyspace);
                keyspace.ok_or_else(|| Refusal::NoKeyspace(alteration.keyspace.clone()))?;
                self.change.alteration = Some(alteration.clone());
            }
        }
        Ok(())
    }

    fn member(&mut self, id: HostId) -> Result<&mut Node, Refusal> {
        self.wanted.get_mut(&id).ok_or_else(|| match self.metadata.members.get(&id) {
            Some(member) if !member.joined => Refusal::StillJoining(member.name()),
            _ => Refusal::NoSuchNode(id.to_string()),
        })
    }

    /// Gives a node these tokens besides its own, and takes them from any that has them.
    fn give(&mut self, id: HostId, tokens: &[Token]) -> Result<(), Refusal> {
        if self.member(id)?.weight == Weight::ZERO {
            return Err(Refusal::Weightless(self.metadata.name_of(id)));
        }
        let mut tokens = tokens.to_vec();
        tokens.sort_unstable();
        for node in self.wanted.values_mut().filter(|node| !node.tokens.is_empty()) {
            node.tokens.retain(|token| tokens.binary_search(token).is_err());
            if node.id == id {
                node.tokens.extend(&tokens);
                node.tokens.sort_unstable();
                node.tokens.dedup();
            } else if node.tokens.is_empty() {
                return Err(Refusal::LastToken(self.metadata.name_of(node.id)));
            }
        }
        Ok(())
    }
}

/// Refuses to leave a keyspace fewer copies than its user has asked for and it has now.
fn check_factors(metadata: &Metadata, old: &[Node], new: &[Node]) -> Result<(), Refusal> {
    for keyspace in metadata.schema.keyspaces().filter(|keyspace| !keyspace.automatic) {
        let factors: Vec<(Option<&String>, usize)> = match &keyspace.replication {
            Replication::Simple(factor) => vec![(None, *factor)],
            Replication::NetworkTopology(factors) => {
                factors.iter().map(|(name, &n)| (Some(name), n)).collect()
            }
        };
        for (datacenter, factor) in factors {
            let holds = |node: &&Node| {
                !node.tokens.is_empty() && datacenter.is_none_or(|name| node.datacenter == *name)
            };
            let [before, left] = [old, new].map(|nodes| nodes.iter().filter(holds).count());
            if left < factor.min(before) {
                let place = datacenter.map(|name| format!(" in {name}")).unwrap_or_default();
                return Err(Refusal::TooFewReplicas { keyspace: keyspace.name.clone(), factor, place, left });
            }
        }
    }
    Ok(())
}
