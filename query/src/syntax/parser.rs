//! The parser's cursor, and what all parts of the grammar share: names, lists and types.

use std::borrow::Cow;

use logos::Logos;

use super::ast::{Name, QualifiedName, Statement, Term};
use super::lexer::{LexError, Token, is_reserved};
use crate::error::{Error, Result, did_you_mean, excerpt, invalid, require};
use crate::limits;
use crate::types::{Type, UserType};

/// Parses one statement, and counts its bind markers.
pub fn parse_statement(text: &str) -> Result<(Statement<'_>, usize)> {
    let mut parser = Parser::new(text)?;
    let statement = parser.statement()?;
    while parser.eat(";") {}
    parser.end()?;
    Ok((statement, parser.markers))
}

pub fn parse_term(text: &str) -> Result<Term<'_>> {
    let mut parser = Parser::new(text)?;
    let term = parser.term()?;
    parser.end().map(|()| term)
}

pub fn parse_type(text: &str) -> Result<Type> {
    let mut parser = Parser::new(text)?;
    let ty = parser.ty()?;
    parser.end().map(|()| ty)
}

#[derive(Clone, Copy)]
pub(super) struct Lexeme<'a> {
    pub token: Token,
    pub text: &'a str,
    pub offset: usize,
}

pub(super) struct Parser<'a> {
    text: &'a str,
    lexemes: Vec<Lexeme<'a>>,
    pub at: usize,
    pub depth: usize,
    pub markers: usize,
}

