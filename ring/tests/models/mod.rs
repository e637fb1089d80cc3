//! Models of the protocols, built on the crate's own state machines, and the way to check one.

pub mod change;
pub mod metadata;

use std::fmt::{Debug, Display};
use std::hash::Hash;

use stateright::{Checker, Expectation, HasDiscoveries, Model};

/// Explores every state, and tells how many there are.
///
/// # Panics
///
/// If a promise is broken, or if the model never gets to where it could be.
pub fn prove<M>(model: M) -> usize
where
    M: Model<State: Hash + Debug + Clone + PartialEq + Send + Sync, Action: Debug + Clone + PartialEq>,
    M: Display + Send + Sync + 'static,
{
    let checker = model.checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
    let (model, mut found) = (checker.model(), checker.discoveries());
    for property in model.properties() {
        match (property.expectation, found.remove(property.name)) {
            (Expectation::Always, Some(path)) => {
                panic!("{model}: \"{}\" is broken by {:?}", property.name, path.into_actions())
            }
            (Expectation::Sometimes, None) => panic!("{model}: \"{}\" never happens", property.name),
            _ => {}
        }
    }
    checker.unique_state_count()
}

/// A shortest run that breaks the `promise`.
///
/// # Panics
///
/// If there is none.
pub fn refute<M>(model: M, promise: &'static str) -> Vec<M::Action>
where
    M: Model<State: Hash + Debug + Clone + PartialEq + Send + Sync, Action: Debug + Clone + PartialEq>,
    M: Display + Send + Sync + 'static,
{
    let checker = model.checker().finish_when(HasDiscoveries::AnyOf([promise].into())).spawn_bfs().join();
    match checker.discovery(promise) {
        Some(path) => path.into_actions(),
        None => panic!("{}: \"{promise}\" still holds", checker.model()),
    }
}
