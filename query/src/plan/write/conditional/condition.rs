//! The IF clause of one statement: its rules, and how bound values complete it.

use super::test::{Comparison, Part, Test, comparable};
use super::{Check, Demand};
use crate::error::{Result, invalid, require, unsupported};
use crate::expression::{Bindings, Expr, Resolver, label};
use crate::plan::restrictions::Choice;
use crate::schema::{Column, ColumnKind, Table};
use crate::syntax::ast::{self, Operator, Relation, Term};
use crate::types::Type;

#[derive(Debug)]
pub(in crate::plan::write) enum Condition {
    Exists,
    NotExists,
    Columns(Vec<ColumnCondition>),
}

#[derive(Debug)]
pub(in crate::plan::write) struct ColumnCondition {
    column: Column,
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

impl Condition {
    pub fn new(condition: &ast::Condition, table: &Table, resolver: &mut Resolver) -> Result<Self> {
        Ok(match condition {
            ast::Condition::Exists => Self::Exists,
            ast::Condition::NotExists => Self::NotExists,
            ast::Condition::Columns(relations) => {
                let conditions =
                    relations.iter().map(|relation| ColumnCondition::new(relation, table, resolver));
                Self::Columns(conditions.collect::<Result<_>>()?)
            }
        })
    }

    /// The columns that it names. `None` if it is about the whole row.
    pub(super) fn columns(&self) -> Option<impl Iterator<Item = &Column>> {
        let Self::Columns(conditions) = self else { return None };
        Some(conditions.iter().map(|condition| &condition.column))
    }

    pub fn bind(&self, clustering: &[u8], bindings: &Bindings) -> Result<Check> {
        let demand = match self {
            Self::Exists => Demand::Present,
            Self::NotExists => Demand::Absent,
            Self::Columns(conditions) => Demand::Columns(
                conditions.iter().map(|condition| condition.bind(bindings)).collect::<Result<_>>()?,
            ),
        };
        Ok(Check { clustering: clustering.into(), demand })
    }
}

impl ColumnCondition {
    fn new(
        Relation { left, operator, right }: &Relation,
        table: &Table,
        resolver: &mut Resolver,
    ) -> Result<Self> {
        let (name, element) = match left {
            Term::Column(name) => (name, None),
            Term::Element(base, element) if let Term::Column(name) = &**base => (name, Some(&**element)),
            Term::Field(..) => return Err(unsupported!("fields of user-defined types")),
            _ => return Err(invalid!("IF can test a column or one element of it, not {}", label(left))),
        };
        let column = &table.columns[table.position(name)?];
        require!(
            column.kind == ColumnKind::Regular,
            "{name} is part of the primary key, so IF cannot test it; name it in WHERE"
        );
        resolver.size += size_of::<Self>() + name.len() + 2 * column.ty.heap_size();
        let (subject, receiver, ty) = subject(column, element, *operator, resolver)?;

        let comparison = match operator {
            Operator::NotEqual => Comparison::NotEqual,
            Operator::Less => Comparison::Less,
            Operator::LessOrEqual => Comparison::LessOrEqual,
            Operator::Greater => Comparison::Greater,
            Operator::GreaterOrEqual => Comparison::GreaterOrEqual,
            _ => Comparison::Equal,
        };
        require!(
            !(comparison.needs_order() && ty.has_duration()),
            "durations have no order, so {} can be compared only by =, != and IN",
            label(left)
        );
        let operands = match (operator, right) {
            (Operator::In, Term::Tuple(terms)) => Choice::Any(
                terms.iter().map(|term| resolver.value(term, &receiver, ty)).collect::<Result<_>>()?,
            ),
            (Operator::In, _) => {
                let list = Type::List(Box::new(ty.clone()));
                Choice::List(resolver.value(right, &format!("in({receiver})"), &list)?, list)
            }
            _ => Choice::One(resolver.value(right, &receiver, ty)?),
        };
        Ok(Self { column: column.clone(), subject, comparison, operands, operand_type: ty.clone() })
    }

    fn bind(&self, bindings: &Bindings) -> Result<Test> {
        let Column { id, name, ty, .. } = &self.column;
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
            values.push(value.map(|value| comparable(&self.operand_type, value)).transpose()?);
            Ok(())
        };
        match &self.operands {
            Choice::One(operand) => {
                let value = operand.evaluate(bindings)?;
                let takes_null =
                    !self.comparison.needs_order() && !matches!(part, Part::AnyKey | Part::AnyValue);
                require!(
                    value.is_some() || takes_null,
                    "{name} can be compared with null only by =, != and IN"
                );
                add(value.as_deref())?;
            }
            Choice::Any(operands) => {
                let mut operands = operands.iter().filter(|operand| !operand.is_unset(bindings));
                operands.try_for_each(|operand| add(operand.evaluate(bindings)?.as_deref()))?;
            }
            Choice::List(list, ty) => {
                ty.each_item(&list.required(bindings, "the list after IN")?, |_, item| add(item))?;
            }
        }
        Ok(Test { column: *id, ty: ty.clone(), part, comparison: self.comparison, values })
    }
}

/// What a condition compares, with the name and type that a marker for its operand has.
fn subject<'c>(
    Column { name, ty, .. }: &'c Column,
    element: Option<&Term>,
    operator: Operator,
    resolver: &mut Resolver,
) -> Result<(Subject, String, &'c Type)> {
    let (key_name, value_name) = (format!("key({name})"), format!("value({name})"));
    Ok(match (element, operator, ty.thawed()) {
        (Some(index), _, Type::List(value)) => {
            (Subject::Index(resolver.value(index, &format!("idx({name})"), &Type::Int)?), value_name, value)
        }
        (Some(term), _, Type::Map(key, value)) => {
            (Subject::Entry(resolver.value(term, &key_name, key)?, Type::clone(key)), value_name, value)
        }
        (Some(_), ..) => {
            return Err(invalid!("only lists and maps have elements to pick, and {name} is {ty}"));
        }
        (None, Operator::Contains, Type::List(value) | Type::Set(value) | Type::Map(_, value)) => {
            (Subject::Fixed(Part::AnyValue), value_name, value)
        }
        (None, Operator::Contains, _) => {
            return Err(invalid!("CONTAINS needs a collection, and {name} is {ty}"));
        }
        (None, Operator::ContainsKey, Type::Map(key, _)) => (Subject::Fixed(Part::AnyKey), key_name, key),
        (None, Operator::ContainsKey, _) => {
            return Err(invalid!("CONTAINS KEY needs a map, and {name} is {ty}"));
        }
        (None, ..) => (Subject::Fixed(Part::Whole), name.clone(), ty),
    })
}
