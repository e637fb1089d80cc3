//! Runs a SELECT: the reads that its query asks for, until it asks for none.

use std::rc::Rc;

use futures_util::future::try_join_all;
use gyre_query::{Query, Rows, Select, SelectOptions, Table, Value};
use gyre_ring::Consistency;
use gyre_storage::{Page, Read, Scope};

use super::execute::{Moment, Options};
use super::relay::Relay;
use crate::agreement::{Done, Levels, Operation};
use crate::core::Core;
use crate::error::{RequestError, Unfinished};
use crate::memory::Lease;
use crate::skew::Access;

/// A page ends at about this size.
pub(super) const PAGE_BYTES: usize = 256 << 10;
/// About the most that the pages of one round take together.
const ROUND_BYTES: usize = 2 << 20;

impl Core {
    #[inline]
    pub(super) fn select_options<'a>(&self, options: Options<'a>) -> SelectOptions<'a> {
        let Options { page_size, paging_state, .. } = options;
        SelectOptions { page_size, paging_state, max_bytes: self.node.budget.result_limit() }
    }

    #[inline]
    pub(super) async fn select(
        self: &Rc<Self>,
        select: &Select,
        values: &[Value<'_>],
        options: Options<'_>,
        lease: &mut Lease,
    ) -> Result<Rows, RequestError> {
        let (level, options) = (options.level, self.select_options(options));
        let mut query = select.start(values, &options, &mut Moment::new(self))?;
        let (table, request) = (query.table(), lease.bytes());
        if !table.is_system() && level == Consistency::Any {
            return Err(RequestError::invalid("ANY is a level for writes; read at ONE or above"));
        }
        if !table.is_system() && level.is_serial() {
            query.check_serial()?;
        }
        query.partitions().iter().try_for_each(|key| self.throttle(table, key.token, Access::Read))?;
        // The first reads run here: most queries need no more.
        self.advance(&mut query, level, lease).await?;
        lease.settle(request + query.held_bytes());
        if !query.reads().is_empty() {
            let mut relay = Relay::new(values, options, level);
            let rest = async {
                while !query.reads().is_empty() {
                    take_turns(&query, request, lease).await?;
                    if !relay.send(self, &mut query, lease).await? {
                        self.advance(&mut query, level, lease).await?;
                    }
                    lease.settle(request + query.held_bytes());
                }
                Ok::<_, RequestError>(())
            };
            Box::pin(rest).await?;
        }
        Ok(query.finish())
    }

    /// Runs the reads that the query asks for, and resumes it.
    #[inline]
    pub(super) async fn advance(
        self: &Rc<Self>,
        query: &mut Query<'_>,
        level: Consistency,
        lease: &mut Lease,
    ) -> Result<(), RequestError> {
        let table = query.table();
        match query.reads() {
            [] => {}
            reads if table.is_system() => {
                let mut pages = Vec::new();
                for read in reads {
                    pages.push(Box::pin(self.read_system(table, read)).await);
                }
                query.resume(pages)?;
            }
            reads if level.is_serial() => {
                query.resume(Box::pin(self.read_serially(table, reads, level)).await?)?
            }
            [read] => {
                let page = self.read_watched(table, read, level).await?;
                self.note_page(&page);
                query.resume([page])?;
            }
            reads => {
                // The pages that came lately tell how many there is room for at once.
                let size = self.page_hint.get().max(PAGE_BYTES / 8);
                let reads = &reads[..reads.len().min(ROUND_BYTES / size).max(1)];
                lease.reserve(lease.bytes() + reads.len() * size).await?;
                let read = |read| Box::pin(self.read_watched(table, read, level));
                let pages = try_join_all(reads.iter().map(read)).await?;
                pages.iter().for_each(|page| self.note_page(page));
                query.resume(pages)?;
            }
        }
        Ok(())
    }

    /// The pages of one partition, all as they were at one point of its history of conditional writes.
    async fn read_serially(
        self: &Rc<Self>,
        table: &Table,
        reads: &[Read],
        level: Consistency,
    ) -> Result<Vec<Page>, RequestError> {
        let Scope::Partition(key) = &reads[0].scope else { unreachable!("the query is of one partition") };
        self.watch(table, key.as_ref(), Access::Read, 0);
        let (operation, levels) =
            (Operation::Read(key.clone(), reads.to_vec()), Levels { serial: level, write: level });
        match self.agree(table, operation, levels).await? {
            Done::Pages(pages) if pages.len() == reads.len() => Ok(pages),
            _ => Err(RequestError::Read(Unfinished::unanswered(level))),
        }
    }
}

/// Gives other requests a turn, and the result's buffer room to double. `request` bytes are held besides.
pub(super) async fn take_turns(
    query: &Query<'_>,
    request: usize,
    lease: &mut Lease,
) -> Result<(), RequestError> {
    tokio::task::yield_now().await;
    lease.reserve(request + 2 * query.held_bytes() + PAGE_BYTES).await
}
