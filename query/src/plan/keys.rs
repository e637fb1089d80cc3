//! Turns restrictions and bound values into partition keys, slices and token ranges.
//!
//! Keys come in the order of their values, as Cassandra answers `IN`. Slices
//! rise and never overlap. A lookup by one short key allocates nothing.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use gyre_ring::Token;
use gyre_storage::{Key, KeyBytes, Slice};
use smallvec::{SmallVec, smallvec};

use super::predicate::Comparison;
use super::restrictions::{Bound, Choice, Restrictions, Span, Step};
use crate::error::{Result, invalid, require};
use crate::expression::Bindings;
use crate::limits;
use crate::schema::{Column, ColumnKind, Table, push_key_component};
use crate::syntax::ast::Operator;
use crate::types::order::{self, AFTER, Buffer};
use crate::types::wire;

/// Nearly always one.
pub(super) type Few<T> = SmallVec<[T; 1]>;

impl Restrictions {
    #[inline]
    pub(super) fn partition_keys(&self, table: &Table, bindings: &Bindings) -> Result<Few<Key>> {
        let mut keys = Few::new();
        product(&self.partition, table, bindings, |key| {
            require!(!key.is_empty(), "a partition key cannot be empty");
            keys.push(Key { token: Token::of(&key), bytes: KeyBytes(key) });
            Ok(())
        })?;
        Ok(keys)
    }

    /// The clustering keys, or their beginnings, that `=` and `IN` allow.
    #[inline]
    pub(super) fn prefixes(&self, table: &Table, bindings: &Bindings) -> Result<Few<Buffer>> {
        let mut prefixes = Few::new();
        product(&self.prefix, table, bindings, |prefix| {
            prefixes.push(prefix);
            Ok(())
        })?;
        Ok(prefixes)
    }

    /// Whether each prefix is a whole clustering key.
    #[inline]
    pub(super) fn names_rows(&self, table: &Table) -> bool {
        self.prefix_len() == table.clustering_key().len()
    }

    #[inline]
    pub(super) fn slices(&self, table: &Table, bindings: &Bindings) -> Result<Few<Slice>> {
        if !self.restricts_clustering() {
            return Ok(Few::from_buf([Slice::all()]));
        }
        let prefixes = self.prefixes(table, bindings)?;
        if self.names_rows(table) {
            return Ok(prefixes.iter().map(|clustering| Slice::row(clustering)).collect());
        }
        let mut ranges = Few::from_buf([Slice::all()]);
        for bound in &self.bounds {
            let allowed = bound.ranges(table, bindings)?;
            let overlaps =
                ranges.iter().flat_map(|a| allowed.iter().map(move |b| a.bounds().intersect(b.bounds())));
            ranges = overlaps.filter(|bounds| !bounds.is_empty()).map(|bounds| bounds.to_slice()).collect();
        }
        let range_bytes: usize = ranges.iter().map(|range| range.start.len() + range.end.len()).sum();
        let prefix_bytes: usize = prefixes.iter().map(Buffer::len).sum();
        check_product(
            prefixes.len() * ranges.len(),
            range_bytes * prefixes.len() + prefix_bytes * ranges.len(),
        )?;
        let within = |prefix, range: &Slice| Slice {
            start: join(prefix, &range.start),
            end: join(prefix, &range.end),
        };
        Ok(prefixes.iter().flat_map(|prefix| ranges.iter().map(move |range| within(prefix, range))).collect())
    }

    /// The tokens that the restrictions allow. The range may be empty.
    pub(super) fn token_range(&self, bindings: &Bindings) -> Result<RangeInclusive<Token>> {
        let (mut first, mut last) = (Token::MIN, Token::MAX);
        for (operator, value) in &self.tokens {
            let token = Token(i64::from_be_bytes(value.fixed(bindings, "the token")?));
            match operator {
                Operator::Greater => match token.successor() {
                    Some(next) => first = next,
                    None => return Ok(Token::MAX..=Token::MIN),
                },
                Operator::GreaterOrEqual => first = token,
                // The least token is also where the ring ends. Tools that split it rely on that.
                _ if token == Token::MIN => {}
                Operator::Less => last = Token(token.0 - 1),
                Operator::LessOrEqual => last = token,
                _ => (first, last) = (token, token),
            }
        }
        Ok(first..=last)
    }
}

#[inline]
fn join(prefix: &[u8], suffix: &[u8]) -> KeyBytes {
    let mut key = KeyBytes::from(prefix);
    key.0.extend_from_slice(suffix);
    key
}

#[inline]
pub(super) fn check_product(keys: usize, bytes: usize) -> Result<()> {
    require!(
        keys <= limits::IN_PRODUCT && bytes <= limits::IN_BYTES,
        "the IN lists multiply out to more than {} keys or {} MiB; split the statement",
        limits::IN_PRODUCT,
        limits::IN_BYTES >> 20
    );
    Ok(())
}

/// Emits every key that takes one choice from each step.
#[inline]
fn product(
    steps: &[Step],
    table: &Table,
    bindings: &Bindings,
    mut emit: impl FnMut(Buffer) -> Result<()>,
) -> Result<()> {
    let mut key = Buffer::new();
    for (index, Step { span, choice }) in steps.iter().enumerate() {
        let Choice::One(value) = choice else {
            return branch(key, &steps[index..], table, bindings)?.into_iter().try_for_each(emit);
        };
        span.append(&value.required(bindings, &table.columns[span.columns.start].name)?, table, &mut key)?;
    }
    emit(key)
}

