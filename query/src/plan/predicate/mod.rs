//! A relation on one column, as `IF` tests it and as `ALLOW FILTERING` does.

mod test;

use gyre_storage::KeyBytes;

pub(super) use self::test::{Comparison, Part, Test, comparable};
use super::restrictions::Choice;
use crate::error::{Result, invalid, require};
use crate::expression::{Bindings, Expr, Resolver, label};
use crate::schema::{Column, Table};
use crate::syntax::ast::{Operator, Term};
use crate::types::Type;

/// Bound values make a [`Test`] of it.
#[derive(Debug)]
pub(super) struct Predicate {
    name: String,
    ty: Type,
    subject: Subject,
    comparison: Comparison,
    operands: Choice,
    operand_type: Type,
}

/// Becomes a [`Part`].
#[derive(Debug)]
enum Subject {
    Fixed(Part),
    Index(Expr),
    /// A map's key, and its type.
    Entry(Expr, Type),
}

/// The position of the column that a term names, or names an element or field of.
pub(super) fn target(term: &Term, table: &Table) -> Result<usize> {
    match term {
        Term::Column(name) => table.position(name),
        Term::Element(base, _) | Term::Field(base, _) => target(base, table),
        _ => Err(invalid!("expected a column, or one element or field of it, not {}", label(term))),
    }
}

impl Choice {
    /// The right side of a relation. `value` resolves each value, which has type `ty`.
    pub fn new<'t>(
        (operator, right): (Operator, &Term),
        (receiver, ty): (&str, &Type),
        resolver: &mut Resolver<'t>,
        value: impl Fn(&Term, &mut Resolver<'t>) -> Result<Expr>,
    ) -> Result<Self> {
        Ok(match (operator, right) {
            (Operator::In, Term::Tuple(terms)) => {
                Self::Any(terms.iter().map(|term| value(term, resolver)).collect::<Result<_>>()?)
            }
            (Operator::In, _) => {
                let list = Type::List(Box::new(ty.clone()));
                Self::List(resolver.value(right, &format!("in({receiver})"), &list)?, list)
            }
            _ => Self::One(value(right, resolver)?),
        })
    }
}

impl Predicate {
    pub fn new(
        column: &Column,
        left: &Term,
        operator: Operator,
        right: &Term,
        resolver: &mut Resolver,
    ) -> Result<Self> {
        resolver.size += size_of::<Self>() + column.name.len() + 2 * column.ty.heap_size();
        let (subject, receiver, ty) = subject(column, left, operator, resolver)?;
        let comparison = Comparison::of(operator);
        require!(
            !(comparison.needs_order() && ty.has_duration()),
            "durations have no order, so {} can be compared only by =, != and IN",
            label(left)
        );
        let value = |term: &Term, resolver: &mut Resolver| resolver.value(term, &receiver, ty);
        let operands = Choice::new((operator, right), (&receiver, ty), resolver, value)?;
        let whole = Self::whole(column.name.clone(), column.ty.clone(), comparison, operands);
        Ok(Self { subject, operand_type: ty.clone(), ..whole })
    }

    /// Compares a whole value of type `ty`.
    pub fn whole(name: String, ty: Type, comparison: Comparison, operands: Choice) -> Self {
        Self {
            name,
            operand_type: ty.clone(),
            ty,
            subject: Subject::Fixed(Part::Whole),
            comparison,
            operands,
        }
    }

    pub fn is_equality(&self) -> bool {
        self.comparison == Comparison::Equal && matches!(self.operands, Choice::One(_))
    }

    pub fn is_range(&self) -> bool {
        self.comparison.needs_order()
    }

    pub fn is_whole(&self) -> bool {
        matches!(self.subject, Subject::Fixed(Part::Whole))
    }

