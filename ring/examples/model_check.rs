//! Checks the models of the tests, and then clusters too large for a debug build.
//!
//! ```sh
//! cargo run --release -p gyre-ring --example model_check
//! ```

#[path = "../tests/models/mod.rs"]
mod models;

use gyre_ring::Consistency::{EachQuorum, LocalQuorum, Quorum};
use models::change::{self, Changing, Script};
use models::metadata::{self, MOVING, Metadata};
use models::{prove, refute};

fn larger_votes() -> [Metadata; 4] {
    [
        Metadata { attempts: 3, ..MOVING },
        Metadata { attempts: 3, restarts: 1, ..MOVING },
        Metadata { founders: "AB", epochs: 1, late_replies: true, ..MOVING },
        Metadata { founders: "A", proposers: &[('A', "B"), ('B', "ABC")], epochs: 3, attempts: 4, ..MOVING },
    ]
}

fn larger_changes() -> Vec<Script> {
    let (start, across) = (Script::start, Script::across);
    vec![
        start("ABCD", 3).then("BCD", 3).doubting("ABCD"),
        start("ABC", 3).then("DEABC", 3),
        start("ABCD", 3).then("ABCD", 4).doubting("A"),
        start("ABCD", 4).then("ABCD", 2).doubting("ACD"),
        start("ABC", 3).then("ABC", 5).then("C", 1).doubting("AB"),
        start("ABC", 3).then("DABC", 3).rolled_back().then("DABC", 3),
        start("ABC", 3).then("DABC", 3).then("ABC", 3),
        start("ABC", 1).then("ABC", 3).doubting("ABC").then("ABC", 1).doubting("ABC"),
        across(Quorum, "ABa", [2, 1]).then_across("ABb", [2, 1]).doubting("Aa"),
        across(LocalQuorum, "ABCa", [3, 1]).then_across("ABa", [2, 1]).doubting("ABC"),
        across(EachQuorum, "ABa", [2, 1]).then_across("ACb", [2, 1]).doubting("B"),
    ]
}

fn main() {
    println!("States explored, with no promise broken:");
    for model in metadata::sound().into_iter().chain(larger_votes()) {
        println!("{:>10}  {model}", prove(model));
    }
    let larger = larger_changes().into_iter().map(|script| Changing { script, flaw: None });
    for model in change::sound().into_iter().chain(larger) {
        println!("{:>10}  {model}", prove(model.clone()));
    }

    println!("\nSteps to a broken promise, with one rule taken away:");
    for model in metadata::weakened() {
        println!("{:>10}  {model}", refute(model, metadata::AGREEMENT).len());
    }
    for (model, promise) in change::weakened() {
        println!("{:>10}  {model}", refute(model.clone(), promise).len());
    }
}
