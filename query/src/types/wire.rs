//! The native protocol's framing of values inside values.
//!
//! ```text
//! item:        length i32 (negative for null) | bytes
//! list, set:   count i32 | item…
//! map:         count i32 | key item, value item…
//! tuple:       item…      (trailing fields may be left out)
//! ```

use super::Type;
use crate::error::{Result, invalid, require};

#[inline]
pub fn put_item(out: &mut Vec<u8>, item: Option<&[u8]>) {
    out.extend_from_slice(&item.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
    out.extend_from_slice(item.unwrap_or_default());
}

/// Appends an item whose length is known only once `write` has appended it.
#[inline]
pub fn put_item_with<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    let result = write(out);
    let length = (out.len() - start - 4) as i32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    result
}

/// Joins `items` into a value of the composite type `ty`, as they are. A map's alternate.
pub fn pack<T: AsRef<[u8]>>(ty: &Type, items: &[Option<T>]) -> Vec<u8> {
    let mut out = Vec::new();
    if ty.thawed().is_collection() {
        out.extend(((items.len() / ty.items_per_entry()) as i32).to_be_bytes());
    }
    items.iter().for_each(|item| put_item(&mut out, item.as_ref().map(T::as_ref)));
    out
}

fn take_length(bytes: &mut &[u8]) -> Result<i32> {
    let (length, rest) = bytes.split_first_chunk().ok_or_else(|| invalid!("the value is cut short"))?;
    *bytes = rest;
    Ok(i32::from_be_bytes(*length))
}

pub fn take_item<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    let Ok(length) = usize::try_from(take_length(bytes)?) else { return Ok(None) };
    bytes.split_off(..length).map(Some).ok_or_else(|| invalid!("the value is cut short"))
}

impl Type {
    pub(crate) fn items_per_entry(&self) -> usize {
        if matches!(self.thawed(), Self::Map(..)) { 2 } else { 1 }
    }

    /// The type of a composite value's item number `index`, if it can have one.
    pub(crate) fn item(&self, index: usize) -> Option<&Self> {
        match self.thawed() {
            Self::List(element) | Self::Set(element) => Some(element),
            Self::Map(key, value) => Some(if index.is_multiple_of(2) { key } else { value }),
            Self::Tuple(fields) => fields.get(index),
            _ => None,
        }
    }

    /// Visits the items of a composite value, and checks its framing. Fields
    /// that a tuple leaves out are visited as nulls.
    pub(crate) fn each_item<'a>(
        &self,
        mut bytes: &'a [u8],
        mut visit: impl FnMut(&Self, Option<&'a [u8]>) -> Result<()>,
    ) -> Result<()> {
        if let Self::Tuple(fields) = self.thawed() {
            for field in fields {
                visit(field, if bytes.is_empty() { None } else { take_item(&mut bytes)? })?;
            }
        } else {
            let count =
                usize::try_from(take_length(&mut bytes)?).map_err(|_| invalid!("the size is negative"))?;
            for ty in (0..count * self.items_per_entry()).map_while(|index| self.item(index)) {
                let item = take_item(&mut bytes)?;
                require!(item.is_some(), "a collection cannot hold null");
                visit(ty, item)?;
            }
        }
        require!(bytes.is_empty(), "{} bytes are left over after the {}", bytes.len(), self.thawed());
        Ok(())
    }
}

/// The bytes of a value of a fixed size.
#[inline]
pub fn fixed<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| invalid!("expected {N} bytes but got {}", bytes.len()))
}
