//! CQL's types, and what can be done with a value given its type.
//!
//! A value is always its bytes in the native protocol's encoding, from the
//! socket to the disk and back. Nothing here builds a tree of values.

pub(crate) mod calendar;
pub(crate) mod cells;
mod codec;
pub(crate) mod counter;
mod declare;
pub(crate) mod duration;
mod normalize;
pub(crate) mod number;
mod option;
pub(crate) mod order;
pub(crate) mod scalar;
pub(crate) mod wire;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use bincode::{Decode, Encode};

pub(crate) use self::declare::UserTypes;
use crate::error::{Error, Result, did_you_mean, invalid};
use crate::syntax::quote_name;

#[derive(Clone, Debug, PartialEq, Eq)]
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
    User(Arc<UserType>),
    /// A Java class, named in quotes.
    Custom(String),
    /// Written and read only as a whole. Freezing does not change a value's encoding.
    Frozen(Box<Type>),
}

/// A user-defined type. As parsed it is only a name; a schema gives it its keyspace and fields.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct UserType {
    pub keyspace: Option<String>,
    pub name: String,
    pub field_names: Vec<String>,
    pub fields: Vec<Type>,
}

impl UserType {
    /// The number of the field `name`.
    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        self.field_names.iter().position(|field| field == name).ok_or_else(|| {
            let hint = did_you_mean(name, self.field_names.iter().map(String::as_str));
            invalid!("type {} has no field {name}{hint}", self.name)
        })
    }
}

/// Each scalar's name, protocol id and Java class. The first name of a type is the one it prints as.
static SCALARS: [(&str, Type, u16, &str); 21] = [
    ("int", Type::Int, 0x09, "Int32"),
    ("text", Type::Text, 0x0D, "UTF8"),
    ("bigint", Type::Bigint, 0x02, "Long"),
    ("blob", Type::Blob, 0x03, "Bytes"),
    ("timestamp", Type::Timestamp, 0x0B, "Timestamp"),
    ("uuid", Type::Uuid, 0x0C, "UUID"),
    ("ascii", Type::Ascii, 0x01, "Ascii"),
    ("boolean", Type::Boolean, 0x04, "Boolean"),
    ("counter", Type::Counter, 0x05, "CounterColumn"),
    ("date", Type::Date, 0x11, "SimpleDate"),
    ("decimal", Type::Decimal, 0x06, "Decimal"),
    ("double", Type::Double, 0x07, "Double"),
    ("duration", Type::Duration, 0x15, "Duration"),
    ("float", Type::Float, 0x08, "Float"),
    ("inet", Type::Inet, 0x10, "InetAddress"),
    ("smallint", Type::Smallint, 0x13, "Short"),
    ("time", Type::Time, 0x12, "Time"),
    ("timeuuid", Type::Timeuuid, 0x0F, "TimeUUID"),
    ("tinyint", Type::Tinyint, 0x14, "Byte"),
    ("varint", Type::Varint, 0x0E, "Integer"),
    ("varchar", Type::Text, 0x0D, "UTF8"),
];

impl Type {
    pub(crate) fn scalar(name: &str) -> Option<Self> {
        SCALARS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name)).map(|(_, ty, ..)| ty.clone())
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

    pub(crate) fn is_text(&self) -> bool {
        matches!(self, Self::Text | Self::Ascii)
    }

    pub(crate) fn is_collection(&self) -> bool {
        matches!(self, Self::List(_) | Self::Set(_) | Self::Map(..))
    }

    /// Whether a column of this type has a cell for each element or field.
    #[inline]
    pub(crate) fn is_multi_cell(&self) -> bool {
        self.is_collection() || matches!(self, Self::User(_))
    }

    /// Whether values are made of other values.
    #[inline]
    pub(crate) fn is_composite(&self) -> bool {
        use Type::*;
        matches!(self.thawed(), List(_) | Set(_) | Map(..) | Tuple(_) | User(_) | Vector(..))
    }

    /// The fields of a tuple or a user-defined type.
    pub(crate) fn fields(&self) -> Option<&[Self]> {
        match self.thawed() {
            Self::Tuple(fields) => Some(fields),
            Self::User(user) => Some(&user.fields),
            _ => None,
        }
    }

    /// The types directly inside this one.
    pub(crate) fn parts(&self) -> Vec<&Self> {
        match self.thawed() {
            Self::List(element) | Self::Set(element) | Self::Vector(element, _) => vec![element],
            Self::Map(key, value) => vec![key, value],
            _ => self.fields().unwrap_or_default().iter().collect(),
        }
    }

    /// Durations have no order, so they cannot be part of any key.
    pub(crate) fn has_duration(&self) -> bool {
        *self == Self::Duration || self.parts().into_iter().any(Self::has_duration)
    }

    /// Whether they differ only in what is frozen.
    fn is_like(&self, other: &Self) -> bool {
        let (parts, others) = (self.parts(), other.parts());
        let same_kind = match (self.thawed(), other.thawed()) {
            (Self::User(one), Self::User(other)) => one.name == other.name,
            (Self::Vector(_, one), Self::Vector(_, other)) => one == other,
            (one, other) => std::mem::discriminant(one) == std::mem::discriminant(other),
        };
        same_kind && parts.len() == others.len() && parts.iter().zip(others).all(|(a, b)| a.is_like(b))
    }

    /// Whether a value of type `other` can stand for one of this type as it is.
    pub(crate) fn accepts(&self, other: &Self) -> bool {
        use Type::*;
        self.is_like(other)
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

    /// Whether Cassandra could read a column of type `old` as one of this type.
    pub(crate) fn can_replace(&self, old: &Self) -> bool {
        self.accepts(old)
            && (self.is_multi_cell(), self.size_in_vector()) == (old.is_multi_cell(), old.size_in_vector())
    }

    fn entry(&self) -> &'static (&'static str, Type, u16, &'static str) {
        SCALARS.iter().find(|(_, ty, ..)| ty == self).expect("every scalar is listed")
    }

    /// Roughly how many bytes a copy of this type takes on the heap.
    pub(crate) fn heap_size(&self) -> usize {
        self.names_size()
            + self.parts().into_iter().map(|part| 2 * size_of::<Self>() + part.heap_size()).sum::<usize>()
    }

    fn names_size(&self) -> usize {
        let Self::User(user) = self.thawed() else { return 0 };
        user.name.len() + user.field_names.iter().map(String::len).sum::<usize>()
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
            Self::User(user) => f.write_str(&quote_name(&user.name)),
            Self::Custom(class) => write!(f, "'{}'", class.replace('\'', "''")),
            Self::Frozen(inner) => write!(f, "frozen<{inner}>"),
            scalar => f.write_str(scalar.entry().0),
        }
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(cql: &str) -> Result<Self> {
        crate::syntax::parse_type(cql)
    }
}
