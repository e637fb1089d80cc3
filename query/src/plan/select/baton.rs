//! Hands a query under way to another node, and takes it back.
//!
//! A query that returns far less than it reads had better run where its rows are. Its whole state
//! travels, so the result is what it would have been had it stayed: even a sum of floats is added
//! in the same order. Whoever carries it on must still resume it with merged pages.

use bincode::{Decode, Encode};
use gyre_ring::Token;
use gyre_storage::{Read, Timestamp};

use super::sieve::SieveState;
use super::{Query, Select, SelectOptions};
use crate::error::{Result, require};
use crate::expression::{Environment, Value};

/// Where a query stands.
#[derive(Debug, Encode, Decode)]
pub struct Baton {
    /// When the query began.
    micros: i64,
    part: u32,
    reads: Vec<Read>,
    sieve: Option<SieveState>,
    /// The rows and the bytes of the result so far.
    taken: u64,
    bytes: u64,
    /// The end of those bytes, as far as the receiver lacks them.
    rows: Vec<u8>,
    paging_state: Option<Vec<u8>>,
}

impl Baton {
    /// Roughly its bytes.
    pub fn size(&self) -> usize {
        self.rows.len() + self.sieve.as_ref().map_or(0, SieveState::size)
    }
}

/// The time of the first node. A query that needs more of its node does not travel.
struct Start(i64);

impl Environment for Start {
    fn now_micros(&mut self) -> i64 {
        self.0
    }

    fn stamp(&mut self, _: &[Token]) -> Timestamp {
        Timestamp(self.0)
    }

    fn random(&mut self) -> u128 {
        0
    }
}

impl Select {
    /// Keeps the statement's text, if its queries may travel.
    pub(in crate::plan) fn with_text(mut self, text: &str) -> Self {
        let reduces = self.counts > 0
            || self.grouping.is_some()
            || self.distinct
            || self.per_partition_limit.is_some()
            || !self.filters.is_empty();
        self.text = (reduces && !self.needs.random && self.sharding.is_none()).then(|| text.into());
        self
    }

    /// Carries on another node's query of the same statement, values and options.
    pub fn carry<'p>(
        &'p self,
        values: &'p [Value<'p>],
        options: &SelectOptions,
        baton: Baton,
    ) -> Result<Query<'p>> {
        let mut query = self.start(values, options, &mut Start(baton.micros))?;
        query.take(baton).map(|()| query)
    }
}

impl<'p> Query<'p> {
    /// The statement's text and the query's state, if another node may run its next read.
    pub fn hand_over(&self) -> Option<(&'p str, Baton)> {
        let text = self.plan.text.as_deref().filter(|_| self.reads.len() == 1 && !self.sink.is_sort())?;
        Some((text, self.baton().ok()?))
    }

    /// The state of a query that was [carried](Select::carry), with the rows that it has found.
    pub fn hand_back(self) -> Result<Baton> {
        Ok(Baton { rows: self.sink.rows().into(), ..self.baton()? })
    }

    /// Goes on from where another node has left it.
    pub fn take(&mut self, baton: Baton) -> Result<()> {
        let Baton { part, reads, sieve, taken, bytes, rows, paging_state, .. } = baton;
        require!(sieve.is_some() == self.sieve.is_some(), "another node has planned this query differently");
        if let Some((sieve, state)) = self.sieve.as_mut().zip(sieve) {
            sieve.restore(state)?;
        }
        // What was read ahead is in order only behind the part that it waited for.
        if part as usize != self.part || reads.is_empty() {
            self.waiting.clear();
        }
        (self.part, self.reads, self.paging_state) = (part as usize, reads.into(), paging_state);
        self.sink.catch_up(taken, bytes as usize, &rows)
    }

    fn baton(&self) -> Result<Baton> {
        Ok(Baton {
            micros: self.moment.micros(),
            part: self.part as u32,
            reads: self.reads.to_vec(),
            sieve: self.sieve.as_ref().map(|sieve| sieve.state()).transpose()?,
            taken: self.sink.taken(),
            bytes: self.sink.bytes() as u64,
            rows: Vec::new(),
            paging_state: self.paging_state.clone(),
        })
    }
}
