//! Counters whose totals tell which changes they hold: the nth change of a counter is by 4ⁿ.
//!
//! So a total must lie between what was acknowledged and what was attempted, and no change that
//! counts twice can hide behind one that is missing. Odd counters count down.

use super::{Request, Turn, Workload};
use crate::checkers::{Checked, Violation, each_partition, fresh_reads};
use crate::history::{Entry, Op, Outcome, Rows};

/// How many changes each counter takes.
const DIGITS: i64 = 8;

pub static COUNTER: Workload = Workload {
    column: "counter",
    spread: 2,
    ..Workload::new("counter", next, |partitions| each_partition(partitions, check))
};

fn next(turn: &mut Turn) -> Request {
    if turn.dice.u8(..3) == 0 {
        return turn.read("QUORUM");
    }
    let Turn { table, key, .. } = *turn;
    let change = turn.past.iter().filter(|entry| entry.is_write()).count() as i64;
    let (counter, amount) = (change / DIGITS, 1 << (2 * (change % DIGITS)));
    let sign = if counter % 2 == 0 { '+' } else { '-' };
    Request::write(
        Op::Put { item: change, value: 1 },
        format!("UPDATE {table} SET value = value {sign} {amount} WHERE key = {key} AND item = {counter}"),
    )
}

/// The changes that add up to these totals, unless none do.
fn changes(totals: &Rows) -> Option<Rows> {
    let mut changes = Rows::new();
    for (&counter, &total) in totals {
        let mut rest = if counter % 2 == 0 { total } else { -total };
        for digit in 0..DIGITS {
            let amount = 1 << (2 * digit);
            if rest & amount != 0 {
                changes.insert(counter * DIGITS + digit, 1);
                rest -= amount;
            }
        }
        if rest != 0 {
            return None;
        }
    }
    Some(changes)
}

fn check(entries: &[Entry]) -> Checked {
    let mut itemised = entries.to_vec();
    for entry in &mut itemised {
        let Some(totals) = entry.rows() else { continue };
        entry.outcome = Outcome::Done(changes(totals).ok_or_else(|| {
            let problem = format!("no changes add up to {totals:?} if each counts at most once");
            Violation::new(
                "counter bounds",
                problem,
                entries.iter().filter(|other| other.began < entry.ended),
            )
        })?);
    }
    fresh_reads(&itemised)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::scripts::*;

    #[test]
    fn it_rejects_totals_that_are_too_low_too_high_or_count_twice() {
        let changes = [put(0, 1), unsure(put(1, 1)), unsure(put(2, 1)), put(DIGITS, 1)];
        let total =
            |up, down| rejection(check(&in_turn(&[&changes[..], &[read(&[(0, up), (1, down)])]].concat())));
        assert_eq!([1, 5, 17, 21].map(|up| total(up, -1)), [None; 4]);
        assert_eq!(total(20, -1), Some("fresh reads"));
        assert_eq!(total(1, 0), Some("fresh reads"));
        assert_eq!(total(85, -1), Some("nothing was written"));
        assert_eq!(total(9, -1), Some("counter bounds"));
        assert_eq!(total(1, 1), Some("counter bounds"));
    }
}
