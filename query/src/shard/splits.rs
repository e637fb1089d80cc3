//! Keeps partition keys in order, in one shard for each stretch between two split points.
//!
//! ```text
//! shard's key    = its number:u16
//! clustering key = the partition key's columns, encoded for order | the row's clustering key
//! ```

use gyre_ring::Token;
use gyre_storage::{Bounds, Key, KeyBytes};

use crate::convert::from_text;
use crate::error::{Error, Result, excerpt, invalid};
use crate::schema::{Column, Table, key_component, push_key_component};
use crate::types::{Type, order};

const MOST: usize = 1023;

#[derive(Debug)]
pub(crate) struct Splits {
    /// Rising, each encoded for order and as it was written. A point belongs to the shard after it.
    points: Vec<(KeyBytes, String)>,
    table: String,
}

impl Splits {
    /// `list` has values of the partition key's first column, with commas between them.
    pub fn new(table: &Table, list: &str) -> Result<Self> {
        let (column, mut points) = (&table.columns[0], Vec::<(KeyBytes, String)>::new());
        if column.ty.thawed().is_composite() {
            let Column { name, ty, .. } = column;
            return Err(Error::Config(format!(
                "sharding by range needs a key that begins with a single value, not {name} {ty}"
            )));
        }
        if let Some(Column { name, .. }) = table.partition_key().iter().find(|it| has_decimal(&it.ty)) {
            return Err(Error::Config(format!(
                "sharding by range cannot take the decimal in {name}: 1.0 and 1.00 are two keys, with one place in order"
            )));
        }
        let refuse = |rule: String| Error::Config(format!("the 'splits' of sharding {rule}"));
        for text in list.split(',').map(str::trim) {
            let value = from_text(&column.ty, text)
                .map_err(|error| refuse(format!("are values of {}: {error}", column.name)))?;
            let mut point = KeyBytes::default();
            order::encode(&column.ty, &value, false, &mut point.0)?;
            if text.is_empty() || points.len() == MOST {
                return Err(refuse(format!("are 1 to {MOST} values of {}, none of them empty", column.name)));
            }
            if let Some((_, last)) = points.last().filter(|(last, _)| *last >= point) {
                return Err(refuse(format!("must rise, but {} follows {}", excerpt(text), excerpt(last))));
            }
            points.push((point, text.into()));
        }
        Ok(Self { points, table: table.to_string() })
    }

    /// The shard that a clustering key is in.
    pub fn find(&self, clustering: &[u8]) -> u16 {
        self.points.partition_point(|(point, _)| **point <= *clustering) as u16
    }

    pub fn end(&self, shard: u16) -> &[u8] {
        self.points.get(usize::from(shard)).map_or(Bounds::END, |(point, _)| point)
    }

    pub fn key(&self, shard: u16) -> Key {
        let bytes = shard.to_be_bytes();
        Key { token: Token::of(&join(self.table.as_bytes(), &bytes)), bytes: bytes[..].into() }
    }

    /// Names the shard that has this key.
    pub fn name(&self, key: &[u8]) -> String {
        let shard = usize::from(key.try_into().map_or(0, u16::from_be_bytes));
        match shard.checked_sub(1).and_then(|before| self.points.get(before)) {
            Some((_, point)) => format!("range from {point}"),
            None => format!("range before {}", self.points[0].1),
        }
    }
}

fn has_decimal(ty: &Type) -> bool {
    *ty == Type::Decimal || ty.parts().into_iter().any(has_decimal)
}

pub(super) fn join(prefix: &[u8], suffix: &[u8]) -> KeyBytes {
    let mut key = KeyBytes::from(prefix);
    key.0.extend_from_slice(suffix);
    key
}

/// What the clustering keys of a partition begin with.
pub(super) fn ordered(table: &Table, key: &[u8]) -> Result<KeyBytes> {
    let (columns, mut prefix) = (table.partition_key(), KeyBytes::default());
    for (index, column) in columns.iter().enumerate() {
        let value =
            key_component(key, index, columns.len() > 1).ok_or_else(|| invalid!("a key is cut short"))?;
        order::encode(&column.ty, &column.ty.normalize(value)?, false, &mut prefix.0)?;
    }
    Ok(prefix)
}

/// Takes the partition key off the front of a clustering key.
pub(super) fn take_key(table: &Table, clustering: &mut &[u8]) -> Result<Key> {
    let (columns, mut key) = (table.partition_key(), KeyBytes::default());
    for column in columns {
        let mut value = Vec::new();
        order::decode(&column.ty, clustering, false, &mut value)?;
        push_key_component(&mut key.0, &value, columns.len() > 1)?;
    }
    Ok(Key { token: Token::of(&key), bytes: key })
}
