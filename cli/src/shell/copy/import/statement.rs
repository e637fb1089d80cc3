//! The statements that write a file's rows.

use gyre_query::Type;
use scylla::statement::prepared::PreparedStatement;

use super::cells::{Cell, Cells};
use crate::client::{Client, ClientError, quote_name};
use crate::shell::copy::bulk::Bulk;
use crate::shell::copy::table::names;
use crate::shell::copy::{CopyOptions, Table};
use crate::shell::types::Column;

pub struct Write {
    pub prepared: PreparedStatement,
    /// Which of a row's values each marker takes. Unless it adds to counters, a timestamp follows.
    pub markers: Vec<usize>,
}

pub struct Statements {
    /// That for whole rows, and perhaps that for a partition which has static values and no rows.
    pub writes: Vec<Write>,
    pub has_lists: bool,
    statics: Vec<usize>,
    /// The values that such a partition lacks.
    of_rows: Vec<usize>,
}

impl Statements {
    /// Which of `writes` takes this row.
    pub fn choose(&self, row: &Cells) -> usize {
        let is_empty = |&index: &usize| !matches!(row.get(index), Cell::Value(_));
        usize::from(!self.statics.iter().all(is_empty) && self.of_rows.iter().all(is_empty))
    }
}

pub fn prepare(
    client: &Client,
    bulk: &Bulk,
    table: &Table,
    columns: &[Column],
    options: &CopyOptions,
) -> Result<Statements, ClientError> {
    let write = |indices: Vec<usize>| {
        let (cql, markers) = match options.adds_counters {
            true => addition(table, columns, indices),
            false => (insert(table, columns, &indices, options), indices),
        };
        client.wait(bulk.session.prepare(cql)).map(|prepared| Write { prepared, markers })
    };
    let all = 0..columns.len();
    let is_among = |names: &[String], index: usize| names.contains(&columns[index].name);
    let statics: Vec<usize> = all.clone().filter(|&index| is_among(&table.statics, index)).collect();
    let (of_partition, of_rows): (Vec<usize>, Vec<usize>) =
        all.clone().partition(|index| statics.contains(index) || is_among(&table.partition_key, *index));
    let mut writes = vec![write(all.collect())?];
    if !statics.is_empty() {
        writes.push(write(of_partition)?);
    }
    let has_lists = columns.iter().any(|column| matches!(column.ty, Type::List(_)));
    Ok(Statements { writes, has_lists, statics, of_rows })
}

fn insert(table: &Table, columns: &[Column], indices: &[usize], options: &CopyOptions) -> String {
    let (names, markers) =
        (names(indices.iter().map(|&index| &columns[index].name)), vec!["?"; indices.len()]);
    let ttl = options.ttl.map_or(String::new(), |ttl| format!(" AND TTL {ttl}"));
    format!("INSERT INTO {} ({names}) VALUES ({}) USING TIMESTAMP ?{ttl}", table.in_cql(), markers.join(", "))
}

fn addition(table: &Table, columns: &[Column], indices: Vec<usize>) -> (String, Vec<usize>) {
    let (counters, keys): (Vec<usize>, Vec<usize>) =
        indices.into_iter().partition(|&index| columns[index].ty == Type::Counter);
    let name = |index: &usize| quote_name(&columns[*index].name);
    let sums: Vec<String> = counters.iter().map(name).map(|name| format!("{name} = {name} + ?")).collect();
    let row: Vec<String> = keys.iter().map(name).map(|name| format!("{name} = ?")).collect();
    let cql = format!("UPDATE {} SET {} WHERE {}", table.in_cql(), sums.join(", "), row.join(" AND "));
    (cql, [counters, keys].concat())
}
