//! Encodes values so that byte order is CQL order, and decodes them again.
//!
//! This is the only definition of order in the crate, and it is a disk format:
//! a clustering key is its columns' encodings, one after another. No encoding
//! is a prefix of another of its type, and none begins with 0xFF, so
//! `prefix + [0xFF]` follows every key with that prefix.
//!
//! ```text
//! value:           EMPTY, or PRESENT | body         every bit flipped if descending
//! integers:        big-endian, sign flipped
//! floats:          as integers, negative ones with every bit flipped
//! text, blob:      bytes with 00 written 00 FF | 00 00
//! uuid:            version | time, or the other bits of the first half | second half
//! varint:          8000 + length, or 7FFF - length if negative | bytes
//! decimal:         sign | exponent i32 | digits | 00       flipped after the sign if negative
//! collection:      value… | END
//! vector:          value…
//! tuple:           value or NULL, for every field
//! user:            value or NULL, up to the last value | END     so that adding a field changes no key
//! ```
//!
//! Values that CQL holds equal get the same bytes, so the decimal 1.50 comes back as 1.5.

use bigdecimal::num_bigint::{BigInt, Sign};
use smallvec::SmallVec;

use super::{Type, wire};
use crate::error::{Error, Result, invalid};

pub type Buffer = SmallVec<[u8; 32]>;

const END: u8 = 0x08;
const NULL: u8 = 0x10;
const EMPTY: u8 = 0x20;
const PRESENT: u8 = 0x40;

/// Follows every key that starts with the bytes before it.
pub const AFTER: u8 = 0xFF;

/// Appends the encoding of a value that [`Type::normalize`] has passed.
#[inline]
pub fn encode(ty: &Type, value: &[u8], descending: bool, out: &mut Buffer) -> Result<()> {
    let start = out.len();
    encode_ascending(ty, value, out)?;
    if descending {
        flip(&mut out[start..]);
    }
    Ok(())
}

