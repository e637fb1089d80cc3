//! Joins what all nodes have seen into one list of the hottest and the largest partitions.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bincode::{Decode, Encode};
use futures_util::StreamExt;
use gyre_query::system::{HotPartition, Skew};
use gyre_ring::Token;
use gyre_storage::{Store, TableId};
use tokio::time::Instant;

use super::sketch::{Counts, Tally, add, shown};
use crate::core::Core;
use crate::host::Priority;
use crate::link::{Answer, Control, Reply};
use crate::node::Node;

const PATIENCE: Duration = Duration::from_secs(5);
/// How many partitions a node tells of, and how many are listed, for each measure.
const TOLD: usize = 50;
const LISTED: usize = 10;
/// Less than so many samples, or than this part of all, may be chance.
const NOTABLE: (u32, f64) = (5, 0.002);

type Partition = (TableId, Token);

/// What one node has seen.
#[derive(Debug, Encode, Decode)]
pub(crate) struct Sightings {
    /// These and the tallies are for each second.
    total: Counts,
    hot: Vec<(Partition, Tally)>,
    /// With their keys and bytes.
    large: Vec<(Partition, Vec<u8>, u64)>,
}

fn join(tallies: &mut BTreeMap<Partition, Tally>, partition: Partition, more: &Tally, scale: f64) {
    let fresh = || Tally { key: more.key.clone(), counts: Counts::default(), samples: 0 };
    let tally = tallies.entry(partition).or_insert_with(fresh);
    add(&mut tally.counts, more.counts.map(|count| count * scale));
    tally.samples += more.samples;
}

/// Those that are among the first `count` by any measure.
fn heaviest(tallies: BTreeMap<Partition, Tally>, count: usize) -> BTreeMap<Partition, Tally> {
    let (mut all, mut kept) = (Vec::from_iter(tallies), BTreeMap::new());
    for measure in 0..Counts::default().len() {
        all.sort_by(|(_, a), (_, b)| b.counts[measure].total_cmp(&a.counts[measure]));
        kept.extend(all.iter().take(count).filter(|(_, tally)| tally.counts[measure] > 0.0).cloned());
    }
    kept
}

impl Node {
    pub(crate) async fn sightings(&self) -> Sightings {
        let tables: Vec<_> = self.view().metadata.schema.tables().map(|table| table.storage).collect();
        let find = move |store: &Store| {
            let of = |table| {
                store.largest_partitions(table).unwrap_or_default().into_iter().map(move |it| (table, it))
            };
            let found = tables.into_iter().flat_map(of);
            let mut large: Vec<_> =
                found.map(|(table, (key, bytes))| ((table, key.token), shown(&key.bytes), bytes)).collect();
            large.sort_by_key(|&(.., bytes)| std::cmp::Reverse(bytes));
            large.truncate(TOLD);
            large
        };
        let large = self.offload(Priority::Urgent, find).await;

        let (now, mut total, mut tallies) = (Instant::now(), Counts::default(), BTreeMap::new());
        let samples = self.watch.samples(now);
        let scale = 1.0 / (now - samples.periods[0].0).as_secs_f64().max(1.0);
        for (_, sketch) in &samples.periods {
            add(&mut total, sketch.total.map(|count| count * scale));
            sketch.tallies().for_each(|(partition, tally)| join(&mut tallies, partition, tally, scale));
        }
        drop(samples);
        Sightings { total, hot: heaviest(tallies, TOLD).into_iter().collect(), large }
    }
}

impl Core {
    /// What the nodes that are up answer, and the names of those that do not.
    pub(super) async fn poll(self: &Rc<Self>, control: Control) -> (Vec<Answer>, Vec<String>) {
        let metadata = self.node.view().metadata.clone();
        let (up, down): (Vec<_>, Vec<_>) =
            metadata.members.values().partition(|it| self.node.is_up(it.node.id));
        let (mut answers, mut unheard) =
            (Vec::new(), Vec::from_iter(down.iter().map(|member| member.name())));
        let mut replies = self.ask_each(up.into_iter(), &metadata, &control, PATIENCE);
        while let Some((member, reply)) = replies.next().await {
            match reply.and_then(Reply::into_answer) {
                Some(answer) => answers.push(answer),
                None => unheard.push(member.name()),
            }
        }
        (answers, unheard)
    }

    pub(crate) async fn skew(self: &Rc<Self>) -> Skew {
        let (answers, unheard) = self.poll(Control::Sightings).await;
        let (mut total, mut tallies, mut sizes) = (Counts::default(), BTreeMap::new(), BTreeMap::new());
        for answer in answers {
            let Answer::Sightings(Sightings { total: own, hot, large }) = answer else { continue };
            add(&mut total, own);
            hot.iter().for_each(|(partition, tally)| join(&mut tallies, *partition, tally, 1.0));
            // Replicas differ by what they have compacted. The largest is the one that hurts.
            for (partition, key, bytes) in large {
                let (most, _) = sizes.entry(partition).or_insert((0, key));
                *most = bytes.max(*most);
            }
        }
        let stands_out =
            |tally: &Tally| tally.counts.iter().zip(total).any(|(&own, all)| own > NOTABLE.1 * all);
        let notable = tallies.iter().filter(|(_, tally)| tally.samples >= NOTABLE.0 && stands_out(tally));
        let mut listed =
            heaviest(notable.map(|(&partition, tally)| (partition, tally.clone())).collect(), LISTED);
        let mut largest: Vec<_> = sizes.iter().collect();
        largest.sort_by_key(|(_, (bytes, _))| std::cmp::Reverse(bytes));
        for (partition, (_, key)) in largest.into_iter().take(LISTED) {
            let counts = tallies.get(partition).map(|tally| tally.counts).unwrap_or_default();
            listed.entry(*partition).or_insert(Tally { key: key.clone(), counts, samples: 0 });
        }

        let view = self.node.view();
        let tables: BTreeMap<_, _> = view.schema.tables().map(|table| (table.storage, table)).collect();
        let partitions = listed.into_iter().filter_map(|(partition @ (table, token), tally)| {
            let ([reads, writes, bytes], size) =
                (tally.counts, sizes.get(&partition).map(|(bytes, _)| *bytes));
            let share = (reads + writes) / (total[0] + total[1]).max(f64::MIN_POSITIVE);
            let table = (*tables.get(&table)?).clone();
            Some(HotPartition { table, stored_key: tally.key, token, reads, writes, bytes, share, size })
        });
        let mut partitions: Vec<_> = partitions.collect();
        partitions.sort_by(|a, b| b.share.total_cmp(&a.share).then(b.size.cmp(&a.size)));
        let [reads, writes, bytes] = total;
        Skew { reads, writes, bytes, partitions, unheard }
    }
}
