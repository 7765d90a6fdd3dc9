//! Lets a sender that was refused learn when its log has room.

use crossbeam_utils::CachePadded;

use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU64};

/// What a refused sender waits for. After each change, the sender must wake the engine.
#[derive(Default)]
pub struct Room {
    wanted: CachePadded<AtomicU64>,
    owed_event: AtomicBool,
}

/// What the engine must do after it has offered room.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offer {
    /// Wake a sender that waits.
    pub wake: bool,
    /// Tell the application with an event.
    pub event: bool,
}

impl Room {
    /// Notes that a claim was refused that would end at `end`.
    pub fn want(&self, end: u64) {
        self.wanted.store(end, Release);
    }

    /// Asks for an event when the latest refused claim would succeed.
    pub fn expect_event(&self) {
        self.owed_event.store(true, Release);
    }

    /// The end of the claim that was refused, or 0.
    #[inline]
    pub fn wanted(&self) -> u64 {
        self.wanted.load(Acquire)
    }

    /// The engine's side. `has_room` says whether a claim with the given end would succeed now.
    #[inline]
    pub fn offer(&self, has_room: impl FnOnce(u64) -> bool) -> Offer {
        // The request for an event is read first, so that the refusal before it is seen too.
        let owed_event = self.owed_event.load(Acquire);
        let wanted = self.wanted();
        if wanted != 0 && (!has_room(wanted) || self.wanted.compare_exchange(wanted, 0, Release, Relaxed).is_err()) {
            return Offer::default();
        }
        Offer { wake: wanted != 0, event: owed_event && self.owed_event.swap(false, AcqRel) }
    }
}
