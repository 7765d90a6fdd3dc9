//! A client's calls. Each is kept until it ends, and is sent again to each new host.

use std::sync::atomic::Ordering::Release;

use super::open_calls::{Closed, OpenCalls};
use crate::protocol::app::{AppPort, Conclusion, Replies, ReplyList};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::channel::Channel;
use crate::protocol::context::Context;
use crate::protocol::report::{CallId, may_be_undelivered};
use crate::protocol::settings::{TICKS_TO_LEAVE, TICKS_TO_SUSPECT};
use crate::protocol::time::Time;
use vcast_wire::channel_message::{ChannelMessage, Outcome, RequestHeader};
use vcast_wire::control::{Decision, Member};
use vcast_wire::frame::Order;
use vcast_wire::ids::{Incarnation, MAX_MEMBERS, Position};
use vcast_wire::runs::read_collected;

pub struct Caller {
    /// What members know the client by, through all its channels.
    pub id: Incarnation,
    pub attempt: u32,
    open: OpenCalls,
    /// The first call that has not been sent on this channel.
    next: u64,
    /// Of the call that ends next.
    replies: ReplyList,
    /// How many calls have ended that the application still counts as open.
    uncounted: usize,
    /// Ticks since a call last ended.
    idle_ticks: u32,
    leave: Option<Leave>,
    is_abandoned: bool,
}

/// A client leaves once its host has said that all its requests are stable.
#[derive(Default)]
struct Leave {
    /// Ticks without progress. Only a new record below counts as that, so that changes of host cannot go on for ever.
    ticks: u32,
    /// The most bytes that a host has acknowledged.
    most_acknowledged: Position,
    /// The fewest requests that a host has said are waiting.
    fewest_waiting: Option<u32>,
    /// Whether the current host has been asked.
    asked: bool,
    confirmed: bool,
    /// Whether a call has ended meanwhile whose request may not have been delivered.
    in_doubt: bool,
    /// Whether a call has ended meanwhile whose request was not `Safe`, and so may be lost with the current host.
    unstable: bool,
}

impl Caller {
    pub fn new(open: OpenCalls, id: Incarnation) -> Self {
        let replies = ReplyList::default();
        Self { id, attempt: 0, open, next: 0, replies, uncounted: 0, idle_ticks: 0, leave: None, is_abandoned: false }
    }

