//! Cells, how they merge, and one node's durable sorted store. It knows no CQL and no network.
//!
//! A write that [`Store::sync`] has returned survives any crash, and a read sees
//! the merge of all applied writes, whatever flushes and compactions came between:
//!
//! 1. A [`Batch`] goes to the commit log, and is synced with its contemporaries.
//! 2. Only then is it applied to a memtable. Writes never read from disk.
//! 3. Memtables become immutable files; compaction merges those. The manifest
//!    makes each such step take effect at once.
//! 4. A [`Read`] merges what all of them hold into a bounded [`Page`].
//!
//! Damage is found by checksums, and what it touches is a [`Loss`] until it is rebuilt. A [`Repair`]
//! makes replicas equal, and only what one has covered is purged. The store reaches the world only through a [`Disk`], and has no clock and no threads.
//!
//! ```
//! # use gyre_storage::*;
//! # let directory = tempfile::tempdir()?;
//! let store = Store::open(std::sync::Arc::new(OsDisk::open(directory.path())?), Sizes::default(), 7)?;
//! let (table, key) = (TableId(1), Key::new(b"rex"));
//! store.set_tables(&[table].into())?;
//!
//! let marker = Marker { timestamp: Timestamp(1), expiry: None };
//! let insert = Mutation::build(key.as_ref(), 32, None, |rows| drop(rows.row(&[], Some(marker), None)));
//! let mut batch = Batch::default();
//! batch.push(table, insert.as_ref());
//! store.apply(store.sync(batch)?);
//!
//! let scope = Scope::Partition(key);
//! let read = Read { table, scope, slice: Slice::all(), reversed: false, rows: 10, now: Seconds(0) };
//! assert_eq!(store.read(&read, Wait::ForDisk)?.partitions().count(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod codec;
mod compaction;
mod damage;
mod disk;
mod error;
mod estimate;
mod file;
mod flush;
mod log;
mod manifest;
mod memtable;
mod model;
mod output;
mod read;
mod record;
mod recovery;
mod repair;
mod shard;
mod sizes;
mod space;
mod store;
mod transfer;
mod view;

pub use compaction::Purge;
pub use damage::Loss;
#[cfg(feature = "fake-disk")]
pub use disk::FakeDisk;
pub use disk::{Disk, File, Mode, OsDisk, Wait};
pub use error::Error;
pub use flush::Flushed;
pub use log::Batch;
pub use memtable::MemoryTable;
pub use model::{
    Bounds, Cell, Cells, ColumnId, Content, Deletion, Expiry, Key, KeyBytes, KeyRef, Marker, Mutation,
    MutationRef, Page, Partition, PartitionWriter, Position, RangeTombstone, Read, Row, RowWriter, Rows,
    Scope, Seconds, Slice, TableId, Timestamp,
};
pub use record::Record;
pub use repair::{Coverage, Digest, Repair, Span, compare};
use shard::Shard;
pub use sizes::Sizes;
pub use store::{Store, Synced, Usage};
pub use transfer::{Chunk, Export, Import, Mark, TokenRange};
