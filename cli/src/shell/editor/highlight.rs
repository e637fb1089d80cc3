//! Colours a statement as it is typed.

use std::fmt::Write;

use console::Style;
use gyre_query::{Lexeme, lexemes};

use super::complete::is_keyword;

pub fn paint(text: &str) -> String {
    let (mut painted, mut end) = (String::new(), 0);
    let mut put = |piece: &str, style: Style| match piece.trim() {
        "" => painted.push_str(piece),
        _ => write!(painted, "{}", style.apply_to(piece)).expect("a string takes anything"),
    };
    for (lexeme, span) in lexemes(text) {
        put(&text[end..span.start], Style::new().dim());
        end = span.end;
        let token = &text[span];
        let style = match lexeme {
            Lexeme::Reserved => Style::new().cyan().bold(),
            Lexeme::Word if is_keyword(token) => Style::new().cyan(),
            Lexeme::String => Style::new().green(),
            Lexeme::Constant => Style::new().magenta(),
            Lexeme::Word | Lexeme::QuotedName | Lexeme::Symbol => Style::new(),
        };
        put(token, style);
    }
    put(&text[end..], Style::new().dim());
    painted
}
