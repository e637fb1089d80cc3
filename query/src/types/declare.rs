//! Which types may be declared, and how the names of user-defined types get their meaning.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{SCALARS, Type, UserType};
use crate::error::{Result, did_you_mean, invalid, require, unsupported};
use crate::limits;

/// The user-defined types of a keyspace, by name.
pub(crate) type UserTypes = BTreeMap<String, Arc<UserType>>;

impl Type {
    /// Checks the type of a column or field as written, and spells out every implied `frozen`.
    pub(crate) fn declared(&self) -> Result<Self> {
        if !self.is_multi_cell() {
            return self.frozen();
        }
        if let Some(part) = self.parts().into_iter().find(|part| part.is_multi_cell()) {
            return Err(invalid!("what is inside a collection must be frozen; write frozen<{part}>"));
        }
        self.frozen().map(|ty| ty.thawed().clone())
    }

    /// Checks that values of this type can be handled whole, and spells out every implied `frozen`.
    pub(crate) fn frozen(&self) -> Result<Self> {
        let composite = match self.thawed() {
            _ if self.parts().contains(&&Self::Counter) => {
                return Err(invalid!("a counter must be a column of its own, not part of {self}"));
            }
            Self::Vector(_, 0) => return Err(invalid!("a vector needs at least one dimension")),
            vector @ Self::Vector(..) => return vector.map_parts(Self::frozen),
            Self::Custom(_) => return Err(unsupported!("custom types")),
            user @ Self::User(_) => user.clone(),
            composite if composite.is_composite() => composite.map_parts(Self::frozen)?,
            scalar => {
                require!(
                    scalar == self,
                    "only collections, tuples and user-defined types can be frozen, not {scalar}"
                );
                return Ok(scalar.clone());
            }
        };
        Ok(Self::Frozen(Box::new(composite)))
    }

    /// The same type around other parts.
    fn map_parts(&self, mut map: impl FnMut(&Self) -> Result<Self>) -> Result<Self> {
        Ok(match self {
            Self::Frozen(inner) => Self::Frozen(map(inner)?.into()),
            Self::List(element) => Self::List(map(element)?.into()),
            Self::Set(element) => Self::Set(map(element)?.into()),
            Self::Vector(element, dimensions) => Self::Vector(map(element)?.into(), *dimensions),
            Self::Map(key, value) => Self::Map(map(key)?.into(), map(value)?.into()),
            Self::Tuple(fields) => Self::Tuple(fields.iter().map(map).collect::<Result<_>>()?),
            Self::User(user) => {
                let fields = user.fields.iter().map(map).collect::<Result<_>>()?;
                Self::User(Arc::new(UserType { fields, ..UserType::clone(user) }))
            }
            scalar => scalar.clone(),
        })
    }

    /// Gives the user-defined types in it their fields, and checks the outcome.
    pub(crate) fn bound(&self, keyspace: &str, types: &UserTypes) -> Result<Self> {
        let ty = self.looked_up(keyspace, types)?;
        ty.check().map(|()| ty)
    }

    fn looked_up(&self, keyspace: &str, types: &UserTypes) -> Result<Self> {
        let Self::User(user) = self else { return self.map_parts(|part| part.looked_up(keyspace, types)) };
        if let Some(other) = user.keyspace.as_ref().filter(|other| *other != keyspace) {
            return Err(invalid!("type {self} of keyspace {other} cannot be used in keyspace {keyspace}"));
        }
        types.get(&user.name).cloned().map(Self::User).ok_or_else(|| {
            let known = types.keys().map(String::as_str).chain(SCALARS.iter().map(|(name, ..)| *name));
            invalid!("keyspace {keyspace} has no type {self}{}", did_you_mean(&user.name, known))
        })
    }

    /// This type once `altered` has taken the place of its namesake.
    pub(crate) fn with(&self, altered: &Arc<UserType>) -> Self {
        match self {
            Self::User(user) if user.name == altered.name => Self::User(Arc::clone(altered)),
            _ if !self.uses(&altered.name) => self.clone(),
            _ => self.map_parts(|part| Ok(part.with(altered))).expect("no part fails"),
        }
    }

    /// Whether the user-defined type `name` is in it, at any depth.
    pub(crate) fn uses(&self, name: &str) -> bool {
        matches!(self.thawed(), Self::User(user) if user.name == name)
            || self.parts().into_iter().any(|part| part.uses(name))
    }

    /// The rules that depend on what user-defined types hold. Those can multiply a short text.
    pub(crate) fn check(&self) -> Result<()> {
        self.check_within(limits::NESTING, &mut { limits::TYPE_BYTES })
    }

    fn check_within(&self, depth: usize, bytes: &mut usize) -> Result<()> {
        require!(depth > 0, "terms and types may nest at most {} deep", limits::NESTING);
        *bytes = bytes.checked_sub(size_of::<Self>() + self.names_size()).ok_or_else(|| {
            invalid!("a type may take at most {} KiB once it is spelled out", limits::TYPE_BYTES >> 10)
        })?;
        self.parts().into_iter().try_for_each(|part| part.check_within(depth - 1, bytes))?;
        match self.thawed() {
            Self::Set(key) | Self::Map(key, _) => {
                require!(
                    !key.has_duration(),
                    "durations have no order, so {self} cannot be sorted; use a list"
                )
            }
            Self::Vector(..) => {
                require!(self.class().len() <= u16::MAX.into(), "the elements of {self} have too many fields")
            }
            _ => {}
        }
        Ok(())
    }
}
