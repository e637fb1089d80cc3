//! What selectors and filters read from a row.

use gyre_storage::ColumnId;

use crate::error::Result;
use crate::schema::{ColumnKind, Table};
use crate::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Partition(usize),
    Clustering(usize),
    /// A regular column that is one cell.
    Cell(ColumnId),
    /// Any other column outside the key, by its position.
    Column(usize),
    /// Of the cells of the column at this position, in the shape that [`Stamp::shape`] gives.
    Stamps(usize, Stamp),
    /// The outcome of the statement's aggregate of this number.
    Aggregate(usize),
}

pub trait RowInputs {
    fn get(&self, input: Input) -> Result<Option<Vec<u8>>>;
}

impl Input {
    /// What reads the column at `position`.
    pub fn of(table: &Table, position: usize) -> Self {
        let column = &table.columns[position];
        match column.kind {
            ColumnKind::Partition => Self::Partition(position),
            ColumnKind::Clustering { .. } => Self::Clustering(position - table.partition_key().len()),
            ColumnKind::Regular if column.ty != Type::Counter && !column.ty.is_multi_cell() => {
                Self::Cell(column.id)
            }
            ColumnKind::Regular | ColumnKind::Static => Self::Column(position),
        }
    }

    /// The position of the column that it reads.
    pub fn position(self, table: &Table) -> Option<usize> {
        match self {
            Self::Partition(position) | Self::Column(position) | Self::Stamps(position, _) => Some(position),
            Self::Clustering(index) => Some(table.partition_key().len() + index),
            Self::Cell(id) => table.columns.iter().position(|column| column.id == id),
            Self::Aggregate(_) => None,
        }
    }
}

/// What a cell has besides its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stamp {
    Writetime,
    Ttl,
}

impl Stamp {
    pub fn ty(self) -> Type {
        if self == Self::Ttl { Type::Int } else { Type::Bigint }
    }

    /// The type of a value that has a stamp for each cell of a column of type `ty`.
    pub fn shape(self, ty: &Type) -> Type {
        match ty {
            Type::List(_) => Type::List(self.ty().into()),
            Type::Set(key) | Type::Map(key, _) => Type::Map(key.clone(), self.ty().into()),
            Type::User(user) => Type::Tuple(vec![self.ty(); user.fields.len()]),
            _ => self.ty(),
        }
    }
}
