//! Lets one request at a time, from any core, read and change what a replica has promised for a token.

use std::collections::{BTreeMap, VecDeque};

use gyre_ring::Token;
use gyre_storage::TableId;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::queue::{STRIPES, stripe};

/// For each lock that is held, who waits for it.
type Stripe = Mutex<BTreeMap<(TableId, Token), VecDeque<oneshot::Sender<()>>>>;

#[derive(Default)]
pub(super) struct Locks([Stripe; STRIPES]);

pub(super) struct Guard<'a> {
    stripe: &'a Stripe,
    name: (TableId, Token),
}

impl Locks {
    /// The wait must not be given up, unless the node stops.
    pub async fn lock(&self, table: TableId, token: Token) -> Guard<'_> {
        let (stripe, name, mut turn) = (&self.0[stripe(token)], (table, token), None);
        let queue = |waiting: &mut VecDeque<_>| {
            let (sender, receiver) = oneshot::channel();
            waiting.push_back(sender);
            turn = Some(receiver);
        };
        stripe.lock().entry(name).and_modify(queue).or_default();
        if let Some(turn) = turn {
            turn.await.expect("a lock is handed on before it is forgotten");
        }
        Guard { stripe, name }
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        let mut stripe = self.stripe.lock();
        let waiting = stripe.get_mut(&self.name).expect("the lock is held");
        if !std::iter::from_fn(|| waiting.pop_front()).any(|next| next.send(()).is_ok()) {
            stripe.remove(&self.name);
        }
    }
}
