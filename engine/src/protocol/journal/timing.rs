//! The slow timers of a journaled group. They count *beats* that ran, so a process that was paused accuses no one.

use std::time::Duration;

use crate::protocol::settings::Settings;

/// The beats in `failure_timeout`. A member that is silent for that long is left out of the view.
pub const BEATS_TO_FAIL: u32 = 70;
/// A follower stands for election after at least this many beats without its leader.
pub const BEATS_TO_SUSPECT: u32 = 4;
/// A follower speaks at least once in this many beats.
pub const BEATS_TO_REPORT: u32 = 7;
/// A leave gives up after this many beats without progress.
pub const BEATS_TO_LEAVE: u32 = 4 * BEATS_TO_FAIL;

/// The period of a leader's heartbeats: 10 ms by default.
pub fn beat(settings: &Settings) -> Duration {
    settings.failure_timeout / BEATS_TO_FAIL
}
