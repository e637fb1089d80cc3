//! Writes the bodies of responses.

use std::rc::Rc;

use gyre_query::{ColumnSpec, Error, Rows, SchemaEvent, system};
use gyre_ring::{Consistency, Shortfall};

use super::frame::{Compression, Put, TRACING, V4, WARNINGS};
use super::segment::Segments;
use crate::error::{RequestError, Unfinished};
use crate::front::execute::Outcome;
use crate::front::statements::Statement;

const ERROR: u8 = 0x00;
const READY: u8 = 0x02;
const SUPPORTED: u8 = 0x06;
const RESULT: u8 = 0x08;
pub(super) const EVENT: u8 = 0x0C;

const VOID: i32 = 1;
const ROWS: i32 = 2;
const SET_KEYSPACE: i32 = 3;
const PREPARED: i32 = 4;
const SCHEMA_CHANGE: i32 = 5;

const ONE_TABLE: i32 = 0x01;
const MORE_PAGES: i32 = 0x02;
const NO_METADATA: i32 = 0x04;
const METADATA_CHANGED: i32 = 0x08;

pub(super) enum Response {
    Ready,
    /// The READY after which frames go in these segments.
    Started(Option<Segments>),
    Supported,
    Void,
    Prepared(u128, Rc<Statement>),
    Result(Outcome, Rc<Statement>),
    /// Rows whose columns are not those that the client knows.
    Altered(Rows, Rc<Statement>),
    Error(RequestError),
    /// With the id of its trace.
    Traced([u8; 16], Box<Response>),
}

impl Response {
    /// Returns the opcode and the frame's flags.
    #[inline]
    pub fn write(&self, version: u8, out: &mut Vec<u8>) -> (u8, u8) {
        match self {
            Self::Void | Self::Result(Outcome::Done, _) => out.put_i32(VOID),
            Self::Result(Outcome::Rows(rows), statement) | Self::Altered(rows, statement) => {
                rows.warning.iter().for_each(|warning| out.put_strings(&[warning]));
                let altered = matches!(self, Self::Altered(..));
                write_rows(out, rows, statement.prepared.columns.len(), &statement.columns, altered);
                return (RESULT, if rows.warning.is_some() { WARNINGS } else { 0 });
            }
            Self::Result(Outcome::Verdict(verdict), _) => {
                write_rows(out, &verdict.1, verdict.0.len(), &describe_columns(&verdict.0), false);
            }
            Self::Result(Outcome::Keyspace(name), _) => {
                out.put_i32(SET_KEYSPACE);
                out.put_string(name);
            }
            Self::Result(Outcome::Schema(outcome), _) => {
                outcome.warning.iter().for_each(|warning| out.put_strings(&[warning]));
                out.put_i32(if outcome.event.is_some() { SCHEMA_CHANGE } else { VOID });
                outcome.event.iter().for_each(|event| write_schema_event(out, event));
                return (RESULT, if outcome.warning.is_some() { WARNINGS } else { 0 });
            }
            Self::Traced(id, response) => {
                out.extend(id);
                let (opcode, flags) = response.write(version, out);
                return (opcode, flags | TRACING);
            }
            Self::Prepared(id, statement) => write_prepared(out, version, *id, statement),
            Self::Ready | Self::Started(_) => return (READY, 0),
            Self::Supported => {
                let options: [(_, &[_]); 3] = [
                    ("CQL_VERSION", &[system::CQL_VERSION]),
                    ("COMPRESSION", &Compression::NAMES),
                    ("PROTOCOL_VERSIONS", &["4/v4", "5/v5"]),
                ];
                out.put_u16(options.len() as u16);
                for (name, values) in options {
                    out.put_string(name);
                    out.put_strings(values);
                }
                return (SUPPORTED, 0);
            }
            Self::Error(error) => {
                write_error(out, version, error);
                return (ERROR, 0);
            }
        }
        (RESULT, 0)
    }
}

/// The columns go with every page, even if the client says that it knows them: in version 4 nothing
/// else would tell it that a table has been altered (CASSANDRA-10786).
#[inline]
fn write_rows(out: &mut Vec<u8>, rows: &Rows, count: usize, columns: &[u8], altered: bool) {
    out.reserve(columns.len() + rows.data.len() + 16);
    out.put_i32(ROWS);
    let more = if rows.paging_state.is_some() { MORE_PAGES } else { 0 };
    out.put_i32(ONE_TABLE | more | if altered { METADATA_CHANGED } else { 0 });
    out.put_i32(count as i32);
    if let Some(state) = &rows.paging_state {
        out.put_i32(state.len() as i32);
        out.extend(state);
    }
    if altered {
        out.put_short_bytes(&columns_id(columns));
    }
    out.extend_from_slice(columns);
    out.put_i32(rows.count as i32);
    out.extend_from_slice(&rows.data);
}

