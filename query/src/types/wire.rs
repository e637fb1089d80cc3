//! The native protocol's framing of values inside values.
//!
//! ```text
//! item:        length i32 (negative for null) | bytes
//! list, set:   count i32 | item…
//! map:         count i32 | key item, value item…
//! tuple, user: item…      (trailing fields may be left out)
//! vector:      bytes…, each after its length as a vint unless the type fixes that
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

/// Appends an integer whose first byte's leading ones count the bytes that follow it.
pub fn put_vint(out: &mut Vec<u8>, number: u64) {
    let extra = ((number | 1).ilog2() as usize / 7).min(8);
    let start = out.len();
    out.extend(&u128::from(number).to_be_bytes()[15 - extra..]);
    out[start] |= (0xFF00u16 >> extra) as u8;
}

pub fn take_vint(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    let extra = first.leading_ones();
    let start = u64::from(first) & (0xFF >> extra);
    Some(bytes.split_off(..extra as usize)?.iter().fold(start, |sum, &byte| sum << 8 | u64::from(byte)))
}

/// Joins `items` into a value of the composite type `ty`, as they are. A map's alternate.
pub fn pack<T: AsRef<[u8]>>(ty: &Type, items: &[Option<T>]) -> Vec<u8> {
    let mut out = Vec::new();
    if ty.thawed().is_collection() {
        out.extend(((items.len() / ty.items_per_entry()) as i32).to_be_bytes());
    }
    for item in items.iter().map(|item| item.as_ref().map(T::as_ref)) {
        match ty.thawed() {
            Type::Vector(element, _) => put_dimension(&mut out, element, item.unwrap_or_default()),
            _ => put_item(&mut out, item),
        }
    }
    out
}

/// Like [`pack`], for items from outside.
pub fn pack_checked<T: AsRef<[u8]>>(ty: &Type, items: &[Option<T>]) -> Result<Vec<u8>> {
    if let Type::Vector(_, dimensions) = ty.thawed() {
        require!(items.len() == usize::from(*dimensions), "{ty} cannot have {} elements", items.len());
        require!(items.iter().all(Option::is_some), "a vector cannot hold null");
    }
    Ok(ty.normalize(&pack(ty, items))?.into_owned())
}

pub(super) fn put_dimension(out: &mut Vec<u8>, ty: &Type, value: &[u8]) {
    if ty.size_in_vector().is_none() {
        put_vint(out, value.len() as u64);
    }
    out.extend_from_slice(value);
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

    /// Cassandra gives a length to `tinyint`, `smallint`, `date` and `time` too.
    pub(super) fn size_in_vector(&self) -> Option<usize> {
        match self {
            Self::Boolean => Some(1),
            Self::Int | Self::Float => Some(4),
            Self::Bigint | Self::Double | Self::Timestamp => Some(8),
            Self::Uuid | Self::Timeuuid => Some(16),
            Self::Vector(element, count) => Some(element.size_in_vector()?.saturating_mul((*count).into())),
            _ => None,
        }
    }

    /// The type of a composite value's item number `index`, if it can have one.
    pub(crate) fn item(&self, index: usize) -> Option<&Self> {
        match self.thawed() {
            Self::List(element) | Self::Set(element) | Self::Vector(element, _) => Some(element),
            Self::Map(key, value) => Some(if index.is_multiple_of(2) { key } else { value }),
            _ => self.fields()?.get(index),
        }
    }

    /// The items of a composite value.
    pub(crate) fn items<'a>(&self, bytes: &'a [u8]) -> Result<Vec<Option<&'a [u8]>>> {
        let mut items = Vec::new();
        self.each_item(bytes, |_, item| {
            items.push(item);
            Ok(())
        })?;
        Ok(items)
    }

    /// Visits the items of a composite value, and checks its framing. Fields
    /// that a tuple leaves out are visited as nulls.
    pub(crate) fn each_item<'a>(
        &self,
        mut bytes: &'a [u8],
        mut visit: impl FnMut(&Self, Option<&'a [u8]>) -> Result<()>,
    ) -> Result<()> {
        if let Some(fields) = self.fields() {
            for field in fields {
                visit(field, if bytes.is_empty() { None } else { take_item(&mut bytes)? })?;
            }
        } else if let Self::Vector(element, dimensions) = self.thawed() {
            let size = element.size_in_vector();
            for _ in 0..*dimensions {
                let size = size.or_else(|| take_vint(&mut bytes)?.try_into().ok());
                // Elements without bytes could be nested into endless work.
                let item = size
                    .filter(|_| element.size_in_vector() != Some(0))
                    .and_then(|size| bytes.split_off(..size));
                visit(element, Some(item.ok_or_else(|| invalid!("the {self} is cut short"))?))?;
            }
        } else {
            let count =
                usize::try_from(take_length(&mut bytes)?).map_err(|_| invalid!("the size is negative"))?;
            for ty in (0..count * self.items_per_entry()).map_while(|index| self.item(index)) {
                visit(ty, take_item(&mut bytes)?)?;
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
