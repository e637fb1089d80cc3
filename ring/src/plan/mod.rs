//! Chooses tokens so that every node holds its due, and little data moves to get there.
//!
//! A plan first settles how many tokens each node has and roughly where: tokens that are
//! given up pass to nodes that need some, and further ones are scattered round the ring.
//! Then [`slide`] shifts them until the shares are right, and [`regroup`] adds and drops some
//! if they cannot be. Both first try to do so without moving any data needlessly.
//!
//! The aim is three copies in each datacenter, or the most that do not put everything on
//! every node. Fewer copies are evened out as far as that costs little.

mod due;
mod load;
mod regroup;
mod slide;

use std::collections::{BTreeMap, BTreeSet};

pub use due::dues;
pub use load::{Load, loads_of, plan_by_load};
use slide::{Before, Slider};

use crate::token::RING_SIZE;
use crate::{HostId, Node, Placement, Replication, Ring, Token, Weight};

const TOKENS_PER_WEIGHT: f64 = 128.0;
/// A node whose tokens cannot reach its due gets more, up to this many times the usual number.
const MOST_TOKENS: usize = 2;
const COPIES: usize = 3;
/// The price of needless movement in each round, until the ring is balanced.
const PRICES: [f64; 15] =
    [0.3, 0.3, 0.3, 0.3, 0.1, 0.1, 0.05, 0.02, 0.01, 0.007, 0.005, 0.005, 0.003, 0.003, 0.003];

/// The `wanted` members of a new ring, in the same order, with sorted tokens.
///
/// The tokens that they come with are ignored. Nodes that stay may have theirs shifted, but
/// only in datacenters whose members or weights change; if none does, any datacenter that is
/// out of balance is evened out. A newcomer that takes the place of a leaver of the same rack
/// and weight gets its tokens. The order of the nodes plays no part.
pub fn plan_tokens(old: &[Node], mut wanted: Vec<Node>) -> Vec<Node> {
    let (before, after) = (holders(old), holders(&wanted));
    let is_touched = |name: &str| !members(before.get(name)).eq(members(after.get(name)));
    let rebalance = !before.keys().chain(after.keys()).any(|name| is_touched(name));

    let (mut planned, mut kept) = (Vec::new(), Vec::new());
    for (name, nodes) in &after {
        let old = before.get(name).map_or(&[][..], Vec::as_slice);
        let lacks_tokens = old.iter().any(|node| node.tokens.is_empty());
        if rebalance || lacks_tokens || is_touched(name) {
            planned.extend(plan_datacenter(old, nodes.clone()));
        } else {
            kept.extend_from_slice(old);
        }
    }
    separate(&mut planned, kept.iter().flat_map(|node| &node.tokens).copied().collect());
    planned.extend(kept);

    let mut tokens: BTreeMap<HostId, Vec<Token>> = planned.into_iter().map(|n| (n.id, n.tokens)).collect();
    for node in &mut wanted {
        node.tokens = tokens.remove(&node.id).unwrap_or_default();
    }
    wanted
}

/// The nodes that hold data or should, by datacenter and id.
fn holders(nodes: &[Node]) -> BTreeMap<String, Vec<Node>> {
    let mut datacenters: BTreeMap<String, Vec<Node>> = BTreeMap::new();
    for node in nodes.iter().filter(|node| node.weight != Weight::ZERO) {
        datacenters.entry(node.datacenter.clone()).or_default().push(node.clone());
    }
    datacenters.values_mut().for_each(|nodes| nodes.sort_unstable_by_key(|node| node.id));
    datacenters
}

fn members(nodes: Option<&Vec<Node>>) -> impl Iterator<Item = (HostId, &str, Weight)> {
    nodes.into_iter().flatten().map(|node| (node.id, &*node.rack, node.weight))
}

fn find(nodes: &[Node], id: HostId) -> Option<&Node> {
    nodes.binary_search_by_key(&id, |node| node.id).ok().map(|at| &nodes[at])
}

/// Sorts the tokens of `nodes`, and nudges any that is `taken` or used twice.
fn separate(nodes: &mut [Node], mut taken: BTreeSet<Token>) {
    // Drivers reserve the minimum.
    taken.insert(Token::MIN);
    for node in nodes {
        for token in &mut node.tokens {
            while !taken.insert(*token) {
                *token = Token(token.0.wrapping_add(1));
            }
        }
        node.tokens.sort_unstable();
    }
}