    /// Only a condition `takes_null`.
    pub fn bind(&self, bindings: &Bindings, takes_null: bool) -> Result<Test> {
        let name = &self.name;
        let part = match &self.subject {
            Subject::Fixed(part) => part.clone(),
            Subject::Index(index) => {
                let index = i32::from_be_bytes(index.fixed(bindings, "an index into a list")?);
                Part::Index(
                    index
                        .try_into()
                        .map_err(|_| invalid!("{name} has no index {index}; they count from 0"))?,
                )
            }
            Subject::Entry(key, ty) => {
                Part::Entry(comparable(ty, &key.required(bindings, "a key of a map")?)?)
            }
        };

        let mut values = Vec::new();
        let mut add = |value: Option<&[u8]>| {
            require!(value.is_some() || takes_null, "WHERE cannot compare {name} with null");
            // A collection that is not frozen is null when it is empty.
            let value =
                value.filter(|value| !(self.is_whole() && self.ty.is_collection() && *value == [0; 4]));
            require!(
                value.is_some()
                    || !(self.comparison.needs_order() || matches!(part, Part::AnyKey | Part::AnyValue)),
                "{name} can be compared with null only by =, != and IN"
            );
            let encode = if self.comparison == Comparison::Prefix { prefix } else { comparable };
            values.push(value.map(|value| encode(&self.operand_type, value)).transpose()?);
            Ok(())
        };
        match &self.operands {
            Choice::One(operand) => add(operand.evaluate(bindings)?.as_deref())?,
            Choice::Any(operands) => {
                let mut operands =
                    operands.iter().filter(|operand| !(takes_null && operand.is_unset(bindings)));
                operands.try_for_each(|operand| add(operand.evaluate(bindings)?.as_deref()))?;
            }
            Choice::List(list, ty) => {
                ty.each_item(&list.required(bindings, "the list after IN")?, |_, item| add(item))?;
            }
        }
        Ok(Test { ty: self.ty.clone(), part, comparison: self.comparison, values })
    }
}

/// What the encodings begin with of all texts that are LIKE `pattern`.
fn prefix(ty: &Type, pattern: &[u8]) -> Result<KeyBytes> {
    let text = pattern.strip_suffix(b"%").filter(|text| !text.contains(&b'%'));
    let text = text.ok_or_else(|| invalid!("LIKE takes a pattern with one %, at its end: 'prefix%'"))?;
    let mut encoded = comparable(ty, text)?;
    encoded.0.truncate(encoded.len().saturating_sub(2));
    Ok(encoded)
}

/// What a relation compares, with the name and type that a marker for its operand has.
fn subject<'c>(
    Column { name, ty, .. }: &'c Column,
    left: &Term,
    operator: Operator,
    resolver: &mut Resolver,
) -> Result<(Subject, String, &'c Type)> {
    let (key_name, value_name) = (format!("key({name})"), format!("value({name})"));
    Ok(match (left, operator, ty.thawed()) {
        (Term::Element(_, index), _, Type::List(value)) => {
            (Subject::Index(resolver.value(index, &format!("idx({name})"), &Type::Int)?), value_name, value)
        }
        (Term::Element(_, term), _, Type::Map(key, value)) => {
            (Subject::Entry(resolver.value(term, &key_name, key)?, Type::clone(key)), value_name, value)
        }
        (Term::Element(..), ..) => {
            return Err(invalid!("only lists and maps have elements to pick, and {name} is {ty}"));
        }
        (Term::Field(_, field), _, Type::User(user)) => {
            let index = user.position(field)?;
            (Subject::Fixed(Part::Index(index as u32)), label(left), &user.fields[index])
        }
        (Term::Field(_, field), ..) => return Err(invalid!("{name} is {ty}, so it has no field {field}")),
        (_, Operator::Contains, Type::List(value) | Type::Set(value) | Type::Map(_, value)) => {
            (Subject::Fixed(Part::AnyValue), value_name, value)
        }
        (_, Operator::Contains, _) => {
            return Err(invalid!("CONTAINS needs a collection, and {name} is {ty}"));
        }
        (_, Operator::ContainsKey, Type::Map(key, _)) => (Subject::Fixed(Part::AnyKey), key_name, key),
        (_, Operator::ContainsKey, _) => {
            return Err(invalid!("CONTAINS KEY needs a map, and {name} is {ty}"));
        }
        _ => (Subject::Fixed(Part::Whole), name.clone(), ty),
    })
}
