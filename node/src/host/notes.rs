//! Notes: what only saves work, and so may be lost. On a real machine they are in sled.
//!
//! ```text
//! value = version:u8 content checksum:u64
//! ```

use std::fs;
use std::path::PathBuf;

use bincode::{Decode, Encode};
use parking_lot::Mutex;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

const VERSION: u8 = 1;
/// A larger value goes to a file of its own, and sled keeps only its key. Whatever its cache is set to, sled
/// keeps large values in memory: 324 MiB of hints took as much.
const LARGE: usize = 256;
const LIMIT: usize = 512 << 20;

/// Each kind of note has a store of its own, which is deleted when it is of no more use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shelf {
    /// How far the copy of a ring change has got.
    Copies,
    Hints,
}

/// Keys and values, in the order of the keys. After a crash, recent ones may be lost or torn and
/// removed ones may be back, so a note is written after what it tells of is durable, and its key is
/// never used again. Every method may block.
pub trait Notes: Send + Sync {
    /// The note with this key, or else the next.
    fn first_from(&self, key: &[u8]) -> Option<(Vec<u8>, Vec<u8>)>;
    /// Tells whether they were taken.
    fn put(&self, notes: Vec<(Vec<u8>, Vec<u8>)>) -> bool;
    fn remove(&self, key: &[u8]);
    fn clear(&self);
}

pub(crate) fn seal(content: &impl Encode) -> Vec<u8> {
    let mut value = vec![VERSION];
    bincode::encode_into_std_write(content, &mut value, bincode::config::standard())
        .expect("memory takes it");
    value.extend(xxh3_64(&value).to_le_bytes());
    value
}

/// `None` if the value is torn, or from another version.
pub(crate) fn unseal<T: Decode<()>>(value: &[u8]) -> Option<T> {
    let (body, _) =
        value.split_last_chunk().filter(|(body, sum)| xxh3_64(body) == u64::from_le_bytes(**sum))?;
    let config = bincode::config::standard().with_limit::<LIMIT>();
    bincode::decode_from_slice(body.strip_prefix(&[VERSION])?, config).ok().map(|(content, _)| content)
}

/// Open only while it has notes, so that an idle node pays nothing for it.
pub(super) struct SledNotes {
    path: PathBuf,
    open: Mutex<Option<sled::Db>>,
}

impl SledNotes {
    pub fn new(path: PathBuf) -> Self {
        Self { path, open: Mutex::new(None) }
    }

    fn file_of(&self, key: &[u8]) -> PathBuf {
        self.path.join(format!("{:032x}.note", xxh3_128(key)))
    }

    /// sled stays broken after an error, such as a full disk, so its notes are then given up.
    fn with<T>(&self, work: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Option<T> {
        let mut open = self.open.lock();
        let config = sled::Config::new().path(&self.path).cache_capacity(1 << 20).segment_size(64 << 10);
        let result = open.take().map_or_else(|| config.open(), Ok).and_then(|db| work(open.insert(db)));
        drop(open);
        let give_up = |error: &sled::Error| {
            tracing::warn!("gave up the notes in {}, which only save work: {error}", self.path.display());
            self.clear();
        };
        result.inspect_err(give_up).ok()
    }
}

impl Notes for SledNotes {
    fn first_from(&self, key: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
        let (key, value) =
            self.path.exists().then(|| self.with(|db| db.range(key..).next().transpose()))???;
        let value =
            if value.is_empty() { fs::read(self.file_of(&key)).unwrap_or_default() } else { value.to_vec() };
        Some((key.to_vec(), value))
    }

    fn put(&self, notes: Vec<(Vec<u8>, Vec<u8>)>) -> bool {
        let put = self.with(|db| {
            for (key, value) in notes {
                if value.len() > LARGE {
                    fs::write(self.file_of(&key), &value)?;
                }
                db.insert(key, if value.len() > LARGE { &[][..] } else { &value })?;
            }
            db.flush()
        });
        put.is_some()
    }

    fn remove(&self, key: &[u8]) {
        self.with(|db| db.remove(key));
        let _ = fs::remove_file(self.file_of(key));
    }

    fn clear(&self) {
        let mut open = self.open.lock();
        *open = None;
        let _ = fs::remove_dir_all(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_of_any_size_come_back_in_order_and_large_ones_stay_out_of_sled() {
        let directory = tempfile::tempdir().unwrap();
        let notes = SledNotes::new(directory.path().join("notes"));
        let (small, large) = ((vec![2], seal(&7_u8)), (vec![1], seal(&vec![7_u8; 1 << 20])));
        assert!(notes.first_from(&[]).is_none() && notes.put(vec![small.clone(), large.clone()]));
        assert!(notes.with(|db| db.get([1])).unwrap().unwrap().is_empty());
        assert_eq!(notes.first_from(&[]), Some(large));
        notes.remove(&[1]);
        assert_eq!((notes.first_from(&[]), notes.file_of(&[1]).exists()), (Some(small), false));
    }
}
