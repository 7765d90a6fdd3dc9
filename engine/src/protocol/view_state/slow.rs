//! The slow-member rule. A member judges its own application, which only its engine can see, by the time-outs of
//! those that wait for it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::ViewState;
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::channel::Channel;
use crate::protocol::context::Context;
use crate::protocol::report::{Reason, Warning};
use vcast_wire::chunk::Status;
use vcast_wire::ids::{Position, Ranks};

/// A donor's writes stop waiting for the joiner once the group has waited for that donor for this many ticks.
const URGENT_TICKS: u32 = 4;

impl ViewState {
    /// The peers whose sends wait for room that this member's application must free.
    fn blocked_senders(&self, cx: &Context) -> Ranks {
        (self.detector.trusted() - Ranks::of(self.me)).filter(|peer| {
            let consumed = self.streams.logs[peer].consumed();
            consumed < self.streams.cursors[peer].run_end
                && consumed + cx.endpoint.settings.ring_size < Position(self.detector.status(peer).wants.get())
        })
    }

    /// The peers that wait for this member's application in any other way: a donor whose state it has not read, and
    /// those whose causal messages in other groups wait until it has caught up or has made room in its event queue.
    fn other_waiters(&self, cx: &Context) -> Ranks {
        let peers = &self.lasting.peers;
        let donor = peers.donor().filter(|channel| peers.is_awaiting() && !channel.is_starved());
        let donor =
            donor.and_then(|channel| self.view.rank_of(channel.peer().incarnation())).map_or(Ranks::NONE, Ranks::of);
        let lags = !cx.app.send_only && (cx.app.queued(self.view.id()).is_none() || !cx.app.notices.is_empty());
        if lags { donor | self.detector.flagged(Status::AWAITING) } else { donor }
    }

    /// A number that changes whenever the application reads.
    fn reads(&self, cx: &Context) -> u64 {
        let state = self.lasting.peers.donor().map_or(0, |channel| channel.state_progress().1.0);
        let logs = self.streams.logs.iter().map(|log| log.consumed().0);
        logs.chain([state, cx.app.shared.backlog_reads.load(Relaxed)]).fold(0, u64::wrapping_add)
    }

    /// The shortest `slow_timeout` of this member and `waiters`.
    fn slow_timeout(&self, cx: &Context, waiters: Ranks) -> Duration {
        let theirs = waiters.iter().map(|peer| self.view.members[peer].profile.slow_timeout());
        theirs.fold(cx.endpoint.settings.slow_timeout, Duration::min)
    }

    /// An application that writes state on its receiving thread reads nothing meanwhile. So once senders wait for
    /// it, its state is buffered, as far as the `backlog` allows.
    fn hurry_transfers(&mut self, cx: &mut Context, senders_wait: bool, reads: u64) {
        self.lasting.unread.tick(cx.endpoint.settings.tick(), senders_wait, reads);
        if self.lasting.unread.has_lasted(URGENT_TICKS * cx.endpoint.settings.tick()) {
            for transfer in cx.app.shared.activity.domain().transfers() {
                transfer.hurry();
                cx.app.wakes.room = true;
            }
        }
    }

    /// Applies the rule at each tick.
    pub(super) fn watch_application(&mut self, cx: &mut Context) {
        let (senders, reads) = (self.blocked_senders(cx), self.reads(cx));
        let waiters = senders | self.other_waiters(cx);
        let nothing_to_read = self.streams.is_wedged() || self.streams.is_gated();
        self.measure_reading(cx, !senders.is_empty() && !nothing_to_read, reads);
        self.count_waits();
        self.hurry_transfers(cx, !senders.is_empty(), reads);

        // A joiner that waits for its donor is not slow, but the group must not wait on with it.
        let timeout = self.slow_timeout(cx, waiters);
        let starved = self.lasting.peers.donor().is_some_and(Channel::is_starved);
        if starved && !waiters.is_empty() {
            for channel in &mut self.lasting.peers.channels {
                channel.abort_if_starved_for(timeout);
            }
        }

        // Nor is a donor slow while it writes state, or waits for its joiner to take that.
        let may_be_writing = !waiters.is_empty() && obey(Rule::WritingIsProgress);
        let transfers = if may_be_writing { cx.app.shared.activity.domain().transfers() } else { Vec::new() };
        let progress = transfers.iter().map(|transfer| transfer.written().0).fold(reads, u64::wrapping_add);
        let at_fault = !waiters.is_empty() && !starved && !transfers.iter().any(|transfer| transfer.holds_up_writer());
        let elapsed = if nothing_to_read { Duration::ZERO } else { cx.endpoint.settings.tick() };
        self.lasting.stall.tick(elapsed, at_fault, progress);
        if self.lasting.stall.take_warning(timeout) {
            cx.app.notices.warn(Warning::SlowMember(self.view.member(self.me).clone()));
        }
        // Members that hold up only each other stay, or none would be left.
        let innocent = waiters - self.detector.flagged(Status::STALLING);
        let overdue = !innocent.is_empty() && self.lasting.stall.has_lasted(self.slow_timeout(cx, innocent));
        if overdue || cx.app.notices.is_overflowing() {
            reach(Mark::SlowExcluded);
            self.exit(Some(Reason::Slow), Position(0));
        }
    }
}
