//! What may come at the cursor, judged by the words before it. It needs no grammar, so it works
//! in a statement that is unfinished or wrong.

use std::ops::Range;

use gyre_query::{Lexeme, lexemes, quote_name};
use gyre_ring::Consistency;

use super::catalog::Names;
use crate::shell::copy::{Direction, option_names};
use crate::shell::help;
use crate::shell::words::unquote;

const OPENERS: &str = "ALTER BEGIN CAPTURE CLEAR CONSISTENCY COPY CREATE DELETE DESCRIBE DROP EXIT EXPAND FORMAT \
    HELP INSERT PAGING QUIT SELECT SERIAL SHOW SOURCE TIMING TRACING TRUNCATE UPDATE USE";
const CLAUSES: &str = "ADD ALLOW AND APPLY AS ASC BATCH BY CLUSTERING CONTAINS DELETE DESC DISTINCT DROP EXISTS \
    FILTERING FROM GROUP IF IN INSERT JSON KEY LIMIT NOT NULL ORDER PARTITION PER PRIMARY RENAME SET STATIC \
    TIMESTAMP TOKEN TTL UPDATE USING VALUES WHERE WITH WRITETIME";
const TYPES: &str = "ascii bigint blob boolean counter date decimal double duration float frozen inet int list map \
    set smallint text time timestamp timeuuid tinyint tuple uuid varint vector";
/// Whole beginnings of statements, and the keywords that may follow each.
const AFTER_OPENING: [(&str, &str); 18] = [
    ("alter", "KEYSPACE TABLE TYPE"),
    ("begin", "BATCH COUNTER UNLOGGED"),
    ("begin counter", "BATCH"),
    ("begin unlogged", "BATCH"),
    ("capture", "OFF"),
    ("create", "KEYSPACE TABLE TYPE"),
    ("create keyspace", "IF"),
    ("create table", "IF"),
    ("create type", "IF"),
    ("drop", "KEYSPACE TABLE TYPE"),
    ("expand", "AUTO OFF ON"),
    ("format", "CSV JSON TABLE"),
    ("paging", "OFF ON"),
    ("serial", "CONSISTENCY"),
    ("serial consistency", "LOCAL_SERIAL SERIAL"),
    ("show", "HOST SESSION VERSION"),
    ("timing", "OFF ON"),
    ("tracing", "OFF ON"),
];
/// Words that only one other can follow.
const PAIRS: [(&str, &str); 9] = [
    ("allow", "FILTERING"),
    ("apply", "BATCH"),
    ("clustering", "ORDER"),
    ("group", "BY"),
    ("insert", "INTO"),
    ("not", "EXISTS"),
    ("order", "BY"),
    ("per", "PARTITION"),
    ("primary", "KEY"),
];
const BEFORE_TABLE: [&str; 6] = ["from", "into", "update", "table", "truncate", "copy"];

#[derive(Debug, PartialEq)]
pub enum Completion {
    /// Each would replace the text from `start` to the cursor.
    Words {
        start: usize,
        words: Vec<String>,
    },
    Path,
}

pub fn is_keyword(word: &str) -> bool {
    [OPENERS, CLAUSES, TYPES].iter().flat_map(|list| list.split(' ')).any(|it| it.eq_ignore_ascii_case(word))
}

