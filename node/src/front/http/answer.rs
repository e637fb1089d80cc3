//! Rows as JSON. The text is written as it goes, since a tree of a large result would take many times its size.

use std::collections::{BTreeMap, BTreeSet};

use gyre_query::{ColumnSpec, Plan, Rows, Type, to_json};
use hyper::body::Bytes;
use serde::Serialize;
use serde_json::{Map, Value as Json, json};
use utoipa::ToSchema;

use super::body;
use crate::error::RequestError;
use crate::front::execute::Outcome;
use crate::front::statements::Statement;
use crate::memory::Lease;
use crate::node::Node;

/// One page of a result. A write has no rows unless it has conditions.
#[derive(Serialize, ToSchema)]
pub(super) struct Answer {
    columns: Vec<ResultColumn>,
    rows: Vec<Row>,
    /// Send it with the same request for the next page. `null` after the last.
    #[schema(required)]
    page_state: Option<String>,
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct ResultColumn {
    name: String,
    /// As CQL writes it.
    r#type: String,
}

/// A member for each column. `bigint`, `counter`, `varint` and `decimal` are strings, blobs are `"0x…"`, and
/// timestamps are RFC 3339.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(value_type = Object)]
pub(super) struct Row(pub Map<String, Json>);

/// What all the answers to one statement have in common.
pub(in crate::front) struct Shape {
    /// An [`Answer`] with no rows, and where in it they go.
    empty: String,
    rows_at: usize,
    /// `"name":` for each column.
    keys: Vec<String>,
}

impl Shape {
    fn new(columns: &[ColumnSpec]) -> Self {
        let names = unique_names(columns);
        let keys = names.iter().map(|name| format!("{}:", json!(name))).collect();
        let describe =
            |(name, column): (_, &ColumnSpec)| ResultColumn { name, r#type: column.ty.to_string() };
        let columns = names.into_iter().zip(columns).map(describe).collect();
        let empty =
            format!("{}\n", json!(Answer { columns, rows: vec![], page_state: None, warnings: vec![] }));
        Self { rows_at: empty.rfind(r#"],"page_state""#).expect("it follows the rows"), empty, keys }
    }

    #[inline]
    pub(super) fn of(statement: &Statement) -> &Self {
        statement.shape.get_or_init(|| Self::new(&statement.prepared.columns))
    }

    /// Takes one row's values, and writes all of its object but the closing brace.
    #[inline]
    pub(super) fn open_row<'v>(
        &self,
        out: &mut Vec<u8>,
        columns: &[ColumnSpec],
        values: impl Iterator<Item = Option<&'v [u8]>>,
    ) -> Result<(), RequestError> {
        out.push(b'{');
        for ((key, column), value) in self.keys.iter().zip(columns).zip(values) {
            out.extend(key.as_bytes());
            match value.filter(|_| column.ty == Type::Text).map(str::from_utf8) {
                Some(Ok(text)) => serde_json::to_writer(&mut *out, text),
                _ => serde_json::to_writer(&mut *out, &to_json(&column.ty, value)?),
            }
            .expect("memory takes it");
            out.push(b',');
        }
        out.pop_if(|last| *last == b',');
        Ok(())
    }
}

/// The text of an [`Answer`], which counts against the node's memory until it is dropped.
#[inline]
pub(super) async fn answer(
    node: &Node,
    statement: &Statement,
    outcome: Outcome,
    lease: &mut Lease,
) -> Result<Bytes, RequestError> {
    let (mut shape, mut columns) = (Shape::of(statement), &statement.prepared.columns[..]);
    let of_verdict;
    let (rows, warning) = match outcome {
        Outcome::Rows(mut rows) => {
            let warning = rows.warning.take();
            (rows, warning)
        }
        Outcome::Verdict(verdict) => {
            of_verdict = (Shape::new(&verdict.0), verdict.0);
            (shape, columns) = (&of_verdict.0, &of_verdict.1);
            (verdict.1, None)
        }
        Outcome::Schema(outcome) => (Rows::default(), outcome.warning),
        Outcome::Keyspace(_) => {
            (Rows::default(), Some("USE does not last over HTTP; send \"keyspace\" with each query".into()))
        }
        Outcome::Done => (Rows::default(), None),
    };
    // The answer to a write is small, and must not turn into "nothing was written".
    let is_read = matches!(statement.prepared.plan, Plan::Select(_));
    let (held, limit, mut values) = (lease.bytes(), node.budget.result_limit(), rows.values());
    let (head, tail) = shape.empty.split_at(shape.rows_at);
    let mut out = Vec::with_capacity(shape.empty.len() + (2 * rows.data.len()).min(4 << 10));
    out.extend(head.as_bytes());
    for _ in 0..rows.count {
        shape.open_row(&mut out, columns, &mut values)?;
        out.extend(b"},");
        if is_read && out.len() > limit {
            return Err(RequestError::invalid(format!(
                "the result takes more than {limit} bytes; ask for it in pages, with a smaller page_size"
            )));
        }
        if is_read {
            lease.reserve(held + 2 * out.len()).await?;
        }
    }
    out.pop_if(|last| *last == b',');
    if rows.paging_state.is_none() && warning.is_none() {
        out.extend(tail.as_bytes());
    } else {
        let (state, warnings) =
            (json!(rows.paging_state.as_ref().map(hex::encode)), Json::from_iter(warning));
        out.extend(format!("],\"page_state\":{state},\"warnings\":{warnings}}}\n").as_bytes());
    }
    if is_read { body::hold(node, out).await } else { Ok(out.into()) }
}

/// A row is an object, so a column that shares its name with an earlier one gets a number.
fn unique_names(columns: &[ColumnSpec]) -> Vec<String> {
    let mut taken: BTreeSet<_> = columns.iter().map(|column| column.name.clone()).collect();
    let mut seen = BTreeMap::new();
    let unique = |ColumnSpec { name, .. }: &ColumnSpec| {
        let count: &mut usize = seen.entry(name.clone()).or_default();
        *count += 1;
        while *count > 1 && !taken.insert(format!("{name}_{count}")) {
            *count += 1;
        }
        if *count == 1 { name.clone() } else { format!("{name}_{count}") }
    };
    columns.iter().map(unique).collect()
}
