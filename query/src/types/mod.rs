//! CQL's types, and what can be done with a value given its type.
//!
//! A value is always its bytes in the native protocol's encoding, from the
//! socket to the disk and back. Nothing here builds a tree of values.

pub(crate) mod calendar;
pub(crate) mod counter;
pub(crate) mod duration;
mod normalize;
pub(crate) mod order;
pub(crate) mod scalar;
pub(crate) mod wire;

use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};

use crate::error::{Error, Result, did_you_mean, invalid, require, unsupported};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Type {
    Ascii,
    Bigint,
    Blob,
    Boolean,
    Counter,
    Date,
    Decimal,
    Double,
    Duration,
    Float,
    Inet,
    Int,
    Smallint,
    Text,
    Time,
    Timestamp,
    Timeuuid,
    Tinyint,
    Uuid,
    Varint,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Tuple(Vec<Type>),
    Vector(Box<Type>, u16),
    User(Box<UserType>),
    /// A Java class, named in quotes.
    Custom(String),
    /// Written and read only as a whole. Freezing does not change a value's encoding.
    Frozen(Box<Type>),
}

/// A reference to a user-defined type.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct UserType {
    pub keyspace: Option<String>,
    pub name: String,
}

/// Each scalar's name and protocol id. The first name of a type is the one it prints as.
static SCALARS: [(&str, Type, u16); 21] = [
    ("int", Type::Int, 0x09),
    ("text", Type::Text, 0x0D),
    ("bigint", Type::Bigint, 0x02),
    ("blob", Type::Blob, 0x03),
    ("timestamp", Type::Timestamp, 0x0B),
    ("uuid", Type::Uuid, 0x0C),
    ("ascii", Type::Ascii, 0x01),
    ("boolean", Type::Boolean, 0x04),
    ("counter", Type::Counter, 0x05),
    ("date", Type::Date, 0x11),
    ("decimal", Type::Decimal, 0x06),
    ("double", Type::Double, 0x07),
    ("duration", Type::Duration, 0x15),
    ("float", Type::Float, 0x08),
    ("inet", Type::Inet, 0x10),
    ("smallint", Type::Smallint, 0x13),
    ("time", Type::Time, 0x12),
    ("timeuuid", Type::Timeuuid, 0x0F),
    ("tinyint", Type::Tinyint, 0x14),
    ("varint", Type::Varint, 0x0E),
    ("varchar", Type::Text, 0x0D),
];

