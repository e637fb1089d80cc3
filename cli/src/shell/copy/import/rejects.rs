//! Reports bad rows, and saves them as the input had them, so that they can be mended and loaded.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::ImportError;
use super::fault::{BadRow, Fault};
use crate::shell::copy::progress::Progress;
use crate::shell::copy::{CopyOptions, Table};

pub struct Rejects {
    /// Where to save them, unless that is taken.
    wanted: PathBuf,
    /// What a retry must do otherwise than this COPY.
    advice: &'static str,
    /// Each is how many there were, and how many are allowed.
    unreadable: (u64, u64),
    refused: (u64, u64),
    /// Of the input in hand.
    pub label: String,
    header: Vec<u8>,
    file: Option<io::Result<(PathBuf, File)>>,
}

impl Rejects {
    pub fn new(table: &Table, options: &CopyOptions) -> Rejects {
        let ending = if options.is_json { "err.jsonl" } else { "err" };
        let usual = || format!("import_{}_{}.{ending}", table.keyspace, table.name).into();
        let differs = options.skip_lines > 0 || options.skip_rows > 0 || options.encoding.is_some();
        Rejects {
            wanted: options.error_file.clone().unwrap_or_else(usual),
            advice: if differs { ", without SKIPLINES, SKIPROWS and ENCODING" } else { "" },
            unreadable: (0, options.max_parse_errors),
            refused: (0, options.max_insert_errors),
            label: String::new(),
            header: Vec::new(),
            file: None,
        }
    }

    pub fn count(&self) -> u64 {
        self.unreadable.0 + self.refused.0
    }

    /// Each input gets a file of its own, since their headers may differ.
    pub fn begin_file(&mut self, label: Option<&Path>, header: &[u8]) {
        self.label = label.map_or(String::new(), |path| format!("{}, ", path.display()));
        self.header = header.into();
    }

    pub fn add(&mut self, bad: &BadRow, raw: &[u8], progress: &Progress) {
        if matches!(bad.fault, Fault::Refused(_)) { &mut self.refused } else { &mut self.unreadable }.0 += 1;
        progress.tell(format_args!("{}{bad}", self.label));
        let file = self.file.take().unwrap_or_else(|| create(&self.wanted, &self.header));
        // The last line of the input may have no ending.
        let ending: &[u8] = if matches!(raw.last(), Some(b'\r' | b'\n')) { b"" } else { b"\n" };
        self.file = Some(
            file.and_then(|(path, mut file)| file.write_all(&[raw, ending].concat()).map(|()| (path, file))),
        );
    }

    pub fn check(&self, line: u64) -> Result<(), ImportError> {
        match [(self.unreadable, "MAXPARSEERRORS"), (self.refused, "MAXINSERTERRORS")] {
            [((count, most), option), _] | [_, ((count, most), option)] if count > most => {
                Err(ImportError::TooMany { line, option })
            }
            _ => Ok(()),
        }
    }

    pub fn end_file(&mut self, progress: &Progress) {
        match self.file.take() {
            Some(Ok((path, _))) if path.is_file() => progress.tell(format_args!(
                "The rejected rows are in {}. Mend them, and COPY from there{}.",
                path.display(),
                self.advice
            )),
            Some(Err(error)) => progress.tell(format_args!(
                "warning: cannot save the rejected rows in {}: {error}. ERRFILE names another place",
                self.wanted.display()
            )),
            Some(Ok(_)) | None => {}
        }
    }
}

/// Never in place of a file that exists, which may be the very input. It takes the first free number instead.
fn create(wanted: &Path, header: &[u8]) -> io::Result<(PathBuf, File)> {
    let (mut path, mut number) = (wanted.to_owned(), 0);
    while path.is_file() {
        number += 1;
        path = wanted.with_added_extension(number.to_string());
    }
    // What exists by now is a device or a pipe, such as /dev/null.
    let mut file = File::options().append(true).create_new(!path.exists()).open(&path)?;
    file.write_all(header).map(|()| (path, file))
}
