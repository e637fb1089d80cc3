//! The data model: partitions of rows of cells, and how versions of them merge.
//!
//! There is one encoding. What a client's statement becomes is what the log
//! holds, what crosses node links, what memtables and file blocks keep and what
//! a read returns, so data that needs no merging moves by plain copying.
//! [`Partition`], [`Row`] and [`Cell`] are views that borrow those bytes. Equal
//! content has equal bytes, so replicas can compare pages without parsing them.

mod cell;
mod key;
mod merge;
mod mutation;
mod page;
mod partition;
mod piece;
mod row;
mod summary;

pub use cell::{Cell, ColumnId, Content, Deletion, Expiry, Marker, Seconds, Timestamp};
pub use key::{Bounds, Key, KeyBytes, KeyRef, Position, Slice, TableId};
pub use mutation::{Mutation, MutationRef};
pub use page::{Page, Read, Scope};
pub use partition::{Partition, PartitionWriter, RangeTombstone, Rows};
pub use row::{Cells, Row, RowWriter};

pub(crate) use merge::merge;
pub(crate) use partition::concat;
pub(crate) use piece::{Piece, Pieces};
pub(crate) use summary::{Census, Summary};
