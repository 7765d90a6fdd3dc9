//! The bound on a caller's open calls, and on the replies that wait at a member.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// What a call or reply of `len` bytes takes of an allowance.
#[inline]
pub fn weight(len: usize) -> usize {
    1 + (len >> 14)
}

/// Any threads may take from an allowance and give back to it.
#[derive(Default)]
pub struct Allowance {
    used: AtomicUsize,
    /// Whether a `Writable` event is owed.
    has_refused: AtomicBool,
}

impl Allowance {
    /// Nothing more is taken once this much has been.
    pub const LIMIT: usize = 4096;

    pub fn is_unused(&self) -> bool {
        self.used.load(SeqCst) == 0
    }

    /// Takes `weight` and returns true, or else has a later [`give_back`](Self::give_back) tell of the refusal.
    /// A weight of 0 only asks.
    #[inline]
    pub fn take(&self, weight: usize) -> bool {
        let take =
            || self.used.fetch_update(SeqCst, SeqCst, |used| (used < Self::LIMIT).then_some(used + weight)).is_ok();
        take() || {
            self.has_refused.store(true, SeqCst);
            take()
        }
    }

    /// Returns whether something was refused for want of the allowance.
    #[inline]
    pub fn give_back(&self, weight: usize) -> bool {
        self.cancel(weight);
        self.has_refused.load(SeqCst) && self.has_refused.swap(false, SeqCst)
    }

    /// Whether something was refused for which there is room now. It tells of each refusal once.
    #[inline]
    pub fn take_refusal(&self) -> bool {
        self.has_refused.load(SeqCst) && self.used.load(SeqCst) < Self::LIMIT && self.has_refused.swap(false, SeqCst)
    }

    /// Gives `weight` back, and leaves a refusal for a later look.
    #[inline]
    pub fn cancel(&self, weight: usize) {
        if weight > 0 {
            self.used.fetch_sub(weight, SeqCst);
        }
    }
}