const VERBS: [&str; 14] = [
    "SELECT", "INSERT", "UPDATE", "DELETE", "BEGIN", "USE", "CREATE", "ALTER", "DROP", "TRUNCATE",
    "DESCRIBE", "GRANT", "REVOKE", "LIST",
];

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Result<Self> {
        let mut lexemes = Vec::with_capacity(32);
        for (token, span) in Token::lexer(text).spanned() {
            let token = token.map_err(|error| {
                let message = match error {
                    LexError::Unclosed(what) => format!("this {what} is never closed"),
                    LexError::Stray => {
                        let stray = text[span.start..].chars().next().unwrap_or_default();
                        format!("unexpected character {stray:?}")
                    }
                };
                Error::syntax(text, span.start, message)
            })?;
            require!(
                lexemes.len() < limits::TOKENS,
                "a statement may have at most {} tokens",
                limits::TOKENS
            );
            lexemes.push(Lexeme { token, offset: span.start, text: &text[span] });
        }
        Ok(Self { text, lexemes, at: 0, depth: 0, markers: 0 })
    }

    fn statement(&mut self) -> Result<Statement<'a>> {
        if self.eat("SELECT") {
            Ok(Statement::Select(Box::new(self.select()?)))
        } else if let Some(write) = self.write()? {
            Ok(Statement::Write(Box::new(write)))
        } else if self.eat("BEGIN") {
            Ok(Statement::Batch(Box::new(self.batch()?)))
        } else if self.eat("USE") {
            Ok(Statement::Use(self.name("a keyspace")?))
        } else if self.eat("DESCRIBE") || self.eat("DESC") {
            self.description().map(Statement::Describe)
        } else if let Some(definition) = self.definition()? {
            Ok(Statement::Definition(Box::new(definition)))
        } else if let Some(feature) = self.other_feature() {
            self.at = self.lexemes.len();
            Ok(Statement::Other(feature))
        } else if ["CREATE", "ALTER", "DROP"].iter().any(|verb| self.eat(verb)) {
            Err(self.expected_one_of("KEYSPACE, TABLE or TYPE", &["KEYSPACE", "TABLE", "TYPE"]))
        } else {
            Err(self.expected_one_of("a statement", &VERBS))
        }
    }

    pub fn peek(&self, ahead: usize) -> Option<Lexeme<'a>> {
        self.lexemes.get(self.at + ahead).copied()
    }

    /// Whether the keyword or symbol `text` is `ahead` tokens away. Strings and
    /// quoted names never match, since their text includes the quotes.
    pub fn sees(&self, ahead: usize, text: &str) -> bool {
        self.lexemes.get(self.at + ahead).is_some_and(|lexeme| lexeme.text.eq_ignore_ascii_case(text))
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.sees(0, text);
        self.at += usize::from(found);
        found
    }

    /// Takes all of `words`, if the first is next.
    pub fn eat_phrase(&mut self, words: &[&str]) -> Result<bool> {
        let found = self.eat(words[0]);
        if found {
            words[1..].iter().try_for_each(|word| self.expect(word))?;
        }
        Ok(found)
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        match self.eat(text) {
            true => Ok(()),
            false if text.starts_with(char::is_alphabetic) => Err(self.expected(text)),
            false => Err(self.expected(&format!("'{text}'"))),
        }
    }

    fn end(&self) -> Result<()> {
        let clauses = ["WHERE", "LIMIT", "ORDER", "ALLOW", "USING", "WITH", "AND"];
        self.peek(0).map_or(Ok(()), |_| Err(self.expected_one_of("the end of the statement", &clauses)))
    }

    pub fn expected(&self, what: &str) -> Error {
        self.expected_one_of(what, &[])
    }

    fn expected_one_of(&self, what: &str, keywords: &[&str]) -> Error {
        self.error(match self.peek(0) {
            Some(Lexeme { text, .. }) => {
                let others = keywords.iter().copied().filter(|keyword| !keyword.eq_ignore_ascii_case(text));
                format!("expected {what} but found `{}`{}", excerpt(text), did_you_mean(text, others))
            }
            None => format!("expected {what} but the statement ends"),
        })
    }

    /// A syntax error at the next token.
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::syntax(self.text, self.offset(), message)
    }

    pub fn offset(&self) -> usize {
        self.peek(0).map_or(self.text.len(), |lexeme| lexeme.offset)
    }

    /// Goes one level deeper into the tree. The caller restores `depth`.
    pub fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        require!(self.depth <= limits::NESTING, "terms and types may nest at most {} deep", limits::NESTING);
        Ok(())
    }

    pub fn separated<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// One or more items, with commas between them and parentheses around them.
    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.separated(",", item)?;
        self.expect(")").map(|()| items)
    }

    pub fn name(&mut self, what: &str) -> Result<Name<'a>> {
        let name = match self.peek(0) {
            Some(Lexeme { token: Token::Word, text, .. }) if is_reserved(text) => {
                let message = format!(
                    "expected {what} but found the reserved word `{text}`; as a name it needs double quotes"
                );
                return Err(self.error(message));
            }
            Some(Lexeme { token: Token::Word, text, .. }) => fold_case(text),
            Some(Lexeme { token: Token::QuotedName, text, .. }) if text.len() > 2 => unquote(text),
            _ => return Err(self.expected(what)),
        };
        require!(name.len() <= limits::NAME_BYTES, "a name may have at most {} bytes", limits::NAME_BYTES);
        self.at += 1;
        Ok(name)
    }

    pub fn column(&mut self) -> Result<Name<'a>> {
        self.name("a column")
    }

    pub fn qualified_name(&mut self, what: &str) -> Result<QualifiedName<'a>> {
        let first = self.name(what)?;
        Ok(match self.eat(".") {
            true => QualifiedName { keyspace: Some(first), name: self.name(what)? },
            false => QualifiedName { keyspace: None, name: first },
        })
    }

    pub fn table(&mut self) -> Result<QualifiedName<'a>> {
        self.qualified_name("a table")
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.descend()?;
        let ty = match self.peek(0) {
            Some(Lexeme { token: Token::Word, text, .. }) if self.sees(1, "<") => self.generic_type(text)?,
            Some(Lexeme { token: Token::Word, text, .. }) if let Some(scalar) = Type::scalar(text) => {
                self.at += 1;
                scalar
            }
            Some(Lexeme { token: Token::String, text, .. }) => {
                self.at += 1;
                Type::Custom(unquote(text).into())
            }
            _ => {
                let QualifiedName { keyspace, name } = self.qualified_name("a type")?;
                let keyspace = keyspace.map(Cow::into_owned);
                Type::User(
                    UserType { keyspace, name: name.into(), field_names: vec![], fields: vec![] }.into(),
                )
            }
        };
        self.depth -= 1;
        Ok(ty)
    }

    fn generic_type(&mut self, name: &str) -> Result<Type> {
        let known = ["frozen", "list", "set", "map", "tuple", "vector"];
        let Some(name) = known.into_iter().find(|known| known.eq_ignore_ascii_case(name)) else {
            return Err(self.expected_one_of("a type", &known));
        };
        self.at += 2;
        let ty = match name {
            "frozen" => Type::Frozen(Box::new(self.ty()?)),
            "list" => Type::List(Box::new(self.ty()?)),
            "set" => Type::Set(Box::new(self.ty()?)),
            "tuple" => Type::Tuple(self.separated(",", Self::ty)?),
            "map" => {
                let key = self.ty()?;
                self.expect(",")?;
                Type::Map(Box::new(key), Box::new(self.ty()?))
            }
            _ => {
                let element = self.ty()?;
                self.expect(",")?;
                let digits = self.peek(0).filter(|lexeme| lexeme.token == Token::Integer);
                let digits = digits.ok_or_else(|| self.expected("the number of dimensions"))?.text;
                let dimensions = digits.parse().map_err(|_| invalid!("a vector cannot be that long"))?;
                self.at += 1;
                Type::Vector(Box::new(element), dimensions)
            }
        };
        self.expect(">").map(|()| ty)
    }
}

pub(super) fn fold_case(word: &str) -> Cow<'_, str> {
    match word.bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => word.to_ascii_lowercase().into(),
        false => word.into(),
    }
}

/// The content of a string or quoted name.
pub(super) fn unquote(quoted: &str) -> Cow<'_, str> {
    let (quote, content) = (&quoted[..1], &quoted[1..quoted.len() - 1]);
    if content.contains(quote) { content.replace(&quote.repeat(2), quote).into() } else { content.into() }
}
