//! A cluster that refuses everything breaks no other promise, so a run must show that it did work.

use super::{Checked, Violation};
use crate::history::{Entry, History, Moment};

/// One request in so many must have been answered during the faults.
const SHARE: usize = 6;
const LEAST: usize = 30;

/// Enough was answered before `healed`. Since then, each workload has had a write acknowledged, and each
/// partition has been read.
pub fn progress(history: &History, healed: Moment) -> Checked {
    let faulty = history.entries().map(|(_, entry)| entry).filter(|entry| entry.began < healed);
    let (answered, failed): (Vec<&Entry>, Vec<&Entry>) = faulty.partition(|entry| entry.fate().is_none());
    let (count, all) = (answered.len(), answered.len() + failed.len());
    if count < LEAST.max(all / SHARE) {
        let problem = format!("only {count} of {all} requests were answered");
        return Err(Violation::new("progress", problem, failed.into_iter().take(20)));
    }
    for (name, partitions) in &history.workloads {
        let since = || partitions.values().flatten().filter(|entry| entry.began > healed);
        if !since().any(|entry| entry.is_write() && entry.is_done()) {
            let problem = format!("no write of {name} was acknowledged after healing");
            return Err(Violation::new("progress", problem, since().filter(|entry| entry.is_write())));
        }
        let mut last_reads = partitions.values().filter_map(|entries| entries.last());
        if let Some(failed) = last_reads.find(|entry| entry.rows().is_none() || entry.began < healed) {
            return Err(Violation::new("progress", "a partition was not read in the end".into(), [failed]));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkers::scripts::*;

    fn allows(answered: usize, failed: usize, end: [Entry; 2]) -> bool {
        let faulty = [vec![read(&[]); answered], vec![refused(read(&[])); failed]].concat();
        let entries = in_turn(&[&faulty[..], &end].concat());
        let healed = entries[faulty.len() - 1].ended;
        progress(&History { workloads: [("set", [(0, entries)].into())].into(), events: vec![] }, healed)
            .is_ok()
    }

    #[test]
    fn it_rejects_a_run_that_did_little_or_did_not_recover() {
        let recovery = || [put(1, 1), read(&[(1, 1)])];
        assert!(allows(40, 40, recovery()));
        assert!(!allows(10, 0, recovery()));
        assert!(!allows(40, 400, recovery()));
        assert!(!allows(40, 0, [unsure(put(1, 1)), read(&[])]));
        assert!(!allows(40, 0, [put(1, 1), refused(read(&[]))]));
    }
}
