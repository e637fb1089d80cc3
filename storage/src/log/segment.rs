//! One file of the commit log, named after its first group.
//!
//! ```text
//! group = header's checksum:u64 records' checksum:u64 follows:u64 number:u64 length:u32 version:u8 record* padding
//! ```
//!
//! Each group is padded to a page, so that writing one cannot tear another. What
//! follows the last group is zeros, or older groups if the file was recycled.
//! A group is written only after the one before it was synced. So a bad group
//! with no later one is a torn tail that nobody was told about, and a bad group
//! with a later one is damage (CASSANDRA-13282). `follows` is the number after that of the last group
//! that was synced: those between it and `number` found no room, and are not missed.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::codec::Reader;
use crate::disk::{self, ALIGNMENT, Disk, File, Mode, Wait};
use crate::error::{Doing, Error, Result};

pub(crate) const EXTENSION: &str = "log";
/// Buffers that a burst made larger than this are given back.
pub(super) const KEPT_BUFFER: usize = 1 << 20;
const VERSION: u8 = 2;
const HEADER: usize = 37;
/// A new segment grows by this many zeros at a time: a sync that also grows the file costs double.
const GROWTH: u64 = 1 << 20;

/// A group's header and records, at an address that suits direct I/O.
#[derive(Default)]
pub(super) struct GroupBuffer {
    bytes: Vec<u8>,
    /// Where the header starts.
    start: usize,
}

impl GroupBuffer {
    pub fn extend(&mut self, records: &[u8]) {
        self.reserve(records.len());
        self.bytes.extend_from_slice(records);
    }

