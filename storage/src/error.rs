//! What can go wrong in a store.

use std::io;

use crate::TableId;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {file}: {source}")]
    Io { action: &'static str, file: String, source: io::Error },

    #[error("{file} is damaged: {problem}")]
    Damaged { file: String, problem: String },

    #[error("{file} has format version {found}, and this Gyre reads version {known}; run a newer Gyre")]
    Version { file: String, found: u8, known: u8 },

    #[error("the commit log failed ({cause}), so this node takes no writes until it is restarted")]
    LogFailed { cause: String },

    #[error("this node has no table with storage id {}", .0.0)]
    NoTable(TableId),

    /// Only a read with [`Wait::Never`](crate::Wait::Never) gives this.
    #[error("the data is not in memory")]
    WouldBlock,

    #[error("the work was interrupted")]
    Interrupted,

    #[error("the store is closing")]
    Closing,
}

impl Error {
    pub(crate) fn damaged(file: &str, problem: impl Into<String>) -> Self {
        Self::Damaged { file: file.into(), problem: problem.into() }
    }

    pub(crate) fn check_version(file: &str, found: u8, known: u8) -> Result<()> {
        if found == known { Ok(()) } else { Err(Self::Version { file: file.into(), found, known }) }
    }
}

/// Says what was being done when an I/O call failed.
pub(crate) trait Doing<T> {
    fn doing(self, action: &'static str, file: &str) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    #[inline]
    fn doing(self, action: &'static str, file: &str) -> Result<T> {
        self.map_err(|source| match source.kind() {
            io::ErrorKind::WouldBlock => Error::WouldBlock,
            io::ErrorKind::UnexpectedEof => Error::damaged(file, "it is cut short"),
            _ => Error::Io { action, file: file.into(), source },
        })
    }
}
