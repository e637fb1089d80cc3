//! Durations: months, days and nanoseconds, all of one sign, none convertible into another.

use std::fmt;

use super::wire;
use crate::error::{Result, invalid, require};

const SECOND: i64 = 1_000_000_000;

/// Each unit's symbol, the part it counts towards, and its size there. Largest first.
const UNITS: [(&str, usize, i64); 10] = [
    ("y", 0, 12),
    ("mo", 0, 1),
    ("w", 1, 7),
    ("d", 1, 1),
    ("h", 2, 3600 * SECOND),
    ("m", 2, 60 * SECOND),
    ("s", 2, SECOND),
    ("ms", 2, 1_000_000),
    ("us", 2, 1000),
    ("ns", 2, 1),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Duration(pub [i64; 3]);

impl Duration {
    fn checked(parts: [i64; 3]) -> Result<Self> {
        require!(parts[..2].iter().all(|&part| i32::try_from(part).is_ok()), "the duration is too long");
        let one_sign = parts.iter().all(|&part| part >= 0) || parts.iter().all(|&part| part <= 0);
        require!(one_sign, "a duration's months, days and nanoseconds must have the same sign");
        Ok(Self(parts))
    }

    /// Reads three zigzag integers.
    pub fn decode(mut bytes: &[u8]) -> Result<Self> {
        let mut next = || {
            let zigzag = wire::take_vint(&mut bytes)?;
            Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
        };
        match (next(), next(), next()) {
            (Some(months), Some(days), Some(nanos)) if bytes.is_empty() => {
                Self::checked([months, days, nanos])
            }
            _ => Err(invalid!("the bytes are not a duration")),
        }
    }

    pub fn encode(self) -> Vec<u8> {
        let mut out = Vec::new();
        for part in self.0 {
            wire::put_vint(&mut out, ((part << 1) ^ (part >> 63)) as u64);
        }
        out
    }

    /// Reads `1h30m`, `P1DT2H` or `P0001-02-03T04:05:06`, each with an optional minus.
    pub fn parse(text: &str) -> Option<Self> {
        let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let text = match text.strip_prefix('P') {
            Some(iso) => iso_as_units(iso)?,
            None => text.to_lowercase().replace('µ', "u"),
        };
        let (mut rest, mut units, mut parts) = (text.as_str(), UNITS.iter(), [0i64; 3]);
        loop {
            let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
            let (symbol, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len()));
            // Searching on from the last unit refuses repeats and disorder.
            let &(_, part, size) = units.find(|(known, ..)| *known == symbol)?;
            parts[part] = parts[part].checked_add(number.parse::<i64>().ok()?.checked_mul(size * sign)?)?;
            rest = tail;
            if rest.is_empty() {
                return Self::checked(parts).ok();
            }
        }
    }
}

fn iso_as_units(iso: &str) -> Option<String> {
    let (date, time) = iso.split_once('T').unwrap_or((iso, ""));
    if date.contains('-') {
        let fields: Vec<_> = date.split('-').chain(time.split(':')).collect();
        let [year, month, day, hour, minute, second] = fields[..] else { return None };
        return Some(format!("{year}y{month}mo{day}d{hour}h{minute}m{second}s"));
    }
    Some((date.replace('M', "mo") + time).to_lowercase())
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == [0; 3] {
            return f.write_str("0s");
        }
        if self.0.iter().any(|&part| part < 0) {
            f.write_str("-")?;
        }
        let mut parts = self.0.map(i64::unsigned_abs);
        for (symbol, part, size) in UNITS.into_iter().filter(|(symbol, ..)| *symbol != "w") {
            let count = parts[part] / size as u64;
            parts[part] %= size as u64;
            if count > 0 {
                write!(f, "{count}{symbol}")?;
            }
        }
        Ok(())
    }
}
