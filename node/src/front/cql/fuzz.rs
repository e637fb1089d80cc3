//! Decodes bytes as a connection would, for a fuzzer.

use std::io::Cursor;

use futures_util::FutureExt;

use super::frame::{self, Compression, HEADER, Header, V4, V5};
use super::request::Request;
use super::segment::Segments;
use crate::wire::Inbox;

/// Stands in for the node's limit on a request.
const LARGEST: usize = 1 << 20;

/// The first byte picks a dialect, and whether checksums are made to fit. The rest are frames.
pub fn fuzz_frames(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let compression = [Compression::Lz4, Compression::Snappy][usize::from(choice & 1)];
    let segments = [Segments::Plain, Segments::Lz4][usize::from(choice & 1)];
    let inbox = |bytes| Inbox::new(Box::new(Cursor::new(bytes)));
    let mut sealed = Vec::new();
    let (version, mut inbox) = match choice >> 1 & 3 {
        0 => (V4, inbox(bytes.to_vec())),
        1 => (V5, segments.unwrap(inbox(bytes.to_vec()))),
        2 => {
            segments.wrap(&mut sealed, |out| out.extend(bytes));
            (V5, segments.unwrap(inbox(sealed)))
        }
        _ => {
            let start = segments.open(&mut sealed);
            sealed.extend(bytes);
            segments.close(&mut sealed, start, usize::from(choice) << 4, true);
            (V5, segments.unwrap(inbox(sealed)))
        }
    };
    let frames = async {
        while inbox.fill(HEADER).await.is_ok() {
            let header = Header::parse(inbox.take(HEADER).try_into().expect("it was filled"));
            if header.length > LARGEST || inbox.fill(header.length).await.is_err() {
                return;
            }
            let mut body = inbox.take(header.length).to_vec();
            if header.flags & frame::COMPRESSED != 0 && version == V4 {
                let len = compression.expanded_len(&body).ok().filter(|&len| len <= LARGEST);
                body = len.and_then(|len| compression.expand(&body, len).ok()).unwrap_or_default();
            }
            drop(Request::parse(&header, version, &body));
        }
    };
    frames.now_or_never().expect("all bytes are there");
}
