//! Sets memory aside for a request of very many small parts, each of which takes far more than it took to send.

use gyre_query::{Prepared, Type, Value};

use super::request::Source;
use crate::core::Core;
use crate::error::RequestError;
use crate::memory::Lease;

/// What a term, an element or a value of JSON takes while it is parsed and made a cell.
const PART_BYTES: usize = 256;
/// A shorter request is not looked at. Only one is being parsed on a core at a time.
pub(super) const FROM_BYTES: usize = 16 << 10;

fn begins_part(byte: u8) -> bool {
    matches!(byte, b',' | b'[' | b'{')
}

fn may_read_json(statement: &str) -> bool {
    statement.as_bytes().windows(4).any(|word| word.eq_ignore_ascii_case(b"json"))
}

/// Of a statement that is about to be parsed.
pub(super) fn in_text(statement: &str) -> usize {
    let pieces = statement.split('\'').step_by(if may_read_json(statement) { 1 } else { 2 });
    pieces.flat_map(str::bytes).filter(|&byte| begins_part(byte)).count()
}

impl Core {
    pub(super) fn parts_in_values(&self, source: Source, prepared: &Prepared, values: &[Value]) -> usize {
        let reads_json = || match source {
            Source::Text(text) => may_read_json(text),
            Source::Prepared(id) => self.text_of(id).is_none_or(|text| may_read_json(&text)),
        };
        let parts = prepared.variables.iter().zip(values).map(|(variable, value)| {
            match (variable.ty.thawed(), value) {
                (Type::List(_) | Type::Set(_) | Type::Map(..), Value::Bytes(bytes)) => bytes
                    .first_chunk()
                    .map_or(0, |&count| u32::from_be_bytes(count) as usize)
                    .min(bytes.len() / 4),
                (Type::Text, Value::Bytes(bytes)) if bytes.len() > PART_BYTES && reads_json() => {
                    bytes.iter().filter(|&&byte| begins_part(byte)).count()
                }
                _ => 0,
            }
        });
        parts.sum()
    }

    pub(super) async fn cover_parts(&self, parts: usize, lease: &mut Lease) -> Result<(), RequestError> {
        let most = self.node.budget.requests / 2 / PART_BYTES;
        if parts > most {
            return Err(RequestError::invalid(format!(
                "the request has {parts} terms and elements, and this node's --memory allows {most} at once; \
                 nothing was written. Send it in several"
            )));
        }
        lease.reserve(lease.bytes() + parts * PART_BYTES).await
    }
}
