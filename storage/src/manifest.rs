//! The one file that says which others count. Replacing it swaps any files for any others in one
//! step, so a crash never leaves a compaction's data without its tombstones.

use std::collections::BTreeMap;
use std::sync::Arc;

use bincode::{Decode, Encode};

use crate::view::Runs;
use crate::{Coverage, Loss, Record, TableId};

#[derive(Clone, Default, Encode, Decode)]
pub(crate) struct Manifest {
    /// Seeds the log's checksums.
    pub salt: u64,
    /// No table needs the log's groups before this one.
    pub log_start: u64,
    /// The latest that a file or a repair has been given.
    pub generation: u64,
    pub tables: BTreeMap<TableId, Entry>,
}

#[derive(Clone, Default, Encode, Decode)]
pub(crate) struct Entry {
    /// The table's files hold all its writes of earlier groups, and none of this or later ones.
    pub replay_from: u64,
    /// The number and the generation of each.
    pub files: Vec<(u64, u64)>,
    pub repaired: Arc<Coverage>,
    pub loss: Option<Arc<Loss>>,
    /// Files that are not read, and are kept only in case the loss cannot be made good.
    pub aside: Vec<u64>,
}

impl Manifest {
    pub fn next_generation(&mut self) -> u64 {
        self.generation += 1;
        self.generation
    }
}

impl Entry {
    pub fn list(&mut self, runs: &Runs) {
        self.files = runs.files().map(|file| (file.number, file.generation())).collect();
    }
}

impl Record for Manifest {
    const FILE: &'static str = "manifest";
    const VERSION: u8 = 2;
}
