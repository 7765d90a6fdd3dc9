//! SIGINT and SIGTERM, taken by a thread that does nothing else.

use std::process;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal};

use crate::threads;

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
    pub fn on_first(self, stop: impl FnOnce() + Send + 'static) -> Result<()> {
        let signals = self.0;
        threads::spawn(move || -> nix::Result<()> {
            signals.wait()?;
            let second = threads::spawn(move || signals.wait().map(|signal| process::exit(128 + signal as i32)));
            if second.is_err() {
                // With no thread to wait for it, the second signal has its default effect.
                signals.thread_unblock()?;
            }
            stop();
            Ok(())
        })?;
        Ok(())
    }
}
