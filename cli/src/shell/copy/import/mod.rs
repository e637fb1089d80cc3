//! `COPY … FROM`.
//!
//! Every row is either written or reported with its line, and one report makes the whole
//! command fail. A bad row does not stop the others; a cluster that cannot take writes does.

mod cells;
mod csv;
mod fault;
mod json;
mod layout;
mod lines;
mod records;
mod rejects;
mod sample;
mod sender;
mod statement;
mod values;

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::bulk::Bulk;
use super::progress::Progress;
use super::{CopyError, CopyOptions, CopyRequest, Table};
use crate::client::ClientError;
use crate::shell::types::Column;
use crate::shell::words::expand_home;
use crate::shell::{Input, Shell};
use crate::{interrupt, terminal};
use cells::Cells;
use fault::BadRow;
use lines::{Lines, ReadError};
use rejects::Rejects;
pub use sample::{SampleRow, read_sample};
use sender::Sender;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(
        "COPY cannot load counters as it loads other values, since a second try would count twice. \
         ADDCOUNTERS = true adds the file's values to them, and never tries again"
    )]
    Counters,
    #[error("{0}")]
    Misuse(&'static str),
    #[error("nothing was loaded, because of {0}")]
    Layout(BadRow),
    #[error("reading stopped; the good rows before this were loaded: {0}")]
    Read(#[from] ReadError),
    #[error(
        "writing stopped at line {line}: {cause}. The good rows before it were loaded, and some after it may be; {}",
        if *adds { "the same COPY would count them again" } else { "it is safe to run the same COPY again" }
    )]
    Interrupted { line: u64, cause: ClientError, adds: bool },
    #[error("cancelled after {}; the input may not have been whole", terminal::counted(*.0, "loaded row"))]
    Cut(u64),
    #[error("reading stopped after line {line}, since more rows were rejected than {option} allows")]
    TooMany { line: u64, option: &'static str },
    #[error("{rejected} of {} rows were rejected; the other {loaded} were loaded", rejected + loaded)]
    Rejected { rejected: u64, loaded: u64 },
    #[error("{}: {source}\nThe files before this one were loaded, and those after it were not.", path.display())]
    InFile { path: PathBuf, source: Box<CopyError> },
}

/// A file's rows, in either format.
trait Rows {
    /// What [`Rows::next`] gives values for, in that order.
    fn columns(&self) -> Vec<Column>;

    /// What a file of such rows must begin with.
    fn header(&self) -> &[u8];

    /// About the first rows that were loaded, but may have meant something else.
    fn warnings(&self) -> Vec<&String> {
        Vec::new()
    }

    fn next<'a>(&'a mut self, lines: &'a mut Lines, cells: &mut Cells) -> Result<Option<Row<'a>>, ReadError>;
}

struct Row<'a> {
    line: u64,
    /// As the file has it.
    raw: &'a [u8],
    outcome: Result<(), BadRow>,
}

pub fn run(shell: &Shell, request: &CopyRequest, table: &Table, script: &mut Input) -> Result<(), CopyError> {
    let options = &request.options;
    match (table.has_counters(), options.adds_counters) {
        (true, false) => return Err(ImportError::Counters.into()),
        (false, true) => return Err(ImportError::Misuse("ADDCOUNTERS is for a table of counters").into()),
        (true, true) if options.ttl.is_some() => {
            return Err(ImportError::Misuse("counters cannot have a TTL").into());
        }
        _ => {}
    }
    let paths = request.file.as_deref().map(find_files).transpose()?.unwrap_or_default();
    let sizes = paths.iter().map(|path| path.metadata().ok().filter(|it| it.is_file()).map(|it| it.len()));
    let progress = match request.file {
        Some(_) => Progress::shown(sizes.sum()),
        None if io::stdin().is_terminal() => Progress::hidden(),
        None => Progress::shown(None),
    };
    let bulk = Arc::new(Bulk::open(shell, table, options)?);
    let mut load =
        Load { shell, request, table, bulk, progress, rejects: Rejects::new(table, options), read: 0 };
    if request.file.is_none() {
        load.stdin(script)?;
    }
    for path in &paths {
        match paths.len() {
            1 => load.file(path, None)?,
            _ => load
                .file(path, Some(path))
                .map_err(|error| ImportError::InFile { path: path.clone(), source: error.into() })?,
        }
    }
    // Ctrl-C also ends what feeds a pipe, which looks like the end of the rows.
    if request.file.is_none() && interrupt::is_pressed() {
        return Err(ImportError::Cut(load.progress.rows).into());
    }
    match load.rejects.count() {
        0 => load.progress.finish("Loaded", ""),
        rejected => return Err(ImportError::Rejected { rejected, loaded: load.progress.rows }.into()),
    }
    Ok(())
}