fn branch(start: Buffer, steps: &[Step], table: &Table, bindings: &Bindings) -> Result<Vec<Buffer>> {
    let mut keys = vec![start];
    for step in steps {
        let pieces = step.pieces(table, bindings)?;
        let size = |buffers: &[Buffer]| buffers.iter().map(Buffer::len).sum::<usize>();
        check_product(keys.len() * pieces.len(), size(&keys) * pieces.len() + size(&pieces) * keys.len())?;
        keys = keys.iter().flat_map(|key| pieces.iter().map(|piece| join(key, piece).0)).collect();
        keys.iter().try_for_each(|key| step.span.check_size(key, &table.columns[step.span.columns.start]))?;
    }
    Ok(keys)
}

impl Step {
    /// What each of its distinct values adds to a key, in order.
    fn pieces(&self, table: &Table, bindings: &Bindings) -> Result<Vec<Buffer>> {
        let column = &table.columns[self.span.columns.start];
        let mut pieces = BTreeSet::new();
        let mut add = |value: &[u8]| {
            let (mut piece, mut rank) = (Buffer::new(), Buffer::new());
            self.span.append(value, table, &mut piece)?;
            if column.kind == ColumnKind::Partition {
                order::encode(&column.ty, value, false, &mut rank)?;
            }
            pieces.insert((rank, piece));
            check_product(pieces.len(), 0)
        };
        match &self.choice {
            Choice::One(value) => add(&value.required(bindings, &column.name)?)?,
            Choice::Any(values) => {
                values.iter().try_for_each(|value| add(&value.required(bindings, &column.name)?))?
            }
            Choice::List(list, ty) => {
                ty.each_item(&list.required(bindings, "the list after IN")?, |_, item| {
                    add(item.unwrap_or_default())
                })?;
            }
        }
        Ok(pieces.into_iter().map(|(_, piece)| piece).collect())
    }
}

impl Span {
    /// Visits each column with its part of `value`.
    #[inline]
    fn each(
        &self,
        mut value: &[u8],
        table: &Table,
        mut visit: impl FnMut(&Column, &[u8]) -> Result<()>,
    ) -> Result<()> {
        for column in &table.columns[self.columns.clone()] {
            let part = if self.tuple { wire::take_item(&mut value).ok().flatten() } else { Some(value) };
            visit(column, part.ok_or_else(|| invalid!("{} cannot be null", column.name))?)?;
        }
        Ok(())
    }

    #[inline]
    fn append(&self, value: &[u8], table: &Table, key: &mut Buffer) -> Result<()> {
        self.each(value, table, |column, value| match column.kind {
            ColumnKind::Partition => push_key_component(key, value, table.partition_key().len() > 1),
            _ => self.push_clustering(key, column, value),
        })
    }

    #[inline]
    fn push_clustering(&self, key: &mut Buffer, column: &Column, value: &[u8]) -> Result<()> {
        self.check_size(value, column)?;
        order::encode(&column.ty, value, column.is_descending(), key)?;
        self.check_size(key, column)
    }

    /// Checks a key that has grown as far as `column`.
    #[inline]
    fn check_size(&self, key: &[u8], column: &Column) -> Result<()> {
        let is_sought = self.of_read && column.kind != ColumnKind::Partition;
        let most = if is_sought { limits::SOUGHT_KEY_BYTES } else { limits::KEY_BYTES };
        require!(key.len() <= most, "{} makes the key longer than {most} bytes", column.name);
        Ok(())
    }
}

impl Bound {
    /// The key suffixes that satisfy it, rising.
    ///
    /// `(a, b) > (1, 2)` means `a > 1`, or `a = 1 AND b > 2`. Each case is one range of bytes.
    /// They join into one if the columns are all ascending or all descending.
    fn ranges(&self, table: &Table, bindings: &Bindings) -> Result<Few<Slice>> {
        let column = &table.columns[self.span.columns.start];
        let value = match self.value.evaluate(bindings)? {
            Some(value) => value,
            // As in Cassandra, null comes before a partition's first row, whichever way its rows are sorted.
            None if self.span.of_read && !self.span.tuple => {
                let is_start = self.comparison.is_lower_bound() != column.is_descending();
                return Ok(is_start.then(Slice::all).into_iter().collect());
            }
            None => return Err(invalid!("{} cannot be null", column.name)),
        };
        let mut cases: SmallVec<[Slice; 4]> = smallvec![];
        let mut key = Buffer::new();
        self.span.each(&value, table, |column, value| {
            let length = key.len();
            self.span.push_clustering(&mut key, column, value)?;
            let equal = &key[..length];
            cases.push(match self.comparison.is_lower_bound() != column.is_descending() {
                true => Slice { start: join(&key, &[AFTER]), end: join(equal, &[AFTER]) },
                false => Slice { start: equal.into(), end: key[..].into() },
            });
            Ok(())
        })?;
        if matches!(self.comparison, Comparison::LessOrEqual | Comparison::GreaterOrEqual) {
            cases.push(Slice { start: key[..].into(), end: join(&key, &[AFTER]) });
        }
        cases.sort_unstable_by(|a, b| a.start.cmp(&b.start));
        let mut ranges = Few::<Slice>::new();
        for case in cases {
            match ranges.last_mut() {
                Some(last) if last.end == case.start => last.end = case.end,
                _ => ranges.push(case),
            }
        }
        Ok(ranges)
    }
}
