//! The parser, and all that a statement reaches once it parses. Each line of the input is one.

#![no_main]

use gyre_fuzz::database::Database;
use gyre_query::{Error, Value, split_script};

libfuzzer_sys::fuzz_target!(|script: &str| {
    for statement in split_script(script).statements {
        assert!(script[statement.offset..].starts_with(statement.text));
    }
    let mut database = Database::new(&[]);
    for cql in script.lines() {
        match database.prepare(cql) {
            Ok(prepared) => {
                let value = [Value::Bytes(&[0, 0, 0, 1]), Value::Null, Value::Unset][cql.len() % 3];
                drop(database.execute(&prepared, &vec![value; prepared.variables.len()]));
            }
            Err(Error::Syntax { column, .. }) => assert!(column as usize <= cql.chars().count() + 1),
            Err(_) => {}
        }
    }
});