/// The file of that name, or else those that a list of names and patterns stands for.
fn find_files(name: &str) -> Result<Vec<PathBuf>, CopyError> {
    let mut paths = Vec::new();
    for part in if expand_home(name).exists() { vec![name] } else { name.split(',').map(str::trim).collect() }
    {
        let (path, before) = (expand_home(part), paths.len());
        // A hidden file may be the remains of an export that was killed.
        let visible = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        match glob::glob_with(&path.to_string_lossy(), visible) {
            Ok(found) if !path.exists() => {
                for found in found {
                    paths.push(
                        found.map_err(|it| CopyError::Open { path: it.path().into(), source: it.into() })?,
                    );
                }
            }
            _ => {}
        }
        if paths.len() == before {
            path.metadata().map_err(|source| CopyError::Open { path: path.clone(), source })?;
            paths.push(path);
        }
    }
    Ok(paths)
}

fn open(path: &Path) -> Result<File, CopyError> {
    File::open(path).map_err(|source| CopyError::Open { path: path.into(), source })
}

/// UTF-8 passes unchanged, so that a row which is not valid can be reported.
fn decoded<'r>(source: impl Read + 'r, options: &CopyOptions) -> Box<dyn BufRead + 'r> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(options.encoding).utf8_passthru(options.encoding.is_none()).bom_override(true);
    Box::new(BufReader::with_capacity(1 << 18, decoder.build(source)))
}

struct Load<'a> {
    shell: &'a Shell,
    request: &'a CopyRequest,
    table: &'a Table,
    bulk: Arc<Bulk>,
    progress: Progress,
    rejects: Rejects,
    /// Rows so far, good and bad.
    read: u64,
}

impl Load<'_> {
    fn file(&mut self, path: &Path, label: Option<&Path>) -> Result<(), CopyError> {
        let source = decoded(self.progress.bar.wrap_read(open(path)?), &self.request.options);
        self.all(&mut Lines::new(source, &self.request.options, false), label)
    }

    fn stdin(&mut self, script: &mut Input) -> Result<(), CopyError> {
        let (options, is_interactive) = (&self.request.options, script.is_interactive());
        let is_inline = script.holds_rows().map_err(|error| ImportError::Read(error.into()))?;
        if options.encoding.is_some() && (is_inline || script.is_stdin_taken) {
            return Err(ImportError::Misuse(
                "ENCODING cannot be used for rows that come among statements. Load them from a file, or give \
                 the COPY with -e and only the rows on standard input",
            )
            .into());
        }
        if io::stdin().is_terminal() && (is_interactive || !is_inline) {
            terminal::tell(r"Type or paste the rows, and end with \. on a line of its own.");
        }
        let mut lines = match options.encoding {
            // A decoder reads ahead, and would take what follows an end mark with it.
            Some(_) => Lines::new(decoded(script.rows(is_inline), options), options, false),
            None => Lines::new(script.rows(is_inline), options, true),
        };
        let outcome = self.all(&mut lines, None);
        if outcome.is_ok() || is_interactive {
            lines.skip_to_end_mark().map_err(ImportError::from)?;
        }
        let lines_read = lines.number;
        drop(lines);
        if is_inline {
            script.note_rows(lines_read);
        } else if lines_read == 0 {
            self.progress
                .tell(r"Standard input is empty. Rows in the script itself must end with a line of \.");
        }
        outcome
    }

    /// `label` names the file in reports, if there are several.
    fn all(&mut self, lines: &mut Lines, label: Option<&Path>) -> Result<(), CopyError> {
        let rows: Option<Box<dyn Rows>> = match self.request.options.is_json {
            true => json::open(lines, self.table, self.request)?.map(|rows| Box::new(rows) as _),
            false => {
                csv::open(lines, self.table, self.request, &self.progress)?.map(|rows| Box::new(rows) as _)
            }
        };
        let Some(mut rows) = rows else { return Ok(()) };
        let (client, options) = (&self.shell.client, &self.request.options);
        let statements = statement::prepare(client, &self.bulk, self.table, &rows.columns(), options)?;
        self.rejects.begin_file(label, rows.header());
        let mut sender = Sender::new(client, self.bulk.clone(), statements, options);
        let read = self.feed(&mut *rows, lines, &mut sender);
        let sent = sender.finish(&mut self.progress, &mut self.rejects);
        for warning in rows.warnings() {
            self.progress.tell(format_args!("warning: {}{warning}", self.rejects.label));
        }
        self.rejects.end_file(&self.progress);
        sent.and(read).and(self.rejects.check(lines.number)).map_err(CopyError::from)
    }

    fn feed(
        &mut self,
        rows: &mut dyn Rows,
        lines: &mut Lines,
        sender: &mut Sender,
    ) -> Result<(), ImportError> {
        let mut cells = Cells::default();
        while self.read < self.request.options.max_rows
            && let Some(Row { line, raw, outcome }) = rows.next(lines, &mut cells)?
        {
            self.read += 1;
            if !sender.goes_on(line) {
                break;
            }
            match outcome {
                Ok(()) => sender.push(line, raw, &cells, &mut self.progress, &mut self.rejects),
                Err(bad) => self.rejects.add(&bad, raw, &self.progress),
            }
            self.rejects.check(line)?;
        }
        Ok(())
    }
}
