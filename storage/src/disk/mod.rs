//! The seam between the store and one flat directory of files.
//!
//! Nothing is durable until it is synced: a file's content by [`File::sync`],
//! and its name by [`Disk::sync_names`].

#[cfg(feature = "fake-disk")]
mod fake;
mod os;

use std::io;

#[cfg(feature = "fake-disk")]
pub use fake::FakeDisk;
pub use os::OsDisk;

/// With [`Mode::Direct`], offsets, lengths and buffer addresses are multiples of this.
pub(crate) const ALIGNMENT: usize = 4096;

/// How a file will be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Cached,
    /// Written in aligned pieces and not read back, so the page cache may be bypassed.
    Direct,
}

/// Whether a read may wait for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Fail with `WouldBlock` unless the data is in memory.
    Never,
    ForDisk,
}

pub trait Disk: Send + Sync {
    /// Creates an empty file, or empties the one with this name.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>>;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Replaces `to`, if it exists, in one step.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Those who have the file open can still read it.
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync_names(&self) -> io::Result<()>;
    /// How many more bytes it can take.
    fn free(&self) -> io::Result<u64>;
}

pub trait File: Send + Sync {
    /// Fills all of `buffer`.
    fn read_at(&self, buffer: &mut [u8], offset: u64, wait: Wait) -> io::Result<()>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
}

/// The name of the file with this number, such as `0000000042.log`.
pub(crate) fn numbered(number: u64, extension: &str) -> String {
    format!("{number:010}.{extension}")
}

/// The numbers of the files among `names` that [`numbered`] could have named, rising.
pub(crate) fn numbers(names: &[String], extension: &str) -> Vec<u64> {
    let number =
        |name: &String| name.split_once('.')?.0.parse().ok().filter(|&n| numbered(n, extension) == *name);
    let mut numbers: Vec<u64> = names.iter().filter_map(number).collect();
    numbers.sort_unstable();
    numbers
}
