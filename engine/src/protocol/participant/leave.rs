//! What a leave waits for before the group hears of it: a claim that is open, the first view, and replies that
//! belong in the log.

use super::{Participant, Phase};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::report::Reason;
use crate::protocol::settings::TICKS_TO_LEAVE;
use crate::protocol::time::Time;

/// How far the application's request to leave has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leave {
    /// Some of its messages cannot go out yet.
    Waiting { ticks: u32 },
    /// The end of the log is fixed, before a claim that is still open if `missed_claim`.
    Begun { missed_claim: bool },
}

impl Participant {
    pub(super) fn tick_leave(&mut self) {
        if let Some(Leave::Waiting { ticks }) = &mut self.leave {
            *ticks += 1;
        }
    }

    /// Begins the leave that was asked for, once it can take every message with it or has waited long enough.
    pub(super) fn advance_leave(&mut self, now: Time) {
        let Some(Leave::Waiting { ticks }) = self.leave else { return };
        // The flag is read first, because a commit lowers it after it has extended the log.
        let claim_is_open = self.cx.app.shared.claim.is_raised();
        let needs_view = matches!(&self.phase, Phase::Joining(joiner) if joiner.readers[0].committed() > 0);
        if (claim_is_open || needs_view) && ticks <= TICKS_TO_LEAVE && obey(Rule::LeaveAwaitsSends) {
            return reach(if claim_is_open { Mark::LeaveAwaitedClaim } else { Mark::LeaveAwaitedView });
        }
        if let (Phase::Running(_), Some(call_server)) = (&self.phase, &self.cx.call_server) {
            let may_wait = ticks <= TICKS_TO_LEAVE && !self.panicked;
            if !call_server.write_shared_replies(&self.cx.app) && may_wait {
                return;
            }
        }
        self.leave = Some(Leave::Begun { missed_claim: claim_is_open });
        match &mut self.phase {
            Phase::Running(view_state) => view_state.leave(self.panicked.then_some(Reason::Panicked)),
            Phase::Joining(_) => self.depart(now, needs_view.then_some(Reason::NotJoined)),
            Phase::Leaver(_) | Phase::Done => {}
        }
    }

    /// Whether the application may yet commit a message that the leave does not cover.
    pub(super) fn misses_claim(&self) -> bool {
        let shared = &self.cx.app.shared;
        match self.leave {
            // A claim that outlasted the wait can still have been committed in time for the flush.
            Some(Leave::Begun { missed_claim }) => missed_claim && (shared.claim.is_raised() || !shared.is_stable()),
            _ => shared.claim.is_raised(),
        }
    }
}
