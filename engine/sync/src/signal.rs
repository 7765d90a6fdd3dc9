//! Wakes any number of threads.

use std::time::Duration;

use crate::lock;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU64, AtomicUsize, fence};
use crate::sync::{Condvar, Mutex};

/// Wakes the threads that wait for one kind of change. It costs no lock while none does.
#[derive(Default)]
pub struct Signal {
    waiters: AtomicUsize,
    changes: AtomicU64,
    sleep: Mutex<()>,
    changed: Condvar,
}

/// Counts as waiting for a [`Signal`] until it is dropped.
pub struct Waiter<'a>(&'a Signal);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.waiters.fetch_sub(1, Relaxed);
    }
}

impl Signal {
    /// Follows a change, and returns whether anybody was waiting.
    pub fn notify(&self) -> bool {
        fence(SeqCst);
        if self.waiters.load(Relaxed) == 0 {
            return false;
        }
        self.changes.fetch_add(1, Release);
        drop(lock(&self.sleep));
        self.changed.notify_all();
        true
    }

    /// From now on, the caller sees a change or else [`notify`](Self::notify) sees the caller.
    pub fn enter(&self) -> Waiter<'_> {
        self.waiters.fetch_add(1, Relaxed);
        fence(SeqCst);
        Waiter(self)
    }

    /// Returns what `check` finds, or else sleeps until a change or the `timeout`. It may wake for no reason.
    pub fn check_or_wait<T>(&self, timeout: Duration, check: impl FnOnce() -> Option<T>) -> Option<T> {
        let _waiter = self.enter();
        let seen = self.changes.load(Acquire);
        let found = check();
        if found.is_none() {
            let guard = lock(&self.sleep);
            if self.changes.load(Relaxed) == seen {
                drop(self.changed.wait_timeout(guard, timeout));
            }
        }
        found
    }
}
