//! Reports how evenly planned tokens spread data and how much a change moves, beside random
//! tokens and hashing modulo N, and how long planning takes for a thousand nodes.
//!
//! ```sh
//! cargo run --release -p gyre-ring --example balance
//! ```

#[path = "../tests/survey/mod.rs"]
mod survey;

use std::time::Instant;

use gyre_ring::{Node, Token, plan_tokens};
use survey::{EQUAL, FACTOR, MIXED, Outcome, against_growth, excess, history, measure, member, survey};

const SEEDS: u64 = 5;
const MOST_NODES: usize = 100;
const LARGE: usize = 1000;
const MOVEMENT_AIM: f64 = 1.1;

/// Each newcomer draws `count` tokens for each unit of weight.
fn draw(history: &[Vec<Node>], count: f64) -> Vec<Outcome> {
    let mut random = fastrand::Rng::with_seed(history[0][0].id.0 as u64 ^ 1);
    survey(history, |old, mut wanted| {
        for node in &mut wanted {
            node.tokens = match old.iter().find(|before| before.id == node.id) {
                Some(before) => before.tokens.clone(),
                None => (0..(count * node.weight.get()) as usize).map(|_| Token(random.i64(..))).collect(),
            };
        }
        wanted
    })
}

/// A key goes to the node at its hash modulo N and to the next two, whatever their racks and weights.
fn modulo(history: &[Vec<Node>]) -> Vec<Outcome> {
    let holders = |nodes: &[Node], hash: usize| -> Vec<_> {
        (0..FACTOR.min(nodes.len())).map(|nth| nodes[(hash + nth) % nodes.len()].id).collect()
    };
    let step = |[old, new]: &[Vec<Node>; 2]| {
        // The pattern repeats after this many hashes.
        let period = old.len() * new.len();
        let copies = |hash| {
            let before = holders(old, hash);
            holders(new, hash).iter().filter(|node| !before.contains(node)).count()
        };
        let moved = (0..period).map(copies).sum::<usize>() as f64 / period as f64;
        let shares = vec![FACTOR.min(new.len()) as f64 / new.len() as f64; new.len()];
        let movement = against_growth(moved, old, new);
        Outcome { nodes: new.len(), excess: excess(new, &shares), movement, floor: 1.0, tokens: 0.0 }
    };
    history.array_windows().map(step).collect()
}

fn print_row(cluster: &str, scheme: &str, outcomes: &[Outcome]) {
    let most = |of: fn(&Outcome) -> f64| outcomes.iter().map(of).fold(0.0, f64::max);
    let small = 100.0 * most(|outcome| if outcome.nodes <= 30 { outcome.excess } else { 0.0 });
    let large = 100.0 * most(|outcome| if outcome.nodes > 30 { outcome.excess } else { 0.0 });
    let mut movements: Vec<f64> = outcomes.iter().map(|outcome| outcome.movement).collect();
    movements.sort_by(f64::total_cmp);
    let (median, worst) = (movements[movements.len() / 2], most(|outcome| outcome.movement));
    let over = movements.iter().filter(|&&movement| movement > MOVEMENT_AIM).count();
    println!(
        "| {cluster} | {scheme} | {small:.2}% | {large:.2}% | {median:.2}× | {worst:.2}× | {over} of {} | {:.0} |",
        outcomes.len(),
        most(|outcome| outcome.tokens),
    );
}

fn report_histories() {
    println!(
        "| Cluster | Tokens | Fullest, to 30 nodes | 31 to 100 | Moved, median | worst | Over 1.1× | Most tokens |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let mut misses = Vec::new();
    for (racks, weights, cluster) in [
        (1, EQUAL, "1 rack, equal"),
        (1, MIXED, "1 rack, mixed"),
        (3, EQUAL, "3 racks, equal"),
        (3, MIXED, "3 racks, mixed"),
    ] {
        let histories: Vec<_> = (0..SEEDS).map(|seed| history(seed, MOST_NODES, racks, weights)).collect();
        let all = |scheme: fn(&[Vec<Node>]) -> Vec<Outcome>| -> Vec<Outcome> {
            histories.iter().flat_map(|history| scheme(history)).collect()
        };
        let planned = all(|history| survey(history, plan_tokens));
        print_row(cluster, "planned", &planned);
        print_row("", "16 random", &all(|history| draw(history, 16.0)));
        print_row("", "256 random", &all(|history| draw(history, 256.0)));
        print_row("", "modulo N", &all(modulo));
        misses.extend(planned.into_iter().filter(|o| o.movement > MOVEMENT_AIM).map(|o| (cluster, o)));
    }
    println!("\nPlanned changes that moved more than {MOVEMENT_AIM}×:");
    for (cluster, Outcome { nodes, movement, floor, .. }) in misses {
        println!("- {cluster}, to {nodes} nodes: {movement:.2}×; exact balance needs at least {floor:.2}×");
    }
}

fn report_large() {
    println!("\n| {LARGE} equal nodes | Change | Planning | Fullest | Moved |\n|---|---|---|---|---|");
    for (racks, cluster) in [(1, "1 rack"), (3, "3 racks")] {
        let nodes: Vec<Node> = (0..=LARGE).map(|nth| member(nth as u128, nth % racks, 1.0)).collect();
        let mut ring = plan_tokens(&[], nodes[..3].to_vec());
        for (change, wanted) in
            [("all but 3 join", &nodes[..LARGE]), ("one joins", &nodes[..]), ("one leaves", &nodes[1..])]
        {
            let start = Instant::now();
            let new = plan_tokens(&ring, wanted.to_vec());
            let seconds = start.elapsed().as_secs_f64();
            let Outcome { excess, movement, .. } = measure(&ring, &new);
            println!("| {cluster} | {change} | {seconds:.1} s | {:.2}% | {movement:.2}× |", 100.0 * excess);
            ring = new;
        }
    }
}

fn main() {
    report_histories();
    report_large();
}
