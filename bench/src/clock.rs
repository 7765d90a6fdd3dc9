//! Clocks. Members agree on the start by the wall clock, and count monotonic time from there.

use std::thread;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;

/// Monotonic time since boot.
pub fn now() -> Duration {
    read(ClockId::CLOCK_MONOTONIC)
}

/// Time since 1970.
pub fn wall() -> Duration {
    read(ClockId::CLOCK_REALTIME)
}

/// What [`now`] reads at this time of the [`wall`] clock.
pub fn from_wall(time: Duration) -> Duration {
    // The quickest reading is one that the scheduler did not interrupt.
    let readings = [(); 5].map(|()| (now(), wall(), now()));
    let (before, wall, after) = readings.into_iter().min_by_key(|&(before, _, after)| after - before).expect("five");
    ((before + after) / 2 + time).saturating_sub(wall)
}

/// Processor time used by all threads of this process.
pub fn cpu_used() -> Duration {
    read(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

/// The same for another process, unless that is gone.
pub fn cpu_used_by(process: u32) -> Option<Duration> {
    Some(ClockId::pid_cpu_clock_id(Pid::from_raw(process as i32)).ok()?.now().ok()?.into())
}

pub fn sleep_until(time: Duration) {
    thread::sleep(time.saturating_sub(now()));
}

fn read(clock: ClockId) -> Duration {
    clock.now().expect("Linux has this clock").into()
}
