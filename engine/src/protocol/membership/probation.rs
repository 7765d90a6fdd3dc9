//! Keeps a member out for longer each time that it is soon excluded again.
//!
//! Each failure of a member stops `Safe` messages for a `failure_timeout`. So a member whose link keeps failing must
//! show that it can stay in touch with the group before it asks to join again.

use crate::protocol::audit::{Rule, obey};
use crate::protocol::report::Reason;
use crate::protocol::settings::TICKS_TO_SUSPECT;

/// The wait starts at one `failure_timeout`, and doubles this many times.
const MAX_DOUBLINGS: u32 = 4;
/// A life that lasts for this many ticks clears the record.
const FORGIVEN_TICKS: u32 = 64 * TICKS_TO_SUSPECT;

#[derive(Default)]
pub struct Probation {
    /// How many lives in a row have ended early, because the member was out of touch.
    exclusions: u32,
    /// For how many ticks the current life has been in a view.
    ticks_as_member: u32,
    /// For how many ticks the next life has been in touch with the group.
    ticks_in_touch: u32,
}

impl Probation {
    pub fn exclusions(&self) -> u32 {
        self.exclusions
    }

    pub fn tick_as_member(&mut self) {
        self.ticks_as_member = self.ticks_as_member.saturating_add(1);
        if self.ticks_as_member >= FORGIVEN_TICKS {
            self.exclusions = 0;
        }
    }

    /// A joiner that loses touch has been cut off for as long as would have excluded it, and starts to wait again.
    pub fn tick_as_joiner(&mut self, is_in_touch: bool) {
        self.ticks_in_touch = if is_in_touch { self.ticks_in_touch.saturating_add(1) } else { 0 };
    }

    pub fn on_departure(&mut self, reason: Option<Reason>) {
        if matches!(reason, Some(Reason::Suspected | Reason::BadLink | Reason::Missed)) {
            self.exclusions = self.exclusions.saturating_add(1);
            self.ticks_in_touch = 0;
        }
        self.ticks_as_member = 0;
    }

    /// For how many ticks the joiner must be in touch, unless it has been. A single exclusion costs no wait.
    pub fn wait(&self) -> Option<u32> {
        let ticks = TICKS_TO_SUSPECT << self.exclusions.checked_sub(2)?.min(MAX_DOUBLINGS);
        (self.ticks_in_touch < ticks && obey(Rule::FlappingMemberWaits)).then_some(ticks)
    }
}
