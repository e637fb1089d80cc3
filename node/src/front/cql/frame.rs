//! The frames of Cassandra's native protocol, and the notations inside them.
//!
//! ```text
//! frame = version:u8 flags:u8 stream:i16 opcode:u8 length:u32 body
//! ```

use std::net::{IpAddr, SocketAddr};

use gyre_query::Value;

use super::segment::Segments;
use crate::error::RequestError;

pub(super) const V4: u8 = 4;
pub(super) const V5: u8 = 5;
pub(super) const HEADER: usize = 9;
const RESPONSE: u8 = 0x80;

pub(super) const COMPRESSED: u8 = 0x01;
pub(super) const TRACING: u8 = 0x02;
pub(super) const CUSTOM_PAYLOAD: u8 = 0x04;
pub(super) const WARNINGS: u8 = 0x08;

/// Smaller bodies are sent as they are, which the protocol allows.
const WORTH_COMPRESSING: usize = 512;

type Result<T> = std::result::Result<T, RequestError>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub flags: u8,
    pub stream: i16,
    pub opcode: u8,
    pub length: usize,
}

impl Header {
    #[inline]
    pub fn parse(&[_, flags, s1, s0, opcode, l3, l2, l1, l0]: &[u8; HEADER]) -> Self {
        let length = u32::from_be_bytes([l3, l2, l1, l0]) as usize;
        Self { flags, stream: i16::from_be_bytes([s1, s0]), opcode, length }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compression {
    Lz4,
    Snappy,
}

impl Compression {
    pub const NAMES: [&str; 2] = ["lz4", "snappy"];

    pub fn named(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "lz4" => Ok(Self::Lz4),
            "snappy" => Ok(Self::Snappy),
            _ => Err(RequestError::protocol("the compression must be lz4 or snappy")),
        }
    }

    /// How long a body says that it is once expanded.
    pub fn expanded_len(self, body: &[u8]) -> Result<usize> {
        match self {
            Self::Lz4 => Reader(body).u32().map(|len| len as usize),
            Self::Snappy => snap::raw::decompress_len(body).map_err(garbled),
        }
    }

    pub fn expand(self, body: &[u8], len: usize) -> Result<Vec<u8>> {
        match self {
            Self::Lz4 => lz4_flex::block::decompress(&body[4..], len).map_err(garbled),
            Self::Snappy => snap::raw::Decoder::new().decompress_vec(body).map_err(garbled),
        }
    }

    /// Replaces the end of `out`, from `start` on.
    fn shrink(self, out: &mut Vec<u8>, start: usize) {
        let len = out.len() - start;
        let packed = match self {
            Self::Lz4 => lz4_flex::block::compress(&out[start..]),
            Self::Snappy => snap::raw::Encoder::new().compress_vec(&out[start..]).expect("it is under 4 GiB"),
        };
        out.truncate(start);
        if self == Self::Lz4 {
            out.put_i32(len as i32);
        }
        out.extend(packed);
    }
}

fn garbled(error: impl std::fmt::Display) -> RequestError {
    RequestError::protocol(format!("the frame does not decompress: {error}"))
}

/// How a connection's frames are written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub version: u8,
    /// Of each frame's body, in version 4.
    pub compression: Option<Compression>,
    /// In version 5, once READY has been sent.
    pub segments: Option<Segments>,
}

/// Appends a response. `body` returns its opcode and flags.
#[inline]
pub(super) fn write(
    out: &mut Vec<u8>,
    stream: i16,
    dialect: Dialect,
    body: impl FnOnce(&mut Vec<u8>) -> (u8, u8),
) {
    match dialect.segments {
        None => write_bare(out, stream, dialect, body),
        Some(segments) => segments.wrap(out, |out| write_bare(out, stream, dialect, body)),
    }
}

#[inline]
fn write_bare(
    out: &mut Vec<u8>,
    stream: i16,
    Dialect { version, compression, .. }: Dialect,
    body: impl FnOnce(&mut Vec<u8>) -> (u8, u8),
) {
    let header = out.len();
    out.extend([0; HEADER]);
    let start = out.len();
    let (opcode, mut flags) = body(out);
    if let Some(compression) = compression.filter(|_| out.len() - start >= WORTH_COMPRESSING) {
        compression.shrink(out, start);
        flags |= COMPRESSED;
    }
    let ([s1, s0], [l3, l2, l1, l0]) = (stream.to_be_bytes(), ((out.len() - start) as u32).to_be_bytes());
    out[header..start].copy_from_slice(&[RESPONSE | version, flags, s1, s0, opcode, l3, l2, l1, l0]);
}

/// Takes values off the front of a body.
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(cut_short)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N).map(|bytes| bytes.try_into().expect("it has that length"))
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub fn short_bytes(&mut self) -> Result<&'a [u8]> {
        self.u16().and_then(|len| self.take(len.into()))
    }

    pub fn string(&mut self) -> Result<&'a str> {
        self.short_bytes().and_then(text)
    }

    pub fn long_string(&mut self) -> Result<&'a str> {
        self.u32().and_then(|len| self.take(len as usize)).and_then(text)
    }

    #[inline]
    pub fn value(&mut self) -> Result<Value<'a>> {
        match self.u32()? as i32 {
            -1 => Ok(Value::Null),
            -2 => Ok(Value::Unset),
            len => self.take(len as u32 as usize).map(Value::Bytes),
        }
    }
}

#[cold]
fn cut_short() -> RequestError {
    RequestError::protocol("the frame ends before its content does")
}

fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| RequestError::protocol(format!("a string is not UTF-8: {error}")))
}

/// Appends values to a body.
pub(super) trait Put {
    fn put_u16(&mut self, value: u16);
    fn put_i32(&mut self, value: i32);
    fn put_short_bytes(&mut self, bytes: &[u8]);
    /// Cuts text that is too long for the notation.
    fn put_string(&mut self, text: &str);
    fn put_strings(&mut self, texts: &[&str]);
    fn put_inet(&mut self, address: SocketAddr);
}

impl Put for Vec<u8> {
    #[inline]
    fn put_u16(&mut self, value: u16) {
        self.extend(value.to_be_bytes());
    }

    #[inline]
    fn put_i32(&mut self, value: i32) {
        self.extend(value.to_be_bytes());
    }

    fn put_short_bytes(&mut self, bytes: &[u8]) {
        self.put_u16(bytes.len() as u16);
        self.extend(bytes);
    }

    fn put_string(&mut self, text: &str) {
        self.put_short_bytes(&text.as_bytes()[..text.floor_char_boundary(u16::MAX.into())]);
    }

    fn put_strings(&mut self, texts: &[&str]) {
        self.put_u16(texts.len() as u16);
        texts.iter().for_each(|text| self.put_string(text));
    }

    fn put_inet(&mut self, address: SocketAddr) {
        match address.ip() {
            IpAddr::V4(ip) => self.extend([4].into_iter().chain(ip.octets())),
            IpAddr::V6(ip) => self.extend([16].into_iter().chain(ip.octets())),
        }
        self.put_i32(address.port().into());
    }
}
