//! Works out what the operations of a round see, and what they write.

use std::borrow::Cow;
use std::rc::Rc;

use futures_util::{StreamExt, stream};
use gyre_query::Conditional;
use gyre_ring::Consistency;
use gyre_storage::{Key, Mutation, Page, Read, Seconds, Slice, TableId, Timestamp};
use smallvec::SmallVec;
use tokio::time::Instant;

use crate::agreement::acceptor::read_of;
use crate::agreement::decree::Decree;
use crate::agreement::queue::Waiting;
use crate::agreement::{Done, Failure, Operation, Outcome};
use crate::cluster::Epoch;
use crate::coordinator::Target;
use crate::core::{Core, Routes};
use crate::error::Unfinished;
use crate::memory::Lease;

pub(in crate::agreement) const READS_AT_ONCE: usize = 32;
/// Only so many reads are searched for one that can be shared.
const LOOK_BACK: usize = 32;
/// The row limit of the reads that a write depends on, and of no others.
const FOR_WRITING: u32 = u32::MAX;

/// All that some operations need to have read.
pub(in crate::agreement) struct Reads {
    distinct: Vec<Read>,
    /// For each operation, where its reads are in `distinct`.
    wanted: Vec<SmallVec<[usize; 2]>>,
    pub now: Seconds,
}

impl Reads {
    pub fn of(round: &[Waiting], table: TableId, key: &Key, now: Seconds) -> Self {
        let mut distinct: Vec<Read> = Vec::new();
        let mut wants = |waiting: &Waiting| {
            // Those of one operation differ from each other.
            let earlier = distinct.len();
            let mut place = |read: Read| {
                (earlier.saturating_sub(LOOK_BACK)..earlier).rfind(|&at| distinct[at] == read).unwrap_or_else(
                    || {
                        distinct.push(read);
                        distinct.len() - 1
                    },
                )
            };
            let slices = match &waiting.operation {
                Operation::Read(_, reads) => {
                    return reads
                        .iter()
                        .map(|read| {
                            place(Read { table, rows: read.rows.min(FOR_WRITING - 1), ..read.clone() })
                        })
                        .collect();
                }
                Operation::Conditional(conditional) => conditional.slices(),
                Operation::Increment(increment) => increment.slices(),
            };
            let first_row = matches!(&waiting.operation, Operation::Conditional(it) if it.shows_first_row())
                .then(|| Read { rows: 1, ..read_of(table, key, Slice::all(), now) });
            // It may end early, so it must not be the last, whose page tells where the whole ends.
            let reads = slices.iter().map(|slice| read_of(table, key, slice.clone(), now));
            first_row.into_iter().chain(reads).map(&mut place).collect()
        };
        Self { wanted: round.iter().map(&mut wants).collect(), distinct, now }
    }

    pub fn distinct(&self) -> &[Read] {
        &self.distinct
    }

    /// What operation `index` sees of `pages`, which answer the distinct reads, with `written` on top.
    pub fn seen<'p>(
        &self,
        index: usize,
        key: &Key,
        pages: &'p [Page],
        written: Option<&Mutation>,
    ) -> Cow<'p, Page> {
        let wanted = &self.wanted[index];
        let page = match wanted[..] {
            [only] => Cow::Borrowed(&pages[only]),
            _ => Cow::Owned(Page::join(
                key.as_ref(),
                &wanted.iter().map(|&at| pages[at].clone()).collect::<Vec<_>>(),
            )),
        };
        let (Some(written), Some(&first), Some(&last)) = (written, wanted.first(), wanted.last()) else {
            return page;
        };
        let (first, last) = (&self.distinct[first], &self.distinct[last]);
        let slice =
            Slice { start: first.slice.start.clone(), end: (&first.slice.end).max(&last.slice.end).clone() };
        Cow::Owned(page.with(&Read { slice, ..last.clone() }, written.as_ref()))
    }
}

pub(super) struct Judge<'a> {
    pub core: &'a Rc<Core>,
    pub routes: &'a Routes,
    pub key: &'a Key,
    pub level: Consistency,
    pub born: Epoch,
}

