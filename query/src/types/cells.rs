//! How a collection or user-defined value that is not frozen is stored: a cell for each element.
//!
//! ```text
//!         path                                       value
//! set     the element, encoded for order             empty
//! map     the key, encoded for order                 the value
//! list    end u8 | timestamp u64 | number u32        the element
//! user    the field's number u16                     the field
//! ```
//!
//! So a change to one element is one cell, and a row's cells are already in the order of the value.

use gyre_storage::{Cell, ColumnId, Row, Seconds, Timestamp};

use super::order::{self, Buffer};
use super::{Type, counter, wire};
use crate::error::Result;
use crate::limits;

/// The end of a list at which elements are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

/// The place of an element that is added at `time`. Later times and numbers lie further out.
pub fn list_path(end: End, time: Timestamp, number: u32) -> Buffer {
    let outwards = u128::from((time.0 ^ i64::MIN) as u64) << 32 | u128::from(number);
    let place = if end == End::Back { 1 << 96 | outwards } else { (1 << 96) - 1 - outwards };
    Buffer::from_slice(&place.to_be_bytes()[3..])
}

/// The place that the element at `path` would have, had it been added at `time`.
pub fn retimed(path: &[u8], time: Timestamp) -> Buffer {
    let number = path.last_chunk().copied().map_or(0, u32::from_be_bytes);
    if path.first() == Some(&0) {
        list_path(End::Front, time, !number)
    } else {
        list_path(End::Back, time, number)
    }
}

pub fn field_path(index: usize) -> Buffer {
    Buffer::from_slice(&(index as u16).to_be_bytes())
}

pub fn key_path(ty: &Type, key: &[u8]) -> Result<Buffer> {
    let mut path = Buffer::new();
    order::encode(ty, key, false, &mut path).map(|()| path)
}

/// The cells of a column that have a value, with that value.
pub fn live<'a>(
    row: Option<Row<'a>>,
    column: ColumnId,
    now: Seconds,
) -> impl Iterator<Item = (Cell<'a>, &'a [u8])> {
    let cells = row.into_iter().flat_map(|row| row.cells()).take_while(move |cell| cell.column <= column);
    cells.filter(move |cell| cell.column == column).filter_map(move |cell| Some((cell, cell.value(now)?)))
}

/// Appends the value of any column outside the key, as an item.
pub fn put_column(
    row: Option<Row>,
    column: ColumnId,
    ty: &Type,
    now: Seconds,
    out: &mut Vec<u8>,
) -> Result<()> {
    if ty.is_multi_cell() {
        let is_set = matches!(ty, Type::Set(_));
        return put_elements(live(row, column, now), ty, out, |_, value, out| {
            if !is_set {
                wire::put_item(out, Some(value));
            }
        });
    }
    if *ty == Type::Counter {
        let total = row.and_then(|row| counter::total(row, column, now)).map(i64::to_be_bytes);
        wire::put_item(out, total.as_ref().map(|bytes| &bytes[..]));
    } else {
        wire::put_item(out, live(row, column, now).next().map(|(_, value)| value));
    }
    Ok(())
}

/// Appends an item in the shape of `ty`, in which `put` writes what follows each key. It is null
/// if there are no cells.
pub fn put_elements<'a>(
    cells: impl Iterator<Item = (Cell<'a>, &'a [u8])>,
    ty: &Type,
    out: &mut Vec<u8>,
    put: impl Fn(&Cell, &[u8], &mut Vec<u8>),
) -> Result<()> {
    let mut cells = cells.peekable();
    if cells.peek().is_none() {
        wire::put_item(out, None);
        return Ok(());
    }
    wire::put_item_with(out, |out| {
        if let Type::User(user) = ty {
            for index in 0..user.fields.len() {
                match cells.next_if(|(cell, _)| cell.path == Some(&field_path(index))) {
                    Some((cell, value)) => put(&cell, value, out),
                    None => wire::put_item(out, None),
                }
            }
            return Ok(());
        }
        let (start, mut count) = (out.len(), 0i32);
        // A key of a user-defined type is stored without its last nulls, so it can grow a thousandfold.
        let mut stored = 0;
        out.extend([0; 4]);
        for (cell, value) in cells {
            if let Type::Set(key) | Type::Map(key, _) = ty {
                let mut path = cell.path.unwrap_or_default();
                wire::put_item_with(out, |out| order::decode(key, &mut path, false, out))?;
            }
            put(&cell, value, out);
            (count, stored) = (count + 1, stored + cell.path.map_or(0, <[u8]>::len) + value.len() + 8);
            limits::check_computed((out.len() - start).saturating_sub(4 * stored))?;
        }
        out[start..start + 4].copy_from_slice(&count.to_be_bytes());
        Ok(())
    })
}
