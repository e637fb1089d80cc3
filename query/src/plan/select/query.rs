//! Runs a SELECT as a state machine: it asks for reads, and is resumed with their pages.
//!
//! A query is a list of *parts*, each one slice of one partition, or else a
//! single range of tokens. Parts are read several at a time but used strictly in
//! order. A page may stop anywhere, even before its first live row, so a part is
//! read again from where it stopped until it ends or the result is full.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use gyre_ring::Token;
use gyre_storage::{Bounds, Key, KeyBytes, Page, Position, Read, Row, Scope, Slice};
use smallvec::SmallVec;

use super::Select;
use super::paging::PagingState;
use super::projection::LiveRow;
use super::sieve::{Fate, Sieve};
use super::sink::{Mode, Sink};
use crate::error::{Result, invalid, require};
use crate::expression::{Bindings, Environment, Expr, Moment, Value};
use crate::plan::keys::{Few, check_product};
use crate::schema::Table;
use crate::shard::{Gather, Sharding, Step};

/// How many parts are read at once.
const CONCURRENT_READS: usize = 16;
/// The most rows that one read asks for.
const READ_ROWS: u64 = 10_000;
/// A page that took more of these, and more than it has rows, comes with a warning.
const MOST_DEAD_ROWS: u64 = 1000;

/// How the client wants a result delivered.
#[derive(Clone, Copy, Debug)]
pub struct SelectOptions<'a> {
    /// The most rows in a page. `None`, like 0, asks for the whole result at once.
    pub page_size: Option<u32>,
    /// From the [`Rows`] of the previous page.
    pub paging_state: Option<&'a [u8]>,
    /// A result that cannot be kept within this is an error.
    pub max_bytes: usize,
}

/// One page of a result.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    pub count: usize,
    /// Row after row, each value as `length i32 | bytes`, with length -1 for null.
    pub data: Vec<u8>,
    /// `Some` if more rows may follow.
    pub paging_state: Option<Vec<u8>>,
    pub warning: Option<String>,
}

impl Rows {
    /// Every value of every row, in order.
    pub fn values(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut rest = &self.data[..];
        std::iter::from_fn(move || {
            (!rest.is_empty()).then(|| crate::types::wire::take_item(&mut rest).ok())?
        })
    }
}

#[derive(Debug)]
enum Parts {
    Partitions { keys: Few<Key>, slices: Few<Slice> },
    Tokens(RangeInclusive<Token>, Slice),
}

impl Parts {
    #[inline]
    fn len(&self) -> usize {
        match self {
            Self::Partitions { keys, slices } => keys.len() * slices.len(),
            Self::Tokens(tokens, slice) => usize::from(!tokens.is_empty() && !slice.bounds().is_empty()),
        }
    }
}

/// A SELECT under way. Run its [`reads`](Self::reads) and [`resume`](Self::resume) it
/// until it asks for none, then [`finish`](Self::finish).
#[derive(Debug)]
pub struct Query<'p> {
    pub(super) plan: &'p Select,
    values: &'p [Value<'p>],
    pub(super) moment: Moment,
    parts: Parts,
    /// The part whose rows come next.
    pub(super) part: usize,
    pub(super) reads: Few<Read>,
    /// Answers for later parts, which wait while the current one is read further.
    pub(super) waiting: VecDeque<(Read, Page)>,
    pub(super) sieve: Option<Box<Sieve<'p>>>,
    /// For a sharded table: what answers its one read, and the reads of shards that this asks for.
    gather: Option<(Box<dyn Gather + 'p>, Vec<Read>)>,
    pub(super) sink: Sink,
    limit: u64,
    /// Rows that earlier pages returned.
    returned: u64,
    /// Rows that were read, and had been deleted or had expired.
    dead_rows: u64,
    pub(super) paging_state: Option<Vec<u8>>,
}

#[inline]
pub(super) fn limit(limit: &Option<Expr>, clause: &str, bindings: &Bindings) -> Result<u64> {
    let Some(limit) = limit.as_ref().filter(|limit| !limit.is_unset(bindings)) else { return Ok(u64::MAX) };
    let limit = i32::from_be_bytes(limit.fixed(bindings, clause)?);
    require!(limit > 0, "{clause} must be at least 1");
    Ok(limit as u64)
}

