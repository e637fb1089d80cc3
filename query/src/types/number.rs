//! Numbers of any type, for arithmetic, casts and sums. They round and overflow as Java's do.

use std::fmt::LowerExp;
use std::str::FromStr;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, FromPrimitive, RoundingMode, Signed, ToPrimitive, Zero};

use super::wire::fixed;
use super::{Type, scalar};
use crate::error::{Result, invalid, require};
use crate::limits;

/// The least and the most decimal places that a quotient is worked out to.
const QUOTIENT_SCALE: (i64, i64) = (32, 1000);

#[derive(Clone, Debug)]
pub enum Number {
    Integer(i64),
    Float(f32),
    Double(f64),
    Varint(BigInt),
    Decimal(BigDecimal),
}

impl Type {
    /// For a type of numbers: its size, and whether it has fractions.
    fn width(&self) -> Option<(usize, bool)> {
        Some(match self {
            Self::Tinyint => (1, false),
            Self::Smallint => (2, false),
            Self::Int | Self::Float => (4, *self == Self::Float),
            Self::Bigint | Self::Counter | Self::Double => (8, *self == Self::Double),
            Self::Varint | Self::Decimal => (usize::MAX, *self == Self::Decimal),
            _ => return None,
        })
    }

    pub(crate) fn is_number(&self) -> bool {
        self.width().is_some()
    }

    /// The type in which two numbers are added or multiplied.
    pub(crate) fn widest(&self, other: &Self) -> Option<Self> {
        use Type::*;
        let (left, right) = (self.width()?, other.width()?);
        let width = Some((left.0.max(right.0), left.1 || right.1));
        [Tinyint, Smallint, Int, Bigint, Varint, Float, Double, Decimal]
            .into_iter()
            .find(|ty| ty.width() == width)
    }
}

impl Number {
    /// `bytes` is not the empty value.
    pub fn decode(ty: &Type, bytes: &[u8]) -> Result<Self> {
        Ok(match ty {
            Type::Tinyint => Self::Integer(i8::from_be_bytes(fixed(bytes)?).into()),
            Type::Smallint => Self::Integer(i16::from_be_bytes(fixed(bytes)?).into()),
            Type::Int => Self::Integer(i32::from_be_bytes(fixed(bytes)?).into()),
            Type::Float => Self::Float(f32::from_be_bytes(fixed(bytes)?)),
            Type::Double => Self::Double(f64::from_be_bytes(fixed(bytes)?)),
            Type::Varint => Self::Varint(BigInt::from_signed_bytes_be(bytes)),
            Type::Decimal => {
                let (scale, unscaled) = bytes.split_at(bytes.len().min(4));
                let scale = i32::from_be_bytes(fixed(scale)?);
                Self::Decimal(BigDecimal::new(BigInt::from_signed_bytes_be(unscaled), scale.into()))
            }
            _ => Self::Integer(i64::from_be_bytes(fixed(bytes)?)),
        })
    }

    /// Converts it to any type of numbers. Fractions are cut off, and high bits dropped.
    pub fn encode(&self, ty: &Type) -> Result<Vec<u8>> {
        let bytes = match (ty, self) {
            (Type::Float, _) => self.float().to_be_bytes().into(),
            (Type::Double, _) => self.double().to_be_bytes().into(),
            (Type::Varint, _) => self.varint()?.to_signed_bytes_be(),
            (Type::Decimal, _) => scalar::encode_decimal(self.decimal()?)?,
            _ => {
                let size = ty.width().map_or(8, |(size, _)| size);
                let is_float = matches!(self, Self::Float(_) | Self::Double(_));
                let integer =
                    if is_float && size < 8 { (self.double() as i32).into() } else { self.integer()? };
                integer.to_be_bytes()[8 - size..].into()
            }
        };
        ty.validate_scalar(&bytes).map(|()| bytes)
    }

    fn integer(&self) -> Result<i64> {
        Ok(match self {
            Self::Integer(integer) => *integer,
            Self::Float(_) | Self::Double(_) => self.double() as i64,
            _ => (self.varint()? & BigInt::from(u64::MAX)).to_u64().unwrap_or_default() as i64,
        })
    }

    fn float(&self) -> f32 {
        if let Self::Integer(integer) = self { *integer as f32 } else { self.double() as f32 }
    }

    pub fn double(&self) -> f64 {
        match self {
            Self::Integer(integer) => *integer as f64,
            Self::Float(float) => (*float).into(),
            Self::Double(double) => *double,
            Self::Varint(varint) => varint.to_f64().unwrap_or(f64::NAN),
            Self::Decimal(decimal) => decimal.to_scientific_notation().parse().unwrap_or(f64::NAN),
        }
    }

    fn varint(&self) -> Result<BigInt> {
        Ok(match self {
            Self::Float(_) | Self::Double(_) => {
                BigInt::from_f64(self.double()).unwrap_or_else(|| (self.double() as i64).into())
            }
            _ => self.decimal()?.with_scale(0).into_bigint_and_exponent().0,
        })
    }

    pub fn decimal(&self) -> Result<BigDecimal> {
        match self {
            Self::Integer(integer) => Ok((*integer).into()),
            Self::Float(float) => as_printed(&shortest(*float)),
            Self::Double(double) => as_printed(&shortest(*double)),
            Self::Varint(varint) => Ok(varint.clone().into()),
            Self::Decimal(decimal) => Ok(decimal.clone()),
        }
    }

