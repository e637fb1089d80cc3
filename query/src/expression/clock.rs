//! Functions of time: conversions between its types, and arithmetic with durations. All is in UTC.

use jiff::Span;
use jiff::civil::DateTime;
use uuid::Uuid;

use crate::error::{Error, Result, invalid, require};
use crate::types::Type;
use crate::types::calendar::{self, DAY_MILLIS, EPOCH_DAY};
use crate::types::duration::Duration;
use crate::types::wire::fixed;

/// A timeuuid counts ticks of 100 ns from 1582-10-15. This is the count at 1970-01-01.
const EPOCH_TICKS: i64 = 0x01B2_1DD2_1381_4000;
const TICKS_PER_MILLI: i64 = 10_000;
const NANOS_PER_MILLI: i64 = 1_000_000;

/// The timeuuid at `ticks` after 1970, or the nearest one if that is outside the years 1582 to 5236.
pub fn timeuuid(ticks: i128, low: u64) -> Vec<u8> {
    let ticks = (ticks + i128::from(EPOCH_TICKS)).clamp(0, (1 << 60) - 1) as u64;
    let high = (ticks << 32) | ((ticks >> 16) & 0xFFFF_0000) | 0x1000 | (ticks >> 48);
    Uuid::from_u64_pair(high, low).into_bytes().into()
}

/// The least or greatest timeuuid of a millisecond.
pub fn timeuuid_bound(millis: i64, greatest: bool) -> Vec<u8> {
    let ticks = i128::from(millis) * i128::from(TICKS_PER_MILLI);
    match greatest {
        true => timeuuid(ticks + i128::from(TICKS_PER_MILLI) - 1, 0x7F7F_7F7F_7F7F_7F7F),
        false => timeuuid(ticks, 0x8080_8080_8080_8080),
    }
}

pub fn to_millis(ty: &Type, value: &[u8]) -> Result<i64> {
    Ok(match ty {
        Type::Date => (i64::from(u32::from_be_bytes(fixed(value)?)) - EPOCH_DAY) * DAY_MILLIS,
        Type::Timeuuid => {
            let (low, middle, high, _) = Uuid::from_bytes(fixed(value)?).as_fields();
            let ticks = i64::from(high & 0xFFF) << 48 | i64::from(middle) << 32 | i64::from(low);
            (ticks - EPOCH_TICKS).div_euclid(TICKS_PER_MILLI)
        }
        _ => i64::from_be_bytes(fixed(value)?),
    })
}

pub fn from_millis(ty: &Type, millis: i64) -> Result<Vec<u8>> {
    Ok(match ty {
        Type::Date => {
            let day = u32::try_from(millis.div_euclid(DAY_MILLIS) + EPOCH_DAY);
            day.map_err(|_| invalid!("the timestamp {millis} is out of range for a date"))?
                .to_be_bytes()
                .into()
        }
        Type::Time => (millis.rem_euclid(DAY_MILLIS) * NANOS_PER_MILLI).to_be_bytes().into(),
        _ => millis.to_be_bytes().into(),
    })
}

fn out_of_range() -> Error {
    invalid!("the time is out of range; months can be counted only in the years 0 to 9999")
}

fn civil(millis: i64) -> Result<DateTime> {
    calendar::from_millis(millis).ok_or_else(out_of_range)
}

/// `millis` plus `times` the duration.
fn add(millis: i64, Duration([months, days, nanos]): Duration, times: i64) -> Result<i64> {
    let mut start = millis;
    if months != 0 {
        let span = Span::new().try_months(months.saturating_mul(times)).map_err(|_| out_of_range())?;
        start = calendar::to_millis(civil(millis)?.checked_add(span).map_err(|_| out_of_range())?);
    }
    let step = i128::from(days * DAY_MILLIS + nanos / NANOS_PER_MILLI);
    (i128::from(start) + step * i128::from(times)).try_into().map_err(|_| out_of_range())
}

/// A duration must be no finer than the type that it is applied to.
fn duration_for(ty: &Type, bytes: &[u8]) -> Result<Duration> {
    let duration @ Duration([months, days, nanos]) = Duration::decode(bytes)?;
    let (fits, rule) = match ty {
        Type::Date => (nanos == 0, "whole days"),
        Type::Time => (months == 0 && days == 0 && nanos <= DAY_MILLIS * NANOS_PER_MILLI, "at most 24h"),
        _ => (nanos % NANOS_PER_MILLI == 0, "whole milliseconds"),
    };
    require!(fits, "a duration for a {ty} must be {rule}, and {duration} is not");
    Ok(duration)
}

/// Moves a timestamp or date by a duration, `times` being 1 or -1.
pub fn shift(ty: &Type, value: &[u8], duration: &[u8], times: i64) -> Result<Vec<u8>> {
    from_millis(ty, add(to_millis(ty, value)?, duration_for(ty, duration)?, times)?)
}

/// The type that [`floor`] gives, and that its start has.
pub fn floor_type(ty: &Type) -> Type {
    if *ty == Type::Timeuuid { Type::Timestamp } else { ty.clone() }
}

/// The last whole number of durations after `start`, or after 1970, that is not past `value`.
pub fn floor(ty: &Type, value: &[u8], duration: &[u8], start: Option<&[u8]>) -> Result<Vec<u8>> {
    let (duration @ Duration([months, days, nanos]), result) = (duration_for(ty, duration)?, floor_type(ty));
    let (time, start) = (to_millis(ty, value)?, start.map_or(Ok(0), |start| to_millis(&result, start))?);
    require!(
        duration.0.iter().all(|&part| part >= 0),
        "floor() cannot take the negative duration {duration}"
    );
    require!(start <= time, "floor() cannot start after the time that it rounds");
    if *ty == Type::Time {
        return Ok((time - time.checked_rem(nanos).unwrap_or(0)).to_be_bytes().into());
    }
    if months == 0 {
        let step = (days * DAY_MILLIS + nanos / NANOS_PER_MILLI) as u64;
        return from_millis(&result, time - time.abs_diff(start).checked_rem(step).unwrap_or(0) as i64);
    }
    let month = |millis| civil(millis).map(|at| i64::from(at.year()) * 12 + i64::from(at.month()));
    let (mut reached, mut passed) = (0, (month(time)? - month(start)?) / months + 1);
    while passed - reached > 1 {
        let middle = (reached + passed) / 2;
        if add(start, duration, middle).is_ok_and(|at| at <= time) {
            reached = middle
        } else {
            passed = middle
        }
    }
    from_millis(&result, add(start, duration, reached)?)
}
