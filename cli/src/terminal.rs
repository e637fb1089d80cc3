//! Prints text that others wrote, so that it cannot command the user's terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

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

/// Spells out control characters, and those that reorder text, with escapes that JSON also reads.
pub fn visible(text: &str) -> Cow<'_, str> {
    let is_command =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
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
    widths: Vec<usize>,
    to_the_right: Vec<bool>,
    separator: &'static str,
}

impl Grid {
    pub fn new(to_the_right: Vec<bool>, separator: &'static str) -> Grid {
        Grid { widths: vec![0; to_the_right.len()], to_the_right, separator }
    }

    /// Makes room for `row`, and tells whether a column had to widen.
    pub fn fit(&mut self, row: &[String]) -> bool {
        let mut widened = false;
        for (width, cell) in self.widths.iter_mut().zip(row) {
            let needed = visible(cell).width();
            widened |= needed > *width;
            *width = needed.max(*width);
        }
        widened
    }

    pub fn line(&self, row: &[String]) -> String {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let cell = visible(cell);
            let padding = " ".repeat(self.widths[column].saturating_sub(cell.width()));
            match self.to_the_right[column] {
                true => padding + &cell,
                false if column + 1 == row.len() => cell.into_owned(),
                false => cell.into_owned() + &padding,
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
        assert_eq!([&rows[0], &rows[1], &rows[0]].map(|row| grid.fit(row)), [true, true, false]);
        assert_eq!(rows.map(|row| grid.line(&row)), ["東京 |   7", "a    | 123"]);
        assert_eq!(grid.rule(), "-----+----");
    }
}
