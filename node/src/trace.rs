//! Records what a request does, if its client has asked for that.
//!
//! A trace stays in its coordinator's memory until newer ones push it out. Whichever node is asked
//! for it [fetches](crate::front) it from there, so tracing writes nothing.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::IpAddr;
use std::rc::Rc;

use gyre_query::Table;
use gyre_query::system::{self, Trace};
use gyre_storage::{Page, Read};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::node::Node;

const MOST_EVENTS: usize = 200;
const MOST_TEXT: usize = 4 << 10;

tokio::task_local! {
    static CURRENT: Rc<(Instant, RefCell<Trace>)>;
}

/// The latest traces, oldest first, and their bytes.
#[derive(Default)]
pub(crate) struct Traces(Mutex<(VecDeque<Trace>, usize)>);

impl Traces {
    pub fn read(&self, table: &Table, read: &Read) -> Page {
        system::read_traces(table, read, self.0.lock().0.iter())
    }
}

impl Node {
    /// Runs a request, and keeps its trace. Returns the trace's id too.
    pub(crate) async fn traced<T>(&self, client: IpAddr, request: impl Future<Output = T>) -> (T, [u8; 16]) {
        let trace = Trace::new(self.wall.micros(), self.host.random() as u64, client, self.addresses.link);
        let current = Rc::new((Instant::now(), RefCell::new(trace)));
        let outcome = CURRENT.scope(current.clone(), request).await;

        let trace = Trace { duration: micros_since(current.0), ..current.1.borrow().clone() };
        let (id, (traces, bytes)) = (trace.id, &mut *self.traces.0.lock());
        *bytes += trace.size();
        while *bytes > self.budget.traces
            && let Some(oldest) = traces.pop_front()
        {
            *bytes -= oldest.size();
        }
        traces.push_back(trace);
        (outcome, id)
    }
}

fn micros_since(start: Instant) -> i32 {
    start.elapsed().as_micros().try_into().unwrap_or(i32::MAX)
}

/// Tells the trace of the request under way, if it has one, what the request is.
#[inline]
pub(crate) fn describe(describe: impl FnOnce() -> (&'static str, Vec<(&'static str, String)>)) {
    let _ = CURRENT.try_with(|current| {
        let ((request, parameters), trace) = (describe(), &mut *current.1.borrow_mut());
        trace.request = request;
        trace.parameters.extend(parameters.into_iter().map(|(name, value)| (name, clipped(&value))));
    });
}

/// Adds an event to the trace of the request under way, if it has one.
#[inline]
pub(crate) fn note(activity: impl FnOnce() -> String) {
    let _ = CURRENT.try_with(|current| {
        let events = &mut current.1.borrow_mut().events;
        match events.len() {
            ..MOST_EVENTS => events.push((micros_since(current.0), clipped(&activity()))),
            MOST_EVENTS => events.push((micros_since(current.0), "Later events are left out".into())),
            _ => {}
        }
    });
}

fn clipped(text: &str) -> String {
    text[..text.floor_char_boundary(MOST_TEXT)].into()
}
