//! Finds a native function by its name and the types of its arguments.

use super::aggregate::Fold;
use super::function::{Math, Similarity};
use super::real::Real;
use super::resolve::{Typed, has_type};
use super::{Aggregate, Expr, Function, Input, Resolver, SELECTION, Stamp, clock, label};
use crate::error::{Error, Result, did_you_mean, excerpt, invalid, require, unsupported};
use crate::limits;
use crate::syntax::ast::{LiteralKind, QualifiedName, Term};
use crate::types::Type;

const NAMES: &str = "now uuid token ttl writetime maxwritetime count min max sum avg current_timestamp \
                     current_date min_timeuuid max_timeuuid to_date to_timestamp to_unix_timestamp to_json \
                     from_json floor round map_keys map_values collection_count";

/// A function with the types of its parameters and of its result.
type Signature = (Function, Vec<Type>, Type);

/// Whether it is `count(*)`, or the same with a number.
pub fn counts_rows(term: &Term) -> bool {
    let Term::Call(function, arguments) = term else { return false };
    function.name == "count"
        && function.keyspace.as_deref().is_none_or(|keyspace| keyspace == "system")
        && matches!(arguments[..], [Term::Star | Term::Literal(LiteralKind::Integer, _)])
}

impl Resolver<'_> {
    /// `wanted` is the type of what receives the result, if that is known.
    pub(super) fn call(
        &mut self,
        function: &QualifiedName,
        arguments: &[Term],
        wanted: Option<&Type>,
    ) -> Result<Typed> {
        let name = &*function.name;
        if function.keyspace.as_deref().is_some_and(|keyspace| keyspace != "system") {
            return Err(unsupported!("user-defined functions"));
        } else if matches!(name, "ttl" | "writetime" | "maxwritetime") {
            return self.stamp(name, arguments);
        } else if let Some(fold) = Fold::find(name) {
            return self.aggregate(name, fold, arguments);
        }

        let selecting = self.selecting;
        let receiver =
            |index| if selecting { SELECTION.into() } else { format!("arg{index}(system.{name})") };
        let mut known = Vec::new();
        for (index, term) in arguments.iter().enumerate() {
            let is_literal = matches!(term, Term::List(_) | Term::Set(_) | Term::Map(_) | Term::Tuple(_));
            known.push(
                (has_type(term) && !is_literal).then(|| self.inferred(term, &receiver(index))).transpose()?,
            );
        }
        let own = known.iter().take(if name.starts_with("similarity") { 2 } else { 1 }).flatten().next();
        let first = own.map(|(_, ty)| ty.clone()).or_else(|| self.likely_type(arguments.first()?));
        let (function, parameters, result) = self.signature(name, first, wanted, arguments.len())?;
        let (count, given) = (parameters.len(), arguments.len());
        require!(count == given, "{name}() takes {count} arguments here, not {given}");

        let mut resolved = Vec::new();
        for (index, ((term, ty), known)) in arguments.iter().zip(&parameters).zip(known).enumerate() {
            resolved.push(match known {
                Some(known) => super::resolve::converted(term, known, ty)?,
                None => self.typed(term, &receiver(index), ty)?,
            });
        }
        self.random |= function.is_volatile();
        Ok((Expr::Call(function, resolved).folded()?, result))
    }

    /// Finds a function by either spelling: `to_date` or `todate`. `first` is the type of its first argument.
    fn signature(
        &self,
        name: &str,
        first: Option<Type>,
        wanted: Option<&Type>,
        count: usize,
    ) -> Result<Signature> {
        let plain = name.replace('_', "");
        let scalar = |name: Option<&str>| name.and_then(Type::scalar).filter(|ty| *ty != Type::Blob);
        let instant =
            first.clone().filter(|ty| matches!(ty, Type::Timeuuid | Type::Date)).unwrap_or(Type::Timestamp);
        let convert = |to: Type| {
            require!(to == Type::Bigint || first.as_ref() != Some(&to), "{name}() is given a {to} already");
            Ok((Function::Cast { from: instant.clone(), to: to.clone() }, vec![instant.clone()], to))
        };
        let current = |ty: Type| (Function::Current(ty.clone()), Vec::new(), ty);
        let bound = |greatest| (Function::TimeuuidBound { greatest }, vec![Type::Timestamp], Type::Timeuuid);
        let argument = |what: &str, fits: fn(&Type) -> bool| match &first {
            Some(ty) if fits(ty.thawed()) => Ok(ty.clone()),
            Some(ty) => Err(invalid!("{name}() takes {what}, not {ty}")),
            None => Err(invalid!("{name}() takes {what} whose type is known; give it, as in (int) ?")),
        };
        let math = |math| {
            let ty = match wanted.filter(|ty| first.is_none() && ty.is_number()) {
                Some(ty) => ty.clone(),
                None => argument("a number", Type::is_number)?,
            };
            Ok((Function::Math(math, ty.clone()), vec![ty.clone()], ty))
        };
        let similarity = |similarity| {
            let ty =
                argument("vectors of floats", |ty| matches!(ty, Type::Vector(it, _) if **it == Type::Float))?;
            Ok::<_, Error>((Function::Similarity(similarity), vec![ty; 2], Type::Float))
        };
        Ok(match plain.as_str() {
            "token" => {
                let key = self.table.ok_or_else(|| invalid!("token() needs a table"))?.partition_key();
                (Function::Token, key.iter().map(|column| column.ty.clone()).collect(), Type::Bigint)
            }
            "uuid" => (Function::RandomUuid, Vec::new(), Type::Uuid),
            "now" | "currenttimeuuid" => current(Type::Timeuuid),
            "currenttimestamp" => current(Type::Timestamp),
            "currentdate" => current(Type::Date),
            "currenttime" => current(Type::Time),
            "mintimeuuid" => bound(false),
            "maxtimeuuid" => bound(true),
            "todate" => convert(Type::Date)?,
            "totimestamp" => convert(Type::Timestamp)?,
            "tounixtimestamp" => convert(Type::Bigint)?,
            "floor" => {
                let ty = first.filter(|ty| *ty == Type::Time).unwrap_or(instant);
                let result = clock::floor_type(&ty);
                let start = (count > 2 && ty != Type::Time).then(|| result.clone());
                (Function::Floor(ty.clone()), [ty, Type::Duration].into_iter().chain(start).collect(), result)
            }
            "tojson" => {
                let ty = argument("a value", |_| true)?;
                (Function::ToJson(ty.clone()), vec![ty], Type::Text)
            }
            "fromjson" => {
                let ty =
                    wanted.ok_or_else(|| invalid!("{name}() can stand only where a type is expected"))?;
                (Function::FromJson(ty.clone()), vec![Type::Text], ty.clone())
            }
            "abs" => math(Math::Abs)?,
            "round" => math(Math::Round)?,
            "exp" => math(Math::Real(Real::Exp))?,
            "log" => math(Math::Real(Real::Log))?,
            "log10" => math(Math::Real(Real::Log10))?,
            "similaritycosine" => similarity(Similarity::Cosine)?,
            "similarityeuclidean" => similarity(Similarity::Euclidean)?,
            "similaritydotproduct" => similarity(Similarity::DotProduct)?,
            "mapkeys" | "mapvalues" => {
                let (ty, keys) = (argument("a map", |ty| matches!(ty, Type::Map(..)))?, plain == "mapkeys");
                let element = Box::new(ty.parts()[usize::from(!keys)].clone());
                let result = Type::Frozen(if keys { Type::Set(element) } else { Type::List(element) }.into());
                (Function::Items { ty: ty.clone(), keys }, vec![ty], result)
            }
            "collectioncount" => {
                (Function::Size, vec![argument("a collection", Type::is_collection)?], Type::Int)
            }
            _ if let Some(fold) = plain.strip_prefix("collection").and_then(Fold::find) => {
                let ty = argument("a list or set", |ty| matches!(ty, Type::List(_) | Type::Set(_)))?;
                let result = fold.result(ty.parts()[0], name)?;
                (Function::Fold(fold, ty.clone()), vec![ty], result)
            }
            _ if let Some(ty) = scalar(plain.strip_suffix("asblob")) => {
                (Function::Reinterpret(Type::Blob), vec![ty], Type::Blob)
            }
            _ if let Some(ty) = scalar(plain.strip_prefix("blobas")) => {
                (Function::Reinterpret(ty.clone()), vec![Type::Blob], ty)
            }
            _ if name.starts_with("mask_") => return Err(unsupported!("data masking ({name})")),
            _ => return Err(invalid!("there is no function {name}{}", did_you_mean(name, NAMES.split(' ')))),
        })
    }

    fn aggregate(&mut self, name: &str, fold: Fold, arguments: &[Term]) -> Result<Typed> {
        require!(self.selecting, "{name}() is an aggregate, so it can only be selected");
        let before = self.aggregates.len();
        let (argument, ty) = match arguments {
            [Term::Star | Term::Literal(LiteralKind::Integer, _)] if fold == Fold::Count => {
                (Expr::Constant(Vec::new()), Type::Blob)
            }
            [term] => self.inferred(term, SELECTION)?,
            _ => return Err(invalid!("{name}() takes 1 argument, not {}", arguments.len())),
        };
        require!(self.aggregates.len() == before, "{name}() cannot have another aggregate inside it");
        require!(before < limits::COLUMNS, "a query may have at most {} aggregates", limits::COLUMNS);
        let result = fold.result(&ty, name)?;
        self.aggregates.push(Aggregate { fold, argument, ty });
        Ok((Expr::Input(Input::Aggregate(before)), result))
    }

    /// `ttl`, `writetime` or `maxwritetime`, of a column or a part of one.
    fn stamp(&mut self, name: &str, arguments: &[Term]) -> Result<Typed> {
        let ([term], true) = (arguments, self.selecting) else {
            return Err(invalid!("{name}() takes one column, and can only be selected"));
        };
        let stamp = if name == "ttl" { Stamp::Ttl } else { Stamp::Writetime };
        let (part, _) = self.inferred(term, name)?;
        let (stamps, ty) = self.stamps(&part, stamp).ok_or_else(|| {
            invalid!("only columns outside the key have a {name}, and {} is none", excerpt(&label(term)))
        })?;
        if !ty.is_composite() {
            return Ok((stamps, ty));
        }
        let (list, list_type) =
            (Expr::Call(Function::Items { ty, keys: false }, vec![stamps]), Type::List(stamp.ty().into()));
        Ok(match name {
            "maxwritetime" => (Expr::Call(Function::Fold(Fold::Max, list_type), vec![list]), Type::Bigint),
            _ => (list, list_type),
        })
    }

    /// Picks from a column's stamps as `part` picks from its value.
    fn stamps(&self, part: &Expr, stamp: Stamp) -> Option<Typed> {
        let (function, arguments) = match part {
            Expr::Input(input) => {
                let position = input.position(self.table?)?;
                let column = Some(&self.table?.columns[position]).filter(|column| !column.is_key())?;
                return Some((Expr::Input(Input::Stamps(position, stamp)), stamp.shape(&column.ty)));
            }
            Expr::Call(
                function @ (Function::Element(_) | Function::Slice { .. } | Function::Field(..)),
                arguments,
            ) => (function, arguments),
            _ => return None,
        };
        let (whole, ty) = self.stamps(&arguments[0], stamp)?;
        let (function, result) = match *function {
            _ if !ty.is_composite() => {
                let mut part = part.clone();
                // That makes an empty slice null.
                if let Expr::Call(Function::Slice { ty, .. }, _) = &mut part {
                    *ty = ty.thawed().clone();
                }
                return Some((Expr::Call(Function::Second, vec![part, whole]), ty));
            }
            Function::Slice { from, to, .. } => (Function::Slice { ty: ty.clone(), from, to }, ty),
            Function::Field(_, index) => (Function::Field(ty, index), stamp.ty()),
            _ => (Function::Element(ty), stamp.ty()),
        };
        Some((Expr::Call(function, [whole].into_iter().chain(arguments[1..].to_vec()).collect()), result))
    }
}
