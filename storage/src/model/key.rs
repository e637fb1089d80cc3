//! Where data lies: tables, partition keys, and ranges of clustering keys.
//!
//! Partitions are ordered by token and then by key bytes. Clustering keys are
//! opaque and ordered as bytes; none begins with 0xFF, so `[0xFF]` follows all.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use bincode::de::{BorrowDecoder, Decoder};
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{BorrowDecode, Decode, Encode};
use gyre_ring::Token;
use smallvec::SmallVec;

/// Names a table's storage. Never reused: a truncated table gets a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct TableId(pub u64);

/// A partition or clustering key. Short ones need no allocation.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyBytes(pub SmallVec<[u8; 32]>);

impl KeyBytes {
    /// The least key that follows `key`.
    pub fn after(key: &[u8]) -> Self {
        let mut next = Self::from(key);
        next.0.push(0);
        next
    }
}

impl Clone for KeyBytes {
    // The derived one would copy byte by byte.
    #[inline]
    fn clone(&self) -> Self {
        Self::from(&self[..])
    }
}

impl From<&[u8]> for KeyBytes {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }
}

impl Deref for KeyBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for KeyBytes {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for KeyBytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:02x?}", &self[..])
    }
}

impl Encode for KeyBytes {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        self[..].encode(encoder)
    }
}

impl<C> Decode<C> for KeyBytes {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        Vec::decode(decoder).map(|bytes| Self(SmallVec::from_vec(bytes)))
    }
}

impl<'de, C> BorrowDecode<'de, C> for KeyBytes {
    fn borrow_decode<D: BorrowDecoder<'de, Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        <&[u8]>::borrow_decode(decoder).map(Self::from)
    }
}

/// A partition key, as drivers hash it, with its token. Real keys are never empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Key {
    pub token: Token,
    pub bytes: KeyBytes,
}

impl Key {
    #[inline]
    pub fn new(bytes: &[u8]) -> Self {
        KeyRef::new(bytes).to_key()
    }

    #[inline]
    pub fn as_ref(&self) -> KeyRef<'_> {
        KeyRef { token: self.token, bytes: &self.bytes }
    }
}

/// A borrowed [`Key`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyRef<'a> {
    pub token: Token,
    pub bytes: &'a [u8],
}

impl<'a> KeyRef<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { token: Token::of(bytes), bytes }
    }

    #[inline]
    pub fn to_key(self) -> Key {
        Key { token: self.token, bytes: self.bytes.into() }
    }
}

/// A point in a table: just before the row with this clustering key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Position {
    pub key: Key,
    pub clustering: KeyBytes,
}

impl Position {
    pub fn new(key: KeyRef, clustering: &[u8]) -> Self {
        Self { key: key.to_key(), clustering: clustering.into() }
    }

    /// Before every partition that has this token.
    pub fn before(token: Token) -> Self {
        Self::new(KeyRef { token, bytes: &[] }, Bounds::START)
    }

    /// After this partition and before the next.
    pub fn after(key: KeyRef) -> Self {
        let key = Key { token: key.token, bytes: KeyBytes::after(key.bytes) };
        Self { key, clustering: KeyBytes::default() }
    }
}

/// The clustering keys from `start` up to, but not including, `end`.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Slice {
    pub start: KeyBytes,
    pub end: KeyBytes,
}

impl Slice {
    #[inline]
    pub fn all() -> Self {
        Bounds::ALL.to_slice()
    }

    /// Just the row with this clustering key.
    #[inline]
    pub fn row(clustering: &[u8]) -> Self {
        Self { start: clustering.into(), end: KeyBytes::after(clustering) }
    }

    #[inline]
    pub fn bounds(&self) -> Bounds<'_> {
        Bounds { start: &self.start, end: &self.end }
    }
}

/// A borrowed [`Slice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds<'a> {
    pub start: &'a [u8],
    pub end: &'a [u8],
}

impl<'a> Bounds<'a> {
    /// Empty, but unlike `&[]` at an address that is mapped. Comparing with that one takes glibc's
    /// AVX-512 `memcmp` many times as long, since its masked load faults.
    pub const START: &'static [u8] = Self::END.split_at(0).0;
    pub const END: &'static [u8] = &[0xFF];
    pub const ALL: Bounds<'static> = Bounds { start: Self::START, end: Self::END };

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }

    #[inline]
    pub fn contains(&self, clustering: &[u8]) -> bool {
        self.start <= clustering && clustering < self.end
    }

    #[inline]
    pub fn intersect(self, other: Self) -> Self {
        let start = if other.has_open_start() { self.start } else { self.start.max(other.start) };
        let end = if other.has_open_end() { self.end } else { self.end.min(other.end) };
        Self { start, end }
    }

    #[inline]
    pub fn to_slice(self) -> Slice {
        Slice { start: self.start.into(), end: self.end.into() }
    }

    #[inline]
    pub(crate) fn has_open_start(&self) -> bool {
        self.start.is_empty()
    }

    #[inline]
    pub(crate) fn has_open_end(&self) -> bool {
        self.end.first() == Some(&0xFF)
    }

    /// The edge at which a read in this direction leaves.
    #[inline]
    pub(crate) fn far(&self, reversed: bool) -> &'a [u8] {
        if reversed { self.start } else { self.end }
    }

    /// The edge at which a read in this direction enters.
    #[inline]
    pub(crate) fn near(&self, reversed: bool) -> &'a [u8] {
        self.far(!reversed)
    }

    /// The part that a read in this direction crosses before it reaches `edge`.
    #[inline]
    pub(crate) fn until(self, edge: &'a [u8], reversed: bool) -> Self {
        if reversed {
            Self { start: self.start.max(edge), ..self }
        } else {
            Self { end: self.end.min(edge), ..self }
        }
    }

    /// The part that a read in this direction crosses after `edge`.
    #[inline]
    pub(crate) fn beyond(self, edge: &'a [u8], reversed: bool) -> Self {
        self.until(edge, !reversed)
    }
}
