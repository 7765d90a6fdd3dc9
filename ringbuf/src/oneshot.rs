//! A place where one thread leaves one value for a task or thread that waits for it. Neither takes a lock.

use std::task::Waker;

use crate::UnsafeCell;
use crate::sync::Arc;
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// The value's cell is the filler's, and the waker's cell is the slot's.
const EMPTY: u8 = 0;
/// The waker's cell goes to whoever ends this state.
const AWAITED: u8 = 1;
/// The value's cell is the slot's.
const FILLED: u8 = 2;

#[derive(Debug)]
struct Shared<T> {
    state: AtomicU8,
    value: UnsafeCell<Option<T>>,
    waker: UnsafeCell<Option<Waker>>,
}

// SAFETY: the state lends each cell to one thread at a time.
unsafe impl<T: Send> Sync for Shared<T> {}

/// Creates an empty slot, and returns its two ends.
pub fn oneshot<T>() -> (Filler<T>, Slot<T>) {
    let shared = Shared { state: AtomicU8::new(EMPTY), value: UnsafeCell::new(None), waker: UnsafeCell::new(None) };
    let shared = Arc::new(shared);
    (Filler(shared.clone()), Slot(shared))
}

/// The end that gives the value.
#[derive(Debug)]
pub struct Filler<T>(Arc<Shared<T>>);

impl<T> Filler<T> {
    /// Returns whom to wake, which the caller does once it holds no lock.
    #[must_use]
    pub fn fill(self, value: T) -> Option<Waker> {
        // SAFETY: the slot uses this cell only in the state that this call sets below, and there is no other filler.
        self.0.value.with_mut(|cell| unsafe { *cell = Some(value) });
        if self.0.state.swap(FILLED, AcqRel) != AWAITED {
            return None;
        }
        // SAFETY: this call has ended the wait, and the slot no longer uses the waker's cell once it is filled.
        self.0.waker.with_mut(|cell| unsafe { (*cell).take() })
    }
}

/// The end that waits for the value.
#[derive(Debug)]
pub struct Slot<T>(Arc<Shared<T>>);

impl<T> Slot<T> {
    /// Takes the value, or else has `waker` woken when it comes, in place of any earlier one.
    pub fn poll(&mut self, waker: Option<&Waker>) -> Option<T> {
        let is_filled = match waker {
            Some(waker) => !self.register(waker),
            None => self.0.state.load(Acquire) == FILLED,
        };
        // SAFETY: the filler has finished with the value's cell, and `&mut self` rules out another taker.
        is_filled.then(|| self.0.value.with_mut(|cell| unsafe { (*cell).take() }))?
    }

    /// Returns false if the value has come instead.
    fn register(&mut self, waker: &Waker) -> bool {
        if self.0.state.compare_exchange(AWAITED, EMPTY, Acquire, Acquire) == Err(FILLED) {
            return false;
        }
        // SAFETY: the filler uses the waker's cell only if it finds the slot awaited, which it is not just now.
        let set_waker = |waker| self.0.waker.with_mut(|cell| unsafe { *cell = waker });
        set_waker(Some(waker.clone()));
        let is_awaited = self.0.state.compare_exchange(EMPTY, AWAITED, Release, Acquire).is_ok();
        if !is_awaited {
            set_waker(None);
        }
        is_awaited
    }

    /// Empties the slot and gives it a new filler, unless the last one is still there.
    pub fn renew(&mut self) -> Option<Filler<T>> {
        let shared = Arc::get_mut(&mut self.0)?;
        shared.state.store(EMPTY, Relaxed);
        (shared.value, shared.waker) = (UnsafeCell::new(None), UnsafeCell::new(None));
        Some(Filler(self.0.clone()))
    }
}
