//! How far the members have queued each log, which a causal message in another group may be waiting for.
//! They tell only while one of them asks.

use super::ViewState;
use crate::protocol::app::Cause;
use crate::protocol::audit::{Rule, obey};
use crate::protocol::context::Context;
use crate::protocol::log::AckTable;
use crate::protocol::time::{Pace, Time, Watchdog};
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Status, Tag};
use vcast_wire::frame::Entry;
use vcast_wire::ids::{Position, Rank, Ranks};

/// A member goes on asking for this many ticks, so that a steady sender waits for less than a round trip.
const AWAITING_TICKS: u32 = 20;

pub struct CausalBarrier {
    /// By log; empty until this member first asks.
    queued: Vec<AckTable>,
    /// The others that have queued this view.
    reported: Ranks,
    /// Who keeps a message waiting in this cycle.
    lagging: Ranks,
    /// How many causes have spread.
    progress: u64,
    watchdog: Watchdog,
    /// The members that ask, and what there is to tell them.
    audience: Ranks,
    report: Vec<Entry>,
    due: Time,
}

impl Default for CausalBarrier {
    fn default() -> Self {
        let (queued, reported, lagging, progress, audience, report) = Default::default();
        Self { queued, reported, lagging, progress, watchdog: Watchdog::IDLE, audience, report, due: Time::NEVER }
    }
}

impl CausalBarrier {
    pub fn set_audience(&mut self, audience: Ranks) {
        if std::mem::replace(&mut self.audience, audience) != audience {
            self.report.clear();
        }
    }

    pub fn on_queued(&mut self, peer: Rank, entries: &[Entry]) {
        self.reported.set(peer, true);
        for entry in entries {
            if let Some(queued) = self.queued.get_mut(entry.log().index()) {
                queued.raise(peer, entry.to());
            }
        }
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.due <= now
    }

    pub fn deadline(&self) -> Time {
        self.due.min(self.watchdog.retry.at)
    }

    pub fn write_news(&mut self, burst: &mut Burst<'_>, heartbeat: bool) {
        if std::mem::replace(&mut self.due, Time::NEVER) != Time::NEVER || heartbeat {
            self.write(burst);
        }
    }

    pub fn write(&self, burst: &mut Burst<'_>) {
        burst.put_list(Tag::Queued, Rank(0), &self.report);
    }
}

impl ViewState {
    /// How far this member has queued each log, once it has queued the view.
    fn queued<'a>(&'a self, cx: &'a Context) -> Option<impl Iterator<Item = Position> + 'a> {
        let logs = cx.app.queued(self.view.id())?.iter().zip(&self.streams.cursors);
        Some(logs.map(|(&queued, cursor)| match cx.app.send_only {
            true => Position(u64::MAX),
            false if obey(Rule::QueuedPastGate) => queued,
            false => cursor.scheduled,
        }))
    }

    /// Whether every member has queued `cause`.
    pub fn has_spread(&mut self, cx: &Context, cause: &Cause) -> bool {
        let (members, me) = (self.view.members.len(), self.me);
        self.lasting.awaiting = AWAITING_TICKS;
        self.review |= !self.status.is(Status::AWAITING);
        self.barrier.queued.resize_with(members + 1, || AckTable::new(members, Ranks::of(me), |_| Position(0)));
        // Whoever has queued this view has queued all of those before it.
        let handed = if cause.view == self.view.id().number { &cause.handed[..] } else { &[] };
        let sent = if cause.sent > self.view.members[me].start { cause.sent } else { Position(0) };
        let needed = |log: Rank| if log == me { sent } else { handed.get(log.index()).copied().unwrap_or_default() };
        let logs = Rank::all(members + 1);
        let here = self.queued(cx).is_some_and(|queued| queued.zip(logs.clone()).all(|(to, log)| to >= needed(log)));
        let barrier = &mut self.barrier;
        let short = logs.filter(|&log| barrier.queued[log].get() < needed(log));
        let silent = self.detector.others() - barrier.reported;
        let lagging = short.fold(silent, |all, log| all | barrier.queued[log].behind(needed(log)));
        barrier.lagging = barrier.lagging | lagging;
        barrier.progress += u64::from(here && lagging.is_empty());
        here && lagging.is_empty()
    }

    /// Whether those who ask have not been told all.
    pub(super) fn has_queued_more(&self, cx: &Context) -> bool {
        let told = self.barrier.report.iter().map(Entry::to);
        !self.barrier.audience.is_empty() && self.queued(cx).is_some_and(|queued| !queued.eq(told))
    }

    /// Returns the members whose word is overdue.
    pub(super) fn advance_barrier(&mut self, now: Time, cx: &Context) -> Ranks {
        if self.has_queued_more(cx) {
            let mut report = std::mem::take(&mut self.barrier.report);
            report.clear();
            report.extend(
                self.queued(cx).into_iter().flatten().zip(0..=u8::MAX).map(|(to, log)| Entry::new(Rank(log), to)),
            );
            (self.barrier.report, self.barrier.due) = (report, self.barrier.due.min(self.streams.patience(now)));
        }
        let (lagging, pace) = (std::mem::take(&mut self.barrier.lagging), self.paths.pace());
        let progress = (!lagging.is_empty()).then_some(self.barrier.progress);
        if self.barrier.watchdog.fires(now, progress, Pace { first: 2 * pace.first, ..pace }) {
            lagging
        } else {
            Ranks::NONE
        }
    }
}
