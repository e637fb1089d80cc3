//! Cells, row markers and deletions, and which of two versions wins.
//!
//! Each rule is a total order that ignores the current time, so replicas settle
//! on the same winner whatever order versions arrive in. The rules are
//! Cassandra's (CASSANDRA-14592).

use std::cmp::Reverse;

use bincode::{Decode, Encode};

/// Orders writes. By convention microseconds since 1970, but clients may pick any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Timestamp(pub i64);

/// Wall-clock seconds since 1970, wide enough that no TTL overflows it (CASSANDRA-14092).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Seconds(pub u64);

/// Names a column within its table. Never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct ColumnId(pub u32);

/// The deletion of a row, a range or a partition. The greater of two wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deletion {
    /// Everything written at or before this is deleted.
    pub timestamp: Timestamp,
    /// When it was made, which starts its grace period.
    pub at: Seconds,
}

impl Deletion {
    /// Whether `deletion` hides what was written at `timestamp`.
    #[inline]
    pub fn covers(deletion: Option<Self>, timestamp: Timestamp) -> bool {
        deletion.is_some_and(|deletion| timestamp <= deletion.timestamp)
    }
}

/// A time to live, and when it runs out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expiry {
    pub ttl: u32,
    /// The first second at which the value is gone.
    pub at: Seconds,
}

/// Says that a row exists even if all its cells are null. INSERT leaves one; UPDATE does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub timestamp: Timestamp,
    pub expiry: Option<Expiry>,
}

impl Marker {
    #[inline]
    pub fn is_live(&self, now: Seconds) -> bool {
        self.expiry.is_none_or(|expiry| now < expiry.at)
    }

    /// The greater rank wins.
    pub(crate) fn rank(&self) -> impl Ord + use<> {
        (self.timestamp, self.expiry.map(|expiry| (expiry.at, Reverse(expiry.ttl))))
    }
}

/// One version of one column of a row, or of one element of it.
///
/// The elements of a collection, the fields of a user type and the shards of a
/// counter are cells of one column with distinct paths. A deleted cell without
/// a path also deletes the column's elements up to its timestamp. A column that
/// has elements never has a value of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell<'a> {
    pub column: ColumnId,
    pub path: Option<&'a [u8]>,
    pub timestamp: Timestamp,
    pub content: Content<'a>,
}

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content<'a> {
    Value(&'a [u8]),
    Expiring(&'a [u8], Expiry),
    /// A tombstone, and when it was made.
    Deleted(Seconds),
}

impl<'a> Cell<'a> {
    /// The value, unless it is deleted or has expired.
    #[inline]
    pub fn value(&self, now: Seconds) -> Option<&'a [u8]> {
        match self.content {
            Content::Value(value) => Some(value),
            Content::Expiring(value, expiry) if now < expiry.at => Some(value),
            Content::Expiring(..) | Content::Deleted(_) => None,
        }
    }

    /// Orders the cells of a row.
    #[inline]
    pub(crate) fn name(&self) -> (ColumnId, Option<&'a [u8]>) {
        (self.column, self.path)
    }

    /// The greater rank wins.
    #[inline]
    pub(crate) fn rank(&self) -> impl Ord + use<'a> {
        let (kind, at, ttl, value) = match self.content {
            Content::Value(value) => (0, Seconds(0), 0, value),
            Content::Expiring(value, expiry) => (1, expiry.at, expiry.ttl, value),
            Content::Deleted(at) => (2, at, 0, &[][..]),
        };
        (self.timestamp, kind, at, Reverse(ttl), value)
    }

    /// When it was deleted or will expire.
    pub(crate) fn dies_at(&self) -> Option<Seconds> {
        match self.content {
            Content::Value(_) => None,
            Content::Expiring(_, Expiry { at, .. }) | Content::Deleted(at) => Some(at),
        }
    }
}
