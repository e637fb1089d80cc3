//! Copies the selected columns of a stored row into a result, in one pass over its cells.

use gyre_storage::{Cell, ColumnId, Content, Row, Seconds};
use smallvec::SmallVec;

use crate::convert::{put_json, put_json_name};
use crate::error::Result;
use crate::expression::{Bindings, ColumnSpec, Expr, Input, Moment, RowInputs, Stamp, Value};
use crate::schema::{Column, Table, key_component};
use crate::types::{cells, order, wire};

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
    outputs: Vec<Expr>,
    /// For SELECT JSON, the names and types of the outputs.
    json: Option<Vec<ColumnSpec>>,
    /// Indexed by column id.
    slots: Vec<Slot>,
    values: usize,
}

/// The live values of the columns that are selected as they are.
pub(super) type Values<'a> = SmallVec<[Option<&'a [u8]>; 16]>;

impl Projection {
    pub fn new(outputs: Vec<Expr>, json: Option<Vec<ColumnSpec>>, table: &Table) -> Self {
        let ids = || table.value_columns().iter().map(|column| column.id.0 as usize);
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
        Self { outputs, json, slots, values }
    }

    #[inline]
    fn slot(&self, column: ColumnId) -> Slot {
        self.slots.get(column.0 as usize).copied().unwrap_or(Slot::Dropped)
    }

    #[inline]
    pub fn check(&self, bindings: &Bindings) -> Result<()> {
        self.outputs.iter().try_for_each(|output| output.check_keys(bindings))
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
        if self.json.is_some() {
            return self.write_computed(&row.bindings(), most, out);
        }
        let mut cursor = (0, row.clustering());
        for output in &self.outputs {
            match output {
                Expr::Input(Input::Cell(id)) if let Slot::Value(index) = self.slot(*id) => {
                    wire::put_item(out, row.values[usize::from(index)]);
                }
                Expr::Input(input) => row.write(*input, &mut cursor, out)?,
                computed => wire::put_item(out, computed.evaluate(&row.bindings())?.as_deref()),
            }
            if out.len() > most {
                break;
            }
        }
        Ok(())
    }

    /// The same for whatever `bindings` read from.
    pub fn write_computed(&self, bindings: &Bindings, most: usize, out: &mut Vec<u8>) -> Result<()> {
        let mut object = String::new();
        for (index, output) in self.outputs.iter().enumerate() {
            let value = output.evaluate(bindings)?;
            match &self.json {
                Some(specs) => {
                    object.push_str(if index == 0 { "{" } else { ", " });
                    put_json_name(&specs[index].name, &mut object);
                    put_json(&specs[index].ty, value.as_deref(), &mut object)?;
                }
                None => wire::put_item(out, value.as_deref()),
            }
            if out.len() + object.len() > most {
                break;
            }
        }
        if self.json.is_some() {
            wire::put_item(out, Some((object + "}").as_bytes()));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) struct LiveRow<'a> {
    pub table: &'a Table,
    pub key: &'a [u8],
    pub statics: Option<Row<'a>>,
    /// `None` where the static row stands alone.
    pub row: Option<Row<'a>>,
    pub values: &'a [Option<&'a [u8]>],
    pub bound: &'a [Value<'a>],
    pub moment: &'a Moment,
}

/// The number of the next clustering column to decode, and the key from there on.
type Cursor<'a> = (usize, &'a [u8]);

impl<'a> LiveRow<'a> {
    #[inline]
    pub fn clustering(&self) -> &'a [u8] {
        self.row.map_or(&[], |row| row.clustering)
    }

    /// The value of a regular column that is one cell.
    #[inline]
    pub fn cell(&self, column: ColumnId) -> Option<&'a [u8]> {
        let cell = self.row?.cells().find(|cell| cell.column >= column)?;
        cell.value(self.moment.seconds()).filter(|_| cell.column == column)
    }

    pub fn bindings(&self) -> Bindings<'_> {
        Bindings { values: self.bound, moment: self.moment, row: Some(self) }
    }

    #[inline]
    fn write(&self, input: Input, cursor: &mut Cursor<'a>, out: &mut Vec<u8>) -> Result<()> {
        let now = self.moment.seconds();
        match input {
            Input::Partition(index) => {
                wire::put_item(out, key_component(self.key, index, self.table.partition_key().len() > 1));
            }
            Input::Clustering(index) if self.row.is_some() => {
                if index < cursor.0 {
                    *cursor = (0, self.clustering());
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
            Input::Cell(column) => wire::put_item(out, self.cell(column)),
            Input::Column(position) => {
                let column = &self.table.columns[position];
                cells::put_column(self.row_of(column), column.id, &column.ty, now, out)?;
            }
            Input::Stamps(position, stamp) => self.write_stamps(&self.table.columns[position], stamp, out)?,
            Input::Clustering(_) | Input::Aggregate(_) => wire::put_item(out, None),
        }
        Ok(())
    }

    fn row_of(&self, column: &Column) -> Option<Row<'a>> {
        if column.is_static() { self.statics } else { self.row }
    }

    fn write_stamps(&self, column: &Column, stamp: Stamp, out: &mut Vec<u8>) -> Result<()> {
        let now = self.moment.seconds();
        let put = |cell: Option<&Cell>, out: &mut Vec<u8>| match (stamp, cell) {
            (Stamp::Writetime, Some(cell)) => wire::put_item(out, Some(&cell.timestamp.0.to_be_bytes())),
            (Stamp::Ttl, Some(Cell { content: Content::Expiring(_, expiry), .. })) => {
                wire::put_item(out, Some(&((expiry.at.0 - now.0) as i32).to_be_bytes()))
            }
            _ => wire::put_item(out, None),
        };
        let mut live = cells::live(self.row_of(column), column.id, now);
        if column.ty.is_multi_cell() {
            return cells::put_elements(live, &column.ty, out, |cell, _, out| put(Some(cell), out));
        }
        put(live.next().map(|(cell, _)| cell).as_ref(), out);
        Ok(())
    }

    /// The part of the clustering key that its first `columns` make up.
    pub fn clustering_prefix(&self, columns: usize) -> Result<&'a [u8]> {
        let mut cursor = (0, self.clustering());
        if let Some(last) = columns.checked_sub(1) {
            self.write(Input::Clustering(last), &mut cursor, &mut Vec::new())?;
        }
        Ok(&self.clustering()[..self.clustering().len() - cursor.1.len()])
    }
}

impl RowInputs for LiveRow<'_> {
    fn get(&self, input: Input) -> Result<Option<Vec<u8>>> {
        if let Input::Cell(column) = input {
            return Ok(self.cell(column).map(Vec::from));
        }
        let mut item = Vec::new();
        self.write(input, &mut (0, self.clustering()), &mut item)?;
        Ok(wire::take_item(&mut &item[..])?.map(Vec::from))
    }
}
