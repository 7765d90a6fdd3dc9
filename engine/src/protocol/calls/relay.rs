//! A member's work for one client: it multicasts the client's requests, and collects their replies.
//!
//! A relayed request counts only in the view that it was written in. So a member knows of every earlier copy
//! from before that view, if it was there, and all members of the view see every copy in it, in one order.

use std::collections::VecDeque;

use super::CallServer;
use crate::protocol::app::{CallQueue, Outbox, weight};
use crate::protocol::audit::{Mark, Rule, obey, reach};
use crate::protocol::channel::Channel;
use crate::protocol::report::{Answer, GroupView};
use crate::protocol::time::Time;
use vcast_wire::channel_message::{CallHeader, ChannelMessage, Key, Outcome, Relayed, RequestHeader};
use vcast_wire::control::Member;
use vcast_wire::frame::Order;
use vcast_wire::ids::ViewNumber;

struct Waiting {
    header: RequestHeader,
    order: Order,
    low: u64,
    first: Option<(u64, ViewNumber)>,
    bytes: Vec<u8>,
}

pub struct Relay {
    pub client: Member,
    attempt: u32,
    /// The requests that have not been delivered, and how many of them were written in this view.
    waiting: VecDeque<Waiting>,
    written: usize,
    /// What the client's open calls and those requests take of its allowance.
    weight: usize,
    flush: Option<Flush>,
}

/// A client that is leaving waits to hear that its requests are stable.
#[derive(Default)]
struct Flush {
    /// How many requests the client has been told are waiting.
    told: Option<usize>,
    /// Once none is waiting: how many runs of this member's life include them all.
    runs: Option<u64>,
}

impl Relay {
    pub fn new(client: Member, attempt: u32) -> Self {
        Self { client, attempt, waiting: VecDeque::new(), written: 0, weight: 0, flush: None }
    }

    /// Takes the client's new requests, as long as it reads its answers and stays within its allowance.
    pub fn take(&mut self, now: Time, channel: &mut Channel, call_server: &mut CallServer, view: &GroupView) {
        while self.weight < 2 * CallQueue::ALLOWANCE
            && !channel.is_backed_up()
            && let Some((note, bytes, _)) = channel.take_message()
        {
            let ChannelMessage::Request { header, order, low, first } = note else {
                if matches!(note, ChannelMessage::Flush) {
                    self.flush.get_or_insert_default();
                }
                continue;
            };
            self.weight += 2 * weight(bytes);
            call_server.collector.open(now, &view.group, self.client.incarnation(), header, weight(bytes));
            self.waiting.push_back(Waiting { header, order: order.max(Order::Total), low, first, bytes: bytes.into() });
        }
    }

    pub fn has_unwritten(&self) -> bool {
        self.written < self.waiting.len()
    }

    pub fn write(&mut self, outbox: &mut Outbox, call_server: &mut CallServer, view: &GroupView) {
        while let Some(&Waiting { header, order, low, first, ref bytes }) = self.waiting.get(self.written) {
            let (key, known) = (
                Key { caller: self.client.incarnation(), id: header.id },
                call_server.records.client(self.client.incarnation()),
            );
            let witnessed = |(founded, number)| {
                founded == view.decision.lineage.founded
                    && call_server.records.since.is_some_and(|since| since <= number)
            };
            let again = known.is_some_and(|client| client.last >= header.id);
            if !(known.is_some() || first.is_none_or(witnessed)) || bytes.len() > call_server.call_queue.max_len() {
                reach(Mark::RetryInDoubt);
                call_server.collector.end(key, Outcome::InDoubt);
                self.weight = self.weight.saturating_sub(weight(bytes));
                self.waiting.remove(self.written);
                continue;
            }
            let (client, attempt, view) = (self.client.clone(), self.attempt, view.decision.id().number);
            let head = CallHeader::Request(header, Some(Relayed { client, attempt, view, low, again }));
            if outbox.send_call(order, &head, if again { &[] } else { bytes }, |_| Ok(())).is_err() {
                return;
            }
            self.written += 1;
        }
    }

    /// One of this member's frames for the client was delivered. That of an earlier attempt brings no replies here.
    pub fn on_delivery(&mut self, id: u64, attempt: u32) {
        if (attempt == self.attempt || !obey(Rule::RelayKnowsItsAttempt))
            && self.written > 0
            && self.waiting.front().is_some_and(|waiting| waiting.header.id == id)
        {
            self.written -= 1;
            self.weight =
                self.weight.saturating_sub(self.waiting.pop_front().map_or(0, |waiting| weight(&waiting.bytes)));
        }
    }

    pub fn on_view(&mut self) {
        if std::mem::take(&mut self.written) > 0 {
            reach(Mark::RelayedAgain);
        }
    }

    /// Tells a client that is leaving how many of its requests still wait here, and then that all are stable.
    /// A request that only this member has delivered can yet be lost with it.
    pub fn confirm_flush(&mut self, channel: &mut Channel, queued_runs: u64, stable_runs: u64) {
        let Some(flush) = &mut self.flush else { return };
        let waiting = self.waiting.len();
        if waiting > 0 {
            if flush.told.replace(waiting) != Some(waiting) {
                channel.post(&ChannelMessage::Flushing { waiting: waiting as u32 }, &[]);
            }
        } else if *flush.runs.get_or_insert(queued_runs) <= stable_runs || !obey(Rule::ClientLeavesWhenStable) {
            self.flush = None;
            channel.post(&ChannelMessage::Flushed, &[]);
        }
    }

    pub fn on_answer(&mut self, channel: &mut Channel, answer: Answer) {
        self.weight = self.weight.saturating_sub(answer.weight);
        for reply in answer.replies {
            channel.post(&ChannelMessage::Collected(reply.from), &reply.bytes);
        }
        channel.post(&ChannelMessage::Ended { id: answer.call.0, outcome: answer.outcome, failed: answer.failed }, &[]);
    }
}
