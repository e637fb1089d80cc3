//! Runs a SELECT as a state machine: it asks for reads, and is resumed with their pages.
//!
//! A query is a list of *parts*, each one slice of one partition, or else a
//! single range of tokens. Parts are read several at a time but used strictly in
//! order. A page may stop anywhere, even before its first live row, so a part is
//! read again from where it stopped until it ends or the result is full.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use gyre_ring::Token;
use gyre_storage::{Key, KeyBytes, Page, Position, Read, Row, Scope, Slice};
use smallvec::SmallVec;

use super::Select;
use super::paging::PagingState;
use super::projection::LiveRow;
use super::sink::{Mode, Sink};
use crate::error::{Result, require};
use crate::expression::{Bindings, Environment, Moment, Value};
use crate::plan::keys::{Few, check_product};
use crate::schema::Table;

/// How many parts are read at once.
const CONCURRENT_READS: usize = 16;
/// The most rows that one read asks for.
const READ_ROWS: u64 = 10_000;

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
    Tokens(RangeInclusive<Token>),
}

impl Parts {
    #[inline]
    fn len(&self) -> usize {
        match self {
            Self::Partitions { keys, slices } => keys.len() * slices.len(),
            Self::Tokens(tokens) => usize::from(!tokens.is_empty()),
        }
    }
}

/// A SELECT under way. Run its [`reads`](Self::reads) and [`resume`](Self::resume) it
/// until it asks for none, then [`finish`](Self::finish).
#[derive(Debug)]
pub struct Query<'p> {
    plan: &'p Select,
    moment: Moment,
    parts: Parts,
    /// The part whose rows come next.
    part: usize,
    reads: Few<Read>,
    /// Answers for later parts, which wait while the current one is read further.
    waiting: VecDeque<(Read, Page)>,
    sink: Sink,
    limit: u64,
    /// Rows that earlier pages returned.
    returned: u64,
    paging_state: Option<Vec<u8>>,
}

impl Select {
    pub fn start(
        &self,
        values: &[Value],
        options: &SelectOptions,
        environment: &mut impl Environment,
    ) -> Result<Query<'_>> {
        self.needs.check(values)?;
        let moment = Moment::new(environment, self.needs.random);
        let bindings = Bindings { values, moment: &moment, row: None };
        let limit = match self.limit.as_ref().filter(|limit| !limit.is_unset(&bindings)) {
            Some(limit) => i32::from_be_bytes(limit.fixed(&bindings, "LIMIT")?).max(0) as u64,
            None => u64::MAX,
        };
        require!(limit > 0, "LIMIT must be at least 1");
        let parts = self.parts(&bindings)?;

        let page_size = options.page_size.filter(|&size| size > 0);
        let state =
            options.paging_state.map(|bytes| PagingState::from_bytes(bytes, &self.table)).transpose()?;
        let PagingState { part, returned, position } =
            state.unwrap_or(PagingState { part: 0, returned: 0, position: None });
        let mode = if self.counts > 0 {
            Mode::Count
        } else if self.ordered > 0 && matches!(&parts, Parts::Partitions { keys, .. } if keys.len() > 1) {
            require!(
                page_size.is_none_or(|size| limit <= size.into()),
                "ORDER BY over several partitions cannot be paged; turn paging off, or add a LIMIT \
                 within the page size"
            );
            Mode::Sort { limit, rows: Vec::new(), bytes: 0 }
        } else {
            Mode::stream(limit.saturating_sub(returned), page_size, options.max_bytes)
        };

