//! The files of an export: `name`, and if it is split, `name.1`, `name.2` and so on.
//!
//! Each is written under a hidden name first, so an export that fails leaves the last one as it was.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

use crate::shell::copy::{CopyError, CopyOptions};

const MOST_LINKS: usize = 40;

struct Draft {
    hidden: TempPath,
    /// The name that it will take, at the end of any links.
    target: PathBuf,
}

pub struct Files {
    path: PathBuf,
    header: Vec<u8>,
    most_rows: u64,
    most_bytes: u64,
    /// `None` for one that is written in place.
    drafts: Vec<Option<Draft>>,
    out: BufWriter<File>,
    rows: u64,
    bytes: u64,
}

impl Files {
    pub fn create(path: PathBuf, header: Vec<u8>, options: &CopyOptions) -> Result<Files, CopyError> {
        let (out, draft) = begin(&path, &header)?;
        let (most_rows, most_bytes, bytes) = (options.file_rows, options.file_bytes, header.len() as u64);
        Ok(Files { path, header, most_rows, most_bytes, drafts: vec![draft], out, rows: 0, bytes })
    }

    /// A row that passes the limit by itself gets a file of its own.
    pub fn write(&mut self, row: &[u8]) -> Result<(), CopyError> {
        if self.rows > 0 && (self.rows == self.most_rows || self.bytes + row.len() as u64 > self.most_bytes) {
            self.flush()?;
            let (out, draft) = begin(&self.part(self.drafts.len()), &self.header)?;
            self.drafts.push(draft);
            (self.out, self.rows, self.bytes) = (out, 0, self.header.len() as u64);
        }
        (self.rows, self.bytes) = (self.rows + 1, self.bytes + row.len() as u64);
        self.out.write_all(row).map_err(|source| self.failure(self.drafts.len() - 1, source))
    }

    /// A part of an earlier, longer export, which a pattern would load along with this one.
    pub fn next_stale(&self) -> Option<PathBuf> {
        Some(self.part(self.drafts.len())).filter(|path| path.exists())
    }

    /// How many there are.
    pub fn finish(mut self) -> Result<u64, CopyError> {
        self.flush()?;
        let count = self.drafts.len() as u64;
        for (number, draft) in std::mem::take(&mut self.drafts).into_iter().enumerate() {
            if let Some(Draft { hidden, target }) = draft {
                hidden.persist(target).map_err(|error| self.failure(number, error.error))?;
            }
        }
        Ok(count)
    }

    fn flush(&mut self) -> Result<(), CopyError> {
        self.out.flush().map_err(|source| self.failure(self.drafts.len() - 1, source))
    }

    fn part(&self, number: usize) -> PathBuf {
        if number == 0 { self.path.clone() } else { self.path.with_added_extension(number.to_string()) }
    }

    fn failure(&self, number: usize, source: io::Error) -> CopyError {
        CopyError::Write { path: self.part(number), source }
    }
}

fn begin(path: &Path, header: &[u8]) -> Result<(BufWriter<File>, Option<Draft>), CopyError> {
    let begun = open(path).and_then(|(file, draft)| {
        let mut out = BufWriter::with_capacity(1 << 18, file);
        out.write_all(header).map(|()| (out, draft))
    });
    begun.map_err(|source| CopyError::Write { path: path.into(), source })
}

/// Where the links from `path` end, which need not exist. `None` for a name such as `/dev/stdout`,
/// which stands for a file that is already open.
fn follow(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        if path.starts_with("/proc") || path.starts_with("/dev/fd") {
            return None;
        }
        let Ok(next) = fs::read_link(&path) else { return Some(path) };
        path = path.parent()?.join(next);
    }
    None
}

fn open(path: &Path) -> io::Result<(File, Option<Draft>)> {
    let old = fs::metadata(path).ok();
    // A rename would replace a pipe or a device instead of writing to it.
    let Some(target) = follow(path).filter(|_| old.as_ref().is_none_or(fs::Metadata::is_file)) else {
        return Ok((File::create(path)?, None));
    };
    // It would also replace a file that may not be written.
    if old.is_some() {
        File::options().write(true).open(path)?;
    }
    let mode = old.map_or(0o666, |old| old.mode());
    let create = |draft: &Path| File::options().write(true).create_new(true).mode(mode).open(draft);
    let draft = Builder::new()
        .prefix(".gyre-")
        .suffix(".partial")
        .make_in(target.parent().unwrap_or(&target), create);
    let (file, hidden) = draft?.into_parts();
    Ok((file, Some(Draft { hidden, target })))
}
