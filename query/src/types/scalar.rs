//! Scalars to and from text. CQL constants, CSV fields and JSON all come through
//! here, and whatever [`format`] writes, [`parse`] reads back as the same value.

use std::net::IpAddr;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Zero};
use uuid::Uuid;

use super::duration::Duration;
use super::wire::fixed;
use super::{Type, calendar};
use crate::error::{Error, Result, excerpt, invalid, require, unsupported};
use crate::limits;

pub fn parse(ty: &Type, text: &str) -> Result<Vec<u8>> {
    let expected = |form: &str| not_a(ty, text, form);
    let bytes = match ty {
        Type::Text | Type::Ascii => text.into(),
        Type::Tinyint => integer::<i8>(ty, text)?.to_be_bytes().into(),
        Type::Smallint => integer::<i16>(ty, text)?.to_be_bytes().into(),
        Type::Int => integer::<i32>(ty, text)?.to_be_bytes().into(),
        Type::Bigint | Type::Counter => integer::<i64>(ty, text)?.to_be_bytes().into(),
        Type::Float => text.parse::<f32>().map_err(|_| expected("a number"))?.to_be_bytes().into(),
        Type::Double => text.parse::<f64>().map_err(|_| expected("a number"))?.to_be_bytes().into(),
        Type::Varint => big::<BigInt>(text)?.ok_or_else(|| expected("a whole number"))?.to_signed_bytes_be(),
        Type::Decimal => encode_decimal(big(text)?.ok_or_else(|| expected("a number"))?)?,
        Type::Boolean => {
            let position = ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text));
            vec![position.ok_or_else(|| expected("true or false"))? as u8]
        }
        Type::Blob => {
            let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"));
            digits.and_then(|d| hex::decode(d).ok()).ok_or_else(|| expected("0x and pairs of hex digits"))?
        }
        Type::Uuid | Type::Timeuuid => {
            Uuid::try_parse(text).map_err(|_| expected("a UUID"))?.into_bytes().into()
        }
        Type::Inet => match text.parse::<IpAddr>().map_err(|_| expected("an IP address"))?.to_canonical() {
            IpAddr::V4(address) => address.octets().into(),
            IpAddr::V6(address) => address.octets().into(),
        },
        Type::Timestamp => {
            let form = "a real date and time such as 2024-02-29 13:45:00+0100, or milliseconds since 1970";
            calendar::parse_timestamp(text).ok_or_else(|| expected(form))?.to_be_bytes().into()
        }
        Type::Date => calendar::parse_date(text)
            .ok_or_else(|| expected("a real date such as 2024-02-29"))?
            .to_be_bytes()
            .into(),
        Type::Time => calendar::parse_time(text)
            .ok_or_else(|| expected("a time such as 13:45:00.5"))?
            .to_be_bytes()
            .into(),
        Type::Duration => {
            Duration::parse(text).ok_or_else(|| expected("units from large to small, as in 1d12h"))?.encode()
        }
        other => return Err(unsupported!("values of type {other}")),
    };
    ty.validate_scalar(&bytes).map(|()| bytes)
}

fn not_a(ty: &Type, text: &str, form: &str) -> Error {
    invalid!("'{}' is not a valid {ty}: expected {form}", excerpt(text))
}

fn integer<T: FromStr<Err = ParseIntError>>(ty: &Type, text: &str) -> Result<T> {
    text.parse().map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => {
            invalid!("{} is out of range for type {ty}, which has {} bits", excerpt(text), size_of::<T>() * 8)
        }
        _ => not_a(ty, text, "a whole number"),
    })
}

fn big<T: FromStr>(text: &str) -> Result<Option<T>> {
    require!(
        text.len() <= limits::NUMBER_DIGITS,
        "a number may have at most {} digits",
        limits::NUMBER_DIGITS
    );
    Ok(text.parse().ok().filter(|_| !text.contains('_')))
}

pub(super) fn encode_decimal(decimal: BigDecimal) -> Result<Vec<u8>> {
    let (unscaled, scale) = decimal.into_bigint_and_exponent();
    Ok([&check_scale(scale)?.to_be_bytes()[..], &unscaled.to_signed_bytes_be()].concat())
}

pub(super) fn check_scale(scale: i64) -> Result<i32> {
    let limit = limits::DECIMAL_SCALE;
    require!(scale.unsigned_abs() <= limit.into(), "a decimal's exponent must be within ±{limit}");
    Ok(scale as i32)
}

/// The empty value of any type is the empty text, except a blob's, which is `0x`.
pub fn format(ty: &Type, bytes: &[u8]) -> Result<String> {
    ty.validate_scalar(bytes)?;
    Ok(match ty {
        Type::Blob => format!("0x{}", hex::encode(bytes)),
        _ if bytes.is_empty() => String::new(),
        Type::Tinyint => i8::from_be_bytes(fixed(bytes)?).to_string(),
        Type::Smallint => i16::from_be_bytes(fixed(bytes)?).to_string(),
        Type::Int => i32::from_be_bytes(fixed(bytes)?).to_string(),
        Type::Bigint | Type::Counter => i64::from_be_bytes(fixed(bytes)?).to_string(),
        Type::Float => format!("{:?}", f32::from_be_bytes(fixed(bytes)?)).replace("inf", "Infinity"),
        Type::Double => format!("{:?}", f64::from_be_bytes(fixed(bytes)?)).replace("inf", "Infinity"),
        Type::Varint => BigInt::from_signed_bytes_be(bytes).to_string(),
        Type::Decimal => {
            let (unscaled, scale) =
                (BigInt::from_signed_bytes_be(&bytes[4..]), i32::from_be_bytes(fixed(&bytes[..4])?));
            match BigDecimal::new(unscaled, scale.into()) {
                decimal if (0..=40).contains(&scale) => decimal.to_plain_string(),
                // Scientific notation would lose the scale of a zero.
                decimal if decimal.is_zero() => format!("0e{}", -scale),
                decimal => decimal.to_scientific_notation(),
            }
        }
        Type::Boolean => (bytes != [0]).to_string(),
        Type::Uuid | Type::Timeuuid => Uuid::from_bytes(fixed(bytes)?).to_string(),
        Type::Inet if bytes.len() == 4 => IpAddr::from(fixed::<4>(bytes)?).to_string(),
        Type::Inet => IpAddr::from(fixed::<16>(bytes)?).to_string(),
        Type::Timestamp => calendar::format_timestamp(i64::from_be_bytes(fixed(bytes)?)),
        Type::Date => calendar::format_date(u32::from_be_bytes(fixed(bytes)?)),
        Type::Time => calendar::format_time(i64::from_be_bytes(fixed(bytes)?)),
        Type::Duration => Duration::decode(bytes)?.to_string(),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    })
}
