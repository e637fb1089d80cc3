//! A register that is changed only by compare-and-set, and read at `SERIAL`.

use super::{Request, Turn, Workload, insert};
use crate::checkers::{each_partition, linearizable, register_value};
use crate::history::Op;

pub static REGISTER: Workload = Workload {
    spread: 2,
    level: "SERIAL",
    ..Workload::new("register", next, |partitions| each_partition(partitions, linearizable))
};

fn next(turn: &mut Turn) -> Request {
    if turn.dice.u8(..5) < 2 {
        return turn.read("SERIAL");
    }
    let Turn { table, key, number, .. } = *turn;
    let known = turn.past.iter().filter_map(|entry| Some((entry.ended, register_value(entry)?)));
    let from = known.max().and_then(|(_, value)| value);
    let row = format!("WHERE key = {key} AND item = 0");
    let (to, statement) = match from {
        None => (Some(number), insert(table, key, 0, number) + " IF NOT EXISTS"),
        Some(from) if turn.dice.u8(..6) == 0 => {
            (None, format!("DELETE FROM {table} {row} IF value = {from}"))
        }
        Some(from) => (Some(number), format!("UPDATE {table} SET value = {number} {row} IF value = {from}")),
    };
    Request::write(Op::Swap { from, to }, statement)
}
