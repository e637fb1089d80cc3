//! One queue for each partition that has operations under way, shared by all cores.
//!
//! The core that finds no queue works it off. What arrives during one round makes the next.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::rc::Rc;
use std::time::Duration;

use gyre_ring::{Consistency, Token};
use gyre_storage::{Key, TableId};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::round::Proposer;
use super::{Errand, Failure, Levels, Operation, Outcome};
use crate::core::Core;
use crate::error::Unfinished;

pub(super) const STRIPES: usize = 32;
/// A round takes operations up to so many, and up to so many bytes.
const ROUND_OPERATIONS: usize = 256;
const ROUND_BYTES: usize = 256 << 10;
/// A partition counts as contended until it has been left alone for so long.
const RIVALRY: Duration = Duration::from_secs(1);

pub(super) fn stripe(token: Token) -> usize {
    token.0 as usize % STRIPES
}

pub(super) struct Waiting {
    pub operation: Operation,
    levels: Levels,
    pub deadline: Instant,
    answer: oneshot::Sender<Outcome>,
}

impl Waiting {
    pub fn answer(self, outcome: Outcome) {
        let _ = self.answer.send(outcome);
    }

    fn kind(&self) -> (Levels, bool) {
        (self.levels, matches!(self.operation, Operation::Increment(_)))
    }
}

type Stripe = Mutex<BTreeMap<(TableId, Key), Vec<Waiting>>>;

#[derive(Default)]
pub(super) struct Queues([Stripe; STRIPES]);

impl Queues {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|stripe| stripe.lock().is_empty())
    }

    /// The oldest operation, with others of its kind. If there is none, the queue ends.
    fn next_round(&self, partition: &(TableId, Key), left_over: Vec<Waiting>) -> Option<Vec<Waiting>> {
        let mut stripe = self.0[stripe(partition.1.token)].lock();
        let queue = stripe.get_mut(partition)?;
        queue.splice(..0, left_over);
        let Some(kind) = queue.first().map(Waiting::kind) else {
            stripe.remove(partition);
            return None;
        };
        let mut bytes = 0;
        let fits = |waiting: &mut Waiting| {
            let fits = waiting.kind() == kind && bytes < ROUND_BYTES;
            bytes += if fits { waiting.operation.size() } else { 0 };
            fits
        };
        Some(queue.extract_if(.., fits).take(ROUND_OPERATIONS).collect())
    }
}

/// The partitions for which another node has lately outbid this one, and when each was last used.
#[derive(Default)]
pub(super) struct Rivalries([Mutex<BTreeMap<Token, Instant>>; STRIPES]);

impl Rivalries {
    pub fn note(&self, token: Token) {
        let mut stripe = self.0[stripe(token)].lock();
        stripe.retain(|_, at| at.elapsed() < RIVALRY);
        stripe.insert(token, Instant::now());
    }

    pub fn has(&self, token: Token) -> bool {
        let mut stripe = self.0[stripe(token)].lock();
        stripe.get_mut(&token).filter(|at| at.elapsed() < RIVALRY).map(|at| *at = Instant::now()).is_some()
    }
}

impl Core {
    pub(super) async fn enqueue(
        self: &Rc<Self>,
        Errand { table, operation, levels }: Errand,
        patience: Duration,
    ) -> Outcome {
        if let Some(fault) = self.node.wall.fault().filter(|_| !matches!(operation, Operation::Read(..))) {
            return Err(Failure::Elsewhere(format!(
                "the clock of {} is {fault} its peers'",
                self.node.addresses.link.ip()
            )));
        }
        let (key, (answer, outcome)) = (operation.key().clone(), oneshot::channel());
        let waiting = Waiting { operation, levels, deadline: Instant::now() + patience, answer };
        match self.node.agreement.queues.0[stripe(key.token)].lock().entry((table, key)) {
            Entry::Occupied(mut queue) => queue.get_mut().push(waiting),
            Entry::Vacant(vacancy) => {
                let partition = vacancy.key().clone();
                vacancy.insert(vec![waiting]);
                self.spawn(|core| core.work_off(partition));
            }
        }
        outcome.await.unwrap_or(Err(Failure::Unknown(Unfinished::unanswered(Consistency::Serial))))
    }

    async fn work_off(self: Rc<Self>, partition: (TableId, Key)) {
        let (table, key) = (partition.0, &partition.1);
        let (mut proposer, mut left_over) = (Proposer::new(&self, table, key), Vec::new());
        while let Some(mut round) =
            self.node.agreement.queues.next_round(&partition, std::mem::take(&mut left_over))
        {
            let ((levels, is_counted), now) = (round[0].kind(), Instant::now());
            for late in round.extract_if(.., |waiting| waiting.deadline <= now || waiting.answer.is_closed())
            {
                late.answer(Err(Failure::Unread(Unfinished::unanswered(levels.serial))));
            }
            match is_counted {
                _ if round.is_empty() => {}
                true => Box::pin(self.count(table, key, levels.write, round)).await,
                false => {
                    proposer.decide(levels, &mut round).await;
                    left_over = round;
                }
            }
        }
    }
}
