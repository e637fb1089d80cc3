//! Which filters a table that is sharded by range answers from the order of its keys.

use gyre_storage::{Bounds, KeyBytes, Slice};

use crate::expression::{Expr, Input};
use crate::plan::filter::Filter;
use crate::plan::predicate::{Comparison, Part, Test};

/// The column of the partition key that a filter compares as a whole.
fn key_column(filter: &Filter) -> Option<usize> {
    match filter.subject {
        Expr::Input(Input::Partition(column)) if filter.predicate.is_whole() => Some(column),
        _ => None,
    }
}

/// Whether the filters fix leading columns of the partition key and bound the next, and do no more.
pub(super) fn are_one_stretch(filters: &[Filter]) -> bool {
    let is_fixed =
        |column| filters.iter().any(|it| key_column(it) == Some(column) && it.predicate.is_equality());
    filters.iter().all(|filter| {
        key_column(filter).is_some_and(|column| {
            (0..column).all(is_fixed) && (is_fixed(column) || filter.predicate.is_range())
        })
    })
}

/// Bounds the partition keys that pass, in their encoding for order.
pub(super) fn stretch(tests: &[(&Filter, Test)]) -> Slice {
    let (mut prefix, mut stretch) = (Vec::new(), Slice::all());
    for column in 0.. {
        let own = tests
            .iter()
            .filter(|(it, test)| key_column(it) == Some(column) && matches!(test.part, Part::Whole));
        let mut fixed = None;
        for (_, Test { comparison, values, .. }) in own {
            let (Some(least), Some(greatest)) =
                (values.iter().flatten().min(), values.iter().flatten().max())
            else {
                return Slice { start: KeyBytes::default(), end: KeyBytes::default() };
            };
            let (before, after) = (&least[..], [greatest, Bounds::END].concat());
            let (start, end) = match comparison {
                Comparison::Equal | Comparison::Prefix => (before, &after[..]),
                Comparison::Less => (Bounds::START, before),
                Comparison::LessOrEqual => (Bounds::START, &after[..]),
                Comparison::Greater => (&after[..], Bounds::END),
                Comparison::GreaterOrEqual => (before, Bounds::END),
                Comparison::NotEqual => (Bounds::START, Bounds::END),
            };
            let (start, end) = ([&prefix, start].concat(), [&prefix, end].concat());
            stretch = stretch.bounds().intersect(Bounds { start: &start, end: &end }).to_slice();
            fixed = fixed.or(Some(least).filter(|_| *comparison == Comparison::Equal && least == greatest));
        }
        let Some(value) = fixed else { break };
        prefix.extend_from_slice(value);
    }
    stretch
}
