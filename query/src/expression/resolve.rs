//! Gives terms their types. A term mostly takes the type of what receives it:
//! `1` may be an `int` or a `double`, and a marker is whatever its place needs.

use super::{Aggregate, ColumnSpec, Expr, Function, Input, Needs, label};
use crate::error::{Result, excerpt, invalid, require};
use crate::limits;
use crate::schema::{Column, Schema, Table};
use crate::syntax::ast::{LiteralKind, Term};
use crate::types::{Type, UserType, UserTypes, scalar, wire};

pub type Typed = (Expr, Type);

/// How deep [`Resolver::likely_type`] may call on itself through other terms.
const TRIALS: u8 = 2;

/// Resolves the terms of one statement, and collects its bind variables.
#[derive(Default)]
pub struct Resolver<'t> {
    /// The table of the statement, or of the part of a batch, that is being resolved.
    pub table: Option<&'t Table>,
    /// Has the types that hints name.
    pub schema: Option<&'t Schema>,
    /// Whether terms may read columns, as selectors do.
    pub selecting: bool,
    variables: Vec<(usize, ColumnSpec)>,
    pub(super) random: bool,
    trials: u8,
    /// Roughly the bytes of the types of the variables and result columns so far.
    described: usize,
    /// Those that the selectors so far have called.
    pub aggregates: Vec<Aggregate>,
    /// The index for the next value that a JSON document gives. They follow those of the markers.
    next_value: usize,
    /// Roughly the bytes that the expressions so far take.
    pub size: usize,
}

/// The value of a term that needs neither a table, nor bound values, nor the clock.
pub fn constant(term: &Term, ty: &Type) -> Result<Option<Vec<u8>>> {
    match Resolver::default().typed(term, "the value", ty)? {
        Expr::Constant(bytes) => Ok(Some(bytes)),
        Expr::Null => Ok(None),
        _ => Err(invalid!("expected a constant")),
    }
}

impl<'t> Resolver<'t> {
    pub fn new(schema: &'t Schema, markers: usize) -> Self {
        Self { schema: Some(schema), next_value: markers, ..Self::default() }
    }

    pub fn needs(&self) -> Needs {
        Needs { values: self.variables.len(), random: self.random }
    }

    /// The variables in the order of their markers.
    pub fn into_variables(mut self) -> Vec<ColumnSpec> {
        self.variables.sort_unstable_by_key(|(index, _)| *index);
        self.variables.into_iter().map(|(_, variable)| variable).collect()
    }

    /// Describes a variable or result column of the current table.
    pub fn spec(&mut self, name: &str, ty: &Type) -> Result<ColumnSpec> {
        self.described += ty.heap_size();
        limits::check_all_types(self.described)?;
        let (keyspace, table) = self.table.map(|t| (t.keyspace.clone(), t.name.clone())).unwrap_or_default();
        self.size +=
            size_of::<ColumnSpec>() + keyspace.len() + table.len() + 2 * (name.len() + ty.heap_size());
        Ok(ColumnSpec { keyspace, table, name: name.into(), ty: ty.clone() })
    }

    /// Stands for the value that a JSON document gives to a column.
    pub fn field_of_document(&mut self, Column { name, ty, .. }: &Column) -> Result<Expr> {
        require!(
            self.next_value < limits::MARKERS,
            "a statement may take at most {} values",
            limits::MARKERS
        );
        self.next_value += 1;
        self.size += 2 * (size_of::<Expr>() + name.len() + ty.heap_size());
        Ok(Expr::Marker { index: self.next_value - 1, ty: ty.clone(), name: name.clone() })
    }

    /// Resolves the value for `receiver`, which names it in errors and, if it is a marker, to drivers.
    pub fn value(&mut self, term: &Term, receiver: &str, ty: &Type) -> Result<Expr> {
        self.typed(term, receiver, ty).map_err(|error| error.about(receiver))
    }

    pub(super) fn typed(&mut self, term: &Term, receiver: &str, ty: &Type) -> Result<Expr> {
        self.size += 2 * size_of::<Expr>();
        let items: Vec<&Term> = match (term, ty.thawed()) {
            (Term::Null, _) => return Ok(Expr::Null),
            (Term::Literal(LiteralKind::String, text), ty @ Type::Tuple(fields)) => {
                return joined_fields(text, ty, fields).map(Expr::Constant);
            }
            (Term::Literal(kind, text), ty) => return literal(*kind, text, ty).map(Expr::Constant),
            (Term::Marker { index, name }, _) => {
                let variable = self.spec(name.as_deref().unwrap_or(receiver), ty)?;
                let marker = Expr::Marker { index: *index, ty: ty.clone(), name: variable.name.clone() };
                self.variables.push((*index, variable));
                return Ok(marker);
            }
            (Term::List(items), Type::List(_) | Type::Vector(..)) | (Term::Set(items), Type::Set(_)) => {
                items.iter().collect()
            }
            (Term::Set(items), Type::Map(..)) if items.is_empty() => Vec::new(),
            (Term::Map(entries), Type::Map(..)) => {
                entries.iter().flat_map(|(key, value)| [key, value]).collect()
            }
            (Term::Map(entries), Type::User(user)) => fields(entries, user)?,
            (Term::Tuple(items), Type::Tuple(_)) => items.iter().collect(),
            (Term::Tuple(items), _) if items.len() == 1 => return self.typed(&items[0], receiver, ty),
            (Term::Tuple(items), Type::User(_)) => items.iter().collect(),
            (Term::List(_) | Term::Set(_) | Term::Map(_) | Term::Tuple(_), ty) => {
                return Err(invalid!("{} does not fit type {ty}", excerpt(&label(term))));
            }
            _ => return converted(term, self.computed(term, receiver, Some(ty))?, ty),
        };
        let items = items.into_iter().enumerate().map(|(index, item)| {
            let item_type = ty.item(index).ok_or_else(|| invalid!("too many fields for {}", ty.thawed()))?;
            self.typed(item, receiver, item_type)
        });
        Expr::Composite(ty.clone(), items.collect::<Result<_>>()?).folded()
    }

