//! The consistency levels, under the names and codes of Cassandra's protocol.

use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};

/// How many replicas must answer a request. [`Tally`](crate::Tally) does the counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Consistency {
    Any,
    One,
    Two,
    Three,
    Quorum,
    All,
    LocalQuorum,
    EachQuorum,
    Serial,
    LocalSerial,
    LocalOne,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is no consistency level; the levels are {levels}", levels = NAMES.join(", "))]
pub struct UnknownConsistency(pub String);

const NAMES: [&str; 11] = [
    "ANY",
    "ONE",
    "TWO",
    "THREE",
    "QUORUM",
    "ALL",
    "LOCAL_QUORUM",
    "EACH_QUORUM",
    "SERIAL",
    "LOCAL_SERIAL",
    "LOCAL_ONE",
];

impl Consistency {
    /// Every level, in the order of their codes.
    pub const LEVELS: [Consistency; 11] = {
        use Consistency::*;
        [Any, One, Two, Three, Quorum, All, LocalQuorum, EachQuorum, Serial, LocalSerial, LocalOne]
    };

    #[inline]
    pub fn from_code(code: u16) -> Option<Consistency> {
        Self::LEVELS.get(usize::from(code)).copied()
    }

    #[inline]
    pub fn code(self) -> u16 {
        self as u16
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    pub fn is_serial(self) -> bool {
        matches!(self, Consistency::Serial | Consistency::LocalSerial)
    }

    /// Whether only replicas in the coordinator's datacenter count.
    pub fn is_local(self) -> bool {
        matches!(self, Consistency::LocalOne | Consistency::LocalQuorum | Consistency::LocalSerial)
    }
}

impl fmt::Display for Consistency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Consistency {
    type Err = UnknownConsistency;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let known = Self::LEVELS.into_iter().find(|level| level.name().eq_ignore_ascii_case(text));
        known.ok_or_else(|| UnknownConsistency(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_and_names_are_those_of_the_protocol() {
        for level in Consistency::LEVELS {
            assert_eq!(Consistency::from_code(level.code()), Some(level));
            assert_eq!(level.name().replace('_', ""), format!("{level:?}").to_uppercase());
            assert_eq!(level.name().to_lowercase().parse(), Ok(level));
        }
        assert_eq!([Consistency::Quorum, Consistency::LocalOne].map(Consistency::code), [4, 10]);
        assert_eq!(Consistency::from_code(11), None);
        assert!("MOST".parse::<Consistency>().is_err());
    }
}
