//! The syntax tree. Names are folded to lower case unless they were quoted.

use std::borrow::Cow;

use crate::types::Type;

pub type Name<'a> = Cow<'a, str>;

#[derive(Debug)]
pub struct QualifiedName<'a> {
    pub keyspace: Option<Name<'a>>,
    pub name: Name<'a>,
}

#[derive(Debug)]
pub enum Statement<'a> {
    Select(Box<Select<'a>>),
    Write(Box<Write<'a>>),
    Batch(Box<Batch<'a>>),
    Definition(Box<Definition<'a>>),
    Use(Name<'a>),
    Describe(Description<'a>),
    /// A statement known only by its leading words; holds the feature's name.
    Other(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiteralKind {
    String,
    Integer,
    Float,
    Boolean,
    Hex,
    Uuid,
    Duration,
}

/// A value, or in a selection or relation also a column.
#[derive(Debug)]
pub enum Term<'a> {
    Null,
    /// A constant's text, without quotes. Its meaning depends on the type that receives it.
    Literal(LiteralKind, Cow<'a, str>),
    /// Markers are numbered in the order of the text.
    Marker {
        index: usize,
        name: Option<Name<'a>>,
    },
    Column(Name<'a>),
    /// A list or a vector.
    List(Vec<Term<'a>>),
    /// A set, or `{}`, which is also the empty map.
    Set(Vec<Term<'a>>),
    /// A map, or a user-defined value if the keys are names.
    Map(Vec<(Term<'a>, Term<'a>)>),
    /// A tuple, or one term in parentheses.
    Tuple(Vec<Term<'a>>),
    Call(QualifiedName<'a>, Vec<Term<'a>>),
    /// The argument of `count(*)`.
    Star,
    /// `(type) term`
    Hint(Type, Box<Term<'a>>),
    /// `CAST(term AS type)`
    Cast(Box<Term<'a>>, Type),
    Negate(Box<Term<'a>>),
    Arithmetic(Box<Term<'a>>, char, Box<Term<'a>>),
    /// `collection[key]`
    Element(Box<Term<'a>>, Box<Term<'a>>),
    /// `collection[from..to]`
    Slice(Box<Term<'a>>, Option<Box<Term<'a>>>, Option<Box<Term<'a>>>),
    /// `value.field`
    Field(Box<Term<'a>>, Name<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// The right side is a tuple of the values, or a marker for a list of them.
    In,
    NotEqual,
    Contains,
    ContainsKey,
    Like,
    IsNot,
    /// The right side is a tuple of the two ends.
    Between,
}

#[derive(Debug)]
pub struct Relation<'a> {
    pub left: Term<'a>,
    pub operator: Operator,
    pub right: Term<'a>,
}

#[derive(Debug)]
pub struct Selector<'a> {
    pub term: Term<'a>,
    pub alias: Option<Name<'a>>,
}

#[derive(Debug)]
pub struct Ordering<'a> {
    pub column: Name<'a>,
    pub descending: bool,
    /// `ANN OF vector`
    pub nearest_to: Option<Term<'a>>,
}

#[derive(Debug)]
pub struct Select<'a> {
    pub json: bool,
    pub distinct: bool,
    /// Empty for `*`.
    pub selectors: Vec<Selector<'a>>,
    pub table: QualifiedName<'a>,
    pub relations: Vec<Relation<'a>>,
    pub group_by: Vec<Term<'a>>,
    pub order_by: Vec<Ordering<'a>>,
    pub per_partition_limit: Option<Term<'a>>,
    pub limit: Option<Term<'a>>,
    pub allow_filtering: bool,
}

#[derive(Debug, Default)]
pub struct Using<'a> {
    pub timestamp: Option<Term<'a>>,
    pub ttl: Option<Term<'a>>,
}

#[derive(Debug)]
pub enum Condition<'a> {
    Exists,
    NotExists,
    Columns(Vec<Relation<'a>>),
}

#[derive(Debug)]
pub enum Change<'a> {
    Insert(Vec<Name<'a>>, Vec<Term<'a>>),
    /// The document, and whether columns that it leaves out are unset rather than null.
    InsertJson(Term<'a>, bool),
    /// Targets and their values. `c += x` is read as `c = c + x`.
    Update(Vec<(Term<'a>, Term<'a>)>),
    /// No targets means whole rows.
    Delete(Vec<Term<'a>>),
}

#[derive(Debug)]
pub struct Write<'a> {
    pub table: QualifiedName<'a>,
    pub change: Change<'a>,
    pub using: Using<'a>,
    pub relations: Vec<Relation<'a>>,
    pub condition: Option<Condition<'a>>,
}

/// The kind of a batch, whether it came as text or as a BATCH message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchKind {
    Logged,
    Unlogged,
    Counter,
}

#[derive(Debug)]
pub struct Batch<'a> {
    pub kind: BatchKind,
    pub using: Using<'a>,
    pub writes: Vec<Write<'a>>,
}

#[derive(Debug)]
pub struct ColumnDefinition<'a> {
    pub name: Name<'a>,
    pub ty: Type,
    pub is_static: bool,
    pub masked: bool,
}

#[derive(Debug)]
pub struct PrimaryKey<'a> {
    pub partition: Vec<Name<'a>>,
    pub clustering: Vec<Name<'a>>,
}

#[derive(Debug)]
pub struct Property<'a> {
    pub name: Name<'a>,
    pub value: Term<'a>,
    /// Where the name stands in the text.
    pub offset: usize,
}

#[derive(Debug, Default)]
pub struct Properties<'a> {
    pub options: Vec<Property<'a>>,
    pub clustering_order: Vec<Ordering<'a>>,
    pub compact_storage: bool,
}

#[derive(Debug)]
pub struct CreateTable<'a> {
    pub columns: Vec<ColumnDefinition<'a>>,
    /// Every `PRIMARY KEY` that was declared. A valid table has one.
    pub keys: Vec<PrimaryKey<'a>>,
    pub properties: Properties<'a>,
}

/// In each, `lenient` stands for the `IF [NOT] EXISTS` that concerns the columns.
#[derive(Debug)]
pub enum Alteration<'a> {
    Add { columns: Vec<ColumnDefinition<'a>>, lenient: bool },
    Drop { columns: Vec<Name<'a>>, lenient: bool, timestamp: Option<Term<'a>> },
    Rename { pairs: Vec<(Name<'a>, Name<'a>)>, lenient: bool },
    With(Properties<'a>),
    ChangeType,
    Mask,
    DropCompactStorage,
}

#[derive(Clone, Debug)]
pub enum TypeAction {
    Create(Vec<(String, Type)>),
    /// The flags are the `IF [NOT] EXISTS` that concerns the fields.
    Add(String, Type, bool),
    Rename(Vec<(String, String)>, bool),
    ChangeType,
    Drop,
}

#[derive(Debug)]
pub enum Action<'a> {
    CreateKeyspace(Name<'a>, Properties<'a>),
    AlterKeyspace(Name<'a>, Properties<'a>),
    DropKeyspace(Name<'a>),
    CreateTable(QualifiedName<'a>, CreateTable<'a>),
    AlterTable(QualifiedName<'a>, Alteration<'a>),
    DropTable(QualifiedName<'a>),
    Truncate(QualifiedName<'a>),
    Type(QualifiedName<'a>, TypeAction),
}

#[derive(Debug)]
pub struct Definition<'a> {
    pub action: Action<'a>,
    /// `IF EXISTS` or `IF NOT EXISTS`, whichever the action takes.
    pub lenient: bool,
}

/// A kind of thing that a keyspace holds.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Table,
    Type,
    Function,
    Aggregate,
}

#[derive(Debug)]
pub enum Description<'a> {
    Cluster,
    Keyspaces,
    /// `full` includes the system's keyspaces.
    Schema {
        full: bool,
    },
    /// `only` leaves out what it holds.
    Keyspace {
        name: Option<Name<'a>>,
        only: bool,
    },
    All(Kind),
    One(Kind, QualifiedName<'a>),
    /// A keyspace, or else a table.
    Named(QualifiedName<'a>),
}
