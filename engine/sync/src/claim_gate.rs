//! Lets a close either refuse a claim or wait for it.

use crossbeam_utils::CachePadded;
use vcast_ringbuf::Fence;

use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU64};

/// Says whether a sender is between a claim and its commit, and whether it may claim at all.
///
/// The sender raises a flag and then looks whether the gate is closed. Whoever closes the gate does the reverse.
/// So a claim is either refused, or seen by the engine, which then waits for its commit.
pub struct ClaimGate {
    /// The number of the open claim, or [`Self::LOWERED`].
    flag: CachePadded<AtomicU64>,
    version: CachePadded<AtomicU64>,
    closed: AtomicBool,
    fence: Fence,
}

impl ClaimGate {
    /// The number that no claim has.
    pub const LOWERED: u64 = 0;

    /// An open gate. The sender takes the light side of `fence`.
    pub fn new(fence: Fence) -> Self {
        Self { flag: CachePadded::default(), version: CachePadded::default(), closed: AtomicBool::new(false), fence }
    }

    /// Begins the claim with `number`. The sender must look at the [`version`](Self::version) next.
    #[inline(always)]
    pub fn raise(&self, number: u64) {
        self.flag.store(number, Release);
        self.fence.light();
    }

    /// Ends the open claim.
    #[inline(always)]
    pub fn lower(&self) {
        self.flag.store(Self::LOWERED, Release);
    }

    /// Ends the claim with `number`, unless a later one has begun.
    pub fn abandon(&self, number: u64) {
        self.flag.compare_exchange(number, Self::LOWERED, Release, Relaxed).ok();
    }

    /// Once this is false at a closed gate, the log's committed position is final.
    pub fn is_raised(&self) -> bool {
        self.flag.load(Acquire) != Self::LOWERED
    }

    /// Rises after the close and after any other change that concerns the sender, so that a claim has one word to check.
    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    /// Makes the changes so far visible to a claim that sees the new version.
    #[inline]
    pub fn publish(&self) {
        self.version.fetch_add(1, AcqRel);
    }

    /// Refuses all further claims. One that was not refused is committed by now, or has raised the flag.
    pub fn close(&self) {
        self.closed.store(true, Release);
        self.publish();
        self.fence.heavy();
    }

    /// Whether claims are refused.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Acquire)
    }
}
