//! Squeezes the whole ring into one of several equal arcs, keeping its order.
//!
//! ```text
//! key = lane:u8 partition's token:u64 partition key
//! ```
//!
//! A range of a table's tokens is then one range in each lane, and holds nothing else. If each
//! shard were hashed anew, a scan of a thousandth of the tokens would have to read the whole table.
//! Every lane has vnodes of all nodes, so the shards of a partition still fall on nodes at random.

use gyre_ring::Token;
use gyre_storage::{Key, KeyBytes, KeyRef, Position, Scope};

/// The bytes before the partition key.
pub(super) const HEAD: usize = 9;
/// The bits in which the tokens of a partition's shards are alike. A node's clock goes by those, so
/// what it has seen stamped in one shard it passes in all.
pub(super) const KIN: u64 = 0xFFFF;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lane {
    pub number: u8,
    pub lanes: u16,
}

/// How far a token is from the least.
pub(super) fn offset(token: Token) -> u64 {
    token.0.abs_diff(i64::MIN)
}

pub(super) fn token_at(offset: u64) -> Token {
    Token(i64::MIN.wrapping_add_unsigned(offset))
}

impl Lane {
    pub fn all(lanes: u16) -> impl Iterator<Item = Self> {
        (0..lanes).map(move |number| Self { number: number as u8, lanes })
    }

    pub fn of_row(clustering: &[u8], lanes: u16) -> Self {
        Self { number: (xxhash_rust::xxh3::xxh3_64(clustering) % u64::from(lanes)) as u8, lanes }
    }

    fn width(self) -> u128 {
        ((1 << 64) / u128::from(self.lanes)) & !u128::from(KIN)
    }

    pub fn token(self, token: Token) -> Token {
        let within = (u128::from(offset(token)) * self.width()) >> 64;
        token_at((u128::from(self.number) * self.width() + within) as u64)
    }

    /// Squeezing makes neighbouring tokens one, so the key has the whole token to keep them in order.
    pub fn key(self, key: KeyRef) -> Key {
        let mut bytes = KeyBytes::from(&[self.number][..]);
        bytes.0.extend_from_slice(&offset(key.token).to_be_bytes());
        bytes.0.extend_from_slice(key.bytes);
        Key { token: self.token(key.token), bytes }
    }

    pub fn scope(self, scope: &Scope) -> Scope {
        match scope {
            Scope::Partition(key) => Scope::Partition(self.key(key.as_ref())),
            Scope::Range { from, last } => Scope::Range {
                from: Position { key: self.key(from.key.as_ref()), clustering: from.clustering.clone() },
                last: self.token(*last),
            },
        }
    }

    /// The partition that a shard is of, unless that lies outside this lane or past `scope`.
    pub fn logical<'k>(self, shard: KeyRef<'k>, scope: &Scope) -> Option<KeyRef<'k>> {
        let ([number, token @ ..], bytes) = shard.bytes.split_first_chunk::<HEAD>()?;
        let token = token_at(u64::from_be_bytes(*token));
        (*number == self.number && token <= scope.last_token()).then_some(KeyRef { token, bytes })
    }

    /// The same for where a page of this lane ended.
    pub fn logical_position(self, position: &Position, scope: &Scope) -> Option<Position> {
        if !position.key.bytes.is_empty() {
            return self
                .logical(position.key.as_ref(), scope)
                .map(|key| Position::new(key, &position.clustering));
        }
        let start = u128::from(self.number) * self.width();
        let within = u128::from(offset(position.key.token)).saturating_sub(start);
        let token = token_at((within << 64).div_ceil(self.width()).try_into().ok()?);
        (token <= scope.last_token()).then(|| Position::before(token))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_between_tokens_leaves_out_no_key_and_repeats_none() {
        let all = Scope::Range { from: Position::before(Token::MIN), last: Token::MAX };
        for lane in [2, 3, 16, 255, 256].into_iter().flat_map(Lane::all) {
            for token in [i64::MIN, -1, 0, 12_345, i64::MAX - 1000].map(Token) {
                let next = lane.token(token).successor().unwrap();
                let resume = lane.logical_position(&Position::before(next), &all).unwrap().key.token;
                assert_eq!([lane.token(Token(resume.0 - 1)), lane.token(resume)], [lane.token(token), next]);
            }
            let past = lane.token(Token::MAX).successor().map(Position::before);
            assert_eq!(past.and_then(|past| lane.logical_position(&past, &all)), None);
        }
    }
}
