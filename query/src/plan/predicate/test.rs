//! Tests a stored value against those that a statement gives.

use bincode::{Decode, Encode};
use gyre_storage::KeyBytes;

use crate::error::Result;
use crate::syntax::ast::Operator;
use crate::types::{Type, order};

/// Values are held in the encoding of [`order`], so that comparing bytes compares them as CQL does.
#[derive(Clone, Debug, Encode, Decode)]
pub(in crate::plan) struct Test {
    pub ty: Type,
    pub part: Part,
    pub comparison: Comparison,
    /// It passes if the comparison holds for any of these. Only `IN` has other than one.
    pub values: Vec<Option<KeyBytes>>,
}

/// What of the column is compared.
#[derive(Clone, Debug, Encode, Decode)]
pub(in crate::plan) enum Part {
    Whole,
    /// An element of a list, or a field.
    Index(u32),
    /// The value that a map has for this key.
    Entry(KeyBytes),
    /// Any element of a list or set, or any value of a map.
    AnyValue,
    AnyKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(in crate::plan) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// Of text. What is given lacks the end of its encoding.
    Prefix,
}

impl Comparison {
    /// `IN` and `CONTAINS` look for what is equal.
    pub fn of(operator: Operator) -> Self {
        match operator {
            Operator::NotEqual => Self::NotEqual,
            Operator::Less => Self::Less,
            Operator::LessOrEqual => Self::LessOrEqual,
            Operator::Greater => Self::Greater,
            Operator::GreaterOrEqual => Self::GreaterOrEqual,
            Operator::Like => Self::Prefix,
            _ => Self::Equal,
        }
    }

    pub fn is_lower_bound(self) -> bool {
        matches!(self, Self::Greater | Self::GreaterOrEqual)
    }

    pub fn needs_order(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    /// Null equals only itself, and is neither less nor greater than anything.
    fn holds(self, found: Option<&[u8]>, given: Option<&[u8]>) -> bool {
        match self {
            Self::Equal => found == given,
            Self::NotEqual => found != given,
            _ if found.is_none() => false,
            Self::Prefix => found.zip(given).is_some_and(|(found, given)| found.starts_with(given)),
            Self::Less => found < given,
            Self::LessOrEqual => found <= given,
            Self::Greater => found > given,
            Self::GreaterOrEqual => found >= given,
        }
    }
}

/// A value that [`Type::normalize`] has passed, as a [`Test`] holds it.
pub(in crate::plan) fn comparable(ty: &Type, value: &[u8]) -> Result<KeyBytes> {
    let mut bytes = KeyBytes::default();
    order::encode(ty, value, false, &mut bytes.0).map(|()| bytes)
}

impl Test {
    pub fn size(&self) -> usize {
        let values =
            self.values.iter().map(|value| size_of_val(value) + value.as_deref().map_or(0, <[u8]>::len));
        size_of::<Self>() + values.sum::<usize>()
    }

    pub fn passes(&self, stored: Option<&[u8]>) -> bool {
        // A stored value can miss the type only if a peer sent a wrong one.
        self.check(stored).unwrap_or(false)
    }

    /// The same for a scan, which lends it room so that a single value is tested without allocating.
    #[inline]
    pub fn passes_with(&self, stored: Option<&[u8]>, scratch: &mut KeyBytes) -> bool {
        let Some(value) = stored.filter(|_| !self.ty.is_composite()) else { return self.passes(stored) };
        scratch.0.clear();
        order::encode(&self.ty, value, false, &mut scratch.0).is_ok() && self.accepts(Some(scratch))
    }

    #[inline]
    fn accepts(&self, found: Option<&[u8]>) -> bool {
        self.values.iter().any(|given| self.comparison.holds(found, given.as_deref()))
    }

    fn check(&self, stored: Option<&[u8]>) -> Result<bool> {
        let Some(stored) = stored else { return Ok(self.accepts(None)) };
        let stored = self.ty.normalize(stored)?;
        if matches!(self.part, Part::Whole) || !self.ty.is_composite() {
            return Ok(self.accepts(Some(&comparable(&self.ty, &stored)?)));
        }
        let (mut index, mut key_matched, mut found, mut passed) = (0, false, false, false);
        let stride = self.ty.items_per_entry();
        self.ty.each_item(&stored, |ty, item| {
            let item = || item.map(|item| comparable(ty, item)).transpose();
            let is_key = index % stride + 1 < stride;
            let chosen = match &self.part {
                Part::Index(wanted) => index == *wanted as usize,
                Part::Entry(key) if is_key => {
                    key_matched = item()?.as_ref() == Some(key);
                    false
                }
                Part::Entry(_) => key_matched,
                Part::AnyKey => is_key,
                Part::AnyValue | Part::Whole => !is_key,
            };
            found |= chosen;
            passed = passed || (chosen && self.accepts(item()?.as_deref()));
            index += 1;
            Ok(())
        })?;
        Ok(if found { passed } else { self.accepts(None) })
    }
}
