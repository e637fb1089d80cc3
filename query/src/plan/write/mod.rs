//! INSERT, UPDATE, DELETE and BATCH: from values to an [`Effect`].
//!
//! A request yields either its whole effect or an error, and exactly one change for
//! each partition. Whatever has no timestamp of its own shares one. Conditions and
//! counters need a read, which is left to the partition's owner; some changes to lists ask for one.

mod batch;
mod build;
mod check;
mod conditional;
mod document;
mod draft;
mod increment;
mod list;
mod operation;
mod run;
mod sharded;
mod windowed;

use std::sync::Arc;

use gyre_storage::{ColumnId, KeyRef, Mutation, Timestamp};
use smallvec::SmallVec;

pub use self::batch::batch;
use self::conditional::{Condition, Shape};
pub use self::conditional::{Conditional, Verdict};
use self::document::Document;
pub use self::increment::Increment;
pub use self::list::ListEdits;
use self::operation::Operation;
use self::run::Ending;
pub use self::sharded::{Listing, Notice};
pub use self::windowed::{Sweep, Windowed};
use super::Catalog;
use super::restrictions::Restrictions;
use crate::error::Result;
use crate::expression::{Environment, Expr, Needs, Resolver, Value};
use crate::schema::Table;
use crate::shard::Sharding;
use crate::syntax::ast::{self, BatchKind};
use crate::types::Type;

/// One mutation for each partition that a request changes. There may be none.
pub type Mutations<'p> = SmallVec<[(&'p Table, Mutation); 1]>;

/// What a request asks the cluster to do.
#[derive(Debug)]
pub enum Effect<'p> {
    /// Each mutation stands alone.
    Plain(Mutations<'p>),
    /// A logged batch over several partitions: in the end all must apply, or none.
    Logged(Mutations<'p>),
    /// One increment for each partition, and the deletions that came in the same batch.
    Counters {
        increments: Vec<(&'p Table, Increment)>,
        deletes: Mutations<'p>,
    },
    Conditional(&'p Table, Box<Conditional>),
    /// Becomes a plain or logged effect once lists have been read.
    ListEdits(Box<ListEdits<'p>>),
    /// Becomes any other once the directories of tables that are sharded by time have been seen to.
    Windowed(Box<Windowed<'p>>),
}

impl<'p> Effect<'p> {
    /// Visits each partition that it changes, with about the bytes of the change.
    #[inline]
    pub fn each_partition(&self, mut visit: impl FnMut(&'p Table, KeyRef, usize)) {
        let (mutations, increments, conditional) = match self {
            Self::Plain(mutations) | Self::Logged(mutations) => (&mutations[..], &[][..], None),
            Self::Counters { increments, deletes } => (&deletes[..], &increments[..], None),
            Self::Conditional(table, conditional) => (&[][..], &[][..], Some((table, conditional))),
            Self::ListEdits(edits) => return edits.output.each_partition(visit),
            Self::Windowed(windowed) => match &windowed.ending {
                Ending::Plain(_) => return windowed.output.each_partition(visit),
                Ending::Counters(increments) => (&windowed.output.mutations[..], &increments[..], None),
                Ending::Conditional(table, conditional) => (&[][..], &[][..], Some((table, conditional))),
            },
        };
        mutations.iter().for_each(|(table, it)| visit(table, it.key(), it.as_ref().bytes().len()));
        increments.iter().for_each(|(table, it)| visit(table, it.key().as_ref(), it.size()));
        conditional.into_iter().for_each(|(table, it)| visit(table, it.key().as_ref(), it.size()));
    }
}

/// The plan of an INSERT, UPDATE or DELETE, or of a BATCH of them.
#[derive(Debug)]
pub struct Write {
    statements: Vec<Modification>,
    documents: Vec<Document>,
    class: Class,
    batch_kind: Option<BatchKind>,
    batch_timestamp: Option<Expr>,
    needs: Needs,
}

/// What the statements of a request have in common.
#[derive(Debug)]
enum Class {
    /// Whether any statement adds to a list, and so needs the time for its places.
    Plain { lists: bool },
    /// All change tables of counters.
    Counters,
    /// All change one table, and some have conditions.
    Conditional(Arc<Shape>),
}

#[derive(Debug)]
struct Modification {
    table: Arc<Table>,
    sharding: Option<Box<Sharding>>,
    restrictions: Restrictions,
    action: Action,
    condition: Option<Condition>,
    timestamp: Option<Expr>,
    ttl: Option<Expr>,
}

#[derive(Debug)]
enum Action {
    /// The usual case: sets regular columns of one cell each, in order of id. Null deletes one.
    Set {
        cells: Vec<(ColumnId, Expr)>,
        marker: bool,
    },
    /// Any other changes to columns.
    Edit {
        operations: Vec<Operation>,
        marker: bool,
    },
    DeleteRows,
}

impl Write {
    pub(super) fn single<'a>(
        write: &ast::Write,
        catalog: &mut Catalog<'a>,
        resolver: &mut Resolver<'a>,
    ) -> Result<Self> {
        let mut documents = Vec::new();
        let statement = Modification::new(write, catalog, resolver, &mut documents)?;
        Self::new(vec![statement], documents, None, None, resolver)
    }

    fn new(
        statements: Vec<Modification>,
        documents: Vec<Document>,
        batch_kind: Option<BatchKind>,
        batch_timestamp: Option<Expr>,
        resolver: &mut Resolver,
    ) -> Result<Self> {
        let class = Class::of(statements.iter(), batch_kind, batch_timestamp.is_some())?;
        if let Class::Conditional(shape) = &class {
            resolver.size += shape.heap_size();
        }
        Ok(Self { statements, documents, class, batch_kind, batch_timestamp, needs: resolver.needs() })
    }

    /// `None` unless the text is a BATCH.
    pub fn batch_kind(&self) -> Option<BatchKind> {
        self.batch_kind
    }

    pub(super) fn partition_key_markers(&self) -> Option<Vec<u16>> {
        // The key alone does not tell which shard a row is in.
        self.statements.first().filter(|it| it.sharding.is_none())?.restrictions.partition_key_markers()
    }

    /// `timestamp` is the client's default, if it sent one.
    pub fn effect(
        &self,
        values: &[Value],
        timestamp: Option<Timestamp>,
        environment: &mut impl Environment,
    ) -> Result<Effect<'_>> {
        let mut run = |values: &[Value]| {
            run::run(&[(self, values)], &self.class, self.batch_kind, timestamp, environment)
        };
        self.needs.check(values)?;
        if self.documents.is_empty() { run(values) } else { run(&self.fields(values)?.after(values)) }
    }
}

fn timestamp_term(using: &ast::Using, resolver: &mut Resolver) -> Result<Option<Expr>> {
    using.timestamp.as_ref().map(|term| resolver.value(term, "[timestamp]", &Type::Bigint)).transpose()
}
