//! How large each part of a store grows.

/// All in bytes. A server derives them from its memory; tests shrink them, so that little data
/// crosses every boundary. No size changes what a read returns.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// All memtables together. Writers wait while they are full.
    pub memtables: usize,
    /// The filters and indexes of files that are kept in memory.
    pub cache: usize,
    /// The commit log. Beyond this, the table that holds its oldest part is flushed.
    pub log: u64,
    /// One segment of the commit log.
    pub segment: u64,
    /// One table file, roughly.
    pub file: u64,
    /// The blocks of a file that share a filter and an index.
    pub section: usize,
    /// The least that is read from a file, before compression.
    pub block: usize,
    /// A piece of a partition in a memtable: what one write has to copy.
    pub piece: usize,
    /// A read ends its page after looking at this much.
    pub page: usize,
}

impl Sizes {
    pub fn new(memtables: usize, cache: usize) -> Self {
        // More would lengthen the replay after a crash, and save little compaction.
        let memtables = memtables.min(768 << 20);
        Self {
            memtables,
            cache,
            log: (memtables as u64).max(64 << 20),
            segment: 16 << 20,
            file: 128 << 20,
            section: 1 << 20,
            block: 4 << 10,
            piece: 2 << 10,
            page: 256 << 10,
        }
    }
}

impl Default for Sizes {
    fn default() -> Self {
        Self::new(512 << 20, 256 << 20)
    }
}
