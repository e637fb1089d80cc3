//! A type's encoding in the schema and between nodes. A derived one would let a peer nest it without end.

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};

use super::{SCALARS, Type, UserType};
use crate::limits;

/// All but its parts, which follow.
#[derive(Encode, Decode)]
enum Head {
    /// By its protocol id.
    Scalar(u16),
    List,
    Set,
    Map,
    Tuple(u32),
    Vector(u16),
    User {
        keyspace: Option<String>,
        name: String,
        field_names: Vec<String>,
    },
    Custom(String),
    Frozen,
}

impl Encode for Type {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        let head = match self {
            Self::Frozen(inner) => return (Head::Frozen, inner).encode(encoder),
            Self::List(_) => Head::List,
            Self::Set(_) => Head::Set,
            Self::Map(..) => Head::Map,
            Self::Tuple(fields) => Head::Tuple(fields.len() as u32),
            Self::Vector(_, dimensions) => Head::Vector(*dimensions),
            Self::User(user) => {
                let UserType { keyspace, name, field_names, .. } = UserType::clone(user);
                Head::User { keyspace, name, field_names }
            }
            Self::Custom(class) => Head::Custom(class.clone()),
            scalar => Head::Scalar(scalar.entry().2),
        };
        head.encode(encoder)?;
        self.parts().into_iter().try_for_each(|part| part.encode(encoder))
    }
}

impl<C> Decode<C> for Type {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        // Each level may be frozen.
        decode_within(2 * limits::NESTING, decoder)
    }
}

bincode::impl_borrow_decode!(Type);

fn decode_within<D: Decoder>(depth: usize, decoder: &mut D) -> Result<Type, DecodeError> {
    let depth = depth.checked_sub(1).ok_or(DecodeError::Other("a type nests too deep"))?;
    let head = Head::decode(decoder)?;
    let mut part = || decode_within(depth, decoder);
    Ok(match head {
        Head::Scalar(id) => SCALARS
            .iter()
            .find(|entry| entry.2 == id)
            .ok_or(DecodeError::Other("a type is unknown"))?
            .1
            .clone(),
        Head::List => Type::List(part()?.into()),
        Head::Set => Type::Set(part()?.into()),
        Head::Map => Type::Map(part()?.into(), part()?.into()),
        Head::Tuple(count) => Type::Tuple((0..count).map(|_| part()).collect::<Result<_, _>>()?),
        Head::Vector(dimensions) => Type::Vector(part()?.into(), dimensions),
        Head::User { keyspace, name, field_names } => {
            let fields = field_names.iter().map(|_| part()).collect::<Result<_, _>>()?;
            Type::User(UserType { keyspace, name, field_names, fields }.into())
        }
        Head::Custom(class) => Type::Custom(class),
        Head::Frozen => Type::Frozen(part()?.into()),
    })
}
