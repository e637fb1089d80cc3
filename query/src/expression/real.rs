//! `exp`, `log` and `log10`. Of a `varint` or `decimal` they are right to as many digits as it has, and at least 32.

use std::num::NonZeroU64;

use bigdecimal::{BigDecimal, One, RoundingMode, Signed, Zero};

use crate::error::{Result, require};
use crate::types::number::{Number, divide};

const LEAST_DIGITS: u64 = 32;
/// The work grows faster than the square of the digits.
const MOST_DIGITS: u64 = 200;
/// The result then has about as many digits as a number may have.
const GREATEST_EXPONENT: i64 = 20_000;
/// Decimal places beyond those that are kept, which take the errors of rounding.
const SPARE_PLACES: i64 = 20;

#[derive(Clone, Copy, Debug)]
pub enum Real {
    Exp,
    Log,
    Log10,
}

impl Real {
    pub fn apply(self, number: &Number) -> Result<Number> {
        if !matches!(number, Number::Varint(_) | Number::Decimal(_)) {
            return Ok(Number::Double([f64::exp, f64::ln, f64::log10][self as usize](number.double())));
        }
        let x = number.decimal()?;
        let digits = x.digits().max(LEAST_DIGITS);
        require!(
            digits <= MOST_DIGITS,
            "exp() and log() take at most {MOST_DIGITS} digits; cast it to double"
        );
        // Near 1, a logarithm begins with as many zeros as its argument has digits.
        let places = 2 * digits as i64 + SPARE_PLACES;
        let result = match self {
            Self::Exp => {
                require!(x.abs() <= GREATEST_EXPONENT, "exp() takes numbers within ±{GREATEST_EXPONENT}");
                if x.is_zero() {
                    return Ok(Number::Decimal(BigDecimal::one()));
                }
                exp(&x, places)
            }
            Self::Log | Self::Log10 => {
                require!(x.is_positive(), "only a number above zero has a logarithm");
                if x == 1 {
                    return Ok(Number::Decimal(BigDecimal::zero()));
                }
                let (tens, ln_10) =
                    (x.digits() as i64 - 1 - x.fractional_digit_count(), ln(&10.into(), places));
                let ln_x = ln(&(x * BigDecimal::new(1.into(), tens)), places) + &ln_10 * tens;
                if let Self::Log = self { ln_x } else { quotient(&ln_x, &ln_10, places) }
            }
        };
        let digits = NonZeroU64::new(digits).expect("there are at least 32");
        Ok(Number::Decimal(result.with_precision_round(digits, RoundingMode::HalfEven)))
    }
}

fn quotient(left: &BigDecimal, right: &BigDecimal, places: i64) -> BigDecimal {
    divide(left, right, places, RoundingMode::Down)
}

/// Taylor's series for a small part of `x`, squared until it is that of all.
fn exp(x: &BigDecimal, places: i64) -> BigDecimal {
    const HALVINGS: u32 = 24;
    let part = quotient(x, &(1 << HALVINGS).into(), places);
    let terms = (1..).scan(BigDecimal::one(), |term, n: i64| {
        *term = quotient(&(&*term * &part), &n.into(), places);
        Some(term.clone()).filter(|term| !term.is_zero())
    });
    (0..HALVINGS).fold(terms.sum::<BigDecimal>() + 1, |power, _| power.square().with_prec(places as u64))
}

/// Halley's method, for `x` from 1 to 10. Each step triples the digits that are right.
fn ln(x: &BigDecimal, places: i64) -> BigDecimal {
    let guess = Number::Double(Number::Decimal(x.clone()).double().ln()).decimal().unwrap_or_default();
    (0..=(places / 14).ilog(3)).fold(guess, |y, _| {
        let power = exp(&y, places);
        y + quotient(&(x - &power), &(x + &power), places).double()
    })
}
