//! Copies the selected columns of a stored row into a result, in one pass over its cells.

use gyre_storage::{Cell, ColumnId, Content, Row, Seconds};
use smallvec::SmallVec;

use crate::error::Result;
use crate::expression::{Bindings, Expr, Input, Moment, RowInputs};
use crate::schema::{Table, key_component};
use crate::types::{counter, order, wire};

/// What a column id means to a projection.
#[derive(Clone, Copy, Debug)]
enum Slot {
    /// Its cells may linger in storage, but they do not keep a row alive.
    Dropped,
    Unused,
    Value(u16),
}

#[derive(Debug)]
pub(super) struct Projection {
    pub outputs: Vec<Expr>,
    /// Indexed by column id.
    slots: Vec<Slot>,
    values: usize,
}

/// The live values of the columns that are selected as they are.
pub(super) type Values<'a> = SmallVec<[Option<&'a [u8]>; 16]>;

impl Projection {
    pub fn new(outputs: Vec<Expr>, table: &Table) -> Self {
        let ids = || table.regular_columns().iter().map(|column| column.id.0 as usize);
        let mut slots = vec![Slot::Dropped; ids().max().map_or(0, |id| id + 1)];
        ids().for_each(|id| slots[id] = Slot::Unused);
        let mut values = 0;
        for output in &outputs {
            if let Expr::Input(Input::Cell(id)) = output
                && let slot @ Slot::Unused = &mut slots[id.0 as usize]
            {
                *slot = Slot::Value(values as u16);
                values += 1;
            }
        }
        Self { outputs, slots, values }
    }

    #[inline]
    fn slot(&self, column: ColumnId) -> Slot {
        self.slots.get(column.0 as usize).copied().unwrap_or(Slot::Dropped)
    }

    pub fn no_values<'a>(&self) -> Values<'a> {
        Values::from_elem(None, self.values)
    }

    /// Fills `values` from `row`, and tells whether the row is alive.
    #[inline]
    pub fn gather<'a>(&self, row: Row<'a>, now: Seconds, values: &mut [Option<&'a [u8]>]) -> bool {
        let cells = row.cells();
        let mut live = cells.marker.is_some_and(|marker| marker.is_live(now));
        if live && values.is_empty() {
            return true;
        }
        values.fill(None);
        for cell in cells {
            match (self.slot(cell.column), cell.value(now)) {
                (Slot::Dropped, _) | (_, None) => continue,
                (Slot::Value(index), value) => values[usize::from(index)] = value,
                (Slot::Unused, _) => {}
            }
            live = true;
        }
        live
    }

    /// Appends the row to a result, unless `out` grows past `most` bytes first.
    #[inline]
    pub fn write(&self, row: &LiveRow, most: usize, out: &mut Vec<u8>) -> Result<()> {
        let mut cursor = (0, row.row.clustering);
        for output in &self.outputs {
            match output {
                Expr::Input(Input::Cell(id)) if let Slot::Value(index) = self.slot(*id) => {
                    wire::put_item(out, row.values[usize::from(index)]);
                }
                Expr::Input(input) => row.write(*input, &mut cursor, out)?,
                computed => {
                    let bindings = Bindings { values: &[], moment: row.moment, row: Some(row) };
                    wire::put_item(out, computed.evaluate(&bindings)?.as_deref());
                }
            }
            if out.len() > most {
                break;
            }
        }
        Ok(())
    }
}

pub(super) struct LiveRow<'a> {
    pub table: &'a Table,
    pub key: &'a [u8],
    pub row: Row<'a>,
    pub values: &'a [Option<&'a [u8]>],
    pub moment: &'a Moment,
}

/// The number of the next clustering column to decode, and the key from there on.
type Cursor<'a> = (usize, &'a [u8]);

impl<'a> LiveRow<'a> {
    fn cell(&self, column: ColumnId) -> Option<Cell<'a>> {
        let cells = self.row.cells().take_while(|cell| cell.column <= column);
        cells.filter(|cell| cell.column == column).find(|cell| cell.value(self.moment.seconds()).is_some())
    }

    #[inline]
    fn write(&self, input: Input, cursor: &mut Cursor<'a>, out: &mut Vec<u8>) -> Result<()> {
        let now = self.moment.seconds();
        match input {
            Input::Partition(index) => {
                wire::put_item(out, key_component(self.key, index, self.table.partition_key().len() > 1));
            }
            Input::Clustering(index) => {
                if index < cursor.0 {
                    *cursor = (0, self.row.clustering);
                }
                let start = out.len();
                for column in &self.table.clustering_key()[cursor.0..=index] {
                    out.truncate(start);
                    wire::put_item_with(out, |out| {
                        order::decode(&column.ty, &mut cursor.1, column.is_descending(), out)
                    })?;
                }
                cursor.0 = index + 1;
            }
            Input::Cell(column) => wire::put_item(out, self.cell(column).and_then(|cell| cell.value(now))),
            Input::Counter(column) => {
                let total = counter::total(self.row, column, now).map(i64::to_be_bytes);
                wire::put_item(out, total.as_ref().map(|bytes| &bytes[..]));
            }
            Input::Writetime(column) => {
                let timestamp = self.cell(column).map(|cell| cell.timestamp.0.to_be_bytes());
                wire::put_item(out, timestamp.as_ref().map(|bytes| &bytes[..]));
            }
            Input::Ttl(column) => match self.cell(column).map(|cell| cell.content) {
                Some(Content::Expiring(_, expiry)) => {
                    wire::put_item(out, Some(&((expiry.at.0 - now.0) as i32).to_be_bytes()))
                }
                _ => wire::put_item(out, None),
            },
        }
        Ok(())
    }

    /// The part of the clustering key that its first `columns` make up.
    pub fn clustering_prefix(&self, columns: usize) -> Result<&'a [u8]> {
        let mut cursor = (0, self.row.clustering);
        self.write(Input::Clustering(columns - 1), &mut cursor, &mut Vec::new())?;
        Ok(&self.row.clustering[..self.row.clustering.len() - cursor.1.len()])
    }
}

impl RowInputs for LiveRow<'_> {
    fn get(&self, input: Input) -> Result<Option<Vec<u8>>> {
        let mut item = Vec::new();
        self.write(input, &mut (0, self.row.clustering), &mut item)?;
        Ok(wire::take_item(&mut &item[..])?.map(Vec::from))
    }
}
