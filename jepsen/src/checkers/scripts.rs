//! Short ways to write down a history, for the checkers' tests.

use super::Checked;
use crate::history::{Entry, Fate, Moment, Op, Outcome};

pub fn read(rows: &[(i64, i64)]) -> Entry {
    let (began, outcome) = (Moment(0), Outcome::Done(rows.iter().copied().collect()));
    let (op, level, statement) = (Op::Read, "QUORUM", String::new());
    Entry { began, ended: began, node: 1, key: 0, op, level, statement, outcome }
}

pub fn inspect(rows: &[(i64, i64)]) -> Entry {
    Entry { op: Op::Inspect, level: "ONE", ..read(rows) }
}

pub fn put(item: i64, value: i64) -> Entry {
    Entry { op: Op::Put { item, value }, ..read(&[]) }
}

pub fn delete(first: i64, last: i64, value: i64) -> Entry {
    Entry { op: Op::Delete { first, last, value }, ..read(&[]) }
}

pub fn unsure(entry: Entry) -> Entry {
    Entry { outcome: Outcome::Failed(Fate::MayHaveApplied, String::new()), ..entry }
}

pub fn refused(entry: Entry) -> Entry {
    Entry { outcome: Outcome::Failed(Fate::NothingWritten, String::new()), ..entry }
}

/// Makes each begin after the one before it has ended.
pub fn in_turn(entries: &[Entry]) -> Vec<Entry> {
    let timed = |(turn, entry): (u64, &Entry)| Entry {
        began: Moment(2 * turn),
        ended: Moment(2 * turn + 1),
        ..entry.clone()
    };
    (0..).zip(entries).map(timed).collect()
}

/// The name of the checker that objects.
pub fn rejection(checked: Checked) -> Option<&'static str> {
    checked.err().map(|violation| violation.checker)
}
