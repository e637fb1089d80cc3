//! Keeps what was typed from one session to the next, but no passwords.

use std::env;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustyline::error::ReadlineError;
use rustyline::history::{FileHistory, History as _};

use crate::shell::splitter::Splitter;
use crate::shell::words::Words;
use crate::terminal;

/// `None` if the user wants no file.
pub fn history_file() -> Option<PathBuf> {
    if let Some(path) = env::var_os("GYRE_HISTORY") {
        return (!path.is_empty()).then(|| path.into());
    }
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(state.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("gyre/history"))
}

/// It goes by words and not by grammar, since a mistyped statement gives as much away.
pub fn holds_secret(text: &str) -> bool {
    let lower = text.to_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    let words = || lower.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let is_about_account =
        words().zip(words().skip(1)).any(|pair| matches!(pair, ("create" | "alter", "role" | "user")));
    text.split([';', '\n']).any(|piece| Words(piece).keyword("login"))
        || (is_about_account || has(&["passw", "pasw"]))
            && (has(&["'", "\"", "$$", "=", "{"])
                || words().any(|word| matches!(word, "role" | "user" | "values" | "in" | "contains")))
}

/// A file that cannot be used gets one warning, and the session goes on without it.
pub struct History(Option<PathBuf>);

impl History {
    pub fn load(file: Option<PathBuf>, entries: &mut FileHistory) -> History {
        let mut history = History(file);
        history.with_file(|path| match entries.load(path) {
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        });
        history
    }

    /// Saved at once, so that several shells share a file and a killed one loses nothing.
    pub fn add(&mut self, entry: &str, entries: &mut FileHistory) {
        let entry = Splitter::without_rows(entry);
        if !holds_secret(entry) && entries.add(entry.trim_end()).is_ok() {
            self.with_file(|path| {
                DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
                entries.append(path)
            });
        }
    }

    fn with_file(&mut self, work: impl FnOnce(&Path) -> rustyline::Result<()>) {
        if let Some(path) = &self.0
            && let Err(error) = work(path)
        {
            terminal::tell(format_args!("warning: cannot keep the history in {}: {error}", path.display()));
            self.0 = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_known_by_its_words() {
        for text in [
            "CREATE ROLE r WITH PASSWORD = 'x'",
            "alter user u with password x",
            "CRATE ROLE r WITH\nPassword $$x$$",
            "INSERT INTO users (name, passwd) VALUES ('a', 'x')",
            "INSERT INTO u (id, password) VALUES (1, 0x68)",
            "INSERT INTO u (id, passwd) VALUES(1, 123456)",
            "CREATE ROLE r WITH PASSORD = 'x'",
            "USE k; login ada 'x'",
        ] {
            assert!(holds_secret(text), "{text}");
        }
        assert!(
            !holds_secret("SELECT password FROM users") && !holds_secret("SELECT login FROM t WHERE a = 'b'")
        );
    }

    #[test]
    fn pasted_rows_are_left_out() {
        let mut entries = FileHistory::new();
        History(None).add("COPY q FROM STDIN;\n1,hunter2\n\\.", &mut entries);
        assert!(entries.iter().eq(["COPY q FROM STDIN;"]));
    }
}
