//! How the native protocol describes a type to drivers.

use super::Type;

fn put_string(out: &mut Vec<u8>, text: &str) {
    out.extend((text.len() as u16).to_be_bytes());
    out.extend(text.as_bytes());
}

impl Type {
    /// Appends the `[option]` that describes this type in the native protocol.
    pub fn write_option(&self, out: &mut Vec<u8>) {
        match self.thawed() {
            // Vectors have no id, and durations only from version 5 on. Drivers know both by class.
            ty @ (Self::Duration | Self::Custom(_) | Self::Vector(..)) => {
                out.extend([0, 0]);
                return put_string(out, &ty.class());
            }
            Self::User(user) => {
                out.extend([0, 0x30]);
                put_string(out, user.keyspace.as_deref().unwrap_or_default());
                put_string(out, &user.name);
                out.extend((user.fields.len() as u16).to_be_bytes());
                for (name, field) in user.field_names.iter().zip(&user.fields) {
                    put_string(out, name);
                    field.write_option(out);
                }
                return;
            }
            Self::List(_) => out.extend([0, 0x20]),
            Self::Map(..) => out.extend([0, 0x21]),
            Self::Set(_) => out.extend([0, 0x22]),
            Self::Tuple(fields) => {
                out.extend([0, 0x31]);
                out.extend((fields.len() as u16).to_be_bytes());
            }
            scalar => return out.extend(scalar.entry().2.to_be_bytes()),
        }
        self.parts().into_iter().for_each(|part| part.write_option(out));
    }

    /// The name of Cassandra's Java class for it, which drivers parse.
    pub(super) fn class(&self) -> String {
        let parts = || self.parts().into_iter().map(Self::class).collect::<Vec<_>>().join(",");
        let name = match self.thawed() {
            Self::Custom(class) => return class.clone(),
            Self::List(_) => format!("ListType({})", parts()),
            Self::Set(_) => format!("SetType({})", parts()),
            Self::Map(..) => format!("MapType({})", parts()),
            Self::Tuple(_) => format!("TupleType({})", parts()),
            Self::Vector(_, dimensions) => format!("VectorType({} , {dimensions})", parts()),
            Self::User(user) => {
                let field = |(name, ty): (_, &Self)| format!(",{}:{}", hex::encode(name), ty.class());
                let fields: String = user.field_names.iter().zip(&user.fields).map(field).collect();
                let keyspace = user.keyspace.as_deref().unwrap_or_default();
                format!("UserType({keyspace},{}{fields})", hex::encode(&user.name))
            }
            scalar => format!("{}Type", scalar.entry().3),
        };
        format!("org.apache.cassandra.db.marshal.{name}")
    }
}