    /// Resolves a term that has a type of its own.
    pub fn inferred(&mut self, term: &Term, receiver: &str) -> Result<Typed> {
        self.computed(term, receiver, None)
    }

    /// `wanted` is only a help where the term leaves a choice.
    fn computed(&mut self, term: &Term, receiver: &str, wanted: Option<&Type>) -> Result<Typed> {
        self.size += 2 * size_of::<Expr>();
        match term {
            Term::Column(name) => match self.table.filter(|_| self.selecting) {
                Some(table) => {
                    let position = table.position(name)?;
                    Ok((Expr::Input(Input::of(table, position)), table.columns[position].ty.clone()))
                }
                None => {
                    Err(invalid!("expected a value but found the name {name}; text goes in single quotes"))
                }
            },
            Term::Call(function, arguments) => self.call(function, arguments, wanted),
            Term::Hint(ty, term) => {
                let ty = self.hinted(ty)?;
                Ok((self.typed(term, receiver, &ty)?, ty))
            }
            Term::Tuple(items) if items.len() == 1 => self.inferred(&items[0], receiver),
            Term::Cast(term, ty) => self.cast(term, ty, receiver),
            Term::Negate(term) => self.negation(term, receiver, wanted),
            Term::Arithmetic(left, operator, right) => {
                self.arithmetic(left, *operator, right, receiver, wanted)
            }
            Term::Element(base, key) => self.subscript(base, [Some(key), None], false, receiver),
            Term::Slice(base, from, to) => {
                self.subscript(base, [from.as_deref(), to.as_deref()], true, receiver)
            }
            Term::Field(base, name) => self.field(base, name, receiver),
            _ => match self.likely_type(term).filter(|_| has_type(term)) {
                Some(ty) => Ok((self.typed(term, receiver, &ty)?, ty)),
                None => Err(invalid!(
                    "the type of {0} is unknown; give it, as in (int) {0}",
                    excerpt(&label(term))
                )),
            },
        }
    }

    fn hinted(&self, ty: &Type) -> Result<Type> {
        let keyspace = self.table.map_or("", |table| &table.keyspace);
        let own = self.schema.and_then(|schema| schema.keyspace(keyspace));
        ty.frozen()?.bound(keyspace, own.map_or(&UserTypes::new(), |own| &own.types))
    }

    /// The type that a term has, or that it looks like. This resolves nothing for good.
    pub fn likely_type(&self, term: &Term) -> Option<Type> {
        let first = |items: &mut dyn Iterator<Item = &Term>| {
            let item = items.min_by_key(|item| !has_type(item))?;
            self.likely_type(item)?.frozen().ok().map(Box::new)
        };
        let composite = match term {
            Term::Null | Term::Marker { .. } | Term::Star => return None,
            Term::Literal(kind, text) => return Some(literal_type(*kind, text)),
            Term::Hint(ty, _) => return self.hinted(ty).ok(),
            Term::Tuple(items) if items.len() == 1 => return self.likely_type(&items[0]),
            Term::Tuple(items) => {
                Type::Tuple(items.iter().map(|it| self.likely_type(it)).collect::<Option<_>>()?)
            }
            Term::List(items) => Type::List(first(&mut items.iter())?),
            Term::Set(items) => Type::Set(first(&mut items.iter())?),
            Term::Map(entries) => Type::Map(
                first(&mut entries.iter().map(|it| &it.0))?,
                first(&mut entries.iter().map(|it| &it.1))?,
            ),
            // Each trial resolves its term once more, so trials within trials would take exponential time.
            _ if self.trials >= TRIALS => return None,
            _ => {
                let Self { table, schema, selecting, .. } = *self;
                let mut trial = Self { table, schema, selecting, trials: self.trials + 1, ..Self::default() };
                return trial.inferred(term, "").ok().map(|(_, ty)| ty);
            }
        };
        composite.check().ok().map(|()| Type::Frozen(composite.into()))
    }
}

