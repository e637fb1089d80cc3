//! Stands in for sled, and is as unreliable as the node must expect it to be.

use std::collections::BTreeMap;

use fastrand::Rng;
use gyre_node::{Notes, Shelf};
use parking_lot::Mutex;

#[derive(Default)]
pub(super) struct FakeNotes([FakeShelf; 2]);

#[derive(Default)]
struct FakeShelf {
    notes: Mutex<BTreeMap<Vec<u8>, Vec<u8>>>,
    removed: Mutex<Vec<(Vec<u8>, Vec<u8>)>>,
}

impl FakeNotes {
    pub fn shelf(&self, shelf: Shelf) -> &dyn Notes {
        &self.0[shelf as usize]
    }

    /// A power cut may lose or tear any note, and bring back any that was removed.
    pub fn disturb(&self, dice: &mut Rng) {
        for shelf in &self.0 {
            let mut notes = shelf.notes.lock();
            notes.extend(shelf.removed.lock().drain(..));
            notes.retain(|_, _| dice.bool());
            for value in notes.values_mut() {
                if dice.u8(..8) == 0 {
                    value.truncate(dice.usize(..=value.len()));
                }
            }
        }
    }
}

impl Notes for FakeShelf {
    fn first_from(&self, key: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
        self.notes.lock().range(key.to_vec()..).next().map(|(key, value)| (key.clone(), value.clone()))
    }

    fn put(&self, notes: Vec<(Vec<u8>, Vec<u8>)>) -> bool {
        self.notes.lock().extend(notes);
        true
    }

    fn remove(&self, key: &[u8]) {
        self.removed.lock().extend(self.notes.lock().remove_entry(key));
    }

    fn clear(&self) {
        self.removed.lock().extend(std::mem::take(&mut *self.notes.lock()));
    }
}
