//! Short ways for tests to describe a cluster.

use crate::{HostId, Node, Token, Weight};

pub fn node(id: u128, datacenter: &str, rack: &str, tokens: &[i64]) -> Node {
    Node {
        id: HostId(id),
        datacenter: datacenter.into(),
        rack: rack.into(),
        weight: Weight::ONE,
        tokens: tokens.iter().copied().map(Token).collect(),
    }
}
