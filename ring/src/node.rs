//! What the ring knows of a member: who it is, where it stands, how much it holds.

use std::fmt;
use std::str::FromStr;

use bincode::{Decode, Encode};
use uuid::Uuid;

use crate::Token;

/// A member's identity, which outlives its address. Shown as a UUID.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct HostId(pub u128);

impl fmt::Display for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Uuid::from_u128(self.0).fmt(f)
    }
}

impl fmt::Debug for HostId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for HostId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Uuid::parse_str(text).map(|id| HostId(id.as_u128()))
    }
}

/// How much data a node should hold, relative to the others.
///
/// Kept in thousandths, so that metadata compares exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Weight(u32);

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{0} is no weight: give 0 for a node that holds no data, or a number from 0.001 to 100")]
pub struct InvalidWeight(pub f64);

impl Weight {
    /// The node holds no data and only coordinates.
    pub const ZERO: Weight = Weight(0);
    pub const ONE: Weight = Weight(1000);

    pub fn new(weight: f64) -> Result<Weight, InvalidWeight> {
        if weight == 0.0 || (0.001..=100.0).contains(&weight) {
            Ok(Weight((weight * 1000.0).round() as u32))
        } else {
            Err(InvalidWeight(weight))
        }
    }

    pub fn get(self) -> f64 {
        f64::from(self.0) / 1000.0
    }
}

impl Default for Weight {
    fn default() -> Self {
        Weight::ONE
    }
}

impl fmt::Display for Weight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Node {
    pub id: HostId,
    pub datacenter: String,
    pub rack: String,
    pub weight: Weight,
    /// Each ends a range that starts after the token before it on the ring.
    pub tokens: Vec<Token>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_id_reads_as_a_uuid() {
        let text = "00000000-0000-0000-0000-0000000000ff";
        assert_eq!(HostId(255).to_string(), text);
        assert_eq!(text.parse(), Ok(HostId(255)));
    }

    #[test]
    fn no_weight_is_rounded_to_nothing_or_accepted_out_of_range() {
        assert_eq!(Weight::new(0.0), Ok(Weight::ZERO));
        assert_eq!(Weight::new(2.5).map(Weight::get), Ok(2.5));
        for bad in [-1.0, 0.0001, 101.0, f64::NAN, f64::INFINITY] {
            assert!(Weight::new(bad).is_err(), "{bad}");
        }
    }
}
