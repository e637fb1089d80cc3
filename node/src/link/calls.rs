//! Matches replies to the requests that wait for them, and tells those when time is up.
//!
//! A call takes a slot in a table, so it needs no channel, timer or allocation of its own.
//! One task for each core goes over the table, and only while a call is open.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;

use smallvec::SmallVec;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::message::{Reply, Ticket};
use crate::coordinator::Parcel;

/// How long a request may wait for replicas, for room or for memory.
pub(crate) const DEADLINE: Duration = Duration::from_secs(8);
/// After this long, a read asks one more replica.
const SLOW: Duration = Duration::from_millis(60);
const TICK: Duration = Duration::from_millis(20);

/// Tells one connection from all others of its core.
pub(crate) type LinkId = u64;
/// Stands for the node's own replica.
pub(crate) const LOCAL: LinkId = 0;

pub(crate) enum Event {
    /// From the node that has this tag.
    Reply(u16, Reply),
    /// That node's link broke. It may have got the request.
    Lost(u16),
    Slow,
    /// Time is up, or nobody is left to answer.
    Over,
}

#[derive(Default)]
pub(crate) struct Calls {
    table: RefCell<Table>,
    opened: Notify,
}

#[derive(Default)]
struct Table {
    slots: Vec<Slot>,
    free: Vec<u32>,
    ticking: bool,
}

#[derive(Default)]
struct Slot {
    generation: u32,
    awaited: SmallVec<[(u16, LinkId); 4]>,
    events: VecDeque<Event>,
    waker: Option<Waker>,
    patience: Duration,
    /// When the ticker first saw it. Reading the clock for each call would cost more.
    started: Option<Instant>,
    slow_after: Duration,
    /// Set once the call has been left. The slot is then freed when all have answered, or time is up.
    parcel: Option<Parcel>,
}

impl Slot {
    #[inline]
    fn tell(&mut self, event: Event) {
        if let Some(parcel) = &mut self.parcel {
            if let Event::Reply(tag, reply) = event {
                parcel.note(tag, &reply);
            }
            return;
        }
        self.events.push_back(event);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl Table {
    #[inline]
    fn free(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        slot.generation = slot.generation.wrapping_add(1);
        slot.awaited.clear();
        slot.events.clear();
        (slot.waker, slot.parcel) = (None, None);
        self.free.push(index as u32);
    }

    #[inline]
    fn free_if_left(&mut self, index: usize) {
        if self.slots[index].parcel.is_some() && self.slots[index].awaited.is_empty() {
            self.free(index);
        }
    }
}

impl Calls {
    #[inline]
    pub fn open(&self, patience: Duration) -> Call<'_> {
        let table = &mut *self.table.borrow_mut();
        if !std::mem::replace(&mut table.ticking, true) {
            self.opened.notify_one();
        }
        let index = table.free.pop().unwrap_or_else(|| {
            table.slots.push(Slot::default());
            table.slots.len() as u32 - 1
        });
        let slot = &mut table.slots[index as usize];
        (slot.patience, slot.started, slot.slow_after) = (patience, None, SLOW);
        Call { calls: self, index }
    }

    /// A reply that nobody waits for any more is dropped.
    #[inline]
    pub fn deliver(&self, link: LinkId, ticket: Ticket, reply: Reply) {
        let mut table = self.table.borrow_mut();
        if let Some(slot) = table.slots.get_mut(ticket.slot as usize)
            && slot.generation == ticket.generation
            && let Some(at) = slot.awaited.iter().position(|&awaited| awaited == (ticket.tag, link))
        {
            slot.awaited.swap_remove(at);
            slot.tell(Event::Reply(ticket.tag, reply));
            table.free_if_left(ticket.slot as usize);
        }
    }

    pub fn lose(&self, link: LinkId) {
        for slot in &mut self.table.borrow_mut().slots {
            while let Some(at) = slot.awaited.iter().position(|&(_, awaited)| awaited == link) {
                let (tag, _) = slot.awaited.swap_remove(at);
                slot.tell(Event::Lost(tag));
            }
        }
    }

    pub async fn keep_time(&self) {
        loop {
            self.opened.notified().await;
            while self.table.borrow().ticking {
                tokio::time::sleep(TICK).await;
                self.tick(Instant::now());
            }
        }
    }

    fn tick(&self, now: Instant) {
        let table = &mut *self.table.borrow_mut();
        table.ticking = table.free.len() < table.slots.len();
        for slot in table.slots.iter_mut().filter(|slot| !slot.awaited.is_empty()) {
            let waited = now - *slot.started.get_or_insert(now);
            if waited >= slot.patience {
                slot.awaited.clear();
                slot.tell(Event::Over);
            } else if waited >= slot.slow_after {
                slot.slow_after *= 4;
                slot.tell(Event::Slow);
            }
        }
        (0..table.slots.len()).for_each(|index| table.free_if_left(index));
    }
}

/// Waits for the replies of any number of nodes.
pub(crate) struct Call<'a> {
    calls: &'a Calls,
    index: u32,
}

impl Call<'_> {
    /// The ticket for a request that is about to go over `link`.
    #[inline]
    pub fn expect(&self, tag: u16, link: LinkId) -> Ticket {
        let slot = &mut self.calls.table.borrow_mut().slots[self.index as usize];
        slot.awaited.push((tag, link));
        Ticket { slot: self.index, generation: slot.generation, tag }
    }

    /// Stops waiting, and lets `parcel` have the answers that are still to come.
    #[inline]
    pub fn leave(self, parcel: Parcel) {
        let slot = &mut self.calls.table.borrow_mut().slots[self.index as usize];
        slot.parcel = Some(parcel);
        while let Some(event) = slot.events.pop_front() {
            slot.tell(event);
        }
    }

    #[inline]
    pub fn next(&self) -> impl Future<Output = Event> {
        poll_fn(|context| {
            let slot = &mut self.calls.table.borrow_mut().slots[self.index as usize];
            match slot.events.pop_front() {
                Some(event) => Poll::Ready(event),
                None if slot.awaited.is_empty() => Poll::Ready(Event::Over),
                None => {
                    slot.waker = Some(context.waker().clone());
                    Poll::Pending
                }
            }
        })
    }
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        let table = &mut *self.calls.table.borrow_mut();
        if table.slots[self.index as usize].parcel.is_none() {
            table.free(self.index as usize);
        }
        table.free_if_left(self.index as usize);
    }
}
