//! The commit log: one for all tables, synced before a write is acknowledged or readable.
//!
//! Batches that arrive while a sync is under way form the next *group*, which
//! takes one write and one sync. Groups are numbered in order. A table's
//! memtable is cut off between two groups, so the manifest can say exactly from
//! which group each table has to be replayed.
//!
//! After a failed write or sync the log refuses everything: the kernel may have
//! dropped the data, and a later sync that succeeds would hide that. Only a write that found no
//! room is harmless: its group fails, and the next takes its place.

mod batch;
mod segment;

use std::collections::{BTreeMap, VecDeque};
use std::io;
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
    /// Those of them that could not be written, and why.
    failed: BTreeMap<u64, String>,
    /// The number after that of the last group that was synced.
    end: u64,
    /// Whether that group has no records.
    is_sealed: bool,
}

struct Writer {
    segment: Option<Segment>,
    records: GroupBuffer,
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
        let queue = Queue {
            group: start,
            records: GroupBuffer::default(),
            unapplied: BTreeMap::new(),
            failed: BTreeMap::new(),
            end: start,
            is_sealed: true,
        };
        let writer = Writer { segment: None, records: GroupBuffer::default(), failure: None };
        Self { disk, sizes, salt, queue: queue.into(), writer: writer.into(), files: files.into() }
    }

    /// Gives `apply` the records of every group from the start on, in order, and the damage wherever some
    /// are missing. New groups are numbered from `least` on, or later.
    pub fn replay(
        &self,
        least: u64,
        mut apply: impl FnMut(Result<(u64, &[u8])>) -> Result<()>,
    ) -> Result<()> {
        let start = self.end();
        let reach = |next: u64| {
            let mut queue = self.queue.lock();
            (queue.group, queue.end) = (next, next);
        };
        let segments: Vec<u64> = self.files.lock().segments.iter().copied().collect();
        let needed = &segments[segments.partition_point(|&first| first <= start).saturating_sub(1)..];
        let mut next = 0;
        for &first in needed {
            if first > next.max(start) {
                let problem = "the log before it ends too early, so acknowledged writes are missing";
                apply(Err(Error::damaged(&disk::numbered(first, EXTENSION), problem)))?;
            }
            next = segment::replay(&*self.disk, first, start, self.salt, |found| match found {
                Ok((group, _)) if group < start => Ok(()),
                Ok((group, records)) => {
                    self.queue.lock().is_sealed = records.is_empty();
                    reach(group + 1);
                    apply(found)
                }
                damage => apply(damage),
            })?;
        }
        if next < start {
            apply(Err(Error::damaged(
                "the commit log",
                format!("it ends before group {start}, which was synced"),
            )))?;
        }
        reach(next.max(start));
        self.queue.lock().group = next.max(start).max(least);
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
        let follows = {
            let mut queue = self.queue.lock();
            if queue.group > group {
                let failure = |cause: &String| {
                    Err(Error::Io {
                        action: "write",
                        file: "the commit log".into(),
                        source: io::Error::other(cause.clone()),
                    })
                };
                return (group, queue.failed.get(&group).map_or(Ok(()), failure));
            }
            std::mem::swap(&mut queue.records, &mut writer.records);
            queue.group += 1;
            queue.end
        };
        let is_seal = writer.records.is_empty();
        let result = match &writer.failure {
            Some(cause) => Err(Error::LogFailed { cause: cause.clone() }),
            None => self.write(writer, follows, group),
        };
        writer.records.clear();
        let mut queue = self.queue.lock();
        match &result {
            Ok(()) => (queue.end, queue.is_sealed) = (group + 1, is_seal),
            Err(error) => {
                queue.failed.insert(group, error.to_string());
                if !error.is_lack_of_space() || matches!(error, Error::Io { action: "sync", .. }) {
                    writer.failure.get_or_insert_with(|| error.to_string());
                }
            }
        }
        (group, result)
    }

    fn write(&self, writer: &mut Writer, follows: u64, group: u64) -> Result<()> {
        let segment = match writer.segment.take().filter(|segment| segment.used() < self.sizes.segment) {
            Some(segment) => segment,
            None => self.start_segment(follows)?,
        };
        writer.segment.insert(segment).append(
            follows,
            group,
            &mut writer.records,
            self.salt,
            self.sizes.segment,
        )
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
        self.disk.sync_names().doing("sync", &name)?;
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
            queue.failed.remove(&group);
        }
    }

    /// Every group before this one is in the memtables, or never will be.
    pub fn horizon(&self) -> u64 {
        let queue = self.queue.lock();
        queue.unapplied.first_key_value().map_or(queue.group, |(&group, _)| group)
    }

    /// Blocks.
    pub fn failure(&self) -> Option<Error> {
        self.writer.lock().failure.clone().map(|cause| Error::LogFailed { cause })
    }

    pub fn unsealed(&self) -> Option<u64> {
        let queue = self.queue.lock();
        (!queue.is_sealed).then(|| queue.end - 1)
    }

    /// No group from this one on is durable.
    pub fn end(&self) -> u64 {
        self.queue.lock().end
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
