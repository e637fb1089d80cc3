//! The native protocol: segments, frames, compression and the bodies of requests.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| gyre_node::fuzz_frames(input));
