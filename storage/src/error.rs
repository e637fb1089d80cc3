//! What can go wrong in a store.

use std::io;

use rustix::io::Errno;

use crate::TableId;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {file}: {source}")]
    Io { action: &'static str, file: String, source: io::Error },

    #[error("{file} is damaged: {problem}")]
    Damaged { file: String, problem: String },

    #[error(
        "{file} has format version {found}, and this Gyre reads only version {known}; run the Gyre that wrote it, or a newer one"
    )]
    Version { file: String, found: u8, known: u8 },

    #[error("the commit log failed ({cause}), so this node takes no writes until it is restarted")]
    LogFailed { cause: String },

    #[error("this part of the table is set aside until it is rebuilt or salvaged, because {cause}")]
    Lost { cause: String },

    /// Nothing was written.
    #[error("the disk is full: {free} bytes are free, and writes need {needed}")]
    Full { free: u64, needed: u64 },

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

    pub fn is_lack_of_space(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        match self {
            Self::Io { source, .. } => matches!(source.kind(), StorageFull | QuotaExceeded),
            other => matches!(other, Self::Full { .. }),
        }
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
            // A sector that the device cannot read.
            _ if action == "read" && Errno::from_io_error(&source) == Some(Errno::IO) => {
                Error::damaged(file, source.to_string())
            }
            _ => Error::Io { action, file: file.into(), source },
        })
    }
}