/// What a client of version 5 knows a description of columns by.
pub(super) fn columns_id(columns: &[u8]) -> [u8; 16] {
    xxhash_rust::xxh3::xxh3_128(columns).to_be_bytes()
}

/// Describes the columns of one table.
pub(in crate::front) fn describe_columns(columns: &[ColumnSpec]) -> Vec<u8> {
    let mut out = Vec::new();
    columns.first().iter().for_each(|first| write_table(&mut out, first));
    columns.iter().for_each(|column| write_column(&mut out, column));
    out
}

fn write_table(out: &mut Vec<u8>, column: &ColumnSpec) {
    out.put_string(&column.keyspace);
    out.put_string(&column.table);
}

fn write_column(out: &mut Vec<u8>, column: &ColumnSpec) {
    out.put_string(&column.name);
    column.ty.write_option(out);
}

fn write_prepared(out: &mut Vec<u8>, version: u8, id: u128, Statement { prepared, columns, .. }: &Statement) {
    out.put_i32(PREPARED);
    out.put_short_bytes(&id.to_be_bytes());
    if version > V4 {
        out.put_short_bytes(&columns_id(columns));
    }

    let variables = &prepared.variables;
    let same_table =
        |pair: &[ColumnSpec]| (&pair[0].keyspace, &pair[0].table) == (&pair[1].keyspace, &pair[1].table);
    let one_table = !variables.is_empty() && variables.windows(2).all(same_table);
    out.put_i32(if one_table { ONE_TABLE } else { 0 });
    out.put_i32(variables.len() as i32);
    out.put_i32(prepared.partition_key_markers.len() as i32);
    prepared.partition_key_markers.iter().for_each(|&marker| out.put_u16(marker));
    for (index, variable) in variables.iter().enumerate() {
        if index == 0 || !one_table {
            write_table(out, variable);
        }
        write_column(out, variable);
    }

    out.put_i32(if columns.is_empty() { NO_METADATA } else { ONE_TABLE });
    out.put_i32(prepared.columns.len() as i32);
    out.extend(columns);
}

pub(super) fn write_schema_event(out: &mut Vec<u8>, event: &SchemaEvent) {
    out.put_string(event.kind.as_str());
    let (kind, name) = event.target.kind_and_name();
    out.put_string(kind);
    out.put_string(&event.keyspace);
    name.iter().for_each(|name| out.put_string(name));
}

#[cold]
fn write_error(out: &mut Vec<u8>, version: u8, error: &RequestError) {
    out.put_i32(error.code());
    out.put_string(&error.to_string());
    let mut counts = |level: Consistency, counts: [usize; 2], failed: bool| {
        out.put_u16(level.code());
        // Version 4 counts the replicas that failed. Version 5 lists them, and here the list is empty.
        counts
            .into_iter()
            .chain(failed.then_some((version == V4).into()))
            .for_each(|count| out.put_i32(count as i32));
    };
    match error {
        RequestError::Unavailable { level, count } => counts(*level, [count.required, count.received], false),
        RequestError::NoMajority(Shortfall { required, received }) => {
            counts(Consistency::Quorum, [*required, *received], false);
        }
        RequestError::Read(Unfinished { level, count, failure }) => {
            counts(*level, [count.received, count.required], failure.is_some());
            out.push((count.received > 0).into());
        }
        RequestError::Write(Unfinished { level, count, failure }, kind) => {
            counts(*level, [count.received, count.required], failure.is_some());
            out.put_string(kind.name());
            if version > V4 && failure.is_none() && kind.name() == "CAS" {
                // How often it met contention, which is not kept.
                out.put_u16(0);
            }
        }
        RequestError::Undecided => {
            counts(Consistency::Quorum, [0, 1], false);
            out.put_string("SIMPLE");
        }
        RequestError::Unprepared(id) => out.put_short_bytes(&id.to_be_bytes()),
        RequestError::Query(Error::Function { name, arguments, .. }) => {
            out.put_string("system");
            out.put_string(name);
            out.put_u16(arguments.len() as u16);
            arguments.iter().for_each(|ty| out.put_string(ty));
        }
        RequestError::Query(Error::AlreadyExists { keyspace, table }) => {
            out.put_string(keyspace);
            out.put_string(table);
        }
        _ => {}
    }
}
