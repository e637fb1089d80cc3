//! A change to one partition, which becomes durable and visible all at once.

use bincode::de::Decoder;
use bincode::error::DecodeError;
use bincode::{Decode, Encode, impl_borrow_decode};

use super::{Bounds, Deletion, KeyRef, Partition, PartitionWriter, Piece, Pieces, merge};

/// An encoded change to one partition.
///
/// ```
/// # use gyre_storage::*;
/// let (key, timestamp) = (KeyRef::new(b"rex"), Timestamp(7));
/// let insert = Mutation::build(key, 64, None, |partition| {
///     let mut row = partition.row(&[], Some(Marker { timestamp, expiry: None }), None);
///     row.cell(Cell { column: ColumnId(1), path: None, timestamp, content: Content::Value(b"dog") });
/// });
/// let delete = Mutation::build(key, 32, Some(Deletion { timestamp, at: Seconds(0) }), |_| {});
/// // A deletion wins a tie.
/// assert_eq!(Mutation::merge(vec![insert, delete.clone()]), Some(delete));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Encode)]
pub struct Mutation(Vec<u8>);

impl<C> Decode<C> for Mutation {
    fn decode<D: Decoder<Context = C>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let bytes = Vec::decode(decoder)?;
        MutationRef::parse(&bytes).ok_or(DecodeError::Other("a mutation is malformed"))?;
        Ok(Self(bytes))
    }
}

impl_borrow_decode!(Mutation);

impl Mutation {
    /// `capacity` is a guess at the encoded size. What `content` writes must not be covered by
    /// the mutation's own deletions; to combine such changes, [merge](Self::merge) them.
    #[inline]
    pub fn build(
        key: KeyRef,
        capacity: usize,
        deletion: Option<Deletion>,
        content: impl FnOnce(&mut PartitionWriter),
    ) -> Self {
        Self::encode(key, capacity, |out| content(&mut PartitionWriter::new(out, deletion)))
    }

    #[inline]
    fn encode(key: KeyRef, capacity: usize, body: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut bytes = Vec::with_capacity(capacity);
        Piece::write(&mut bytes, key, Bounds::ALL, body);
        let mutation = Self(bytes);
        debug_assert!(MutationRef::parse(&mutation.0).is_some(), "rows and cells come in order");
        mutation
    }

    pub(crate) fn of(key: KeyRef, partition: Partition) -> Self {
        Self::encode(key, 0, |out| partition.encode(out))
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// Combines changes to the same partition. `None` if there are none.
    pub fn merge(mut mutations: Vec<Self>) -> Option<Self> {
        // In rounds, so that a batch of n rows costs n log n.
        while mutations.len() > 1 {
            let merge_group = |group: &[Self]| {
                let parts: Vec<_> = group.iter().map(|mutation| mutation.as_ref().partition()).collect();
                Self::encode(group[0].key(), 0, |out| merge(out, &parts))
            };
            mutations = mutations.chunks(4).map(merge_group).collect();
        }
        mutations.pop()
    }

    #[inline]
    pub fn key(&self) -> KeyRef<'_> {
        self.as_ref().key()
    }

    #[inline]
    pub fn as_ref(&self) -> MutationRef<'_> {
        MutationRef(&self.0)
    }
}

/// A borrowed [`Mutation`].
#[derive(Clone, Copy, Debug)]
pub struct MutationRef<'a>(pub(crate) &'a [u8]);

impl<'a> MutationRef<'a> {
    /// Checks bytes that come from outside.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut pieces = Pieces(bytes);
        (pieces.next()?.is_well_formed() && pieces.0.is_empty()).then_some(Self(bytes))
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn key(self) -> KeyRef<'a> {
        self.piece().key
    }

    #[inline]
    pub fn partition(self) -> Partition<'a> {
        self.piece().partition()
    }

    #[inline]
    pub(crate) fn piece(self) -> Piece<'a> {
        Pieces(self.0).next().expect("a mutation is one piece")
    }
}

impl From<MutationRef<'_>> for Mutation {
    fn from(mutation: MutationRef) -> Self {
        Self(mutation.0.to_vec())
    }
}
