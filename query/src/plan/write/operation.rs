//! What a statement does to one column, and the cells that this comes to.

use std::borrow::Cow;

use gyre_storage::Timestamp;

use super::draft::{NewCell, just_before};
use super::list::Revision;
use crate::error::{Result, invalid, require};
use crate::expression::{Bindings, Datum, Expr, Resolver, label};
use crate::plan::predicate::comparable;
use crate::schema::Column;
use crate::syntax::ast::Term;
use crate::types::Type;
use crate::types::cells::{self, End};
use crate::types::order::Buffer;

#[derive(Debug)]
pub(super) struct Operation {
    pub column: Column,
    pub kind: Kind,
    pub value: Expr,
}

#[derive(Debug)]
pub(super) enum Kind {
    Assign,
    /// `DELETE column`
    Clear,
    /// Puts the value's elements into a collection; into a list, at this end.
    Extend(End),
    /// Takes the value, a set of this type, out of the keys of a set or map.
    Discard(Type),
    /// Takes every occurrence of the value's elements out of a list.
    Remove,
    /// Sets a map's entry. Null deletes it, or an element of a set.
    Entry(Expr),
    Index(Expr),
    Field(usize),
    /// Adds to a number or text, which only a conditional write can do.
    Increase,
    /// Changes a counter.
    Add {
        subtract: bool,
    },
}

/// Hands out the places of the list elements that one request adds.
#[derive(Debug, Default)]
pub(super) struct Places {
    /// From the server's clock, since that of a client may go back.
    pub time: Timestamp,
    taken: u32,
}

impl Operation {
    pub fn assign(column: &Column, value: &Term, resolver: &mut Resolver) -> Result<Self> {
        Ok(Self::new(column, Kind::Assign, resolver.value(value, &column.name, &column.ty)?))
    }

    pub fn new(column: &Column, kind: Kind, value: Expr) -> Self {
        Self { column: column.clone(), kind, value }
    }

    /// `SET target = value`
    pub fn update(
        column: &Column,
        target: &Term,
        value: &Term,
        conditional: bool,
        resolver: &mut Resolver,
    ) -> Result<Self> {
        let Column { name, ty, .. } = column;
        if !matches!(target, Term::Column(_)) {
            require!(
                !matches!(ty, Type::Set(_)),
                "a set has no values to change; write {name} = {name} + {{…}}"
            );
            let (kind, receiver, ty) = part(column, target, resolver)?;
            return Ok(Self::new(column, kind, resolver.value(value, &receiver, ty)?));
        }
        let is_column = |term: &Term| matches!(term, Term::Column(other) if other == name);
        let (kind, operand) = match (value, ty) {
            (Term::Arithmetic(left, sign @ ('+' | '-'), right), _) if is_column(left) => match (sign, ty) {
                (_, Type::Counter) => (Kind::Add { subtract: *sign == '-' }, right),
                ('+', _) if ty.is_collection() => (Kind::Extend(End::Back), right),
                ('+', _) if ty.is_number() || matches!(ty, Type::Text | Type::Ascii) => {
                    require!(conditional, "{name} is no counter, so only a write with an IF can add to it");
                    (Kind::Increase, right)
                }
                (_, Type::List(_)) => (Kind::Remove, right),
                (_, Type::Set(key) | Type::Map(key, _)) => (Kind::Discard(Type::Set(key.clone())), right),
                _ => {
                    return Err(invalid!(
                        "only counters and collections that are not frozen take {sign}, and {name} is {ty}; \
                         write its whole value"
                    ));
                }
            },
            (_, Type::Counter) => {
                return Err(invalid!("{name} is a counter, which cannot be set; write {name} = {name} + n"));
            }
            (Term::Arithmetic(left, '+', right), _) if is_column(right) => {
                require!(
                    matches!(ty, Type::List(_)),
                    "only a list that is not frozen has a front, and {name} is {ty}"
                );
                (Kind::Extend(End::Front), left)
            }
            _ => return Self::assign(column, value, resolver),
        };
        let value = resolver.value(operand, name, if let Kind::Discard(keys) = &kind { keys } else { ty })?;
        Ok(Self::new(column, kind, value))
    }

    /// `DELETE target`
    pub fn delete(column: &Column, target: &Term, resolver: &mut Resolver) -> Result<Self> {
        let kind = if let Term::Column(_) = target { Kind::Clear } else { part(column, target, resolver)?.0 };
        Ok(Self::new(column, kind, Expr::Null))
    }

    pub fn adds_to_list(&self) -> bool {
        matches!((&self.kind, &self.column.ty), (Kind::Assign | Kind::Extend(_), Type::List(_)))
    }

