//! A list that grows by `INSERT … IF NOT EXISTS` at the first place that is not known to be taken.

use super::{Request, Turn, Workload};
use crate::checkers::{Checked, Violation, each_partition, fresh_reads};
use crate::history::{Entry, Outcome};

pub static APPEND: Workload = Workload {
    spread: 2,
    level: "SERIAL",
    ..Workload::new("append", next, |partitions| each_partition(partitions, check))
};

fn next(turn: &mut Turn) -> Request {
    let taken = turn.past.iter().filter_map(|entry| match (&entry.outcome, entry.put()) {
        (Outcome::Failed(..), _) => None,
        (_, Some((item, _))) => Some(item),
        _ => entry.rows()?.keys().last().copied(),
    });
    match turn.dice.u8(..8) {
        0..2 => turn.read("SERIAL"),
        2 => turn.read("QUORUM"),
        _ => turn.put(taken.max().map_or(0, |last| last + 1), " IF NOT EXISTS"),
    }
}

fn check(entries: &[Entry]) -> Checked {
    let mut winners: Vec<(i64, i64, &Entry)> = Vec::new();
    for entry in entries {
        let shown: Vec<(i64, i64)> = match &entry.outcome {
            Outcome::Done(_) if entry.is_write() => entry.put().into_iter().collect(),
            Outcome::Done(rows) | Outcome::NotApplied(rows) => rows.clone().into_iter().collect(),
            Outcome::Failed(..) => continue,
        };
        if entry.level == "SERIAL" && shown.last().is_some_and(|&(last, _)| last + 1 != shown.len() as i64) {
            return Err(Violation::new("no gaps", "a SERIAL read shows a gap".into(), [entry]));
        }
        for (item, value) in shown {
            match winners.iter().find(|winner| winner.0 == item) {
                Some(&(_, other, first)) if other != value => {
                    let problem = format!("place {item} went to both {other} and {value}");
                    return Err(Violation::new("no gaps", problem, [first, entry]));
                }
                Some(_) => {}
                None => winners.push((item, value, entry)),
            }
        }
    }
    // Either level sees every acknowledged append, but only its own reads bind it.
    ["SERIAL", "QUORUM"].into_iter().try_for_each(|level| {
        let bound = entries.iter().filter(|entry| entry.is_write() || [level, "ONE"].contains(&entry.level));
        fresh_reads(&bound.cloned().collect::<Vec<_>>())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::scripts::*;

    #[test]
    fn it_rejects_gaps_second_winners_and_lost_appends() {
        let serial = |rows: &[_]| Entry { level: "SERIAL", ..read(rows) };
        let verdict = |entries: &[Entry]| rejection(check(&in_turn(entries)));
        assert_eq!(verdict(&[put(0, 1), unsure(put(1, 2)), serial(&[(0, 1), (1, 2)])]), None);
        assert_eq!(verdict(&[unsure(put(0, 1)), put(1, 2), serial(&[(1, 2)])]), Some("no gaps"));
        assert_eq!(verdict(&[put(0, 1), put(0, 2)]), Some("no gaps"));
        assert_eq!(verdict(&[put(0, 1), put(1, 2), serial(&[(0, 1)])]), Some("fresh reads"));
        assert_eq!(verdict(&[put(0, 1), read(&[])]), Some("fresh reads"));
    }
}
