//! Makes a new table file of what an old one holds for some ranges of tokens.
//!
//! No row is decoded. A block that lies inside a range is copied as it is stored, once it has passed
//! its checksum, and only those at the edges are packed anew.

use std::sync::Arc;

use gyre_ring::Token;

use super::block::{BlockReader, BlockWriter};
use super::image::Image;
use super::index::IndexBuffer;
use super::{Catalog, TableFile};
use crate::error::{Error, Result};
use crate::model::Pieces;
use crate::{Chunk, TokenRange, Wait};

pub(crate) struct Excerpt {
    file: Arc<TableFile>,
    ranges: Arc<[TokenRange]>,
    section_size: usize,
    /// The next section to look at, the index of the one before it, and the next block in that.
    section: usize,
    index: Option<IndexBuffer>,
    block: usize,
    /// No block that is still to come holds a lesser token.
    floor: Token,
    reader: BlockReader,
    writer: BlockWriter,
    /// There is none until something has been found.
    image: Option<Image>,
    /// How many blocks and sections were damaged, if those are to be left out.
    skipped: Option<u64>,
}

impl Excerpt {
    /// `ranges` ascend, and do not overlap.
    pub fn new(file: Arc<TableFile>, ranges: Arc<[TokenRange]>, section_size: usize) -> Self {
        Self {
            floor: file.first_token(),
            file,
            ranges,
            section_size,
            section: 0,
            index: None,
            block: 0,
            reader: BlockReader::default(),
            writer: BlockWriter::default(),
            image: None,
            skipped: None,
        }
    }

    /// All of the file that is not damaged.
    pub fn salvaging(file: Arc<TableFile>, section_size: usize) -> Self {
        Self { skipped: Some(0), ..Self::new(file, [Token::MIN..=Token::MAX].into(), section_size) }
    }

    pub fn skipped(&self) -> u64 {
        self.skipped.unwrap_or(0)
    }

    /// The next `size` bytes or so, up to a chunk that ends the file. `None` if there is to be no file.
    pub fn next(&mut self, size: usize) -> Result<Option<Chunk>> {
        let mut ends_file = false;
        while !ends_file && self.image.as_ref().is_none_or(|image| image.pending() < size) {
            match (self.copy_block(), &mut self.skipped) {
                (Err(Error::Damaged { .. }), Some(skipped)) => *skipped += 1,
                (copied, _) => ends_file = !copied?,
            }
        }
        let Some(image) = &mut self.image else { return Ok(None) };
        if ends_file {
            image.finish();
        }
        Ok(Some(Chunk { bytes: image.drain(<[u8]>::to_vec), ends_file }))
    }

    /// Goes to the next block that may hold something wanted. False if there is none.
    fn seek(&mut self) -> Result<bool> {
        let TableFile { last_tokens, catalog, file, name, .. } = &*self.file;
        let Some(wanted) = reaching(&self.ranges, self.floor).map(|range| *range.start()) else {
            return Ok(false);
        };
        loop {
            if let Some(index) = self.index.as_ref().map(IndexBuffer::index) {
                self.block = self.block.max(index.first_reaching(wanted));
                if self.block < index.len() {
                    return Ok(true);
                }
            }
            let section = self.section.max(last_tokens.partition_point(|&last| last < wanted));
            let Some(next) = catalog.sections.get(section) else { return Ok(false) };
            (self.section, self.index, self.block) = (section + 1, None, 0);
            self.index = Some(IndexBuffer::new(next.index.fetch(&**file, name, Wait::ForDisk)?));
        }
    }

    fn copy_block(&mut self) -> Result<bool> {
        if !self.seek()? {
            return Ok(false);
        }
        let index = self.index.as_ref().expect("it was sought").index();
        let (extent, newest) = (index.extent(self.block), index.newest(self.block));
        self.floor = index.end(self.block).0.token;
        self.block += 1;

        let plain = self.reader.read(&self.file, extent, Wait::ForDisk)?;
        let plain = &self.reader.buffer()[plain];
        let first = Pieces(plain).next().expect("a block has a piece").key.token;
        let whole = reaching(&self.ranges, self.floor)
            .is_some_and(|range| range.contains(&first) && range.contains(&self.floor));
        let (mut pieces, mut kept, mut last) = (Pieces(plain), Vec::new(), None);
        while let (before, Some(piece)) = (pieces.0, pieces.next()) {
            let token = piece.key.token;
            if whole || reaching(&self.ranges, token).is_some_and(|range| range.contains(&token)) {
                let start = || Image::new(self.file.catalog.of_part(token), self.section_size);
                self.image.get_or_insert_with(start).add_partition(token);
                if !whole {
                    kept.extend_from_slice(&before[..before.len() - pieces.0.len()]);
                }
                last = Some(piece);
            }
        }
        if let (Some(last), Some(image)) = (last, &mut self.image) {
            match whole {
                true => {
                    image.add_block(&last, newest, plain.len(), |out| out.extend(self.reader.stored(extent)))
                }
                false => image.add_block(&last, newest, kept.len(), |out| self.writer.write(&kept, out)),
            }
        }
        Ok(true)
    }
}

/// The first range that does not end before `token`.
fn reaching(ranges: &[TokenRange], token: Token) -> Option<&TokenRange> {
    ranges.get(ranges.partition_point(|range| *range.end() < token))
}

impl Catalog {
    /// What bounds the whole also bounds a part.
    fn of_part(&self, first: Token) -> Self {
        Self { first, hull: self.hull.clone(), sections: Vec::new(), ..*self }
    }
}
