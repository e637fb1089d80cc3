//! Terms with their types worked out, ready to evaluate.
//!
//! Whatever is constant is folded at prepare time. Evaluating a constant or a
//! marker borrows its bytes, and every value that comes out fits its type.

mod aggregate;
mod call;
mod clock;
mod function;
mod input;
mod label;
mod operator;
mod real;
mod resolve;

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};

use gyre_ring::Token;
use gyre_storage::{Seconds, Timestamp};

pub(crate) use self::aggregate::{Accumulator, Fold, Subtotal};
pub(crate) use self::call::counts_rows;
pub(crate) use self::clock::timeuuid;
pub(crate) use self::function::Function;
pub(crate) use self::input::{Input, RowInputs, Stamp};
pub(crate) use self::label::{label, label_without};
pub(crate) use self::resolve::{Resolver, constant};
use crate::error::{Result, invalid, require};
use crate::limits;
use crate::schema::Table;
use crate::types::{Type, wire};

/// What drivers are told that a marker in a selector is called.
pub(crate) const SELECTION: &str = "[selection]";

/// A value bound to a marker, in the native protocol's encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    /// Leave the column, limit, TTL or timestamp as if the statement did not name it.
    Unset,
    Bytes(&'a [u8]),
}

impl<'a> From<Option<&'a [u8]>> for Value<'a> {
    fn from(bytes: Option<&'a [u8]>) -> Self {
        bytes.map_or(Self::Null, Self::Bytes)
    }
}

/// Describes a bind variable or a column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnSpec {
    pub keyspace: String,
    pub table: String,
    pub name: String,
    pub ty: Type,
}

/// What a statement may need from the server. Time and bits are asked for at most once a request.
pub trait Environment {
    /// The wall clock, in microseconds since 1970.
    fn now_micros(&mut self) -> i64;

    /// A timestamp for a write to the partitions with these tokens, which may repeat.
    /// Asked for only if neither the statement nor the client gave one, or to place elements in a list.
    fn stamp(&mut self, tokens: &[Token]) -> Timestamp;

    /// Bits that no other request gets.
    fn random(&mut self) -> u128;

    /// Hears of each partition that each statement names, by its own token even if it is sharded.
    fn note_write(&mut self, _table: &Table, _token: Token) {}
}

/// The time of one request, and its source of unique ids.
#[derive(Debug, Default)]
pub(crate) struct Moment {
    micros: i64,
    seed: u128,
    drawn: AtomicU64,
}

impl Moment {
    #[inline]
    pub fn new(environment: &mut impl Environment, random: bool) -> Self {
        let seed = if random { environment.random() } else { 0 };
        Self { micros: environment.now_micros(), seed, drawn: AtomicU64::new(0) }
    }

    pub fn micros(&self) -> i64 {
        self.micros
    }

    #[inline]
    pub fn seconds(&self) -> Seconds {
        Seconds(self.micros.max(0) as u64 / 1_000_000)
    }

    /// How many draws came before, and fresh bits.
    fn draw(&self) -> (u64, u128) {
        let count = self.drawn.fetch_add(1, Ordering::Relaxed);
        (count, xxhash_rust::xxh3::xxh3_128_with_seed(&self.seed.to_le_bytes(), count))
    }
}

/// What a plan needs in order to run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Needs {
    pub values: usize,
    pub random: bool,
}

impl Needs {
    #[inline]
    pub fn check(&self, values: &[Value]) -> Result<()> {
        let (markers, given) = (self.values, values.len());
        require!(markers == given, "the statement has {markers} bind markers, but {given} values were sent");
        Ok(())
    }
}

/// A fold over the rows of a group.
#[derive(Debug)]
pub(crate) struct Aggregate {
    pub fold: Fold,
    pub argument: Expr,
    pub ty: Type,
}

/// What expressions are evaluated against.
#[derive(Clone, Copy)]
pub(crate) struct Bindings<'a> {
    /// As many as [`Needs::check`] demands.
    pub values: &'a [Value<'a>],
    pub moment: &'a Moment,
    pub row: Option<&'a dyn RowInputs>,
}

#[derive(Clone, Debug)]
pub(crate) enum Expr {
    Null,
    Constant(Vec<u8>),
    Marker {
        index: usize,
        ty: Type,
        name: String,
    },
    /// A composite value of these items.
    Composite(Type, Vec<Expr>),
    Call(Function, Vec<Expr>),
    Input(Input),
}

pub(crate) type Datum<'a> = Option<Cow<'a, [u8]>>;