        let mut query = Query {
            plan: self,
            moment,
            parts,
            part: part as usize,
            reads: Few::new(),
            waiting: VecDeque::new(),
            sink: Sink::new(mode, options.max_bytes),
            limit,
            returned,
            paging_state: None,
        };
        query.ask(position);
        Ok(query)
    }

    #[inline]
    fn parts(&self, bindings: &Bindings) -> Result<Parts> {
        let restrictions = &self.restrictions;
        if restrictions.partition.is_empty() {
            return restrictions.token_range(bindings).map(Parts::Tokens);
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

    /// Whether it names one partition at most, as a SERIAL read must.
    pub fn is_of_one_partition(&self) -> bool {
        matches!(&self.parts, Parts::Partitions { keys, .. } if keys.len() <= 1)
    }

    /// The reads to run next, which may run concurrently. None once the query has finished.
    #[inline]
    pub fn reads(&self) -> &[Read] {
        &self.reads
    }

    /// The memory that it holds for rows.
    pub fn held_bytes(&self) -> usize {
        self.sink.held_bytes() + self.waiting.iter().map(|(_, page)| page.size()).sum::<usize>()
    }

    /// Takes one page for each of [`reads`](Self::reads), in their order.
    pub fn resume(&mut self, pages: impl IntoIterator<Item = Page>) -> Result<()> {
        let mut pages = pages.into_iter();
        let mut answers = std::mem::take(&mut self.reads)
            .into_iter()
            .map(|read| (read, pages.next().expect("one page for each read")));
        while let Some((mut read, page)) = answers.next().or_else(|| self.waiting.pop_front()) {
            let rest = self.consume(&read, page)?;
            let wanted = self.sink.wanted();
            match rest {
                Some(position) if wanted > 0 => {
                    read.resume(position);
                    read.rows = wanted.min(READ_ROWS) as u32;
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
                    self.sink.end_part(self.plan);
                    if self.sink.wanted() == 0 {
                        self.end_page(None);
                        return Ok(());
                    }
                }
            }
        }
        self.ask(None);
        Ok(())
    }

    #[inline]
    pub fn finish(self) -> Rows {
        assert!(self.reads.is_empty(), "the query still has reads to run");
        let (count, data) = self.sink.finish(self.plan);
        Rows { count, data, paging_state: self.paging_state }
    }

    /// Asks for the next parts, the first of them from `position` on.
    #[inline]
    fn ask(&mut self, position: Option<Position>) {
        let wanted = self.sink.wanted().min(READ_ROWS);
        let (table, reversed, now) = (self.plan.table.storage, self.plan.reversed, self.moment.seconds());
        let mut count = self.parts.len().saturating_sub(self.part).min(CONCURRENT_READS);
        if wanted == 0 {
            count = 0;
        }
        for part in self.part..self.part + count {
            let (scope, slice) = match &self.parts {
                Parts::Partitions { keys, slices } => {
                    (Scope::Partition(keys[part / slices.len()].clone()), slices[part % slices.len()].clone())
                }
                Parts::Tokens(tokens) => (
                    Scope::Range { from: Position::before(*tokens.start()), last: *tokens.end() },
                    Slice::all(),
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
                Scope::Range { from, .. } => *from < position,
                Scope::Partition(_) if reversed => position.clustering < read.slice.end,
                Scope::Partition(_) => position.clustering > read.slice.start,
            };
            if narrows {
                read.resume(position);
            }
        }
    }

    /// Takes live rows from `page` while they are wanted. Returns where the part goes on, if it may.
    #[inline]
    fn consume(&mut self, read: &Read, mut page: Page) -> Result<Option<Position>> {
        let (plan, resume) = (self.plan, page.resume.take());
        let single_row =
            matches!(read.scope, Scope::Partition(_)) && plan.restrictions.names_rows(&plan.table);
        let mut values = plan.projection.no_values();
        self.sink.expect(page.size());
        for (key, partition) in page.partitions() {
            let mut forwards = partition.rows();
            let mut backwards = SmallVec::<[Row; 32]>::new();
            if read.reversed {
                backwards.extend(&mut forwards);
            }
            while let Some(row) = forwards.next().or_else(|| backwards.pop()) {
                if !plan.projection.gather(row, read.now, &mut values) {
                    continue;
                }
                let live = LiveRow {
                    table: &plan.table,
                    key: key.bytes,
                    row,
                    values: &values,
                    moment: &self.moment,
                };
                self.sink.take(&live, plan)?;
                if single_row {
                    return Ok(None);
                }
                if self.sink.wanted() == 0 {
                    let last_in_partition = backwards.is_empty() && forwards.next().is_none();
                    let ended =
                        last_in_partition && resume.is_none() && matches!(read.scope, Scope::Partition(_));
                    return Ok((!ended).then(|| Position {
                        key: key.to_key(),
                        clustering: if read.reversed {
                            row.clustering.into()
                        } else {
                            KeyBytes::after(row.clustering)
                        },
                    }));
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
            self.paging_state =
                Some(PagingState { part: self.part as u32, returned, position }.to_bytes(&self.plan.table));
        }
    }
}
