//! Lets identical reads of a hot partition share one execution.
//!
//! A request takes only the answer of a read that began after it had arrived, at its own level. That is
//! an answer which it could have got by itself, so it still sees every write acknowledged before it.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use gyre_query::Table;
use gyre_ring::Consistency;
use gyre_storage::{Page, Read, Scope};
use tokio::sync::Mutex;

use super::Access;
use crate::coordinator::Target;
use crate::core::Core;
use crate::error::RequestError;
use crate::planted::Fault;
use crate::trace;

/// How many different reads a core shares at once.
const MOST_TURNS: usize = 64;

type Answer = Result<Page, RequestError>;

/// The reads that are being shared.
#[derive(Default)]
pub(crate) struct Turns(RefCell<Vec<Weak<Turn>>>);

struct Turn {
    read: Read,
    level: Consistency,
    /// How many executions have begun.
    begun: Cell<u64>,
    /// Held for an execution, and in order of arrival. It has the latest answer, with its number.
    latest: Mutex<Option<(u64, Answer)>>,
}

impl Turns {
    fn join(&self, read: &Read, level: Consistency) -> Option<Rc<Turn>> {
        let turns = &mut *self.0.borrow_mut();
        turns.retain(|turn| turn.strong_count() > 0);
        let same =
            turns.iter().filter_map(Weak::upgrade).find(|turn| turn.level == level && turn.read == *read);
        same.or_else(|| {
            let turn =
                Rc::new(Turn { read: read.clone(), level, begun: Cell::new(0), latest: Mutex::new(None) });
            (turns.len() < MOST_TURNS).then(|| turns.push(Rc::downgrade(&turn))).map(|()| turn)
        })
    }
}

impl Core {
    /// A client's read.
    #[inline]
    pub(crate) async fn read_watched(
        self: &Rc<Self>,
        table: &Table,
        read: &Read,
        level: Consistency,
    ) -> Answer {
        let key = if let Scope::Partition(key) = &read.scope { Some(key) } else { None };
        let answer =
            match key.filter(|key| self.sampler.is_hot(key.token)).and_then(|_| self.turns.join(read, level))
            {
                None => self.read(Target::Table(table), read, level).await,
                Some(turn) => Box::pin(self.take_turn(table, turn)).await,
            };
        if let Some(key) = key {
            self.watch(table, key.as_ref(), Access::Read, answer.as_ref().map_or(0, Page::size));
        }
        answer
    }

    async fn take_turn(self: &Rc<Self>, table: &Table, turn: Rc<Turn>) -> Answer {
        let arrived = turn.begun.get();
        let mut latest = turn.latest.lock().await;
        if let Some((number, answer)) = &*latest
            && (*number > arrived || Fault::ShareEarlierRead.is_planted())
        {
            trace::note(|| "Took the answer of an identical read, which began after this had arrived".into());
            return answer.clone();
        }
        turn.begun.update(|begun| begun + 1);
        let answer = self.read(Target::Table(table), &turn.read, turn.level).await;
        *latest = (Rc::strong_count(&turn) > 1).then(|| (turn.begun.get(), answer.clone()));
        answer
    }
}
