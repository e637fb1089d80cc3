//! Names the driver's column types as the query engine does, so that the shell reads and
//! prints values with the server's own code and the driver only carries their bytes.

use gyre_query::{Type, UserType};
use scylla::deserialize::row::ColumnIterator;
use scylla::frame::response::result::{CollectionType, ColumnType, NativeType};
use scylla::response::query_result::{ColumnSpecs, QueryRowsResult};

use crate::client::ClientError;

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub ty: Type,
}

impl Column {
    pub fn all(specs: ColumnSpecs) -> Vec<Column> {
        specs.iter().map(|spec| Column { name: spec.name().into(), ty: convert(spec.typ()) }).collect()
    }

    pub fn is_text(&self) -> bool {
        matches!(self.ty, Type::Text | Type::Ascii)
    }

    pub fn has_fraction(&self) -> bool {
        matches!(self.ty, Type::Float | Type::Double | Type::Decimal)
    }

    pub fn is_number(&self) -> bool {
        use Type::*;
        self.has_fraction() || matches!(self.ty, Tinyint | Smallint | Int | Bigint | Varint | Counter)
    }
}

/// Passes on the bytes of each row's values, without copying them.
pub fn each_row<E: From<ClientError>>(
    page: &QueryRowsResult,
    mut take: impl FnMut(&[Option<&[u8]>]) -> Result<(), E>,
) -> Result<(), E> {
    let mut values = Vec::new();
    for row in page.rows::<ColumnIterator>().map_err(ClientError::answer)? {
        values.clear();
        for value in row.map_err(ClientError::answer)? {
            values.push(value.map_err(ClientError::answer)?.slice.map(|slice| slice.as_slice()));
        }
        take(&values)?;
    }
    Ok(())
}

/// A type that the engine cannot read is shown as its bytes.
fn convert(ty: &ColumnType) -> Type {
    let boxed = |ty| Box::new(convert(ty));
    match ty {
        ColumnType::Native(native) => scalar(native),
        ColumnType::Collection { typ: CollectionType::List(element), .. } => Type::List(boxed(element)),
        ColumnType::Collection { typ: CollectionType::Set(element), .. } => Type::Set(boxed(element)),
        ColumnType::Collection { typ: CollectionType::Map(key, value), .. } => {
            Type::Map(boxed(key), boxed(value))
        }
        ColumnType::Tuple(fields) => Type::Tuple(fields.iter().map(convert).collect()),
        ColumnType::Vector { typ, dimensions } => Type::Vector(boxed(typ), *dimensions),
        ColumnType::UserDefinedType { definition, .. } => {
            let fields = definition.field_types.iter().map(|(name, ty)| (name.to_string(), convert(ty)));
            let (field_names, fields) = fields.unzip();
            Type::User(
                UserType { keyspace: None, name: definition.name.to_string(), field_names, fields }.into(),
            )
        }
        _ => Type::Blob,
    }
}

fn scalar(ty: &NativeType) -> Type {
    match ty {
        NativeType::Ascii => Type::Ascii,
        NativeType::BigInt => Type::Bigint,
        NativeType::Boolean => Type::Boolean,
        NativeType::Counter => Type::Counter,
        NativeType::Date => Type::Date,
        NativeType::Decimal => Type::Decimal,
        NativeType::Double => Type::Double,
        NativeType::Duration => Type::Duration,
        NativeType::Float => Type::Float,
        NativeType::Inet => Type::Inet,
        NativeType::Int => Type::Int,
        NativeType::SmallInt => Type::Smallint,
        NativeType::Text => Type::Text,
        NativeType::Time => Type::Time,
        NativeType::Timestamp => Type::Timestamp,
        NativeType::Timeuuid => Type::Timeuuid,
        NativeType::TinyInt => Type::Tinyint,
        NativeType::Uuid => Type::Uuid,
        NativeType::Varint => Type::Varint,
        _ => Type::Blob,
    }
}
