//! Faults that a test can plant in the nodes of its own thread, to show that a checker catches them.
//!
//! Without debug assertions there is no way to plant one, and the code for each is compiled out.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    AcknowledgeBeforeSync,
    SkipReadRepair,
    PurgeWithoutRepair,
    /// Delayed writes and old hints are taken even after a purge.
    TakeLateWrites,
    DropFence,
    WriteToOneRing,
    /// A restart forgets what was promised and accepted for conditional writes.
    ForgetPromises,
    /// A round of Paxos that writes nothing answers after its first phase.
    SkipAcceptOfReads,
    SkipBatchRecord,
    /// An increment that too few replicas acknowledged is applied again.
    ReapplyCounter,
    ClaimNothingWritten,
    /// No hints, and no automatic repair.
    NeverRepair,
    /// A read of a hot partition takes the answer of one that began before it arrived.
    ShareEarlierRead,
    /// Rows are written to a window of time that its directory does not list.
    SkipListing,
}

#[cfg(debug_assertions)]
thread_local!(static PLANTED: std::cell::Cell<Option<Fault>> = const { std::cell::Cell::new(None) });

#[cfg(debug_assertions)]
pub fn plant(fault: Option<Fault>) {
    PLANTED.set(fault);
}

impl Fault {
    pub const ALL: [Self; 14] = [
        Self::AcknowledgeBeforeSync,
        Self::SkipReadRepair,
        Self::PurgeWithoutRepair,
        Self::TakeLateWrites,
        Self::DropFence,
        Self::WriteToOneRing,
        Self::ForgetPromises,
        Self::SkipAcceptOfReads,
        Self::SkipBatchRecord,
        Self::ReapplyCounter,
        Self::ClaimNothingWritten,
        Self::NeverRepair,
        Self::ShareEarlierRead,
        Self::SkipListing,
    ];

    #[cfg(debug_assertions)]
    pub fn is_planted(self) -> bool {
        PLANTED.get() == Some(self)
    }

    #[cfg(not(debug_assertions))]
    #[inline(always)]
    pub fn is_planted(self) -> bool {
        false
    }
}
