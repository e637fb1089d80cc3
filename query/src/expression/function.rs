//! What the native functions and operators compute. A [`Function`] knows the types of its arguments.

use gyre_ring::Token;
use uuid::Builder;

use super::aggregate::{Accumulator, Fold};
use super::real::Real;
use super::{Datum, Moment, clock};
use crate::convert::{cast_to_text, from_json, parse_json, put_json};
use crate::error::{Result, invalid, require};
use crate::schema::push_key_component;
use crate::types::number::Number;
use crate::types::wire::{self, fixed};
use crate::types::{Type, cells, order};

#[derive(Clone, Debug)]
pub enum Function {
    Token,
    RandomUuid,
    /// The present, as this type.
    Current(Type),
    /// The least or greatest timeuuid of a millisecond.
    TimeuuidBound {
        greatest: bool,
    },
    /// A number as another, a point in time as another, or a scalar as text.
    Cast {
        from: Type,
        to: Type,
    },
    /// The same bytes, which must fit this type.
    Reinterpret(Type),
    ToJson(Type),
    FromJson(Type),
    Math(Math, Type),
    Arithmetic {
        operator: char,
        left: Type,
        right: Type,
        result: Type,
    },
    Floor(Type),
    Similarity(Similarity),
    /// Of a set or map.
    Element(Type),
    /// Of a set or map. The flags tell which bounds follow it as arguments.
    Slice {
        ty: Type,
        from: bool,
        to: bool,
    },
    Field(Type, usize),
    /// A map's keys, or else the values or fields, as a list or set.
    Items {
        ty: Type,
        keys: bool,
    },
    /// How many entries a collection has.
    Size,
    /// Over the elements of a list or set.
    Fold(Fold, Type),
    /// The second argument, unless the first is null.
    Second,
}

#[derive(Clone, Copy, Debug)]
pub enum Math {
    Negate,
    Abs,
    Round,
    Real(Real),
}

#[derive(Clone, Copy, Debug)]
pub enum Similarity {
    Cosine,
    Euclidean,
    DotProduct,
}

impl Function {
    pub fn is_volatile(&self) -> bool {
        matches!(self, Self::RandomUuid | Self::Current(_))
    }

    /// Mostly the result is null if any argument is.
    pub fn call(&self, arguments: &[Datum], moment: &Moment) -> Result<Option<Vec<u8>>> {
        let given: Vec<&[u8]> = arguments.iter().filter_map(Option::as_deref).collect();
        if let Self::Element(_) | Self::Slice { .. } = self {
            require!(arguments[1..].iter().all(Option::is_some), "the key of an element cannot be null");
        }
        if given.len() == arguments.len() {
            self.compute(&given, moment)
        } else {
            Ok(matches!(self, Self::ToJson(_)).then(|| "null".into()))
        }
    }

    fn compute(&self, arguments: &[&[u8]], moment: &Moment) -> Result<Option<Vec<u8>>> {
        let first = arguments.first().copied().unwrap_or_default();
        Ok(Some(match self {
            Self::Token => {
                let mut key = order::Buffer::new();
                arguments
                    .iter()
                    .try_for_each(|value| push_key_component(&mut key, value, arguments.len() > 1))?;
                Token::of(&key).0.to_be_bytes().into()
            }
            Self::RandomUuid => {
                Builder::from_random_bytes(moment.draw().1.to_be_bytes()).into_uuid().into_bytes().into()
            }
            Self::Current(Type::Timeuuid) => {
                // Ids of one request rise. The multicast bit says that the node field is random.
                let (count, bits) = moment.draw();
                let low = (bits as u64 >> 2) | 1 << 63 | 1 << 40;
                clock::timeuuid(i128::from(moment.micros) * 10 + i128::from(count), low)
            }
            Self::Current(ty) => clock::from_millis(ty, moment.micros.div_euclid(1000))?,
            Self::Reinterpret(ty) => ty.normalize(first)?.into_owned(),
            Self::Second => arguments[1].into(),
            Self::Element(ty) => {
                let entry = entries(ty, first, Some(arguments[1]), Some(arguments[1]))?;
                return Ok(entry.last().copied().flatten().map(Vec::from));
            }
            Self::Slice { ty, from, to } => {
                let (from, to) = (from.then(|| arguments[1]), to.then(|| arguments[arguments.len() - 1]));
                match entries(ty, first, from, to)? {
                    items if items.is_empty() && ty.is_multi_cell() => return Ok(None),
                    items => wire::pack(ty, &items),
                }
            }
            Self::Arithmetic { result: Type::Text | Type::Ascii, .. } => arguments.concat(),
            Self::ToJson(ty) => {
                let mut json = String::new();
                put_json(ty, Some(first), &mut json).map(|()| json.into())?
            }
            Self::FromJson(ty) => {
                let value = parse_json(&String::from_utf8_lossy(first)).and_then(|json| from_json(ty, &json));
                return value.map_err(|error| error.of_function("from_json", &[&Type::Text]));
            }
            // For all that follows, the empty value counts as null.
            _ if arguments.iter().any(|argument| argument.is_empty()) => return Ok(None),
            Self::TimeuuidBound { greatest } => {
                clock::timeuuid_bound(i64::from_be_bytes(fixed(first)?), *greatest)
            }
            Self::Cast { from, to: Type::Text | Type::Ascii } => cast_to_text(from, first)?.into(),
            Self::Cast { from, to } if from.is_number() => Number::decode(from, first)?.encode(to)?,
            Self::Cast { from, to } => clock::from_millis(to, clock::to_millis(from, first)?)?,
            Self::Math(math, ty) => math.apply(Number::decode(ty, first)?)?.encode(ty)?,
            Self::Arithmetic { operator, left, right, result } => {
                operate((left, first), *operator, (right, arguments[1]), result)
                    .map_err(|error| error.of_function(operator_name(*operator), &[left, right]))?
            }
            Self::Floor(ty) => clock::floor(ty, first, arguments[1], arguments.get(2).copied())?,
            Self::Similarity(similarity) => similarity.between(first, arguments[1])?.to_be_bytes().into(),
            Self::Field(ty, index) => return Ok(ty.items(first)?[*index].map(Vec::from)),
            Self::Items { ty, keys } => {
                let stride = ty.items_per_entry();
                let items = ty.items(first)?.into_iter().skip(if *keys { 0 } else { stride - 1 });
                wire::pack(&Type::List(Type::Blob.into()), &items.step_by(stride).collect::<Vec<_>>())
            }
            Self::Size => first.iter().take(4).copied().collect(),
            Self::Fold(fold, ty) => {
                let mut accumulator = Accumulator::new(*fold, ty.parts()[0]);
                ty.items(first)?.into_iter().flatten().try_for_each(|item| accumulator.add(item))?;
                return accumulator.finish();
            }
        }))
    }
}

