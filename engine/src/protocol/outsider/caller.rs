//! A client's calls. Each is kept until it ends, and is sent again to each new host.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use crate::protocol::app::{CallQueue, Posted};
use crate::protocol::audit::{Rule, obey};
use crate::protocol::calls::{Collector, OWN};
use crate::protocol::channel::Channel;
use crate::protocol::context::Context;
use crate::protocol::notice::Notice;
use crate::protocol::report::Reply;
use crate::protocol::settings::TICKS_TO_LEAVE;
use crate::protocol::time::Time;
use vcast_wire::channel_message::{ChannelMessage, Key, RequestHeader};
use vcast_wire::control::Decision;
use vcast_wire::frame::Order;
use vcast_wire::ids::{Incarnation, MAX_MEMBERS, Position, ViewNumber};

pub struct Caller {
    /// What members know the client by, through all its channels.
    pub id: Incarnation,
    pub attempt: u32,
    call_queue: Arc<CallQueue>,
    collector: Collector,
    /// Each with the founding date and the view in which it was first sent.
    open: BTreeMap<u64, (Posted, Option<(u64, ViewNumber)>)>,
    /// The first call that has not been sent on this channel.
    next: u64,
    /// Of the call that ends next.
    replies: Vec<Reply>,
    leave: Option<Leave>,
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
        let (collector, open, replies) = Default::default();
        Self { id, attempt: 0, call_queue, collector, open, next: 0, replies, leave: None }
    }

    pub fn has_retries(&self) -> bool {
        self.open.values().any(|(_, first)| first.is_some())
    }

    pub fn on_host_lost(&mut self) {
        (self.attempt, self.next, self.replies) = (self.attempt.saturating_add(1), 0, Vec::new());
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

    pub fn on_message(&mut self, note: ChannelMessage, bytes: &[u8]) {
        match note {
            ChannelMessage::Collected(from) if self.replies.len() < MAX_MEMBERS => {
                self.replies.push(Reply { from, bytes: bytes.into() })
            }
            ChannelMessage::Ended { id, outcome, failed } => {
                let replies = std::mem::take(&mut self.replies);
                if let Some(answer) = self.collector.end(Key { caller: OWN, id }, outcome) {
                    (answer.replies, answer.failed) = (replies, failed);
                }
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

    pub fn advance(&mut self, now: Time, cx: &mut Context, host: Option<(&mut Channel, &Decision)>) {
        for call in self.call_queue.take_calls() {
            self.collector.open(now, &cx.app.group, OWN, call.header, call.weight);
            self.open.insert(call.header.id, (call, None));
        }
        self.collector.expire(now);
        // The calls that are abandoned later, when the client ends, are judged by how it ends.
        for (_, answer) in &self.collector.ended {
            if answer.leaves_doubt() {
                cx.app.shared.activity.domain().losses.record_answer(&cx.app.shared, &cx.app.group);
            }
        }
        self.answer(cx);
        let Some((channel, view)) = host else { return };
        if let Some(leave) = &mut self.leave
            && channel.acknowledged() > leave.most_acknowledged
        {
            (leave.most_acknowledged, leave.ticks) = (channel.acknowledged(), 0);
        }
        let low = self.open.keys().next().copied().unwrap_or(self.next);
        for (&id, (call, first)) in self.open.range_mut(self.next..) {
            if channel.is_backed_up() {
                return;
            }
            // The host gives up a little sooner, so that the replies which it has by then still arrive.
            let left = self.collector.deadline_of(Key { caller: OWN, id }).unwrap_or(now) - now;
            let timeout = (left - (left / 8).min(cx.endpoint.settings.tick())).as_micros().div_ceil(1000) as u32;
            let request = ChannelMessage::Request {
                header: RequestHeader { timeout, ..call.header },
                order: call.order,
                low,
                first: *first,
            };
            channel.post(&request, &call.bytes);
            first.get_or_insert((view.lineage.founded, view.id().number));
            self.next = id + 1;
        }
        if let Some(leave) = self.leave.as_mut().filter(|leave| !leave.asked) {
            leave.asked = true;
            channel.post(&ChannelMessage::Flush, &[]);
        }
    }

    fn answer(&mut self, cx: &mut Context) {
        for (_, answer) in self.collector.ended.drain(..) {
            let order = self.open.remove(&answer.call.0).map(|(call, _)| call.order);
            if let Some(leave) = &mut self.leave {
                leave.in_doubt |= answer.leaves_doubt();
                leave.unstable |= order != Some(Order::Safe) && obey(Rule::ClientLeavesWhenStable);
            }
            cx.app.shared.unended_calls.fetch_sub(1, Release);
            cx.app.wakes.stable |= self.leave.is_some();
            cx.app.notices.push(Notice::Answer(answer));
        }
    }

    /// Ends the open calls as in doubt, and returns whether there were any.
    pub fn abandon(&mut self, cx: &mut Context) -> bool {
        self.advance(Time(0), cx, None);
        let had_calls = !self.open.is_empty();
        self.collector.abandon(|_| true);
        self.answer(cx);
        had_calls
    }

    pub fn deadline(&self) -> Time {
        self.collector.deadline()
    }
}
