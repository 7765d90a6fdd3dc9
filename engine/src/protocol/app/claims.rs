//! Lets a leave wait for the message that the application is still writing.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;
use vcast_ringbuf::Fence;

use super::shared::Shared;

/// Says whether a sender is between a claim and its commit.
///
/// The sender raises the flag and then looks whether the group is closed. Whoever closes the group does the reverse.
/// So a claim is either refused, or seen by the engine, which then waits for its commit.
pub struct ClaimFlag {
    /// The number of the guard of the open claim, or [`Self::LOWERED`].
    guard: CachePadded<AtomicU64>,
    fence: Fence,
}

impl ClaimFlag {
    pub(super) const LOWERED: u64 = 0;

    pub(super) fn new() -> Self {
        Self { guard: CachePadded::default(), fence: Fence::asymmetric() }
    }

    #[inline(always)]
    pub(super) fn raise(&self, guard: u64) {
        self.guard.store(guard, Release);
        self.fence.light();
    }

    #[inline(always)]
    pub(super) fn lower(&self) {
        self.guard.store(Self::LOWERED, Release);
    }

    /// Follows the closing of the group.
    pub(super) fn synchronise(&self) {
        self.fence.heavy();
    }

    /// Once this is false in a closed group, the log's committed position is final.
    pub fn is_raised(&self) -> bool {
        self.guard.load(Acquire) != Self::LOWERED
    }
}

/// Lowers the flag when a claim is dropped.
///
/// The outbox lends its guard to each claim, and a commit gives it back. The guard borrows nothing, because a claim
/// with a destructor that did would keep its group borrowed to the end of its scope. So a guard can outlive its claim's
/// last use, and has a number in order not to lower the flag of a later claim.
pub(super) struct ClaimGuard {
    pub shared: Arc<Shared>,
    pub number: u64,
}

impl Drop for ClaimGuard {
    fn drop(&mut self) {
        self.shared.claim.guard.compare_exchange(self.number, ClaimFlag::LOWERED, Release, Relaxed).ok();
    }
}
