//! Lays rows out for people. In a terminal that is too narrow, long values wrap inside their
//! columns, and if that is not enough each column gets a line of its own. Nothing is cut off.

use console::Style;
use gyre_query::Type;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::Sheet;
use crate::shell::types::Column;
use crate::terminal::{Grid, OutputError, visible};

const SEPARATOR: &str = " | ";
/// Text that is wrapped narrower than this is harder to read than a line for each column.
const NARROWEST: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expand {
    On,
    Off,
    Auto,
}

pub struct Table {
    pub rows: u64,
    expand: Expand,
    names: Vec<String>,
    can_wrap: Vec<bool>,
    /// As wide as the rows so far would like.
    natural: Grid,
    /// As the last heading was drawn.
    drawn: Grid,
}

impl Table {
    pub fn new(columns: &[Column], expand: Expand) -> Table {
        use Type::*;
        let grid = || Grid::new(columns.iter().map(Column::is_number).collect(), SEPARATOR);
        let can_wrap = |column: &Column| {
            column.is_text()
                || matches!(column.ty, Blob | List(_) | Set(_) | Map(..) | Tuple(_) | Vector(..) | User(_))
        };
        Table {
            rows: 0,
            expand,
            names: columns.iter().map(|column| column.name.clone()).collect(),
            can_wrap: columns.iter().map(can_wrap).collect(),
            natural: grid(),
            drawn: grid(),
        }
    }

    /// A later page that needs other widths repeats the heading.
    pub fn page(&mut self, rows: &[Vec<Option<String>>], sheet: &mut Sheet) -> Result<(), OutputError> {
        self.natural.fit(&self.names);
        rows.iter().for_each(|row| self.natural.fit(&cells(row)));
        let widths = match (self.expand, sheet.width().map(|width| self.widths_within(width))) {
            (Expand::On, _) | (Expand::Auto, Some(None)) => {
                return rows.iter().try_for_each(|row| self.expanded(row, sheet));
            }
            (_, fitted) => fitted.flatten().unwrap_or_else(|| self.natural.widths.clone()),
        };
        let (bold, dim) = (sheet.styled(Style::new().bold()), sheet.styled(Style::new().dim()));
        if widths != self.drawn.widths {
            self.drawn.widths = widths;
            draw(&self.drawn, &self.names, |_| bold.clone(), sheet)?;
            sheet.line(&self.drawn.rule())?;
        }
        for row in rows {
            self.rows += 1;
            sheet.begin_row()?;
            let style = |column: usize| if row[column].is_none() { dim.clone() } else { Style::new() };
            draw(&self.drawn, &cells(row), style, sheet)?;
        }
        Ok(())
    }

    /// Narrows the widest columns first. `None` if they cannot be made to fit.
    fn widths_within(&self, width: usize) -> Option<Vec<usize>> {
        let room = width.checked_sub(SEPARATOR.len() * self.names.len().saturating_sub(1))?;
        let capped = |cap: usize| -> Vec<usize> {
            let columns = self.natural.widths.iter().zip(&self.can_wrap);
            columns.map(|(&natural, &can_wrap)| if can_wrap { natural.min(cap) } else { natural }).collect()
        };
        (NARROWEST..=room.max(NARROWEST))
            .rev()
            .map(capped)
            .find(|widths| widths.iter().sum::<usize>() <= room)
    }

    fn expanded(&mut self, row: &[Option<String>], sheet: &mut Sheet) -> Result<(), OutputError> {
        self.rows += 1;
        let (cells, mut grid) = (cells(row), Grid::new(vec![false; 2], SEPARATOR));
        self.names.iter().zip(&cells).for_each(|(name, cell)| grid.fit(&[name.as_str(), cell]));
        if let Some(room) = sheet.width().map(|width| width.saturating_sub(SEPARATOR.len())) {
            grid.widths[0] = grid.widths[0].min(room / 2);
            grid.widths[1] = grid.widths[1].min(room - grid.widths[0]);
        }
        sheet.begin_row()?;
        let width = (grid.widths[0] + SEPARATOR.len() + grid.widths[1]).min(200);
        sheet.line(&format!("{:-<width$}", format!("-[ row {} ]", self.rows)))?;
        let (bold, dim) = (sheet.styled(Style::new().bold()), sheet.styled(Style::new().dim()));
        for ((name, cell), value) in self.names.iter().zip(cells).zip(row) {
            let styles = [bold.clone(), if value.is_none() { dim.clone() } else { Style::new() }];
            draw(&grid, &[name.as_str(), cell], |column| styles[column].clone(), sheet)?;
        }
        Ok(())
    }
}

fn cells(row: &[Option<String>]) -> Vec<&str> {
    row.iter().map(|cell| cell.as_deref().unwrap_or("null")).collect()
}

/// On as many lines as the cell that wraps most.
fn draw(
    grid: &Grid,
    row: &[impl AsRef<str>],
    style: impl Fn(usize) -> Style,
    sheet: &mut Sheet,
) -> Result<(), OutputError> {
    let cells: Vec<_> = row.iter().map(|cell| visible(cell.as_ref())).collect();
    let pieces: Vec<_> = cells.iter().zip(&grid.widths).map(|(cell, &width)| wrap(cell, width)).collect();
    for line in 0..pieces.iter().map(Vec::len).max().unwrap_or(0) {
        let line: Vec<&str> = pieces.iter().map(|pieces| pieces.get(line).copied().unwrap_or("")).collect();
        sheet.line(&grid.styled_line(&line, &style))?;
    }
    Ok(())
}

/// Breaks after a space where there is one, and never inside what is seen as one character.
fn wrap(text: &str, width: usize) -> Vec<&str> {
    if text.width() <= width {
        return vec![text];
    }
    let (mut pieces, mut start, mut used) = (Vec::new(), 0, 0);
    for (at, character) in text.grapheme_indices(true) {
        while used + character.width() > width && at > start {
            let end = text[start..at].rfind(' ').map_or(at, |space| start + space + 1);
            pieces.push(&text[start..end]);
            (start, used) = (end, text[end..at].width());
        }
        used += character.width();
    }
    pieces.push(&text[start..]);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_keeps_every_character_and_splits_none() {
        assert_eq!(wrap("one two three", 8), ["one two ", "three"]);
        assert_eq!(wrap("a東京都", 4), ["a東", "京都"]);
        assert_eq!(wrap("e\u{301}e\u{301}e\u{301}", 2), ["e\u{301}e\u{301}", "e\u{301}"]);
        assert_eq!(wrap("東京", 0), ["東", "京"]);
    }
}
