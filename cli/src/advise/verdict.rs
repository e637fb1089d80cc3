//! What to do about what the sample shows.

use std::cmp::Ordering;

use gyre_query::{Result, Type, to_text};
use serde::Serialize;

use super::load::{Cluster, Load, model};
use super::survey::{Partition, Survey, Timeless, millis};
use crate::terminal::counted;

/// How far above the mean the busiest node may be.
const UNEVEN: f64 = 1.25;
const SHARDS: u64 = 64;
const RANGES_OF_NODE: usize = 8;
const MOST_RANGES: usize = 1024;
/// What a window of the fastest growing partition should hold at most.
const WINDOW_BYTES: f64 = 10e6;
/// Fewer rows show no trend.
const SERIES_ROWS: u64 = 50;
const MINUTE: f64 = 60_000.0;
const DAY: f64 = 1440.0 * MINUTE;
const WINDOWS: [(&str, f64); 8] = [
    ("365d", 365.0 * DAY),
    ("30d", 30.0 * DAY),
    ("7d", 7.0 * DAY),
    ("1d", DAY),
    ("6h", 360.0 * MINUTE),
    ("1h", 60.0 * MINUTE),
    ("10m", 10.0 * MINUTE),
    ("1m", MINUTE),
];

#[derive(Default, Serialize)]
pub struct Verdict {
    pub advice: Vec<String>,
    /// The value of the table option.
    pub sharding: Option<String>,
    /// With that, if it changes where the writes of one moment go.
    pub sharded_load: Option<Load>,
}

pub fn reach(survey: &Survey, cluster: &Cluster, load: &Load, is_ordered: bool) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    if survey.overwritten() > 0 {
        verdict.advice.push(format!(
            "{} would overwrite an earlier one. Unless they are updates, add a column to the key that tells them apart.",
            counted(survey.overwritten(), "row")
        ));
    }
    if survey.keyless > 0 {
        verdict.advice.push(format!(
            "{} would need a value for each column of the key.",
            counted(survey.keyless, "row")
        ));
    }
    if is_ordered {
        by_range(survey, cluster, &mut verdict)?;
    } else {
        if load.busiest_to_mean > UNEVEN {
            by_salt(survey, cluster, load, &mut verdict)?;
        }
        by_time(survey, &mut verdict)?;
    }
    if verdict.advice.is_empty() {
        verdict.advice.push("This key fits the sample, and needs no sharding.".into());
    }
    Ok(verdict)
}

fn by_salt(survey: &Survey, cluster: &Cluster, load: &Load, verdict: &mut Verdict) -> Result<()> {
    let (writes, hash, key) = &survey.busiest[0];
    let percent = |writes: u64| format!("{:.1}%", 100.0 * writes as f64 / survey.writes as f64);
    if survey.partitions[hash].rows >= SHARDS {
        let sharding = format!("{{'by': 'salt', 'shards': {SHARDS}}}");
        let salted = cluster.salted(survey, &sharding)?;
        // It must take away at least half of the excess.
        if salted.busiest_to_mean <= UNEVEN.max((1.0 + load.busiest_to_mean) / 2.0) {
            verdict.advice.push(format!(
                "The partition {key} takes {} of the writes. Salt spreads its rows over the nodes; a read of many rows \
                 then asks every shard.",
                percent(*writes)
            ));
            (verdict.sharding, verdict.sharded_load) = (Some(sharding), Some(salted));
            return Ok(());
        }
    }
    let (row_writes, row) = &survey.hottest_row;
    verdict.advice.push(if *row_writes > 1 && row_writes * 2 >= *writes {
        format!(
            "The one row {row} takes {} of the writes, and no sharding can split a row. Add a column to the key, or set \
             a per_partition_rate_limit.",
            percent(*row_writes)
        )
    } else {
        format!(
            "With {} the load is uneven. Try a larger sample, or a partition key with more values.",
            counted(survey.partitions.len() as u64, "partition")
        )
    });
    Ok(())
}

