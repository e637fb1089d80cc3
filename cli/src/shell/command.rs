//! Recognises the commands that the shell runs itself. All else is CQL, for the server to judge.

use std::num::NonZeroU32;
use std::path::PathBuf;

use gyre_ring::{Consistency, UnknownConsistency};

use super::copy::{CopyOptions, CopyRequest, Direction, OptionError};
use super::help;
use super::output::{Expand, Format, Paging};
use super::show::Subject;
use super::words::Words;

pub enum Command {
    Cql,
    Copy(Box<CopyRequest>),
    Set(Setting),
    Show(Subject),
    Source(PathBuf),
    Help(&'static str),
    Clear,
    Exit,
}

/// `None` asks for the present value.
pub enum Setting {
    Consistency(Option<Consistency>),
    SerialConsistency(Option<Consistency>),
    Format(Option<Format>),
    Expand(Option<Expand>),
    Paging(Option<Paging>),
    Timing(Option<bool>),
    Tracing(Option<bool>),
    Capture(Option<Option<PathBuf>>),
}

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("expected {expected} but found {found}; HELP shows how the shell's commands are written")]
    Expected { expected: &'static str, found: String },
    #[error("the shell does not support LOGIN, since Gyre has no logins")]
    Login,
    #[error("there is no help on {0}; HELP lists the topics")]
    Topic(String),
    #[error(transparent)]
    Consistency(#[from] UnknownConsistency),
    #[error(transparent)]
    Option(#[from] OptionError),
}

/// The first words of the commands that end with their line.
pub const ONE_LINERS: &str = "CAPTURE CLEAR CLS CONSISTENCY ELAPSED EXIT EXPAND FORMAT HELP LOGIN PAGING QUIT SERIAL SHOW SOURCE TIMING TRACING";
const SWITCH: [(&str, bool); 2] = [("on", true), ("off", false)];

impl Command {
    pub fn needs_no_semicolon(text: &str) -> bool {
        let mut words = Words(text);
        if words.keyword("describe") || words.keyword("desc") {
            // Unless the line ends where a name must still come.
            let last = text.split_whitespace().next_back().unwrap_or_default();
            let leads = ["describe", "desc", "table", "columnfamily", "type", "only", "full"];
            return !leads.iter().any(|lead| lead.eq_ignore_ascii_case(last));
        }
        words.symbol('?') || ONE_LINERS.split(' ').any(|word| words.keyword(word))
    }

    pub fn reads_stdin(text: &str) -> bool {
        matches!(Command::parse(text), Ok(Command::Copy(copy)) if copy.direction == Direction::From && copy.file.is_none())
    }

    pub fn parse(text: &str) -> Result<Command, CommandError> {
        let mut words = Words(text);
        let first = if words.symbol('?') { "help" } else { words.word().unwrap_or_default() };
        let command = match &*first.to_ascii_lowercase() {
            "copy" => Command::Copy(Box::new(copy(&mut words)?)),
            "show" => Command::Show(subject(&mut words)?),
            "source" => {
                Command::Source(words.path().ok_or_else(|| words.expected("a file's name in single quotes"))?)
            }
            "help" => {
                let topic = words.word().unwrap_or_default();
                return help::on(topic).map(Command::Help).ok_or_else(|| CommandError::Topic(topic.into()));
            }
            "clear" | "cls" => Command::Clear,
            "exit" | "quit" => Command::Exit,
            "login" => return Err(CommandError::Login),
            other => match setting(other, &mut words)? {
                Some(setting) => Command::Set(setting),
                None => return Ok(Command::Cql),
            },
        };
        if words.rest().is_empty() { Ok(command) } else { Err(words.expected("the end of the command")) }
    }
}

fn setting(name: &str, words: &mut Words) -> Result<Option<Setting>, CommandError> {
    Ok(Some(match name {
        "consistency" => Setting::Consistency(words.word().map(str::parse).transpose()?),
        "serial" if !words.keyword("consistency") => return Err(words.expected("CONSISTENCY")),
        "serial" => {
            let levels = [Consistency::Serial, Consistency::LocalSerial].map(|level| (level.name(), level));
            Setting::SerialConsistency(words.choice(&levels, "SERIAL or LOCAL_SERIAL")?)
        }
        "format" => {
            let formats = [("table", Format::Table), ("json", Format::Json), ("csv", Format::Csv)];
            Setting::Format(words.choice(&formats, "TABLE, JSON or CSV")?)
        }
        "expand" => {
            let ways = [("on", Expand::On), ("off", Expand::Off), ("auto", Expand::Auto)];
            Setting::Expand(words.choice(&ways, "ON, OFF or AUTO")?)
        }
        "paging" => {
            let mut ahead = *words;
            Setting::Paging(match ahead.word().and_then(|word| word.parse().ok()) {
                Some(rows) => {
                    *words = ahead;
                    Some(NonZeroU32::new(rows).map_or(Paging::Off, Paging::Rows))
                }
                None => words.choice(&[("on", Paging::On), ("off", Paging::Off)], "ON, OFF or a number")?,
            })
        }
        "timing" | "elapsed" => Setting::Timing(words.choice(&SWITCH, "ON or OFF")?),
        "tracing" => Setting::Tracing(words.choice(&SWITCH, "ON or OFF")?),
        "capture" => Setting::Capture(match words.path() {
            Some(path) => Some(Some(path)),
            None => words.choice(&[("off", ())], "a file's name in single quotes, or OFF")?.map(|()| None),
        }),
        _ => return Ok(None),
    }))
}

fn subject(words: &mut Words) -> Result<Subject, CommandError> {
    if words.keyword("version") {
        Ok(Subject::Version)
    } else if words.keyword("host") {
        Ok(Subject::Host)
    } else if words.keyword("session") {
        let wrong = words.expected("the UUID of a tracing session");
        words.word().and_then(|id| id.parse().ok()).map(Subject::Session).ok_or(wrong)
    } else {
        Err(words.expected("VERSION, HOST or SESSION"))
    }
}

fn copy(words: &mut Words) -> Result<CopyRequest, CommandError> {
    let mut table = vec![words.name("a table")?];
    if words.symbol('.') {
        table.push(words.name("a table")?);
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
    let direction = words.choice(&[("from", Direction::From), ("to", Direction::To)], "FROM or TO")?;
    let direction = direction.ok_or_else(|| words.expected("FROM or TO"))?;
    let (stream, expected) = match direction {
        Direction::From => ("stdin", "a file's name in single quotes, or STDIN"),
        Direction::To => ("stdout", "a file's name in single quotes, or STDOUT"),
    };
    let file = words.quoted('\'');
    if file.is_none() && !words.keyword(stream) {
        return Err(words.expected(expected));
    }
    let settings = if words.keyword("with") { settings(words)? } else { Vec::new() };
    let options = CopyOptions::new(direction, file.as_deref(), &settings)?;
    Ok(CopyRequest { table, columns, direction, file, options })
}

/// What follows WITH in a `COPY … FROM` of CSV.
pub fn copy_options(text: Option<&str>) -> Result<CopyOptions, CommandError> {
    let mut words = Words(text.unwrap_or_default());
    let settings = if text.is_some() { settings(&mut words)? } else { Vec::new() };
    if !words.rest().is_empty() {
        return Err(words.expected("AND"));
    }
    Ok(CopyOptions::new(Direction::From, None, &settings)?)
}

fn settings<'a>(words: &mut Words<'a>) -> Result<Vec<(&'a str, String)>, CommandError> {
    let mut settings = Vec::new();
    let mut more = true;
    while more {
        let name = words.word().ok_or_else(|| words.expected("an option"))?;
        if !words.symbol('=') {
            return Err(words.expected("= and the option's value"));
        }
        let value = words.quoted('\'').or_else(|| words.number_or_word().map(String::from));
        let value = value.ok_or_else(|| words.expected("a number, true, false or text in single quotes"))?;
        settings.push((name, value));
        more = words.keyword("and") || words.symbol(',');
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copy_is_read_with_cql_quoting() {
        let text =
            "copy Shop.\"Orders\" (Id, \"a\"\"b\") -- why\n from 'o''k.csv' with header=TRUE and null=''";
        let Ok(Command::Copy(request)) = Command::parse(text) else { panic!("not a COPY") };
        assert_eq!(request.table, ["shop", "Orders"]);
        assert_eq!(request.columns, ["id", "a\"b"]);
        assert_eq!(request.file, Some("o'k.csv".into()));
        assert_eq!(request.options.header, Some(true));
    }

    #[test]
    fn what_is_wrong_or_lacking_is_named() {
        for (text, complaint) in [
            ("COPY t TO STDIN", "or STDOUT but found STDIN"),
            ("COPY t FROM f.csv", "in single quotes, or STDIN but found f.csv"),
            ("COPY t FROM STDIN WITH HEADRE = true", "no option HEADRE"),
            ("COPY t FROM STDIN WITH ENCODING = 'klingon'", "ENCODING must be"),
            ("COPY t FROM STDIN WITH HEADER = 2", "HEADER must be true or false"),
            ("COPY t FROM STDIN WITH DELIMITER = '\"'", "must differ"),
            ("COPY t FROM STDIN WITH TTL = 1 NULL = ''", "the end of the command but found NULL"),
            ("COPY t TO STDOUT WITH MAXROWS = 1", "MAXROWS is an option of COPY FROM"),
            ("COPY t TO 'a.jsonl' WITH NULL = 'NA'", "NULL is an option for CSV"),
            ("COPY t TO STDOUT WITH MAXOUTPUTSIZE = 5", "needs a file"),
            ("CONSISTENCY most", "no consistency level"),
            ("SERIAL CONSISTENCY ONE", "SERIAL or LOCAL_SERIAL but found ONE"),
            ("PAGING lots", "ON, OFF or a number but found lots"),
            ("SHOW SESSION 7", "UUID of a tracing session but found 7"),
            ("HELP juggling", "no help on juggling"),
            ("LOGIN ada", "does not support LOGIN"),
        ] {
            let error = Command::parse(text).err().unwrap_or_else(|| panic!("{text} was accepted"));
            assert!(error.to_string().contains(complaint), "{text}: {error}");
        }
    }
}
