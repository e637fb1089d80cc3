//! The hottest and largest partitions, what to do about each, and the rows of `system.hot_partitions`.

use std::sync::Arc;

use gyre_ring::Token;
use gyre_storage::{Page, Read};

use super::rows::{Builder, Fields};
use crate::convert::literal;
use crate::schema::{Table, key_component};
use crate::types::Type;

/// A partition needs no remedy below these: requests or bytes a second, and bytes in all.
const BUSY: (f64, f64) = (200.0, 1e6);
const LARGE: u64 = 100 << 20;

/// What a cluster has done lately, for each second.
#[derive(Clone, Debug)]
pub struct Skew {
    pub reads: f64,
    pub writes: f64,
    pub bytes: f64,
    /// The busiest first.
    pub partitions: Vec<HotPartition>,
    /// The nodes whose requests and data are left out.
    pub unheard: Vec<String>,
}

/// One partition, or one shard of one.
#[derive(Clone, Debug)]
pub struct HotPartition {
    pub table: Arc<Table>,
    /// A long one is cut short.
    pub stored_key: Vec<u8>,
    pub token: Token,
    /// These three are for each second.
    pub reads: f64,
    pub writes: f64,
    pub bytes: f64,
    /// Its part of all reads and writes.
    pub share: f64,
    /// Its bytes on one replica, if it is among the largest.
    pub size: Option<u64>,
}

impl HotPartition {
    /// As CQL constants with commas between them. Empty for a range of keys.
    pub fn key(&self) -> String {
        let Some(key) = self.table.unshard(&self.stored_key).0 else { return String::new() };
        let columns = self.table.partition_key();
        let values = columns.iter().enumerate().map(|(index, column)| {
            literal(&column.ty, Some(key_component(key, index, columns.len() > 1)?)).ok()
        });
        let values: Option<Vec<_>> = values.collect();
        values.map_or_else(|| literal(&Type::Blob, Some(key)).unwrap_or_default(), |values| values.join(", "))
    }

    /// Empty if the table is not sharded.
    pub fn shard(&self) -> String {
        self.table.unshard(&self.stored_key).1
    }

    pub fn remedy(&self) -> Option<&'static str> {
        let is_large = self.size.is_some_and(|size| size >= LARGE);
        let is_busy = self.reads + self.writes >= BUSY.0 || self.bytes >= BUSY.1;
        let is_written = is_busy && self.writes >= self.reads;
        let first = self.table.clustering_key().first().map(|column| &column.ty);
        Some(match (self.table.sharded_by(), first) {
            _ if !is_large && !is_busy => return None,
            (Some("range"), _) => "Copy the table into one with more 'splits' in this range",
            _ if !is_large && !is_written => {
                "Identical reads are shared already. Run `gyre rebalance --by requests`, or set a per_partition_rate_limit"
            }
            (Some("salt"), _) => "Copy the table into one with more 'shards'",
            (Some(_), _) if !is_written => "Copy the table into one with a shorter 'window'",
            (None, None) if is_busy => {
                "One row cannot be split. Run `gyre rebalance --by requests`, or set a per_partition_rate_limit"
            }
            (None, None) => "One row cannot be split; keep its parts in rows of their own",
            (None, _) if self.table.has_statics() => {
                "Move the static columns to another table, and then shard this one"
            }
            (None, Some(Type::Timestamp | Type::Date | Type::Timeuuid)) if !is_written => {
                "Copy the table into one WITH sharding = {'by': 'time', 'window': '1d'}"
            }
            _ => "Copy the table into one WITH sharding = {'by': 'salt', 'shards': 64}",
        })
    }
}

/// Answers a read of `system.hot_partitions`.
pub fn read_hot(table: &Table, read: &Read, skew: &Skew) -> Page {
    let mut rows = Builder::new(table, read);
    for hot in &skew.partitions {
        let mut fields = Fields::from([
            ("keyspace_name", hot.table.keyspace.clone().into()),
            ("table_name", hot.table.name.clone().into()),
            ("partition_token", hot.token.0.to_be_bytes().into()),
            ("partition_key", hot.key().into()),
            ("shard", hot.shard().into()),
            ("reads_per_second", hot.reads.to_be_bytes().into()),
            ("writes_per_second", hot.writes.to_be_bytes().into()),
            ("bytes_per_second", hot.bytes.to_be_bytes().into()),
            ("share", hot.share.to_be_bytes().into()),
        ]);
        fields.extend(hot.size.map(|size| ("size", size.to_be_bytes().into())));
        fields.extend(hot.remedy().map(|remedy| ("remedy", remedy.into())));
        rows.add(&fields);
    }
    rows.finish()
}