pub fn at<'n>(text: &str, cursor: usize, current: Option<&str>, names: impl Fn() -> &'n Names) -> Completion {
    let tokens: Vec<(Lexeme, Range<usize>)> = lexemes(text).collect();
    let is_end = |(_, span): &(Lexeme, Range<usize>)| &text[span.clone()] == ";";
    let reached = tokens.partition_point(|(_, span)| span.start < cursor);
    let first = tokens[..reached].iter().rposition(is_end).map_or(0, |at| at + 1);
    let mut before = &tokens[first..reached];
    let word = |(_, span): &(Lexeme, Range<usize>)| unquote(&text[span.clone()]);
    let statement: Vec<String> = tokens[first..].iter().take_while(|it| !is_end(it)).map(word).collect();

    let mut start = cursor;
    if let Some(((lexeme, span), rest)) = before.split_last().filter(|((_, span), _)| span.end >= cursor) {
        match lexeme {
            Lexeme::String if matches!(&*statement[0], "copy" | "source" | "capture") => {
                return Completion::Path;
            }
            Lexeme::String | Lexeme::Constant => return Completion::Words { start, words: Vec::new() },
            Lexeme::Reserved | Lexeme::Word | Lexeme::QuotedName => (start, before) = (span.start, rest),
            Lexeme::Symbol => {}
        }
    }
    let before: Vec<&str> = statement[..before.len()].iter().map(String::as_str).collect();
    let mut offer = Offer { typed: &text[start..cursor], words: Vec::new() };
    offer.fill(&before, &statement, current, names);
    offer.words.sort();
    offer.words.dedup();
    Completion::Words { start, words: offer.words }
}

struct Offer<'a> {
    typed: &'a str,
    words: Vec<String>,
}

