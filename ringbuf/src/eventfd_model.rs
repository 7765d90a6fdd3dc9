//! What stands in for an eventfd under loom, which must see every wait to find a deadlock.

use std::io;
use std::time::Duration;

use loom::sync::{Condvar, Mutex};

#[derive(Debug, Default)]
pub(crate) struct EventFd {
    count: Mutex<u64>,
    readable: Condvar,
}

impl EventFd {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self::default())
    }

    pub(crate) fn increment(&self) {
        *self.count.lock().unwrap() += 1;
        self.readable.notify_all();
    }

    pub(crate) fn take(&self) -> u64 {
        std::mem::take(&mut *self.count.lock().unwrap())
    }

    /// Loom has no clock, so a time-out expires at once. It is an error here, which lets a test
    /// ask whether the descriptor is readable.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> io::Result<()> {
        let mut count = self.count.lock().unwrap();
        while *count == 0 {
            if timeout.is_some() {
                return Err(io::ErrorKind::TimedOut.into());
            }
            count = self.readable.wait(count).unwrap();
        }
        Ok(())
    }
}