    /// What it counts as in arithmetic of type `ty`. Cassandra takes the small types to a decimal by way of a
    /// double, which sets the scale of the result. Here no digit is lost on that way.
    pub fn operand_of(self, ty: &Type) -> Result<Self> {
        Ok(match (&self, ty) {
            (Self::Integer(integer), Type::Decimal) => Self::Decimal(as_printed(&format!("{integer:e}"))?),
            (Self::Float(_), Type::Decimal) => Self::Double(self.double()),
            _ => self,
        })
    }

    /// `self operator other`, worked out in type `ty`.
    pub fn apply(&self, operator: char, other: &Self, ty: &Type) -> Result<Self> {
        macro_rules! apply {
            ($left:expr, $right:expr) => {
                match operator {
                    '+' => $left + $right,
                    '-' => $left - $right,
                    '*' => $left * $right,
                    '/' => $left / $right,
                    _ => $left % $right,
                }
            };
        }
        if matches!(operator, '/' | '%') && !matches!(ty, Type::Float | Type::Double) {
            require!(!other.decimal()?.is_zero(), "division by zero");
        }
        Ok(match ty {
            Type::Float => Self::Float(apply!(self.float(), other.float())),
            Type::Double => Self::Double(apply!(self.double(), other.double())),
            Type::Varint => Self::Varint(apply!(self.varint()?, other.varint()?)),
            Type::Decimal => Self::Decimal(decimal_arithmetic(self.decimal()?, operator, other.decimal()?)),
            _ => Self::Integer(apply!(i128::from(self.integer()?), i128::from(other.integer()?)) as i64),
        })
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Integer(integer) => Self::Integer(integer.wrapping_neg()),
            Self::Float(float) => Self::Float(-float),
            Self::Double(double) => Self::Double(-double),
            Self::Varint(varint) => Self::Varint(-varint),
            Self::Decimal(decimal) => Self::Decimal(-decimal),
        }
    }

    pub fn abs(self) -> Self {
        if self.double().is_sign_negative() { self.negated() } else { self }
    }

    pub fn rounded(self) -> Self {
        match self {
            Self::Float(float) => Self::Integer(((f64::from(float) + 0.5).floor() as i32).into()),
            Self::Double(double) => {
                Self::Integer(double.floor() as i64 + i64::from(double - double.floor() >= 0.5))
            }
            Self::Decimal(decimal) => Self::Decimal(decimal.with_scale_round(0, RoundingMode::HalfUp)),
            whole => whole,
        }
    }
}

/// The fewest digits that read back as this float. Of two that are as near, Java takes the even one.
fn shortest<F: LowerExp + FromStr + PartialEq>(float: F) -> String {
    let any = format!("{float:e}");
    let digits = any.bytes().take_while(|&byte| byte != b'e').filter(u8::is_ascii_digit).count();
    let even = format!("{float:.*e}", digits.saturating_sub(1));
    if even.parse().ok() == Some(float) { even } else { any }
}

/// A float with the decimal places that Java prints: one at least, in scientific notation if it is large or small.
fn as_printed(scientific: &str) -> Result<BigDecimal> {
    let decimal: BigDecimal =
        scientific.parse().map_err(|_| invalid!("{scientific} is not a finite number"))?;
    let scale = decimal.fractional_digit_count();
    let exponent = decimal.digits() as i64 - 1 - scale;
    Ok(decimal.with_scale(scale.max(if (-3..7).contains(&exponent) { 1 } else { 1 - exponent })))
}

fn decimal_arithmetic(left: BigDecimal, operator: char, right: BigDecimal) -> BigDecimal {
    let (left_scale, right_scale) = (left.fractional_digit_count(), right.fractional_digit_count());
    // The library's operators choose their own scale when an operand is 0 or 1.
    let (result, scale) = match operator {
        '+' => (left + right, left_scale.max(right_scale)),
        '-' => (left - right, left_scale.max(right_scale)),
        '*' => (left * right, left_scale + right_scale),
        '%' => {
            let times = divide(&left, &right, 0, RoundingMode::Down).normalized();
            let scale =
                if times.is_zero() { left_scale } else { times.fractional_digit_count() + right_scale };
            (left % right, scale.max(left_scale))
        }
        _ => {
            let (least, most) = QUOTIENT_SCALE;
            let magnitude = (left.digits() as i64 - left_scale) - (right.digits() as i64 - right_scale);
            let scale = (least - magnitude).max(left_scale).max(right_scale).clamp(least, most);
            return divide(&left, &right, scale, RoundingMode::HalfUp).normalized();
        }
    };
    let result = result.with_scale(scale);
    let most = limits::NUMBER_DIGITS as u64;
    if result.digits() > most { result.with_prec(most) } else { result }
}

/// The quotient with `scale` decimal places. `right` is not zero.
pub fn divide(left: &BigDecimal, right: &BigDecimal, scale: i64, rounding: RoundingMode) -> BigDecimal {
    let common = left.fractional_digit_count().max(right.fractional_digit_count() + scale + 1);
    let unscaled = |number: &BigDecimal, scale| number.with_scale(scale).into_bigint_and_exponent().0;
    let (left, right) = (unscaled(left, common), unscaled(right, common - scale - 1));
    // One more digit, and a last one that tells a tie from what lies just beyond it.
    let beyond = (&left % &right).signum() * right.signum();
    BigDecimal::new(left / right * 10 + beyond, scale + 2).with_scale_round(scale, rounding)
}