/// Whether a term has a type whatever receives it.
pub(super) fn has_type(term: &Term) -> bool {
    match term {
        Term::Null | Term::Literal(..) | Term::Marker { .. } | Term::Star => false,
        Term::Call(function, _) => !matches!(&*function.name, "fromjson" | "from_json"),
        Term::List(items) | Term::Set(items) => items.iter().any(has_type),
        Term::Tuple(items) => items.iter().all(has_type),
        Term::Map(entries) => {
            entries.iter().any(|it| has_type(&it.0)) && entries.iter().any(|it| has_type(&it.1))
        }
        _ => true,
    }
}

/// The values of a user-defined literal, in the order of the type.
fn fields<'t, 'a>(entries: &'t [(Term<'a>, Term<'a>)], user: &UserType) -> Result<Vec<&'t Term<'a>>> {
    let mut values = vec![None; user.fields.len()];
    for (key, value) in entries {
        let Term::Column(name) = key else {
            return Err(invalid!(
                "the fields of {} go by name, without quotes, not by {}",
                user.name,
                excerpt(&label(key))
            ));
        };
        require!(values[user.position(name)?].replace(value).is_none(), "field {name} is given two values");
    }
    Ok(values.into_iter().map(|value| value.unwrap_or(&Term::Null)).collect())
}

/// `term` as a value of type `wanted`. A type that borrows another's bytes may be stricter about them.
pub(super) fn converted(term: &Term, (expr, actual): Typed, wanted: &Type) -> Result<Expr> {
    require!(wanted.accepts(&actual), "{} has type {actual}, but {wanted} is needed", excerpt(&label(term)));
    Ok(match wanted {
        Type::Date | Type::Time if *wanted != actual => {
            Expr::Call(Function::Reinterpret(wanted.clone()), vec![expr])
        }
        _ => expr,
    })
}

/// An old way to write a tuple: `'1:a\:b:@'` is `(1, 'a:b', null)`.
fn joined_fields(text: &str, ty: &Type, fields: &[Type]) -> Result<Vec<u8>> {
    let mut parts = Vec::<String>::new();
    for piece in text.split(':') {
        match parts.last_mut().filter(|last| last.ends_with('\\')) {
            Some(last) => last.replace_range(last.len() - 1.., &format!(":{piece}")),
            None => parts.push(piece.into()),
        }
    }
    require!(parts.len() <= fields.len(), "too many fields for {ty}");
    let items = parts.iter().zip(fields).map(|(part, field)| {
        (part != "@").then(|| scalar::parse(field, &part.replace("\\@", "@"))).transpose()
    });
    wire::pack_checked(ty, &items.collect::<Result<Vec<_>>>()?)
}

fn literal_type(kind: LiteralKind, text: &str) -> Type {
    match kind {
        LiteralKind::String => Type::Text,
        LiteralKind::Integer if text.parse::<i32>().is_ok() => Type::Int,
        LiteralKind::Integer if text.parse::<i64>().is_ok() => Type::Bigint,
        LiteralKind::Integer => Type::Varint,
        LiteralKind::Float if text.trim_end_matches('0').bytes().filter(u8::is_ascii_digit).count() > 17 => {
            Type::Decimal
        }
        LiteralKind::Float => Type::Double,
        LiteralKind::Boolean => Type::Boolean,
        LiteralKind::Hex => Type::Blob,
        LiteralKind::Uuid if text.as_bytes()[14] == b'1' => Type::Timeuuid,
        LiteralKind::Uuid => Type::Uuid,
        LiteralKind::Duration => Type::Duration,
    }
}

fn literal(kind: LiteralKind, text: &str, ty: &Type) -> Result<Vec<u8>> {
    use Type::*;
    let fits = match kind {
        LiteralKind::String => matches!(ty, Text | Ascii | Inet | Timestamp | Date | Time | Duration),
        LiteralKind::Integer => matches!(
            ty,
            Tinyint
                | Smallint
                | Int
                | Bigint
                | Counter
                | Varint
                | Decimal
                | Float
                | Double
                | Timestamp
                | Date
                | Time
        ),
        LiteralKind::Float => matches!(ty, Decimal | Float | Double),
        LiteralKind::Boolean => *ty == Boolean,
        LiteralKind::Hex => *ty == Blob,
        LiteralKind::Uuid => matches!(ty, Uuid | Timeuuid),
        LiteralKind::Duration => *ty == Duration,
    };
    if !fits {
        let advice = match (kind, ty) {
            (LiteralKind::String, _) if !ty.is_composite() => ", which is written without quotes",
            (_, Text | Ascii | Inet | Timestamp | Date | Time) => ", which is written in single quotes",
            _ => "",
        };
        return Err(invalid!(
            "{} does not fit type {ty}{advice}",
            label(&Term::Literal(kind, excerpt(text).into()))
        ));
    }
    if text.is_empty() && matches!(ty, Inet | Timestamp) { Ok(Vec::new()) } else { scalar::parse(ty, text) }
}
