//! Chooses a joining node's tokens so that every node holds its due.
//!
//! The measure is the squared distance of each node's share from its due, with three
//! copies placed in the newcomer's datacenter. Tokens are added one at a time where they
//! lower it most; then each is lifted and put down again, now that the others are known.
//! Each keeps to its own arc of the ring: if they bunched, there would be long stretches
//! where later nodes could take from only a few of the others.
//!
//! A token changes the replicas of only a few ranges before it, so trying a gap is cheap,
//! and within a gap the measure is a parabola whose lowest point can be computed.
//!
//! Other nodes' tokens stay, so a node that holds too little cannot be given more.

use std::collections::BTreeSet;
use std::iter::once;

use smallvec::SmallVec;

use crate::replication::{Picked, Rule, Vnode, walk};
use crate::token::RING_SIZE;
use crate::{HostId, Node, NodeIndex, Ring, Token, Weight};

const TOKENS_PER_WEIGHT: f64 = 32.0;
const COPIES: usize = 3;
const SECOND_THOUGHTS: usize = 4;
/// The least part of a gap left on either side of a token: slivers are of no use to later nodes.
const MARGIN: f64 = 0.1;

/// Sorted tokens, in proportion to `weight`, for a node that joins `nodes`.
/// The same arguments always give the same tokens.
pub fn allocate_tokens<'a>(
    nodes: impl IntoIterator<Item = &'a Node>,
    datacenter: &str,
    rack: &str,
    weight: Weight,
) -> Vec<Token> {
    let count = (weight.get() * TOKENS_PER_WEIGHT).ceil() as usize;
    let holders: Vec<&Node> = nodes.into_iter().filter(|node| !node.tokens.is_empty()).collect();
    let mut taken: BTreeSet<Token> = holders.iter().flat_map(|node| node.tokens.iter().copied()).collect();
    let mut peers: Vec<Node> = holders.into_iter().filter(|n| n.datacenter == datacenter).cloned().collect();

    // Starting from the name keeps datacenters out of step with each other.
    let origin = Token::of(datacenter.as_bytes());
    let wanted = if peers.is_empty() || count == 0 {
        (0..count).map(|nth| advance(origin, nth as f64 / count as f64)).collect()
    } else {
        peers.sort_unstable_by_key(|node| node.id);
        let (datacenter, rack, tokens) =
            (datacenter.into(), rack.into(), vec![claim(origin, &mut taken.clone())]);
        Balance::new(peers, Node { id: HostId(0), datacenter, rack, weight, tokens }).allocate(count)
    };
    let mut tokens: Vec<Token> = wanted.into_iter().map(|token| claim(token, &mut taken)).collect();
    tokens.sort_unstable();
    tokens
}

/// The first free token from `wanted` on. Drivers reserve the minimum.
fn claim(mut wanted: Token, taken: &mut BTreeSet<Token>) -> Token {
    while wanted == Token::MIN || !taken.insert(wanted) {
        wanted = Token(wanted.0.wrapping_add(1));
    }
    wanted
}

fn advance(token: Token, share: f64) -> Token {
    Token(token.0.wrapping_add_unsigned((share * RING_SIZE) as u64))
}

/// The nodes that compete with the newcomer for data, and what each holds so far.
struct Balance {
    rule: Rule,
    vnodes: Vec<Vnode>,
    newcomer: Vnode,
    weights: Vec<f64>,
    shares: Vec<f64>,
}

/// How a token that lies `x` into a gap changes one node's share: by `fixed + slope * x`.
#[derive(Clone, Copy)]
struct Change {
    node: NodeIndex,
    fixed: f64,
    slope: f64,
}

type Changes = SmallVec<[Change; 8]>;

impl Balance {
    /// The newcomer comes with one token, so that the rule counts it and its rack.
    fn new(mut nodes: Vec<Node>, newcomer: Node) -> Balance {
        let racks = nodes.iter().chain([&newcomer]).map(|node| &node.rack).collect::<BTreeSet<_>>().len();
        let opens_rack = nodes.iter().all(|node| node.rack != newcomer.rack);
        let copies = if nodes.len() < COPIES || (opens_rack && racks <= COPIES) {
            // It will hold everything wherever its tokens are, so even out the first copies.
            1
        } else if racks == COPIES {
            // Each rack holds one copy, shared among its own nodes.
            nodes.retain(|node| node.rack == newcomer.rack);
            1
        } else {
            COPIES
        };
        let (first, position) = (newcomer.tokens[0], nodes.len());
        nodes.push(newcomer);
        let weights = nodes.iter().map(|node| node.weight.get().max(0.001)).collect();
        let (rule, vnodes) = Rule::among(&Ring::new(nodes), copies, true, |_| true);
        let newcomer = vnodes[vnodes.partition_point(|vnode| vnode.token < first)];

        let mut balance = Balance { rule, vnodes, newcomer, weights, shares: vec![0.0; position + 1] };
        for gap in 0..balance.vnodes.len() {
            for replica in rule.pick(walk(&balance.vnodes, gap)) {
                balance.shares[replica.owner.get()] += balance.width(gap);
            }
        }
        balance
    }

