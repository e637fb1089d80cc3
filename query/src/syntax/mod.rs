//! Turns text into a syntax tree, without looking at the schema.
//!
//! The grammar is that of CQL 5.0, so that a feature Gyre lacks is refused by
//! name rather than as a typo. Statements about roles, functions, views and the
//! like are recognised by their leading words only. No tree is deeper than
//! [`crate::limits::NESTING`] allows.

pub(crate) mod ast;
mod data;
mod definition;
mod describe;
mod lexeme;
mod lexer;
mod parser;
mod script;
mod term;

pub use lexeme::{Lexeme, lexemes};
pub use lexer::quote_name;
pub(crate) use parser::{parse_statement, parse_term, parse_type};
pub use script::{Script, ScriptStatement, split_script};
