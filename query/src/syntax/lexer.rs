//! Cuts text into tokens. Keywords are words here: most of CQL's are also valid names.

use std::borrow::Cow;

use logos::{FilterResult, Lexer, Logos};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum LexError {
    #[default]
    Stray,
    /// The named string, name or comment runs to the end of the text.
    Unclosed(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Logos)]
#[logos(error = LexError)]
#[logos(skip r"[ \t\r\n]+")]
pub(super) enum Token {
    #[regex(r"[a-zA-Z][a-zA-Z0-9_]*")]
    Word,
    #[token("\"", |lexer| quoted(lexer, '"', "quoted name"))]
    QuotedName,
    #[token("'", |lexer| quoted(lexer, '\'', "string"))]
    String,
    #[token("$$", |lexer| until(lexer, "$$", "string"))]
    DollarString,
    #[regex(r"[0-9]+")]
    Integer,
    // A digit must follow the point here, or `1..2` would not be a range.
    #[regex(r"[0-9]+(\.[0-9]+|(\.[0-9]*)?[eE][+-]?[0-9]+)")]
    Float,
    #[regex(r"0[xX][0-9a-fA-F]*")]
    Hex,
    #[regex(r"[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-[0-9a-fA-F]{12}")]
    Uuid,
    #[regex(r"([0-9]+([yYwWdDhHmMsS]|[mM][oO]|[mMuUnNµ][sS]))+")]
    #[regex(r"P[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}")]
    Duration,
    #[regex(r"[-+*/%(){}\[\],;:.?=<>]|<=|>=|!=|\+=|-=|\.\.")]
    Symbol,
    #[token("--", line_comment)]
    #[token("//", line_comment)]
    #[token("/*", block_comment)]
    Comment,
}

/// Reads to the closing `quote`. A doubled one stands for itself.
fn quoted(lexer: &mut Lexer<Token>, quote: char, what: &'static str) -> Result<(), LexError> {
    loop {
        until(lexer, quote.encode_utf8(&mut [0; 4]), what)?;
        if !lexer.remainder().starts_with(quote) {
            return Ok(());
        }
        lexer.bump(1);
    }
}

fn until(lexer: &mut Lexer<Token>, end: &str, what: &'static str) -> Result<(), LexError> {
    let rest = lexer.remainder();
    let found = rest.find(end);
    lexer.bump(found.map_or(rest.len(), |at| at + end.len()));
    found.map(drop).ok_or(LexError::Unclosed(what))
}

fn line_comment(lexer: &mut Lexer<Token>) -> logos::Skip {
    let rest = lexer.remainder();
    lexer.bump(rest.find(['\n', '\r']).unwrap_or(rest.len()));
    logos::Skip
}

fn block_comment(lexer: &mut Lexer<Token>) -> FilterResult<(), LexError> {
    until(lexer, "*/", "comment").map_or_else(FilterResult::Error, |()| FilterResult::Skip)
}

/// Words that are names only in double quotes.
const RESERVED: &[&str] = &[
    "add",
    "allow",
    "alter",
    "and",
    "apply",
    "asc",
    "authorize",
    "batch",
    "begin",
    "by",
    "columnfamily",
    "create",
    "delete",
    "desc",
    "describe",
    "drop",
    "entries",
    "execute",
    "false",
    "from",
    "full",
    "grant",
    "if",
    "in",
    "index",
    "infinity",
    "insert",
    "into",
    "is",
    "keyspace",
    "limit",
    "materialized",
    "modify",
    "nan",
    "norecursive",
    "not",
    "null",
    "of",
    "on",
    "or",
    "order",
    "primary",
    "rename",
    "revoke",
    "schema",
    "select",
    "set",
    "table",
    "to",
    "token",
    "true",
    "truncate",
    "unlogged",
    "update",
    "use",
    "using",
    "view",
    "where",
    "with",
];

pub(super) fn is_reserved(word: &str) -> bool {
    RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(word))
}

/// A name as CQL must write it.
pub fn quote_name(name: &str) -> Cow<'_, str> {
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !is_reserved(name);
    if plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")).into() }
}
