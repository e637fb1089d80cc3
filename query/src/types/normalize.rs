//! Checks values that come from outside. Past this point a value fits its
//! type, and sets and maps are sorted and free of duplicates at every depth.

use std::borrow::Cow;

use super::{Type, duration, order, wire};
use crate::error::{Result, invalid, require, unsupported};
use crate::limits;

impl Type {
    /// Checks `bytes`, and copies them only if a set or map inside needs sorting.
    #[inline]
    pub fn normalize<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        if !self.is_composite() {
            self.validate_scalar(bytes).map(|()| Cow::Borrowed(bytes))
        } else if self.is_normal(bytes)? {
            Ok(Cow::Borrowed(bytes))
        } else {
            self.sorted(bytes).map(Cow::Owned)
        }
    }

    /// As in Cassandra, most types also have an empty value, which is not null.
    #[inline]
    pub(crate) fn validate_scalar(&self, bytes: &[u8]) -> Result<()> {
        let (size, may_be_empty) = match self.thawed() {
            Self::Blob => return Ok(()),
            Self::Text if bytes.is_ascii() || str::from_utf8(bytes).is_ok() => return Ok(()),
            Self::Bigint | Self::Counter | Self::Double | Self::Timestamp => (8, true),
            Self::Int | Self::Float => (4, true),
            Self::Uuid => (16, true),
            Self::Boolean => (1, true),
            Self::Tinyint => (1, false),
            Self::Smallint => (2, false),
            Self::Date => (4, false),
            Self::Time => (8, false),
            other => return other.validate_irregular(bytes),
        };
        let length = bytes.len();
        require!(
            length == size || (length == 0 && may_be_empty),
            "type {self} takes {size} bytes, not {length}"
        );
        Ok(())
    }

    fn validate_irregular(&self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Text => {
                str::from_utf8(bytes).map_err(|error| invalid!("the text is not UTF-8: {error}"))?;
            }
            Self::Ascii => require!(bytes.is_ascii(), "type ascii takes only ASCII characters"),
            Self::Duration => drop(duration::Duration::decode(bytes)?),
            Self::Inet | Self::Timeuuid | Self::Varint | Self::Decimal if bytes.is_empty() => {}
            Self::Inet => require!(matches!(bytes.len(), 4 | 16), "an address has 4 or 16 bytes"),
            Self::Timeuuid => {
                require!(wire::fixed::<16>(bytes)?[6] >> 4 == 1, "a timeuuid is a UUID of version 1")
            }
            Self::Varint => {
                require!(
                    bytes.len() <= limits::NUMBER_BYTES,
                    "a number may have at most {} bytes",
                    limits::NUMBER_BYTES
                )
            }
            Self::Decimal => {
                require!(bytes.len() > 4, "a decimal has at least 5 bytes");
                super::scalar::check_scale(i32::from_be_bytes(wire::fixed(&bytes[..4])?).into())?;
                Self::Varint.validate_irregular(&bytes[4..])?;
            }
            other => return Err(unsupported!("values of type {other}")),
        }
        Ok(())
    }

    fn is_sorted_kind(&self) -> bool {
        matches!(self.thawed(), Self::Set(_) | Self::Map(..))
    }

    /// Validates a value of any type, and tells whether everything in it is in order.
    fn is_normal(&self, bytes: &[u8]) -> Result<bool> {
        if !self.is_composite() {
            return self.validate_scalar(bytes).map(|()| true);
        }
        let (mut normal, mut index) = (true, 0usize);
        let (mut previous, mut key) = (order::Buffer::new(), order::Buffer::new());
        self.each_item(bytes, |ty, item| {
            let Some(item) = item else {
                require!(self.fields().is_some(), "a collection cannot hold null");
                return Ok(());
            };
            normal &= ty.is_normal(item)?;
            if normal && self.is_sorted_kind() && index.is_multiple_of(self.items_per_entry()) {
                key.clear();
                order::encode(ty, item, false, &mut key)?;
                normal = previous < key;
                std::mem::swap(&mut previous, &mut key);
            }
            index += 1;
            Ok(())
        })?;
        Ok(normal)
    }

    fn sorted(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let mut items = Vec::new();
        self.each_item(bytes, |ty, item| {
            items.push(item.map(|item| ty.normalize(item)).transpose()?);
            Ok(())
        })?;
        let Some(key_type) = self.item(0).filter(|_| self.is_sorted_kind()) else {
            return Ok(wire::pack(self, &items));
        };
        // Of entries with equal keys, the last stays.
        let mut entries = std::collections::BTreeMap::new();
        for entry in items.chunks(self.items_per_entry()) {
            let mut key = order::Buffer::new();
            order::encode(key_type, entry[0].as_deref().unwrap_or_default(), false, &mut key)?;
            entries.insert(key, entry);
        }
        Ok(wire::pack(self, &entries.into_values().flatten().map(Option::as_deref).collect::<Vec<_>>()))
    }
}
