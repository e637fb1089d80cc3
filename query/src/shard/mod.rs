//! Tables whose partitions are split, or put in order, over hidden shards.
//!
//! A shard is an ordinary partition with a token and a key of its own, so the ring, storage, repair
//! and Paxos know nothing of this. Statements are planned as for a plain table. Then each mutation is
//! [split](Sharding::split) among shards, and each read is [gathered](gather) from them into the page
//! that a plain table would have given. How shards are named is a disk format.

mod gather;
mod lane;
mod option;
mod split;
mod splits;
mod windows;

use gyre_ring::Token;
use gyre_storage::{Key, KeyBytes, KeyRef};

pub(crate) use self::gather::{Gather, Step};
use self::lane::Lane;
pub(crate) use self::option::{OPTION, check};
pub(crate) use self::split::Part;
use self::splits::Splits;
pub(crate) use self::windows::{DIRECTORY, Window, Windows};
use crate::error::Result;
use crate::schema::Table;

#[derive(Debug)]
pub(crate) enum Sharding {
    /// A row's clustering key picks one of so many [lanes](Lane).
    Salt(u16),
    Time(Windows),
    Range(Splits),
}

/// Where one row is kept.
pub(crate) struct Home {
    pub key: Key,
    pub clustering: KeyBytes,
}

/// One of the partitions that hold a key of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Empty if the table is not sharded.
    pub name: String,
    pub token: Token,
}

impl Sharding {
    pub fn home(&self, table: &Table, key: KeyRef, clustering: &[u8]) -> Result<Home> {
        Ok(match self {
            Self::Salt(shards) => {
                Home { key: Lane::of_row(clustering, *shards).key(key), clustering: clustering.into() }
            }
            Self::Time(windows) => {
                Home { key: windows.of(clustering).key(key), clustering: clustering.into() }
            }
            Self::Range(splits) => {
                let prefix = splits::ordered(table, key.bytes)?;
                Home { key: splits.key(splits.find(&prefix)), clustering: splits::join(&prefix, clustering) }
            }
        })
    }

    /// Stands for a partition's shards where a write is stamped.
    pub fn kin(&self, table: &Table, key: KeyRef) -> Result<Token> {
        Ok(match self {
            Self::Salt(lanes) => Lane { number: 0, lanes: *lanes }.token(key.token),
            Self::Time(_) => DIRECTORY.token(key.token),
            Self::Range(_) => self.home(table, key, &[])?.key.token,
        })
    }

    /// How many bytes of a shard's key come before the partition key. `None` if that begins each
    /// clustering key instead.
    pub fn key_offset(&self) -> Option<u8> {
        match self {
            Self::Salt(_) => Some(lane::HEAD as u8),
            Self::Time(_) => Some(windows::HEAD as u8),
            Self::Range(_) => None,
        }
    }
}

impl Table {
    /// How it is sharded, if it is: `salt`, `time` or `range`.
    pub fn sharded_by(&self) -> Option<&'static str> {
        Sharding::of(self).map(|sharding| match sharding {
            Sharding::Salt(_) => "salt",
            Sharding::Time(_) => "time",
            Sharding::Range(_) => "range",
        })
    }

    /// Where a partition is. Of one that is cut by time, only its directory can be told from its key.
    pub fn shards_of(&self, key: &[u8]) -> Result<Vec<Shard>> {
        let (key, sharding) = (KeyRef::new(key), Sharding::of(self));
        let keys = match &sharding {
            None => vec![key.to_key()],
            Some(Sharding::Salt(shards)) => Lane::all(*shards).map(|lane| lane.key(key)).collect(),
            Some(Sharding::Time(_)) => vec![DIRECTORY.key(key)],
            Some(sharding) => vec![sharding.home(self, key, &[])?.key],
        };
        Ok(keys.iter().map(|key| Shard { name: self.unshard(&key.bytes).1, token: key.token }).collect())
    }

    /// The partition key that a stored partition belongs to, and the name of its shard, if any.
    /// A range holds many keys, and so has none.
    pub fn unshard<'k>(&self, stored: &'k [u8]) -> (Option<&'k [u8]>, String) {
        let number = stored.first().copied().unwrap_or_default();
        match Sharding::of(self) {
            None => (Some(stored), String::new()),
            Some(Sharding::Salt(_)) => (stored.get(lane::HEAD..), format!("shard {number}")),
            Some(Sharding::Time(_)) if number == 0 => (stored.get(lane::HEAD..), "directory".into()),
            Some(Sharding::Time(windows)) => (stored.get(windows::HEAD..), windows.name(stored)),
            Some(Sharding::Range(splits)) => (None, splits.name(stored)),
        }
    }
}
