//! Values as Cassandra writes them for `SELECT JSON`, `to_json` and `CAST(… AS text)`.
//! Applications compare these texts, so the spacing and the forms of numbers are Java's.

use std::net::Ipv6Addr;

use serde_json::Value as Json;

use crate::error::Result;
use crate::limits;
use crate::syntax::quote_name;
use crate::types::number::Number;
use crate::types::{Type, scalar};

/// The name that a key of a JSON object stands for. As in CQL, case counts only in double quotes.
pub fn json_key(key: &str) -> String {
    match key.strip_prefix('"').and_then(|key| key.strip_suffix('"')) {
        Some(quoted) => quoted.into(),
        None => key.to_lowercase(),
    }
}

/// Appends the name of a member, so that [`json_key`] reads it back.
pub fn put_json_name(name: &str, out: &mut String) {
    put_string(if json_key(name) == name { name.into() } else { format!("\"{name}\"") }, out);
    out.push_str(": ");
}

fn put_string(text: String, out: &mut String) {
    out.push_str(&Json::String(text).to_string());
}

pub fn put_json(ty: &Type, value: Option<&[u8]>, out: &mut String) -> Result<()> {
    let (ty, Some(bytes)) = (ty.thawed(), value) else {
        out.push_str("null");
        return Ok(());
    };
    if !ty.is_composite() {
        match cast_to_text(ty, bytes)? {
            text if *ty == Type::Timestamp => put_string(text.replace('T', " "), out),
            text if text.is_empty() || !(ty.is_number() || *ty == Type::Boolean) => put_string(text, out),
            text if text.ends_with("NaN") || text.ends_with("Infinity") => out.push_str("null"),
            text => out.push_str(&text),
        }
        return Ok(());
    }
    let is_object = matches!(ty, Type::Map(..) | Type::User(_));
    out.push(if is_object { '{' } else { '[' });
    let mut index = 0;
    ty.each_item(bytes, |item_type, item| {
        let starts_entry = index % ty.items_per_entry() == 0;
        if starts_entry && index > 0 {
            out.push_str(", ");
        }
        if let Type::User(user) = ty {
            put_string(quote_name(&user.field_names[index]).into(), out);
            out.push_str(": ");
        }
        index += 1;
        let start = out.len();
        put_json(item_type, item, out)?;
        if starts_entry && matches!(ty, Type::Map(..)) {
            if !out[start..].starts_with('"') {
                put_string(out.split_off(start), out);
            }
            out.push_str(": ");
        }
        limits::check_computed(out.len())
    })?;
    out.push(if is_object { '}' } else { ']' });
    Ok(())
}

pub fn cast_to_text(ty: &Type, bytes: &[u8]) -> Result<String> {
    if let (Type::Inet, Ok(octets)) = (ty, <[u8; 16]>::try_from(bytes)) {
        return Ok(Ipv6Addr::from(octets).segments().map(|segment| format!("{segment:x}")).join(":"));
    }
    let text = scalar::format(ty, bytes)?;
    if bytes.is_empty() || !matches!(ty, Type::Float | Type::Double | Type::Decimal) {
        return Ok(text);
    }
    let Ok(decimal) = Number::decode(ty, bytes)?.decimal() else { return Ok(text) };
    let (unscaled, scale) =
        if *ty == Type::Decimal { decimal.clone() } else { decimal.normalized() }.into_bigint_and_exponent();
    let digits = unscaled.magnitude().to_string();
    let (exponent, (first, rest)) = (digits.len() as i64 - 1 - scale, digits.split_at(1));
    let sign = if text.starts_with('-') { "-" } else { "" };
    Ok(match ty {
        Type::Decimal if scale >= 0 && exponent >= -6 => decimal.to_plain_string(),
        Type::Decimal => {
            format!("{sign}{first}{}{rest}E{exponent:+}", if rest.is_empty() { "" } else { "." })
        }
        _ if (-3..7).contains(&exponent) => format!("{sign}{}", decimal.abs().to_plain_string()),
        _ => format!("{sign}{first}.{rest:0<1}E{exponent}"),
    })
}
