//! The integers and byte strings that every stored format is made of.
//!
//! Fixed-width integers are little-endian. A `varint` is LEB128, and `bytes`
//! is a varint length and then that many bytes. Reading never panics: input
//! that ends early gives `None`.

/// Takes values off the front of a slice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    #[inline]
    pub fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline]
    pub fn varint(&mut self) -> Option<u64> {
        let first = self.u8()?;
        if first < 0x80 {
            return Some(first.into());
        }
        let mut value = u64::from(first & 0x7f);
        for shift in (7..64).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = usize::try_from(self.varint()?).ok()?;
        self.0.split_off(..len)
    }
}

/// Appends values to a buffer.
pub(crate) trait Put {
    fn put_i64(&mut self, value: i64);
    fn put_varint(&mut self, value: u64);
    fn put_bytes(&mut self, bytes: &[u8]);
    /// Starts a `bytes` whose length is not known yet. Returns where its content begins.
    fn open_bytes(&mut self) -> usize;
    /// Ends what [`Put::open_bytes`] started.
    fn close_bytes(&mut self, content: usize);
}

/// Room left for a length. Two bytes fit most rows, which then need not move.
const LENGTH_ROOM: usize = 2;

impl Put for Vec<u8> {
    #[inline]
    fn put_i64(&mut self, value: i64) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_varint(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn open_bytes(&mut self) -> usize {
        self.extend_from_slice(&[0; LENGTH_ROOM]);
        self.len()
    }

    #[inline]
    fn close_bytes(&mut self, content: usize) {
        let (room, len) = (content - LENGTH_ROOM, self.len() - content);
        if len < 1 << 7 {
            self[room] = len as u8;
            self.remove(room + 1);
        } else if len < 1 << 14 {
            self[room..content].copy_from_slice(&[len as u8 | 0x80, (len >> 7) as u8]);
        } else {
            let mut length = Vec::new();
            length.put_varint(len as u64);
            self.splice(room..content, length);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_length_is_written_like_a_known_one() {
        for len in [0, 1, 127, 128, 16_383, 16_384, 3_000_000] {
            let content = vec![7; len];
            let (mut known, mut late) = (vec![1], vec![1]);
            known.put_bytes(&content);
            let open = late.open_bytes();
            late.extend_from_slice(&content);
            late.close_bytes(open);
            assert!(known == late);
            assert_eq!(Reader(&late[1..]).bytes().map(<[u8]>::len), Some(len));
        }
    }
}
