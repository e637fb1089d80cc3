//! Every way to change the ring, each under load.

use rustix::process::Signal;
use scylla::statement::Consistency;
use serde_json::{Value as Json, json};

use crate::command::{run, wait_until};
use crate::ledger::{Ledger, ONE_COPY, THREE_COPIES, scan};
use crate::node::{Node, serve, wait_for_ring};

fn share(node: &Node) -> f64 {
    node.member(node)["owns"].as_f64().unwrap()
}

/// The size of the node's table files.
fn load(node: &Node) -> u64 {
    node.member(node)["bytes"].as_u64().unwrap()
}

fn tokens(asked: &Node, owner: &Node) -> Vec<String> {
    let ring = asked.admin(&["ring", "--json"]).json();
    let owned = ring["tokens"].as_array().unwrap().iter().filter(|token| token["id"] == owner.id);
    owned.map(|token| token["token"].as_str().unwrap().into()).collect()
}

fn wait_for_tasks(node: &Node) {
    wait_until("every task to be done", || {
        let tasks = node.admin(&["tasks", "--json"]).json();
        tasks["tasks"].as_array().unwrap().iter().all(|task| task["state"] == "done")
    });
}

fn replicas(node: &Node) -> Vec<Json> {
    node.admin(&["locate", "bank.ledger", "1", "--json"]).json()["replicas"].as_array().unwrap().clone()
}

#[test]
fn one_node_becomes_three_then_six_then_three_others() {
    let a = Node::found();
    let mut ledger = Ledger::create(&a, "");
    let [b, c] = ledger.under_load(&[&a], || a.add(&[]));
    assert_eq!(replicas(&a).len(), 3);
    let [d, e, f] = ledger.under_load(&[&a, &b, &c], || b.add(&[]));
    wait_for_ring(&[&a, &b, &c, &d, &e, &f]);
    ledger.under_load(&[&d, &e, &f], || {
        // The node that takes the command is among those that leave.
        a.admin(&["decommission", &a.id, &b.cql.to_string(), &c.id, "--yes"]).succeeds();
        for mut node in [a, b, c] {
            node.process.finish().succeeds();
        }
    });
    wait_for_ring(&[&d, &e, &f]);
    ledger.check(&[&d, &e, &f]);
}

#[test]
fn a_dead_node_is_replaced_and_another_is_removed() {
    let [a, mut b, mut c] = Node::three();
    let [d] = a.add(&[]);
    let mut ledger = Ledger::create(&a, THREE_COPIES);
    a.admin(&["remove", &b.id, "--yes"]).fails_with("decommission");

    let inherited = tokens(&a, &b);
    let [e] = ledger.under_load(&[&a, &d], || {
        b.kill();
        a.wait_to_see(&b, false);
        a.add(&["--replace", &b.id])
    });
    wait_for_ring(&[&a, &c, &d, &e]);
    assert_eq!(tokens(&a, &e), inherited);

    ledger.under_load(&[&a, &d, &e], || {
        c.kill();
        d.wait_to_see(&c, false);
        d.admin(&["remove", &c.id, "--yes"]).succeeds();
    });
    wait_for_ring(&[&a, &d, &e]);
    ledger.check(&[&a, &d, &e]);

    for removed in [b, c] {
        run(&mut serve(&removed.dir, &[]), "").fails_with("was removed from its cluster");
    }
}

#[test]
fn the_last_node_recovers_from_a_lost_majority() {
    let [a, mut b, mut c] = Node::three();
    let mut ledger = Ledger::create(&a, "");
    b.kill();
    c.kill();
    a.wait_to_see(&b, false);
    a.wait_to_see(&c, false);
    a.shell(&["-e", "CREATE KEYSPACE other"], "").fails_with("voting nodes");
    a.admin(&["remove", &b.id, &c.id, "--yes", "--accept-loss"]).fails_with("--force");
    a.admin(&["remove", &b.id, &c.id, "--yes", "--force"]).fails_with("--accept-loss");
    assert_eq!(a.members().len(), 3);

    a.admin(&["remove", &b.id, &c.id, "--yes", "--force", "--accept-loss"]).succeeds();
    wait_for_ring(&[&a]);
    a.cql("CREATE KEYSPACE other");
    let [d] = ledger.under_load(&[&a], || a.add(&[]));
    ledger.check(&[&a, &d]);
}

