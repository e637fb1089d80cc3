//! Small named values that are replaced whole and durably: the manifest, and a node's own state.
//!
//! ```text
//! record = copy copy
//! copy   = "gyre" version:u8 value checksum:u64
//! ```
//!
//! The value is in bincode. The checksum is XXH3 of all before it, and either copy will do. A new
//! value is synced under another name and then renamed, so a crash leaves the old one or the new.

use std::io::ErrorKind;

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64;

use crate::disk::{Disk, Mode, Wait};
use crate::error::{Doing, Error, Result};

const MAGIC: &[u8] = b"gyre";
/// The most that decoding one value may allocate.
const LIMIT: usize = 1 << 30;

/// A value that is kept in a file of its own.
pub trait Record: Encode + Decode<()> {
    const FILE: &'static str;
    /// Raise it whenever the encoding of the value changes.
    const VERSION: u8;

    /// `None` if it was never saved.
    fn load(disk: &dyn Disk) -> Result<Option<Self>> {
        let name = Self::FILE;
        let file = match disk.open(name, Mode::Cached) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.doing("open", name)?,
        };
        let mut bytes = vec![0; file.size().doing("read", name)? as usize];
        file.read_at(&mut bytes, 0, Wait::ForDisk).doing("read", name)?;
        let (first, second) = bytes.split_at(bytes.len() / 2);
        // With the whole as a copy, a record of another layout is told from a damaged one.
        let mut copies = [first, second, &bytes].into_iter().filter_map(<[u8]>::split_last_chunk);
        let checked = copies.find(|(body, sum)| xxh3_64(body) == u64::from_le_bytes(**sum));
        let Some([version, value @ ..]) = checked.and_then(|(body, _)| body.strip_prefix(MAGIC)) else {
            return Err(Error::damaged(name, "its checksum is wrong"));
        };
        Error::check_version(name, *version, Self::VERSION)?;
        decode(name, value).map(Some)
    }

    /// Blocks until the value is durable. After an error, either value may be the one on disk.
    fn save(&self, disk: &dyn Disk) -> Result<()> {
        let mut bytes = [MAGIC, &[Self::VERSION], &encode(self)].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes.extend_from_within(..);
        let draft = format!("{}.draft", Self::FILE);
        let file = disk.create(&draft).doing("create", &draft)?;
        file.write_at(&bytes, 0).and_then(|()| file.sync()).doing("write", &draft)?;
        disk.rename(&draft, Self::FILE).and_then(|()| disk.sync_names()).doing("replace", Self::FILE)
    }
}

pub(crate) fn encode(value: &impl Encode) -> Vec<u8> {
    bincode::encode_to_vec(value, bincode::config::standard()).expect("encoding to memory cannot fail")
}

pub(crate) fn decode<T: Decode<()>>(file: &str, bytes: &[u8]) -> Result<T> {
    bincode::decode_from_slice(bytes, bincode::config::standard().with_limit::<LIMIT>())
        .map(|(value, _)| value)
        .map_err(|error| Error::damaged(file, error.to_string()))
}
