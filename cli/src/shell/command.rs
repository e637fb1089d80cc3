//! Recognises the commands that the shell runs itself. All else is CQL, for the server to judge.

use std::path::PathBuf;

use gyre_ring::{Consistency, UnknownConsistency};

use super::copy::{CopyOptions, CopyRequest, OptionError};
use crate::client::quote_name;

pub enum Command {
    Cql,
    Consistency(Option<Consistency>),
    SerialConsistency(Option<Consistency>),
    Copy(CopyRequest),
    Help,
    Exit,
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("expected {expected} but found {found}; HELP shows how the shell's commands are written")]
    Expected { expected: &'static str, found: String },
    #[error("the shell does not support {0}")]
    Unsupported(String),
    #[error(transparent)]
    Consistency(#[from] UnknownConsistency),
    #[error(transparent)]
    Option(#[from] OptionError),
}

/// Commands of `cqlsh` that would otherwise get a puzzling syntax error from the server.
const LACKING: [&str; 9] =
    ["capture", "clear", "cls", "expand", "login", "paging", "show", "source", "tracing"];

impl Command {
    pub fn needs_no_semicolon(text: &str) -> bool {
        let first = Words(text).word().unwrap_or_default().to_ascii_lowercase();
        matches!(&*first, "consistency" | "serial" | "help" | "exit" | "quit") || LACKING.contains(&&*first)
    }

    pub fn parse(text: &str) -> Result<Command, CommandError> {
        let mut words = Words(text);
        let command = match &*words.word().unwrap_or_default().to_ascii_lowercase() {
            "consistency" => Command::Consistency(words.word().map(str::parse).transpose()?),
            "serial" => Command::SerialConsistency(serial_level(&mut words)?),
            "copy" => Command::Copy(copy(&mut words)?),
            "help" => return Ok(Command::Help),
            "exit" | "quit" => Command::Exit,
            other if LACKING.contains(&other) => return Err(CommandError::Unsupported(other.to_uppercase())),
            _ => return Ok(Command::Cql),
        };
        if words.rest().is_empty() { Ok(command) } else { Err(words.expected("the end of the command")) }
    }
}

fn serial_level(words: &mut Words) -> Result<Option<Consistency>, CommandError> {
    if !words.keyword("consistency") {
        return Err(words.expected("CONSISTENCY"));
    }
    let level =
        [Consistency::Serial, Consistency::LocalSerial].into_iter().find(|it| words.keyword(it.name()));
    if level.is_some() || words.rest().is_empty() {
        Ok(level)
    } else {
        Err(words.expected("SERIAL or LOCAL_SERIAL"))
    }
}

fn copy(words: &mut Words) -> Result<CopyRequest, CommandError> {
    let mut table = words.name("a table")?;
    if words.symbol('.') {
        table = format!("{table}.{}", words.name("a table")?);
    }
    let mut columns = Vec::new();
    if words.symbol('(') {
        while columns.is_empty() || words.symbol(',') {
            columns.push(words.name("a column")?);
        }
        if !words.symbol(')') {
            return Err(words.expected("a comma or a closing bracket"));
        }
    }
    if words.keyword("to") {
        return Err(CommandError::Unsupported("COPY TO; to export, run a SELECT with --format csv".into()));
    }
    if !words.keyword("from") {
        return Err(words.expected("FROM"));
    }
    let file = match words.quoted('\'') {
        Some(path) => Some(expand_home(path)),
        None if words.keyword("stdin") => None,
        None => return Err(words.expected("a file's name in single quotes, or STDIN")),
    };
    let mut options = CopyOptions::default();
    let mut more = words.keyword("with");
    while more {
        let name = words.word().ok_or_else(|| words.expected("an option"))?;
        if !words.symbol('=') {
            return Err(words.expected("= and the option's value"));
        }
        let value = words.quoted('\'').or_else(|| words.word().map(String::from));
        options.set(
            name,
            &value.ok_or_else(|| words.expected("a number, true, false or text in single quotes"))?,
        )?;
        more = words.keyword("and") || words.symbol(',');
    }
    options.check()?;
    Ok(CopyRequest { table, columns, file, options })
}

fn expand_home(path: String) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// The text not yet read. Each method consumes something only if it finds what it looks for.
#[derive(Clone, Copy)]
struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    /// What is left after any space and comments.
    fn rest(&self) -> &'a str {
        let mut rest = self.0.trim_start();
        while let Some(end) = [("--", "\n"), ("//", "\n"), ("/*", "*/")]
            .into_iter()
            .find_map(|(start, end)| rest.starts_with(start).then_some(end))
        {
            rest = rest.split_once(end).map_or("", |(_, after)| after.trim_start());
        }
        rest
    }

    fn word(&mut self) -> Option<&'a str> {
        let rest = self.rest();
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        self.0 = after;
        Some(&rest[..rest.len() - after.len()]).filter(|word| !word.is_empty())
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        let mut ahead = *self;
        let found = ahead.word().is_some_and(|word| word.eq_ignore_ascii_case(keyword));
        if found {
            *self = ahead;
        }
        found
    }

    fn symbol(&mut self, symbol: char) -> bool {
        self.rest().strip_prefix(symbol).map(|after| self.0 = after).is_some()
    }

    /// A doubled quote stands for itself.
    fn quoted(&mut self, quote: char) -> Option<String> {
        let mut pieces = Vec::new();
        let mut rest = self.rest();
        while let Some(inside) = rest.strip_prefix(quote) {
            let (piece, after) = inside.split_once(quote)?;
            pieces.push(piece);
            rest = after;
        }
        self.0 = rest;
        (!pieces.is_empty()).then(|| pieces.join(&quote.to_string()))
    }

    /// An identifier, quoted so that it can be put into CQL.
    fn name(&mut self, what: &'static str) -> Result<String, CommandError> {
        let name = self.quoted('"').or_else(|| self.word().map(str::to_ascii_lowercase));
        name.map(|name| quote_name(&name)).ok_or_else(|| self.expected(what))
    }

    fn expected(&self, expected: &'static str) -> CommandError {
        let next = self.rest().split_whitespace().next().unwrap_or("nothing");
        CommandError::Expected { expected, found: next.chars().take(40).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copy_is_read_with_cql_quoting() {
        let text =
            "copy Shop.\"Orders\" (Id, \"a\"\"b\") -- why\n from 'o''k.csv' with header=TRUE and null=''";
        let Ok(Command::Copy(request)) = Command::parse(text) else { panic!("not a COPY") };
        assert_eq!(request.table, r#""shop"."Orders""#);
        assert_eq!(request.columns, [r#""id""#, r#""a""b""#]);
        assert_eq!(request.file, Some("o'k.csv".into()));
        assert_eq!(request.options.header, Some(true));
    }

    #[test]
    fn what_is_wrong_or_lacking_is_named() {
        for (text, complaint) in [
            ("COPY t TO 'f'", "does not support COPY TO"),
            ("COPY t FROM f.csv", "in single quotes, or STDIN but found f.csv"),
            ("COPY t FROM STDIN WITH ENCODING = 'latin1'", "no option ENCODING"),
            ("COPY t FROM STDIN WITH HEADER = 2", "HEADER must be true or false"),
            ("COPY t FROM STDIN WITH DELIMITER = '\"'", "must differ"),
            ("COPY t FROM STDIN WITH TTL = 1 NULL = ''", "the end of the command but found NULL"),
            ("CONSISTENCY most", "no consistency level"),
            ("SERIAL CONSISTENCY ONE", "SERIAL or LOCAL_SERIAL but found ONE"),
            ("TRACING ON", "does not support TRACING"),
        ] {
            let error = Command::parse(text).err().expect(text).to_string();
            assert!(error.contains(complaint), "{text}: {error}");
        }
    }
}
