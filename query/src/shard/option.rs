//! The table option `sharding`.

use super::{Sharding, Splits, Windows};
use crate::error::{Error, Result, excerpt};
use crate::schema::Table;
use crate::types::calendar::DAY_MILLIS;
use crate::types::duration::Duration;
use crate::types::{Type, scalar};

pub(crate) const OPTION: &str = "sharding";
const MOST_SHARDS: u16 = 256;

impl Sharding {
    pub fn of(table: &Table) -> Option<Self> {
        Self::parse(table).expect("the option was checked when it was set")
    }

    fn parse(table: &Table) -> Result<Option<Self>> {
        let Some(mut map) = table.text_map(OPTION) else { return Ok(None) };
        let by = map.remove("by").unwrap_or_default().to_ascii_lowercase();
        let (name, example) = match by.as_str() {
            "salt" => ("shards", "16"),
            "time" => ("window", "'1d'"),
            "range" => ("splits", "'g,n,t'"),
            _ => return Err(refusal("needs a 'by' of 'salt', 'time' or 'range'")),
        };
        let Some(value) = map.remove(name).filter(|_| map.is_empty()) else {
            return Err(refusal(format!(
                "by {by} takes just '{name}', as in {{'by': '{by}', '{name}': {example}}}"
            )));
        };
        Ok(Some(match (by.as_str(), table.clustering_key().first()) {
            ("range", _) => Self::Range(Splits::new(table, &value)?),
            (_, None) => {
                return Err(refusal(format!(
                    "by {by} splits the rows of a partition, and without clustering columns there is only one"
                )));
            }
            ("time", Some(column)) => Self::Time(Windows::new(column, window_millis(&value)?)?),
            _ => Self::Salt(
                value.parse().ok().filter(|shards| (2..=MOST_SHARDS).contains(shards)).ok_or_else(|| {
                    refusal(format!(
                        "by salt needs from 2 to {MOST_SHARDS} 'shards', not {}",
                        excerpt(&value)
                    ))
                })?,
            ),
        }))
    }
}

fn refusal(rule: impl std::fmt::Display) -> Error {
    Error::Config(format!("sharding {rule}"))
}

/// Months differ in length, so a window has none.
fn window_millis(text: &str) -> Result<i64> {
    let duration = scalar::parse(&Type::Duration, text).and_then(|bytes| Duration::decode(&bytes));
    match duration {
        Ok(Duration([0, days @ 0..=36_500, nanos @ 0..=i64::MAX]))
            if nanos % 1_000_000_000 == 0 && (days, nanos) != (0, 0) =>
        {
            Ok(days * DAY_MILLIS + nanos / 1_000_000)
        }
        _ => Err(refusal(format!(
            "by time needs a 'window' in weeks, days, hours, minutes or seconds, such as '1d' or '6h', not '{}'",
            excerpt(text)
        ))),
    }
}

/// Checks a table as it is created, or as `old` is altered into it.
pub(crate) fn check(table: &Table, old: Option<&Table>) -> Result<()> {
    if old.is_some_and(|old| old.text_map(OPTION) != table.text_map(OPTION)) {
        return Err(refusal(format!(
            "decides where the rows of {table} are, so it cannot change; copy them into a new table"
        )));
    }
    match (Sharding::parse(table)?, table.columns.iter().find(|column| column.is_static())) {
        (Some(_), Some(column)) => Err(Error::Invalid(format!(
            "a sharded table cannot have the static column {}: no shard holds a partition by itself and whole. \
             Keep it in another table",
            column.name
        ))),
        _ => Ok(()),
    }
}
