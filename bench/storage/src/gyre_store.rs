//! Gyre's store, used as a node uses it: a partition for each row and a cell for each column.

use std::path::Path;
use std::sync::Arc;

use gyre_storage::{
    Batch, Cell, ColumnId, Content, Flushed, Key, KeyRef, Marker, Mutation, OsDisk, Purge, Read, Scope,
    Seconds, Sizes, Slice, TableId, Timestamp, Wait,
};

use crate::{Error, Memory, Row, Store};

const TABLE: TableId = TableId(1);
const NOW: Seconds = Seconds(1_800_000_000);

pub struct Gyre {
    store: gyre_storage::Store,
    batch: Batch,
    clock: Timestamp,
}

impl Gyre {
    /// The store has no threads, so its writer does the upkeep.
    fn flush_and_compact(&self) -> Result<(), Error> {
        while self.store.flush_next()? == Flushed::Memtable {}
        while self.store.compact_next(TABLE, &Purge::default())? {}
        Ok(())
    }
}

impl Store for Gyre {
    fn open(directory: &Path, memory: Memory) -> Result<Self, Error> {
        let sizes = Sizes::new(memory.memtables, memory.cache);
        let store = gyre_storage::Store::open(Arc::new(OsDisk::open(directory)?), sizes, fastrand::u64(..))?;
        store.set_tables(&[TABLE].into())?;
        Ok(Gyre { store, batch: Batch::default(), clock: Timestamp(NOW.0 as i64 * 1_000_000) })
    }

    fn write(&mut self, rows: impl Iterator<Item = Row>) -> Result<(), Error> {
        for row in rows {
            self.clock.0 += 1;
            let timestamp = self.clock;
            let insert = Mutation::build(KeyRef::new(&row.key), 2 * size_of::<Row>(), None, |partition| {
                let mut cells = partition.row(&[], Some(Marker { timestamp, expiry: None }), None);
                for (value, column) in row.columns.iter().zip((0..).map(ColumnId)) {
                    cells.cell(Cell { column, path: None, timestamp, content: Content::Value(value) });
                }
            });
            self.batch.push(TABLE, insert.as_ref());
        }
        self.batch = self.store.apply(self.store.sync(std::mem::take(&mut self.batch))?);
        if self.store.needs_flush() { self.flush_and_compact() } else { Ok(()) }
    }

    fn settle(&mut self) -> Result<(), Error> {
        let mark = self.store.freeze(TABLE);
        self.flush_and_compact()?;
        assert!(self.store.is_flushed(TABLE, mark), "every batch was applied, so nothing delays a flush");
        Ok(())
    }

    fn holds(&self, row: &Row) -> Result<bool, Error> {
        let scope = Scope::Partition(Key::new(&row.key));
        let read = Read { table: TABLE, scope, slice: Slice::all(), reversed: false, rows: 1, now: NOW };
        let page = self.store.read(&read, Wait::ForDisk)?;
        let found = page.partitions().next().and_then(|(_, partition)| partition.rows().next());
        let expected = row.columns.iter().map(|column| Some(&column[..]));
        Ok(found.is_some_and(|found| found.cells().map(|cell| cell.value(NOW)).eq(expected)))
    }
}
