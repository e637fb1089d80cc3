//! Gives terms their types. A term mostly takes the type of what receives it:
//! `1` may be an `int` or a `double`, and a marker is whatever its place needs.

use super::{ColumnSpec, Expr, Function, Input, Needs};
use crate::error::{Error, Result, excerpt, invalid, require, unsupported};
use crate::schema::{ColumnKind, Table};
use crate::syntax::ast::{LiteralKind, QualifiedName, Term};
use crate::types::{Type, scalar};

/// Resolves the terms of one statement, and collects its bind variables.
#[derive(Default)]
pub struct Resolver<'t> {
    /// The table of the statement, or of the part of a batch, that is being resolved.
    pub table: Option<&'t Table>,
    /// Whether terms may read columns, as selectors do.
    pub selecting: bool,
    variables: Vec<(usize, ColumnSpec)>,
    random: bool,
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
    pub fn needs(&self) -> Needs {
        Needs { values: self.variables.len(), random: self.random }
    }

    /// The variables in the order of their markers.
    pub fn into_variables(mut self) -> Vec<ColumnSpec> {
        self.variables.sort_unstable_by_key(|(index, _)| *index);
        self.variables.into_iter().map(|(_, variable)| variable).collect()
    }

    /// Describes a variable or result column of the current table.
    pub fn spec(&mut self, name: &str, ty: &Type) -> ColumnSpec {
        let (keyspace, table) = self.table.map(|t| (t.keyspace.clone(), t.name.clone())).unwrap_or_default();
        self.size +=
            size_of::<ColumnSpec>() + keyspace.len() + table.len() + 2 * (name.len() + ty.heap_size());
        ColumnSpec { keyspace, table, name: name.into(), ty: ty.clone() }
    }

    /// Resolves the value for `receiver`, which names it in errors and, if it is a marker, to drivers.
    pub fn value(&mut self, term: &Term, receiver: &str, ty: &Type) -> Result<Expr> {
        self.typed(term, receiver, ty).map_err(|error| error.about(receiver))
    }

    fn typed(&mut self, term: &Term, receiver: &str, ty: &Type) -> Result<Expr> {
        self.size += 2 * size_of::<Expr>();
        let items: Vec<&Term> = match (term, ty.thawed()) {
            (Term::Null, _) => return Ok(Expr::Null),
            (Term::Literal(kind, text), ty) => return literal(*kind, text, ty).map(Expr::Constant),
            (Term::Marker { .. }, _) if self.selecting => {
                return Err(unsupported!("bind markers in a selector"));
            }
            (Term::Marker { index, name }, _) => {
                let variable = self.spec(name.as_deref().unwrap_or(receiver), ty);
                let marker = Expr::Marker { index: *index, ty: ty.clone(), name: variable.name.clone() };
                self.variables.push((*index, variable));
                return Ok(marker);
            }
            (Term::List(items), Type::List(_)) | (Term::Set(items), Type::Set(_)) => items.iter().collect(),
            (Term::Set(items), Type::Map(..)) if items.is_empty() => Vec::new(),
            (Term::Map(entries), Type::Map(..)) => {
                entries.iter().flat_map(|(key, value)| [key, value]).collect()
            }
            (Term::Tuple(items), Type::Tuple(_)) => items.iter().collect(),
            (Term::Tuple(items), _) if items.len() == 1 => return self.typed(&items[0], receiver, ty),
            (Term::List(_) | Term::Set(_) | Term::Map(_) | Term::Tuple(_), ty) => {
                return Err(invalid!("{} does not fit type {ty}", excerpt(&label(term))));
            }
            _ => {
                let (expr, actual) = self.inferred(term, receiver)?;
                return converted(expr, &actual, ty).ok_or_else(|| mismatch(term, &actual, ty));
            }
        };
        let items = items.into_iter().enumerate().map(|(index, item)| {
            let item_type = ty.item(index).ok_or_else(|| invalid!("too many fields for {}", ty.thawed()))?;
            self.typed(item, receiver, item_type)
        });
        Expr::Composite(ty.clone(), items.collect::<Result<_>>()?).folded()
    }

    /// Resolves a term that has a type of its own.
    pub fn inferred(&mut self, term: &Term, receiver: &str) -> Result<(Expr, Type)> {
        match term {
            Term::Column(name) => match self.table.filter(|_| self.selecting) {
                Some(table) => Ok(column_input(table, table.position(name)?)),
                None => {
                    Err(invalid!("expected a value but found the name {name}; text goes in single quotes"))
                }
            },
            Term::Call(function, arguments) => self.call(function, arguments),
            Term::Hint(ty, term) => {
                let ty = ty.frozen()?;
                Ok((self.typed(term, receiver, &ty)?, ty))
            }
            Term::Tuple(items) if items.len() == 1 => self.inferred(&items[0], receiver),
            Term::Cast(_, ty) => Err(unsupported!("CAST (to {ty})")),
            Term::Negate(_) | Term::Arithmetic(..) => {
                Err(unsupported!("arithmetic, as in {}", excerpt(&label(term))))
            }
            Term::Element(..) | Term::Slice(..) => Err(unsupported!("elements and slices of collections")),
            Term::Field(..) => Err(unsupported!("fields of user-defined types")),
            Term::List(_) | Term::Set(_) | Term::Map(_) | Term::Tuple(_) => {
                Err(unsupported!("collection and tuple literals as selectors"))
            }
            Term::Null | Term::Literal(..) | Term::Marker { .. } | Term::Star => {
                Err(invalid!("the type of {0} is unknown; give it, as in (int) {0}", excerpt(&label(term))))
            }
        }
    }

    fn call(&mut self, function: &QualifiedName, arguments: &[Term]) -> Result<(Expr, Type)> {
        let name = &*function.name;
        if function.keyspace.as_deref().is_some_and(|keyspace| keyspace != "system") {
            return Err(unsupported!("user-defined functions"));
        }
        if let ("ttl" | "writetime", [Term::Column(column)], Some(table), true) =
            (name, arguments, self.table, self.selecting)
        {
            let column = &table.columns[table.position(column)?];
            require!(
                column.kind == ColumnKind::Regular,
                "{} is part of the key, so it has no {name}",
                column.name
            );
            return Ok(match name {
                "ttl" => (Expr::Input(Input::Ttl(column.id)), Type::Int),
                _ => (Expr::Input(Input::Writetime(column.id)), Type::Bigint),
            });
        }

        // An unknown name is the better error, so look for it before the arguments.
        Function::find(name, None)?;
        let receiver = |index| format!("arg{index}(system.{name})");
        let mut first = match arguments.first() {
            Some(term @ (Term::Column(_) | Term::Call(..) | Term::Hint(..))) => {
                Some(self.inferred(term, &receiver(0))?)
            }
            _ => None,
        };
        let is_uuid = matches!(arguments.first(), Some(Term::Literal(LiteralKind::Uuid, _)));
        let function =
            Function::find(name, if is_uuid { Some(&Type::Timeuuid) } else { first.as_ref().map(|f| &f.1) })?;
        let parameters: Vec<_> = match (&function, self.table) {
            (Function::Token, Some(table)) => {
                table.partition_key().iter().map(|column| column.ty.clone()).collect()
            }
            (Function::Token, None) => return Err(invalid!("token() needs a table")),
            _ => function.parameter().into_iter().collect(),
        };
        let (wanted, given) = (parameters.len(), arguments.len());
        require!(wanted == given, "{name}() takes {wanted} arguments here, not {given}");

        let arguments = arguments.iter().zip(&parameters).enumerate().map(|(index, (term, ty))| match first
            .take()
        {
            Some((expr, actual)) => converted(expr, &actual, ty).ok_or_else(|| mismatch(term, &actual, ty)),
            None => self.typed(term, &receiver(index), ty),
        });
        let arguments = arguments.collect::<Result<_>>()?;
        self.random |= function.is_volatile();
        let result = function.result();
        Ok((Expr::Call(function, arguments).folded()?, result))
    }
}