#[test]
fn a_node_of_weight_zero_holds_nothing_and_routes() {
    let a = Node::found();
    let mut ledger = Ledger::create(&a, ONE_COPY);
    let [b] = a.add(&["--weight", "0"]);
    ledger.under_load(&[&b], || b.admin(&["flush"]).succeeds());
    assert_eq!((share(&b), load(&b), tokens(&a, &b).len()), (0.0, 0, 0));

    ledger.under_load(&[&a, &b], || a.admin(&["weight", &b.id, "3", "--yes"]).succeeds());
    assert!((share(&b) - 0.75).abs() < 0.02, "{}", share(&b));

    ledger.under_load(&[&a, &b], || a.admin(&["weight", &a.id, "0", "--yes"]).succeeds());
    a.admin(&["flush"]).succeeds();
    assert_eq!((share(&a), load(&a)), (0.0, 0));
    ledger.check(&[&a, &b]);
    a.admin(&["weight", &b.id, "0", "--yes"]).fails_with("refused");
}

#[test]
fn moves_upset_the_balance_and_rebalance_restores_it() {
    let [a, b, c] = Node::three();
    let mut ledger =
        Ledger::create(&a, "WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 2}");
    let (given, kept) = (tokens(&a, &a)[2..].to_vec(), tokens(&a, &a)[..2].to_vec());
    let command =
        Vec::from_iter(["move", "--yes", &c.id, "-5"].into_iter().chain(given.iter().map(|token| &**token)));
    ledger.under_load(&[&a, &b, &c], || a.admin(&command).succeeds());
    assert_eq!(tokens(&b, &a), kept);
    assert!(tokens(&b, &c).contains(&"-5".into()));
    assert!(share(&a) < share(&c) / 2.0);

    ledger.under_load(&[&a, &b, &c], || b.admin(&["rebalance", "--yes"]).succeeds());
    assert!((share(&c) / share(&a) - 1.0).abs() < 0.03, "{:#?}", a.members());

    ledger.under_load(&[&a, &b, &c], || c.admin(&["move", &c.id, "--rack", "far", "--yes"]).succeeds());
    assert!(replicas(&c).iter().any(|replica| replica["id"] == c.id && replica["rack"] == "far"));
    ledger.check(&[&a, &b, &c]);
}

#[test]
fn a_change_needs_consent_and_enough_replicas() {
    let [a, b, c] = Node::three();
    let ledger = Ledger::create(&a, THREE_COPIES);
    let before = tokens(&a, &c);
    a.admin(&["decommission", &c.id, "--yes"]).fails_with("bank");
    a.admin(&["decommission", "127.0.0.1:1", "--yes"]).fails_with("127.0.0.1:1");
    a.admin(&["weight", &c.id, "-1", "--yes"]).fails_with("weight");

    a.cql(&format!("ALTER KEYSPACE bank {ONE_COPY}"));
    wait_for_tasks(&a);
    let proposal = a.admin(&["decommission", &c.id, "--dry-run", "--json"]).json();
    let shares = proposal["plan"]["nodes"].as_array().unwrap();
    let leaver = shares.iter().find(|share| share["id"] == c.id).unwrap();
    assert_eq!((leaver["after"].as_f64(), &proposal["task"]), (Some(0.0), &Json::Null));
    assert!(proposal["plan"]["bytes"].as_u64().unwrap() > 0, "{proposal:#}");
    for answer in ["", "n\n"] {
        let plan = a.admin_with_input(&["decommission", &c.id], answer).fails_with("nothing was changed");
        assert!(plan.contains("will be copied"), "{plan}");
    }
    assert_eq!(tokens(&a, &c), before);

    a.admin_with_input(&["decommission", &c.id], "y\n").succeeds();
    wait_for_ring(&[&a, &b]);
    ledger.check(&[&a, &b]);
}

