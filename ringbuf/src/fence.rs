//! A pair of fences, of which one side can pay for both.

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use crate::membarrier::Membarrier;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU8, AtomicU32, fence};

/// Both sides execute a full fence.
const EVEN: u8 = 0;
/// The light side executes nothing, and the heavy side interrupts it.
const UNEVEN: u8 = 1;
/// One thread is changing the mode. Both sides pay in full meanwhile.
const CHANGING: u8 = 2;

/// The light side becomes free after this many fences with no heavy one between. They have then cost about as much as
/// the interruption will.
const FENCES_WORTH_AN_INTERRUPTION: u32 = if cfg!(loom) { 1 } else { 1024 };

/// Orders a store before a load on two threads, of which one does so often and the other seldom.
///
/// If one thread stores, calls [`light`](Self::light) and loads, and another stores, calls [`heavy`](Self::heavy) and
/// loads, then at least one of them sees the other's store. A clone is the same pair of fences.
#[derive(Clone, Debug)]
pub struct Fence(Option<Arc<Asymmetry>>);

#[derive(Debug)]
struct Asymmetry {
    mode: CachePadded<AtomicU8>,
    /// About how many full fences the light side has executed since the last heavy one.
    paid: CachePadded<AtomicU32>,
    membarrier: Membarrier,
}

impl Fence {
    /// Both sides cost a full fence.
    pub const SYMMETRIC: Self = Self(None);

    /// Both sides cost a full fence, until the light side has been taken about a thousand times in a row. It then costs
    /// only a load, and the next heavy side interrupts every running thread of the process with `membarrier(2)`.
    /// Where the kernel refuses that, this is [`SYMMETRIC`](Self::SYMMETRIC).
    pub fn asymmetric() -> Self {
        Self(Membarrier::register().map(|membarrier| {
            let (mode, paid) = (CachePadded::new(AtomicU8::new(EVEN)), CachePadded::new(AtomicU32::new(0)));
            Arc::new(Asymmetry { mode, paid, membarrier })
        }))
    }

    /// The frequent side.
    #[inline(always)]
    pub fn light(&self) {
        let Some(asymmetry) = &self.0 else { return fence(SeqCst) };
        asymmetry.membarrier.interruption_point();
        if asymmetry.mode.load(Acquire) != UNEVEN {
            asymmetry.pay();
        }
    }

    /// The rare side. Returns false if the other side was not fenced, which a seccomp filter can cause that was
    /// installed after this value was made.
    pub fn heavy(&self) -> bool {
        fence(SeqCst);
        self.restart_count();
        let Some(asymmetry) = &self.0 else { return true };
        if asymmetry.mode.load(Acquire) == EVEN {
            return true;
        }
        let changes = asymmetry.mode.compare_exchange(UNEVEN, CHANGING, Relaxed, Relaxed).is_ok();
        // After this, a thread that has skipped its fence has its store visible, and no other skips one.
        let fenced = asymmetry.membarrier.fence_all_threads();
        if changes {
            asymmetry.mode.store(if fenced { EVEN } else { UNEVEN }, Release);
        }
        fenced
    }

    /// Ends the current series of light fences, so that it does not count towards making them free.
    pub(crate) fn restart_count(&self) {
        if let Some(asymmetry) = &self.0 {
            asymmetry.paid.store(0, Relaxed);
        }
    }

    /// Whether the next [`heavy`](Self::heavy) would interrupt the process's threads.
    pub fn would_interrupt(&self) -> bool {
        self.0.as_ref().is_some_and(|asymmetry| asymmetry.mode.load(Relaxed) != EVEN)
    }
}

impl Asymmetry {
    #[cold]
    fn pay(&self) {
        fence(SeqCst);
        let paid = self.paid.load(Relaxed).saturating_add(1);
        self.paid.store(paid, Relaxed);
        if paid >= FENCES_WORTH_AN_INTERRUPTION && self.mode.compare_exchange(EVEN, CHANGING, Relaxed, Relaxed).is_ok()
        {
            // A heavy side that still saw `EVEN` interrupts nobody. This shows its store to whoever sees `UNEVEN`.
            fence(SeqCst);
            self.mode.store(UNEVEN, Release);
        }
    }
}