    pub fn has_open_calls(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn has_retries(&self) -> bool {
        self.open.any_was_sent()
    }

    pub fn on_host_lost(&mut self) {
        (self.attempt, self.next, self.replies) = (self.attempt.saturating_add(1), 0, ReplyList::default());
        if let Some(leave) = &mut self.leave {
            leave.asked = false;
            leave.in_doubt |= leave.unstable && !leave.confirmed;
        }
    }

    /// Starts to leave. The application must make no more calls.
    pub fn leave(&mut self) {
        self.leave.get_or_insert_default();
    }

    pub fn tick(&mut self, app: &AppPort) {
        if let Some(leave) = &mut self.leave {
            leave.ticks += 1;
        }
        self.idle_ticks = self.idle_ticks.saturating_add(1);
        if self.idle_ticks.is_multiple_of(TICKS_TO_SUSPECT) {
            self.open.free_spares();
            app.shared.pools.clear();
            if self.replies.len() == 0 {
                self.replies = ReplyList::default();
            }
        }
    }

    /// Once a leave need wait no longer: whether every request is known to have reached the group.
    pub fn leave_outcome(&self) -> Option<bool> {
        let leave = self.leave.as_ref()?;
        if leave.confirmed || (self.open.is_empty() && (leave.in_doubt || !leave.unstable)) {
            return Some(!leave.in_doubt);
        }
        (leave.ticks > TICKS_TO_LEAVE).then_some(false)
    }

    /// `view` is the last that the host has told of.
    pub fn on_message(&mut self, note: ChannelMessage, bytes: &[u8], view: Option<&Decision>, app: &mut AppPort) {
        match note {
            ChannelMessage::Collected { first } => {
                for (id, provenance, reply) in read_collected(first, bytes) {
                    let Some(from) = view.and_then(|view| view.members.get(provenance.from.index())) else { continue };
                    let from = &from.profile.member;
                    if provenance.ends_call {
                        self.conclude(id, Outcome::Answered, Vec::new(), Some((from, reply)), app);
                    } else {
                        self.collect(from, reply);
                    }
                }
            }
            ChannelMessage::CollectedFrom(from) => self.collect(&from, bytes),
            ChannelMessage::Ended { id, outcome, failed } => self.conclude(id, outcome, failed, None, app),
            ChannelMessage::Flushing { waiting } => {
                if let Some(leave) = &mut self.leave
                    && leave.fewest_waiting.is_none_or(|fewest| waiting < fewest)
                {
                    (leave.fewest_waiting, leave.ticks) = (Some(waiting), 0);
                }
            }
            ChannelMessage::Flushed => {
                if let Some(leave) = &mut self.leave {
                    leave.confirmed = true;
                }
            }
            _ => {}
        }
        self.count_ended(app);
    }

    fn collect(&mut self, from: &Member, bytes: &[u8]) {
        if self.replies.len() < MAX_MEMBERS {
            self.replies.push(from, bytes);
        }
    }

    /// Ends a call with the replies that have been collected, and a `last` one.
    #[inline]
    fn conclude(
        &mut self,
        id: u64,
        outcome: Outcome,
        failed: Vec<Member>,
        last: Option<(&Member, &[u8])>,
        app: &mut AppPort,
    ) {
        if self.replies.len() == 0 {
            return self.end(id, outcome, failed, last.into_iter(), app);
        }
        let mut replies = std::mem::take(&mut self.replies);
        self.end(id, outcome, failed, replies.iter().chain(last), app);
        replies.clear();
        self.replies = replies;
    }

    /// Ends the calls whose deadlines are `until` or earlier. Those that have been sent get `outcome`.
    fn give_up(&mut self, until: Time, outcome: Outcome, app: &mut AppPort) {
        for (id, was_sent) in self.open.take_late(until) {
            let outcome = if was_sent { outcome } else { Outcome::NotSent };
            self.end(id, outcome, Vec::new(), std::iter::empty(), app);
        }
        self.count_ended(app);
    }

    pub fn advance(&mut self, now: Time, cx: &mut Context, host: Option<(&mut Channel, &Decision)>) {
        self.open.take_posted(now);
        if self.open.deadline() <= now {
            self.give_up(now, Outcome::TimedOut, &mut cx.app);
        }
        let Some((channel, view)) = host else { return };
        if let Some(leave) = &mut self.leave
            && channel.acknowledged() > leave.most_acknowledged
        {
            (leave.most_acknowledged, leave.ticks) = (channel.acknowledged(), 0);
        }
        // Finding the oldest open call is a search, which most cycles do not need.
        let has_unsent = self.open.runs_from(self.next).next().is_some();
        let low = has_unsent.then(|| self.open.first()).flatten().unwrap_or(self.next);
        let tick = cx.endpoint.settings.tick();
        for (first, run) in self.open.runs_from(self.next) {
            if channel.is_backed_up() {
                return;
            }
            // The host gives up a little sooner, so that the replies which it has by then still arrive.
            let left = run.deadline.0.saturating_sub(now.0);
            let timeout = (left - (left / 8).min(tick.as_nanos() as u64)).div_ceil(1_000_000) as u32;
            for (place, frames) in run.stretches() {
                let header = RequestHeader { id: first + place as u64, collect: run.collect, timeout };
                channel
                    .post(&ChannelMessage::Requests { header, order: run.order, low, first: run.first_sent }, frames);
            }
            run.first_sent.get_or_insert((view.lineage.founded, view.id().number));
            self.next = first + run.len() as u64;
        }
        if let Some(leave) = self.leave.as_mut().filter(|leave| !leave.asked) {
            leave.asked = true;
            channel.post(&ChannelMessage::Flush, &[]);
        }
    }

    /// Gives the application the end of the call `id`, unless that has ended before. [`count_ended`](Self::count_ended)
    /// must follow the last of these.
    #[inline]
    fn end<'a>(
        &mut self,
        id: u64,
        outcome: Outcome,
        failed: Vec<Member>,
        replies: impl Replies<'a>,
        app: &mut AppPort,
    ) {
        let Some(Closed { order, weight, promise }) = self.open.end(id) else { return };
        // The calls that are abandoned when the client ends are judged by how it ends.
        if may_be_undelivered(outcome) && !self.is_abandoned {
            app.shared.activity.domain().losses.record_answer(&app.shared, &app.group);
        }
        if let Some(leave) = &mut self.leave {
            leave.in_doubt |= may_be_undelivered(outcome);
            leave.unstable |= order != Order::Safe && obey(Rule::ClientLeavesWhenStable);
        }
        self.uncounted += 1;
        // An event waits for the end of the cycle, but a promise is seen at once.
        if promise.is_some() {
            self.count_ended(app);
        }
        app.wakes.stable |= self.leave.is_some();
        app.answer(Conclusion { call: CallId(id), outcome, failed, weight }, replies, promise);
    }

    /// The application writes the same count with each call, so the engine changes it only once for a run of answers.
    #[inline]
    fn count_ended(&mut self, app: &AppPort) {
        if self.uncounted > 0 {
            app.shared.unended_calls.fetch_sub(std::mem::take(&mut self.uncounted), Release);
            self.idle_ticks = 0;
        }
    }

    /// Ends the open calls, as in doubt if they have been sent. Returns whether there were any.
    pub fn abandon(&mut self, cx: &mut Context) -> bool {
        self.open.take_posted(Time(0));
        let had_calls = !self.open.is_empty();
        self.is_abandoned = true;
        self.give_up(Time::NEVER, Outcome::InDoubt, &mut cx.app);
        had_calls
    }

    pub fn deadline(&self) -> Time {
        self.open.deadline()
    }
}
