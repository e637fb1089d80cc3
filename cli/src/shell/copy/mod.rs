//! `COPY … FROM`: loads CSV of any size in constant memory.
//!
//! Every row is either written or reported with its line, and one report makes the whole
//! command fail. A bad row does not stop the others; a cluster that cannot take writes does.

mod layout;
mod options;
mod records;
mod writer;

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use gyre_query::Type;
use scylla::errors::ExecutionError;
use scylla::statement::Consistency;
use scylla::statement::prepared::PreparedStatement;

use super::Input;
use super::types::Column;
use crate::client::{Client, ClientError, quote_name};
use crate::terminal;
use layout::{BadRow, Layout};
pub use options::{CopyOptions, OptionError};
use records::{ReadError, Record, Records};
use writer::Writer;

/// Names are quoted, ready to be put into CQL.
pub struct CopyRequest {
    pub table: String,
    pub columns: Vec<String>,
    /// `None` for standard input.
    pub file: Option<PathBuf>,
    pub options: CopyOptions,
}

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("cannot open {}: {source}", path.display())]
    Open { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("COPY cannot load counters, since a second try would count twice; add to them with UPDATE")]
    Counters,
    #[error("nothing was loaded, because of {0}")]
    Layout(BadRow),
    #[error("reading stopped; the good rows before this were loaded: {0}")]
    Read(#[from] ReadError),
    #[error(
        "writing stopped at line {line}: {cause}. The good rows before it were loaded, and some \
         after it may be; it is safe to run the same COPY again"
    )]
    Interrupted { line: u64, cause: ClientError },
    #[error("{rejected} of {} rows were rejected; the other {loaded} were loaded", rejected + loaded)]
    Rejected { rejected: u64, loaded: u64 },
}

/// Shared by the thread that reads and the one that writes.
#[derive(Default)]
struct Progress {
    loaded: AtomicU64,
    rejected: AtomicU64,
}

impl Progress {
    fn loaded(&self) {
        self.loaded.fetch_add(1, Relaxed);
    }

    fn reject(&self, row: &BadRow) {
        self.rejected.fetch_add(1, Relaxed);
        terminal::tell(row);
    }
}

pub fn run(
    client: &Client,
    level: Consistency,
    request: &CopyRequest,
    script: &mut Input,
) -> Result<(), CopyError> {
    let began = Instant::now();
    let load = Load { client, level, request, progress: Arc::default() };
    if let Some(path) = &request.file {
        let file = File::open(path).map_err(|source| CopyError::Open { path: path.clone(), source })?;
        let source = BufReader::with_capacity(1 << 16, file);
        load.all(&mut Records::new(source, request.options.clone(), false))?;
    } else {
        if io::stdin().is_terminal() {
            terminal::tell(r"Type or paste the rows, and end with \. on a line of its own.");
        }
        let mut records = Records::new(io::stdin().lock(), request.options.clone(), true);
        let outcome = load.all(&mut records);
        if outcome.is_ok() || script.is_interactive() {
            records.skip_to_end_mark()?;
        }
        script.note_stdin_lines(records.lines_read);
        outcome?;
    }
    match (load.progress.loaded.load(Relaxed), load.progress.rejected.load(Relaxed)) {
        (loaded, 0) => {
            let rows = if loaded == 1 { "row" } else { "rows" };
            terminal::tell(format_args!("Loaded {loaded} {rows} in {:.2} s.", began.elapsed().as_secs_f64()));
            Ok(())
        }
        (loaded, rejected) => Err(CopyError::Rejected { rejected, loaded }),
    }
}

struct Load<'a> {
    client: &'a Client,
    level: Consistency,
    request: &'a CopyRequest,
    progress: Arc<Progress>,
}

impl Load<'_> {
    fn all(&self, records: &mut Records<impl BufRead>) -> Result<(), CopyError> {
        let mut record = Record::default();
        let Some(layout) = self.find_first_row(records, &mut record)? else { return Ok(()) };
        let mut writer = Writer::start(self.client, self.insert(&layout)?, self.progress.clone());
        let mut more = Ok(true);
        for _ in 0..self.request.options.max_rows {
            match layout.values(&record).map(|values| writer.push(record.line, values)) {
                Ok(true) => {}
                Ok(false) => break,
                Err(bad) => self.progress.reject(&bad),
            }
            more = records.read(&mut record);
            if !matches!(more, Ok(true)) {
                break;
            }
        }
        writer.finish()?;
        Ok(more.map(drop)?)
    }

    /// Reads up to the first row to load, which is left in `record`. `None` if there is none.
    fn find_first_row(
        &self,
        records: &mut Records<impl BufRead>,
        record: &mut Record,
    ) -> Result<Option<Layout>, CopyError> {
        let CopyRequest { table, columns: listed, options, .. } = self.request;
        // The server's description of a SELECT gives the columns and checks their names.
        let selection = if listed.is_empty() { "*".into() } else { listed.join(", ") };
        let select = self.prepare(format!("SELECT {selection} FROM {table}"))?;
        let columns = Column::all(select.get_current_result_set_col_specs().get());
        if columns.iter().any(|column| column.ty == Type::Counter) {
            return Err(CopyError::Counters);
        }
        let misfit = |record: &Record, fault| CopyError::Layout(BadRow::whole(record.line, fault));

        let mut named = None;
        if options.header == Some(true) {
            if !records.read(record)? {
                return Ok(None);
            }
            let layout = Layout::by_name(&columns, !listed.is_empty(), record, options);
            named = Some(layout.map_err(|fault| misfit(record, fault))?);
        }
        for _ in 0..=options.skip_rows {
            if !records.read(record)? {
                return Ok(None);
            }
        }
        let layout = named.map_or_else(|| Layout::by_position(columns, record, options), Ok);
        layout.map(Some).map_err(|fault| misfit(record, fault))
    }

    fn insert(&self, layout: &Layout) -> Result<PreparedStatement, ClientError> {
        let names: Vec<String> = layout.columns().map(|column| quote_name(&column.name)).collect();
        let (table, markers, names) =
            (&self.request.table, vec!["?"; names.len()].join(", "), names.join(", "));
        let ttl = self.request.options.ttl.map_or(String::new(), |ttl| format!(" AND TTL {ttl}"));
        let mut insert =
            self.prepare(format!("INSERT INTO {table} ({names}) VALUES ({markers}) USING TIMESTAMP ?{ttl}"))?;
        insert.set_consistency(self.level);
        Ok(insert)
    }

    fn prepare(&self, cql: String) -> Result<PreparedStatement, ClientError> {
        Ok(self.client.runtime.block_on(self.client.session.prepare(cql)).map_err(ExecutionError::from)?)
    }
}
