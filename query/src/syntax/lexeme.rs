//! The tokens of unfinished text, for an editor to colour and complete.

use std::ops::Range;

use logos::Logos;

use super::lexer::{LexError, Token, is_reserved};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lexeme {
    /// A word that cannot be a name.
    Reserved,
    /// A name, or a keyword that may also be one.
    Word,
    QuotedName,
    String,
    /// Any other constant.
    Constant,
    /// Punctuation, or a character that CQL does not use.
    Symbol,
}

/// What lies between them is space and comments. A string or name that is not closed runs to the end.
pub fn lexemes(text: &str) -> impl Iterator<Item = (Lexeme, Range<usize>)> {
    Token::lexer(text).spanned().filter_map(|(token, span)| {
        let span = text.ceil_char_boundary(span.start)..text.ceil_char_boundary(span.end);
        let lexeme = match token {
            Ok(Token::Word) if is_reserved(&text[span.clone()]) => Lexeme::Reserved,
            Ok(Token::Word) => Lexeme::Word,
            Ok(Token::Comment) | Err(LexError::Unclosed("comment")) => return None,
            Ok(Token::QuotedName) | Err(LexError::Unclosed("quoted name")) => Lexeme::QuotedName,
            Ok(Token::String | Token::DollarString) | Err(LexError::Unclosed(_)) => Lexeme::String,
            Ok(Token::Symbol) | Err(LexError::Stray) => Lexeme::Symbol,
            Ok(_) => Lexeme::Constant,
        };
        Some((lexeme, span))
    })
}
