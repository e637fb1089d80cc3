//! fjall, tuned for the least CPU time on this work.

use std::path::Path;
use std::time::Duration;

use fjall::config::{CompressionPolicy, HashRatioPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode};

use crate::{Error, Memory, Row, Store};

pub struct Fjall {
    rows: Keyspace,
    database: Database,
}

impl Store for Fjall {
    fn open(directory: &Path, memory: Memory) -> Result<Self, Error> {
        let database = Database::builder(directory)
            .cache_size(memory.cache as u64)
            .journal_compression(CompressionType::None)
            // So that the journal never forces an early flush.
            .max_journaling_size((4 * memory.memtables as u64).max(64 << 20))
            .open()?;
        let rows = database.keyspace("rows", || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(memory.memtables as u64 / 2)
                .data_block_compression_policy(CompressionPolicy::disabled())
                .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
                .filter_block_pinning_policy(PinningPolicy::all(true))
                .index_block_pinning_policy(PinningPolicy::all(true))
                .filter_block_partitioning_policy(PartitioningPolicy::all(false))
                .index_block_partitioning_policy(PartitioningPolicy::all(false))
                .expect_point_read_hits(true)
        })?;
        Ok(Fjall { rows, database })
    }

    fn write(&mut self, rows: impl Iterator<Item = Row>) -> Result<(), Error> {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        rows.for_each(|row| batch.insert(&self.rows, &row.key[..], row.value()));
        Ok(batch.commit()?)
    }

    fn settle(&mut self) -> Result<(), Error> {
        self.rows.rotate_memtable_and_wait()?;
        // Nothing tells whether a compaction is due, so wait for a spell without any.
        loop {
            let completed = self.database.compactions_completed();
            std::thread::sleep(Duration::from_millis(250));
            let busy = self.database.active_compactions() + self.database.outstanding_flushes();
            if busy == 0 && self.database.compactions_completed() == completed {
                return Ok(());
            }
        }
    }

    fn holds(&self, row: &Row) -> Result<bool, Error> {
        Ok(self.rows.get(row.key)?.is_some_and(|value| *value == *row.value()))
    }
}
