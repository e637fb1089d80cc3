//! Runs the golden scripts. `UPDATE_GOLDENFILES=1` records their output.
//!
//! ```text
//! > CQL                 runs a statement; a SELECT is also rerun at tiny page sizes
//! prepare "CQL"         prepares one, and shows what a driver is told
//! execute VALUE…        runs that plan; a value is text, `null`, `unset` or raw bytes as `raw:HEX`
//! advance SECONDS       moves the clock
//! ```

use std::error::Error;
use std::path::Path;

use goldenscript::{Command, Context, Runner};
use gyre_query::{ColumnSpec, EventTarget, Plan, Prepared, Rows, Value, from_text, to_text};

use crate::database::{Database, Outcome};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

test_each_file::test_each_path! { in "query/tests/scripts" => run_script }

fn run_script(path: &Path) {
    goldenscript::run(&mut Script { database: Database::new(&[]), prepared: None }, path).unwrap();
}

struct Script {
    database: Database,
    prepared: Option<Prepared>,
}

enum Step {
    Run(String),
    Prepare(String),
    Execute(Vec<String>),
    Advance(i64),
}

impl TryFrom<&Command> for Step {
    type Error = Box<dyn Error>;

    fn try_from(command: &Command) -> Result<Self> {
        let mut consumer = command.consume_args();
        let arguments: Vec<_> = std::iter::from_fn(|| consumer.next_pos().map(String::from)).collect();
        consumer.reject_next()?;
        Ok(match (command.name.as_str(), &arguments[..]) {
            ("prepare", [cql]) => Self::Prepare(cql.clone()),
            ("execute", _) => Self::Execute(arguments),
            ("advance", [seconds]) => Self::Advance(seconds.parse()?),
            (cql, []) => Self::Run(cql.into()),
            (name, _) => return Err(format!("there is no command {name}").into()),
        })
    }
}

impl Runner for Script {
    type Command = Step;

    fn run(&mut self, step: &Step, _: &Context) -> Result<String> {
        self.step(step).map_err(|error| format!("[{:04x}] {error}", error.code()).into())
    }
}

impl Script {
    fn step(&mut self, step: &Step) -> gyre_query::Result<String> {
        match step {
            Step::Run(cql) => {
                let prepared = self.database.prepare(cql)?;
                execute(&mut self.database, &prepared, &[])
            }
            Step::Prepare(cql) => {
                let prepared = self.prepared.insert(self.database.prepare(cql)?);
                let (variables, key) = (header(&prepared.variables), &prepared.partition_key_markers);
                Ok(format!("binds {variables}; routed by {key:?}"))
            }
            Step::Execute(arguments) => {
                execute(&mut self.database, self.prepared.as_ref().expect("prepare comes first"), arguments)
            }
            Step::Advance(seconds) => {
                self.database.clock.0 += seconds * 1_000_000;
                Ok(String::new())
            }
        }
    }
}

fn execute(database: &mut Database, prepared: &Prepared, arguments: &[String]) -> gyre_query::Result<String> {
    let encode = |(index, text): (usize, &String)| match text.strip_prefix("raw:") {
        Some(digits) => hex::decode(digits).unwrap(),
        None if text == "null" || text == "unset" => Vec::new(),
        None => from_text(&prepared.variables[index].ty, text).unwrap(),
    };
    let bytes: Vec<_> = arguments.iter().enumerate().map(encode).collect();
    let values = arguments.iter().zip(&bytes).map(|(text, bytes)| match text.as_str() {
        "null" => Value::Null,
        "unset" => Value::Unset,
        _ => Value::Bytes(bytes),
    });
    let values: Vec<_> = values.collect();
    Ok(match database.execute(prepared, &values)? {
        Outcome::Rows(rows) => {
            if let Plan::Select(select) = &prepared.plan {
                database.check_paging(select, &values, &rows);
            }
            table(&prepared.columns, &rows)
        }
        Outcome::Verdict(columns, rows) => table(&columns, &rows),
        Outcome::Schema(Some(event)) => {
            let kind = if matches!(event.target, EventTarget::Type(_)) { "type " } else { "" };
            let name = event.target.kind_and_name().1.map(|name| format!(".{name}")).unwrap_or_default();
            format!("{} {kind}{}{name}", event.kind.as_str(), event.keyspace)
        }
        Outcome::Schema(None) | Outcome::Done => String::new(),
    })
}

fn header(columns: &[ColumnSpec]) -> String {
    columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect::<Vec<_>>().join(" | ")
}

fn table(columns: &[ColumnSpec], rows: &Rows) -> String {
    let cells = rows.values().zip(columns.iter().cycle()).map(|(value, column)| match value {
        Some([]) => "<empty>".into(),
        Some(bytes) => to_text(&column.ty, bytes).unwrap(),
        None => "null".into(),
    });
    let cells: Vec<_> = cells.collect();
    assert_eq!(cells.len(), rows.count * columns.len());
    let lines = cells.chunks(columns.len()).map(|row| format!("  {}\n", row.join(" | ")));
    format!("{}\n{}", header(columns), lines.collect::<String>())
}
