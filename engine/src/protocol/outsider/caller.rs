//! A client's calls. Each is kept until it ends, and is sent again to each new host.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use crate::protocol::app::{AppPort, CallQueue, Conclusion, Posted, PostedCalls, ReplyList};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::calls::{Numbered, Spares};
use crate::protocol::channel::Channel;
use crate::protocol::context::Context;
use crate::protocol::report::{CallId, may_be_undelivered};
use crate::protocol::settings::TICKS_TO_LEAVE;
use crate::protocol::time::Time;
use vcast_wire::channel_message::{ChannelMessage, Outcome, RequestHeader};
use vcast_wire::control::{Decision, Member};
use vcast_wire::frame::Order;
use vcast_wire::ids::{Incarnation, MAX_MEMBERS, Position, ViewNumber};

/// A call that has not ended.
struct Open {
    call: Posted,
    request: Vec<u8>,
    deadline: Time,
    /// The founding date and the view in which it was first sent, if it has been.
    first: Option<(u64, ViewNumber)>,
}

pub struct Caller {
    /// What members know the client by, through all its channels.
    pub id: Incarnation,
    pub attempt: u32,
    call_queue: Arc<CallQueue>,
    /// The buffer that is exchanged for the application's calls. It is empty between those times.
    posted: PostedCalls,
    open: Numbered<Open>,
    spares: Spares,
    /// No call times out before this.
    earliest: Time,
    /// The first call that has not been sent on this channel.
    next: u64,
    /// Of the call that ends next.
    replies: ReplyList,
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
    pub fn new(call_queue: Arc<CallQueue>, id: Incarnation) -> Self {
        let (posted, open, spares, replies) = Default::default();
        Self {
            id,
            attempt: 0,
            call_queue,
            posted,
            open,
            spares,
            earliest: Time::NEVER,
            next: 0,
            replies,
            leave: None,
            is_abandoned: false,
        }
    }

    pub fn has_open_calls(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn has_retries(&self) -> bool {
        self.open.iter().any(|(_, open)| open.first.is_some())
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

    pub fn tick(&mut self) {
        if let Some(leave) = &mut self.leave {
            leave.ticks += 1;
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
            ChannelMessage::Collected(from) => self.collect(&from, bytes),
            ChannelMessage::CollectedFrom(rank) => {
                if let Some(from) = view.and_then(|view| view.members.get(rank.index())) {
                    self.collect(&from.profile.member, bytes);
                }
            }
            ChannelMessage::Ended { id, outcome, failed } => {
                let mut replies = std::mem::take(&mut self.replies);
                self.end(id, outcome, failed, &mut replies, app);
                replies.clear();
                self.replies = replies;
            }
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
    }

    fn collect(&mut self, from: &Member, bytes: &[u8]) {
        if self.replies.len() < MAX_MEMBERS {
            self.replies.push(from, bytes);
        }
    }

    fn take_calls(&mut self, now: Time) {
        self.call_queue.take_calls(&mut self.posted);
        self.posted.drain(|call, request| {
            let deadline = now + Duration::from_millis(call.header.timeout.into());
            self.earliest = self.earliest.min(deadline);
            self.open.insert(call.header.id, Open { call, request: self.spares.copy(request), deadline, first: None });
        });
    }

    /// Ends the calls whose deadlines are `until` or earlier. Those that have been sent get `outcome`.
    fn give_up(&mut self, until: Time, outcome: Outcome, app: &mut AppPort) {
        let late = self.open.iter().filter(|(_, open)| open.deadline <= until);
        for (id, was_sent) in late.map(|(id, open)| (id, open.first.is_some())).collect::<Vec<_>>() {
            self.end(id, if was_sent { outcome } else { Outcome::NotSent }, Vec::new(), &mut ReplyList::default(), app);
        }
        self.earliest = self.open.iter().map(|(_, open)| open.deadline).min().unwrap_or(Time::NEVER);
    }

    pub fn advance(&mut self, now: Time, cx: &mut Context, host: Option<(&mut Channel, &Decision)>) {
        self.take_calls(now);
        if self.earliest <= now {
            self.give_up(now, Outcome::TimedOut, &mut cx.app);
        }
        let Some((channel, view)) = host else { return };
        if let Some(leave) = &mut self.leave
            && channel.acknowledged() > leave.most_acknowledged
        {
            (leave.most_acknowledged, leave.ticks) = (channel.acknowledged(), 0);
        }
        let (low, tick) = (self.open.first().unwrap_or(self.next), cx.endpoint.settings.tick());
        for (id, Open { call, request, deadline, first }) in self.open.iter_mut_from(self.next) {
            if channel.is_backed_up() {
                return;
            }
            // The host gives up a little sooner, so that the replies which it has by then still arrive.
            let left = deadline.0.saturating_sub(now.0);
            let timeout = (left - (left / 8).min(tick.as_nanos() as u64)).div_ceil(1_000_000) as u32;
            let header = RequestHeader { timeout, ..call.header };
            channel.post(&ChannelMessage::Request { header, order: call.order, low, first: *first }, request);
            first.get_or_insert((view.lineage.founded, view.id().number));
            self.next = id + 1;
        }
        if let Some(leave) = self.leave.as_mut().filter(|leave| !leave.asked) {
            leave.asked = true;
            channel.post(&ChannelMessage::Flush, &[]);
        }
    }

    /// Gives the application the end of the call `id`, unless that has ended before.
    fn end(&mut self, id: u64, outcome: Outcome, failed: Vec<Member>, replies: &mut ReplyList, app: &mut AppPort) {
        let Some(Open { call, request, .. }) = self.open.remove(id) else { return };
        self.spares.give_back(request);
        // The calls that are abandoned when the client ends are judged by how it ends.
        if may_be_undelivered(outcome) && !self.is_abandoned {
            app.shared.activity.domain().losses.record_answer(&app.shared, &app.group);
        }
        if let Some(leave) = &mut self.leave {
            leave.in_doubt |= may_be_undelivered(outcome);
            leave.unstable |= call.order != Order::Safe && obey(Rule::ClientLeavesWhenStable);
        }
        app.shared.unended_calls.fetch_sub(1, Release);
        app.wakes.stable |= self.leave.is_some();
        app.answer(Conclusion { call: CallId(id), outcome, failed, weight: call.weight }, replies, call.promise);
    }

    /// Ends the open calls, as in doubt if they have been sent. Returns whether there were any.
    pub fn abandon(&mut self, cx: &mut Context) -> bool {
        self.take_calls(Time(0));
        let had_calls = !self.open.is_empty();
        self.is_abandoned = true;
        self.give_up(Time::NEVER, Outcome::InDoubt, &mut cx.app);
        had_calls
    }

    pub fn deadline(&self) -> Time {
        self.earliest
    }
}

impl Drop for Caller {
    /// Nobody may wait for ever for a call that the engine never took.
    fn drop(&mut self) {
        self.call_queue.shared.close();
        self.call_queue.take_calls(&mut self.posted);
    }
}