    /// Makes room for `more` bytes and their padding without letting the vector move itself.
    fn reserve(&mut self, more: usize) {
        if self.bytes.len() + more + ALIGNMENT > self.bytes.capacity() {
            let group = &self.bytes[self.start..];
            let mut bytes: Vec<u8> = Vec::with_capacity(2 * group.len() + more + 4 * ALIGNMENT);
            let start = bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
            bytes.resize(start, 0);
            bytes.extend_from_slice(if group.is_empty() { &[0; HEADER] } else { group });
            *self = Self { bytes, start };
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.len() <= self.start + HEADER
    }

    pub fn clear(&mut self) {
        if self.bytes.capacity() > 2 * KEPT_BUFFER {
            *self = Self::default();
        }
        self.bytes.truncate(self.start + HEADER);
    }

    /// Fills in the header, and returns the group's padded length.
    fn seal(&mut self, follows: u64, number: u64, salt: u64) -> usize {
        let (header, records) = self.bytes[self.start..].split_at_mut(HEADER);
        let len = u32::try_from(records.len()).expect("writers wait long before a group is 4 GiB");
        header[8..16].copy_from_slice(&xxh3_64_with_seed(records, salt).to_le_bytes());
        header[16..24].copy_from_slice(&follows.to_le_bytes());
        header[24..32].copy_from_slice(&number.to_le_bytes());
        header[32..36].copy_from_slice(&len.to_le_bytes());
        header[36] = VERSION;
        let checksum = xxh3_64_with_seed(&header[8..], salt);
        header[..8].copy_from_slice(&checksum.to_le_bytes());
        (HEADER + records.len()).next_multiple_of(ALIGNMENT)
    }

    fn padded_to(&mut self, len: usize) -> &[u8] {
        self.reserve(self.start + len - self.bytes.len());
        self.bytes.resize(self.start + len, 0);
        &self.bytes[self.start..]
    }
}

/// The segment that is being written.
pub(super) struct Segment {
    name: String,
    file: Box<dyn File>,
    used: u64,
    size: u64,
}

impl Segment {
    pub fn open(disk: &dyn Disk, name: String) -> Result<Self> {
        let file = disk.open(&name, Mode::Direct).doing("open", &name)?;
        Ok(Self { size: file.size().doing("open", &name)?, name, file, used: 0 })
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    /// Writes and syncs a group. `full` is the size beyond which growing ahead is of no use.
    pub fn append(
        &mut self,
        follows: u64,
        number: u64,
        group: &mut GroupBuffer,
        salt: u64,
        full: u64,
    ) -> Result<()> {
        let end = self.used + group.seal(follows, number, salt) as u64;
        let ahead = end.next_multiple_of(GROWTH).min(full.next_multiple_of(ALIGNMENT as u64));
        let reach = if end > self.size { end.max(ahead) } else { end };
        self.file
            .write_at(group.padded_to((reach - self.used) as usize), self.used)
            .doing("write", &self.name)?;
        self.file.sync().doing("sync", &self.name)?;
        (self.used, self.size) = (end, self.size.max(reach));
        Ok(())
    }
}

/// Gives `apply` each group of a segment, and the damage wherever groups from `start` on are missing. Returns the number of the group that comes next.
pub(super) fn replay(
    disk: &dyn Disk,
    first: u64,
    start: u64,
    salt: u64,
    mut apply: impl FnMut(Result<(u64, &[u8])>) -> Result<()>,
) -> Result<u64> {
    let name = disk::numbered(first, EXTENSION);
    let file = disk.open(&name, Mode::Cached).doing("open", &name)?;
    // After `kill -9` the last group may be whole and yet not synced, and is about to be readable.
    file.sync().doing("sync", &name)?;
    let size = file.size().doing("read", &name)?;
    let mut reader = StretchReader { file, name: &name, size, bytes: Vec::new(), offset: 0 };
    let (mut offset, mut next) = (0, first);
    while let Some(header) = reader.get(offset, HEADER)? {
        let mut step = ALIGNMENT;
        if let Some(header) = Header::parse(header, salt).filter(|header| header.follows >= next) {
            Error::check_version(&name, header.version, VERSION)?;
            if header.follows > next.max(start) {
                apply(Err(Error::damaged(
                    &name,
                    format!("group {next} is unreadable, yet later groups follow it"),
                )))?;
            }
            next = header.follows;
            let records = reader.get(offset + HEADER as u64, header.len)?;
            if let Some(records) =
                records.filter(|records| xxh3_64_with_seed(records, salt) == header.checksum)
            {
                apply(Ok((header.number, records)))?;
                (next, step) = (header.number + 1, (HEADER + header.len).next_multiple_of(ALIGNMENT));
            }
        }
        offset += step as u64;
    }
    Ok(next)
}

struct Header {
    checksum: u64,
    follows: u64,
    number: u64,
    len: usize,
    version: u8,
}

impl Header {
    fn parse(bytes: &[u8], salt: u64) -> Option<Self> {
        let mut reader = Reader(bytes);
        (u64::from_le_bytes(reader.array()?) == xxh3_64_with_seed(reader.0, salt)).then_some(())?;
        Some(Self {
            checksum: u64::from_le_bytes(reader.array()?),
            follows: u64::from_le_bytes(reader.array()?),
            number: u64::from_le_bytes(reader.array()?),
            len: u32::from_le_bytes(reader.array()?) as usize,
            version: reader.u8()?,
        })
    }
}

/// Reads a file forwards in large stretches.
struct StretchReader<'a> {
    file: Box<dyn File>,
    name: &'a str,
    size: u64,
    bytes: Vec<u8>,
    offset: u64,
}

impl StretchReader<'_> {
    /// `None` if the file ends first.
    fn get(&mut self, offset: u64, len: usize) -> Result<Option<&[u8]>> {
        let end = offset + len as u64;
        if end > self.size {
            return Ok(None);
        }
        if offset < self.offset || end > self.offset + self.bytes.len() as u64 {
            self.bytes.resize((self.size - offset).min(GROWTH.max(len as u64)) as usize, 0);
            self.file.read_at(&mut self.bytes, offset, Wait::ForDisk).doing("read", self.name)?;
            self.offset = offset;
        }
        Ok(Some(&self.bytes[(offset - self.offset) as usize..][..len]))
    }
}
