//! Prints text that others wrote, so that it cannot command the user's terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use console::Style;
use unicode_width::UnicodeWidthStr;

#[derive(Debug, thiserror::Error)]
#[error("cannot write the output: {0}")]
pub struct OutputError(#[from] io::Error);

impl OutputError {
    pub fn is_closed_pipe(&self) -> bool {
        self.0.kind() == io::ErrorKind::BrokenPipe
    }
}

/// Prints a result and a line break.
pub fn print(result: impl Display) -> Result<(), OutputError> {
    Ok(writeln!(io::stdout(), "{result}")?)
}

/// Prints a message on standard error. It may quote a file or a server.
pub fn tell(message: impl Display) {
    let lines: String = message.to_string().lines().map(|line| format!("{}\n", visible(line))).collect();
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(lines.as_bytes());
}

pub fn is_command(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control characters, and those that reorder text, with escapes that JSON also reads.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_command) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' => shown.extend(c.escape_default()),
            _ if is_command(c) => shown += &format!("\\u{:04x}", u32::from(c)),
            _ => shown.push(c),
        }
    }
    shown.into()
}

/// As in "1 row" and "2 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A report with a heading. The columns named in `figures` are set to the right.
pub fn table(heading: &[&str], figures: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut grid = Grid::new(heading.iter().map(|name| figures.contains(name)).collect(), "  ");
    let heading = heading.iter().map(|&name| name.into()).collect();
    let rows: Vec<Vec<String>> = [heading].into_iter().chain(rows).collect();
    for row in &rows {
        grid.fit(row);
    }
    rows.iter().map(|row| grid.line(row)).collect::<Vec<_>>().join("\n")
}

/// Lines up cells in columns, which widen to fit and never narrow.
pub struct Grid {
    pub widths: Vec<usize>,
    to_the_right: Vec<bool>,
    separator: &'static str,
}

impl Grid {
    pub fn new(to_the_right: Vec<bool>, separator: &'static str) -> Grid {
        Grid { widths: vec![0; to_the_right.len()], to_the_right, separator }
    }

    /// Makes room for `row`.
    pub fn fit(&mut self, row: &[impl AsRef<str>]) {
        for (width, cell) in self.widths.iter_mut().zip(row) {
            *width = visible(cell.as_ref()).width().max(*width);
        }
    }

    pub fn line(&self, row: &[impl AsRef<str>]) -> String {
        self.styled_line(row, |_| Style::new())
    }

    pub fn styled_line(&self, row: &[impl AsRef<str>], style: impl Fn(usize) -> Style) -> String {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let cell = visible(cell.as_ref());
            let padding = " ".repeat(self.widths[column].saturating_sub(cell.width()));
            let cell = style(column).apply_to(cell).to_string();
            match self.to_the_right[column] {
                true => padding + &cell,
                false if column + 1 == row.len() => cell,
                false => cell + &padding,
            }
        });
        cells.collect::<Vec<_>>().join(self.separator)
    }

    /// A line to go under the heading.
    pub fn rule(&self) -> String {
        let joint = self.separator.replace(' ', "-").replace('|', "+");
        self.widths.iter().map(|&width| "-".repeat(width)).collect::<Vec<_>>().join(&joint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_are_spelled_out() {
        assert_eq!(visible("é\x1b[2J\u{9b}\u{202e}\n"), r"é\u001b[2J\u009b\u202e\n");
    }

    #[test]
    fn wide_characters_take_two_columns() {
        let rows = [["東京", "7"], ["a", "123"]].map(|row| row.map(String::from));
        let mut grid = Grid::new(vec![false, true], " | ");
        rows.iter().for_each(|row| grid.fit(row));
        assert_eq!(rows.map(|row| grid.line(&row)), ["東京 |   7", "a    | 123"]);
        assert_eq!(grid.rule(), "-----+----");
    }
}
