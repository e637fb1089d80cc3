//! Cuts the clustering keys of a partition into windows of time.
//!
//! ```text
//! window's key = 01 its first clustering key, padded:u72 partition key
//! ```
//!
//! The first nine bytes of a clustering key are a number that rises with it, evenly in time, so all
//! is worked out on bytes, and any bound of a slice has a window too. Each partition also has a
//! *directory*, in a lane of its own, with two things in it:
//!
//! - A row at the start of each window that holds data. It is written before that data, is no older
//!   than it and expires no sooner. So what deletes or outlasts the row has done so to all its window.
//! - The deletions that cover whole windows, which reads apply. They are never purged, since no
//!   repair of the directory proves that the windows have them. Newer ones swallow those they cover.

use gyre_ring::Token;
use gyre_storage::{Bounds, Key, KeyBytes, KeyRef, Slice};

use super::lane::{KIN, Lane, offset, token_at};
use crate::error::{Error, Result};
use crate::schema::Column;
use crate::types::calendar::DAY_MILLIS;
use crate::types::{Type, order, scalar};

pub(crate) const DIRECTORY: Lane = Lane { number: 0, lanes: 16 };
const PLACE: usize = 9;
/// The bytes of a window's key before the partition key.
pub(super) const HEAD: usize = 1 + PLACE;
const LAST_PLACE: i128 = (1 << (8 * PLACE)) - 1;

#[derive(Debug)]
pub(crate) struct Windows {
    /// The place of an edge between two windows, and how far it is to the next.
    origin: i128,
    width: i128,
    /// How far a place moves in a day; backwards if the column is descending.
    day: i128,
    pub millis: i64,
    /// The bytes of the column in a clustering key, and the first of them.
    column: (usize, u8),
}

/// The places that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    start: i128,
    end: i128,
}

fn place(clustering: &[u8]) -> i128 {
    (0..PLACE).fold(0, |place, at| place << 8 | i128::from(clustering.get(at).copied().unwrap_or(0)))
}

/// The least key at a place.
fn edge(place: i128) -> KeyBytes {
    let bytes = place.clamp(0, self::place(Bounds::END)).to_be_bytes();
    let bytes = &bytes[bytes.len() - PLACE..];
    bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)].into()
}

impl Windows {
    /// Windows of so many milliseconds, counted from 1970.
    pub fn new(column: &Column, millis: i64) -> Result<Self> {
        let refuse = |rule: &str| Err(Error::Config(format!("sharding by time {rule}")));
        let (epoch, day) = match column.ty {
            Type::Timestamp => (0i64.to_be_bytes().into(), i128::from(DAY_MILLIS)),
            Type::Timeuuid => (crate::expression::timeuuid(0, 0), i128::from(DAY_MILLIS) * 10_000),
            Type::Date if millis % DAY_MILLIS == 0 => (Vec::from((1u32 << 31).to_be_bytes()), 1 << 32),
            Type::Date => return refuse("needs a window of whole days for a date"),
            _ => {
                let Column { name, ty, .. } = column;
                return refuse(&format!(
                    "needs a timestamp, date or timeuuid as first clustering column, not {name} {ty}"
                ));
            }
        };
        let mut key = order::Buffer::new();
        order::encode(&column.ty, &epoch, false, &mut key)?;
        let (origin, width) = (place(&key), day * i128::from(millis) / i128::from(DAY_MILLIS));
        let (length, tag) = (key.len(), key[0]);
        Ok(match column.is_descending() {
            false => Self { origin, width, day, millis, column: (length, tag) },
            true => {
                Self { origin: LAST_PLACE + 1 - origin, width, day: -day, millis, column: (length, !tag) }
            }
        })
    }

    pub fn of(&self, clustering: &[u8]) -> Window {
        let place = place(clustering);
        let start = place - (place - self.origin).rem_euclid(self.width);
        Window { start, end: start + self.width }
    }

    /// The same rows, with each bound that has no key between it and the edge of a window moved onto that.
    pub fn snap(&self, bounds: Bounds) -> Slice {
        let (length, tag) = self.column;
        let snap = |bound: &[u8]| {
            let mut next = KeyBytes::from(bound);
            // What follows all keys of one value comes just before the next value.
            if bound.len() == length + 1 && bound[0] == tag && bound[length] == order::AFTER {
                next.0.truncate(bound.iter().rposition(|&byte| byte != 0xFF).map_or(0, |last| last + 1));
                next.0.last_mut().into_iter().for_each(|last| *last += 1);
            }
            let start = self.of(&next).start();
            let is_edge =
                next.strip_prefix(&start[..]).is_some_and(|rest| rest.iter().all(|&byte| byte == 0));
            if is_edge && next.len() <= length && bound.first() == Some(&tag) { start } else { bound.into() }
        };
        Slice { start: snap(bounds.start), end: snap(bounds.end) }
    }

    /// Names the window that has this key by when it begins.
    pub(super) fn name(&self, key: &[u8]) -> String {
        let window = self.of(key.get(1..).unwrap_or_default());
        let earliest = if self.day > 0 { window.start } else { window.end };
        let millis = ((earliest - self.origin) * i128::from(DAY_MILLIS) / self.day) as i64;
        format!("window {}", scalar::format(&Type::Timestamp, &millis.to_be_bytes()).unwrap_or_default())
    }
}

impl Window {
    pub fn start(self) -> KeyBytes {
        edge(self.start)
    }

    pub fn end(self) -> KeyBytes {
        edge(self.end)
    }

    /// Its shard of a partition. That lies at random, outside the lane of the directories.
    pub fn key(self, key: KeyRef) -> Key {
        let mut bytes = KeyBytes::from(&[1][..]);
        bytes.0.extend_from_slice(&self.start.max(0).to_be_bytes()[16 - PLACE..]);
        bytes.0.extend_from_slice(key.bytes);
        let (lanes, lane) = (u64::from(DIRECTORY.lanes), u64::MAX / u64::from(DIRECTORY.lanes) + 1);
        let random = lane + offset(Token::of(&bytes)) / lanes * (lanes - 1);
        Key { token: token_at(random & !KIN | offset(DIRECTORY.token(key.token)) & KIN), bytes }
    }
}