fn plan_datacenter(old: &[Node], mut nodes: Vec<Node>) -> Vec<Node> {
    deal(old, &mut nodes);
    let copies = COPIES.min(nodes.len() - 1);
    if copies == 0 {
        return nodes;
    }
    // Listed as in the new ring, so that indices agree; the leavers come last.
    let stayers = nodes.iter().map(|node| match find(old, node.id) {
        Some(before) => before.clone(),
        None => Node { weight: Weight::ZERO, tokens: Vec::new(), ..node.clone() },
    });
    let leavers = old.iter().filter(|node| find(&nodes, node.id).is_none()).cloned();
    let replication = Replication::NetworkTopology([(nodes[0].datacenter.clone(), copies)].into());
    let ring = Ring::new(stayers.chain(leavers).collect());
    // By dues, not shares: evening out what earlier changes left uneven is also needless movement.
    let growth = dues(&nodes, copies).into_iter().zip(dues(ring.nodes(), copies)).map(|(new, old)| new - old);
    let is_growing = growth.map(|growth| growth > -1e-12).collect();
    let before = Before { placement: Placement::new(&ring, &replication), is_growing };

    let racks: BTreeSet<String> = nodes.iter().map(|node| node.rack.clone()).collect();
    // Each rack then holds one copy, so its tokens may slide past those of the others.
    let apart = copies == COPIES && racks.len() == COPIES;
    let groups = if apart { racks.iter().map(|rack| Some(&**rack)).collect() } else { vec![None] };
    let is_reshaped = !nodes.iter().map(|node| &node.tokens).eq(old.iter().map(|node| &node.tokens));
    for rack in groups {
        for (round, price) in PRICES.into_iter().enumerate() {
            let mut slider = Slider::new(&nodes, rack, copies, &before);
            if !is_reshaped && round == 0 && slider.is_balanced() {
                break;
            }
            slider.settle(price);
            if slider.is_balanced() || round + 1 == PRICES.len() {
                slider.write_to(&mut nodes);
                break;
            }
            slider.regroup(&mut nodes, price);
        }
    }
    nodes
}

/// A node this close to its due, as a fraction of it, is left in peace. The more nodes there
/// are, the less of them a change touches, and the more it costs to even out the others.
fn tolerance(nodes: usize) -> f64 {
    0.008 * (nodes as f64 / 30.0).sqrt().clamp(1.0, 2.0)
}

fn usual_tokens(weight: Weight) -> usize {
    (weight.get() * TOKENS_PER_WEIGHT).ceil() as usize
}

/// Gives each node as many tokens as suit its weight, keeping what it can of the old ring.
fn deal(old: &[Node], nodes: &mut [Node]) {
    let mut spare: BTreeMap<&str, Vec<Token>> = BTreeMap::new();
    let mut missing = Vec::new();
    for node in nodes.iter_mut() {
        let before = find(old, node.id).filter(|before| !before.tokens.is_empty());
        node.tokens = before.map(|before| before.tokens.clone()).unwrap_or_default();
        let count = match before {
            Some(before) if before.weight == node.weight => node.tokens.len(),
            _ => usual_tokens(node.weight),
        };
        if let Some(before) = before {
            let surplus = node.tokens.len().saturating_sub(count);
            spare.entry(&before.rack).or_default().extend(take_evenly(&mut node.tokens, surplus));
        }
        missing.push(count - node.tokens.len());
    }
    let mut leavers: Vec<&Node> = old.iter().filter(|node| find(nodes, node.id).is_none()).collect();
    for (node, missing) in nodes.iter_mut().zip(&mut missing).filter(|(node, _)| node.tokens.is_empty()) {
        let is_alike = |leaver: &&Node| {
            leaver.rack == node.rack && leaver.weight == node.weight && !leaver.tokens.is_empty()
        };
        if let Some(at) = leavers.iter().position(is_alike) {
            (node.tokens, *missing) = (leavers.remove(at).tokens.clone(), 0);
        }
    }
    for leaver in leavers {
        spare.entry(&leaver.rack).or_default().extend(&leaver.tokens);
    }
    for (node, mut missing) in nodes.iter_mut().zip(missing).filter(|&(_, missing)| missing > 0) {
        if let Some(spare) = spare.get_mut(&*node.rack) {
            let inherited = take_evenly(spare, missing);
            missing -= inherited.len();
            node.tokens.extend(inherited);
        }
        let scattered = scatter(node, missing);
        node.tokens.extend(scattered);
    }
}

/// Removes up to `count` of `tokens`, from all round the ring.
fn take_evenly(tokens: &mut Vec<Token>, count: usize) -> Vec<Token> {
    tokens.sort_unstable();
    let (total, mut nth) = (tokens.len(), 0);
    let is_taken = |_: &mut Token| {
        nth += 1;
        nth * count / total > (nth - 1) * count / total
    };
    tokens.extract_if(.., is_taken).collect()
}

/// One token in each of `count` equal arcs, at a spot that a hash of the node picks.
fn scatter(node: &Node, count: usize) -> Vec<Token> {
    let spot = |nth: usize| {
        let seed = [node.id.0, node.tokens.len() as u128, nth as u128].map(u128::to_le_bytes);
        let within = Token::MIN.share_until(Token::of(seed.as_flattened()));
        advance(Token::MIN, (nth as f64 + within) / count as f64)
    };
    (0..count).map(spot).collect()
}

/// The token that lies this `share` of the ring further on.
fn advance(token: Token, share: f64) -> Token {
    Token(token.0.wrapping_add_unsigned((share * RING_SIZE) as u64))
}
