//! Takes words, names and strings off the front of a command, by CQL's rules of quoting.

use std::path::PathBuf;

use super::command::CommandError;

/// The text not yet read. Each method consumes something only if it finds what it looks for.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a str);

impl<'a> Words<'a> {
    /// What is left after any space and comments.
    pub fn rest(&self) -> &'a str {
        let mut rest = self.0.trim_start();
        while let Some(end) = [("--", "\n"), ("//", "\n"), ("/*", "*/")]
            .into_iter()
            .find_map(|(start, end)| rest.starts_with(start).then_some(end))
        {
            rest = rest.split_once(end).map_or("", |(_, after)| after.trim_start());
        }
        rest
    }

    pub fn word(&mut self) -> Option<&'a str> {
        self.run_of(&['_', '-'])
    }

    pub fn number_or_word(&mut self) -> Option<&'a str> {
        self.run_of(&['_', '-', '.'])
    }

    /// Letters, digits and these `marks`.
    fn run_of(&mut self, marks: &[char]) -> Option<&'a str> {
        let rest = self.rest();
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || marks.contains(&c));
        self.0 = after;
        Some(&rest[..rest.len() - after.len()]).filter(|word| !word.is_empty())
    }

    pub fn keyword(&mut self, keyword: &str) -> bool {
        let mut ahead = *self;
        let found = ahead.word().is_some_and(|word| word.eq_ignore_ascii_case(keyword));
        if found {
            *self = ahead;
        }
        found
    }

    pub fn symbol(&mut self, symbol: char) -> bool {
        self.rest().strip_prefix(symbol).map(|after| self.0 = after).is_some()
    }

    /// A doubled quote stands for itself.
    pub fn quoted(&mut self, quote: char) -> Option<String> {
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

    pub fn name(&mut self, what: &'static str) -> Result<String, CommandError> {
        let name = self.quoted('"').or_else(|| self.word().map(str::to_ascii_lowercase));
        name.ok_or_else(|| self.expected(what))
    }

    /// A file's name in single quotes, in which `~/` is the home directory.
    pub fn path(&mut self) -> Option<PathBuf> {
        self.quoted('\'').map(|path| expand_home(&path))
    }

    /// What the next word stands for, or `None` at the end of the text.
    pub fn choice<T: Copy>(
        &mut self,
        choices: &[(&str, T)],
        expected: &'static str,
    ) -> Result<Option<T>, CommandError> {
        match choices.iter().find(|(word, _)| self.keyword(word)) {
            None if !self.rest().is_empty() => Err(self.expected(expected)),
            found => Ok(found.map(|&(_, choice)| choice)),
        }
    }

    pub fn expected(&self, expected: &'static str) -> CommandError {
        let next = self.rest().split_whitespace().next().unwrap_or("nothing");
        CommandError::Expected { expected, found: next.chars().take(40).collect() }
    }
}

pub fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// The name that a word or a quoted name stands for.
pub fn unquote(name: &str) -> String {
    Words(name).quoted('"').unwrap_or_else(|| name.to_ascii_lowercase())
}
