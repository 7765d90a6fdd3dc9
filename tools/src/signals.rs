//! SIGINT and SIGTERM, taken by a thread that does nothing else.

use std::{process, thread};

use nix::sys::signal::{SigSet, Signal};

/// Signals that are held until [`Signals::on_first`].
pub struct Signals(SigSet);

impl Signals {
    /// Must come before any thread starts, because threads inherit the mask.
    pub fn hold() -> nix::Result<Self> {
        let set = Signal::SIGINT | Signal::SIGTERM;
        set.thread_block()?;
        Ok(Self(set))
    }

    /// Runs `stop` on a thread of its own at the first signal. A second ends the process at once.
    pub fn on_first(self, stop: impl FnOnce() + Send + 'static) {
        thread::spawn(move || {
            self.0.wait()?;
            thread::spawn(stop);
            self.0.wait().map(|signal| process::exit(128 + signal as i32))
        });
    }
}
