//! The native functions. All return null if any argument is null.

use std::borrow::Cow;

use gyre_ring::Token;
use uuid::{Builder, Uuid};

use super::Moment;
use crate::error::{Error, Result, did_you_mean, invalid, unsupported};
use crate::schema::push_key_component;
use crate::types::calendar::{DAY_MILLIS, EPOCH_DAY};
use crate::types::wire::fixed;
use crate::types::{Type, order};

/// A timeuuid counts ticks of 100 ns from 1582-10-15. This is the count at 1970-01-01.
const EPOCH_TICKS: i64 = 0x01B2_1DD2_1381_4000;
const TICKS_PER_MILLI: i64 = 10_000;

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
    /// A point in time, from one type to another.
    Convert {
        from: Type,
        to: Type,
    },
    ToBlob(Type),
    FromBlob(Type),
}

const NAMES: [&str; 13] = [
    "now",
    "uuid",
    "token",
    "ttl",
    "writetime",
    "count",
    "current_timestamp",
    "current_date",
    "min_timeuuid",
    "max_timeuuid",
    "to_date",
    "to_timestamp",
    "to_unix_timestamp",
];

impl Function {
    /// Finds a function by either spelling: `to_date` or `todate`. `argument` is the type
    /// of its first argument, if that has one of its own.
    pub fn find(name: &str, argument: Option<&Type>) -> Result<Self> {
        let convert = |to| {
            let from = argument.filter(|ty| matches!(ty, Type::Timeuuid | Type::Date));
            Self::Convert { from: from.cloned().unwrap_or(Type::Timestamp), to }
        };
        let scalar = |name: Option<&str>| name.and_then(Type::scalar).filter(|ty| *ty != Type::Blob);
        let plain = name.replace('_', "");
        Ok(match plain.as_str() {
            "token" => Self::Token,
            "uuid" => Self::RandomUuid,
            "now" | "currenttimeuuid" => Self::Current(Type::Timeuuid),
            "currenttimestamp" => Self::Current(Type::Timestamp),
            "currentdate" => Self::Current(Type::Date),
            "currenttime" => Self::Current(Type::Time),
            "mintimeuuid" => Self::TimeuuidBound { greatest: false },
            "maxtimeuuid" => Self::TimeuuidBound { greatest: true },
            "todate" => convert(Type::Date),
            "totimestamp" => convert(Type::Timestamp),
            "tounixtimestamp" => convert(Type::Bigint),
            _ if let Some(ty) = scalar(plain.strip_suffix("asblob")) => Self::ToBlob(ty),
            _ if let Some(ty) = scalar(plain.strip_prefix("blobas")) => Self::FromBlob(ty),
            _ => return Err(missing(name, &plain)),
        })
    }

    /// The type of its one parameter, if it has one. Those of `token` depend on the table.
    pub fn parameter(&self) -> Option<Type> {
        match self {
            Self::Token | Self::RandomUuid | Self::Current(_) => None,
            Self::TimeuuidBound { .. } => Some(Type::Timestamp),
            Self::Convert { from: ty, .. } | Self::ToBlob(ty) => Some(ty.clone()),
            Self::FromBlob(_) => Some(Type::Blob),
        }
    }

    pub fn result(&self) -> Type {
        match self {
            Self::Token => Type::Bigint,
            Self::RandomUuid => Type::Uuid,
            Self::TimeuuidBound { .. } => Type::Timeuuid,
            Self::Current(ty) | Self::Convert { to: ty, .. } | Self::FromBlob(ty) => ty.clone(),
            Self::ToBlob(_) => Type::Blob,
        }
    }

    pub fn is_volatile(&self) -> bool {
        matches!(self, Self::RandomUuid | Self::Current(_))
    }

    pub fn call(&self, arguments: &[Cow<[u8]>], moment: &Moment) -> Result<Option<Vec<u8>>> {
        let first = arguments.first().map_or(&[][..], |first| first);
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
                timeuuid(i128::from(moment.micros) * 10 + i128::from(count), low)
            }
            Self::Current(ty) => from_millis(ty, moment.micros.div_euclid(1000))?,
            Self::ToBlob(_) => first.into(),
            Self::FromBlob(ty) => ty.normalize(first)?.into_owned(),
            Self::TimeuuidBound { .. } | Self::Convert { .. } if first.is_empty() => return Ok(None),
            Self::TimeuuidBound { greatest } => {
                let ticks = i128::from(i64::from_be_bytes(fixed(first)?)) * i128::from(TICKS_PER_MILLI);
                match greatest {
                    true => timeuuid(ticks + i128::from(TICKS_PER_MILLI) - 1, 0x7F7F_7F7F_7F7F_7F7F),
                    false => timeuuid(ticks, 0x8080_8080_8080_8080),
                }
            }
            Self::Convert { from, to } => from_millis(to, to_millis(from, first)?)?,
        }))
    }
}

fn missing(name: &str, plain: &str) -> Error {
    const LACKING: [&str; 10] =
        ["tojson", "fromjson", "abs", "exp", "log", "log10", "round", "floor", "cast", "maxwritetime"];
    match plain {
        "count" | "min" | "max" | "sum" | "avg" => unsupported!("aggregates other than a lone count(*)"),
        "ttl" | "writetime" => invalid!("{name}() takes one column, and can only be selected"),
        _ if LACKING.contains(&plain)
            || ["collection_", "map_", "mask_", "similarity_"].iter().any(|p| name.starts_with(p)) =>
        {
            unsupported!("the function {name}()")
        }
        _ => invalid!("there is no function {name}{}", did_you_mean(name, NAMES)),
    }
}

/// The timeuuid at `ticks` after 1970, or the nearest one if that is outside the years 1582 to 5236.
fn timeuuid(ticks: i128, low: u64) -> Vec<u8> {
    let ticks = (ticks + i128::from(EPOCH_TICKS)).clamp(0, (1 << 60) - 1) as u64;
    let high = (ticks << 32) | ((ticks >> 16) & 0xFFFF_0000) | 0x1000 | (ticks >> 48);
    Uuid::from_u64_pair(high, low).into_bytes().into()
}

fn to_millis(ty: &Type, value: &[u8]) -> Result<i64> {
    Ok(match ty {
        Type::Date => (i64::from(u32::from_be_bytes(fixed(value)?)) - EPOCH_DAY) * DAY_MILLIS,
        Type::Timeuuid => {
            let (low, middle, high, _) = Uuid::from_bytes(fixed(value)?).as_fields();
            let ticks = i64::from(high & 0xFFF) << 48 | i64::from(middle) << 32 | i64::from(low);
            (ticks - EPOCH_TICKS).div_euclid(TICKS_PER_MILLI)
        }
        _ => i64::from_be_bytes(fixed(value)?),
    })
}

fn from_millis(ty: &Type, millis: i64) -> Result<Vec<u8>> {
    Ok(match ty {
        Type::Date => {
            let day = u32::try_from(millis.div_euclid(DAY_MILLIS) + EPOCH_DAY);
            day.map_err(|_| invalid!("the timestamp {millis} is out of range for a date"))?
                .to_be_bytes()
                .into()
        }
        Type::Time => (millis.rem_euclid(DAY_MILLIS) * 1_000_000).to_be_bytes().into(),
        _ => millis.to_be_bytes().into(),
    })
}
