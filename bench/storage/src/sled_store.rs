//! sled, in its fast mode. Its flush promises less than the others' sync, which favours it.

use std::path::Path;

use crate::{Error, Memory, Row, Store};

pub struct Sled(sled::Db);

impl Store for Sled {
    fn open(directory: &Path, memory: Memory) -> Result<Self, Error> {
        let config = sled::Config::new()
            .path(directory)
            .mode(sled::Mode::HighThroughput)
            .cache_capacity((memory.memtables + memory.cache) as u64)
            .flush_every_ms(None);
        Ok(Sled(config.open()?))
    }

    fn write(&mut self, rows: impl Iterator<Item = Row>) -> Result<(), Error> {
        for row in rows {
            self.0.insert(row.key, row.value())?;
        }
        self.settle()
    }

    fn settle(&mut self) -> Result<(), Error> {
        self.0.flush()?;
        Ok(())
    }

    fn holds(&self, row: &Row) -> Result<bool, Error> {
        Ok(self.0.get(row.key)?.is_some_and(|value| *value == *row.value()))
    }
}
