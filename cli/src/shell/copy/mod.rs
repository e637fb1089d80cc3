//! `COPY`: moves a table from or to CSV or JSON Lines, of any size, in constant memory.
//!
//! The shell's thread reads or writes the file and converts the values. The client's thread keeps
//! many requests under way, each at a node that holds its rows.

mod bulk;
pub mod dates;
mod export;
mod import;
mod options;
mod progress;
mod table;

use std::io;
use std::path::PathBuf;

use super::{Input, Shell};
use crate::client::ClientError;
use crate::terminal::OutputError;
pub use export::RowWriter;
pub use import::{ImportError, SampleRow, read_sample};
pub use options::{CopyOptions, OptionError, option_names};
use table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    From,
    To,
}

pub struct CopyRequest {
    /// Its name, after that of its keyspace if one was given.
    pub table: Vec<String>,
    pub columns: Vec<String>,
    pub direction: Direction,
    /// `None` for standard input or output.
    pub file: Option<String>,
    pub options: CopyOptions,
}

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("cannot open {}: {source}", path.display())]
    Open { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("{0}")]
    Output(#[from] OutputError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error(transparent)]
    Value(#[from] export::ValueError),
}

pub fn run(shell: &Shell, request: &CopyRequest, script: &mut Input) -> Result<(), CopyError> {
    let table = Table::describe(&shell.client, request)?;
    match request.direction {
        Direction::From => import::run(shell, request, &table, script),
        Direction::To => export::run(shell, request, &table),
    }
}
