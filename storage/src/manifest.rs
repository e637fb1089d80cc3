//! The one file that says which others count. Replacing it swaps any files for any others in one
//! step, so a crash never leaves a compaction's data without its tombstones.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use crate::{Record, TableId};

#[derive(Clone, Encode, Decode)]
pub(crate) struct Manifest {
    /// Seeds the log's checksums.
    pub salt: u64,
    /// No table needs the log's groups before this one.
    pub log_start: u64,
    pub tables: BTreeMap<TableId, Entry>,
}

#[derive(Clone, Default, Encode, Decode)]
pub(crate) struct Entry {
    /// The table's files hold all its writes of earlier groups, and none of this or later ones.
    pub replay_from: u64,
    pub files: Vec<u64>,
}

impl Record for Manifest {
    const FILE: &'static str = "manifest";
    const VERSION: u8 = 1;
}
