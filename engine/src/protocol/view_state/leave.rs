//! A member's wish to be left out of the next view, and when it may act on it.

use super::ViewState;
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::context::Context;
use crate::protocol::report::Reason;
use crate::protocol::settings::{Settings, TICKS_TO_LEAVE, TICKS_TO_SUSPECT};
use crate::protocol::time::Stagnation;
use vcast_wire::chunk::Status;
use vcast_wire::control::{Decision, Intent, ViewMember};
use vcast_wire::ids::{Incarnation, Position, Rank, Ranks};

/// In a node that is closing, a joiner stops waiting for its application to read the state after this many ticks.
const TICKS_UNREAD_AT_CLOSE: u32 = TICKS_TO_SUSPECT / 4;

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
    /// The joiner that the leave has waited for, until that has the state.
    heir: Option<Incarnation>,
    /// Whether this member has stopped waiting for its own state, which the application does not read.
    skips_state: bool,
}

impl Exit {
    /// Why the member is out if it gives up on this exit.
    pub fn reason_to_give_up(&self) -> Reason {
        let graceful = if self.heir.is_some() { Reason::StateNotGiven } else { Reason::Unconfirmed };
        self.reason.unwrap_or(graceful)
    }
}

impl ViewState {
    /// Leaves after what the application has sent so far: gracefully, unless there is a `reason`.
    pub fn leave(&mut self, reason: Option<Reason>) {
        self.exit(reason, self.streams.own().committed());
    }

    pub(super) fn exit(&mut self, reason: Option<Reason>, last: Position) {
        if reason == Some(Reason::Slow) {
            self.too_slow |= self.is_dispensable();
        } else if self.lasting.exit.is_none_or(|exit| exit.reason.is_none() && reason.is_some()) {
            let (drained, waited) = (reason.is_some(), Stagnation::default());
            self.lasting.exit = Some(Exit { reason, last, drained, waited, heir: None, skips_state: false });
        }
    }

    /// Follows what an exit waits for.
    pub(super) fn advance_exit(&mut self, cx: &Context) {
        let Some(mut exit) = self.lasting.exit else { return };
        // The group cannot go on without this member, which can no longer give state or act on a message.
        // So it falls silent once its messages are safe, and the others block as after a crash.
        if exit.reason == Some(Reason::Panicked) && !self.is_dispensable() && cx.app.shared.is_stable() {
            self.quit = Some(Reason::Panicked);
        }

        let heir = exit.heir.and_then(|heir| self.view.rank_of(heir));
        if heir.is_some_and(|heir| self.detector.quorum.holders().has(heir)) {
            exit.heir = None;
        }
        if exit.reason.is_none() && self.gives_last_state() {
            exit.heir = self.joiners_of(self.me).first().map(|joiner| self.view.member(joiner).incarnation());
        }

        let closing = || cx.app.shared.activity.domain().losses.is_closing();
        let is_overdue =
            exit.waited.ticks >= TICKS_TO_LEAVE || (exit.waited.ticks >= TICKS_UNREAD_AT_CLOSE && closing());
        let peers = &self.lasting.peers;
        let is_unread = peers.is_awaiting() && peers.donor().is_some_and(|channel| !channel.is_starved());
        if is_overdue && is_unread && !exit.skips_state {
            (exit.skips_state, exit.waited) = (true, Stagnation::default());
        }
        self.lasting.exit = Some(exit);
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
    /// messages stays for its state, because it is handed them only after that, unless its application does not read it.
    fn has_finished(&self) -> bool {
        self.lasting.exit.is_some_and(|exit| {
            let reached = self.streams.own().received >= exit.last || !obey(Rule::LeaveAfterFinal);
            reached && exit.drained && (exit.skips_state || exit.reason.is_some() || !self.has_undelivered_messages())
        })
    }

    /// Whether this member leaves, and messages of its own wait behind its state.
    fn has_undelivered_messages(&self) -> bool {
        self.lasting.exit.is_some_and(|exit| exit.last > Position(0)) && self.lasting.peers.is_awaiting()
    }

    /// The members that stay, as far as this one knows.
    fn staying(&self) -> Ranks {
        self.detector.trusted() - self.detector.flagged(Status::LEAVING)
    }

    /// The members that stay, and await their state from `donor`.
    fn joiners_of(&self, donor: Rank) -> Ranks {
        let awaiting = self.staying() - self.detector.quorum.holders();
        awaiting.filter(|joiner| self.view.members[joiner].donor == Some(self.view.member(donor).incarnation()))
    }

    /// Whether the state would be gone if this member left before its joiners have it.
    /// Of several donors that all leave, the oldest is the one that waits.
    fn gives_last_state(&self) -> bool {
        let is_donor = |rank: Rank| !self.joiners_of(rank).is_empty();
        let mut others = ((self.detector.quorum.holders() & self.staying()) - Ranks::of(self.me)).iter();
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
            Some(Exit { reason: Some(Reason::Panicked), .. }) if !self.is_dispensable() => Intent::Stay,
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

    /// What a graceful leave that `decision` completes has left undone, if anything.
    pub(super) fn shortfall(&self, decision: &Decision) -> Option<Reason> {
        let has_heir = self.lasting.exit.is_some_and(|exit| exit.heir.is_some());
        if has_heir && !decision.members.iter().any(ViewMember::holds_state) {
            return Some(Reason::StateNotGiven);
        }
        self.has_undelivered_messages().then_some(Reason::StateUnread)
    }

    /// Why this member itself asked to be left out, unless gracefully.
    pub(super) fn own_reason(&self) -> Option<Reason> {
        self.lasting.exit.and_then(|exit| exit.reason).or(self.too_slow.then_some(Reason::Slow))
    }
}
