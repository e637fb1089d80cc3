//! Terms as text, for the names of columns and for errors.

use crate::syntax::ast::{LiteralKind, QualifiedName, Term};
use crate::types::Type;

/// A term as Cassandra prints it, which is how it names a result's columns.
pub fn label(term: &Term) -> String {
    label_without(term, &|_, _| false)
}

/// The same, without the casts that are `idle`.
pub fn label_without(term: &Term, idle: &dyn Fn(&Term, &Type) -> bool) -> String {
    let label = |term: &Term| label_without(term, idle);
    let list = |items: &[Term]| items.iter().map(label).collect::<Vec<_>>().join(", ");
    let optional = |term: &Option<Box<Term>>| term.as_deref().map(label).unwrap_or_default();
    match term {
        Term::Null => "NULL".into(),
        Term::Star => "*".into(),
        Term::Literal(LiteralKind::String, text) => format!("'{text}'"),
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
        Term::Call(..) if super::counts_rows(term) => "count".into(),
        Term::Call(QualifiedName { name, .. }, arguments)
            if matches!(&**name, "ttl" | "writetime" | "maxwritetime") =>
        {
            format!("{name}({})", list(arguments))
        }
        Term::Call(function, arguments) => format!("system.{}({})", function.name, list(arguments)),
        Term::Hint(ty, term) => format!("({ty}){}", label(term)),
        Term::Cast(term, ty) if idle(term, ty) => label(term),
        Term::Cast(term, ty) => format!("cast({} as {ty})", label(term)),
        Term::Negate(term) => format!("-{}", label(term)),
        Term::Arithmetic(left, operator, right) => format!("{} {operator} {}", label(left), label(right)),
        Term::Element(base, key) => format!("{}[{}]", label(base), label(key)),
        Term::Slice(base, from, to) => format!("{}[{}..{}]", label(base), optional(from), optional(to)),
        Term::Field(base, field) => format!("{}.{field}", label(base)),
    }
}
