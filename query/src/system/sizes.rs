//! The rows of `system.size_estimates`, by which tools such as Spark split a scan.

use gyre_ring::Token;
use gyre_storage::{Page, Read};

use super::rows::{Builder, Fields};
use crate::schema::{Schema, Table};
use crate::types::{Type, order};

/// About how much of a table lies in a range of tokens.
#[derive(Clone, Copy, Debug)]
pub struct SizeEstimate {
    /// The range begins after this.
    pub start: Token,
    pub end: Token,
    pub partitions: u64,
    pub mean_bytes: u64,
}

/// The tables whose estimates a read may find, so that no others need be made.
pub fn estimated<'s>(own: &Table, read: &Read, schema: &'s Schema) -> Vec<&'s Table> {
    let rows = Builder::new(own, read);
    let is_wanted = |table: &&Table| {
        let mut name = order::Buffer::new();
        order::encode(&Type::Text, table.name.as_bytes(), false, &mut name).expect("a name is text");
        let (start, end) = (&read.slice.start[..], &read.slice.end[..]);
        rows.wants(table.keyspace.as_bytes())
            && name[..] < *end
            && (*start <= name[..] || start.starts_with(&name))
    };
    schema.tables().map(|table| &**table).filter(is_wanted).collect()
}

/// Answers a read from the estimates of these tables.
pub fn read_sizes<'s>(
    own: &Table,
    read: &Read,
    estimates: impl Iterator<Item = (&'s Table, Vec<SizeEstimate>)>,
) -> Page {
    let mut rows = Builder::new(own, read);
    for (table, ranges) in estimates {
        for SizeEstimate { start, end, partitions, mean_bytes } in ranges {
            rows.add(&Fields::from([
                ("keyspace_name", table.keyspace.clone().into()),
                ("table_name", table.name.clone().into()),
                ("range_start", start.0.to_string().into()),
                ("range_end", end.0.to_string().into()),
                ("partitions_count", partitions.to_be_bytes().into()),
                ("mean_partition_size", mean_bytes.to_be_bytes().into()),
            ]));
        }
    }
    rows.finish()
}