impl Expr {
    #[inline]
    pub fn is_unset(&self, bindings: &Bindings) -> bool {
        matches!(self, Self::Marker { index, .. } if matches!(bindings.values[*index], Value::Unset))
    }

    /// Unset values are an error here: where they mean something, ask [`Self::is_unset`] first.
    #[inline]
    pub fn evaluate<'a>(&'a self, bindings: &Bindings<'a>) -> Result<Datum<'a>> {
        match self {
            Self::Marker { index, ty, name } => match bindings.values[*index] {
                Value::Bytes(bytes) => ty.normalize(bytes).map(Some).map_err(|error| error.about(name)),
                Value::Null => Ok(None),
                Value::Unset => Err(invalid!("{name} needs a value; it cannot be left unset")),
            },
            Self::Constant(bytes) => Ok(Some(Cow::Borrowed(bytes))),
            _ => Ok(self.compute(bindings)?.map(Cow::Owned)),
        }
    }

    /// Evaluates what may not be null.
    #[inline]
    pub fn required<'a>(&'a self, bindings: &Bindings<'a>, name: &str) -> Result<Cow<'a, [u8]>> {
        self.evaluate(bindings)?.ok_or_else(|| invalid!("{name} cannot be null"))
    }

    /// Evaluates a value of a fixed size that may not be null.
    #[inline]
    pub fn fixed<const N: usize>(&self, bindings: &Bindings, name: &str) -> Result<[u8; N]> {
        wire::fixed(&self.required(bindings, name)?).map_err(|error| error.about(name))
    }

    fn compute(&self, bindings: &Bindings) -> Result<Option<Vec<u8>>> {
        let all = |items| -> Result<Vec<_>> {
            let mut bytes = 0;
            let evaluated = <[Self]>::iter(items).map(|item| {
                let value = item.evaluate(bindings)?;
                bytes += value.as_deref().map_or(0, <[u8]>::len);
                limits::check_computed(bytes).map(|()| value)
            });
            evaluated.collect()
        };
        match self {
            Self::Composite(ty, items) => wire::pack_checked(ty, &all(items)?).map(Some),
            // An unset end leaves a slice open.
            Self::Call(Function::Slice { ty, from, to }, arguments)
                if arguments.iter().any(|it| it.is_unset(bindings)) =>
            {
                let from = *from && !arguments[1].is_unset(bindings);
                let to = *to && !arguments[arguments.len() - 1].is_unset(bindings);
                let given =
                    arguments.iter().filter(|argument| !argument.is_unset(bindings)).cloned().collect();
                Self::Call(Function::Slice { ty: ty.clone(), from, to }, given).compute(bindings)
            }
            Self::Call(function, arguments) => function.call(&all(arguments)?, bindings.moment),
            Self::Input(input) => bindings.row.map_or(Ok(None), |row| row.get(*input)),
            Self::Null | Self::Constant(_) | Self::Marker { .. } => Ok(None),
        }
    }

    /// Refuses a key of an element or slice that is null, whether or not there will be a row to pick from.
    pub fn check_keys(&self, bindings: &Bindings) -> Result<()> {
        let (Self::Composite(_, parts) | Self::Call(_, parts)) = self else { return Ok(()) };
        if let Self::Call(function @ (Function::Element(_) | Function::Slice { .. }), _) = self {
            let may_be_unset = matches!(function, Function::Slice { .. });
            for key in parts[1..].iter().filter(|key| matches!(key, Self::Null | Self::Marker { .. })) {
                if !(may_be_unset && key.is_unset(bindings)) {
                    key.required(bindings, "the key of an element")?;
                }
            }
        }
        parts.iter().try_for_each(|part| part.check_keys(bindings))
    }

    /// Visits itself and every expression inside it.
    pub fn walk<'e>(&'e self, visit: &mut impl FnMut(&'e Self)) {
        visit(self);
        if let Self::Composite(_, parts) | Self::Call(_, parts) = self {
            parts.iter().for_each(|part| part.walk(visit));
        }
    }

    /// This expression as a constant, if all its direct parts are.
    fn folded(self) -> Result<Self> {
        match &self {
            Self::Call(function, _) if function.is_volatile() => Ok(self),
            Self::Composite(_, parts) | Self::Call(_, parts)
                if parts.iter().all(|part| matches!(part, Self::Null | Self::Constant(_))) =>
            {
                let bindings = Bindings { values: &[], moment: &Moment::default(), row: None };
                Ok(self.compute(&bindings)?.map_or(Self::Null, Self::Constant))
            }
            _ => Ok(self),
        }
    }
}
