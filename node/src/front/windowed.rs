//! Writes to tables that are sharded by time: first what their directories need, then the rows.

use std::cell::RefCell;
use std::rc::Rc;

use gyre_query::{Notice, Windowed};
use gyre_ring::Consistency;
use gyre_storage::Timestamp;

use super::execute::Outcome;
use crate::agreement::Levels;
use crate::coordinator::{Origin, Target};
use crate::core::Core;
use crate::error::RequestError;
use crate::memory::Lease;
use crate::planted::Fault;
use crate::trace;

const SLOTS: usize = 32 << 10;

/// The notices that this core has had acknowledged, each in the slot that its id and level pick.
/// Forgetting one costs a write. It takes no memory until the first.
#[derive(Default)]
pub(crate) struct Noticed(RefCell<Vec<(u128, Timestamp)>>);

impl Noticed {
    fn place(notice: &Notice, level: Consistency) -> (usize, u128) {
        let id = notice.id ^ u128::from(level.code());
        (id as usize % SLOTS, id)
    }

    fn has(&self, notice: &Notice, level: Consistency) -> bool {
        let (slot, id) = Self::place(notice, level);
        self.0.borrow().get(slot).is_some_and(|&(known, timestamp)| known == id && timestamp >= notice.needed)
    }

    fn add(&self, notice: &Notice, level: Consistency) {
        let ((slot, id), slots) = (Self::place(notice, level), &mut *self.0.borrow_mut());
        slots.resize(SLOTS, Default::default());
        slots[slot] = (id, notice.timestamp);
    }
}

impl Core {
    pub(super) async fn write_windowed(
        self: &Rc<Self>,
        mut windowed: Windowed<'_>,
        origin: Origin,
        levels: Levels,
        lease: &mut Lease,
    ) -> Result<Outcome, RequestError> {
        // A serial read must find whatever a condition has written, at any level of the write.
        let level = match (windowed.is_conditional(), levels.serial, levels.write) {
            (true, _, level @ (Consistency::All | Consistency::EachQuorum)) => level,
            (true, Consistency::LocalSerial, Consistency::Quorum) | (true, Consistency::Serial, _) => {
                Consistency::Quorum
            }
            (true, ..) => Consistency::LocalQuorum,
            (false, _, Consistency::Any) => Consistency::One,
            (false, _, level) => level,
        };
        while let Some((table, read)) = windowed.read() {
            windowed.resume(&self.read(Target::Table(table), &read, level).await?)?;
        }
        let (notices, effect) = windowed.finish();
        let is_new = |notice: &Notice| !self.noticed.has(notice, level) && !Fault::SkipListing.is_planted();
        self.post(&notices, is_new, origin, level).await?;
        let outcome = self.take_effect(effect, origin, levels, lease).await?;

        // If a table was truncated meanwhile, the rows may be in its new storage and their listing in the old.
        let routes = self.routes();
        let is_outdated = |it: &Notice| {
            routes.route(Target::Table(it.table)).is_ok_and(|now| now.storage != it.table.storage)
        };
        self.post(&notices, is_outdated, origin, level).await.map_err(|_| RequestError::Undecided)?;
        Ok(outcome)
    }

    async fn post(
        self: &Rc<Self>,
        notices: &[Notice<'_>],
        is_due: impl Fn(&Notice) -> bool,
        origin: Origin,
        level: Consistency,
    ) -> Result<(), RequestError> {
        let due: Vec<_> = notices.iter().filter(|notice| is_due(notice)).collect();
        if due.is_empty() {
            return Ok(());
        }
        trace::note(|| format!("Updating {} entries of directories first", due.len()));
        let mutations =
            due.iter().map(|notice| (Target::Table(notice.table), notice.mutation.clone())).collect();
        match Box::pin(self.write_all(mutations, origin, level)).await {
            // No row is written yet, whatever became of the notices.
            Err(error) if error.may_have_applied() => {
                return Err(RequestError::Declined(
                    "too few replicas of the partition's directory answered".into(),
                ));
            }
            outcome => outcome?,
        }
        due.iter().for_each(|notice| self.noticed.add(notice, level));
        Ok(())
    }
}
