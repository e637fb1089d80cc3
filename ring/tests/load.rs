//! Plans from measured load.

use gyre_ring::*;

fn ring(count: u128) -> Vec<Node> {
    let node = |id| Node {
        id: HostId(id),
        datacenter: "one".into(),
        rack: "rack".into(),
        weight: Weight::ONE,
        tokens: Vec::new(),
    };
    plan_tokens(&[], (0..count).map(node).collect())
}

/// A weight of 1 for each of `count` keys.
fn even(count: u32) -> Vec<(Token, f64)> {
    (0..count).map(|key| (Token::of(&key.to_be_bytes()), 1.0)).collect()
}

fn replication() -> Replication {
    Replication::NetworkTopology([("one".into(), 3)].into())
}

fn peak(nodes: &[Node], loads: &[Load]) -> f64 {
    let borne = loads_of(nodes, loads);
    borne.iter().copied().fold(0.0, f64::max) * borne.len() as f64 / borne.iter().sum::<f64>()
}

#[test]
fn even_load_moves_nothing() {
    let nodes = ring(6);
    for points in [even(50_000), Vec::new()] {
        assert_eq!(
            plan_by_load(&nodes, &[Load { replication: replication(), points }]),
            (nodes.clone(), vec![])
        );
    }
}

#[test]
fn hot_keys_that_share_nodes_are_parted_and_little_else_moves() {
    let nodes = ring(6);
    let placement = |nodes: &[Node]| Placement::new(&Ring::new(nodes.to_vec()), &replication());
    let (before, mut points) = (placement(&nodes), even(20_000));
    let mut alike = (0..20_000).filter(|&at| before.replicas(points[at].0) == before.replicas(points[0].0));
    let hot = [alike.next().unwrap(), alike.next_back().unwrap()];
    hot.iter().for_each(|&at| points[at].1 = 20_000.0);
    let loads = [Load { replication: replication(), points }];

    let (planned, isolated) = plan_by_load(&nodes, &loads);
    assert!(peak(&nodes, &loads) > 1.6 && peak(&planned, &loads) < 1.05);
    assert_eq!(isolated.len(), 1);
    let after = placement(&planned);
    let moved = loads[0].points.iter().filter(|(token, _)| before.replicas(*token) != after.replicas(*token));
    assert_eq!(moved.map(|(token, _)| *token).collect::<Vec<_>>(), isolated);
}

#[test]
fn the_nodes_of_one_hot_key_give_up_other_ranges() {
    let (nodes, mut points) = (ring(6), even(20_000));
    points[0].1 = 4000.0;
    let loads = [Load { replication: replication(), points }];
    let (planned, _) = plan_by_load(&nodes, &loads);
    assert!(peak(&nodes, &loads) > 1.15 && peak(&planned, &loads) <= 1.05);
    assert!(planned.iter().zip(&nodes).all(|(new, old)| 2 * new.tokens.len() >= old.tokens.len()));
}
