//! One epoch, worked out into what requests are routed by.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use gyre_query::system::{ClusterView, NodeView};
use gyre_query::{Schema, Table};
use gyre_ring::change::{Move, moves};
use gyre_ring::{HostId, NodeIndex, Placement, Replication, Ring, Token};
use gyre_storage::{TableId, TokenRange};

use super::{Member, Metadata};
use crate::clock::Turn;
use crate::config::Addresses;
use crate::movement::Step;
use crate::node::Node;
use crate::planted::Fault;

/// Where each node keeps the records of logged batches. It is on no ring.
pub(crate) const BATCHES: TableId = TableId(0);
const VOTES: u64 = 1 << 40;

/// Where the replicas of a table keep their votes on its partitions.
#[inline]
pub(crate) fn votes_of(table: TableId) -> TableId {
    TableId(table.0 | VOTES)
}

pub(crate) struct View {
    pub metadata: Arc<Metadata>,
    /// As drivers are shown it: with the replication that reads use.
    pub schema: Schema,
    pub schema_version: u128,
    /// By [`gyre_query::Table::id`].
    pub tables: BTreeMap<u128, TableRoute>,
    /// For reads and for writes, by the same ids, of the tables that have either.
    pub rate_limits: BTreeMap<u128, [Option<NonZeroU32>; 2]>,
    /// The same ids, by storage.
    stored: BTreeMap<TableId, u128>,
    /// `None` if this node is not a member.
    pub me: Option<NodeIndex>,
    pub datacenter: String,
    pub turn: Turn,
    /// The old ring, and the new one while there is a change. They share their indices.
    rings: Vec<Ring>,
    /// Whether reads use the new ring.
    pub switched: bool,
    /// One for each kind of replication that some table has.
    spreads: Vec<Arc<Spread>>,
}

/// A keyspace's replication in one ring.
pub(crate) struct Layout {
    pub replication: Replication,
    pub placement: Placement,
}

/// How the tables that are replicated alike lie on the ring, or on both.
pub(crate) struct Spread {
    /// That of the ring which reads use comes first.
    pub layouts: Vec<Layout>,
    switched: bool,
    moves: OnceLock<Vec<Move>>,
}

pub(crate) struct TableRoute {
    pub storage: TableId,
    pub spread: Arc<Spread>,
}

impl Spread {
    pub fn old(&self) -> &Layout {
        &self.layouts[usize::from(self.switched)]
    }

    pub fn new_or_only(&self) -> &Layout {
        &self.layouts[if self.switched { 0 } else { self.layouts.len() - 1 }]
    }

    pub fn moves(&self) -> &[Move] {
        self.moves.get_or_init(|| moves(&self.old().placement, &self.new_or_only().placement))
    }

    #[inline]
    pub fn layouts_for_writes(&self) -> &[Layout] {
        if Fault::WriteToOneRing.is_planted() { &self.layouts[..1] } else { &self.layouts }
    }

    pub fn has_one_replica(&self) -> bool {
        matches!(&self.layouts[..], [only] if only.placement.replicas(Token::MIN).len() == 1)
    }
}

impl View {
    /// `datacenter` is where the node stands if the metadata does not say.
    pub fn new(metadata: Arc<Metadata>, id: HostId, datacenter: &str) -> Self {
        let mut rings =
            vec![Ring::new(metadata.members.values().map(|member| member.node.clone()).collect())];
        let mut schemas = vec![metadata.schema.clone()];
        let mut switched = false;
        if let Some(change) = &metadata.change {
            rings.push(Ring::new(change.new_nodes(&metadata)));
            let mut schema = metadata.schema.clone();
            change.schema_changes(&metadata).iter().for_each(|change| schema.apply(change));
            schemas.push(schema);
            switched = change.step == Step::Switch;
        }

        let (mut known, mut spreads, mut tables) = (HashMap::new(), Vec::new(), BTreeMap::new());
        for table in metadata.schema.tables() {
            let replications = schemas.iter().filter_map(|schema| schema.keyspace(&table.keyspace));
            let replications: Vec<_> = replications.map(|keyspace| &keyspace.replication).collect();
            let spread = known.entry(replications).or_insert_with_key(|replications| {
                let layout = |(ring, &replication): (_, &&Replication)| Layout {
                    placement: Placement::new(ring, replication),
                    replication: replication.clone(),
                };
                let mut layouts: Vec<_> = rings.iter().zip(replications).map(layout).collect();
                layouts.rotate_left(switched.into());
                let spread = Arc::new(Spread { layouts, switched, moves: OnceLock::new() });
                spreads.push(spread.clone());
                spread
            });
            tables.insert(table.id, TableRoute { storage: table.storage, spread: spread.clone() });
        }

        let me = rings[0].index_of(id);
        let schema = schemas.swap_remove(switched.into());
        let limits = metadata.schema.tables().map(|table| (table.id, table.rate_limits()));
        let is_altered = schema != metadata.schema;
        Self {
            schema_version: metadata.schema_version ^ u128::from(is_altered),
            schema,
            rate_limits: limits.filter(|(_, limits)| *limits != [None; 2]).collect(),
            stored: tables.iter().map(|(&id, route)| (route.storage, id)).collect(),
            tables,
            me,
            datacenter: me.map_or(datacenter, |me| &rings[0].node(me).datacenter).into(),
            turn: Turn {
                place: me.map_or(0, NodeIndex::get) as i64,
                members: metadata.members.len().max(1) as i64,
            },
            rings,
            switched,
            spreads,
            metadata,
        }
    }

