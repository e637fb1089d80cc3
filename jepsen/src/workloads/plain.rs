//! Workloads of inserts, deletes and reads that need no agreement.

use super::{Request, Turn, Workload};
use crate::checkers::{Checked, each_partition, fresh_reads, no_phantoms};
use crate::history::{Fate, Op, Partitions};

/// A set that only grows: no element that was acknowledged, or read, is ever missing.
pub static SET: Workload = Workload::new("set", add, check);

/// One row that is overwritten and deleted: quorum reads never go back.
pub static MONOTONIC: Workload =
    Workload { purges: false, spread: 6, ..Workload::new("monotonic", overwrite, check) };

/// Rows that are written once and then deleted: none returns after its tombstone is purged.
pub static DELETES: Workload = Workload::new("deletes", insert_or_delete, check);

/// Writes at levels that often cannot be met: none that was refused is ever seen.
pub static REFUSALS: Workload =
    Workload::new("refusals", demand, |partitions| each_partition(partitions, no_phantoms));

fn check(partitions: &Partitions) -> Checked {
    each_partition(partitions, fresh_reads)
}

fn add(turn: &mut Turn) -> Request {
    if turn.dice.u8(..5) < 3 { turn.put(turn.number, "") } else { turn.read("QUORUM") }
}

fn overwrite(turn: &mut Turn) -> Request {
    match turn.dice.u8(..8) {
        0..3 => turn.put_stamped(0),
        3 => delete(turn, 0, 0, ""),
        _ => turn.read("QUORUM"),
    }
}

fn insert_or_delete(turn: &mut Turn) -> Request {
    // An insert with no answer may reach its node only after the purge, and is then a new write.
    let answered = turn.past.iter().filter(|entry| entry.is_write());
    let answered = answered.take_while(|entry| entry.fate() != Some(Fate::NoAnswer));
    let run: Vec<i64> = answered.filter_map(|entry| Some(entry.put()?.0)).collect();
    let single = turn.past.iter().filter(|entry| entry.fate() != Some(Fate::NoAnswer));
    let single: Vec<i64> = single.filter_map(|entry| Some(entry.put()?.0)).collect();
    match (turn.dice.u8(..10), turn.dice.choice(single), turn.dice.choice(run)) {
        (0..3, Some(item), _) => delete(turn, item, item, &format!(" AND item = {item}")),
        (3, _, Some(last)) => delete(turn, 0, last, &format!(" AND item <= {last}")),
        (4..6, ..) => turn.read("QUORUM"),
        _ => turn.put_stamped(turn.number),
    }
}

fn delete(&mut Turn { table, key, number, .. }: &mut Turn, first: i64, last: i64, items: &str) -> Request {
    let statement = format!("DELETE FROM {table} USING TIMESTAMP {number} WHERE key = {key}{items}");
    Request::write(Op::Delete { first, last, value: number }, statement)
}

fn demand(turn: &mut Turn) -> Request {
    let level = ["ONE", "QUORUM", "ALL", "ALL"][turn.dice.usize(..4)];
    match turn.dice.u8(..4) {
        0 => turn.read(level),
        1 => Request { level, ..turn.put(turn.number, " IF NOT EXISTS") },
        _ => Request { level, ..turn.put(turn.number, "") },
    }
}
