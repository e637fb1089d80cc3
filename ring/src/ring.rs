//! The members at one moment, with their tokens in ring order.

use crate::{HostId, Node, Token};

/// Stands for a node of one [`Ring`], and means nothing in another.
///
/// It carries the node's datacenter, so that a [`Tally`](crate::Tally) can count
/// replicas without holding on to the ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeIndex {
    position: u16,
    pub(crate) datacenter: DatacenterIndex,
}

impl NodeIndex {
    /// The node's position in the list that the ring was built from.
    #[inline]
    pub fn get(self) -> usize {
        self.position.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct DatacenterIndex(u16);

#[derive(Clone, Debug, Default)]
pub struct Ring {
    nodes: Vec<Node>,
    indices: Vec<NodeIndex>,
    datacenters: Vec<String>,
    vnodes: Vec<(Token, NodeIndex)>,
}

impl Ring {
    /// A token that two nodes claim goes to the lower host id, whatever their order.
    ///
    /// # Panics
    ///
    /// With more than 65,535 nodes.
    pub fn new(nodes: Vec<Node>) -> Ring {
        assert!(nodes.len() <= u16::MAX.into(), "a ring has at most 65,535 nodes");
        let mut datacenters: Vec<String> = nodes.iter().map(|node| node.datacenter.clone()).collect();
        datacenters.sort_unstable();
        datacenters.dedup();

        let mut ring = Ring { datacenters, ..Ring::default() };
        for (node, position) in nodes.iter().zip(0..) {
            let datacenter = ring.datacenter(&node.datacenter).expect("every datacenter was listed");
            let index = NodeIndex { position, datacenter };
            ring.indices.push(index);
            ring.vnodes.extend(node.tokens.iter().map(|&token| (token, index)));
        }
        ring.vnodes.sort_unstable_by_key(|&(token, owner)| (token, nodes[owner.get()].id));
        ring.vnodes.dedup_by_key(|&mut (token, _)| token);
        Ring { nodes, ..ring }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The index of each of [`Ring::nodes`], in the same order.
    pub fn indices(&self) -> &[NodeIndex] {
        &self.indices
    }

    #[inline]
    pub fn node(&self, index: NodeIndex) -> &Node {
        &self.nodes[index.get()]
    }

    pub fn index_of(&self, id: HostId) -> Option<NodeIndex> {
        self.indices.iter().copied().find(|&index| self.node(index).id == id)
    }

    /// The names of the datacenters, sorted.
    pub fn datacenters(&self) -> &[String] {
        &self.datacenters
    }

    /// Every token with its owner, in ascending order.
    pub fn vnodes(&self) -> &[(Token, NodeIndex)] {
        &self.vnodes
    }

    pub(crate) fn datacenter(&self, name: &str) -> Option<DatacenterIndex> {
        self.datacenters.iter().position(|known| known == name).map(|at| DatacenterIndex(at as u16))
    }
}
