//! What a host has besides its network, and the faults of that.

use crate::protocol::time::Time;

/// The resources of one host. A machine outlives the processes that run on it, so a disk and its faults belong here.
#[derive(Default)]
pub struct Machine {
    /// Its process does not run before this time.
    pub paused_until: Time,
    /// Its process can map no ring before this time.
    pub out_of_memory_until: Time,
}

impl Machine {
    /// Forgets the faults that were those of the process before.
    pub(super) fn on_process_start(&mut self) {
        (self.paused_until, self.out_of_memory_until) = (Time(0), Time(0));
    }

    /// Ends the faults that need not end by themselves.
    pub fn heal(&mut self) {
        self.out_of_memory_until = Time(0);
    }

    /// Runs `work` with the faults that the machine has at `now`.
    pub(super) fn run<T>(&self, now: Time, work: impl FnOnce() -> T) -> T {
        set_out_of_memory(now < self.out_of_memory_until);
        let result = work();
        set_out_of_memory(false);
        result
    }
}

/// Only tests have the hook that makes a mapping fail.
fn set_out_of_memory(_is_out: bool) {
    #[cfg(test)]
    crate::protocol::audit::OUT_OF_MEMORY.set(_is_out);
}
