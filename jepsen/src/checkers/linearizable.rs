//! Hands the history of a compare-and-set register to `porcupine-rs`.
//!
//! It is stricter than linearizability in one way: a write for which a node said "may have applied"
//! has taken effect by then or never will, as far as any later request can tell (CASSANDRA-12126).
//!
//! Values are unique, and a write expects only a value that some client has seen. So a write of
//! unknown fate took effect if its value was seen, and otherwise nothing depends on it.

use std::collections::BTreeMap;

use porcupine_rs::{Model, Operation, check_operations};

use super::{Checked, Violation};
use crate::history::{Entry, Fate, Op, Outcome};

type Value = Option<i64>;

#[derive(Clone)]
struct Register;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// With how many sightings of that value come before it. See [`line_up`].
    Saw(Value, usize),
    Swapped(Value, Value),
    /// A delete of unknown fate. Absence is not unique, so the search has to try it both ways.
    MayDelete(Value),
    /// Comes after all that was answered. What is ordered after it never happened.
    End,
    /// A condition that failed although it held.
    Impossible,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct State {
    value: Value,
    sightings: BTreeMap<Value, usize>,
    has_ended: bool,
}

impl Model for Register {
    type State = State;
    type Op = Step;
    type Metadata = ();

    fn init() -> State {
        State::default()
    }

    fn step(state: &State, step: &Step) -> (bool, State) {
        let (mut next, holds) = (state.clone(), |value| state.value == value && !state.has_ended);
        let is_legal = match *step {
            Step::Saw(seen, before) => {
                holds(seen) && next.sightings.insert(seen, before + 1).unwrap_or(0) == before
            }
            Step::Swapped(from, to) => {
                next.value = to;
                holds(from)
            }
            Step::MayDelete(from) => {
                next.value = None;
                holds(from) || state.has_ended
            }
            Step::End => {
                next.has_ended = true;
                true
            }
            Step::Impossible => false,
        };
        (is_legal, next)
    }
}

/// The search would try every subset of the sightings that overlap. But one that spans another of the
/// same value can take place with it, and the rest lose nothing by taking place in the order of their ends.
fn line_up(operations: &mut Vec<Operation<Register>>) {
    operations.sort_by_key(|operation| operation.return_time);
    let mut latest: BTreeMap<Value, (i64, usize)> = BTreeMap::new();
    operations.retain_mut(|operation| {
        let Step::Saw(seen, before) = &mut operation.op else { return true };
        let (began, count) = latest.entry(*seen).or_insert((i64::MIN, 0));
        let is_needed = operation.call_time > *began;
        if is_needed {
            (*before, *began, *count) = (*count, operation.call_time, *count + 1);
        }
        is_needed
    });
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
            (Op::Read | Op::Swap { .. }, Some(seen)) => (Step::Saw(seen, 0), ended),
            (Op::Swap { from, to: None }, _) if entry.may_have_applied() => (Step::MayDelete(from), NEVER),
            (Op::Swap { from, to }, _) if entry.may_have_applied() && was_seen(to) => {
                (Step::Swapped(from, to), if entry.fate() == Some(Fate::NoAnswer) { NEVER } else { ended })
            }
            _ => return None,
        };
        Some(timed(step, entry.began.0 as i64, ended))
    };
    let end = timed(Step::End, NEVER - 2, NEVER - 1);
    let mut operations = entries.iter().filter_map(operation).chain([end]).collect();
    line_up(&mut operations);
    check_operations(&operations)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::scripts::*;
    use crate::history::Moment;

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
    fn many_overlapping_reads_are_judged_quickly_and_rightly() {
        let during = |began, ended, entry| Entry { began: Moment(began), ended: Moment(ended), ..entry };
        let mut entries: Vec<_> = (0..60).map(|start| during(start, 200 + start, read(&[]))).collect();
        entries.push(during(100, 101, swap(None, Some(1))));
        assert!(linearizable(&entries).is_ok());
        entries.push(during(102, 300, read(&[])));
        assert!(linearizable(&entries).is_err());
    }

    #[test]
    fn a_delete_of_unknown_fate_happens_once_or_never() {
        let (start, one) = ([swap(None, Some(1)), unsure(swap(Some(1), None))], read(&[(0, 1)]));
        assert!(allows(&[&start[..], &[one.clone(), swap(Some(1), Some(2))]].concat()));
        assert!(allows(&[&start[..], &[read(&[])]].concat()));
        assert!(!allows(&[&start[..], &[read(&[]), one]].concat()));
    }
}
