//! Times an application that others wait for. It is named after a fifth of their time-out, and given up on after all of it.

use std::time::Duration;

/// For how long an application has made no progress while something waited for it.
#[derive(Default)]
pub struct Stall {
    progress: u64,
    lasted: Duration,
    warned: bool,
}

impl Stall {
    /// Counts one tick of length `elapsed`. `progress` is any number that changes when the application acts.
    /// A tick in which it may have had nothing to do has length zero: that does not count, or clear the count either.
    pub fn tick(&mut self, elapsed: Duration, is_awaited: bool, progress: u64) {
        if is_awaited && progress == self.progress {
            self.lasted += elapsed;
        } else {
            *self = Self { progress, ..Self::default() };
        }
    }

    pub fn has_lasted(&self, span: Duration) -> bool {
        self.lasted >= span
    }

    /// Returns true once in a stall, when that has lasted for a fifth of `timeout`.
    pub fn take_warning(&mut self, timeout: Duration) -> bool {
        self.has_lasted(timeout / 5) && !std::mem::replace(&mut self.warned, true)
    }

    pub fn is_warned(&self) -> bool {
        self.warned
    }
}
