//! Transfers between the accounts of one partition, each a conditional batch that leaves a receipt.
//!
//! Accounts are the items below 0, and one that has no row yet holds its opening balance. A receipt
//! is an item above 0, whose value tells who paid whom how much.

use super::{Request, Turn, Workload, insert};
use crate::checkers::{Checked, Violation, each_partition, fresh_reads};
use crate::history::{Entry, Op, Outcome, Rows};

const ACCOUNTS: [i64; 4] = [-1, -2, -3, -4];
const OPENING: i64 = 100;

pub static BANK: Workload = Workload {
    spread: 2,
    level: "SERIAL",
    ..Workload::new("bank", next, |partitions| each_partition(partitions, check))
};

#[derive(Clone, Copy)]
struct Transfer {
    from: i64,
    to: i64,
    amount: i64,
}

impl Transfer {
    fn receipt(self) -> i64 {
        self.amount * 100 - self.from * 10 - self.to
    }

    fn of(receipt: i64) -> Self {
        Self { from: -(receipt / 10 % 10), to: -(receipt % 10), amount: receipt / 100 }
    }
}

/// The rows of the accounts, once the transfers with these receipts are made.
fn accounts<'a>(receipts: impl IntoIterator<Item = &'a i64>) -> Rows {
    let mut accounts = Rows::new();
    for Transfer { from, to, amount } in receipts.into_iter().copied().map(Transfer::of) {
        *accounts.entry(from).or_insert(OPENING) -= amount;
        *accounts.entry(to).or_insert(OPENING) += amount;
    }
    accounts
}

fn next(turn: &mut Turn) -> Request {
    let Turn { table, key, number, .. } = *turn;
    let mut receipts = Rows::new();
    for entry in turn.past.iter().filter(|entry| entry.is_done()) {
        receipts.extend(entry.put());
        receipts.extend(entry.rows().into_iter().flat_map(|rows| rows.range(0..)));
    }
    let (known, mut order) = (accounts(receipts.values()), ACCOUNTS);
    turn.dice.shuffle(&mut order);
    let balance = |account| known.get(&account).copied().unwrap_or(OPENING);
    if turn.dice.u8(..3) == 0 || balance(order[0]) <= 0 {
        return turn.read("SERIAL");
    }
    let transfer = Transfer { from: order[0], to: order[1], amount: turn.dice.i64(1..=balance(order[0])) };
    let update = |account, change: i64| {
        let (before, after) =
            (known.get(&account).map_or("null".into(), i64::to_string), balance(account) + change);
        format!(
            "UPDATE {table} SET value = {after} WHERE key = {key} AND item = {account} IF value = {before}"
        )
    };
    let (debit, credit) = (update(transfer.from, -transfer.amount), update(transfer.to, transfer.amount));
    let receipt = insert(table, key, number, transfer.receipt());
    Request::write(
        Op::Put { item: number, value: transfer.receipt() },
        format!("BEGIN BATCH {debit}; {credit}; {receipt}; APPLY BATCH"),
    )
}

fn check(entries: &[Entry]) -> Checked {
    let mut receipts_only = entries.to_vec();
    for (entry, stripped) in entries.iter().zip(&mut receipts_only) {
        let Some(mut balances) = entry.rows().cloned() else { continue };
        let receipts = balances.split_off(&0);
        let due = accounts(receipts.values());
        if entry.op == Op::Read && (balances != due || balances.values().any(|&balance| balance < 0)) {
            let problem = format!("the balances are {balances:?}, and by the receipts {due:?}");
            let earlier = entries.iter().filter(|other| other.began < entry.ended);
            return Err(Violation::new("balances", problem, earlier));
        }
        stripped.outcome = Outcome::Done(receipts);
    }
    fresh_reads(&receipts_only)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::scripts::*;

    #[test]
    fn it_rejects_half_transfers_overdrafts_and_lost_ones() {
        let pay = Transfer { from: -1, to: -2, amount: 60 }.receipt();
        let after = |puts: &[Entry], rows: &[_]| rejection(check(&in_turn(&[puts, &[read(rows)]].concat())));
        let (once, twice) = ([put(1, pay)], [put(1, pay), put(2, pay)]);
        assert_eq!(after(&once, &[(-1, 40), (-2, 160), (1, pay)]), None);
        assert_eq!(after(&once, &[(-1, 40), (1, pay)]), Some("balances"));
        assert_eq!(after(&twice, &[(-1, 40), (-2, 160), (1, pay), (2, pay)]), Some("balances"));
        assert_eq!(after(&twice, &[(-1, -20), (-2, 220), (1, pay), (2, pay)]), Some("balances"));
        assert_eq!(after(&once, &[]), Some("fresh reads"));
    }
}
