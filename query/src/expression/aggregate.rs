//! Folds many values into one, be they of the rows of a group or the elements of a collection.

use bigdecimal::{BigDecimal, RoundingMode};
use bincode::{Decode, Encode};

use crate::error::{Result, require};
use crate::types::number::{self, Number};
use crate::types::{Type, cells, order};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Count,
    Min,
    Max,
    Sum,
    Average,
}

impl Fold {
    pub fn find(name: &str) -> Option<Self> {
        Some(match name {
            "count" => Self::Count,
            "min" => Self::Min,
            "max" => Self::Max,
            "sum" => Self::Sum,
            "avg" => Self::Average,
            _ => return None,
        })
    }

    /// What it makes of values of type `ty`. `name` is what the statement calls it.
    pub fn result(self, ty: &Type, name: &str) -> Result<Type> {
        match self {
            Self::Count => return Ok(Type::Bigint),
            Self::Min | Self::Max => {}
            Self::Sum | Self::Average => require!(ty.is_number(), "{name}() takes numbers, not {ty}"),
        }
        Ok(ty.clone())
    }
}

/// A [`Fold`] under way. Nulls are not given to it.
#[derive(Debug)]
pub struct Accumulator<'t> {
    fold: Fold,
    ty: &'t Type,
    count: i64,
    /// The least or greatest value so far, and its encoding for order.
    best: Option<(order::Buffer, Vec<u8>)>,
    /// The sum; for the average of decimals, that average.
    total: Number,
    /// What adding floats has rounded away so far (Kahan).
    error: f64,
}

impl<'t> Accumulator<'t> {
    pub fn new(fold: Fold, ty: &'t Type) -> Self {
        Self { fold, ty, count: 0, best: None, total: Number::Integer(0), error: 0.0 }
    }

    pub fn add(&mut self, value: &[u8]) -> Result<()> {
        match self.fold {
            Fold::Count => self.count += 1,
            Fold::Min | Fold::Max => {
                let rank = cells::key_path(self.ty, value)?;
                let beats =
                    |best: &order::Buffer| if self.fold == Fold::Min { rank < *best } else { rank > *best };
                if self.best.as_ref().is_none_or(|(best, _)| beats(best)) {
                    self.best = Some((rank, value.into()));
                }
            }
            Fold::Sum | Fold::Average if value.is_empty() => {}
            Fold::Sum | Fold::Average => {
                self.count += 1;
                self.total = self.plus(Number::decode(self.ty, value)?)?;
            }
        }
        Ok(())
    }

    /// Roughly the bytes that it holds.
    pub fn size(&self) -> usize {
        self.best.as_ref().map_or(0, |(rank, value)| rank.len() + value.len())
    }

    fn plus(&mut self, number: Number) -> Result<Number> {
        match (&self.total, &number, self.fold) {
            (Number::Integer(total), Number::Integer(more), _)
                if let Some(sum) = total.checked_add(*more) =>
            {
                Ok(Number::Integer(sum))
            }
            (total, Number::Float(_) | Number::Double(_), _) => {
                let (total, more) = (total.double(), number.double() - self.error);
                let sum = total + more;
                self.error = if sum.is_finite() { (sum - total) - more } else { 0.0 };
                Ok(Number::Double(sum))
            }
            // As in Cassandra, the average has no more decimal places than the values have.
            (mean, Number::Decimal(_), Fold::Average) => {
                let gap = number.apply('-', mean, self.ty)?.decimal()?;
                let (count, scale) = (BigDecimal::from(self.count), gap.fractional_digit_count());
                let step = number::divide(&gap, &count, scale, RoundingMode::HalfEven);
                mean.apply('+', &Number::Decimal(step), self.ty)
            }
            (total, Number::Decimal(_), _) => total.apply('+', &number, self.ty),
            (total, ..) => total.apply('+', &number, &Type::Varint),
        }
    }

    pub fn finish(self) -> Result<Option<Vec<u8>>> {
        let total = match self.fold {
            Fold::Count => return Ok(Some(self.count.to_be_bytes().into())),
            Fold::Min | Fold::Max => return Ok(self.best.map(|(_, value)| value)),
            Fold::Average if self.count > 0 && *self.ty != Type::Decimal => {
                let wide = if matches!(self.total, Number::Double(_)) { Type::Double } else { Type::Varint };
                self.total.apply('/', &Number::Integer(self.count), &wide)?
            }
            Fold::Sum | Fold::Average => self.total,
        };
        total.encode(self.ty).map(Some)
    }
}

/// What an [`Accumulator`] holds, exactly, for another node to go on from.
#[derive(Debug, Encode, Decode)]
pub struct Subtotal {
    count: i64,
    best: Option<Vec<u8>>,
    total: (Type, Vec<u8>),
    error: f64,
}

impl Subtotal {
    pub fn size(&self) -> usize {
        self.best.as_ref().map_or(0, Vec::len) + self.total.1.len()
    }
}

impl<'t> Accumulator<'t> {
    pub fn subtotal(&self) -> Result<Subtotal> {
        let ty = match self.total {
            Number::Integer(_) => Type::Bigint,
            Number::Float(_) | Number::Double(_) => Type::Double,
            Number::Varint(_) => Type::Varint,
            Number::Decimal(_) => Type::Decimal,
        };
        let (best, total) = (self.best.as_ref().map(|(_, value)| value.clone()), self.total.encode(&ty)?);
        Ok(Subtotal { count: self.count, best, total: (ty, total), error: self.error })
    }

    pub fn resume(
        fold: Fold,
        ty: &'t Type,
        Subtotal { count, best, total, error }: Subtotal,
    ) -> Result<Self> {
        let mut resumed =
            Self { count, total: Number::decode(&total.0, &total.1)?, error, ..Self::new(fold, ty) };
        best.map_or(Ok(()), |best| resumed.add(&best)).map(|()| resumed)
    }
}
