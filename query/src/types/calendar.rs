//! Dates, times and timestamps as text. A timestamp without a zone is in UTC.
//!
//! Outside the years 0 to 9999 a value is written as its number, which reads back the same.

use std::sync::LazyLock;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZoneDatabase};

const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);

static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// A `date` counts days, with this number for 1970-01-01.
pub const EPOCH_DAY: i64 = 1 << 31;
pub const DAY_MILLIS: i64 = 86_400_000;

pub fn to_millis(moment: DateTime) -> i64 {
    moment.duration_since(EPOCH).as_nanos().div_euclid(1_000_000) as i64
}

pub fn from_millis(millis: i64) -> Option<DateTime> {
    EPOCH.checked_add(SignedDuration::from_millis(millis)).ok().filter(|moment| moment.year() >= 0)
}

/// Takes `y-m-d` from the front.
fn take_date(text: &str) -> Option<(Date, &str)> {
    let (year, rest) = text.split_once('-')?;
    let (month, rest) = rest.split_once('-')?;
    let (day, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
    Some((Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()?, rest))
}

/// Reads `h:m[:s[.fraction]]`.
fn clock(text: &str) -> Option<Time> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let mut fields = whole.split(':').map(|field| field.parse::<i8>().ok());
    let (hour, minute, second) = (fields.next()??, fields.next()??, fields.next().unwrap_or(Some(0))?);
    let scale = 10i32.pow(9usize.checked_sub(fraction.len())? as u32);
    let nanos = fraction.parse::<i32>().ok()? * scale;
    Time::new(hour, minute, second, nanos).ok().filter(|_| fields.next().is_none())
}

/// Reads `Z`, `UTC`, `+02`, `+0200` or `GMT+02:00`, as minutes east of UTC.
fn zone_minutes(zone: &str) -> Option<i64> {
    let offset = ["UTC", "GMT", "Z"].iter().find_map(|name| zone.strip_prefix(name)).unwrap_or(zone);
    let (sign, digits) = match offset.split_at_checked(1) {
        Some(("+", digits)) => (1, digits),
        Some(("-", digits)) => (-1, digits),
        _ => return offset.is_empty().then_some(0),
    };
    let (hours, minutes) = digits.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { "00" } else { minutes.strip_prefix(':').unwrap_or(minutes) };
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    (hours <= 18 && minutes < 60).then_some(sign * (i64::from(hours) * 60 + i64::from(minutes)))
}

/// What Cassandra takes these abbreviations for. In both of a pair, the date tells whether it is summer.
const ABBREVIATIONS: [([&str; 2], &str); 5] = [
    (["EST", "EDT"], "America/New_York"),
    (["CST", "CDT"], "America/Chicago"),
    (["MST", "MDT"], "America/Denver"),
    (["PST", "PDT"], "America/Los_Angeles"),
    (["CET", "CEST"], "Europe/Paris"),
];

/// How far east of UTC a zone is, which may also be named, as in `Europe/Paris`. A time that the clocks skip or
/// repeat has the offset from before the change.
fn zone_millis(zone: &str, at: DateTime) -> Option<i64> {
    if let Some(minutes) = zone_minutes(zone) {
        return Some(minutes * 60_000);
    }
    let name = ABBREVIATIONS.iter().find(|(short, _)| short.contains(&zone)).map_or(zone, |(_, name)| name);
    let (AmbiguousOffset::Unambiguous { offset }
    | AmbiguousOffset::Gap { before: offset, .. }
    | AmbiguousOffset::Fold { before: offset, .. }) =
        ZONES.get(name).ok()?.to_ambiguous_timestamp(at).offset();
    Some(i64::from(offset.seconds()) * 1000)
}

pub fn parse_timestamp(text: &str) -> Option<i64> {
    if let Ok(millis) = text.parse() {
        return Some(millis);
    }
    let (date, rest) = take_date(text)?;
    let rest = rest.strip_prefix([' ', 'T']).unwrap_or(rest);
    let (time, zone) =
        rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(rest.len()));
    let local = match time {
        "" => date.into(),
        "24:00" | "24:00:00" | "24:00:00.000" => date.tomorrow().ok()?.into(),
        _ => date.to_datetime(clock(time)?),
    };
    Some(to_millis(local) - zone_millis(zone.trim_start(), local)?)
}

pub fn parse_date(text: &str) -> Option<u32> {
    text.parse().ok().or_else(|| {
        let (date, _) = take_date(text).filter(|(_, rest)| rest.is_empty())?;
        Some((to_millis(date.into()) / DAY_MILLIS + EPOCH_DAY) as u32)
    })
}

pub fn parse_time(text: &str) -> Option<i64> {
    let nanos = text
        .parse()
        .ok()
        .or_else(|| Some(clock(text)?.duration_since(Time::midnight()).as_nanos() as i64))?;
    (0..DAY_MILLIS * 1_000_000).contains(&nanos).then_some(nanos)
}

/// RFC 3339, in UTC.
pub fn format_timestamp(millis: i64) -> String {
    from_millis(millis).map_or_else(|| millis.to_string(), |moment| format!("{moment:.3}Z"))
}

pub fn format_date(day: u32) -> String {
    from_millis((i64::from(day) - EPOCH_DAY) * DAY_MILLIS)
        .map_or_else(|| day.to_string(), |m| m.date().to_string())
}

pub fn format_time(nanos: i64) -> String {
    let time = Time::midnight().checked_add(SignedDuration::from_nanos(nanos));
    time.map_or_else(|_| nanos.to_string(), |time| format!("{time:.9}"))
}