impl Type {
    pub(crate) fn scalar(name: &str) -> Option<Self> {
        SCALARS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)).map(|(_, ty, _)| ty.clone())
    }

    /// The type without its `frozen<…>`.
    #[inline]
    pub fn thawed(&self) -> &Self {
        let mut ty = self;
        while let Self::Frozen(inner) = ty {
            ty = inner;
        }
        ty
    }

    pub(crate) fn is_collection(&self) -> bool {
        matches!(self, Self::List(_) | Self::Set(_) | Self::Map(..))
    }

    /// Whether values are made of other values.
    pub(crate) fn is_composite(&self) -> bool {
        self.thawed().is_collection() || matches!(self.thawed(), Self::Tuple(_))
    }

    /// The types directly inside this one.
    fn parts(&self) -> Vec<&Self> {
        match self.thawed() {
            Self::List(element) | Self::Set(element) | Self::Vector(element, _) => vec![element],
            Self::Map(key, value) => vec![key, value],
            Self::Tuple(fields) => fields.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Durations have no order, so they cannot be part of any key.
    pub(crate) fn has_duration(&self) -> bool {
        *self == Self::Duration || self.parts().into_iter().any(Self::has_duration)
    }

    /// Checks that values of this type can be handled whole, and spells out every implied `frozen`.
    pub(crate) fn frozen(&self) -> Result<Self> {
        let boxed = |ty: &Self| ty.frozen().map(Box::new);
        let composite = match self.thawed() {
            _ if self.parts().contains(&&Self::Counter) => {
                return Err(invalid!("a counter must be a column of its own, not part of {self}"));
            }
            Self::Set(key) | Self::Map(key, _) if key.has_duration() => {
                return Err(invalid!("durations have no order, so {self} cannot be sorted; use a list"));
            }
            Self::List(element) => Self::List(boxed(element)?),
            Self::Set(element) => Self::Set(boxed(element)?),
            Self::Map(key, value) => Self::Map(boxed(key)?, boxed(value)?),
            Self::Tuple(fields) => Self::Tuple(fields.iter().map(Self::frozen).collect::<Result<_>>()?),
            Self::Vector(..) => return Err(unsupported!("vectors")),
            Self::Custom(_) => return Err(unsupported!("custom types")),
            Self::User(user) => {
                let hint = did_you_mean(&user.name, SCALARS.iter().map(|(name, ..)| *name));
                return Err(unsupported!("user-defined types, and {self} is not a built-in type{hint}"));
            }
            scalar => {
                require!(scalar == self, "only collections and tuples can be frozen, not {scalar}");
                return Ok(scalar.clone());
            }
        };
        Ok(Self::Frozen(Box::new(composite)))
    }

    /// Whether a value of type `other` can stand for one of this type as it is.
    pub(crate) fn accepts(&self, other: &Self) -> bool {
        use Type::*;
        self.thawed() == other.thawed()
            || matches!(
                (self, other),
                (Blob, _)
                    | (Text, Ascii)
                    | (Uuid, Timeuuid)
                    | (Varint, Int | Bigint | Timestamp)
                    | (Bigint, Timestamp)
                    | (Timestamp | Time, Bigint)
                    | (Date, Int)
            )
    }

    /// Appends the `[option]` that describes this type in version 4 of the native protocol.
    pub fn write_option(&self, out: &mut Vec<u8>) {
        let mut custom = |class: &str| {
            out.extend([0, 0]);
            out.extend((class.len() as u16).to_be_bytes());
            out.extend(class.as_bytes());
        };
        match self.thawed() {
            // Durations got an id of their own only in version 5.
            Self::Duration => return custom("org.apache.cassandra.db.marshal.DurationType"),
            Self::Custom(class) => return custom(class),
            // No column has these types, so all that can be said is that they are bytes.
            Self::Vector(..) | Self::User(_) => return custom("org.apache.cassandra.db.marshal.BytesType"),
            Self::List(_) => out.extend([0, 0x20]),
            Self::Map(..) => out.extend([0, 0x21]),
            Self::Set(_) => out.extend([0, 0x22]),
            Self::Tuple(fields) => {
                out.extend([0, 0x31]);
                out.extend((fields.len() as u16).to_be_bytes());
            }
            scalar => return out.extend(scalar.name_and_id().1.to_be_bytes()),
        }
        self.parts().into_iter().for_each(|part| part.write_option(out));
    }

    fn name_and_id(&self) -> (&'static str, u16) {
        let (name, _, id) = SCALARS.iter().find(|(_, ty, _)| ty == self).expect("every scalar is listed");
        (name, *id)
    }

    /// Roughly how many bytes a copy of this type takes on the heap.
    pub(crate) fn heap_size(&self) -> usize {
        self.parts().into_iter().map(|part| 2 * size_of::<Self>() + part.heap_size()).sum()
    }
}

/// The CQL spelling.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(element) => write!(f, "list<{element}>"),
            Self::Set(element) => write!(f, "set<{element}>"),
            Self::Map(key, value) => write!(f, "map<{key}, {value}>"),
            Self::Tuple(fields) => {
                write!(f, "tuple<{}>", fields.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Vector(element, dimensions) => write!(f, "vector<{element}, {dimensions}>"),
            Self::User(user) => match &user.keyspace {
                Some(keyspace) => write!(f, "{keyspace}.{}", user.name),
                None => f.write_str(&user.name),
            },
            Self::Custom(class) => write!(f, "'{}'", class.replace('\'', "''")),
            Self::Frozen(inner) => write!(f, "frozen<{inner}>"),
            scalar => f.write_str(scalar.name_and_id().0),
        }
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(cql: &str) -> Result<Self> {
        crate::syntax::parse_type(cql)
    }
}
