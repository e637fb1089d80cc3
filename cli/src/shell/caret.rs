//! Finds the place in a statement that a server's error is about, and draws a caret under it.

use std::ops::Range;

use gyre_query::{Lexeme, lexemes};
use unicode_width::UnicodeWidthStr;

use super::editor::holds_secret;
use super::words::unquote;
use crate::terminal::visible;

/// Characters shown on each side of the place. What one side does not need, the other may take.
const CONTEXT: usize = 36;

/// The line and, under it, the caret.
pub fn point(statement: &str, message: &str) -> Option<String> {
    // A script's errors end up in logs.
    if holds_secret(statement) {
        return None;
    }
    let place = by_position(statement, message).or_else(|| by_name(statement, message))?;
    let start = statement[..place.start].rfind('\n').map_or(0, |at| at + 1);
    let end = statement[place.start..].find(['\r', '\n']).map_or(statement.len(), |at| place.start + at);
    let (before, after) = (&statement[start..place.start], &statement[place.start..end]);

    let show = |text: &str| visible(&text.replace('\t', " ")).into_owned();
    let room = |other: &str| 2 * CONTEXT - other.chars().take(CONTEXT).count();
    let (room_before, room_after) = (room(after), room(before));
    let before = match before.char_indices().nth_back(room_before) {
        Some((cut, _)) if cut > 0 => format!("…{}", show(&before[cut..])),
        _ => show(before),
    };
    let (after, more) =
        after.char_indices().nth(room_after).map_or((after, ""), |(cut, _)| (&after[..cut], "…"));
    let marked = show(&after[..place.len().min(after.len())]).width().max(1);
    Some(format!("  {before}{}{more}\n  {}{}", show(after), " ".repeat(before.width()), "^".repeat(marked)))
}

/// Gyre says "line 1, column 8: …" and counts from 1. Cassandra says "line 1:7 …" and counts from 0.
fn by_position(statement: &str, message: &str) -> Option<Range<usize>> {
    let (line, rest) = message.strip_prefix("line ")?.split_once([',', ':'])?;
    let column = match rest.strip_prefix(" column ") {
        Some(rest) => rest.split_once(':')?.0.parse::<usize>().ok()?.checked_sub(1)?,
        None => rest.split_once(' ')?.0.parse().ok()?,
    };
    let lines_above = line.parse::<usize>().ok()?.checked_sub(1)?;
    let start: usize = statement.split_inclusive('\n').take(lines_above).map(str::len).sum();
    let at = statement[start..].char_indices().nth(column).map_or(statement.len(), |(at, _)| start + at);
    Some(lexemes(statement).map(|(_, span)| span).find(|span| span.start == at).unwrap_or(at..at))
}

/// For messages such as "table t has no column nmae; did you mean name?".
fn by_name(statement: &str, message: &str) -> Option<Range<usize>> {
    let kinds = ["no column ", "no table ", "no keyspace ", "no type ", "no field ", "no function "];
    let name = kinds.iter().find_map(|kind| message.split_once(kind))?.1.split(';').next()?;
    let mut names = lexemes(statement).filter(|(kind, _)| matches!(kind, Lexeme::Word | Lexeme::QuotedName));
    names.find(|(_, span)| unquote(&statement[span.clone()]) == name).map(|(_, span)| span)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_caret_stands_under_the_place() {
        let statement = "SELECT *\n\t'東京' FORM t";
        let drawn = "   '東京' FORM t\n          ^^^^";
        assert_eq!(point(statement, "line 2, column 7: expected FROM").unwrap(), drawn);
        assert_eq!(point(statement, "line 2:6 mismatched input").unwrap(), drawn);
        assert_eq!(point("SELECT", "line 1, column 7: expected a column").unwrap(), "  SELECT\n        ^");
        assert_eq!(
            point("SELECT 'nmae', NMAE FROM t", "table t has no column nmae; did you mean name?").unwrap(),
            "  SELECT 'nmae', NMAE FROM t\n                 ^^^^"
        );
        assert_eq!(point("SELECT 1", "line 99, column 99: nonsense").unwrap(), "  SELECT 1\n          ^");
    }

    #[test]
    fn a_long_line_is_cut_around_the_place_and_a_password_is_not_repeated() {
        let drawn = point(&format!("{0}x {0}", "a, ".repeat(100)), "there is no function x").unwrap();
        let (line, caret) = drawn.split_once('\n').unwrap();
        assert!(line.width() < 80);
        assert_eq!(line.chars().position(|c| c == 'x'), caret.find('^'));
        assert_eq!(point("CREATE ROEL r WITH PASSWORD = 'x'", "line 1, column 8: expected TABLE"), None);
    }
}
