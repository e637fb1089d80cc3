//! Values in one buffer, so that none needs an allocation of its own on the way to the driver.

use std::ops::Range;

use scylla::serialize::SerializationError;
use scylla::serialize::row::{RowSerializationContext, SerializeRow};
use scylla::serialize::writers::RowWriter;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<T> {
    Value(T),
    Null,
    /// Leaves the column as it is.
    Unset,
}

#[derive(Default)]
pub struct Cells {
    bytes: Vec<u8>,
    cells: Vec<Cell<(usize, usize)>>,
}

impl Cells {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.cells.clear();
    }

    pub fn count(&self) -> usize {
        self.cells.len()
    }

    /// The bytes that they take in a request.
    pub fn size(&self) -> usize {
        self.bytes.len() + 4 * self.cells.len()
    }

    pub fn push(&mut self, cell: Cell<&[u8]>) {
        self.cells.push(match cell {
            Cell::Value(bytes) => {
                self.bytes.extend_from_slice(bytes);
                Cell::Value((self.bytes.len() - bytes.len(), self.bytes.len()))
            }
            Cell::Null => Cell::Null,
            Cell::Unset => Cell::Unset,
        });
    }

    pub fn get(&self, index: usize) -> Cell<&[u8]> {
        match self.cells[index] {
            Cell::Value((start, end)) => Cell::Value(&self.bytes[start..end]),
            Cell::Null => Cell::Null,
            Cell::Unset => Cell::Unset,
        }
    }
}

/// The values for the markers of one statement.
pub struct Bound<'a> {
    pub cells: &'a Cells,
    pub range: Range<usize>,
    /// For a last marker.
    pub timestamp: Option<i64>,
}

impl SerializeRow for Bound<'_> {
    fn serialize(&self, _: &RowSerializationContext, row: &mut RowWriter) -> Result<(), SerializationError> {
        let timestamp = self.timestamp.map(i64::to_be_bytes);
        let cells = self.range.clone().map(|index| self.cells.get(index));
        for cell in cells.chain(timestamp.iter().map(|bytes| Cell::Value(&bytes[..]))) {
            match cell {
                Cell::Value(bytes) => {
                    row.make_cell_writer().set_value(bytes).map_err(SerializationError::new)?
                }
                Cell::Null => row.make_cell_writer().set_null(),
                Cell::Unset => row.make_cell_writer().set_unset(),
            };
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        false
    }
}
