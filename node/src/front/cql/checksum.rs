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
    let mut crc = crc32fast::Hasher::new();
    crc.update(&[0xFA, 0x2D, 0x55, 0xCA]);
    crc.update(bytes);
    crc.finalize().to_le_bytes()
}