fn by_time(survey: &Survey, verdict: &mut Verdict) -> Result<()> {
    let Some(column) = survey.key.columns.get(survey.key.partition) else { return Ok(()) };
    if let Some(timeless) = &survey.timeless {
        if let Timeless::Unclear(why) = timeless {
            verdict
                .advice
                .push(format!("Growth over time was not judged, because in {column}, {why} in --with."));
        }
        return Ok(());
    }
    // Partitions keep growing if most rows are in those that last for most of the sample's period.
    let periods = || survey.partitions.values().filter_map(|partition| partition.period);
    let (first, last) = periods().fold((i64::MAX, i64::MIN), |all, one| (all.0.min(one.0), all.1.max(one.1)));
    let length = |partition: &Partition| partition.period.map_or(0, |(first, last)| last.abs_diff(first));
    let keeps_growing = |it: &&Partition| it.rows >= SERIES_ROWS && length(it) > last.abs_diff(first) / 2;
    let growing = || survey.partitions.values().filter(keeps_growing);
    if growing().map(|partition| partition.rows).sum::<u64>() * 2 <= survey.rows.len() as u64 {
        return Ok(());
    }
    let pace =
        growing().map(|partition| partition.bytes as f64 / length(partition) as f64).fold(0.0, f64::max);
    let grows = format!(
        "Partitions keep growing with {column}, the fastest by {} a day",
        bytesize::ByteSize((pace * DAY) as u64)
    );
    if verdict.sharding.is_some() {
        verdict
            .advice
            .push(format!("{grows}. A table has one kind of sharding, so to bound them, give rows a TTL."));
        return Ok(());
    }
    let fitting = WINDOWS.iter().find(|(_, millis)| pace * millis <= WINDOW_BYTES);
    let (window, _) = fitting.unwrap_or(&WINDOWS[WINDOWS.len() - 1]);
    let sharding = format!("{{'by': 'time', 'window': '{window}'}}");
    model(&Type::Blob, &sharding)?;
    verdict.advice.push(format!(
        "{grows}, if the sample has all the rows of its period. Windows of time bound their size."
    ));
    verdict.sharding = Some(sharding);
    Ok(())
}

fn by_range(survey: &Survey, cluster: &Cluster, verdict: &mut Verdict) -> Result<()> {
    let column = &survey.key.columns[0];
    if survey.drawn.iter().all(|value| value.parse::<uuid::Uuid>().is_ok()) {
        verdict.advice.push(format!(
            "{column} holds UUIDs, whose ranges mean nothing. Begin the key with another column."
        ));
        return Ok(());
    }
    let (ty, keys) = in_order(survey)?;
    let ranges = (RANGES_OF_NODE * cluster.nodes).min(MOST_RANGES);
    let mut splits: Vec<&str> = (1..ranges).map(|range| &*keys[range * keys.len() / ranges]).collect();
    // The list could not hold these, and a split at the least key would make an empty range.
    splits.retain(|split| !split.contains(',') && split.trim() == *split && *split != keys[0]);
    splits.dedup();
    if splits.is_empty() {
        verdict.advice.push(format!("{column} has too few values to be split into ranges."));
        return Ok(());
    }
    let sharding = format!("{{'by': 'range', 'splits': '{}'}}", splits.join(",").replace('\'', "''"));
    verdict.sharded_load = Some(cluster.ranged(&ty, &keys, &sharding)?);
    verdict.sharding = Some(sharding);
    let kind = match ty {
        Type::Text => "text",
        Type::Timestamp => "times",
        _ => "numbers",
    };
    verdict.advice.push(format!(
        "These splits cut the sample into {} ranges by {column}, taken as {kind}. Keys beyond the last split, such as \
         ever later times, all go to one range.",
        splits.len() + 1
    ));
    Ok(())
}

/// The drawn keys, sorted and spelled as the type that fits them all. Equal values are spelled alike.
fn in_order(survey: &Survey) -> Result<(Type, Vec<String>)> {
    fn sorted<T>(keys: Option<Vec<T>>, order: impl Fn(&T, &T) -> Ordering) -> Option<Vec<T>> {
        keys.map(|mut keys| {
            keys.sort_by(order);
            keys
        })
    }
    let drawn = || survey.drawn.iter();
    // A code such as 007 is text.
    let whole = drawn().map(|key| key.parse::<i128>().ok().filter(|number| number.to_string() == *key));
    if let Some(numbers) = sorted(whole.collect(), i128::cmp) {
        return Ok((Type::Varint, numbers.iter().map(i128::to_string).collect()));
    }
    let real = drawn().map(|key| key.parse::<f64>().ok().filter(|number| number.is_finite()));
    if let Some(numbers) =
        sorted(real.collect(), f64::total_cmp).filter(|_| drawn().any(|key| key.contains('.')))
    {
        return Ok((Type::Double, numbers.iter().map(f64::to_string).collect()));
    }
    if let Some(times) = sorted(drawn().map(|key| millis(key, survey.options).ok()).collect(), i64::cmp) {
        // Midnight is left out, so that the splits also suit a column of dates.
        let spell =
            |time: &i64| Ok(to_text(&Type::Timestamp, &time.to_be_bytes())?.replace("T00:00:00.000Z", ""));
        return Ok((Type::Timestamp, times.iter().map(spell).collect::<Result<_>>()?));
    }
    let mut texts = survey.drawn.clone();
    texts.sort();
    Ok((Type::Text, texts))
}
