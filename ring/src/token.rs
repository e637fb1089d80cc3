//! Gives a partition key the token that Cassandra and its drivers give it.
//!
//! That is the first half of MurmurHash3 x64-128 with seed 0, but for one quirk
//! which rules out a stock implementation: the bytes after the last whole block
//! are sign-extended.

use std::fmt;

use bincode::{Decode, Encode};

/// A position on the ring.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Token(pub i64);

impl Token {
    /// Before every key; only the empty key has it.
    pub const MIN: Token = Token(i64::MIN);
    pub const MAX: Token = Token(i64::MAX);

    /// The token of a serialized partition key.
    #[inline]
    pub fn of(key: &[u8]) -> Token {
        if key.is_empty() {
            return Token::MIN;
        }
        match murmur3(key).cast_signed() {
            i64::MIN => Token::MAX,
            hash => Token(hash),
        }
    }

    /// The token just after this one, unless this is the last.
    pub fn successor(self) -> Option<Token> {
        self.0.checked_add(1).map(Token)
    }

    /// The fraction of the ring that lies after this token, up to and including `end`.
    pub(crate) fn share_until(self, end: Token) -> f64 {
        end.0.wrapping_sub(self.0).cast_unsigned() as f64 / RING_SIZE
    }
}

/// How many tokens there are.
pub(crate) const RING_SIZE: f64 = (1u128 << 64) as f64;

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[inline]
fn murmur3(key: &[u8]) -> u64 {
    const C1: u64 = 0x87c3_7b91_1142_53d5;
    const C2: u64 = 0x4cf5_ad43_2745_937f;
    let mix_low = |word: u64| word.wrapping_mul(C1).rotate_left(31).wrapping_mul(C2);
    let mix_high = |word: u64| word.wrapping_mul(C2).rotate_left(33).wrapping_mul(C1);

    let (mut low, mut high) = (0u64, 0u64);
    let (blocks, tail) = key.as_chunks::<16>();
    for block in blocks {
        let block = u128::from_le_bytes(*block);
        low ^= mix_low(block as u64);
        low = low.rotate_left(27).wrapping_add(high).wrapping_mul(5).wrapping_add(0x52dc_e729);
        high ^= mix_high((block >> 64) as u64);
        high = high.rotate_left(31).wrapping_add(low).wrapping_mul(5).wrapping_add(0x3849_5ab5);
    }
    let (first, second) = tail.split_at(tail.len().min(8));
    low ^= mix_low(sign_extended(first)) ^ key.len() as u64;
    high ^= mix_high(sign_extended(second)) ^ key.len() as u64;
    low = low.wrapping_add(high);
    high = high.wrapping_add(low);
    avalanche(low).wrapping_add(avalanche(high))
}

#[inline]
fn sign_extended(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |word, byte| word << 8 ^ i64::from(byte.cast_signed()).cast_unsigned())
}

#[inline]
fn avalanche(word: u64) -> u64 {
    let word = (word ^ word >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
    let word = (word ^ word >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    word ^ word >> 33
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_those_of_the_python_driver() {
        let cases: [(Vec<u8>, i64); 7] = [
            (vec![], i64::MIN),
            (vec![0, 0, 0, 1], -4069959284402364209),
            (b"hello".to_vec(), -3758069500696749310),
            (vec![0xff; 4], 7297452126230313552),
            ((0x80..=0x8e).collect(), 63099782945186636),
            ((0xe0..=0xf8).collect(), 4197398597930872798),
            (vec![0, 4, 0, 0, 0, 200, 0, 0, 1, b'a', 0], 6304603341351684795),
        ];
        for (key, token) in cases {
            assert_eq!(Token::of(&key), Token(token), "{key:02x?}");
        }
    }
}
