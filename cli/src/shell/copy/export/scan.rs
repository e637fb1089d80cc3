//! Reads a table as many ranges of tokens at once, each from one of its replicas.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use scylla::response::PagingState;
use scylla::response::query_result::QueryRowsResult;
use scylla::statement::Statement;
use scylla::statement::prepared::PreparedStatement;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::client::{Client, ClientError};
use crate::shell::Shell;
use crate::shell::copy::bulk::Bulk;
use crate::shell::copy::table::names;
use crate::shell::copy::{CopyOptions, Table};

const REQUESTS: usize = 8;

pub struct Page {
    pub rows: QueryRowsResult,
    pub ends_range: bool,
}

/// Pages come in no order. The queue is short, so a slow writer slows the readers down.
pub struct Scan {
    pub ranges: usize,
    pages: mpsc::Receiver<Result<Page, ClientError>>,
    /// Dropping them stops them.
    _readers: JoinSet<()>,
}

impl Scan {
    pub fn start(shell: &Shell, table: &Table, options: &CopyOptions) -> Result<Scan, ClientError> {
        let client = &shell.client;
        let (queue, pages) = mpsc::channel(2);
        let columns = names(table.columns.iter().map(|column| &column.name));
        let select = format!("SELECT {columns} FROM {}", table.in_cql());
        let (begin, end) = (options.begin_token, options.end_token);
        if (begin, end) == (i64::MIN, i64::MAX)
            && let Some(rows) = in_one_page(shell, &select, options)?
        {
            queue.try_send(Ok(Page { rows, ends_range: true })).expect("the queue is empty");
            return Ok(Scan { ranges: 1, pages, _readers: JoinSet::new() });
        }

        let bulk = Bulk::open(shell, table, options)?;
        let token = format!("token({})", names(&table.partition_key));
        let mut select =
            client.wait(bulk.session.prepare(format!("{select} WHERE {token} > ? AND {token} <= ?")))?;
        select.set_page_size(options.page_rows);
        let starts = [i64::MIN].into_iter().chain(bulk.ranges.iter().map(|&(last, _)| last));
        let ranges =
            starts.zip(&bulk.ranges).map(|(start, &(last, node))| (start.max(begin), last.min(end), node));
        let ranges = match table.is_ordered(client)? {
            // Any range of its tokens takes a pass over all of it.
            true => vec![(begin, end, 0)],
            false => ranges.filter(|(start, last, _)| start < last).collect(),
        };
        let reader = Arc::new(Reader { bulk, select, ranges, taken: AtomicUsize::new(0), queue });
        let mut readers = JoinSet::new();
        for _ in 0..options.requests.unwrap_or(REQUESTS) {
            readers.spawn_on(reader.clone().run(), client.runtime.handle());
        }
        Ok(Scan { ranges: reader.ranges.len(), pages, _readers: readers })
    }

    pub fn next(&mut self, client: &Client) -> Result<Option<Page>, ClientError> {
        client.wait(async { self.pages.recv().await.transpose() })
    }
}

/// A small table is spared a request for each range, and comes in the order of `SELECT`.
fn in_one_page(
    shell: &Shell,
    select: &str,
    options: &CopyOptions,
) -> Result<Option<QueryRowsResult>, ClientError> {
    let mut statement = Statement::new(select).with_page_size(options.page_rows);
    statement.set_consistency(shell.level());
    statement.set_request_timeout(Some(options.timeout.unwrap_or(shell.timeout)));
    match shell.client.wait(shell.client.session.query_single_page(statement, (), PagingState::start())) {
        Ok((page, next)) if next.finished() => page.into_rows_result().map(Some).map_err(ClientError::answer),
        Err(ClientError::Cancelled) => Err(ClientError::Cancelled),
        // The scan by ranges tries harder, and reports what persists.
        _ => Ok(None),
    }
}

struct Reader {
    bulk: Bulk,
    select: PreparedStatement,
    /// The token before each, its last, and the node to ask.
    ranges: Vec<(i64, i64, usize)>,
    taken: AtomicUsize,
    queue: mpsc::Sender<Result<Page, ClientError>>,
}

impl Reader {
    async fn run(self: Arc<Self>) {
        while let Some(&range) = self.ranges.get(self.taken.fetch_add(1, Relaxed)) {
            let mut position = ControlFlow::Continue(PagingState::start());
            while let ControlFlow::Continue(from) = position {
                let page = self.page(range, from).await;
                position = page.as_ref().map_or(ControlFlow::Break(()), |(_, next)| next.clone());
                let page = page.map(|(rows, next)| Page { rows, ends_range: next.is_break() });
                if self.queue.send(page).await.is_err() {
                    return;
                }
            }
        }
    }

    async fn page(
        &self,
        (start, last, node): (i64, i64, usize),
        from: PagingState,
    ) -> Result<(QueryRowsResult, ControlFlow<(), PagingState>), ClientError> {
        let request = |_, route| {
            let (mut select, from) = (self.select.clone(), from.clone());
            select.set_load_balancing_policy(route);
            async move { self.bulk.session.execute_single_page(&select, (start, last), from).await }
        };
        let (page, next) = self.bulk.persist(node, request).await?;
        Ok((page.into_rows_result().map_err(ClientError::answer)?, next.into_paging_control_flow()))
    }
}