impl Select {
    pub fn start<'p>(
        &'p self,
        values: &'p [Value<'p>],
        options: &SelectOptions,
        environment: &mut impl Environment,
    ) -> Result<Query<'p>> {
        self.needs.check(values)?;
        let moment = Moment::new(environment, self.needs.random);
        let bindings = Bindings { values, moment: &moment, row: None };
        self.projection.check(&bindings)?;
        let limit = limit(&self.limit, "LIMIT", &bindings)?;
        let mut scanned = Few::new();
        let parts = self.parts(&bindings, &mut scanned)?;

        let page_size = options.page_size.filter(|&size| size > 0);
        let state =
            options.paging_state.map(|bytes| PagingState::from_bytes(bytes, &self.table)).transpose()?;
        let PagingState { part, returned, position, progress } = state.unwrap_or_default();
        let sieve = if self.is_plain {
            None
        } else {
            Some(Box::new(Sieve::new(self, scanned, progress, &bindings)?))
        };
        let mode = if self.counts > 0 {
            Mode::Count
        } else if self.ordered > 0 && matches!(&parts, Parts::Partitions { keys, .. } if keys.len() > 1) {
            require!(
                page_size.is_none_or(|size| limit <= size.into()),
                "ORDER BY over several partitions cannot be paged; turn paging off, or add a LIMIT \
                 within the page size"
            );
            Mode::Sort { limit, grouped: self.grouping.is_some(), rows: Vec::new(), bytes: 0 }
        } else {
            Mode::stream(limit.saturating_sub(returned), page_size, options.max_bytes)
        };

        let gather = self.sharding.as_ref().map(|sharding| {
            let tokens =
                if let Parts::Tokens(tokens, _) = &parts { tokens.clone() } else { Token::MIN..=Token::MAX };
            let keys = sieve.as_ref().map_or_else(Slice::all, |sieve| sieve.keys());
            (sharding.gather(&self.table, tokens, keys), Vec::new())
        });
        let mut query = Query {
            gather,
            plan: self,
            values,
            sieve,
            moment,
            parts,
            part: part as usize,
            reads: Few::new(),
            waiting: VecDeque::new(),
            sink: Sink::new(mode, options.max_bytes),
            limit,
            returned,
            dead_rows: 0,
            paging_state: None,
        };
        query.ask(position)?;
        query.start_gathering()?;
        Ok(query)
    }

    /// A scan reads one slice of each partition. If that covers several, they go to `scanned`.
    #[inline]
    fn parts(&self, bindings: &Bindings, scanned: &mut Few<Slice>) -> Result<Parts> {
        let restrictions = &self.restrictions;
        if restrictions.partition.is_empty() {
            let slices = restrictions.slices(&self.table, bindings)?;
            let cover = match &slices[..] {
                [] => Slice { start: KeyBytes::default(), end: KeyBytes::default() },
                [only] => only.clone(),
                [first, .., last] => {
                    scanned.clone_from(&slices);
                    Slice { start: first.start.clone(), end: last.end.clone() }
                }
            };
            return Ok(Parts::Tokens(restrictions.token_range(bindings)?, cover));
        }
        let mut keys = restrictions.partition_keys(&self.table, bindings)?;
        if !restrictions.tokens.is_empty() {
            let tokens = restrictions.token_range(bindings)?;
            keys.retain(|key| tokens.contains(&key.token));
        }
        let mut slices = restrictions.slices(&self.table, bindings)?;
        if self.reversed {
            slices.reverse();
        }
        check_product(keys.len() * slices.len(), 0)?;
        Ok(Parts::Partitions { keys, slices })
    }
}

