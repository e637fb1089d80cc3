//! One key, written and read while its replicas change.
//!
//! Replicas keep the newest version, so only one bit of each matters: whether it has a given
//! write. A run first makes that write *owed*: a coordinator acknowledges it, or it is
//! abandoned on some replicas and a read returns it. Then a read begins, and must return it.
//! Further writes and reads could only spread it more, so they are left out.
//!
//! A coordinator may plan under any epoch so far, and pause between any two replicas for as
//! long as it likes. Replicas adopt epochs whenever they like, and at the latest when a
//! request names one. Nodes that are declared absent go on answering those who ask.

mod cases;
mod script;

use std::fmt;

pub use cases::{sound, weakened};
use gyre_ring::change::{Change, Move};
pub use script::Script;
use script::{Epoch, NODES, Set, Stage};
use stateright::{Model, Property};

pub const WRITES_ARE_SEEN: &str = "a read sees every write acknowledged before it";
pub const READS_NEVER_GO_BACK: &str = "a read sees what an earlier read saw";

#[derive(Clone, Debug)]
pub struct Changing {
    pub script: Script,
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    CopiesBeforeAdoption,
    SwitchesBeforeCopy,
    ServesOlderEpochs,
    WritesToOneRing,
    RepairsOneRing,
    ErasesWhenCopying,
    KeepsAcksWhenRefused,
    KeepsProgressAfterRollback,
    AcceptsLoss,
}

impl fmt::Display for Changing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.script.fmt(f)?;
        self.flaw.map_or(Ok(()), |flaw| write!(f, "; {flaw:?}"))
    }
}