    /// The ring that reads use.
    #[inline]
    pub fn ring(&self) -> &Ring {
        &self.rings[usize::from(self.switched)]
    }

    pub fn rings(&self) -> &[Ring] {
        &self.rings
    }

    /// Each kind of replication, with the storage of its tables and of their votes.
    pub fn spreads(&self) -> impl Iterator<Item = (&Spread, Vec<TableId>)> {
        self.spreads.iter().map(|spread| {
            let tables = self.tables.values().filter(|route| Arc::ptr_eq(&route.spread, spread));
            (&**spread, tables.flat_map(|route| [route.storage, votes_of(route.storage)]).collect())
        })
    }

    /// Each kind of replication, with the ranges that this node holds in the ring that reads use.
    pub fn owned(&self) -> impl Iterator<Item = (&Spread, Vec<TokenRange>)> {
        let ranges = |spread: &Spread| self.me.map(|me| spread.layouts[0].placement.ranges_of(me));
        self.spreads.iter().map(move |spread| (&**spread, ranges(spread).unwrap_or_default()))
    }

    pub fn tables_of<'a>(&'a self, spread: &'a Spread) -> impl Iterator<Item = &'a Arc<Table>> {
        self.metadata
            .schema
            .tables()
            .filter(move |table| std::ptr::eq(&*self.tables[&table.id].spread, spread))
    }

    /// The route of the table that has this storage, or these votes.
    pub fn route_of(&self, storage: TableId) -> Option<&TableRoute> {
        self.tables.get(self.stored.get(&TableId(storage.0 & !VOTES))?)
    }

    pub fn id_of(&self, node: NodeIndex) -> HostId {
        self.ring().node(node).id
    }

    pub fn member(&self, node: NodeIndex) -> &Member {
        &self.metadata.members[&self.id_of(node)]
    }

    /// What messages call a node.
    pub fn name_of(&self, node: NodeIndex) -> SocketAddr {
        self.member(node).addresses.link
    }

    pub fn indices_of(&self, ids: impl IntoIterator<Item = HostId>) -> Vec<NodeIndex> {
        ids.into_iter().filter_map(|id| self.ring().index_of(id)).collect()
    }

    #[inline]
    pub fn is_near(&self, node: NodeIndex) -> bool {
        self.ring().node(node).datacenter == self.datacenter
    }

    /// The members of the ring that reads use, each as it is there.
    pub fn shown(&self) -> impl Iterator<Item = (&Member, &gyre_ring::Node)> {
        let change = self.metadata.change.as_ref().filter(|_| self.switched);
        let is_shown = move |member: &Member| change.map_or(member.joined, |change| change.keeps(member));
        self.metadata.members.values().zip(self.ring().nodes()).filter(move |(member, _)| is_shown(member))
    }

    pub fn for_drivers(&self, local: &Node) -> ClusterView {
        let describe = |addresses: Addresses, node: &gyre_ring::Node| NodeView {
            host_id: node.id,
            address: addresses.cql.ip(),
            cql_port: addresses.cql.port(),
            link_port: addresses.link.port(),
            datacenter: node.datacenter.clone(),
            rack: node.rack.clone(),
            tokens: node.tokens.clone(),
        };
        let outsider =
            gyre_ring::Node { datacenter: self.datacenter.clone(), ..local.config.describe(local.id) };
        let peers = self.shown().filter(|(_, node)| node.id != local.id);
        ClusterView {
            // Drivers refuse a node whose cluster has another name than the one that they met first.
            cluster_name: format!("Gyre {:016x}", self.metadata.lineage().last().unwrap_or_default().0),
            schema_version: self.schema_version,
            local: describe(local.addresses, self.me.map_or(&outsider, |me| self.ring().node(me))),
            peers: peers.map(|(member, node)| describe(member.addresses, node)).collect(),
        }
    }
}