    fn allocate(mut self, count: usize) -> Vec<Token> {
        let origin = self.newcomer.token;
        let arc = |nth: usize| (advance(origin, nth as f64 / count as f64), 1.0 / count as f64);
        let mut tokens = vec![origin];
        for nth in 1..count {
            let dues = self.dues((nth + 1) as f64 / count as f64);
            tokens.push(self.place(&dues, arc(nth)));
        }
        // A lone token cannot be lifted, or the rule would look for its owner in vain.
        if count > 1 {
            let dues = self.dues(1.0);
            for nth in (0..count).cycle().take(count * SECOND_THOUGHTS) {
                self.lift(tokens[nth]);
                tokens[nth] = self.place(&dues, arc(nth));
            }
        }
        tokens
    }

    /// Each node's due when the newcomer has this part of its weight.
    fn dues(&self, progress: f64) -> Vec<f64> {
        let mut weights = self.weights.clone();
        weights[self.newcomer.owner.get()] *= progress;
        let total: f64 = weights.iter().sum();
        weights.iter().map(|weight| weight / total * self.rule.copies as f64).collect()
    }

    /// Adds a token where it does most good, in a gap that meets the arc of `length` after `from`.
    fn place(&mut self, dues: &[f64], (from, length): (Token, f64)) -> Token {
        let count = self.vnodes.len();
        let first = self.vnodes.partition_point(|vnode| vnode.token <= from);
        let inside =
            walk(&self.vnodes, first).take_while(|vnode| from.share_until(vnode.token) < length).count();
        let tried = (first..=first + inside).map(|gap| gap % count).map(|gap| {
            let changes = self.changes(gap);
            let (cost, offset) = self.best_offset(&changes, self.width(gap), dues);
            (cost, gap, offset, changes)
        });
        let (_, gap, offset, changes) = tried.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the ring has a gap");
        for change in changes {
            self.shares[change.node.get()] += change.fixed + change.slope * offset;
        }
        let token = advance(self.start(gap), offset);
        let at = self.vnodes.partition_point(|vnode| vnode.token <= token);
        self.vnodes.insert(at, self.newcomer);
        self.vnodes[at].token = token;
        token
    }

    fn lift(&mut self, token: Token) {
        let at = self.vnodes.partition_point(|vnode| vnode.token <= token) - 1;
        self.vnodes.remove(at);
        let gap = at % self.vnodes.len();
        let offset = self.start(gap).share_until(token);
        for change in self.changes(gap) {
            self.shares[change.node.get()] -= change.fixed + change.slope * offset;
        }
    }

    /// What a token of the newcomer in the gap before vnode `gap` would change.
    fn changes(&self, gap: usize) -> Changes {
        let mut changes = Changes::new();
        let mut add = |node: NodeIndex, fixed: f64, slope: f64| match changes
            .iter_mut()
            .find(|change| change.node == node)
        {
            Some(change) => (change.fixed, change.slope) = (change.fixed + fixed, change.slope + slope),
            None => changes.push(Change { node, fixed, slope }),
        };
        let lacks = |set: &Picked, vnode: &Vnode| set.iter().all(|other| other.owner != vnode.owner);
        let count = self.vnodes.len();
        for back in 0..count {
            let range = (gap + count - back) % count;
            let old = walk(&self.vnodes, range);
            let mut reached = false;
            let token = once(self.newcomer).inspect(|_| reached = true);
            let after = self.rule.pick(old.clone().take(back).chain(token).chain(old.clone().skip(back)));
            if !reached {
                break;
            }
            let before = self.rule.pick(old);
            let (fixed, slope) = if back == 0 { (0.0, 1.0) } else { (self.width(range), 0.0) };
            after.iter().filter(|v| lacks(&before, v)).for_each(|gains| add(gains.owner, fixed, slope));
            before.iter().filter(|v| lacks(&after, v)).for_each(|loses| add(loses.owner, -fixed, -slope));
        }
        changes
    }

    /// The change in the measure at the best offset into a gap, and that offset.
    fn best_offset(&self, changes: &[Change], width: f64, dues: &[f64]) -> (f64, f64) {
        let (mut square, mut linear, mut constant) = (0.0, 0.0, 0.0);
        for &Change { node, fixed, slope } in changes {
            let (excess, weight) = (self.shares[node.get()] - dues[node.get()], self.weights[node.get()]);
            square += slope * slope / weight;
            linear += 2.0 * slope * (excess + fixed) / weight;
            constant += fixed * (2.0 * excess + fixed) / weight;
        }
        let lowest = if square > 0.0 { -linear / (2.0 * square) } else { width / 2.0 };
        let offset = lowest.clamp(width * MARGIN, width * (1.0 - MARGIN));
        (constant + offset * (linear + offset * square), offset)
    }

    fn start(&self, gap: usize) -> Token {
        self.vnodes[gap.checked_sub(1).unwrap_or(self.vnodes.len() - 1)].token
    }

    fn width(&self, gap: usize) -> f64 {
        self.start(gap).share_until(self.vnodes[gap].token)
    }
}
