//! A split-block Bloom filter of tokens: one cache line answers each question.
//!
//! At 12 bits for each token, about one absent token in 200 passes.

use gyre_ring::Token;
use xxhash_rust::xxh3::xxh3_64;

/// Eight words, each of which gets one bit of a token.
const LINE: usize = 32;
const BITS_PER_TOKEN: usize = 12;

/// Appends a filter of `tokens`, of which there is at least one.
pub(super) fn write(tokens: &[Token], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + (tokens.len() * BITS_PER_TOKEN).div_ceil(LINE * 8) * LINE, 0);
    let (lines, _) = out[start..].as_chunks_mut::<LINE>();
    for &token in tokens {
        let (line, bits) = place(token, lines.len());
        for (word, bit) in lines[line].as_chunks_mut().0.iter_mut().zip(bits) {
            *word = (u32::from_le_bytes(*word) | bit).to_le_bytes();
        }
    }
}

#[inline]
pub(super) fn may_hold(filter: &[u8], token: Token) -> bool {
    let (lines, _) = filter.as_chunks::<LINE>();
    let (line, bits) = place(token, lines.len());
    let words = lines[line].as_chunks().0.iter();
    words.zip(bits).fold(0, |missing, (word, bit)| missing | (bit & !u32::from_le_bytes(*word))) == 0
}

/// The bytes that [`may_hold`] reads.
#[inline]
pub(super) fn line_of(filter: &[u8], token: Token) -> &[u8; LINE] {
    let (lines, _) = filter.as_chunks();
    &lines[place(token, lines.len()).0]
}

#[inline]
fn place(token: Token, lines: usize) -> (usize, [u32; 8]) {
    // A section's tokens share their leading bits, so they are hashed once more.
    let hash = xxh3_64(&token.0.to_le_bytes());
    let line = ((hash >> 40) * lines as u64) >> 24;
    (line as usize, std::array::from_fn(|word| 1 << ((hash >> (5 * word)) & 31)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_passes_all_its_tokens_and_few_others() {
        let tokens: Vec<_> = (0..5_000).map(Token).collect();
        let mut filter = Vec::new();
        write(&tokens, &mut filter);
        assert!(tokens.iter().all(|&token| may_hold(&filter, token)));
        let passed = (5_000..105_000).filter(|&token| may_hold(&filter, Token(token))).count();
        assert!(passed < 800, "{passed} of 100,000 passed");
    }
}
