//! The commit log: one for all tables, synced before a write is acknowledged or readable.
//!
//! Batches that arrive while a sync is under way form the next *group*, which
//! takes one write and one sync. Groups are numbered without gaps. A table's
//! memtable is cut off between two groups, so the manifest can say exactly from
//! which group each table has to be replayed.
//!
//! After a failed write or sync the log refuses everything: the kernel may have
//! dropped the data, and a later sync that succeeds would hide that.

mod batch;
mod segment;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Sizes;
use crate::disk::{self, Disk};
use crate::error::{Doing, Error, Result};
pub use batch::Batch;
pub(crate) use batch::records;
pub(crate) use segment::EXTENSION;
use segment::{GroupBuffer, Segment};

const SPARE: &str = "spare";

pub(crate) struct Log {
    disk: Arc<dyn Disk>,
    sizes: Sizes,
    /// Seeds checksums, so that users' data in a recycled segment cannot pass for a group.
    salt: u64,
    queue: Mutex<Queue>,
    writer: Mutex<Writer>,
    files: Mutex<Files>,
}

struct Queue {
    /// The number and the records of the group that is forming.
    group: u64,
    records: GroupBuffer,
    /// For each group, how many of its batches are not in memtables yet.
    unapplied: BTreeMap<u64, usize>,
}

struct Writer {
    segment: Option<Segment>,
    records: GroupBuffer,
    /// Every group before this one is durable.
    synced: u64,
    failure: Option<String>,
}

struct Files {
    /// The first group of each segment, which is also its name.
    segments: VecDeque<u64>,
    /// Segments that are no longer needed. Overwriting one syncs faster than growing a new one.
    spares: Vec<u64>,
}

impl Log {
    /// `start` is the first group that may still be needed. Call [`Self::replay`] next.
    pub fn new(disk: Arc<dyn Disk>, names: &[String], salt: u64, start: u64, sizes: Sizes) -> Self {
        let files =
            Files { segments: disk::numbers(names, EXTENSION).into(), spares: disk::numbers(names, SPARE) };
        let queue = Queue { group: start, records: GroupBuffer::default(), unapplied: BTreeMap::new() };
        let writer = Writer { segment: None, records: GroupBuffer::default(), synced: start, failure: None };
        Self { disk, sizes, salt, queue: queue.into(), writer: writer.into(), files: files.into() }
    }

    /// Gives `apply` the records of every group from the start on, in order.
    pub fn replay(&self, mut apply: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        let start = self.queue.lock().group;
        let segments: Vec<u64> = self.files.lock().segments.iter().copied().collect();
        let needed = &segments[segments.partition_point(|&first| first <= start).saturating_sub(1)..];
        let mut next = needed.first().map_or(start, |&first| first.min(start));
        for &first in needed {
            if first != next {
                let problem =
                    format!("the log before it ends at group {next}, so acknowledged writes are missing");
                return Err(Error::damaged(&disk::numbered(first, EXTENSION), problem));
            }
            next = segment::replay(&*self.disk, first, self.salt, |group, records| {
                if group < start {
                    return Ok(());
                }
                self.queue.lock().group = group + 1;
                apply(group, records)
            })?;
        }
        if next < start || (needed.is_empty() && start > 0) {
            return Err(Error::damaged(
                "the commit log",
                format!("it ends before group {start}, which was synced"),
            ));
        }
        self.writer.lock().synced = next;
        Ok(())
    }

    /// Blocks until `batch` is durable, and returns its group. Call [`Self::applied`] in either case.
    pub fn append(&self, batch: &Batch) -> (u64, Result<()>) {
        let group = {
            let mut queue = self.queue.lock();
            queue.records.extend(batch.bytes());
            let group = queue.group;
            *queue.unapplied.entry(group).or_default() += 1;
            group
        };
        let writer = &mut *self.writer.lock();
        if writer.synced > group {
            return (group, Ok(()));
        }
        {
            let mut queue = self.queue.lock();
            std::mem::swap(&mut queue.records, &mut writer.records);
            queue.group += u64::from(writer.failure.is_none());
        }
        let result = match &writer.failure {
            Some(cause) => Err(Error::LogFailed { cause: cause.clone() }),
            None => self.write(writer, group),
        };
        writer.records.clear();
        match &result {
            Ok(()) => writer.synced = group + 1,
            Err(error) => drop(writer.failure.get_or_insert_with(|| error.to_string())),
        }
        (group, result)
    }

    fn write(&self, writer: &mut Writer, group: u64) -> Result<()> {
        let segment = match writer.segment.take().filter(|segment| segment.used() < self.sizes.segment) {
            Some(segment) => segment,
            None => self.start_segment(group)?,
        };
        writer.segment.insert(segment).append(group, &mut writer.records, self.salt, self.sizes.segment)
    }

    fn start_segment(&self, first: u64) -> Result<Segment> {
        let name = disk::numbered(first, EXTENSION);
        let (exists, spare) = {
            let mut files = self.files.lock();
            // A crash may have left a segment that holds no whole group.
            let exists = files.segments.back() == Some(&first);
            (exists, if exists { None } else { files.spares.pop() })
        };
        match spare {
            Some(spare) => self.disk.rename(&disk::numbered(spare, SPARE), &name).doing("create", &name)?,
            None => drop(self.disk.create(&name).doing("create", &name)?),
        }
        self.disk.sync_names().doing("create", &name)?;
        if !exists {
            self.files.lock().segments.push_back(first);
        }
        Segment::open(&*self.disk, name)
    }

    /// Notes that one batch of `group` is in the memtables, or never will be.
    pub fn applied(&self, group: u64) {
        let mut queue = self.queue.lock();
        let count = queue.unapplied.get_mut(&group).expect("each batch is applied once");
        *count -= 1;
        if *count == 0 {
            queue.unapplied.remove(&group);
        }
    }

    /// Every group before this one is durable and in the memtables.
    pub fn horizon(&self) -> u64 {
        let queue = self.queue.lock();
        queue.unapplied.first_key_value().map_or(queue.group, |(&group, _)| group)
    }

    /// Calls `cut` with the first group that has no batch yet, and keeps it so until `cut` returns.
    pub fn between_groups<T>(&self, cut: impl FnOnce(u64) -> T) -> T {
        let queue = self.queue.lock();
        cut(queue.group + u64::from(queue.unapplied.contains_key(&queue.group)))
    }

    /// If the log is too long, the group before which all must be flushed to shorten it.
    pub fn overflow(&self) -> Option<u64> {
        let files = self.files.lock();
        (files.segments.len() as u64 > self.most_segments()).then(|| files.segments[1])
    }

    fn most_segments(&self) -> u64 {
        (self.sizes.log / self.sizes.segment).max(2)
    }

    /// Gives up the segments that hold only groups before `start`, which the manifest has recorded.
    pub fn release(&self, start: u64) -> Result<()> {
        loop {
            let mut files = self.files.lock();
            if files.segments.get(1).is_none_or(|&second| second > start) {
                return Ok(());
            }
            let first = files.segments.pop_front().expect("there are two");
            let keep = ((files.segments.len() + files.spares.len()) as u64) < self.most_segments();
            drop(files);
            let name = disk::numbered(first, EXTENSION);
            if keep {
                self.disk.rename(&name, &disk::numbered(first, SPARE)).doing("recycle", &name)?;
                self.files.lock().spares.push(first);
            } else {
                self.disk.remove(&name).doing("remove", &name)?;
            }
        }
    }
}