fn flip(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

fn encode_ascending(ty: &Type, value: &[u8], out: &mut Buffer) -> Result<()> {
    let Some(&first) = value.first() else {
        out.push(EMPTY);
        return Ok(());
    };
    out.push(PRESENT);
    let start = out.len();
    match ty.thawed() {
        Type::Tinyint | Type::Smallint | Type::Int | Type::Bigint | Type::Counter | Type::Timestamp => {
            out.extend_from_slice(value);
            out[start] ^= 0x80;
        }
        Type::Date | Type::Time => out.extend_from_slice(value),
        Type::Boolean => out.push(u8::from(first != 0)),
        // Every NaN is the same value, and the greatest.
        Type::Float if f32::from_be_bytes(wire::fixed(value)?).is_nan() => out.extend([0xFF, 0xC0, 0, 0]),
        Type::Double if f64::from_be_bytes(wire::fixed(value)?).is_nan() => {
            out.extend([0xFF, 0xF8, 0, 0, 0, 0, 0, 0])
        }
        Type::Float | Type::Double => {
            out.extend_from_slice(value);
            if first < 0x80 { out[start] ^= 0x80 } else { flip(&mut out[start..]) }
        }
        ty @ (Type::Uuid | Type::Timeuuid) => {
            let (high, low) = uuid::Uuid::from_bytes(wire::fixed(value)?).as_u64_pair();
            let high = match (high >> 12) & 0xF {
                1 => (high << 48) | ((high << 16) & 0xFFFF_0000_0000) | (high >> 32),
                version => (version << 60) | ((high >> 16) << 12) | (high & 0xFFF),
            };
            out.extend_from_slice(&high.to_be_bytes());
            out.extend_from_slice(&(low ^ low_half_mask(ty)).to_be_bytes());
        }
        Type::Varint => {
            let padding = value.windows(2).take_while(|pair| pair[0] == ((pair[1] as i8) >> 7) as u8).count();
            let length = (value.len() - padding) as u16;
            out.extend(if first < 0x80 { 0x8000 + length } else { 0x7FFF - length }.to_be_bytes());
            out.extend_from_slice(&value[padding..]);
        }
        Type::Decimal => encode_decimal(value, out)?,
        ty if ty.is_composite() => {
            let mut end = out.len();
            ty.each_item(value, |ty, item| {
                match item {
                    Some(item) => end = encode_ascending(ty, item, out).map(|()| out.len())?,
                    None => out.push(NULL),
                }
                Ok(())
            })?;
            if ty.is_multi_cell() {
                out.truncate(end);
                out.push(END);
            }
        }
        _ if !value.contains(&0) => {
            out.extend_from_slice(value);
            out.extend_from_slice(&[0, 0]);
        }
        _ => {
            for run in value.split_inclusive(|&byte| byte == 0) {
                out.extend_from_slice(run);
                out.extend(run.ends_with(&[0]).then_some(0xFF));
            }
            out.extend_from_slice(&[0, 0]);
        }
    }
    Ok(())
}

/// Cassandra compares the second half of a timeuuid as signed bytes, and of a uuid as unsigned.
fn low_half_mask(ty: &Type) -> u64 {
    if *ty == Type::Timeuuid { 0x8080_8080_8080_8080 } else { 0 }
}

fn encode_decimal(value: &[u8], out: &mut Buffer) -> Result<()> {
    let (scale, unscaled) = value.split_first_chunk().ok_or_else(damaged)?;
    let unscaled = BigInt::from_signed_bytes_be(unscaled);
    out.push(match unscaled.sign() {
        Sign::Minus => 0,
        Sign::NoSign => 1,
        Sign::Plus => 2,
    });
    if unscaled.sign() != Sign::NoSign {
        let start = out.len();
        let digits = unscaled.magnitude().to_string();
        let exponent = (digits.len() as i32).wrapping_sub(i32::from_be_bytes(*scale));
        out.extend((exponent ^ i32::MIN).to_be_bytes());
        out.extend_from_slice(digits.trim_end_matches('0').as_bytes());
        out.push(0);
        if unscaled.sign() == Sign::Minus {
            flip(&mut out[start..]);
        }
    }
    Ok(())
}

#[cold]
fn damaged() -> Error {
    invalid!("a clustering key does not fit the table's columns")
}

/// Takes one encoded value from the front of `key`, and appends it to `out` in native encoding.
#[inline]
pub fn decode(ty: &Type, key: &mut &[u8], descending: bool, out: &mut Vec<u8>) -> Result<()> {
    let mut decoder = Decoder { rest: key, mask: if descending { 0xFF } else { 0 } };
    decoder.value(ty, out).ok_or_else(damaged)?;
    *key = decoder.rest;
    Ok(())
}

struct Decoder<'a> {
    rest: &'a [u8],
    mask: u8,
}