impl Judge<'_> {
    /// Judges the first operations, as many as have room for their results, and adds their writes to
    /// `decree`. `begun` answer the first reads, at least in part.
    pub async fn judge(
        &self,
        round: &[Waiting],
        reads: &Reads,
        begun: Vec<Page>,
        decree: &mut Decree,
        lease: &mut Lease,
    ) -> Result<Vec<Outcome>, Failure> {
        let (promised, carried) = (Instant::now(), decree.merged().map(|(_, carried)| carried));
        let (mut pages, mut unread) = (begun, None);
        let whole = pages.iter().take_while(|page| page.resume.is_none() && carried.is_none()).count();
        if whole < reads.distinct.len() {
            let mut begun = pages.split_off(whole).into_iter();
            let complete = |read| self.complete(read, begun.next(), carried.as_ref());
            let completions: Vec<_> = reads.distinct[whole..].iter().map(complete).collect();
            unread = Some(stream::iter(completions).buffered(READS_AT_ONCE));
        }

        // Reads come before all the writes of their round, which are just as concurrent.
        let (mut seen_writes, mut own, mut outcomes) =
            (carried.clone(), Vec::new(), Vec::with_capacity(round.len()));
        let held = lease.bytes();
        for (index, waiting) in round.iter().enumerate() {
            let (wanted, before) = (&reads.wanted[index], lease.bytes());
            if before - held > self.core.node.budget.result_limit() {
                break;
            }
            while let Some(unread) = unread.as_mut().filter(|_| wanted.iter().any(|&at| at >= pages.len())) {
                let page = match unread.next().await.expect("there is one for each read") {
                    // An operation must not fail for the size of another.
                    Err(Failure::Invalid(_)) if index > 0 => break,
                    page => page?,
                };
                self.hold(lease, before, page.size()).await?;
                pages.push(page);
            }
            if wanted.iter().any(|&at| at >= pages.len()) {
                break;
            }
            lease
                .reserve(lease.bytes() + 2 * wanted.iter().map(|&at| pages[at].size()).sum::<usize>())
                .await
                .map_err(Failure::of_read)?;
            outcomes.push(match &waiting.operation {
                Operation::Conditional(_) if waiting.deadline <= promised => {
                    Err(Failure::Unread(Unfinished::unanswered(self.level)))
                }
                Operation::Conditional(conditional) => {
                    let seen = reads.seen(index, self.key, &pages, seen_writes.as_ref());
                    let (write, outcome) = self.decide(conditional, &seen, reads.now, &mut decree.stamp);
                    if index + 1 < round.len() {
                        seen_writes = Mutation::merge(seen_writes.into_iter().chain(write.clone()).collect());
                    }
                    own.extend(write);
                    outcome
                }
                _ => Ok(Done::Pages(wanted.iter().map(|&at| pages[at].clone()).collect())),
            });
        }
        decree.writes.extend(Mutation::merge(own).map(|own| (self.born, own)));
        Ok(outcomes)
    }

    /// Grows a lease by `more`, unless that takes it further than any result may go from `start`.
    async fn hold(&self, lease: &mut Lease, start: usize, more: usize) -> Result<(), Failure> {
        let limit = self.core.node.budget.result_limit();
        if lease.bytes() + more - start > limit {
            return Err(Failure::Invalid(format!(
                "what must be read at once takes more than the {limit} bytes that --memory allows"
            )));
        }
        lease.reserve(lease.bytes() + more).await.map_err(Failure::of_read)
    }

    /// A write is stamped above all that it has read, so no clock can put it before that (scylladb#7116).
    fn decide(
        &self,
        conditional: &Conditional,
        seen: &Page,
        now: Seconds,
        last: &mut Timestamp,
    ) -> (Option<Mutation>, Outcome) {
        let node = &self.core.node;
        let Some(least) = seen.newest().map_or(*last, |newest| newest.max(*last)).0.checked_add(1) else {
            let message = "the row has the greatest timestamp that there is, so no write can follow it";
            return (None, Err(Failure::Invalid(message.into())));
        };
        let stamp = node
            .clock
            .stamp(node.wall.micros(), &[self.key.token], self.routes.view.turn)
            .max(Timestamp(least));
        let (write, verdict) =
            conditional.decide(seen.partitions().next().map(|(_, partition)| partition), stamp, now);
        if write.is_some() {
            *last = stamp;
        }
        (write, Ok(Done::Verdict(verdict)))
    }

    /// Reads on until there are as many rows as were asked for. Any quorum will do: if the partition changes
    /// meanwhile, the proposal is not accepted.
    async fn complete(
        &self,
        read: &Read,
        mut next: Option<Page>,
        carried: Option<&Mutation>,
    ) -> Result<Page, Failure> {
        let (mut rest, mut pages, mut rows, mut lease) =
            (read.clone(), Vec::new(), 0, self.core.memory.nothing());
        loop {
            let mut page = match next.take() {
                Some(page) => page,
                None => self
                    .core
                    .read(Target::Storage(read.table), &rest, self.level)
                    .await
                    .map_err(Failure::of_read)?,
            };
            // Conditions get it on top of all their reads at once.
            if let Some(carried) = carried.filter(|_| read.rows != FOR_WRITING) {
                page = page.with(&rest, carried.as_ref());
            }
            self.hold(&mut lease, 0, page.size()).await?;
            rows += page
                .partitions()
                .flat_map(|(_, partition)| partition.rows())
                .filter(|row| row.is_live(read.now))
                .count();
            let resume = page.resume.clone();
            pages.push(page);
            match resume.filter(|_| rows < read.rows as usize) {
                Some(resume) => rest.resume(resume),
                None => return Ok(Page::join(self.key.as_ref(), &pages)),
            }
            rest.rows = if read.rows == FOR_WRITING { FOR_WRITING } else { read.rows - rows as u32 };
        }
    }
}
