//! The limits that keep a statement's work and memory bounded. `docs/cql.md` lists them for users.

use crate::error::{Result, require};

/// How deep terms and types may nest. Everything that recurses over them relies on this.
pub const NESTING: usize = 32;
/// Roughly the bytes of a type, with every user-defined type in it spelled out.
pub const TYPE_BYTES: usize = 256 << 10;
/// The same for all the columns of a table, and for all the markers and results of a statement.
pub const ALL_TYPES_BYTES: usize = 8 << 20;
/// Bytes in what a function or a literal is made of, in a value as JSON, and in a group's aggregates.
/// Each can multiply a short text.
pub const COMPUTED_BYTES: usize = 16 << 20;
/// Bytes in an encoded partition key, and in an encoded clustering key.
pub const KEY_BYTES: usize = 65_535;
/// A read by a clustering key longer than any finds nothing, up to this.
pub const SOUGHT_KEY_BYTES: usize = 2 * KEY_BYTES;
/// Keys that the `IN` lists of one statement may multiply out to.
pub const IN_PRODUCT: usize = 65_536;
/// Bytes that those keys may take together.
pub const IN_BYTES: usize = 16 << 20;
/// Bytes that one request's mutations may take together, once `IN` has multiplied them.
pub const WRITE_BYTES: usize = 64 << 20;
/// Bind markers in a statement: the protocol counts them in 16 bits.
pub const MARKERS: usize = 65_535;
/// Tokens (words, constants and punctuation) in a statement.
pub const TOKENS: usize = 1 << 20;
/// Columns in a table or a result.
pub const COLUMNS: usize = 4096;
/// Bytes in the name of a column, alias or marker.
pub const NAME_BYTES: usize = 1024;
/// Characters in the name of a keyspace or table.
pub const OBJECT_NAME: usize = 48;
/// Characters in a number that is given as text. Conversion takes quadratic time.
pub const NUMBER_DIGITS: usize = 10_000;
/// Bytes in a `varint` or `decimal`: room for every number of [`NUMBER_DIGITS`] digits.
pub const NUMBER_BYTES: usize = 4200;
/// Twenty years, as in Cassandra.
pub const TTL_SECONDS: u32 = 20 * 365 * 86_400;
/// A page of results ends once it holds this many bytes, whatever the page size.
pub const PAGE_BYTES: usize = 1 << 20;
/// How far a `decimal`'s point may be from its last digit, so that clients can afford to print it.
pub const DECIMAL_SCALE: u32 = 100_000;

pub(crate) fn check_computed(bytes: usize) -> Result<()> {
    require!(
        bytes <= COMPUTED_BYTES,
        "what is computed from values may take at most {} MiB",
        COMPUTED_BYTES >> 20
    );
    Ok(())
}

pub(crate) fn check_all_types(bytes: usize) -> Result<()> {
    require!(
        bytes <= ALL_TYPES_BYTES,
        "the types may take at most {} MiB once they are spelled out",
        ALL_TYPES_BYTES >> 20
    );
    Ok(())
}
