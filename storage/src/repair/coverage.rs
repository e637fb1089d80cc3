//! Which files a repair has covered, for each token.

use bincode::{Decode, Encode};
use gyre_ring::Token;

use crate::file::TableFile;
use crate::{Seconds, TokenRange};

/// Every replica has synced what the files of this generation and earlier ones hold. 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Repaired {
    pub generation: u64,
    pub at: Seconds,
    /// Until this time, which is the same on all replicas, it is as if only `earlier` were covered.
    pub from: Seconds,
    pub earlier: u64,
}

impl Repaired {
    pub fn generation_at(self, now: Seconds) -> u64 {
        if now >= self.from { self.generation } else { self.earlier }
    }
}

/// Each step holds from its token up to the next step. Before the first, nothing is covered.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Coverage(Vec<(Token, Repaired)>);

impl Coverage {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn at(&self, token: Token) -> Repaired {
        self.0[..self.step_after(token)].last().map(|&(_, repaired)| repaired).unwrap_or_default()
    }

    fn step_after(&self, token: Token) -> usize {
        self.0.partition_point(|&(first, _)| first <= token)
    }

    pub(crate) fn over(&self, range: &TokenRange) -> impl Iterator<Item = Repaired> + use<'_> {
        let within = &self.0[self.step_after(*range.start())..self.step_after(*range.end())];
        [self.at(*range.start())].into_iter().chain(within.iter().map(|&(_, repaired)| repaired))
    }

    pub(crate) fn least_over(&self, range: &TokenRange) -> u64 {
        self.over(range).map(|repaired| repaired.generation).min().unwrap_or(0)
    }

    pub(crate) fn covers(&self, file: &TableFile) -> bool {
        file.generation() <= self.least_over(&file.span())
    }

    #[must_use]
    pub(crate) fn changed(&self, ranges: &[TokenRange], change: impl Fn(Repaired) -> Repaired) -> Self {
        let edges = ranges.iter().flat_map(|range| [Some(*range.start()), range.end().successor()]).flatten();
        let mut edges: Vec<Token> = edges.chain(self.0.iter().map(|&(first, _)| first)).collect();
        edges.sort_unstable();
        let mut steps: Vec<(Token, Repaired)> = Vec::new();
        for edge in edges {
            let range = ranges.get(ranges.partition_point(|range| *range.end() < edge));
            let before = self.at(edge);
            let now = if range.is_some_and(|range| range.contains(&edge)) { change(before) } else { before };
            if now != steps.last().map(|&(_, last)| last).unwrap_or_default() {
                steps.push((edge, now));
            }
        }
        Self(steps)
    }

    #[must_use]
    pub(crate) fn set(&self, ranges: &[TokenRange], generation: u64) -> Self {
        self.changed(ranges, |_| Repaired { generation, ..Repaired::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_an_array() {
        let dice = &mut fastrand::Rng::with_seed(1);
        let (mut coverage, mut array) = (Coverage::default(), [0; 20]);
        for _ in 0..500 {
            let (first, generation) = (dice.usize(..20), dice.u64(..4));
            let last = dice.usize(first..20);
            let range = Token(first as i64)..=Token(last as i64);
            assert_eq!(coverage.least_over(&range), *array[first..=last].iter().min().unwrap());
            coverage = coverage.set(&[range], generation);
            array[first..=last].fill(generation);
            assert!((0..20).all(|token| coverage.at(Token(token)).generation == array[token as usize]));
            assert!(coverage.0.windows(2).all(|pair| pair[0].1 != pair[1].1));
        }
    }
}
