//! A section's index, which is searched as it lies on disk.
//!
//! ```text
//! index = filter token:i64* entry* name* filter's length:u32 blocks:u32
//! entry = extent newest timestamp:i64 offset among the names:u32
//! name  = key:bytes clustering:bytes
//! ```
//!
//! Each block has a token, an entry and a name; token and name tell where its last piece ends.

use gyre_ring::Token;

use super::{Extent, filter, search};
use crate::codec::{Put, Reader};
use crate::model::{KeyRef, Position, Timestamp};
use crate::read::Target;

const ENTRY: usize = Extent::SIZE + 12;

#[derive(Default)]
pub(super) struct IndexWriter {
    partitions: Vec<Token>,
    tokens: Vec<u8>,
    entries: Vec<u8>,
    names: Vec<u8>,
}

impl IndexWriter {
    #[inline]
    pub fn add_partition(&mut self, token: Token) {
        if self.partitions.last() != Some(&token) {
            self.partitions.push(token);
        }
    }

    pub fn add_block(&mut self, extent: Extent, newest: Timestamp, end: &Position) {
        self.tokens.put_i64(end.key.token.0);
        extent.put(&mut self.entries);
        self.entries.put_i64(newest.0);
        self.entries.extend((self.names.len() as u32).to_le_bytes());
        self.names.put_bytes(&end.key.bytes);
        self.names.put_bytes(&end.clustering);
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Appends the index, and starts afresh.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let Self { partitions, tokens, entries, names } = std::mem::take(self);
        let start = out.len();
        filter::write(&partitions, out);
        let trailer = [out.len() - start, entries.len() / ENTRY].map(|count| (count as u32).to_le_bytes());
        out.extend([&tokens, &entries, &names, trailer.as_flattened()].concat());
    }
}

#[derive(Clone, Copy)]
pub(super) struct Index<'a> {
    filter: &'a [u8],
    tokens: &'a [[u8; 8]],
    entries: &'a [[u8; ENTRY]],
    names: &'a [u8],
}

const CHECKED: &str = "the index passed its checksum";

/// An index with its trailer taken apart, which spares each search a miss in the processor's cache.
pub(super) struct IndexBuffer {
    bytes: Box<[u8]>,
    filter_len: u32,
    blocks: u32,
}

impl IndexBuffer {
    pub fn new(bytes: Vec<u8>) -> Self {
        let &[filter_len, blocks] = bytes.as_rchunks().1.last_chunk().expect(CHECKED);
        Self {
            bytes: bytes.into(),
            filter_len: u32::from_le_bytes(filter_len),
            blocks: u32::from_le_bytes(blocks),
        }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn index(&self) -> Index<'_> {
        let (filter, bytes) = self.bytes.split_at(self.filter_len as usize);
        let (tokens, bytes) = bytes.split_at(self.blocks as usize * 8);
        let (entries, names) = bytes.split_at(self.blocks as usize * ENTRY);
        Index { filter, tokens: tokens.as_chunks().0, entries: entries.as_chunks().0, names }
    }
}

impl<'a> Index<'a> {
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    #[inline]
    pub fn may_hold(&self, token: Token) -> bool {
        filter::may_hold(self.filter, token)
    }

    /// The first block that does not end before the target, which must lie in this section.
    /// The section's tokens lie within `span`.
    #[inline]
    pub fn search(&self, target: &Target, span: (Token, Token)) -> usize {
        search(
            self.tokens,
            span,
            |token| Token(i64::from_le_bytes(*token)),
            target,
            |block| {
                let (key, end) = self.end(block);
                target.follows(key, end)
            },
        )
    }

    /// `block` is where a search for `token` will probably end, give or take two.
    #[inline]
    pub fn prefetch(&self, token: Token, block: usize) {
        let line = filter::line_of(self.filter, token);
        let near = [block.saturating_sub(2), block, (block + 2).min(self.len() - 1)];
        [&line[0], &line[line.len() - 1], &self.tokens[block][0]].into_iter().for_each(prefetch);
        near.into_iter().for_each(|block| prefetch(&self.entries[block][0]));
    }

    #[inline]
    pub fn extent(&self, block: usize) -> Extent {
        Extent::read(&mut Reader(&self.entries[block])).expect(CHECKED)
    }

    pub fn newest(&self, block: usize) -> Timestamp {
        Timestamp(Reader(&self.entries[block][Extent::SIZE..]).i64().expect(CHECKED))
    }

    /// The first block that does not end before this token.
    pub fn first_reaching(&self, token: Token) -> usize {
        self.tokens.partition_point(|last| i64::from_le_bytes(*last) < token.0)
    }

    /// Where a block's last piece ends.
    pub fn end(&self, block: usize) -> (KeyRef<'a>, &'a [u8]) {
        let offset = u32::from_le_bytes(*self.entries[block].last_chunk().expect(CHECKED));
        let mut name = Reader(&self.names[offset as usize..]);
        let token = Token(i64::from_le_bytes(self.tokens[block]));
        (KeyRef { token, bytes: name.bytes().expect(CHECKED) }, name.bytes().expect(CHECKED))
    }
}

/// It takes a fifth off a point read of the storage benchmark. Plain loads in its place take nothing off.
#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code)]
#[inline]
fn prefetch(byte: &u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither faults nor changes memory.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_: &u8) {}