impl<'p> Query<'p> {
    #[inline]
    pub fn table(&self) -> &'p Table {
        &self.plan.table
    }

    /// The partitions that it names. A scan names none.
    pub fn partitions(&self) -> &[Key] {
        if let Parts::Partitions { keys, .. } = &self.parts { keys } else { &[] }
    }

    /// A SERIAL read must keep to one partition, and to one shard of it.
    pub fn check_serial(&self) -> Result<()> {
        let slices = match &self.parts {
            Parts::Partitions { keys, slices } if keys.len() <= 1 => slices,
            _ => return Err(invalid!("a serial read must name one partition by its whole key")),
        };
        let is_in_one_shard = |sharding: &Sharding| match (sharding, &slices[..]) {
            (_, [slice]) => sharding.is_in_one_shard(slice),
            _ => matches!(sharding, Sharding::Range(_)) || slices.is_empty(),
        };
        require!(
            self.plan.sharding.as_ref().is_none_or(is_in_one_shard),
            "{} is sharded, and shards cannot agree as one; a serial read must keep to one row, or to one window of time",
            self.plan.table
        );
        Ok(())
    }

    /// The reads to run next, which may run concurrently. None once the query has finished.
    #[inline]
    pub fn reads(&self) -> &[Read] {
        self.gather.as_ref().map_or(&self.reads, |(_, reads)| reads)
    }

    /// The memory that it holds for rows.
    pub fn held_bytes(&self) -> usize {
        self.gather.as_ref().map_or(0, |(gather, _)| gather.held_bytes())
            + self.sink.held_bytes()
            + self.waiting.iter().map(|(_, page)| page.size()).sum::<usize>()
    }

    /// The bytes of the rows that this node has added to the result.
    pub fn found_bytes(&self) -> usize {
        self.sink.rows().len()
    }

    /// Takes the pages of the first of its [`reads`](Self::reads), one at least. It asks again for the rest.
    #[inline]
    pub fn resume(&mut self, pages: impl IntoIterator<Item = Page>) -> Result<()> {
        let Some((gather, asked)) = &mut self.gather else { return self.take_pages(&mut pages.into_iter()) };
        let mut rest = std::mem::take(asked).into_iter();
        let answers = pages.into_iter().zip(&mut rest).map(|(page, read)| (read, page)).collect();
        match gather.resume(&self.reads[0], answers, rest.collect())? {
            Step::Ask(reads) => *asked = reads,
            Step::Done(page) => {
                self.take_pages(&mut [page].into_iter())?;
                self.start_gathering()?;
            }
        }
        Ok(())
    }

    #[inline]
    fn start_gathering(&mut self) -> Result<()> {
        if let (Some((gather, asked)), [read]) = (&mut self.gather, &self.reads[..]) {
            *asked = gather.start(read)?;
        }
        Ok(())
    }

    fn take_pages(&mut self, pages: &mut dyn Iterator<Item = Page>) -> Result<()> {
        let mut answers = std::mem::take(&mut self.reads).into_iter().zip(pages);
        while let Some((mut read, page)) = answers.next().or_else(|| self.waiting.pop_front()) {
            let rest = self.consume(&read, page)?;
            let wanted = self.sink.wanted();
            match rest {
                Some(position) if wanted > 0 => {
                    read.resume(position);
                    read.rows = self.rows_to_read() as u32;
                    self.reads.push(read);
                    self.waiting.extend(answers);
                    return Ok(());
                }
                Some(position) if self.sink.is_stream() => {
                    self.end_page(Some(position));
                    return Ok(());
                }
                _ => {
                    self.part += 1;
                    self.sink.end_part();
                    if self.sink.wanted() == 0 {
                        self.end_page(None);
                        return Ok(());
                    }
                }
            }
        }
        self.ask(None)
    }

    #[inline]
    pub fn finish(self) -> Rows {
        assert!(self.reads.is_empty(), "the query still has reads to run");
        let (count, data) = self.sink.finish(self.plan);
        let warning = (self.dead_rows > MOST_DEAD_ROWS.max(count as u64)).then(|| {
            format!(
                "this read {} deleted or expired rows of {} to find {count}; delete by range rather than row by \
                 row, or bound the clustering key",
                self.dead_rows, self.plan.table
            )
        });
        Rows { count, data, paging_state: self.paging_state, warning }
    }

    #[inline]
    fn rows_to_read(&self) -> u64 {
        match (&self.sieve, self.sink.wanted()) {
            (Some(sieve), wanted @ 1..) => {
                sieve.rows_to_read(wanted, matches!(self.parts, Parts::Tokens(..)))
            }
            (_, wanted) => wanted,
        }
        .min(READ_ROWS)
    }

    /// Asks for the next parts, the first of them from `position` on. If there are none, the rows have ended.
    #[inline]
    fn ask(&mut self, position: Option<Position>) -> Result<()> {
        let wanted = self.rows_to_read();
        let (table, reversed, now) = (self.plan.table.storage, self.plan.reversed, self.moment.seconds());
        let at_once = if self.gather.is_some() { 1 } else { CONCURRENT_READS };
        let mut count = self.parts.len().saturating_sub(self.part).min(at_once);
        if wanted == 0 {
            count = 0;
        } else if let (0, Some(sieve)) = (count, &mut self.sieve) {
            return sieve
                .finish(&Bindings { values: self.values, moment: &self.moment, row: None }, &mut self.sink);
        }
        for part in self.part..self.part + count {
            let (scope, slice) = match &self.parts {
                Parts::Partitions { keys, slices } => {
                    (Scope::Partition(keys[part / slices.len()].clone()), slices[part % slices.len()].clone())
                }
                Parts::Tokens(tokens, slice) => (
                    Scope::Range { from: Position::before(*tokens.start()), last: *tokens.end() },
                    slice.clone(),
                ),
            };
            // The first part may fill the result alone, so the others get only a share of it.
            let speculative = part > self.part && self.sink.is_stream();
            let rows = if speculative { wanted / count as u64 + 1 } else { wanted };
            self.reads.push(Read { table, scope, slice, reversed, rows: rows as u32, now });
        }
        if let (Some(position), Some(read)) = (position, self.reads.first_mut()) {
            // A position from a client may only narrow the read.
            let narrows = match &read.scope {
                // In key order, the gathering sees to that.
                Scope::Range { .. } if matches!(self.plan.sharding, Some(Sharding::Range(_))) => true,
                Scope::Range { from, .. } => *from < position,
                Scope::Partition(_) if reversed => position.clustering < read.slice.end,
                Scope::Partition(_) => position.clustering > read.slice.start,
            };
            if narrows {
                read.resume(position);
            }
        }
        Ok(())
    }

    /// Takes live rows from `page` while they are wanted. Returns where the part goes on, if it may.
    #[inline]
    fn consume(&mut self, read: &Read, mut page: Page) -> Result<Option<Position>> {
        let (plan, mut resume) = (self.plan, page.resume.take());
        let is_scan = matches!(read.scope, Scope::Range { .. });
        let single_row = !is_scan && plan.restrictions.names_rows(&plan.table);
        let mut values = plan.projection.no_values();
        self.sink.expect(page.size());
        for (index, (key, partition)) in page.partitions().enumerate() {
            let (table, statics, bound, moment) =
                (&*plan.table, partition.statics, self.values, &self.moment);
            let header = LiveRow { table, key: key.bytes, statics, row: None, values: &[], bound, moment };
            let mut is_wanted = self.sieve.as_mut().map_or(Ok(true), |sieve| sieve.enter(&header))?;
            let mut forwards = partition.rows();
            let mut backwards = SmallVec::<[Row; 32]>::new();
            if read.reversed {
                backwards.extend(&mut forwards);
            }
            // Just before a row, or just after it.
            let edge = |row: Row, after: bool| Position {
                key: key.to_key(),
                clustering: if after != read.reversed {
                    KeyBytes::after(row.clustering)
                } else {
                    row.clustering.into()
                },
            };
            while is_wanted && let Some(row) = forwards.next().or_else(|| backwards.pop()) {
                if let Some(sieve) = &mut self.sieve
                    && !sieve.admits(&LiveRow { row: Some(row), ..header })?
                {
                    continue;
                }
                if !plan.projection.gather(row, read.now, &mut values) {
                    self.dead_rows += 1;
                    continue;
                }
                let live = LiveRow { row: Some(row), values: &values, ..header };
                match &mut self.sieve {
                    None => self.sink.take(&live, plan)?,
                    Some(sieve) => match sieve.take(&live, &mut self.sink)? {
                        Fate::Done => {}
                        Fate::Leave => is_wanted = false,
                        Fate::Postponed => return Ok(Some(edge(row, false))),
                    },
                }
                if single_row {
                    return Ok(None);
                }
                if self.sink.wanted() == 0 {
                    let last_in_partition = backwards.is_empty() && forwards.next().is_none();
                    return Ok((is_scan || !last_in_partition || resume.is_some()).then(|| edge(row, true)));
                }
            }

            let Some(sieve) = &mut self.sieve else { continue };
            let past = || is_scan.then(|| Position::new(key, Bounds::END));
            let goes_on = resume.as_ref().is_some_and(|resume| resume.key.as_ref() == key);
            sieve.is_wide = index == 0 && goes_on && sieve.has_enough();
            if goes_on {
                if sieve.has_enough() || !is_wanted {
                    resume = past();
                }
            } else if is_wanted
                && sieve.wants_header()
                && statics.is_some_and(|statics| plan.projection.gather(statics, read.now, &mut values))
            {
                if sieve.take(&LiveRow { values: &values, ..header }, &mut self.sink)? == Fate::Postponed {
                    return Ok(Some(Position::new(
                        key,
                        if read.reversed { Bounds::END } else { Bounds::START },
                    )));
                } else if self.sink.wanted() == 0 {
                    return Ok(past());
                }
            }
        }
        Ok(resume)
    }

    /// Ends the result at `position` of the current part, or at its start.
    #[inline]
    fn end_page(&mut self, position: Option<Position>) {
        self.waiting.clear();
        let returned = self.returned + self.sink.taken();
        if returned < self.limit && self.part < self.parts.len() {
            let progress = self.sieve.as_mut().and_then(|sieve| sieve.progress.take());
            self.paging_state = Some(
                PagingState { part: self.part as u32, returned, position, progress }
                    .to_bytes(&self.plan.table),
            );
        }
    }
}
