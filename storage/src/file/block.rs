//! Blocks: the unit of compression, of checksums and of reading.
//!
//! ```text
//! block = 0:u8 piece* | 1:u8 plain length:varint LZ4(piece*)
//! ```

use std::ops::Range;

use bincode::{Decode, Encode};
use lz4_flex::block::{CompressTable, compress_into_with_table, decompress_into, get_maximum_output_size};
use xxhash_rust::xxh3::xxh3_64;

use super::TableFile;
use crate::codec::{Put, Reader};
use crate::disk::{File, Wait};
use crate::error::{Doing, Error, Result};

const PLAIN: u8 = 0;
const LZ4: u8 = 1;
/// Reading on from one block to the next fetches twice as much each time, up to this.
const READ_AHEAD: usize = 128 << 10;
/// After blocks that did not compress, at most this many are stored without trying.
const MOST_UNTRIED: u32 = 15;

/// Where some bytes lie in a file, and their checksum: the low half of XXH3.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub(crate) struct Extent {
    pub(super) offset: u64,
    pub(super) len: u32,
    checksum: u32,
}

impl Extent {
    pub(super) const SIZE: usize = 16;

    pub(super) fn of(bytes: &[u8], offset: u64) -> Self {
        let len = bytes.len().try_into().expect("a block is smaller than 4 GiB");
        Self { offset, len, checksum: xxh3_64(bytes) as u32 }
    }

    pub(super) fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.offset.to_le_bytes());
        out.extend(self.len.to_le_bytes());
        out.extend(self.checksum.to_le_bytes());
    }

    #[inline]
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let offset = u64::from_le_bytes(reader.array()?);
        Some(Self {
            offset,
            len: u32::from_le_bytes(reader.array()?),
            checksum: u32::from_le_bytes(reader.array()?),
        })
    }

    pub(super) fn fetch(&self, file: &dyn File, name: &str, wait: Wait) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.len as usize];
        file.read_at(&mut bytes, self.offset, wait).doing("read", name)?;
        self.check(&bytes, name).map(|()| bytes)
    }

    #[inline]
    fn check(&self, bytes: &[u8], name: &str) -> Result<()> {
        if xxh3_64(bytes) as u32 == self.checksum {
            return Ok(());
        }
        Err(Error::damaged(
            name,
            format!("the {} bytes at offset {} fail their checksum", self.len, self.offset),
        ))
    }
}

#[derive(Default)]
pub(super) struct BlockWriter {
    table: CompressTable,
    packed: Vec<u8>,
    /// How many blocks in a row did not compress, and how many more to store without trying.
    failures: u32,
    untried: u32,
}

impl BlockWriter {
    /// Appends `pieces` as a block, compressed if that saves an eighth.
    pub fn write(&mut self, pieces: &[u8], out: &mut Vec<u8>) {
        if self.untried > 0 {
            self.untried -= 1;
        } else {
            self.packed.resize(get_maximum_output_size(pieces.len()).max(self.packed.len()), 0);
            let len =
                compress_into_with_table(pieces, &mut self.packed, &mut self.table).expect("there is room");
            if len <= pieces.len() - pieces.len() / 8 {
                self.failures = 0;
                out.push(LZ4);
                out.put_varint(pieces.len() as u64);
                return out.extend_from_slice(&self.packed[..len]);
            }
            self.untried = self.failures.min(MOST_UNTRIED);
            self.failures += 1;
        }
        out.push(PLAIN);
        out.extend_from_slice(pieces);
    }
}

/// Reads blocks, and reads ahead when they follow each other.
#[derive(Default)]
pub(crate) struct BlockReader {
    /// A stretch of a file, and after it the last block that had to be decompressed.
    buffer: Vec<u8>,
    file: u64,
    stretch: Range<u64>,
}

impl BlockReader {
    #[inline]
    pub fn buffer(&self) -> &[u8] {
        &self.buffer
    }

    /// Returns where in [`Self::buffer`] the block's pieces now lie.
    pub fn read(&mut self, file: &TableFile, extent: Extent, wait: Wait) -> Result<Range<usize>> {
        let end = extent.offset + u64::from(extent.len);
        let starts_within =
            self.file == file.number && (self.stretch.start..=self.stretch.end).contains(&extent.offset);
        if !starts_within || end > self.stretch.end {
            let ahead = if starts_within { (2 * self.stretch_len()).min(READ_AHEAD) } else { 0 };
            let stretch = extent.offset..end.max(file.size.min(extent.offset + ahead as u64));
            self.stretch = 0..0;
            self.buffer.resize((stretch.end - stretch.start) as usize, 0);
            file.file.read_at(&mut self.buffer, stretch.start, wait).doing("read", &file.name)?;
            (self.file, self.stretch) = (file.number, stretch);
        }
        let start = (extent.offset - self.stretch.start) as usize;
        let block = start..start + extent.len as usize;
        extent.check(&self.buffer[block.clone()], &file.name)?;
        self.unpack(block).ok_or_else(|| Error::damaged(&file.name, "a block does not decompress"))
    }

    /// The block that was read last, as it is stored.
    pub(super) fn stored(&self, extent: Extent) -> &[u8] {
        &self.buffer[(extent.offset - self.stretch.start) as usize..][..extent.len as usize]
    }

    fn stretch_len(&self) -> usize {
        (self.stretch.end - self.stretch.start) as usize
    }

    fn unpack(&mut self, block: Range<usize>) -> Option<Range<usize>> {
        let mut reader = Reader(&self.buffer[block.clone()]);
        if reader.u8()? == PLAIN {
            return Some(block.start + 1..block.end);
        }
        let (len, stretch) = (reader.varint()? as usize, self.stretch_len());
        let packed = block.end - reader.0.len()..block.end;
        self.buffer.resize((stretch + len).max(self.buffer.len()), 0);
        let (raw, plain) = self.buffer.split_at_mut(stretch);
        (decompress_into(&raw[packed], plain).ok()? == len).then_some(stretch..stretch + len)
    }
}