#[test]
fn a_change_is_cancelled_before_its_switch() {
    let [a, b, c] = Node::three();
    let [mut d] = a.add(&["--weight", "0"]);
    wait_for_tasks(&a);
    let mut ledger = Ledger::create(&a, THREE_COPIES);
    let before = [&a, &b, &c].map(|node| tokens(&a, node));

    // The change cannot get past its copying while the node that gains data stands still.
    let id = ledger.under_load(&[&a, &b], || {
        let request = json!({ "action": "weight", "nodes": [d.id], "weight": 1 });
        let (_, started) = a.http("POST", "/v1/tasks", &request);
        d.process.signal(Signal::STOP);
        let id = started["task"]["id"].as_u64().unwrap_or_else(|| panic!("{started}")).to_string();
        // It stays queued if the stopped node was the one to begin it.
        wait_until("the change to be stuck", || {
            let (_, task) = b.http("GET", &format!("/v1/tasks/{id}"), &Json::Null);
            task["step"] == "copy" || b.member(&d)["up"] == false
        });
        assert_eq!(b.admin(&["tasks", "--cancel", &id, "--json"]).json()["state"], "cancelled");
        d.process.signal(Signal::CONT);
        wait_for_ring(&[&a, &b, &c, &d]);
        id
    });
    c.admin(&["tasks", "--watch", &id]).fails_with("was cancelled");
    assert_eq!([&a, &b, &c].map(|node| tokens(&d, node)), before);
    wait_until("what was received to be erased", || {
        d.admin(&["flush"]).succeeds();
        load(&d) == 0
    });

    let done = ledger.under_load(&[&d], || a.admin(&["weight", &d.id, "1", "--yes", "--json"]).json());
    a.admin(&["tasks", "--cancel", &done["task"]["id"].to_string()]).fails_with("refused");
    ledger.check(&[&a, &b, &c, &d]);
}

#[test]
fn the_replication_factor_goes_from_one_to_three_and_back() {
    let [a, b, c] = Node::three();
    let mut ledger = Ledger::create(&a, ONE_COPY);
    for (replication, factor) in [(THREE_COPIES, 3), (ONE_COPY, 1)] {
        ledger.under_load(&[&a, &b, &c], || {
            a.cql(&format!("ALTER KEYSPACE bank {replication}"));
            wait_for_tasks(&a);
        });
        assert_eq!(replicas(&a).len(), factor);
        ledger.check(&[&a, &b, &c]);
    }
}

#[test]
fn a_new_datacenter_gets_a_whole_copy() {
    let mut a = Node::found();
    let mut ledger = Ledger::create(&a, ONE_COPY);
    let [b, c] = ledger.under_load(&[&a], || a.add(&["--datacenter", "east"]));
    ledger.under_load(&[&a, &b], || {
        b.cql("ALTER KEYSPACE bank WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 1, 'east': 1}");
        wait_for_tasks(&b);
    });
    a.kill();
    for node in [&b, &c] {
        assert!(scan(node, Consistency::LocalQuorum) == *ledger.rows(), "{} lacks rows", node.cql);
    }
}

#[test]
fn former_owners_free_their_space_unasked() {
    let a = Node::found();
    let ledger = Ledger::create(&a, ONE_COPY);
    a.admin(&["flush"]).succeeds();
    a.admin(&["compact"]).succeeds();
    let before = load(&a);
    assert!(before > 400 * ledger.rows().len() as u64);

    let [b] = a.add(&["--weight", "3"]);
    wait_for_tasks(&a);
    assert!(load(&a) < before / 3, "{} of {before} bytes are left", load(&a));
    ledger.check(&[&a, &b]);
}