impl Decoder<'_> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk::<N>()?;
        self.rest = rest;
        Some(bytes.map(|byte| byte ^ self.mask))
    }

    fn eat(&mut self, tag: u8) -> bool {
        self.rest.first() == Some(&(tag ^ self.mask)) && self.rest.split_off_first().is_some()
    }

    fn copy(&mut self, length: usize, out: &mut Vec<u8>) -> Option<()> {
        out.extend(self.rest.split_off(..length)?.iter().map(|byte| byte ^ self.mask));
        Some(())
    }

    /// Copies up to the next zero, and skips that.
    fn copy_run(&mut self, out: &mut Vec<u8>) -> Option<()> {
        self.copy(self.rest.iter().position(|&byte| byte == self.mask)?, out)?;
        self.eat(0).then_some(())
    }

    fn number<const N: usize>(&mut self, float: bool, out: &mut Vec<u8>) -> Option<()> {
        let mut bytes = self.array::<N>()?;
        if float && bytes[0] < 0x80 {
            flip(&mut bytes)
        } else {
            bytes[0] ^= 0x80
        }
        out.extend_from_slice(&bytes);
        Some(())
    }

    fn value(&mut self, ty: &Type, out: &mut Vec<u8>) -> Option<()> {
        if !self.eat(PRESENT) {
            return self.eat(EMPTY).then_some(());
        }
        match ty.thawed() {
            Type::Bigint | Type::Counter | Type::Timestamp => self.number::<8>(false, out),
            Type::Int => self.number::<4>(false, out),
            Type::Smallint => self.number::<2>(false, out),
            Type::Tinyint => self.number::<1>(false, out),
            Type::Float => self.number::<4>(true, out),
            Type::Double => self.number::<8>(true, out),
            Type::Boolean => self.copy(1, out),
            Type::Date => self.copy(4, out),
            Type::Time => self.copy(8, out),
            ty @ (Type::Uuid | Type::Timeuuid) => {
                let high = u64::from_be_bytes(self.array()?);
                let high = match high >> 60 {
                    1 => (high << 32) | ((high >> 16) & 0xFFFF_0000) | (high >> 48),
                    version => ((high >> 12) << 16) | (version << 12) | (high & 0xFFF),
                };
                let low = u64::from_be_bytes(self.array()?) ^ low_half_mask(ty);
                out.extend_from_slice(uuid::Uuid::from_u64_pair(high, low).as_bytes());
                Some(())
            }
            Type::Varint => {
                let header = u16::from_be_bytes(self.array()?);
                self.copy(header.checked_sub(0x8000).unwrap_or_else(|| 0x7FFF - header).into(), out)
            }
            Type::Decimal => self.decimal(out),
            Type::Tuple(fields) => fields.iter().try_for_each(|field| self.item(field, out)),
            Type::User(user) => {
                let mut ended = false;
                for field in &user.fields {
                    ended = ended || self.eat(END);
                    if ended { wire::put_item(out, None) } else { self.item(field, out)? }
                }
                (ended || self.eat(END)).then_some(())
            }
            Type::Vector(element, dimensions) => (0..*dimensions).try_for_each(|_| {
                let mut value = Vec::new();
                self.value(element, &mut value).map(|()| wire::put_dimension(out, element, &value))
            }),
            ty if ty.is_collection() => {
                let (start, mut items) = (out.len(), 0);
                out.extend([0; 4]);
                while !self.eat(END) {
                    self.item(ty.item(items)?, out)?;
                    items += 1;
                }
                out[start..start + 4].copy_from_slice(&((items / ty.items_per_entry()) as i32).to_be_bytes());
                Some(())
            }
            _ => loop {
                self.copy_run(out)?;
                if !self.eat(0xFF) {
                    return self.eat(0).then_some(());
                }
                out.push(0);
            },
        }
    }

    fn item(&mut self, ty: &Type, out: &mut Vec<u8>) -> Option<()> {
        if self.eat(NULL) {
            wire::put_item(out, None);
            return Some(());
        }
        wire::put_item_with(out, |out| self.value(ty, out))
    }

    fn decimal(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let (sign, flip) = match self.array()? {
            [0] => (Sign::Minus, 0xFF),
            [2] => (Sign::Plus, 0),
            _ => {
                out.extend([0; 5]);
                return Some(());
            }
        };
        self.mask ^= flip;
        let exponent = i32::from_be_bytes(self.array()?) ^ i32::MIN;
        let mut digits = Vec::new();
        self.copy_run(&mut digits)?;
        self.mask ^= flip;
        // People write 100, not 1E+2.
        if (digits.len() as i32..=40).contains(&exponent) {
            digits.resize(exponent as usize, b'0');
        }
        let magnitude = BigInt::parse_bytes(&digits, 10)?.into_parts().1;
        out.extend((digits.len() as i32).checked_sub(exponent)?.to_be_bytes());
        out.extend(BigInt::from_biguint(sign, magnitude).to_signed_bytes_be());
        Some(())
    }
}
