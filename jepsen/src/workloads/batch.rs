//! Logged batches that put one item into several partitions: in the end all have it, or none.

use super::{Request, Turn, Workload, insert};
use crate::checkers::{Checked, Violation, each_partition, equal_replicas, fresh_reads};
use crate::history::{Entry, Op, Partitions};

const WIDTH: i64 = 3;

pub static BATCH: Workload = Workload { width: WIDTH, settled, ..Workload::new("batch", next, check) };

fn next(turn: &mut Turn) -> Request {
    if turn.dice.u8(..4) == 0 {
        return turn.read("QUORUM");
    }
    let Turn { table, key, number, .. } = *turn;
    let inserts: Vec<_> = (key..key + WIDTH).map(|key| insert(table, key, number, number)).collect();
    Request::write(
        Op::Put { item: number, value: number },
        format!("BEGIN BATCH {}; APPLY BATCH", inserts.join("; ")),
    )
}

fn check(partitions: &Partitions) -> Checked {
    let mut parts = Partitions::new();
    for entry in partitions.values().flatten() {
        let width = if entry.is_write() { WIDTH } else { 1 };
        (entry.key..entry.key + width).for_each(|key| parts.entry(key).or_default().push(entry.clone()));
    }
    parts.values_mut().for_each(|entries| entries.sort_by_key(|entry| entry.began));
    each_partition(&parts, fresh_reads)
}

fn settled(partitions: &Partitions) -> Checked {
    equal_replicas(partitions)?;
    for batch in partitions.values().flatten() {
        let Some((item, _)) = batch.put() else { continue };
        let touched = partitions.range(batch.key..batch.key + WIDTH).flat_map(|(_, entries)| entries);
        let replicas: Vec<&Entry> = touched.filter(|entry| entry.op == Op::Inspect).collect();
        let has_it = |replica: &&Entry| replica.rows().is_some_and(|rows| rows.contains_key(&item));
        if replicas.iter().any(has_it) && !replicas.iter().all(has_it) {
            let problem = format!("only some partitions have item {item}");
            return Err(Violation::new("whole batches", problem, [batch].into_iter().chain(replicas)));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::scripts::*;

    fn history(batch: Entry, look: fn(&[(i64, i64)]) -> Entry, shown: [bool; 3]) -> Partitions {
        let looks = shown.map(|has_it| look(if has_it { &[(7, 7)] } else { &[] }));
        let entries = in_turn(&[&[batch][..], &looks].concat());
        let mut partitions = Partitions::new();
        for (key, entry) in [0, 0, 1, 2].into_iter().zip(entries) {
            partitions.entry(key).or_default().push(Entry { key, ..entry });
        }
        partitions
    }

    #[test]
    fn it_rejects_part_of_a_batch() {
        let in_the_end = |shown| rejection(settled(&history(unsure(put(7, 7)), inspect, shown)));
        assert_eq!([[true; 3], [false; 3]].map(in_the_end), [None; 2]);
        assert_eq!(in_the_end([true, true, false]), Some("whole batches"));

        let acknowledged = |shown| rejection(check(&history(put(7, 7), read, shown)));
        assert_eq!([[true; 3], [true, false, true]].map(acknowledged), [None, Some("fresh reads")]);
    }
}
