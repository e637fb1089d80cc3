//! Hands the history of a compare-and-set register to `porcupine-rs`.
//!
//! It is stricter than linearizability in one way: a write for which a node said "may have applied"
//! has taken effect by then or never will, as far as any later request can tell (CASSANDRA-12126).
//!
//! Values are unique, and a write expects only a value that some client has seen. So a write of
//! unknown fate took effect if its value was seen, and otherwise nothing depends on it.

use porcupine_rs::{Model, Operation, check_operations};

use super::{Checked, Violation};
use crate::history::{Entry, Fate, Op, Outcome};

type Value = Option<i64>;

#[derive(Clone)]
struct Register;

#[derive(Clone, Copy, Debug)]
enum Step {
    Saw(Value),
    Swapped(Value, Value),
    /// A delete of unknown fate. Absence is not unique, so the search has to try it both ways.
    MayDelete(Value),
    /// Comes after all that was answered. What is ordered after it never happened.
    End,
    /// A condition that failed although it held.
    Impossible,
}

impl Model for Register {
    /// `None` after the end.
    type State = Option<Value>;
    type Op = Step;
    type Metadata = ();

    fn init() -> Self::State {
        Some(None)
    }

    fn step(state: &Self::State, step: &Step) -> (bool, Self::State) {
        match (*step, *state) {
            (Step::Saw(seen), Some(value)) => (seen == value, Some(value)),
            (Step::Swapped(from, to), Some(value)) => (from == value, Some(to)),
            (Step::MayDelete(from), Some(value)) => (from == value, Some(None)),
            (Step::End, _) | (Step::MayDelete(_), None) => (true, None),
            _ => (false, None),
        }
    }
}

/// What the register held just after a request, if its answer tells.
pub fn register_value(entry: &Entry) -> Option<Value> {
    match (&entry.outcome, entry.op) {
        (Outcome::Done(_), Op::Swap { to, .. }) => Some(to),
        (Outcome::Done(rows) | Outcome::NotApplied(rows), _) => Some(rows.get(&0).copied()),
        (Outcome::Failed(..), _) => None,
    }
}

pub fn linearizable(entries: &[Entry]) -> Checked {
    if is_linearizable(entries) {
        return Ok(());
    }
    // The shortest beginning that fails, with every write that it may have seen.
    let begun_by = |last: &Entry| entries.iter().filter(|entry| entry.began <= last.ended).count();
    let mut lengths: Vec<usize> = entries.iter().map(begun_by).collect();
    lengths.sort_unstable();
    let is_closed = |&length: &usize| entries[..length].iter().all(|entry| begun_by(entry) <= length);
    let length = lengths.into_iter().filter(is_closed).find(|&length| !is_linearizable(&entries[..length]));
    let shown = &entries[..length.unwrap_or(entries.len())];
    Err(Violation::new("linearizable", "no order of these requests explains their answers".into(), shown))
}

fn is_linearizable(entries: &[Entry]) -> bool {
    const NEVER: i64 = i64::MAX;
    let was_seen = |value| entries.iter().any(|entry| register_value(entry) == Some(value));
    let timed = |op, call_time, return_time| Operation::<Register> {
        client_id: None,
        call_time,
        return_time,
        op,
        metadata: None,
    };
    let operation = |entry: &Entry| {
        let ended = entry.ended.0 as i64;
        let (step, ended) = match (entry.op, register_value(entry)) {
            (Op::Swap { from, to }, _) if entry.is_done() => (Step::Swapped(from, to), ended),
            (Op::Swap { from, .. }, Some(seen)) if seen == from => (Step::Impossible, ended),
            (Op::Read | Op::Swap { .. }, Some(seen)) => (Step::Saw(seen), ended),
            (Op::Swap { from, to: None }, _) if entry.may_have_applied() => (Step::MayDelete(from), NEVER),
            (Op::Swap { from, to }, _) if entry.may_have_applied() && was_seen(to) => {
                (Step::Swapped(from, to), if entry.fate() == Some(Fate::NoAnswer) { NEVER } else { ended })
            }
            _ => return None,
        };
        Some(timed(step, entry.began.0 as i64, ended))
    };
    let end = timed(Step::End, NEVER - 2, NEVER - 1);
    check_operations(&entries.iter().filter_map(operation).chain([end]).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::scripts::*;

    fn swap(from: Value, to: Value) -> Entry {
        Entry { op: Op::Swap { from, to }, ..read(&[]) }
    }

    fn allows(entries: &[Entry]) -> bool {
        linearizable(&in_turn(entries)).is_ok()
    }

    #[test]
    fn it_rejects_stale_reads_second_winners_and_false_refusals() {
        let (create, one) = (swap(None, Some(1)), read(&[(0, 1)]));
        let failed = |entry| Entry { outcome: Outcome::NotApplied([(0, 1)].into()), ..entry };
        assert!(allows(&[create.clone(), one.clone(), failed(swap(None, Some(2)))]));
        assert!(!allows(&[create.clone(), read(&[])]));
        assert!(!allows(&[create.clone(), swap(None, Some(2))]));
        assert!(!allows(&[create.clone(), failed(swap(Some(1), Some(2)))]));
        assert!(!allows(&[refused(create), one]));
    }

    #[test]
    fn a_write_that_timed_out_and_was_seen_absent_never_appears() {
        let (create, one) = (swap(None, Some(1)), read(&[(0, 1)]));
        let unanswered = Entry { outcome: Outcome::Failed(Fate::NoAnswer, String::new()), ..create.clone() };
        assert!(allows(&[unsure(create.clone()), read(&[])]));
        assert!(allows(&[unsure(create.clone()), one.clone()]));
        assert!(allows(&[unanswered, read(&[]), one.clone()]));
        assert!(!allows(&[unsure(create), read(&[]), one]));
    }

    #[test]
    fn a_delete_of_unknown_fate_happens_once_or_never() {
        let (start, one) = ([swap(None, Some(1)), unsure(swap(Some(1), None))], read(&[(0, 1)]));
        assert!(allows(&[&start[..], &[one.clone(), swap(Some(1), Some(2))]].concat()));
        assert!(allows(&[&start[..], &[read(&[])]].concat()));
        assert!(!allows(&[&start[..], &[read(&[]), one]].concat()));
    }
}
