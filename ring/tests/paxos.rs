//! Paxos chooses one value, whatever the network and the disks do.

use std::collections::BTreeSet;

use gyre_ring::HostId;
use gyre_ring::paxos::{Acceptor, Ballot, Proposer, Reply, Request, Step};

type Value = usize;

enum Message {
    Request { attempt: usize, voter: usize, request: Request<Value> },
    Reply { attempt: usize, voter: usize, reply: Reply<Value> },
}

/// The values that proposers saw chosen in one run. Attempt N proposes the value N.
fn run(seed: u64) -> BTreeSet<Value> {
    let mut random = fastrand::Rng::with_seed(seed);
    let voters: Vec<HostId> = (1..=random.u128(1..=5)).map(HostId).collect();
    let mut acceptors = vec![Acceptor::default(); voters.len()];
    let mut disks = acceptors.clone();
    let mut attempts: Vec<Proposer<Value>> = Vec::new();
    let mut highest_seen = [Ballot::ZERO; 3];
    let mut network = Vec::new();
    let mut chosen = BTreeSet::new();
    let broadcast = |network: &mut Vec<Message>, attempt, request: Request<Value>| {
        network.extend((0..voters.len()).map(|voter| Message::Request {
            attempt,
            voter,
            request: request.clone(),
        }));
    };

    for _ in 0..400 {
        if network.is_empty() || random.u8(..15) == 0 {
            // A node that restarts forgets its ballots, and so uses them again.
            let node = attempts.len() % 3;
            let floor = if random.u8(..4) == 0 { Ballot::ZERO } else { highest_seen[node] };
            highest_seen[node] = floor.next(HostId(node as u128));
            let (proposer, request) = Proposer::new(highest_seen[node], &voters, attempts.len());
            broadcast(&mut network, attempts.len(), request);
            attempts.push(proposer);
        }
        let at = random.usize(..network.len());
        let (lost, repeated) = (random.u8(..8) == 0, random.u8(..6) == 0);
        match network[at] {
            _ if lost => {}
            Message::Request { attempt, voter, ref request } => {
                let stored = acceptors[voter].handle(request.clone()).store(|state| {
                    // A store that fails may still have reached the disk.
                    let fails = random.u8(..10) == 0;
                    if !fails || random.bool() {
                        disks[voter] = state.clone();
                    }
                    if fails { Err(()) } else { Ok(()) }
                });
                network.extend(stored.map(|reply| Message::Reply { attempt, voter, reply }));
                if random.u8(..4) == 0 {
                    acceptors[voter] = disks[voter].clone();
                }
            }
            Message::Reply { attempt, voter, ref reply } => {
                match attempts[attempt].step(voters[voter], reply.clone()) {
                    Step::Wait => {}
                    Step::Send(request) => broadcast(&mut network, attempt, request),
                    Step::Chosen(value) => drop(chosen.insert(value)),
                    Step::Outbid(ballot) => highest_seen[attempt % 3] = ballot,
                }
            }
        }
        if !repeated {
            network.swap_remove(at);
        }
    }
    chosen
}

#[test]
fn at_most_one_value_is_chosen() {
    let mut decided = 0;
    for seed in 0..2000 {
        let chosen = run(seed);
        assert!(chosen.len() <= 1, "seed {seed} chose {chosen:?}");
        decided += chosen.len();
    }
    assert!(decided > 1500, "only {decided} runs decided anything");
}

#[test]
fn a_failed_store_leaves_no_promise_and_no_reply() {
    let mut acceptor = Acceptor::<Value>::default();
    let prepare = Request::Prepare(Ballot::ZERO.next(HostId(1)));
    assert_eq!(acceptor.handle(prepare).store(|_| Err("disk full")), Err("disk full"));
    assert_eq!(acceptor, Acceptor::default());
}