/// What the run is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Part {
    Writing,
    /// The write's coordinator is gone, but its messages still arrive.
    Glimpsing,
    /// The read that must keep this promise.
    Checking(Promise),
    Kept(Promise),
    Broken(Promise),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Promise {
    Acknowledged,
    Returned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Request {
    epoch: u8,
    /// Whether it carries the write: always for a write, and for a read once it has met it.
    has_write: bool,
    /// Whether the value is settled, and is being brought to a quorum of each ring.
    is_spreading: bool,
    answered: Set,
    /// Those that are known to hold the value.
    holding: Set,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct State {
    decided: u8,
    adopted: [u8; NODES.len()],
    stored: Set,
    absent: Set,
    /// For each node, the sources that it has copied in this change.
    copied: [Set; NODES.len()],
    part: Part,
    request: Option<Request>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Decide,
    Adopt {
        node: usize,
    },
    DeclareAbsent {
        node: usize,
    },
    Copy {
        to: usize,
        from: usize,
    },
    Plan {
        epoch: u8,
    },
    Ask {
        node: usize,
    },
    /// A read stops gathering, and repairs.
    Settle,
    StrayWrite {
        node: usize,
    },
}

impl Changing {
    fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    fn epoch(&self, number: u8) -> &Epoch {
        &self.script.epochs[usize::from(number)]
    }

    /// Offers what the rules of [`Change`] allow of the work on the newest epoch.
    fn carry_on(&self, state: &State, range: &Move, actions: &mut Vec<Action>) {
        let (ring, epoch) = (&self.script.ring, self.epoch(state.decided));
        let absent = state.absent.indices(ring);
        let (old, new) = (&epoch.old.replication, &epoch.new.replication);
        let change = Change { ring, old, new, absent: &absent, accept_loss: self.has(Flaw::AcceptsLoss) };
        let adopted: Set = epoch.replicas().iter().filter(|&n| state.adopted[n] == state.decided).collect();
        let adopted = adopted.indices(ring);
        if epoch.stage == Stage::Switched {
            return actions.extend(change.may_retire(range, &adopted).then_some(Action::Decide));
        }
        let is_ready = change.may_copy(range, &adopted) || self.has(Flaw::CopiesBeforeAdoption);
        let Some(transfers) = is_ready.then(|| change.transfers(range).ok()).flatten() else { return };
        let offered = actions.len();
        for transfer in transfers {
            let to = transfer.to.get();
            let left = transfer.from.iter().map(|from| from.get()).filter(|&n| !state.copied[to].has(n));
            actions.extend(left.map(|from| Action::Copy { to, from }));
        }
        if actions.len() == offered || self.has(Flaw::SwitchesBeforeCopy) {
            actions.push(Action::Decide);
        }
    }

    fn decide(&self, state: &mut State) {
        let is_rollback = self.epoch(state.decided).stage == Stage::Both;
        state.decided += 1;
        let stage = self.epoch(state.decided).stage;
        if stage == Stage::Settled {
            state.absent = Set::default();
        }
        if stage == Stage::Switched
            || (stage == Stage::Settled && is_rollback && !self.has(Flaw::KeepsProgressAfterRollback))
        {
            state.copied = Default::default();
        }
    }

    /// A node erases the key as soon as it may: at the first epoch in which it is no replica.
    fn adopt(&self, state: &mut State, node: usize, epoch: u8) {
        while state.adopted[node] < epoch {
            state.adopted[node] += 1;
            if !self.epoch(state.adopted[node]).replicas().has(node) {
                state.stored.put(node, false);
            }
        }
    }

    fn plan(&self, state: &State, epoch: u8) -> Request {
        let is_write = state.part == Part::Writing;
        let nobody = Set::default();
        Request { epoch, has_write: is_write, is_spreading: is_write, answered: nobody, holding: nobody }
    }

    fn ask(&self, state: &mut State, mut request: Request, node: usize) -> Request {
        self.adopt(state, node, request.epoch);
        let epoch = state.adopted[node];
        if epoch > request.epoch && !self.has(Flaw::ServesOlderEpochs) {
            let keeps_acks = self.has(Flaw::KeepsAcksWhenRefused);
            return if keeps_acks { Request { epoch, ..request } } else { self.plan(state, epoch) };
        }
        if request.is_spreading {
            state.stored.put(node, state.stored.has(node) || request.has_write);
            request.holding.put(node, true);
        } else {
            request.answered.put(node, true);
            request.holding.put(node, state.stored.has(node));
            request.has_write |= state.stored.has(node);
        }
        request
    }

    fn is_done(&self, part: Part, request: &Request) -> bool {
        let (ring, epoch) = (&self.script.ring, self.epoch(request.epoch));
        if self.has(if part == Part::Writing { Flaw::WritesToOneRing } else { Flaw::RepairsOneRing }) {
            return epoch.for_reads().is_met_by(request.holding, ring);
        }
        epoch.old.is_met_by(request.holding, ring) && epoch.new.is_met_by(request.holding, ring)
    }

    /// Answers the client if the request is done. `None` if that leaves nothing to check.
    fn conclude(&self, mut state: State) -> Option<State> {
        let is_done = |request: &mut Request| request.is_spreading && self.is_done(state.part, request);
        let Some(request) = state.request.take_if(is_done) else { return Some(state) };
        state.part = match (state.part, request.has_write) {
            (Part::Writing, _) => Part::Checking(Promise::Acknowledged),
            (Part::Glimpsing, true) => Part::Checking(Promise::Returned),
            (Part::Checking(promise), true) => Part::Kept(promise),
            (Part::Checking(promise), false) => Part::Broken(promise),
            _ => return None,
        };
        Some(state)
    }

    fn is_kept_to_the_end(&self, state: &State, promise: Promise) -> bool {
        state.part == Part::Kept(promise) && usize::from(state.decided) + 1 == self.script.epochs.len()
    }
}

impl Model for Changing {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let start = |part| State {
            decided: 0,
            adopted: Default::default(),
            stored: Set::default(),
            absent: Set::default(),
            copied: Default::default(),
            part,
            request: None,
        };
        vec![start(Part::Writing), start(Part::Glimpsing)]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if matches!(state.part, Part::Kept(_) | Part::Broken(_)) {
            return;
        }
        let epoch = self.epoch(state.decided);
        if let Some(next) = self.script.epochs.get(usize::from(state.decided) + 1) {
            let is_rollback = (epoch.stage, next.stage) == (Stage::Both, Stage::Settled);
            if let Some(range) = &epoch.range {
                self.carry_on(state, range, actions);
            }
            actions.extend((is_rollback || epoch.range.is_none()).then_some(Action::Decide));
        }
        let present = epoch.doubtful.iter().filter(|&node| !state.absent.has(node));
        actions.extend(present.map(|node| Action::DeclareAbsent { node }));

        let before = self.epoch(state.decided.saturating_sub(1));
        let behind =
            epoch.replicas().or(before.replicas()).iter().filter(|&n| state.adopted[n] < state.decided);
        actions.extend(behind.map(|node| Action::Adopt { node }));

        if state.part == Part::Glimpsing && state.stored == Set::default() {
            let is_replica = |&node: &usize| self.epoch(state.adopted[node]).replicas().has(node);
            actions.extend((0..NODES.len()).filter(is_replica).map(|node| Action::StrayWrite { node }));
        }
        let Some(request) = state.request else {
            return actions.extend((0..=state.decided).map(|epoch| Action::Plan { epoch }));
        };
        let planned = self.epoch(request.epoch);
        let heard = if request.is_spreading { request.holding } else { request.answered };
        actions.extend(planned.replicas().iter().filter(|&n| !heard.has(n)).map(|node| Action::Ask { node }));
        // A read may gather from the other ring too, but need not.
        if !request.is_spreading && planned.for_reads().is_met_by(heard, &self.script.ring) {
            actions.push(Action::Settle);
        }
    }

    fn next_state(&self, before: &State, action: Action) -> Option<State> {
        let mut state = *before;
        match action {
            Action::Decide => self.decide(&mut state),
            Action::Adopt { node } => self.adopt(&mut state, node, before.decided),
            Action::DeclareAbsent { node } => state.absent.put(node, true),
            Action::Copy { to, from } => {
                let is_erased =
                    self.has(Flaw::ErasesWhenCopying) && !self.epoch(state.decided).old.replicas.has(to);
                state.stored.put(to, before.stored.has(from) || (before.stored.has(to) && !is_erased));
                state.copied[to].put(from, true);
            }
            Action::Plan { epoch } => state.request = Some(self.plan(before, epoch)),
            Action::Ask { node } => state.request = Some(self.ask(&mut state, before.request?, node)),
            Action::Settle => {
                let request = before.request?;
                let holding = if request.has_write { request.holding } else { request.answered };
                state.request =
                    Some(Request { is_spreading: true, answered: Set::default(), holding, ..request });
            }
            Action::StrayWrite { node } => state.stored.put(node, true),
        }
        self.conclude(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        use Promise::{Acknowledged, Returned};
        vec![
            Property::always(WRITES_ARE_SEEN, |_, state: &State| state.part != Part::Broken(Acknowledged)),
            Property::always(READS_NEVER_GO_BACK, |_, state: &State| state.part != Part::Broken(Returned)),
            Property::sometimes("a write is read after the last change", |model: &Self, state| {
                model.is_kept_to_the_end(state, Acknowledged)
            }),
            Property::sometimes("a read is repeated after the last change", |model: &Self, state| {
                model.is_kept_to_the_end(state, Returned)
            }),
        ]
    }
}
