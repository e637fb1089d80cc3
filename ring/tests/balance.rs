//! Allocated tokens spread data far more evenly than random ones.

use std::collections::BTreeSet;

use gyre_ring::{HostId, Node, Placement, Replication, Ring, Token, Weight, allocate_tokens};

fn join(nodes: &mut Vec<Node>, datacenter: &str, rack: &str, weight: f64) {
    let weight = Weight::new(weight).unwrap();
    let tokens = allocate_tokens(&*nodes, datacenter, rack, weight);
    let id = HostId(nodes.len() as u128);
    nodes.push(Node { id, datacenter: datacenter.into(), rack: rack.into(), weight, tokens });
}

/// By what fraction the fullest node exceeds its due, at RF 3.
fn excess(nodes: &[Node]) -> f64 {
    let replication = Replication::NetworkTopology([("dc".into(), 3)].into());
    let shares = Placement::new(&Ring::new(nodes.to_vec()), &replication).shares();
    let total: f64 = nodes.iter().map(|node| node.weight.get()).sum();
    let excesses =
        nodes.iter().zip(shares).map(|(node, share)| share / (3.0 * node.weight.get() / total) - 1.0);
    excesses.fold(0.0, f64::max)
}

/// Grows a cluster node by node, and checks it whenever its racks weigh the same.
fn check_growth(racks: usize, weights: &[f64], limit: f64) {
    let mut random = fastrand::Rng::with_seed(7);
    let mut nodes = Vec::new();
    for nth in 0..18 {
        join(&mut nodes, "dc", &format!("rack{}", nth % racks), weights[nth / racks % weights.len()]);
        if nodes.len() >= 6 && nodes.len() % racks == 0 {
            let mut drawn = nodes.clone();
            drawn
                .iter_mut()
                .flat_map(|node| &mut node.tokens)
                .for_each(|token| *token = Token(random.i64(..)));
            let (allocated, drawn) = (excess(&nodes), excess(&drawn));
            println!("{} nodes: allocated {allocated:.4}, random {drawn:.4}", nodes.len());
            assert!(
                allocated < limit && allocated < drawn,
                "{} nodes: {allocated} beside {drawn}",
                nodes.len()
            );
        }
    }
}

#[test]
fn equal_nodes_in_one_rack() {
    check_growth(1, &[1.0], 0.02);
}

#[test]
fn equal_nodes_in_several_racks() {
    for racks in [2, 3, 4] {
        check_growth(racks, &[1.0], 0.06);
    }
}

#[test]
fn mixed_weights() {
    check_growth(1, &[1.0, 2.0, 0.5], 0.15);
    check_growth(3, &[1.0, 2.0, 0.5], 0.01);
}

#[test]
fn tokens_follow_weight_never_collide_and_ignore_the_order_of_nodes() {
    let mut nodes = Vec::new();
    for (datacenter, weight) in
        [("a", 0.001), ("a", 0.001), ("b", 1.0), ("a", 0.0), ("a", 2.0), ("b", 1.0), ("a", 1.0)]
    {
        join(&mut nodes, datacenter, "rack", weight);
    }
    assert_eq!(nodes.iter().map(|node| node.tokens.len()).collect::<Vec<_>>(), [1, 1, 32, 0, 64, 32, 32]);
    assert_eq!(nodes.iter().flat_map(|node| &node.tokens).collect::<BTreeSet<_>>().len(), 162);
    assert_eq!(
        allocate_tokens(&nodes, "a", "rack", Weight::ONE),
        allocate_tokens(nodes.iter().rev(), "a", "rack", Weight::ONE)
    );
}
