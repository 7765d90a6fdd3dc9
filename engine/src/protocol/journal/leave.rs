//! How a process leaves a journaled group: after its messages are committed, and with the journal handed over so far.
//!
//! A voter keeps its vote, since its directory outlasts it.

use vcast_wire::ids::Position;

use super::timing::{BEATS_TO_FAIL, BEATS_TO_LEAVE, BEATS_TO_REPORT, BEATS_TO_SUSPECT};
use super::{Duty, JournalMember};
use crate::protocol::report::Reason;
use crate::protocol::time::Stagnation;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Its messages are not all committed, or the others still send and would have no majority without it.
    Sending,
    /// It waits for a view without it.
    Departing,
    /// It hands over the journal up to this position, and lets its store finish.
    Draining(Position),
}

pub struct Leave {
    pub stage: Stage,
    /// Whether the node closes, so that nobody may be reading its events.
    pub is_closing: bool,
    /// Beats in this stage.
    beats: u32,
    stagnation: Stagnation,
}

impl Leave {
    pub fn new(is_closing: bool) -> Self {
        Self { stage: Stage::Sending, is_closing, beats: 0, stagnation: Stagnation::default() }
    }
}

impl JournalMember {
    pub(super) fn beat_leave(&mut self) {
        let Some(leave) = &mut self.leave else { return };
        let (parts, handed) = (&self.parts, self.delivery.summary().position);
        leave.beats = leave.beats.saturating_add(1);
        leave.stagnation.tick(match leave.stage {
            Stage::Sending if parts.own.is_admitted => parts.own.committed.count,
            Stage::Draining(_) if self.delivery.is_full => leave.beats.into(),
            Stage::Draining(_) => handed.0,
            _ => parts.journal.committed.0,
        });
    }

    pub(super) fn advance_leave(&mut self) {
        while let Some(Leave { stage, is_closing, beats, stagnation }) = self.leave {
            let has_given_up = stagnation.ticks > BEATS_TO_LEAVE;
            let next = match stage {
                Stage::Sending => {
                    let (shared, is_admitted) = (&self.parts.app.shared, self.parts.own.is_admitted);
                    // The flag is read first, because a commit lowers it after it has extended the log.
                    let (is_claiming, is_stable) = (shared.claim.is_raised(), shared.is_stable());
                    if has_given_up && (is_claiming || !is_stable) {
                        let reason = if is_admitted { Reason::Unconfirmed } else { Reason::NotJoined };
                        return self.finish(Some(if is_stable { Reason::OpenClaim } else { reason }));
                    }
                    let awaits_view = !is_admitted && !is_closing && !self.parts.options.is_listener();
                    let waits = is_claiming || !is_stable || awaits_view || (beats < BEATS_TO_FAIL && self.is_needed());
                    (has_given_up || !waits).then_some(Stage::Departing)
                }
                Stage::Departing => {
                    (self.depart() || beats > BEATS_TO_FAIL).then_some(Stage::Draining(self.parts.journal.committed))
                }
                Stage::Draining(end) => {
                    self.parts.journal.hurry();
                    let is_unread = is_closing && (self.delivery.is_full || beats >= BEATS_TO_REPORT);
                    let is_flushed = self.parts.journal.is_flushed() || beats >= BEATS_TO_REPORT;
                    if has_given_up || (is_flushed && (is_unread || self.delivery.has_reached(end))) {
                        self.finish(None);
                    }
                    return;
                }
            };
            let Some(stage) = next else { return };
            self.leave = Some(Leave { stage, ..Leave::new(is_closing) });
        }
    }

    /// Whether other members have just been sending, and would have no majority without this one.
    fn is_needed(&self) -> bool {
        let (roster, me) = (&self.parts.journal.summary.roster, self.parts.journal.identity);
        let has_others = roster.members.iter().any(|member| member.identity != me);
        let other_voters = roster.voting_members().filter(|member| member.identity != me).count();
        let is_last_of_majority = roster.founding.has_voter(me) && other_voters < roster.founding.majority();
        let is_busy = self.traffic.ticks < 2 * BEATS_TO_REPORT && self.parts.is_led;
        self.parts.params.durable && has_others && is_last_of_majority && is_busy
    }

    /// Asks to be left out of the view, or to be succeeded. Returns whether there is no more to wait for.
    fn depart(&mut self) -> bool {
        let (parts, summary) = (&self.parts, &self.parts.journal.summary);
        match &mut self.duty {
            Duty::Leading(leader) if leader.has_successor(parts) => {
                leader.hand_over();
                false
            }
            Duty::Leading(leader) => leader.has_told_all(summary.roster_end.max(parts.journal.committed)),
            Duty::Following(follower) if parts.is_led => {
                follower.leaving = true;
                summary.roster.rank_of(parts.endpoint.id.0).is_none() && summary.roster_end <= parts.journal.committed
            }
            _ => !parts.own.is_admitted || self.leaderless > BEATS_TO_SUSPECT,
        }
    }
}
