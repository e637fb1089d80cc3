//! Reads one shard at a time, and takes the partition keys off the front of its clustering keys.

use std::ops::RangeInclusive;

use gyre_ring::Token;
use gyre_storage::{Key, KeyBytes, Page, Position, Read, Scope, Slice};

use super::{Gather, Step};
use crate::error::Result;
use crate::schema::Table;
use crate::shard::splits::{Splits, join, ordered, take_key};

/// The least that is read at once if rows may be passed over.
const SPARSE_ROWS: u32 = 1024;

#[derive(Debug)]
pub(super) struct Scan<'p> {
    pub table: &'p Table,
    pub splits: &'p Splits,
    pub tokens: RangeInclusive<Token>,
    pub keys: Slice,
}

impl Scan<'_> {
    /// A place that is not in a partition has no key, and all of it stands as its clustering key.
    fn position(&self, stored: &[u8]) -> Position {
        let mut rest = stored;
        match take_key(self.table, &mut rest) {
            Ok(key) => Position { key, clustering: rest.into() },
            Err(_) => Position { clustering: stored.into(), ..Position::before(Token::MIN) },
        }
    }

    fn stored(&self, position: &Position) -> Result<KeyBytes> {
        match &position.key.bytes[..] {
            [] => Ok(position.clustering.clone()),
            key => Ok(join(&ordered(self.table, key)?, &position.clustering)),
        }
    }
}

impl Gather for Scan<'_> {
    fn start(&mut self, read: &Read) -> Result<Vec<Read>> {
        let (slice, rows) = match &read.scope {
            Scope::Partition(key) => {
                let prefix = ordered(self.table, &key.bytes)?;
                (
                    Slice { start: join(&prefix, &read.slice.start), end: join(&prefix, &read.slice.end) },
                    read.rows,
                )
            }
            Scope::Range { from, .. } => {
                let start = self.stored(from)?.max(self.keys.start.clone());
                let end = self.splits.end(self.splits.find(&start)).min(&self.keys.end).into();
                let is_dense = read.slice == Slice::all() && self.tokens == (Token::MIN..=Token::MAX);
                (Slice { start, end }, if is_dense { read.rows } else { read.rows.max(SPARSE_ROWS) })
            }
        };
        let scope = Scope::Partition(self.splits.key(self.splits.find(&slice.start)));
        Ok(vec![Read { scope, slice, rows, ..read.clone() }])
    }

    fn resume(&mut self, read: &Read, mut answers: Vec<(Read, Page)>, _: Vec<Read>) -> Result<Step> {
        let (own, page) = answers.pop().expect("it asked for one read");
        let (mut keys, mut rows): (Vec<Key>, Vec<_>) = Default::default();
        let mut prefix = None;
        for row in page.partitions().flat_map(|(_, it)| it.rows()).filter(|row| row.is_live(read.now)) {
            let mut rest = row.clustering;
            match prefix.and_then(|prefix| rest.strip_prefix(prefix)) {
                Some(clustering) => rest = clustering,
                None => keys.push(take_key(self.table, &mut rest)?),
            }
            prefix = Some(&row.clustering[..row.clustering.len() - rest.len()]);
            rows.push((keys.len() - 1, row.at(rest)));
        }
        let mut rows: Vec<_> = rows.into_iter().map(|(key, row)| (keys[key].as_ref(), row)).collect();
        let mut resume = page.resume.as_ref().map(|resume| &resume.clustering);
        if let Scope::Range { .. } = read.scope {
            rows.retain(|(key, row)| {
                self.tokens.contains(&key.token) && read.slice.bounds().contains(row.clustering)
            });
            resume = resume.or(Some(&own.slice.end).filter(|end| **end < self.keys.end));
        }
        Ok(Step::Done(Page::of_rows(&rows, resume.map(|resume| self.position(resume)))))
    }
}
