//! A member's wish to be left out of the next view, and when it may act on it.

use super::ViewState;
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::report::Reason;
use crate::protocol::settings::Settings;
use crate::protocol::time::Stagnation;
use vcast_wire::chunk::Status;
use vcast_wire::control::Intent;
use vcast_wire::ids::{Position, Rank, Ranks};

/// A departure that this member has begun, and does not take back.
#[derive(Clone, Copy)]
pub struct Exit {
    /// None for a graceful leave.
    pub reason: Option<Reason>,
    /// The cut must reach this position of its log.
    pub last: Position,
    /// Whether its replies have all arrived, or need not.
    pub drained: bool,
    pub waited: Stagnation,
}

impl ViewState {
    /// Leaves after what the application has sent so far.
    pub fn leave(&mut self) {
        self.exit(None, self.streams.own().committed());
    }

    pub(super) fn exit(&mut self, reason: Option<Reason>, last: Position) {
        if reason == Some(Reason::Slow) {
            self.too_slow |= self.is_dispensable();
        } else if self.lasting.exit.is_none_or(|exit| exit.reason.is_none() && reason.is_some()) {
            self.lasting.exit = Some(Exit { reason, last, drained: reason.is_some(), waited: Stagnation::default() });
        }
    }

    /// Whether the floor would be filled without this member, by holders whose applications keep up.
    fn is_dispensable(&self) -> bool {
        let (quorum, detector) = (&self.detector.quorum, &self.detector);
        let fit = detector.trusted() - detector.flagged(Status::LEAVING | Status::STALLING) - Ranks::of(self.me);
        !quorum.holders().has(self.me)
            || (fit & quorum.holders()).len() >= quorum.floor_among(quorum.holders())
            || !obey(Rule::NextViewKeepsFloor)
    }

    /// Whether this member has an exit, and the cut would hold all that it sent. One that has sent
    /// messages stays for its state, because it is handed them only after that.
    fn has_finished(&self) -> bool {
        self.lasting.exit.is_some_and(|exit| {
            let reached = self.streams.own().received >= exit.last || !obey(Rule::LeaveAfterFinal);
            reached && exit.drained && (exit.last == Position(0) || !self.lasting.peers.is_awaiting())
        })
    }

    /// Whether the state would be gone if this member left before its joiners have it.
    /// Of several donors that all leave, the oldest is the one that waits.
    fn gives_last_state(&self) -> bool {
        let (holders, view) = (self.detector.quorum.holders(), &self.view);
        let staying = self.detector.trusted() - self.detector.flagged(Status::LEAVING);
        let is_donor = |rank: Rank| {
            (staying - holders).iter().any(|joiner| view.members[joiner].donor == Some(view.member(rank).id))
        };
        let mut others = ((holders & staying) - Ranks::of(self.me)).iter();
        let waits = is_donor(self.me) && others.all(|other| other > self.me && is_donor(other));
        if waits {
            reach(Mark::LeaveWaitedForTransfer);
        }
        waits && obey(Rule::LastHolderFinishesTransfer)
    }

    /// Whether the leave waits for a transfer of the last state, which an application may hold up for `slow_timeout`.
    pub(super) fn lingers_as_donor(&self, settings: &Settings) -> bool {
        let is_patient = |exit: Exit| settings.tick() * exit.waited.ticks < settings.slow_timeout;
        self.lasting.exit.is_some_and(is_patient) && self.leaves_gracefully() && self.gives_last_state()
    }

    pub(super) fn intent(&self) -> Intent {
        match self.lasting.exit {
            _ if self.too_slow => Intent::Withdraw,
            Some(Exit { reason: Some(_), .. }) if self.has_finished() => Intent::Withdraw,
            Some(_) if self.has_finished() && !self.gives_last_state() => Intent::Leave,
            _ => Intent::Stay,
        }
    }

    /// Whether the next view should go without this member.
    pub(super) fn is_leaving(&self) -> bool {
        self.intent() != Intent::Stay
    }

    /// Whether being left out of the next view completes a graceful leave.
    pub(super) fn leaves_gracefully(&self) -> bool {
        self.has_finished() && self.own_reason().is_none()
    }

    /// Why this member itself asked to be left out, unless gracefully.
    pub(super) fn own_reason(&self) -> Option<Reason> {
        self.lasting.exit.and_then(|exit| exit.reason).or(self.too_slow.then_some(Reason::Slow))
    }
}
