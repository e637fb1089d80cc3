//! Values as a shell prints them and a CSV file holds them: scalars bare, and
//! all else as CQL literals.

use crate::error::{Error, Result, excerpt, invalid};
use crate::expression::constant;
use crate::syntax::{parse_term, quote_name};
use crate::types::{Type, scalar};

/// Reads a value into native encoding. Space around anything but text is ignored.
/// What stands for null is the caller's choice.
pub fn from_text(ty: &Type, text: &str) -> Result<Vec<u8>> {
    match ty.thawed() {
        ty @ (Type::Text | Type::Ascii) => scalar::parse(ty, text),
        ty if !ty.is_composite() => scalar::parse(ty, text.trim()),
        ty => {
            let unreadable = |cause: &str| invalid!("'{}' is not a valid {ty}: {cause}", excerpt(text));
            let term = parse_term(text).map_err(|error| match error {
                Error::Syntax { message, .. } => unreadable(&message),
                other => other,
            })?;
            constant(&term, ty)?.ok_or_else(|| unreadable("expected a value"))
        }
    }
}

/// Writes a value so that [`from_text`] reads it back.
pub fn to_text(ty: &Type, bytes: &[u8]) -> Result<String> {
    let ty = ty.thawed();
    if !ty.is_composite() {
        return scalar::format(ty, bytes);
    }
    let mut items = Vec::new();
    ty.each_item(bytes, |ty, item| literal(ty, item).map(|item| items.push(item)))?;
    if let Type::User(user) = ty {
        for (item, name) in items.iter_mut().zip(&user.field_names) {
            *item = format!("{}: {item}", quote_name(name));
        }
    }
    let entries: Vec<_> = items.chunks(ty.items_per_entry()).map(|entry| entry.join(": ")).collect();
    let entries = entries.join(", ");
    Ok(match ty {
        Type::List(_) | Type::Vector(..) => format!("[{entries}]"),
        Type::Tuple(_) => format!("({entries})"),
        _ => format!("{{{entries}}}"),
    })
}

/// A value as a CQL constant.
pub(crate) fn literal(ty: &Type, value: Option<&[u8]>) -> Result<String> {
    let Some(bytes) = value else { return Ok("null".into()) };
    let text = to_text(ty, bytes)?;
    Ok(match ty {
        Type::Text | Type::Ascii | Type::Inet | Type::Timestamp | Type::Date | Type::Time => {
            format!("'{}'", text.replace('\'', "''"))
        }
        _ => text,
    })
}
