//! Splits a script into statements without judging them: that is the server's job.

use logos::Logos;

use super::lexer::{LexError, Token};

/// One statement of a script, without its semicolon or the comments around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptStatement<'a> {
    /// Where `text` starts in the script, in bytes.
    pub offset: usize,
    pub text: &'a str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Script<'a> {
    /// The statements that a semicolon ended.
    pub statements: Vec<ScriptStatement<'a>>,
    /// What follows the last of them, unless that is only space and comments. A shell
    /// asks for another line; at the end of a file it runs this too.
    pub incomplete: Option<ScriptStatement<'a>>,
}

/// Splits at the semicolons outside strings, quoted names, comments and `BEGIN … APPLY BATCH`.
pub fn split_script(script: &str) -> Script<'_> {
    let piece = |(start, end): (usize, usize)| ScriptStatement { offset: start, text: &script[start..end] };
    let mut statements = Vec::new();
    let mut current: Option<(usize, usize)> = None;
    let mut in_batch = false;
    for (token, span) in Token::lexer(script).spanned() {
        let is = |kind: Token, text: &str| {
            token == Ok::<_, LexError>(kind) && script[span.clone()].eq_ignore_ascii_case(text)
        };
        if is(Token::Symbol, ";") && !in_batch {
            statements.extend(current.take().map(piece));
            continue;
        }
        if is(Token::Word, "begin") && current.is_none() {
            in_batch = true;
        } else if is(Token::Word, "apply") {
            in_batch = false;
        }
        current.get_or_insert((span.start, span.end)).1 = script.ceil_char_boundary(span.end);
    }
    Script { statements, incomplete: current.map(piece) }
}
