//! Types the operators: arithmetic, CAST, and the picking of elements, slices and fields.

use super::function::Math;
use super::resolve::{Typed, has_type};
use super::{Expr, Function, Resolver, label};
use crate::error::{Result, excerpt, invalid, require};
use crate::syntax::ast::{LiteralKind, Term};
use crate::types::Type::{self, *};

impl Resolver<'_> {
    /// An operand without a type of its own takes `wanted` if it can, and else the type that it looks like.
    fn operand(&mut self, term: &Term, receiver: &str, wanted: Option<&Type>) -> Result<Typed> {
        let likely = match term {
            Term::Literal(LiteralKind::String, text) if text.is_ascii() => Some(Ascii),
            _ if has_type(term) => None,
            _ => self.likely_type(term),
        };
        let fits = |wanted: &&Type| match &likely {
            Some(Double | Decimal) => matches!(wanted, Float | Double | Decimal),
            Some(Duration) => false,
            _ => true,
        };
        match (term, wanted.filter(fits).cloned().or(likely)) {
            (Term::Tuple(items), _) if items.len() == 1 => self.operand(&items[0], receiver, wanted),
            (Term::Arithmetic(left, operator, right), _) => {
                self.arithmetic(left, *operator, right, receiver, wanted)
            }
            (Term::Negate(term), _) => self.negation(term, receiver, wanted),
            (_, Some(ty)) if !has_type(term) => Ok((self.typed(term, receiver, &ty)?, ty)),
            _ => self.inferred(term, receiver),
        }
    }

    pub(super) fn negation(&mut self, term: &Term, receiver: &str, wanted: Option<&Type>) -> Result<Typed> {
        let (operand, ty) = self.operand(term, receiver, wanted)?;
        require!(ty.is_number(), "only a number can be negated, not {ty}");
        Ok((Expr::Call(Function::Math(Math::Negate, ty.clone()), vec![operand]).folded()?, ty))
    }

    pub(super) fn arithmetic(
        &mut self,
        left: &Term,
        operator: char,
        right: &Term,
        receiver: &str,
        wanted: Option<&Type>,
    ) -> Result<Typed> {
        let wanted = wanted.filter(|ty| ty.is_number() || matches!(ty, Timestamp | Date | Text | Ascii));
        // Any narrower type would do as well, and drivers must be told one.
        let is_open = |term: &Term| matches!(term, Term::Marker { .. });
        require!(
            !(is_open(left) || is_open(right)) || wanted.is_none_or(|ty| !ty.is_number() || *ty == Tinyint),
            "the type of a marker beside {operator} is unknown; give it, as in (int) ?"
        );
        let (first, left) = self.operand(left, receiver, wanted)?;
        let shifts = matches!(left, Timestamp | Date);
        let (second, right) = self.operand(right, receiver, if shifts { Some(&Duration) } else { wanted })?;
        let result = match (&left, operator, &right) {
            (Timestamp | Date, '+' | '-', Duration) | (Ascii, '+', Ascii) => left.clone(),
            (Text | Ascii, '+', Text | Ascii) => Text,
            _ => left
                .widest(&right)
                .ok_or_else(|| invalid!("there is no operator for {left} {operator} {right}"))?,
        };
        let function = Function::Arithmetic { operator, left, right, result: result.clone() };
        Ok((Expr::Call(function, vec![first, second]).folded()?, result))
    }

    pub(super) fn cast(&mut self, term: &Term, to: &Type, receiver: &str) -> Result<Typed> {
        let (operand, from) = self.operand(term, receiver, None)?;
        let possible = match (&from, to) {
            _ if from == *to => return Ok((operand, from)),
            (Ascii, Text) => return Ok((operand, Text)),
            (Timeuuid | Timestamp | Date, Timestamp | Date)
            | (Timeuuid | Timestamp | Date | Time | Uuid | Boolean | Inet, Text | Ascii) => true,
            (from, to) => {
                from.is_number() && (matches!(to, Text | Ascii) || (to.is_number() && *to != Counter))
            }
        };
        require!(possible, "{} has type {from}, which cannot be cast to {to}", excerpt(&label(term)));
        Ok((Expr::Call(Function::Cast { from, to: to.clone() }, vec![operand]).folded()?, to.clone()))
    }

    /// `base[from..to]`, or `base[from]` unless `slice`.
    pub(super) fn subscript(
        &mut self,
        base: &Term,
        keys: [Option<&Term>; 2],
        slice: bool,
        receiver: &str,
    ) -> Result<Typed> {
        let (collection, ty) = self.inferred(base, receiver)?;
        let name = excerpt(&label(base));
        let (key, value, role) = match ty.thawed() {
            Set(element) => (element, element, "value"),
            Map(key, value) => (key, value, "key"),
            _ => return Err(invalid!("only sets and maps have elements to select, and {name} is {ty}")),
        };
        let mut arguments = vec![collection];
        for term in keys.into_iter().flatten() {
            require!(!matches!(term, Term::Null), "the key of an element cannot be null");
            arguments.push(self.value(term, &format!("{role}({name})"), key)?);
        }
        let (function, result) = match slice {
            true => (Function::Slice { ty: ty.clone(), from: keys[0].is_some(), to: keys[1].is_some() }, &ty),
            false => (Function::Element(ty.clone()), &**value),
        };
        Ok((Expr::Call(function, arguments), result.clone()))
    }

    pub(super) fn field(&mut self, base: &Term, name: &str, receiver: &str) -> Result<Typed> {
        let (value, ty) = self.inferred(base, receiver)?;
        let User(user) = ty.thawed() else {
            return Err(invalid!("{} is {ty}, so it has no field {name}", excerpt(&label(base))));
        };
        let index = user.position(name)?;
        Ok((Expr::Call(Function::Field(ty.clone(), index), vec![value]), user.fields[index].clone()))
    }
}
