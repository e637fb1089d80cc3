//! Writes to tables that are sharded by time: first what their directories need, then the rows.

use std::cell::RefCell;
use std::rc::Rc;

use gyre_query::{Listing, Notice, Windowed};
use gyre_ring::Consistency;
use gyre_storage::Timestamp;

use super::execute::Outcome;
use crate::agreement::Levels;
use crate::cluster::Epoch;
use crate::coordinator::{Origin, Target};
use crate::core::Core;
use crate::error::RequestError;
use crate::memory::Lease;
use crate::planted::Fault;
use crate::trace;

const SLOTS: usize = 32 << 10;

/// The listings that this core has had acknowledged, each in the slot that its id picks. Forgetting
/// one costs a write. It takes no memory until the first.
#[derive(Default)]
pub(crate) struct Noticed(RefCell<Vec<(u128, Timestamp)>>);

/// What a listing is remembered under, besides its id.
#[derive(Clone, Copy)]
struct Occasion {
    level: Consistency,
    fence: Epoch,
    seconds: u64,
}

impl Occasion {
    /// A directory can be lost with its replicas, so a listing is forgotten when the ring changes, and
    /// after a minute. Each has its own second for that.
    fn place(self, id: u128) -> (usize, u128) {
        let minute = (self.seconds + (id >> 64) as u64 % 60) / 60;
        (
            id as usize % SLOTS,
            id ^ u128::from(self.level.code()) ^ u128::from(minute << 8) ^ u128::from(self.fence.0) << 64,
        )
    }
}

impl Noticed {
    fn has(&self, Listing { id, needed, .. }: Listing, occasion: Occasion) -> bool {
        let (slot, id) = occasion.place(id);
        self.0.borrow().get(slot).is_some_and(|&(known, timestamp)| known == id && timestamp >= needed)
    }

    fn add(&self, Listing { id, timestamp, .. }: Listing, occasion: Occasion) {
        let ((slot, id), slots) = (occasion.place(id), &mut *self.0.borrow_mut());
        slots.resize(SLOTS, Default::default());
        slots[slot] = (id, timestamp);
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
        let request = lease.bytes();
        while let Some((table, read)) = windowed.read() {
            windowed.resume(&self.read(Target::Table(table), &read, level).await?);
            lease.reserve(request + 2 * windowed.held_bytes()).await?;
        }
        let (notices, effect, sweep) = windowed.finish();
        let seconds = self.node.wall.micros().max(0) as u64 / 1_000_000;
        let occasion = Occasion { level, fence: self.routes().view.metadata.fence, seconds };
        let is_new = |notice: &Notice| {
            notice
                .listing
                .is_none_or(|it| !self.noticed.has(it, occasion) && !Fault::SkipListing.is_planted())
        };
        self.post(&notices, is_new, origin, occasion).await?;
        let outcome = self.take_effect(effect, origin, levels, lease).await?;
        for mutations in sweep {
            let mutations =
                mutations.into_iter().map(|(table, mutation)| (Target::Storage(table.storage), mutation));
            // The rows are deleted whatever comes of this, and hints and repair carry it further.
            if let Err(error) = Box::pin(self.write_all(mutations.collect(), origin, Consistency::One)).await
            {
                tracing::warn!("the space of some deleted windows of time may not be freed: {error}");
                break;
            }
        }

        // If a table was truncated meanwhile, the rows may be in its new storage and their listing in the old.
        let routes = self.routes();
        let is_outdated = |it: &Notice| {
            routes.route(Target::Table(it.table)).is_ok_and(|now| now.storage != it.table.storage)
        };
        self.post(&notices, is_outdated, origin, occasion).await.map_err(|_| RequestError::Undecided)?;
        Ok(outcome)
    }

    async fn post(
        self: &Rc<Self>,
        notices: &[Notice<'_>],
        is_due: impl Fn(&Notice) -> bool,
        origin: Origin,
        occasion: Occasion,
    ) -> Result<(), RequestError> {
        let due: Vec<_> = notices.iter().filter(|notice| is_due(notice)).collect();
        if due.is_empty() {
            return Ok(());
        }
        trace::note(|| format!("Updating {} entries of directories first", due.len()));
        let mutations =
            due.iter().map(|notice| (Target::Table(notice.table), notice.mutation.clone())).collect();
        match Box::pin(self.write_all(mutations, origin, occasion.level)).await {
            // No row is written yet, whatever became of the notices.
            Err(error) if error.may_have_applied() => {
                return Err(RequestError::Declined(
                    "too few replicas of the partition's directory answered".into(),
                ));
            }
            outcome => outcome?,
        }
        due.iter()
            .filter_map(|notice| notice.listing)
            .for_each(|listing| self.noticed.add(listing, occasion));
        Ok(())
    }
}
