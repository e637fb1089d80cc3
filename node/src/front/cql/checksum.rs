//! The checksums of a segment, as the little-endian bytes that are sent.

/// Of a header.
pub(super) fn crc24(bytes: &[u8]) -> [u8; 3] {
    let shift = |crc: u32, _| if crc & 1 << 23 == 0 { crc << 1 } else { (crc << 1) ^ 0x197_4F0B };
    let crc = bytes.iter().fold(0x87_5060, |crc, &byte| (0..8).fold(crc ^ u32::from(byte) << 16, shift));
    let [low, middle, high, _] = crc.to_le_bytes();
    [low, middle, high]
}

/// Of a payload: the usual CRC-32, after four bytes that keep zeros from passing.
pub(super) fn crc32(bytes: &[u8]) -> [u8; 4] {
    (!update(update(!0, &[0xFA, 0x2D, 0x55, 0xCA]), bytes)).to_le_bytes()
}

fn update(crc: u32, bytes: &[u8]) -> u32 {
    let (words, rest) = bytes.as_chunks::<8>();
    let crc = words.iter().fold(crc, |crc, word| {
        let word = (u64::from_le_bytes(*word) ^ u64::from(crc)).to_be_bytes();
        word.iter().zip(&TABLES).fold(0, |crc, (&byte, table)| crc ^ table[usize::from(byte)])
    });
    rest.iter().fold(crc, |crc, &byte| (crc >> 8) ^ TABLES[0][usize::from(crc as u8 ^ byte)])
}

/// `TABLES[n][byte]` is what a byte adds when n more follow it.
static TABLES: [[u32; 256]; 8] = {
    let (mut tables, mut byte) = ([[0; 256]; 8], 0);
    while byte < 256 {
        let (mut crc, mut bit) = (byte as u32, 0);
        while bit < 64 {
            crc = (crc >> 1) ^ ((crc & 1) * 0xEDB8_8320);
            tables[bit / 8][byte] = crc;
            bit += 1;
        }
        byte += 1;
    }
    tables
};
