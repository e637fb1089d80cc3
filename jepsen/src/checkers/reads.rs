//! What reads may show of puts and deletes, where the highest value of an item wins.

use std::collections::BTreeSet;

use super::{Checked, Violation};
use crate::history::{Entry, Moment, Op, Partitions};

/// No read shows a value unless a write of it had begun, and was not said to have written nothing.
pub fn no_phantoms(entries: &[Entry]) -> Checked {
    for read in entries {
        for (&item, &value) in read.rows().into_iter().flatten() {
            let write = entries.iter().find(|write| write.put() == Some((item, value)));
            if !write.is_some_and(|write| write.may_have_applied() && write.began < read.ended) {
                let problem = format!("item {item} was read as {value}, which was not written");
                return Err(Violation::new("nothing was written", problem, write.into_iter().chain([read])));
            }
        }
    }
    Ok(())
}

/// No read shows a phantom, or an item older than one that was acknowledged or read before it began.
pub fn fresh_reads(entries: &[Entry]) -> Checked {
    no_phantoms(entries)?;
    let items: BTreeSet<i64> = entries.iter().filter_map(|entry| Some(entry.put()?.0)).collect();
    items.into_iter().try_for_each(|item| fresh_item(entries, item))
}

/// A state of an item. A later one has a higher number, and the empty table has 0.
#[derive(Clone, Copy)]
struct Version {
    number: i64,
    is_live: bool,
}

fn version(entry: &Entry, of: i64) -> Option<Version> {
    match entry.op {
        Op::Put { item, value } if item == of => Some(Version { number: value, is_live: true }),
        Op::Delete { first, last, value } if (first..=last).contains(&of) => {
            Some(Version { number: value, is_live: false })
        }
        _ => None,
    }
}

fn fresh_item(entries: &[Entry], item: i64) -> Checked {
    let writes: Vec<(&Entry, Version)> =
        entries.iter().filter_map(|entry| Some((entry, version(entry, item)?))).collect();
    let acknowledged = writes.iter().filter(|(write, _)| write.is_done());
    let mut settled: Vec<(&Entry, Version)> = acknowledged.copied().collect();
    for read in entries.iter().filter(|entry| entry.op == Op::Read) {
        let Some(seen) = read.rows().map(|rows| rows.get(&item).copied()) else { continue };
        let earlier = settled.iter().filter(|(entry, _)| entry.ended < read.began);
        let floor = earlier.max_by_key(|(_, version)| version.number).copied();
        let least = floor.map_or(0, |(_, version)| version.number);
        match (oldest_explanation(&writes, seen, least, read.ended), floor) {
            (Some(version), _) => settled.push((read, version)),
            (None, floor) => {
                let is_revived = seen.is_some() && floor.is_some_and(|(_, version)| !version.is_live);
                let checker = if is_revived { "deletes stay" } else { "fresh reads" };
                let problem = format!("item {item} was read as {seen:?} after version {least} was settled");
                let witness = floor.map(|(entry, _)| entry).filter(|entry| !entry.is_write());
                let involved =
                    writes.iter().map(|&(write, _)| write).filter(|write| write.began < read.ended);
                return Err(Violation::new(checker, problem, involved.chain(witness).chain([read])));
            }
        }
    }
    Ok(())
}

/// Several deletes may explain that an item is absent, and the oldest binds later reads least.
fn oldest_explanation(
    writes: &[(&Entry, Version)],
    seen: Option<i64>,
    least: i64,
    by: Moment,
) -> Option<Version> {
    let possible = writes.iter().filter(|(write, _)| write.may_have_applied() && write.began < by);
    possible
        .map(|&(_, version)| version)
        .chain([Version { number: 0, is_live: false }])
        .filter(|version| version.number >= least && version.is_live.then_some(version.number) == seen)
        .min_by_key(|version| version.number)
}

/// Every replica of a partition answered, and with the same rows.
pub fn equal_replicas(partitions: &Partitions) -> Checked {
    for (key, entries) in partitions {
        let replicas: Vec<&Entry> = entries.iter().filter(|entry| entry.op == Op::Inspect).collect();
        let first = replicas.first().and_then(|replica| replica.rows());
        if first.is_none() || replicas.iter().any(|replica| replica.rows() != first) {
            return Err(Violation::new(
                "equal replicas",
                format!("those of partition {key} differ"),
                entries,
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::scripts::*;

    fn verdict(entries: &[Entry]) -> Option<&'static str> {
        rejection(fresh_reads(&in_turn(entries)))
    }

    #[test]
    fn a_write_with_an_unknown_fate_may_appear_at_any_time_but_then_stays() {
        let (old, new) = (read(&[(0, 1)]), read(&[(0, 2)]));
        let writes = [put(0, 1), unsure(put(0, 2))];
        assert_eq!(verdict(&[&writes[..], &[old.clone(), new.clone()]].concat()), None);
        assert_eq!(verdict(&[&writes[..], &[new, old]].concat()), Some("fresh reads"));
    }

    #[test]
    fn only_a_read_that_overlaps_a_write_may_miss_it() {
        let mut entries = in_turn(&[put(1, 1), put(2, 2), read(&[(1, 1)])]);
        assert_eq!(rejection(fresh_reads(&entries)), Some("fresh reads"));
        entries[1].ended = entries[2].ended;
        assert_eq!(rejection(fresh_reads(&entries)), None);
    }

    #[test]
    fn a_deleted_row_must_not_return() {
        let (there, gone) = (read(&[(1, 1)]), read(&[]));
        assert_eq!(verdict(&[put(1, 1), delete(0, 5, 2), gone.clone()]), None);
        assert_eq!(verdict(&[put(1, 1), delete(0, 5, 2), there.clone()]), Some("deletes stay"));
        assert_eq!(verdict(&[put(1, 1), unsure(delete(1, 1, 2)), gone.clone(), there]), Some("deletes stay"));
        assert_eq!(verdict(&[put(1, 1), refused(delete(1, 1, 2)), gone]), Some("fresh reads"));
    }

    #[test]
    fn what_was_not_written_must_not_be_seen_on_any_replica() {
        for entries in [[refused(put(1, 1)), inspect(&[(1, 1)])], [read(&[(1, 1)]), put(1, 1)]] {
            assert_eq!(rejection(no_phantoms(&in_turn(&entries))), Some("nothing was written"));
        }
    }

    #[test]
    fn replicas_must_answer_and_agree() {
        let verdict = |entries: &[Entry]| rejection(equal_replicas(&[(0, in_turn(entries))].into()));
        let full = inspect(&[(1, 1)]);
        assert_eq!(verdict(&[full.clone(), full.clone()]), None);
        assert_eq!(verdict(&[full.clone(), inspect(&[])]), Some("equal replicas"));
        assert_eq!(verdict(&[full.clone(), refused(full)]), Some("equal replicas"));
        assert_eq!(verdict(&[put(1, 1)]), Some("equal replicas"));
    }
}
