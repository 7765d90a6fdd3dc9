//! Clocks that all members share, since they run on one kernel.

use std::time::Duration;

use nix::time::ClockId;

/// Monotonic time since boot.
pub fn now() -> Duration {
    read(ClockId::CLOCK_MONOTONIC)
}

/// Processor time used by all threads of this process.
pub fn cpu_used() -> Duration {
    read(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

fn read(clock: ClockId) -> Duration {
    clock.now().expect("Linux has this clock").into()
}
