//! Aligned stretches of the token ring, at whose edges files are cut.

use bincode::{Decode, Encode};
use gyre_ring::Token;

/// The tokens that share their leading `bits`. Two shards are nested or apart, never askew.
/// They sort by where they start, the wider first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Shard {
    start: u64,
    pub bits: u8,
}

impl Shard {
    pub const MOST_BITS: u8 = 20;

    pub fn of(token: Token, bits: u8) -> Self {
        Self { start: offset(token) & mask(bits), bits }
    }

    #[inline]
    pub fn holds(self, token: Token) -> bool {
        offset(token) & mask(self.bits) == self.start
    }

    pub fn encloses(self, other: Self) -> bool {
        self.bits <= other.bits && other.start & mask(self.bits) == self.start
    }

    /// How many more bits cut `bytes` into files of at most `file` bytes.
    pub fn bits_to_split(bytes: u64, file: u64) -> u8 {
        bytes.div_ceil(file).next_power_of_two().ilog2() as u8
    }
}

fn mask(bits: u8) -> u64 {
    !(u64::MAX >> bits)
}

/// A token's place on the ring, counted from the least.
#[inline]
pub(crate) fn offset(token: Token) -> u64 {
    token.0 as u64 ^ 1 << 63
}