fn operate(left: (&Type, &[u8]), operator: char, right: (&Type, &[u8]), result: &Type) -> Result<Vec<u8>> {
    if *right.0 == Type::Duration {
        return clock::shift(left.0, left.1, right.1, if operator == '+' { 1 } else { -1 });
    }
    let operand = |(ty, bytes)| Number::decode(ty, bytes)?.operand_of(result);
    operand(left)?.apply(operator, &operand(right)?, result)?.encode(result)
}

/// As Cassandra calls it in errors.
fn operator_name(operator: char) -> &'static str {
    match operator {
        '+' => "_add",
        '-' => "_substract",
        '*' => "_multiply",
        '/' => "_divide",
        _ => "_modulo",
    }
}

/// The items of those entries of a set or map whose keys lie between two, both included.
fn entries<'a>(
    ty: &Type,
    value: &'a [u8],
    from: Option<&[u8]>,
    to: Option<&[u8]>,
) -> Result<Vec<Option<&'a [u8]>>> {
    let key_type = ty.parts()[0];
    let rank = |key: Option<&[u8]>| key.map(|key| cells::key_path(key_type, key)).transpose();
    let (from, to, mut items) = (rank(from)?, rank(to)?, Vec::new());
    for entry in if value.is_empty() { Vec::new() } else { ty.items(value)? }.chunks(ty.items_per_entry()) {
        let key = rank(entry[0])?;
        if to.is_some() && key > to {
            break;
        } else if key >= from {
            items.extend(entry);
        }
    }
    Ok(items)
}

impl Math {
    fn apply(self, number: Number) -> Result<Number> {
        Ok(match self {
            Self::Negate => number.negated(),
            Self::Abs => number.abs(),
            Self::Round => number.rounded(),
            Self::Real(function) => function.apply(&number)?,
        })
    }
}

impl Similarity {
    /// From 0 to 1 for vectors of floats, or in a dot product for those of length 1.
    fn between(self, left: &[u8], right: &[u8]) -> Result<f32> {
        let floats = |bytes| <[u8]>::as_chunks(bytes).0.iter().map(|float| f32::from_be_bytes(*float));
        let sum = |term: fn((f32, f32)) -> f32| floats(left).zip(floats(right)).map(term).sum::<f32>();
        Ok(match self {
            Self::Euclidean => 1.0 / (1.0 + sum(|(a, b)| (a - b) * (a - b))),
            Self::DotProduct => (1.0 + sum(|(a, b)| a * b)) / 2.0,
            Self::Cosine if [left, right].iter().any(|vector| floats(vector).all(|float| float == 0.0)) => {
                return Err(invalid!("a vector of zeros has no direction, so it has no cosine"));
            }
            Self::Cosine => {
                let lengths = (f64::from(sum(|(a, _)| a * a)) * f64::from(sum(|(_, b)| b * b))).sqrt();
                (1.0 + (f64::from(sum(|(a, b)| a * b)) / lengths) as f32) / 2.0
            }
        })
    }
}
