//! The segments that carry frames in version 5 of the native protocol. All is little-endian.
//!
//! ```text
//! segment = header crc24:u24 payload crc32:u32
//! header  = length:17 self-contained:1 padding:6
//!         | length:17 expanded length:17 self-contained:1 padding:5       with LZ4
//! ```
//!
//! A self-contained segment holds whole frames, and any other a part of one. Joined, the payloads
//! are the stream of frames that version 4 would send.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::stream::{self, LocalBoxStream, StreamExt};
use tokio::io::{AsyncRead, ReadBuf};

use super::checksum::{crc24, crc32};
use crate::wire::Inbox;

const LENGTH_BITS: u32 = 17;
const MOST: usize = (1 << LENGTH_BITS) - 1;
/// Fits a segment even if LZ4 makes it longer. Some drivers miscount a payload that is stored as it is.
const MOST_TO_COMPRESS: usize = 120 << 10;
const CRC24: usize = 3;
const CRC32: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Segments {
    Plain,
    Lz4,
}

impl Segments {
    fn header_len(self) -> usize {
        if self == Self::Lz4 { 5 } else { 3 }
    }

    /// Appends the one frame that `write` appends, in as many segments as it takes.
    pub fn wrap(self, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.open(out);
        write(out);
        if self == Self::Plain && out.len() - start <= MOST {
            return self.close(out, start, 0, true);
        }
        let frame = out.split_off(start);
        out.truncate(start - self.header_len() - CRC24);
        for part in frame.chunks(if self == Self::Lz4 { MOST_TO_COMPRESS } else { MOST }) {
            let start = self.open(out);
            match self {
                Self::Plain => out.extend_from_slice(part),
                Self::Lz4 => out.extend(lz4_flex::block::compress(part)),
            }
            self.close(out, start, part.len(), part.len() == frame.len());
        }
    }

    /// Leaves room for a header, and tells where the payload starts.
    pub(super) fn open(self, out: &mut Vec<u8>) -> usize {
        out.resize(out.len() + self.header_len() + CRC24, 0);
        out.len()
    }

    pub(super) fn close(self, out: &mut Vec<u8>, start: usize, expanded: usize, whole: bool) {
        let above =
            if self == Self::Lz4 { u64::from(whole) << LENGTH_BITS | expanded as u64 } else { whole.into() };
        let header = &(above << LENGTH_BITS | (out.len() - start) as u64).to_le_bytes()[..self.header_len()];
        out[start - CRC24 - header.len()..start - CRC24].copy_from_slice(header);
        out[start - CRC24..start].copy_from_slice(&crc24(header));
        out.extend(crc32(&out[start..]));
    }

    /// The payloads of all segments that `inbox` holds or will receive.
    pub fn unwrap(self, inbox: Inbox) -> Inbox {
        let payloads =
            stream::unfold(inbox, move |mut inbox| async move { Some((self.read(&mut inbox).await, inbox)) });
        Inbox::new(Box::new(Payloads { payloads: payloads.boxed_local(), current: Cursor::default() }))
    }

    async fn read(self, inbox: &mut Inbox) -> io::Result<Vec<u8>> {
        let damaged = || io::Error::from(io::ErrorKind::InvalidData);
        inbox.fill(self.header_len() + CRC24).await?;
        let (header, sum) = inbox.take(self.header_len() + CRC24).split_at(self.header_len());
        if crc24(header) != sum {
            return Err(damaged());
        }
        let bits = header.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let (length, expanded) = (bits as usize & MOST, (bits >> LENGTH_BITS) as usize & MOST);
        inbox.fill(length + CRC32).await?;
        match inbox.take(length + CRC32).split_at(length) {
            (payload, sum) if crc32(payload) != sum => Err(damaged()),
            (payload, _) if self == Self::Plain || expanded == 0 => Ok(payload.into()),
            (payload, _) => lz4_flex::block::decompress(payload, expanded).map_err(|_| damaged()),
        }
    }
}

struct Payloads {
    payloads: LocalBoxStream<'static, io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl AsyncRead for Payloads {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        while self.current.position() == self.current.get_ref().len() as u64 {
            let Some(payload) = ready!(self.payloads.poll_next_unpin(context)) else { break };
            self.current = Cursor::new(payload?);
        }
        Pin::new(&mut self.current).poll_read(context, buffer)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn unwrapped(segments: Segments, bytes: Vec<u8>, len: usize) -> io::Result<Vec<u8>> {
        let mut inbox = segments.unwrap(Inbox::new(Box::new(Cursor::new(bytes))));
        inbox.fill(len).now_or_never().expect("all bytes are there").map(|()| inbox.bytes().into())
    }

    #[test]
    fn frames_of_any_size_come_back_and_damage_does_not() {
        let mut random = fastrand::Rng::with_seed(5);
        for segments in [Segments::Plain, Segments::Lz4] {
            for len in [9, MOST_TO_COMPRESS + 1, MOST, MOST + 1, 3 * MOST] {
                let frame: Vec<u8> = (0..len).map(|_| random.u8(..)).collect();
                let mut bytes = Vec::new();
                (0..2).for_each(|_| segments.wrap(&mut bytes, |out| out.extend(&frame)));
                assert_eq!(unwrapped(segments, bytes.clone(), 2 * len).unwrap(), frame.repeat(2));
                for at in [0, 4, 9, bytes.len() - 1] {
                    let mut bytes = bytes.clone();
                    bytes[at] ^= 1;
                    assert_eq!(
                        unwrapped(segments, bytes, 2 * len).unwrap_err().kind(),
                        io::ErrorKind::InvalidData
                    );
                }
            }
        }
    }
}
