//! The slow-member rule. A member judges its own application, which only its engine can see.

use crate::protocol::settings::Settings;

/// Counts the ticks for which the application has read nothing while a sender waited for it.
#[derive(Default)]
pub struct Stall {
    consumed: u64,
    ticks: u32,
}

impl Stall {
    /// `consumed` is any number that changes when the application reads. A tick in which it may have had
    /// nothing to read is `excused`: that does not count, but does not clear the count either.
    pub fn tick(&mut self, holds_up_a_sender: bool, excused: bool, consumed: u64) {
        let stalled = holds_up_a_sender && consumed == self.consumed;
        self.ticks = if stalled { self.ticks.saturating_add((!excused).into()) } else { 0 };
        self.consumed = consumed;
    }

    pub fn deserves_warning(&self, settings: &Settings) -> bool {
        settings.tick() * self.ticks >= settings.slow_timeout / 5
    }

    pub fn deserves_exclusion(&self, settings: &Settings) -> bool {
        settings.tick() * self.ticks >= settings.slow_timeout
    }
}
