//! A partition with its key, or a bounded piece of a large one.
//!
//! ```text
//! piece = token:i64 length:varint flags:u8 key:bytes [start:bytes] [end:bytes] partition
//! ```
//!
//! A mutation is one piece; a page and a file's block are runs of them. A piece
//! is complete within its bounds, and repeats its partition's deletion and
//! static row, so it can be read and merged without its neighbours.

use gyre_ring::Token;

use super::{Bounds, KeyRef, Partition};
use crate::codec::{Put, Reader};

const START: u8 = 1;
const END: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece<'a> {
    pub key: KeyRef<'a>,
    pub bounds: Bounds<'a>,
    /// The encoded [`Partition`].
    pub body: &'a [u8],
}

impl<'a> Piece<'a> {
    /// Appends a piece whose partition is encoded by `body`.
    #[inline]
    pub fn write<T>(
        out: &mut Vec<u8>,
        key: KeyRef,
        bounds: Bounds,
        body: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> T {
        out.put_i64(key.token.0);
        let content = out.open_bytes();
        out.push(0);
        out.put_bytes(key.bytes);
        if !bounds.has_open_start() {
            out[content] |= START;
            out.put_bytes(bounds.start);
        }
        if !bounds.has_open_end() {
            out[content] |= END;
            out.put_bytes(bounds.end);
        }
        let result = body(out);
        out.close_bytes(content);
        result
    }

    #[inline]
    pub fn partition(&self) -> Partition<'a> {
        Partition::of(self.body)
    }

    /// Whether bytes from outside hold a whole partition that is safe to store and merge.
    pub fn is_well_formed(&self) -> bool {
        self.bounds == Bounds::ALL
            && Partition::parse(self.body).is_some_and(|partition| partition.is_well_formed())
    }
}

/// The pieces in a run of bytes.
#[derive(Clone, Debug)]
pub(crate) struct Pieces<'a>(pub &'a [u8]);

impl Pieces<'_> {
    /// Passes the pieces of lesser tokens without parsing them.
    #[inline]
    pub fn skip_to(&mut self, token: Token) {
        let mut reader = Reader(self.0);
        while reader.i64().is_some_and(|next| next < token.0) && reader.bytes().is_some() {
            self.0 = reader.0;
        }
    }
}

impl<'a> Iterator for Pieces<'a> {
    type Item = Piece<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Piece<'a>> {
        let mut outer = Reader(self.0);
        let token = Token(outer.i64()?);
        let mut reader = Reader(outer.bytes()?);
        let flags = reader.u8()?;
        let key = KeyRef { token, bytes: reader.bytes()? };
        let start = if flags & START != 0 { reader.bytes()? } else { Bounds::START };
        let end = if flags & END != 0 { reader.bytes()? } else { Bounds::END };
        self.0 = outer.0;
        Some(Piece { key, bounds: Bounds { start, end }, body: reader.0 })
    }
}