/// The expression that reads column number `position`, and its type.
fn column_input(table: &Table, position: usize) -> (Expr, Type) {
    let column = &table.columns[position];
    let input = match column.kind {
        ColumnKind::Partition => Input::Partition(position),
        ColumnKind::Clustering { .. } => Input::Clustering(position - table.partition_key().len()),
        ColumnKind::Regular if column.ty == Type::Counter => Input::Counter(column.id),
        ColumnKind::Regular => Input::Cell(column.id),
    };
    (Expr::Input(input), column.ty.clone())
}

/// `expr` as a value of type `wanted`. A type that borrows another's bytes may be stricter about them.
fn converted(expr: Expr, actual: &Type, wanted: &Type) -> Option<Expr> {
    match wanted {
        _ if !wanted.accepts(actual) => None,
        Type::Date | Type::Time if wanted != actual => {
            Some(Expr::Call(Function::FromBlob(wanted.clone()), vec![expr]))
        }
        _ => Some(expr),
    }
}

fn mismatch(term: &Term, actual: &Type, wanted: &Type) -> Error {
    invalid!("{} has type {actual}, but {wanted} is needed", excerpt(&label(term)))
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

/// A term as Cassandra prints it, which is how it names a result's columns.
pub fn label(term: &Term) -> String {
    let list = |items: &[Term]| items.iter().map(label).collect::<Vec<_>>().join(", ");
    let optional = |term: &Option<Box<Term>>| term.as_deref().map(label).unwrap_or_default();
    match term {
        Term::Null => "NULL".into(),
        Term::Star => "*".into(),
        Term::Literal(LiteralKind::String, text) => format!("'{}'", text.replace('\'', "''")),
        Term::Literal(_, text) | Term::Column(text) => text.to_string(),
        Term::Marker { .. } => "?".into(),
        Term::List(items) => format!("[{}]", list(items)),
        Term::Set(items) => format!("{{{}}}", list(items)),
        Term::Tuple(items) => format!("({})", list(items)),
        Term::Map(entries) => {
            let entries: Vec<_> =
                entries.iter().map(|(key, value)| format!("{}: {}", label(key), label(value))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        Term::Call(QualifiedName { name, .. }, arguments) if name == "ttl" || name == "writetime" => {
            format!("{name}({})", list(arguments))
        }
        Term::Call(function, arguments) => format!("system.{}({})", function.name, list(arguments)),
        Term::Hint(ty, term) => format!("({ty}){}", label(term)),
        Term::Cast(term, ty) => format!("cast({} as {ty})", label(term)),
        Term::Negate(term) => format!("-{}", label(term)),
        Term::Arithmetic(left, operator, right) => format!("{} {operator} {}", label(left), label(right)),
        Term::Element(base, key) => format!("{}[{}]", label(base), label(key)),
        Term::Slice(base, from, to) => format!("{}[{}..{}]", label(base), optional(from), optional(to)),
        Term::Field(base, field) => format!("{}.{field}", label(base)),
    }
}
