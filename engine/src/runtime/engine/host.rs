//! What the engine does now and then about its host, in cycles that run anyway.

use std::time::Duration;

use super::Engine;
use crate::protocol::time::Time;

const PERIOD: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Host {
    due: Time,
}

impl Engine {
    #[inline]
    pub(super) fn tend_host(&mut self) {
        if self.now >= self.host.due {
            self.host.due = self.now + PERIOD;
            self.check_absent_members();
        }
    }

    #[cold]
    fn check_absent_members(&mut self) {
        for member in self.roster.members() {
            member.check_absent(|name| self.parts.name.has_ended(name));
        }
    }
}
