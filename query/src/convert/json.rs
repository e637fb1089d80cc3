//! Values as JSON.
//!
//! Numbers that a double may not hold (`bigint`, `counter`, `varint`, `decimal`)
//! are strings, as are NaN and the infinities. Lists, sets, tuples and vectors are arrays.
//! User-defined values are objects, and so are maps, whose keys are the keys' JSON as text.

use serde_json::Value as Json;

use super::json_key;
use crate::error::{Result, excerpt, invalid, require};
use crate::limits;
use crate::types::{Type, scalar, wire};

/// A value in native encoding, or null, as JSON.
pub fn to_json(ty: &Type, value: Option<&[u8]>) -> Result<Json> {
    let (ty, Some(bytes)) = (ty.thawed(), value) else { return Ok(Json::Null) };
    if !ty.is_composite() {
        let text = scalar::format(ty, bytes)?;
        return Ok(match ty {
            Type::Boolean if !bytes.is_empty() => Json::Bool(bytes != [0]),
            Type::Tinyint | Type::Smallint | Type::Int | Type::Float | Type::Double => {
                text.parse().map_or(Json::String(text), Json::Number)
            }
            _ => Json::String(text),
        });
    }
    let mut items = Vec::new();
    ty.each_item(bytes, |ty, item| to_json(ty, item).map(|item| items.push(item)))?;
    if let Type::User(user) = ty {
        return Ok(Json::Object(user.field_names.iter().cloned().zip(items).collect()));
    }
    if !matches!(ty, Type::Map(..)) {
        return Ok(Json::Array(items));
    }
    let mut items = items.into_iter();
    let entries = std::iter::from_fn(|| match items.next()? {
        Json::String(key) => Some((key, items.next()?)),
        key => Some((key.to_string(), items.next()?)),
    });
    // A key inside a key has its quotes escaped again, which doubles them at each level.
    let entries = entries.map(|entry| limits::check_computed(entry.0.len()).map(|()| entry));
    entries.collect::<Result<_>>().map(Json::Object)
}

/// JSON as a value in native encoding, or `None` for null. Anything may be given as a string.
pub fn from_json(ty: &Type, json: &Json) -> Result<Option<Vec<u8>>> {
    use Type::*;
    let ty = ty.thawed();
    let items = match (json, ty) {
        (Json::Null, _) => return Ok(None),
        (Json::String(text), _) if !ty.is_composite() => return scalar::parse(ty, text).map(Some),
        (Json::String(text), _) => match parse_json(text)? {
            Json::String(_) => {
                return Err(invalid!("the JSON string {} does not fit type {ty}", excerpt(text)));
            }
            inner => return from_json(ty, &inner),
        },
        (Json::Bool(value), Boolean) => return Ok(Some(vec![u8::from(*value)])),
        (
            Json::Number(number),
            Tinyint | Smallint | Int | Bigint | Counter | Varint | Decimal | Float | Double | Timestamp
            | Date | Time,
        ) => return scalar::parse(ty, number.as_str()).map(Some),
        (Json::Array(items), List(element) | Set(element) | Vector(element, _)) => {
            items.iter().map(|item| from_json(element, item)).collect::<Result<Vec<_>>>()?
        }
        (Json::Array(items), Tuple(fields)) => {
            require!(items.len() == fields.len(), "{ty} has {} fields, not {}", fields.len(), items.len());
            fields.iter().zip(items).map(|(field, item)| from_json(field, item)).collect::<Result<_>>()?
        }
        (Json::Object(entries), Map(key_type, value_type)) => entries
            .iter()
            .flat_map(|(key, value)| {
                [from_json(key_type, &Json::String(key.clone())), from_json(value_type, value)]
            })
            .collect::<Result<_>>()?,
        (Json::Object(entries), User(user)) => {
            let mut items = vec![None; user.fields.len()];
            for (key, value) in entries {
                let index = user.position(key).or_else(|_| user.position(&json_key(key)))?;
                items[index] = from_json(&user.fields[index], value)?;
            }
            items
        }
        _ => return Err(invalid!("the JSON {} does not fit type {ty}", excerpt(&json.to_string()))),
    };
    wire::pack_checked(ty, &items).map(Some)
}

pub(crate) fn parse_json(text: &str) -> Result<Json> {
    text.parse().map_err(|error| invalid!("'{}' is not JSON: {error}", excerpt(text)))
}