impl Offer<'_> {
    fn fill<'n>(
        &mut self,
        before: &[&str],
        statement: &[String],
        current: Option<&str>,
        names: impl Fn() -> &'n Names,
    ) {
        let follows =
            |table: &[(&str, &'static str)], key: &str| table.iter().find(|it| it.0 == key).map(|it| it.1);
        let Some(&last) = before.last() else { return self.keywords(OPENERS.split(' ')) };
        if let Some(words) = follows(&AFTER_OPENING, &before.join(" ")).or(follows(&PAIRS, last)) {
            return self.keywords(words.split(' '));
        }
        let is_copy_source = before[0] == "copy" && before.iter().any(|word| matches!(*word, "from" | "to"));
        match before {
            ["consistency"] => self.keywords(Consistency::LEVELS.iter().map(|level| level.name())),
            ["help"] => self.keywords(help::topics()),
            ["describe" | "desc"] => {
                self.keywords("CLUSTER KEYSPACE KEYSPACES SCHEMA TABLE TABLES TYPE TYPES".split(' '));
                self.tables(names(), current, true);
            }
            ["copy", .., "with" | "and"] => {
                self.keywords(option_names(if before.contains(&"to") {
                    Direction::To
                } else {
                    Direction::From
                }));
            }
            [.., "from"] if is_copy_source => self.keywords(["STDIN"]),
            [.., "to"] if is_copy_source => self.keywords(["STDOUT"]),
            _ if is_copy_source => self.keywords(["AND", "WITH", "FALSE", "TRUE"]),
            ["copy", _] | ["copy", _, ".", _] | ["copy", .., ")"] => self.keywords(["FROM", "TO"]),
            ["use"] | [_, "keyspace"] => self.names(&names().keyspaces, ""),
            [_, "type"] if before[0] != "select" => self.types(names(), current),
            [_, "type", keyspace, "."] => self.types(names(), Some(keyspace)),
            [.., keyspace, "."] => self.tables(names(), Some(keyspace), false),
            _ if BEFORE_TABLE.contains(&last) => self.tables(names(), current, true),
            _ => {
                self.columns(names(), statement, current);
                let declares = matches!(before[0], "create" | "alter");
                if declares {
                    self.add(TYPES.split(' ').map(String::from));
                    self.types(names(), current);
                }
                // A bare Tab where a column belongs is a question about the columns.
                let wants_column = ["select", "where", "and", "set", "by", ",", "("].contains(&last);
                if self.words.is_empty() || !wants_column {
                    let is_type =
                        |word: &&str| declares && TYPES.split(' ').any(|ty| ty.eq_ignore_ascii_case(word));
                    self.keywords(CLAUSES.split(' ').filter(|word| !is_type(word)));
                }
            }
        }
    }

    /// In the letter case of what has been typed.
    fn keywords<'k>(&mut self, keywords: impl IntoIterator<Item = &'k str>) {
        let is_lower = self.typed.starts_with(char::is_lowercase);
        self.add(
            keywords.into_iter().map(|word| if is_lower { word.to_lowercase() } else { word.into() } + " "),
        );
    }

    fn names<'k>(&mut self, names: impl IntoIterator<Item = &'k String>, ending: &str) {
        self.add(names.into_iter().map(|name| format!("{}{ending}", quote_name(name))));
    }

    fn tables(&mut self, names: &Names, keyspace: Option<&str>, or_keyspaces: bool) {
        self.names(names.columns.iter().filter(|it| Some(&*it.0) == keyspace).map(|it| &it.1), "");
        if or_keyspaces {
            self.names(&names.keyspaces, ".");
        }
    }

    fn types(&mut self, names: &Names, keyspace: Option<&str>) {
        self.names(names.types.iter().filter(|it| Some(&*it.0) == keyspace).map(|it| &it.1), "");
    }

    /// Of the table that the statement names, be that after the cursor. Until it names one, of all in the keyspace.
    fn columns(&mut self, names: &Names, statement: &[String], current: Option<&str>) {
        let lead = statement.iter().position(|word| BEFORE_TABLE.contains(&&**word));
        let (keyspace, table) = match &statement[lead.map_or(statement.len(), |at| at + 1)..] {
            [keyspace, dot, table, ..] if dot == "." => (Some(&**keyspace), Some(table)),
            rest => (current, rest.first()),
        };
        let columns = names.columns.iter().filter(|it| Some(&*it.0) == keyspace);
        self.names(columns.filter(|it| table.is_none_or(|table| *table == it.1)).map(|it| &it.2), "");
    }

    fn add(&mut self, words: impl Iterator<Item = String>) {
        let typed = self.typed.to_lowercase();
        let fits = |word: &String| {
            let word = word.to_lowercase();
            word.starts_with(&typed) || word.trim_start_matches('"').starts_with(&typed)
        };
        self.words.extend(words.filter(fits));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` marks the cursor.
    fn complete(text: &str) -> Completion {
        let columns = [("shop", "orders", "total"), ("shop", "orders", "Note"), ("zoo", "pets", "tail")];
        let names = Names {
            keyspaces: vec!["shop".into(), "zoo".into()],
            columns: columns
                .map(|(keyspace, table, name)| (keyspace.into(), table.into(), name.into()))
                .into(),
            types: vec![("shop".into(), "address".into())],
        };
        at(&text.replace('|', ""), text.find('|').unwrap(), Some("shop"), || &names)
    }

    #[test]
    fn what_is_offered_suits_the_place() {
        let cases: [(&str, &[&str]); 16] = [
            ("sel|", &["select "]),
            ("USE zoo; SEL|", &["SELECT "]),
            ("CREATE T|", &["TABLE ", "TYPE "]),
            ("SELECT * FROM |", &["orders", "shop.", "zoo."]),
            ("SELECT * FROM zoo.|", &["pets"]),
            ("SELECT | FROM zoo.pets", &["tail"]),
            ("SELECT to|", &["total"]),
            ("SELECT * FROM orders WHERE no|", &["\"Note\""]),
            ("SELECT * FROM orders wh|", &["where "]),
            ("INSERT INTO orders (|", &["\"Note\"", "total"]),
            ("SELECT * FROM orders WHERE a = 'to|", &[]),
            ("CREATE TABLE t (a timest|", &["timestamp"]),
            ("DROP TYPE |", &["address"]),
            ("USE z|", &["zoo"]),
            ("consistency local_q|", &["local_quorum "]),
            ("COPY orders TO 'f' WITH MAXO|", &["MAXOUTPUTBYTES ", "MAXOUTPUTSIZE "]),
        ];
        for (text, expected) in cases {
            let Completion::Words { words, .. } = complete(text) else { panic!("{text}") };
            assert_eq!(words, expected, "{text}");
        }
        assert_eq!(complete("COPY orders FROM '/tm|"), Completion::Path);
    }
}
