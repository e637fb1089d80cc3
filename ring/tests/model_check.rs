//! In every interleaving of small clusters the protocols keep their promises, and with any
//! one rule taken away they do not. The `model_check` example goes on to larger ones.

mod models;

use models::{change, metadata, prove, refute};

#[test]
fn every_epoch_has_one_value() {
    for model in metadata::sound() {
        prove(model);
    }
}

#[test]
fn weakened_voting_chooses_two_values() {
    for model in metadata::weakened() {
        refute(model, metadata::AGREEMENT);
    }
}

#[test]
fn no_change_hides_a_write_from_a_quorum_read() {
    for model in change::sound() {
        prove(model);
    }
}

#[test]
fn weakened_changes_hide_writes() {
    for (model, promise) in change::weakened() {
        refute(model, promise);
    }
}
