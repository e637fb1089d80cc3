//! Paging state: where a query goes on. It names a place in the data, so any node can use it.
//!
//! ```text
//! version u8 | part, rows returned, position, progress (bincode) | checksum u32
//! ```
//!
//! The checksum covers the table's id and catches accidents. A forged state can
//! only skip rows, since a query never reads outside its own restrictions.

use bincode::config::{self, Config};
use bincode::{Decode, Encode};
use gyre_storage::Position;

use super::sieve::Progress;
use crate::error::{Error, Result};
use crate::limits;
use crate::schema::Table;

const VERSION: u8 = 1;

#[derive(Debug, Default, Encode, Decode)]
pub(super) struct PagingState {
    /// Which of the query's parts is next.
    pub part: u32,
    /// Counts towards LIMIT.
    pub returned: u64,
    /// Where in that part; `None` for its start.
    pub position: Option<Position>,
    pub progress: Progress,
}

fn format() -> impl Config {
    config::standard().with_limit::<{ 4 * limits::KEY_BYTES }>()
}

fn checksum(bytes: &[u8], table: &Table) -> [u8; 4] {
    (xxhash_rust::xxh3::xxh3_64_with_seed(bytes, table.id as u64) as u32).to_be_bytes()
}

impl PagingState {
    pub fn to_bytes(&self, table: &Table) -> Vec<u8> {
        let mut bytes = bincode::encode_to_vec((VERSION, self), format()).expect("a vector takes any bytes");
        bytes.extend(checksum(&bytes, table));
        bytes
    }

    pub fn from_bytes(bytes: &[u8], table: &Table) -> Result<Self> {
        let intact = bytes.split_last_chunk().filter(|(body, sum)| checksum(body, table) == **sum);
        match intact.map(|(body, _)| bincode::decode_from_slice(body, format())) {
            Some(Ok(((VERSION, state), _))) => Ok(state),
            _ => Err(Error::Protocol(format!(
                "the paging state does not come from a query of table {table}; start again without it"
            ))),
        }
    }
}