    /// Adds its cells to `out`, or else tells what to do to the column once that has been read.
    /// The cell of an addition to a counter holds the delta.
    pub fn perform<'a>(
        &'a self,
        timestamp: Timestamp,
        bindings: &Bindings<'a>,
        places: &mut Places,
        out: &mut Vec<NewCell<'a>>,
    ) -> Result<Option<Revision>> {
        let Column { id, name, ty, .. } = &self.column;
        if self.value.is_unset(bindings) {
            return Ok(match &self.kind {
                Kind::Index(index) => {
                    Some(Revision::Keep(i32::from_be_bytes(index.fixed(bindings, "an index into a list")?)))
                }
                Kind::Entry(key) => key.required(bindings, "the key of an element").map(|_| None)?,
                _ => None,
            });
        }
        let value = self.value.evaluate(bindings)?;
        let mut put =
            |path, timestamp, value: Datum<'a>| out.push(NewCell { column: *id, path, timestamp, value });
        match (&self.kind, value) {
            (Kind::Assign, value) if ty.is_multi_cell() => {
                put(None, just_before(timestamp), None);
                for (path, value) in elements(ty, value, End::Back, places)? {
                    put(Some(path), timestamp, Some(value));
                }
            }
            (Kind::Assign | Kind::Clear, value) => put(None, timestamp, value),
            (Kind::Extend(end), value) => {
                for (path, value) in elements(ty, value, *end, places)? {
                    put(Some(path), timestamp, Some(value));
                }
            }
            (Kind::Discard(keys), value) => {
                for (path, _) in elements(keys, value, End::Back, places)? {
                    put(Some(path), timestamp, None);
                }
            }
            (Kind::Increase, value) => {
                let value = value.ok_or_else(|| invalid!("null cannot be added to {name}"))?;
                return Ok(Some(Revision::Increase(value.into_owned())));
            }
            (Kind::Remove, None) => {}
            (Kind::Remove, Some(value)) => {
                let items = ty.items(&value)?.into_iter().flatten();
                let unwanted = items.map(|item| comparable(ty.parts()[0], item)).collect::<Result<_>>()?;
                return Ok(Some(Revision::Remove(unwanted)));
            }
            (Kind::Entry(key), value) => {
                let key = key.required(bindings, "the key of an element")?;
                put(Some(cells::key_path(ty.parts()[0], &key)?), timestamp, value);
            }
            (Kind::Index(index), value)
                if !(index.is_unset(bindings) && matches!(self.value, Expr::Null)) =>
            {
                let index = i32::from_be_bytes(index.fixed(bindings, "an index into a list")?);
                return Ok(Some(Revision::Put(index, value.map(Cow::into_owned))));
            }
            (Kind::Index(_), _) => {}
            (Kind::Field(index), value) => put(Some(cells::field_path(*index)), timestamp, value),
            (Kind::Add { subtract }, _) => {
                let amount = i64::from_be_bytes(self.value.fixed(bindings, "the change to a counter")?);
                let delta = if *subtract { amount.checked_neg() } else { Some(amount) };
                let delta = delta.ok_or_else(|| {
                    invalid!("{amount} cannot be subtracted from {name}: its opposite is no bigint")
                })?;
                put(None, timestamp, Some(delta.to_be_bytes().to_vec().into()));
            }
        }
        Ok(None)
    }
}

/// How to change the element or field that `target` names, with the name and type of its value.
fn part<'c>(column: &'c Column, target: &Term, resolver: &mut Resolver) -> Result<(Kind, String, &'c Type)> {
    let Column { name, ty, .. } = column;
    let value = format!("value({name})");
    Ok(match (target, ty) {
        (Term::Element(_, index), Type::List(element)) => {
            (Kind::Index(resolver.value(index, &format!("idx({name})"), &Type::Int)?), value, element)
        }
        (Term::Element(_, key), Type::Set(element)) => {
            (Kind::Entry(resolver.value(key, &value, element)?), value, element)
        }
        (Term::Element(_, key), Type::Map(key_type, value_type)) => {
            (Kind::Entry(resolver.value(key, &format!("key({name})"), key_type)?), value, value_type)
        }
        (Term::Field(_, field), Type::User(user)) => {
            let index = user.position(field)?;
            (Kind::Field(index), label(target), &user.fields[index])
        }
        _ => {
            return Err(invalid!(
                "{name} is {ty}, so {} cannot be changed alone; write the whole value",
                label(target)
            ));
        }
    })
}

/// The path and value of each cell that a value of type `ty` is stored as.
fn elements<'a>(
    ty: &Type,
    value: Datum<'a>,
    end: End,
    places: &mut Places,
) -> Result<Vec<(Buffer, Cow<'a, [u8]>)>> {
    let mut items: Vec<Datum<'a>> = match value {
        None => Vec::new(),
        Some(Cow::Borrowed(value)) => {
            ty.items(value)?.into_iter().map(|item| item.map(Cow::Borrowed)).collect()
        }
        Some(Cow::Owned(value)) => {
            ty.items(&value)?.into_iter().map(|item| Some(item?.to_vec().into())).collect()
        }
    };
    if end == End::Front {
        items.reverse();
    }
    let (mut items, mut cells) = (items.into_iter().enumerate(), Vec::new());
    while let Some((index, item)) = items.next() {
        let Some(item) = item else { continue };
        cells.push(match ty {
            Type::Set(key) => (cells::key_path(key, &item)?, Cow::default()),
            Type::Map(key, _) => {
                (cells::key_path(key, &item)?, items.next().and_then(|it| it.1).unwrap_or_default())
            }
            Type::User(_) => (cells::field_path(index), item),
            _ => {
                places.taken += 1;
                (cells::list_path(end, places.time, places.taken), item)
            }
        });
    }
    Ok(cells)
}
