//! Dates and times as people and spreadsheets spell them, beyond the forms that CQL knows.
//!
//! A spelling that can mean only one day is read. Any other is refused with the option that settles it.

use gyre_query::{Type, from_text};
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::CopyOptions;

/// The DATETIMEFORMAT of plain numbers.
pub const MILLISECONDS: &str = "milliseconds";
const DAY_MILLIS: i64 = 86_400_000;
/// The `date` of 1970-01-01.
const EPOCH_DAY: i64 = 1 << 31;
const EPOCH: DateTime = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// In days since 1970. CQL writes what lies outside them as a number.
const YEARS_0_TO_9999: std::ops::RangeInclusive<i64> = -719_528..=2_932_896;
/// Each begins with the year or names the month.
const UNMISTAKABLE: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%B-%Y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%B %d %Y",
    "%b %d %Y",
];

#[derive(Debug, thiserror::Error)]
pub enum DateError {
    #[error(
        "'{text}' does not say which is the day and which the month; add {option} = '{day_first}' or '{month_first}'"
    )]
    Order { text: String, option: &'static str, day_first: String, month_first: String },
    #[error(
        "the number {0} could mean several days. Add DATETIMEFORMAT = 'milliseconds', '%s' for seconds, or a \
         pattern such as '%Y%m%d'; from a spreadsheet, save the column as dates"
    )]
    Number(String),
    #[error(
        "the number {0} is no likely date. Add DATEFORMAT = '%Y%m%d' or '%s' if it is one of those; from a \
         spreadsheet, save the column as dates. CQL's own count of days is written +{0}"
    )]
    Days(String),
    #[error("'{text}' does not fit {option} = '{format}': {cause}")]
    Format { text: String, option: &'static str, format: String, cause: jiff::Error },
    #[error("the number {0} could mean several times of day; write it with colons, as in 13:45")]
    Clock(String),
    #[error(
        "'{text}' has a year of under four digits, which {option} = '{format}' needs; %y is a year of two"
    )]
    ShortYear { text: String, option: &'static str, format: String },
    #[error("'{0}' has a time of day, which a date cannot hold")]
    NotMidnight(String),
    #[error("{0}. For another spelling, add {1}")]
    Unknown(gyre_query::Error, &'static str),
    #[error(transparent)]
    Value(#[from] gyre_query::Error),
}

pub fn is_format(format: &str) -> bool {
    format.contains('%') && strtime::format(format, Timestamp::UNIX_EPOCH).is_ok()
}

/// `ty` is a timestamp, a date or a time.
pub fn read(ty: &Type, text: &str, options: &CopyOptions) -> Result<Vec<u8>, DateError> {
    let datetime_format = options.datetime_format.as_deref();
    match (ty, datetime_format, options.date_format.as_deref()) {
        (Type::Time, ..) if text.trim().parse::<i64>().is_ok() => Err(DateError::Clock(text.trim().into())),
        // The next two are how an export spells what no pattern can.
        (Type::Timestamp, ..) if text.strip_suffix("ms").is_some_and(|it| it.parse::<i64>().is_ok()) => {
            Ok(from_text(ty, text.trim_end_matches("ms"))?)
        }
        (Type::Date, ..) if text.starts_with('+') && text.parse::<u32>().is_ok() => Ok(from_text(ty, text)?),
        (Type::Time, ..) => Ok(from_text(ty, twelve_hour(text).as_deref().unwrap_or(text))?),
        (Type::Timestamp, Some(MILLISECONDS), _) if text.parse::<i64>().is_ok() => Ok(from_text(ty, text)?),
        (Type::Timestamp, Some(format), _) if format != MILLISECONDS => {
            by_format(ty, text, format, "DATETIMEFORMAT")
        }
        (Type::Date, _, Some(format)) => by_format(ty, text, format, "DATEFORMAT"),
        (Type::Date, Some(format), None) => by_habit(ty, text)
            .or_else(|error| by_format(ty, text, format, "DATETIMEFORMAT").map_err(|_| error)),
        _ => by_habit(ty, text),
    }
}

/// `None` if it is written as usual. What the calendar or the pattern cannot spell is a number with a mark.
pub fn write(ty: &Type, bytes: &[u8], options: &CopyOptions) -> Option<String> {
    let (format, number, millis) = match ty {
        Type::Timestamp => {
            let millis = i64::from_be_bytes(bytes.try_into().ok()?);
            (options.datetime_format.as_deref(), millis, millis)
        }
        Type::Date => {
            let day = i64::from(u32::from_be_bytes(bytes.try_into().ok()?));
            (options.date_format.as_deref(), day, (day - EPOCH_DAY) * DAY_MILLIS)
        }
        _ => return None,
    };
    let marked = || if *ty == Type::Date { format!("+{number}") } else { format!("{number}ms") };
    match format {
        Some(MILLISECONDS) => Some(millis.to_string()),
        _ if !YEARS_0_TO_9999.contains(&millis.div_euclid(DAY_MILLIS)) => Some(marked()),
        Some(format) => Some(in_format(format, millis).unwrap_or_else(|_| marked())),
        None => None,
    }
}

fn in_format(format: &str, millis: i64) -> Result<String, jiff::Error> {
    if let Ok(moment) = Timestamp::from_millisecond(millis) {
        return strtime::format(format, moment);
    }
    // A `Timestamp` ends before 9999-12-31, which many tables hold for "never".
    let mut parts = BrokenDownTime::from(EPOCH.checked_add(SignedDuration::from_millis(millis))?);
    parts.set_offset(Some(Offset::UTC));
    parts.to_string(format)
}

/// Refuses 01/02/2024, and 01-02-03, which CQL would put in the year 1.
fn check_order(ty: &Type, text: &str) -> Result<(), DateError> {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let first = digits(text);
    let Some(mark @ ('-' | '/' | '.')) = text[first..].chars().next().filter(|_| matches!(first, 1 | 2))
    else {
        return Ok(());
    };
    let middle = &text[first + 1..];
    let Some(year) = middle[digits(middle)..].strip_prefix(mark).filter(|_| digits(middle) > 0) else {
        return Ok(());
    };
    let clock = &year[digits(year)..];
    let is_twelve_hour = twelve_hour(clock.trim_start()).is_some();
    let clock = match (clock.matches(':').count(), is_twelve_hour) {
        (0, _) => "",
        (1, false) => " %H:%M",
        (1, true) => " %I:%M %p",
        (_, false) => " %H:%M:%S",
        (_, true) => " %I:%M:%S %p",
    };
    let year = if digits(year) == 2 { "%y" } else { "%Y" };
    Err(DateError::Order {
        text: text.chars().take(48).collect(),
        option: option_of(ty),
        day_first: format!("%d{mark}%m{mark}{year}{clock}"),
        month_first: format!("%m{mark}%d{mark}{year}{clock}"),
    })
}

fn by_habit(ty: &Type, text: &str) -> Result<Vec<u8>, DateError> {
    check_order(ty, text)?;
    let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
    match from_text(ty, text) {
        Ok(_) if *ty == Type::Timestamp && text.trim().parse().is_ok_and(is_unlike_millis) => {
            Err(DateError::Number(text.into()))
        }
        Ok(bytes) if is_number && *ty == Type::Date && is_day_count(&bytes) => {
            Err(DateError::Days(text.into()))
        }
        Ok(bytes) => Ok(bytes),
        Err(error) => match UNMISTAKABLE.iter().find_map(|format| respelled(text, format)) {
            Some(millis) => encode(ty, millis, text),
            None => Err(DateError::Unknown(error, option_of(ty))),
        },
    }
}

/// Whether it may well count in another unit, or be a date without its dashes.
fn is_unlike_millis(number: i64) -> bool {
    match number.unsigned_abs() {
        0 => false,
        100_000_000_000..1_000_000_000_000 => {
            let reads_as = |format| DateTime::strptime(format, number.to_string());
            reads_as("%Y%m%d%H%M").is_ok_and(|moment| (1900..2200).contains(&moment.year()))
                || reads_as("%y%m%d%H%M%S").is_ok()
        }
        1_000_000_000_000..10_000_000_000_000 => false,
        _ => true,
    }
}

/// Whether it is so far off that CQL writes it as a number.
fn is_day_count(date: &[u8]) -> bool {
    date.try_into()
        .is_ok_and(|date| !YEARS_0_TO_9999.contains(&(i64::from(u32::from_be_bytes(date)) - EPOCH_DAY)))
}

/// A date in this format, and then any time and zone that CQL knows, or AM or PM.
fn respelled(text: &str, format: &str) -> Option<i64> {
    let (parts, used) = BrokenDownTime::parse_prefix(format, text).ok()?;
    let date = parts.to_date().ok().filter(|date| date.year() >= 1000)?;
    let clock = match text.get(used..)? {
        "" => "",
        rest => rest.strip_prefix([',', ' ', 'T'])?.trim_start(),
    };
    let plain = format!("{date} {}", twelve_hour(clock).as_deref().unwrap_or(clock));
    Some(i64::from_be_bytes(from_text(&Type::Timestamp, &plain).ok()?.try_into().ok()?))
}

fn twelve_hour(text: &str) -> Option<String> {
    let formats = ["%I:%M:%S%.f %p", "%I:%M %p"].iter().filter(|_| text.ends_with(['m', 'M']));
    formats.filter_map(|format| Time::strptime(format, text).ok()).map(|time| time.to_string()).next()
}

fn by_format(ty: &Type, text: &str, format: &str, option: &'static str) -> Result<Vec<u8>, DateError> {
    let (excerpt, pattern) = (|| text.chars().take(48).collect(), || format.to_owned());
    let misfit = |cause| DateError::Format { text: excerpt(), option, format: pattern(), cause };
    let parts = strtime::parse(format, text).map_err(misfit)?;
    if let Some(moment) = parts.timestamp() {
        return encode(ty, moment.as_nanosecond().div_euclid(1_000_000) as i64, text);
    }
    let local = parts.to_datetime().map_err(misfit)?;
    // `%Y` takes 24 for the year 24.
    let year = parts.year().or(parts.iso_week_year()).map_or(u16::MAX, i16::unsigned_abs);
    if year < 1000 && !text.contains(&format!("{year:04}")) {
        return Err(DateError::ShortYear { text: excerpt(), option, format: pattern() });
    }
    let millis = match (parts.offset(), parts.iana_time_zone()) {
        (None, Some(zone)) => {
            let bytes = from_text(&Type::Timestamp, &format!("{local} {zone}"))?;
            i64::from_be_bytes(bytes.try_into().expect("a timestamp has eight bytes"))
        }
        (offset, _) => {
            let east = i64::from(offset.unwrap_or(Offset::UTC).seconds()) * 1000;
            local.duration_since(EPOCH).as_nanos().div_euclid(1_000_000) as i64 - east
        }
    };
    encode(ty, millis, text)
}

fn encode(ty: &Type, millis: i64, text: &str) -> Result<Vec<u8>, DateError> {
    match ty {
        Type::Date if millis % DAY_MILLIS != 0 => Err(DateError::NotMidnight(text.into())),
        Type::Date => Ok(((millis / DAY_MILLIS + EPOCH_DAY) as u32).to_be_bytes().into()),
        _ => Ok(millis.to_be_bytes().into()),
    }
}

pub fn option_of(ty: &Type) -> &'static str {
    if *ty == Type::Date { "DATEFORMAT" } else { "DATETIMEFORMAT" }
}

#[cfg(test)]
mod tests {
    use gyre_query::to_text;

    use super::super::Direction;
    use super::*;

    fn load(ty: Type, text: &str, settings: &[(&str, &str)]) -> String {
        let options = CopyOptions::new(Direction::From, None, settings).unwrap();
        read(&ty, text, &options)
            .map_or_else(|error| error.to_string(), |bytes| to_text(&ty, &bytes).unwrap())
    }

    #[test]
    fn a_spelling_with_one_meaning_is_read() {
        for text in ["2024/2/3", "3 Feb 2024", "03-FEB-2024", "February 3, 2024", "2024-02-03 00:00:00"] {
            assert_eq!(load(Type::Date, text, &[]), "2024-02-03", "{text}");
        }
        for text in ["2024/02/03 13:45", "Feb 3, 2024, 1:45 PM", "2024-02-03 1:45:00 pm", "1706967900000"] {
            assert_eq!(load(Type::Timestamp, text, &[]), "2024-02-03T13:45:00.000Z", "{text}");
        }
        assert_eq!(load(Type::Time, "12:05 AM", &[]), "00:05:00.000000000");
    }

    #[test]
    fn any_other_is_refused_with_a_format_that_reads_it() {
        for (text, format) in [
            ("03/02/2024 13:45", "%d/%m/%Y %H:%M"),
            ("2/3/24 1:45 PM", "%m/%d/%y %I:%M %p"),
            ("03-02-24 13:45:00", "%d-%m-%y %H:%M:%S"),
            ("03.02.2024 13:45", "%d.%m.%Y %H:%M"),
            ("1706967900", "%s"),
        ] {
            assert!(load(Type::Timestamp, text, &[]).contains(&format!("'{format}'")), "{text}");
            assert_eq!(
                load(Type::Timestamp, text, &[("DATETIMEFORMAT", format)]),
                "2024-02-03T13:45:00.000Z"
            );
        }
        for text in ["45325", "20240203"] {
            assert!(load(Type::Date, text, &[]).contains("DATEFORMAT"), "{text}");
            assert!(load(Type::Timestamp, text, &[]).contains("DATETIMEFORMAT"), "{text}");
        }
        assert_eq!(load(Type::Date, "20240203", &[("DATEFORMAT", "%Y%m%d")]), "2024-02-03");
        assert_eq!(
            load(Type::Timestamp, "45325", &[("DATETIMEFORMAT", MILLISECONDS)]),
            "1970-01-01T00:00:45.325Z"
        );
        assert!(load(Type::Date, "2024-02-03 13:45", &[]).contains("has a time of day"));
        assert!(load(Type::Date, "2024-02-30", &[]).contains("not a valid date"));
    }

    #[test]
    fn a_count_of_days_is_what_cql_writes_as_one() {
        for day in [-719_529, -719_528, 2_932_896, 2_932_897] {
            let bytes = ((day + EPOCH_DAY) as u32).to_be_bytes();
            assert_eq!(is_day_count(&bytes), !to_text(&Type::Date, &bytes).unwrap().contains('-'), "{day}");
        }
    }

    #[test]
    fn a_pattern_takes_no_short_year_and_applies_a_zone() {
        let by = |format, text| load(Type::Timestamp, text, &[("DATETIMEFORMAT", format)]);
        for (format, text) in [("%d/%m/%Y", "01/02/24"), ("%F", "24-02-01"), ("%d%m%Y", "010224")] {
            assert!(by(format, text).contains("%y is a year of two"), "{text}");
        }
        assert_eq!(by("%d/%m/%Y", "01/02/0024"), "0024-02-01T00:00:00.000Z");
        assert_eq!(by("%d/%m/%y", "01/02/69"), "1969-02-01T00:00:00.000Z");
        assert_eq!(by("%F %R %Q", "2024-07-01 12:00 Europe/Paris"), "2024-07-01T10:00:00.000Z");
        assert_eq!(by("%F %R %Q", "2024-07-01 12:00 -0130"), "2024-07-01T13:30:00.000Z");
        assert!(by("%F %R %Q", "2024-07-01 12:00 Mars/Olympus").contains("not a valid"));
    }

    #[test]
    fn a_bare_number_must_be_likely_milliseconds() {
        let unlikely = "2024 202402 240229 202402291345 240229134500 1709214300000000 -1709214300 +1709214300 \
            1709214300000000000";
        for text in unlikely.split(' ') {
            assert!(load(Type::Timestamp, text, &[]).contains("DATETIMEFORMAT"), "{text}");
        }
        assert_eq!(load(Type::Timestamp, "946684800000", &[]), "2000-01-01T00:00:00.000Z");
        assert_eq!(load(Type::Timestamp, "-315619200000", &[]), "1960-01-01T00:00:00.000Z");
        assert!(load(Type::Time, "1345", &[]).contains("with colons"));
    }

    #[test]
    fn far_off_values_come_back_under_a_pattern() {
        for (datetime, date) in [("%d/%m/%Y %T%.f%z", "%d/%m/%Y"), ("%s", "%s")] {
            let settings = [("DATETIMEFORMAT", datetime), ("DATEFORMAT", date)];
            let options = CopyOptions::new(Direction::From, None, &settings).unwrap();
            for ty in [Type::Timestamp, Type::Date] {
                let ends = if ty == Type::Date {
                    ["0", "4294967295"]
                } else {
                    ["-99999999999999", "9223372036854775807"]
                };
                for value in ends.into_iter().chain(["9999-12-31", "0001-01-01"]) {
                    let bytes = from_text(&ty, value).unwrap();
                    let text = write(&ty, &bytes, &options).unwrap();
                    assert_eq!(read(&ty, &text, &options).unwrap(), bytes, "{text}");
                }
            }
        }
    }
}
