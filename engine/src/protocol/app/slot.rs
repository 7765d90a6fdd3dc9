//! Where the engine leaves the end of one call for the thread or task that waits for it.

use std::sync::Mutex;
use std::task::Waker;

use vcast_sync::lock;

struct Awaited<T> {
    value: Option<T>,
    waker: Option<Waker>,
}

pub struct Slot<T>(Mutex<Awaited<T>>);

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self(Mutex::new(Awaited { value: None, waker: None }))
    }
}

impl<T> Slot<T> {
    /// Takes the value, or else has `waker` woken when it comes.
    pub fn poll(&self, waker: Option<&Waker>) -> Option<T> {
        let mut awaited = lock(&self.0);
        if awaited.value.is_none() {
            awaited.waker = waker.cloned();
        }
        awaited.value.take()
    }

    /// Returns whom to wake, which the caller does once it holds no lock.
    #[must_use]
    pub(super) fn fill(&self, value: T) -> Option<Waker> {
        let mut awaited = lock(&self.0);
        awaited.value = Some(value);
        awaited.waker.take()
    }
}
