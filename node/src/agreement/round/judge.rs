//! Works out what the operations of a round see, and what they write.

use std::borrow::Cow;
use std::rc::Rc;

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

/// All that some operations need to have read, each read once.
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
                distinct[..earlier].iter().rposition(|known| *known == read).unwrap_or_else(|| {
                    distinct.push(read);
                    distinct.len() - 1
                })
            };
            let slices = match &waiting.operation {
                Operation::Read(_, reads) => {
                    return reads.iter().map(|read| place(Read { table, ..read.clone() })).collect();
                }
                Operation::Conditional(conditional) => conditional.slices(),
                Operation::Increment(increment) => increment.slices(),
            };
            slices.iter().map(|slice| place(read_of(table, key, slice.clone(), now))).collect()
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
        let slice = Slice { start: first.slice.start.clone(), end: last.slice.end.clone() };
        Cow::Owned(page.with(&Read { slice, ..first.clone() }, written.as_ref()))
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
    /// Adds the writes of the operations to `decree`. `pages` answer the first reads, at least in part.
    pub async fn judge(
        &self,
        round: &[Waiting],
        reads: &Reads,
        pages: Vec<Page>,
        decree: &mut Decree,
    ) -> Result<Vec<Outcome>, Failure> {
        let promised = Instant::now();
        let written = decree.merged().map(|(_, carried)| carried);
        let (mut begun, mut pages, mut lease) = (pages.into_iter(), Vec::new(), self.core.memory.nothing());
        for read in reads.distinct() {
            pages.push(match begun.next() {
                Some(page) if page.resume.is_none() && written.is_none() => page,
                page => Box::pin(self.complete(read, page, written.as_ref(), lease.bytes())).await?,
            });
            lease.settle(lease.bytes() + pages[pages.len() - 1].size());
        }

        // Reads come before all the writes of their round, which are just as concurrent.
        let (mut own, mut outcomes) = (None::<Mutation>, Vec::with_capacity(round.len()));
        for (index, waiting) in round.iter().enumerate() {
            let Operation::Conditional(conditional) = &waiting.operation else {
                outcomes
                    .push(Ok(Done::Pages(reads.wanted[index].iter().map(|&at| pages[at].clone()).collect())));
                continue;
            };
            if waiting.deadline <= promised {
                outcomes.push(Err(Failure::Unread(Unfinished::unanswered(self.level))));
                continue;
            }
            let seen = reads.seen(index, self.key, &pages, own.as_ref());
            let (write, outcome) = self.decide(conditional, &seen, reads.now, &mut decree.stamp);
            own = Mutation::merge(own.into_iter().chain(write).collect());
            outcomes.push(outcome);
        }
        decree.writes.extend(own.map(|own| (self.born, own)));
        Ok(outcomes)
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

    /// Reads on, with `carried` on top, until there are as many rows as were asked for. Any quorum will
    /// do: if the partition changes meanwhile, the proposal is not accepted.
    async fn complete(
        &self,
        read: &Read,
        mut next: Option<Page>,
        carried: Option<&Mutation>,
        held: usize,
    ) -> Result<Page, Failure> {
        let (mut rest, mut pages, mut rows, mut bytes) = (read.clone(), Vec::new(), 0, held);
        loop {
            let page = match next.take() {
                Some(page) => page,
                None => self
                    .core
                    .read(Target::Storage(read.table), &rest, self.level)
                    .await
                    .map_err(Failure::of_read)?,
            };
            let page = carried.map_or(page.clone(), |carried| page.with(&rest, carried.as_ref()));
            rows += page
                .partitions()
                .flat_map(|(_, partition)| partition.rows())
                .filter(|row| row.is_live(read.now))
                .count();
            bytes += page.size();
            let (resume, limit) = (page.resume.clone(), self.core.node.budget.result_limit());
            pages.push(page);
            if bytes > limit {
                let message = format!(
                    "what must be read at once takes more than the {limit} bytes that --memory allows"
                );
                return Err(Failure::Invalid(message));
            }
            match resume.filter(|_| rows < read.rows as usize) {
                Some(resume) => rest.resume(resume),
                None => return Ok(Page::join(self.key.as_ref(), &pages)),
            }
            rest.rows = read.rows - rows as u32;
        }
    }
}
